"""Stores the winner of each finished sweep, with all that `export` needs without the dataset.

Each is stored twice, as `ID.json` and `ID.copy`. Only the file itself says how to run its sweep
again, so a damaged one is restored from its copy.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from search_spaces.settings import EACH_SEED, FIRST_RELEASE_HEAD_INIT
from trainables.io.checksums import (
    DamagedFileError,
    read_checked_json,
    report_damage_once,
    write_checked_json,
)
from tuner._workspace.workspace import Workspace

VERSION = 3


@dataclass(frozen=True)
class SeedWinner:
    """The winner's best epoch on one seed. `key` names that epoch's checkpoint."""

    seed: int
    key: str
    epoch: int
    val_map: float
    test_map: float


@dataclass(frozen=True)
class Winner:
    """The winning configuration of a sweep or of `auto`, as stored under `winners/`."""

    sweep: str
    finished: str
    """When the sweep ended, in ISO 8601."""
    request: dict[str, Any]
    """The sweep's `Request.to_json()`, which is run again if a checkpoint is lost."""
    preset: str
    settings: dict[str, Any]
    recipe: dict[str, Any]
    weights: str
    """The initial weights' name or absolute path."""
    boost: float
    data_fingerprint: str
    feature_scale: dict[str, list[float]] | None
    """The `mean` and `std` of each column, if the dataset is a feature table."""
    k_mean: float | None
    full_validation: bool
    """Whether it was selected on full validation labels."""
    full_test: bool
    seeds: list[SeedWinner]
    architecture: dict[str, Any] | None = None
    """Describes a backbone that timm or transformers builds."""
    weights_on_hub: dict[str, Any] | None = None
    """Where such a backbone's weights come from, unless that is a local file."""
    members: Sequence[tuple[float, "Winner"]] = ()
    """The (weight, model) pairs of an average of models. An average's seeds have no checkpoint."""

    @property
    def method(self) -> str:
        return str(self.request["method"])

    @property
    def parts(self) -> Sequence[tuple[float, "Winner"]]:
        """The trained models whose weighted logits add up to this one's."""
        return self.members or [(1.0, self)]

    def of_seed(self, seed: int) -> SeedWinner:
        return next(each for each in self.seeds if each.seed == seed)

    @property
    def val_map(self) -> float:
        """The mean validation mAP over the seeds."""
        return sum(seed.val_map for seed in self.seeds) / len(self.seeds)


def save_winner(workspace: Workspace, winner: Winner) -> None:
    for suffix in (".copy", ".json"):
        write_checked_json(workspace.winners / f"{winner.sweep}{suffix}", asdict(winner), VERSION)


def all_winners(workspace: Workspace) -> list[Winner]:
    """Return every stored winner that can be read, oldest first."""
    winners = filter(None, map(_read_or_restore, _winner_files(workspace)))
    return sorted(winners, key=lambda winner: winner.finished)


def lost_winners(workspace: Workspace) -> list[Path]:
    """Return the files of the winners that are damaged and have no intact copy."""
    return [path for path in _winner_files(workspace) if _read_or_restore(path) is None]


def _winner_files(workspace: Workspace) -> list[Path]:
    return sorted(workspace.winners.glob("[!.]*.json"))


def _read_or_restore(path: Path) -> Winner | None:
    if winner := _read(path):
        return winner
    winner = _read(path.with_suffix(".copy"))
    if winner is None:
        report_damage_once(str(path), "that winner is left out until its sweep is run again")
        return None
    report_damage_once(str(path), "it is restored from its copy")
    with suppress(OSError):  # The workspace may be read-only.
        write_checked_json(path, asdict(winner), VERSION)
    return winner


def _read(path: Path) -> Winner | None:
    # A file without a checksum shows its damage only by a wrong or missing field.
    with suppress(FileNotFoundError, DamagedFileError, KeyError, TypeError):
        return _from_json(read_checked_json(path, VERSION))
    return None


def _from_json(content: dict[str, Any]) -> Winner:
    # Format 1 had no `head_init`. Its request must name the old one to give the same keys.
    if "head_init" not in content["settings"]:
        content["request"]["settings"]["head_init"] = FIRST_RELEASE_HEAD_INIT
    seeds = [SeedWinner(**seed) for seed in content["seeds"]]
    members = [(weight, _from_json(member)) for weight, member in content.get("members", ())]
    return Winner(**{**content, "seeds": seeds, "members": members})


def best_on_validation(winners: Sequence[Winner]) -> Winner:
    """Return the best of the winners that were validated on the same data as the last one.

    A tie goes to the later winner.
    """

    def validation_data(winner: Winner) -> tuple[object, ...]:
        # The setting `bought` draws a sample of the validation images.
        sample = winner.recipe["data"] if "bought" in winner.settings else None
        validation = winner.settings["validation"]
        # The draw of the labels decides which one positive a validation image keeps.
        draw = winner.settings.get("label_seed", 0) if validation == "single" else None
        first_draw = winner.request.get("seed", 0) if draw == EACH_SEED else draw
        return winner.data_fingerprint, validation, sample, first_draw

    comparable = [each for each in winners if validation_data(each) == validation_data(winners[-1])]
    return max(reversed(comparable), key=lambda winner: winner.val_map)


def comparable_winners(
    workspace: Workspace, dataset: str, method: str, preset: str
) -> list[Winner]:
    """Rank the latest winner of each method and preset on this dataset, best first.

    Only those that used the same labels as the winner of `method` and `preset` are included.
    """
    latest = {
        (each.request["method"], each.preset): each
        for each in all_winners(workspace)
        if each.request["command"] == "sweep" and each.request["dataset"] == dataset
    }

    def labels(winner: Winner) -> tuple[object, ...]:
        # Winners that were scored on different test splits can have the same recipe.
        return winner.data_fingerprint, winner.recipe["data"], winner.settings["validation"]

    reference = latest.get((method, preset))
    if reference is None:
        return []
    comparable = [each for each in latest.values() if labels(each) == labels(reference)]
    return sorted(comparable, key=lambda each: -each.val_map)

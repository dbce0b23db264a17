"""What `export` needs of each finished sweep, so that it can do without the dataset."""

from dataclasses import asdict, dataclass
from typing import Any

from trainables.files import read_json, write_json
from tuner._workspace.workspace import Workspace

VERSION = 1


@dataclass(frozen=True)
class SeedWinner:
    seed: int
    key: str
    epoch: int
    val_map: float
    test_map: float


@dataclass(frozen=True)
class Winner:
    sweep: str
    finished: str
    request: dict[str, Any]
    """`Request.to_json`, to replay a lost checkpoint."""
    preset: str
    settings: dict[str, Any]
    recipe: dict[str, Any]
    weights: str
    """The initial weights' name or absolute path."""
    boost: float
    data_fingerprint: str
    feature_scale: dict[str, list[float]] | None
    k_mean: float | None
    full_validation: bool
    full_test: bool
    seeds: list[SeedWinner]

    @property
    def val_map(self) -> float:
        return sum(seed.val_map for seed in self.seeds) / len(self.seeds)


def save_winner(workspace: Workspace, winner: Winner) -> None:
    write_json(workspace.winners / f"{winner.sweep}.json", asdict(winner), VERSION)


def all_winners(workspace: Workspace) -> list[Winner]:
    """Oldest first."""
    contents = (read_json(path, VERSION) for path in workspace.winners.glob("[!.]*.json"))
    winners = [
        Winner(**{**content, "seeds": [SeedWinner(**seed) for seed in content["seeds"]]})
        for content in contents
        if content
    ]
    return sorted(winners, key=lambda winner: winner.finished)


def rivals_of(workspace: Workspace, dataset: str, method: str, preset: str) -> list[Winner]:
    """What `export` would take for each method and preset on that sweep's labels, best first."""
    latest = {
        (each.request["method"], each.preset): each
        for each in all_winners(workspace)
        if (each.request["command"], each.request["dataset"]) == ("sweep", dataset)
    }

    def labels(winner: Winner) -> tuple[object, ...]:
        return winner.recipe["data"], winner.settings["validation"]

    own = latest.get((method, preset))
    rivals = [each for each in latest.values() if own and labels(each) == labels(own)]
    return sorted(rivals, key=lambda each: -each.val_map)

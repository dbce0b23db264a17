"""Chooses the winner, the seed and the threshold rule that `tuner export` uses."""

import math
import shlex
from dataclasses import dataclass
from pathlib import Path

from search_spaces.errors import UserError, nearest_hint, unknown_choice
from tuner._workspace.status import load_entry
from tuner._workspace.winners import (
    SeedWinner,
    Winner,
    all_winners,
    best_on_validation,
    lost_winners,
)
from tuner._workspace.workspace import Workspace

THRESHOLD_RULES = {
    "validation": "the best F1 on the validation labels",
    "calibrated": "the best F1 to expect, with the missing validation labels estimated",
    "cardinality": "one for all classes, which gives the mean number of labels per image",
    "observed": "from the known validation labels alone",
}
"""The values of `--thresholds`, each with the description that the command prints."""
FORMATS = {"": "safetensors", ".safetensors": "safetensors", ".onnx": "onnx"}
"""The format that is written for each ending of `--out`."""


@dataclass(frozen=True)
class Target:
    """The precision or the recall that each class should reach."""

    measure: str
    share: float


@dataclass(frozen=True)
class ExportRequest:
    """The arguments of `tuner export`."""

    dataset: str
    method: str | None
    """None selects the model with the best validation score."""
    out: Path
    preset: str | None
    seed: int | None
    thresholds: str | None
    k_mean: float | None
    tracking_uri: str | None
    workspace: Path | None
    target_precision: float | None = None
    target_recall: float | None = None

    def check(self) -> None:
        """Refuse a wrong ending or target, which needs no workspace or cluster."""
        self.format()
        self.target()

    def format(self) -> str:
        """Return the format that the ending of `out` names."""
        if self.out.suffix.lower() not in FORMATS:
            raise UserError(
                f"tuner writes no {self.out.suffix} file. End --out {self.out} in .safetensors or "
                ".onnx."
            )
        return FORMATS[self.out.suffix.lower()]

    def target(self) -> Target | None:
        """Return the target, which is given in percent, or up to 1 as a share."""
        given = {"precision": self.target_precision, "recall": self.target_recall}
        targets = [(measure, value) for measure, value in given.items() if value is not None]
        if len(targets) > 1:
            raise UserError("a threshold can meet --target-precision or --target-recall. Keep one.")
        for measure, value in targets:
            if not 0 < value <= 100:
                raise UserError(f"--target-{measure} must be above 0 and up to 100, not {value:g}.")
            return Target(measure, value if value <= 1 else value / 100)
        return None


def find_winner(request: ExportRequest, workspace: Workspace) -> tuple[Winner, SeedWinner]:
    """Return the winner to export, and the requested seed or else its best one on validation.

    For a named method, that is the winner of its latest sweep, or if it has none, of its latest
    `tuner train`. Each `tuner train` has one seed, so `--seed` also chooses among those.
    """
    _check_no_winner_is_lost(request, workspace)
    winners = all_winners(workspace)
    matching = [winner for winner in winners if _matches(winner, request)]
    if not matching:
        names = {
            _as_arguments(each.request["dataset"], each.request["method"], each.preset)
            for each in winners
        }
        wanted = _as_arguments(request.dataset, request.method, request.preset)
        hint = nearest_hint(wanted, sorted(names))
        raise UserError(
            f"{workspace.root} has no finished sweep of {wanted}.{hint} Run `tuner auto` or "
            "`tuner sweep` to its end first; `tuner status` lists the workspace's sweeps."
        )
    matching = [each for each in matching if not _trained_another_seed(each, request)] or matching
    if request.method is None:
        winner = best_on_validation(matching)
    else:
        of_sweeps = [each for each in matching if each.request["command"] != "train"]
        winner = of_sweeps[-1] if of_sweeps else matching[-1]
    seeds = [each for each in winner.seeds if request.seed in (None, each.seed)]
    if not seeds:
        known = ", ".join(str(each.seed) for each in winner.seeds)
        raise UserError(f"--seed {request.seed} is not among that sweep's seeds: {known}.")
    return winner, max(seeds, key=lambda each: each.val_map)


def _trained_another_seed(winner: Winner, request: ExportRequest) -> bool:
    return winner.request["command"] == "train" and request.seed not in (None, winner.seeds[0].seed)


def _check_no_winner_is_lost(request: ExportRequest, workspace: Workspace) -> None:
    """Refuse to choose among the other winners if a damaged one might be the right one."""
    for path in lost_winners(workspace):
        entry = load_entry(workspace, path.stem)
        if entry is None or entry.dataset == request.dataset:
            command = f"`{entry.command}`" if entry else "its sweep"
            raise UserError(
                f"{path} is damaged. Run {command} again to restore it, or delete the file."
            )


def choose_threshold_rule(request: ExportRequest, winner: Winner) -> str:
    """Check the flags about thresholds, and return a key of `THRESHOLD_RULES`."""
    if request.k_mean is not None and not 0 < request.k_mean < math.inf:
        raise UserError(f"--k-mean must be above 0, not {request.k_mean:g}.")
    rule = request.thresholds or _default_threshold_rule(request, winner)
    if rule not in THRESHOLD_RULES:
        raise unknown_choice("--thresholds value", str(rule), THRESHOLD_RULES)
    if rule not in ("calibrated", "cardinality") and request.k_mean:
        raise UserError(
            "--k-mean works only with --thresholds calibrated or cardinality. Leave out one of the "
            "two flags."
        )
    if rule not in ("validation", "calibrated") and (target := request.target()):
        raise UserError(
            f"--target-{target.measure} works only with --thresholds validation or calibrated. "
            "Leave out one of the two flags."
        )
    if rule == "validation" and not winner.full_validation:
        raise UserError(
            "--thresholds validation needs a sweep that validated on full labels. Use "
            "calibrated instead."
        )
    if rule == "cardinality" and not (request.k_mean or winner.k_mean):
        raise UserError(
            "--thresholds cardinality needs --k-mean, the mean number of labels per image."
        )
    return rule


def _default_threshold_rule(request: ExportRequest, winner: Winner) -> str:
    if not winner.full_validation:
        return "calibrated"
    if request.k_mean and (target := request.target()):
        raise UserError(
            f"the validation labels are full, so --target-{target.measure} needs no --k-mean. "
            "Leave it out."
        )
    # Full labels show the true count, so --k-mean can only be the number of labels to predict.
    return "cardinality" if request.k_mean else "validation"


def _matches(winner: Winner, request: ExportRequest) -> bool:
    if winner.request["dataset"] != request.dataset or request.preset not in (None, winner.preset):
        return False
    if request.method == "auto" and winner.request["command"] == "auto":
        return True
    return request.method in (None, winner.method)


def _as_arguments(dataset: str, method: str | None, preset: str | None) -> str:
    words = [dataset]
    if method:
        words.append(method)
    if preset:
        words += ["--preset", preset]
    return shlex.join(words)

"""Which winner `export` takes."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from search_spaces.errors import UserError, nearest_hint
from tuner._workspace.winners import SeedWinner, Winner, all_winners
from tuner._workspace.workspace import Workspace

THRESHOLD_RULES = {
    "validation": "the best F1 on the validation labels",
    "cardinality": "one cut, at the mean number of labels an image",
    "observed": "from the known validation labels; --k-mean K gives K labels an image instead",
}


@dataclass(frozen=True)
class ExportRequest:
    dataset: str
    method: str
    out: Path
    preset: str | None
    seed: int | None
    thresholds: str | None
    k_mean: float | None
    tracking_uri: str | None
    workspace: Path | None


def find_winner(request: ExportRequest, workspace: Workspace) -> tuple[Winner, SeedWinner]:
    """The latest sweep, or failing one the latest `train`, and its seed that validates best."""
    winners = all_winners(workspace)
    matching = [
        each
        for each in winners
        if (each.request["dataset"], each.request["method"]) == (request.dataset, request.method)
        and request.preset in (None, each.preset)
    ]
    if not matching:
        names = {_name(w.request["dataset"], w.request["method"], w.preset) for w in winners}
        wanted = _name(request.dataset, request.method, request.preset)
        hint = nearest_hint(wanted, sorted(names))
        raise UserError(
            f"{workspace.root} has no finished sweep of {wanted}.{hint} Run `tuner sweep` to its "
            "end first; `tuner status` shows what there is."
        )
    winner = ([each for each in matching if each.request["command"] == "sweep"] or matching)[-1]
    seeds = [each for each in winner.seeds if request.seed in (None, each.seed)]
    if not seeds:
        known = ", ".join(str(each.seed) for each in winner.seeds)
        raise UserError(f"--seed {request.seed} is not among that sweep's seeds: {known}.")
    return winner, max(seeds, key=lambda each: each.val_map)


def _name(dataset: str, method: str, preset: str | None) -> str:
    return shlex.join([dataset, method, *(["--preset", preset] if preset else [])])

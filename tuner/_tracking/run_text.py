"""The names and descriptions of runs, which are all that MLflow's default table and page show.

The default table has room for about 20 characters of a name, so what matters most comes first.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from search_spaces.metrics import MAP
from search_spaces.settings import assignments
from tuner._planning.plan import StagePlan
from tuner._planning.search import Search
from tuner._requests import Request
from tuner._results import SweepResult

_MAX_NAME_LENGTH = 250
"""The width of the column in MLflow's database."""
_ID_LENGTH = 6


@dataclass(frozen=True)
class SweepProgress:
    """How far an unfinished sweep has come."""

    share: float
    """From 0 to 1, with the same weight for every stage."""
    text: str
    leader: str
    val_map: float | None
    """The leader's score, or None before the first epoch."""


@dataclass(frozen=True)
class StageLinks:
    """Addresses within MLflow's UI."""

    run: str
    parallel_coordinates: str | None


def short_id(owner: str) -> str:
    return owner[:_ID_LENGTH]


def sweep_name(
    request: Request, search: Search, sweep_id: str, state: SweepResult | SweepProgress | None
) -> str:
    """Return a name such as `cs val 61.20 (tiny) 3fa2c1: lambda=0.3`, or `cs 40% (tiny) 3fa2c1`.

    A sweep that has failed has no `state`.
    """
    name = f"({search.preset.name}){_qualifiers(request, search)} {short_id(sweep_id)}"
    if request.command == "train":
        name = f"train {name}"
    if isinstance(state, SweepResult):
        winner = f": {assignments(state.best)}" if state.best else ""
        name = f"val {state.val_map:.2f} {name}{winner}"
    elif state:
        name = f"{state.share:.0%} {name}"
    else:
        name = f"failed {name}"
    return f"{search.method.name} {name}"[:_MAX_NAME_LENGTH]


def first_release_sweep_name(request: Request, search: Search) -> str:
    """Return a name such as `digits cs_cd (tiny) pruned`, which several sweeps may have."""
    name = f"{search.dataset} {search.method.name} ({search.preset.name})"
    if request.command == "train":
        name = f"train {name}"
    return name + _qualifiers(request, search)


def child_name(label: str, *place: str) -> str:
    """Return a name such as `eta=0.3 · stage 3 · cs_cd 3fa2c1`. Only the label is ever cut."""
    ending = "".join(f" · {part}" for part in place)
    return label[: _MAX_NAME_LENGTH - len(ending)] + ending


def sweep_description(stages: Sequence[StagePlan], links: Sequence[StageLinks]) -> str:
    """Return Markdown with links to the charts, and a list of the stages with their winners."""
    charts, lines = [], []
    for number, (stage, link) in enumerate(zip(stages, links, strict=True), start=1):
        line = f"{number}. [{stage.name}]({link.run})"
        if stage is not stages[-1]:
            winner = assignments(stage.candidates[stage.ranking[0]])
            line += f": `{winner}`, {stage.leader.score_text}"
        if link.parallel_coordinates:
            charts.append(f"[Parallel coordinates of {stage.name}]({link.parallel_coordinates})")
        lines.append(line)
    # MLflow shows only the first lines until it is asked for more.
    return "\n\n".join([*charts, "\n".join(lines)])


def _qualifiers(request: Request, search: Search) -> str:
    text = ""
    if search.joint_trials:
        text += " optuna"
    if search.fast:
        text += " fast"
    if search.prune:
        text += " pruned"
    if search.metric != MAP:
        text += f" by {search.metric}"
    if search.first_seed:
        text += f" seed {search.first_seed}"
    if request.variant:
        text += f" {request.variant}"
    return text

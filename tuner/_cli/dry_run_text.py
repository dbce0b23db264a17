"""The text that `sweep`, `auto` and `study` print with `--dry-run`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from search_spaces.ranges import range_of
from search_spaces.settings import Value, format_value
from tuner._cli.output import paragraphs, table, warning_lines
from tuner._wording import counted, duration, size, span

if TYPE_CHECKING:
    from tuner._auto.command import AutoEstimate
    from tuner._studies.cost import StudyEstimate
    from tuner._sweeps.cost import CostEstimate, SweepEstimate


def describe_sweep(estimate: "SweepEstimate") -> str:
    rows: list[tuple[object, ...]] = [("Stage", "Trials", "New epochs", "Candidates")]
    for stage in estimate.stages:
        grids = [_describe_grid(name, grid, stage.name) for name, grid in stage.grids.items()]
        if stage.refined:
            grids = ["the winner above, and its nearest values in:", *grids]
        first_grid = grids[0] if grids else ""
        rows.append((stage.name, stage.trials, span(*stage.epochs_range), first_grid))
        rows += [("", "", "", grid) for grid in grids[1:]]
    heading = f"Plan for {estimate.method} on {estimate.dataset}, preset {estimate.preset}"
    warnings = warning_lines(estimate.warnings)
    return paragraphs([heading], table(rows), _cost_table(estimate), warnings)


def describe_auto(estimate: "AutoEstimate") -> str:
    count = counted(len(estimate.candidates), "candidate")
    features = f"  Computing features takes about {duration(estimate.feature_seconds)}."
    return paragraphs(
        [f"Plan for auto on {estimate.dataset}: {count}, in this order, until the time limit"],
        [f"  {name}" for name in estimate.candidates],
        [features] if estimate.feature_seconds else [],
        _cost_table(estimate),
        warning_lines(estimate.warnings),
    )


def describe_study(estimate: "StudyEstimate") -> str:
    rows: list[tuple[object, ...]] = [("Study", "Dataset", "Sweeps", "New epochs")]
    for part in estimate.parts:
        rows.append((part.study, part.dataset, part.sweeps, span(*part.epochs_range)))
    heading = f"Plan for {estimate.name}"
    warnings = warning_lines(estimate.warnings)
    return paragraphs([heading], table(rows), _cost_table(estimate), warnings)


def _describe_grid(name: str, grid: Sequence[Value], stage: str) -> str:
    """List a grid's values, or give the range that Optuna samples from."""
    if stage == "optuna" and (bounds := range_of(name, grid)):
        scale = " (log)" if bounds.log else ""
        return f"{name}={bounds.low:g} to {bounds.high:g}{scale}"
    return f"{name}={','.join(map(format_value, grid))}"


def _cost_table(estimate: "CostEstimate") -> list[str]:
    trials, epochs = estimate.trials, estimate.epochs
    low, high = epochs.trained_range
    about = "about " if epochs.estimated else ""
    depends = " (it depends on the winners, and on the warm-up's length)" if low != high else ""
    rows = [
        ("Trials", f"{trials.total}, of which {trials.reused} reuse earlier work"),
        ("Epochs", f"{about}{span(low, high)} to train, of {epochs.nominal} nominal{depends}"),
    ]
    if epochs.replayed:
        rows.append(("Replay", counted(epochs.replayed, "epoch")))
    rows.append(("Disk", f"up to {size(estimate.disk_bytes)} more"))
    if estimate.cache_bytes:
        rows.append(("Caches", f"{size(estimate.cache_bytes)} of that"))
    return table(rows)

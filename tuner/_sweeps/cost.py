"""Estimates the trials, epochs and disk that sweeps need. `--dry-run` prints these."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from search_spaces.settings import Value
from search_spaces.stages import Stage
from trainables.io.files import nearest_existing
from tuner._execution.resources import Resources
from tuner._planning.forecast import (
    Forecast,
    cache_bytes,
    count_work,
    cpu_seconds,
    disk_needed,
    extreme_forecasts,
)
from tuner._planning.selection import without_repeats
from tuner._results import EpochCounts, TrialCounts
from tuner._sweeps.builder import Sweep, SweepBuilder
from tuner._sweeps.context import CommandContext
from tuner._sweeps.warnings import warnings_before_training
from tuner._wording import duration, size, span

Scenario = Sequence[Forecast]
"""One way that a command may go, with one forecast for each of its sweeps."""


@dataclass(frozen=True)
class EpochEstimate(EpochCounts):
    """The epochs still to train. `trained` is the upper end of `trained_range`."""

    trained_range: tuple[int, int]
    estimated: bool
    """Whether pruning, Optuna or another sweep's winner may take the count outside the range."""


@dataclass(frozen=True)
class CostEstimate:
    """What a command's sweeps need together."""

    trials: TrialCounts
    epochs: EpochEstimate
    disk_bytes: int
    cache_bytes: int
    """The part of `disk_bytes` that caches images, features or patch tokens."""
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class StageEstimate:
    """One stage's grids, and the fewest and most new epochs that it may train."""

    name: str
    trials: int
    epochs_range: tuple[int, int]
    grids: Mapping[str, tuple[Value, ...]]
    refined: bool = False
    """Whether it tries only the values of `grids` that are near the previous stage's winner."""


@dataclass(frozen=True)
class SweepEstimate(CostEstimate):
    """The result of `tuner sweep --dry-run`."""

    dataset: str
    method: str
    preset: str
    stages: tuple[StageEstimate, ...]


def estimate_sweep(builder: SweepBuilder, sweep: Sweep) -> SweepEstimate:
    search = sweep.search
    forecasts = extreme_forecasts(sweep.planner)
    longest = max(forecasts, key=lambda forecast: forecast.epochs)
    # The last stage repeats the winner on each seed, and has no grid.
    declared = [*search.stages, Stage({})]
    stages = []
    for index, stage in enumerate(longest.plan.stages):
        counts = [forecast.new_in_stage(index) for forecast in forecasts]
        epochs_range = min(counts), max(counts)
        trials = len(without_repeats(stage.outcomes))
        grids, refined = declared[index].grids, bool(declared[index].refined_size)
        stages.append(StageEstimate(stage.name, trials, epochs_range, grids, refined))
    warnings = warnings_before_training(builder, sweep, longest.plan)
    cost = estimate_cost(builder.context, [[forecast] for forecast in forecasts], warnings)
    return SweepEstimate(
        **vars(cost),
        dataset=search.dataset,
        method=search.method.name,
        preset=search.preset.name,
        stages=tuple(stages),
    )


def estimate_cost(
    context: CommandContext, scenarios: Sequence[Scenario], warnings: Sequence[str]
) -> CostEstimate:
    """Return the cost of the most expensive scenario. Epochs that sweeps share count once."""
    resources = context.pool.resources
    counts = [_count_scenario(scenario) for scenario in scenarios]
    trials, epochs = max(counts, key=lambda count: count[1].trained + count[1].replayed)
    fewest_trained = min(count.trained for _, count in counts)
    is_uncertain = len(scenarios[0]) > 1 or any(forecast.estimated for forecast in scenarios[0])
    disk = max(disk_needed(scenario, resources.slots) for scenario in scenarios)
    return CostEstimate(
        trials=trials,
        epochs=EpochEstimate(
            **vars(epochs),
            trained_range=(fewest_trained, epochs.trained),
            estimated=is_uncertain and epochs.trained > 0,
        ),
        disk_bytes=disk,
        cache_bytes=max(map(cache_bytes, scenarios)),
        warnings=(*warnings, *_disk_warnings(context, disk), *_cpu_warnings(scenarios, resources)),
    )


def _count_scenario(scenario: Scenario) -> tuple[TrialCounts, EpochCounts]:
    outcomes = [outcome for forecast in scenario for outcome in forecast.plan.trials()]
    new = {key for forecast in scenario for key in forecast.new}
    replayed = {key for forecast in scenario for key in forecast.replayed}
    return count_work(outcomes, new, len(replayed))


def _disk_warnings(context: CommandContext, needed: int) -> list[str]:
    free = shutil.disk_usage(nearest_existing(context.workspace.root)).free
    if needed <= free or context.storage:
        return []
    return [
        f"this needs up to {size(needed)} of disk, and {size(free)} is free. "
        "Make room, perhaps with `tuner gc`, or name another --workspace."
    ]


def _cpu_warnings(scenarios: Sequence[Scenario], resources: Resources) -> list[str]:
    """Warn that the paper preset, which is meant for a GPU, would train on the CPU."""
    seconds = []
    for scenario in scenarios:
        on_paper_preset = [forecast for forecast in scenario if forecast.preset == "paper"]
        seconds.append(cpu_seconds(on_paper_preset, resources.cores))
    if resources.gpu_share or not max(seconds):
        return []
    return [
        "on this CPU the paper preset will take roughly "
        f"{span(duration(min(seconds)), duration(max(seconds)))}. "
        "--preset small and --preset probe are far cheaper."
    ]

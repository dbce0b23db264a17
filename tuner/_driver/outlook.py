"""What sweeps will cost, as `--dry-run` prints it and a real run begins by saying."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from search_spaces.settings import Value
from trainables.files import nearest_existing
from tuner._driver.cautions import cautions_before
from tuner._driver.setting_up import Bench, Sweep
from tuner._planning.forecast import Course, cache_bytes, cpu_seconds, disk_needed, forecast, tally
from tuner._results import EpochCounts, TrialCounts
from tuner._wording import duration, size, span


@dataclass(frozen=True)
class PlannedEpochs(EpochCounts):
    """`trained` is the upper end of the range."""

    trained_range: tuple[int, int]
    estimated: bool
    """Pruning, Optuna or unknown winners of other sweeps may take it past the range."""


@dataclass(frozen=True)
class Cost:
    trials: TrialCounts
    epochs: PlannedEpochs
    disk_bytes: int
    cache_bytes: int
    """The part of it that caches images, features or tokens."""
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class StageOutlook:
    name: str
    trials: int
    epochs_range: tuple[int, int]
    grids: Mapping[str, tuple[Value, ...]]


@dataclass(frozen=True)
class Outlook(Cost):
    dataset: str
    method: str
    preset: str
    stages: tuple[StageOutlook, ...]


def outlook_of(sweep: Sweep) -> Outlook:
    search, courses = sweep.planner.search, forecast(sweep.planner)
    longest = max(courses, key=lambda course: course.epochs)
    grids = [*(stage.grids for stage in search.stages), {}]
    stages = []
    for index, stage in enumerate(longest.plan.stages):
        counts = [(*course.by_stage, *[0] * index)[index] for course in courses]
        epochs_range = min(counts), max(counts)
        stages.append(StageOutlook(stage.name, len(stage.outcomes), epochs_range, grids[index]))
    cautions = cautions_before(sweep, longest.plan)
    cost = cost_of(sweep.bench, [[course] for course in courses], cautions)
    return Outlook(
        **vars(cost),
        dataset=search.dataset,
        method=search.method.name,
        preset=search.preset.name,
        stages=tuple(stages),
    )


def cost_of(bench: Bench, futures: Sequence[Sequence[Course]], cautions: Sequence[str]) -> Cost:
    """Each future is one course for each sweep. What they share is counted once."""
    resources, warnings = bench.resources, list(cautions)
    tallies = [
        tally(
            [outcome for course in courses for outcome in course.plan.trials()],
            {key for course in courses for key in course.new},
            len({key for course in courses for key in course.replayed}),
        )
        for courses in futures
    ]
    trials, epochs = max(tallies, key=lambda each: each[1].trained + each[1].replayed)
    trained_range = min(each.trained for _, each in tallies), epochs.trained

    disk = max(disk_needed(courses, resources.slots) for courses in futures)
    free = shutil.disk_usage(nearest_existing(bench.workspace.root)).free
    if disk > free and not bench.storage:
        warnings.append(
            f"this needs up to {size(disk)} of disk, and {size(free)} is free. "
            "Make room, perhaps with `tuner gc`, or name another --workspace."
        )
    on_paper = [[each for each in courses if each.preset == "paper"] for courses in futures]
    seconds = [cpu_seconds(courses, resources.cores) for courses in on_paper]
    if max(seconds) and not resources.gpu_share:
        low, high = duration(min(seconds)), duration(max(seconds))
        warnings.append(
            f"on this CPU the paper preset will take roughly {span(low, high)}. "
            "--preset small and --preset probe are far cheaper."
        )
    counts = epochs.nominal, epochs.trained, epochs.replayed
    unsure = len(futures[0]) > 1 or any(course.estimated for course in futures[0])
    planned = PlannedEpochs(*counts, trained_range, unsure and bool(epochs.trained))
    caches = max(map(cache_bytes, futures))
    return Cost(trials, planned, disk, caches, tuple(warnings))

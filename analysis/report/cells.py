"""Formats scores and their differences as table cells, with the runs that they come from."""

import itertools
import statistics
from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace

from analysis.document import Cell, Table
from analysis.plots.charts import Chart
from analysis.records import ArmRecord, SweepRecord
from analysis.stats.uncertainty import (
    Interval,
    PairedDifferences,
    SeedDifference,
    UnpairedDifference,
    paired_differences,
)
from search_spaces.settings import Value, format_value

EMPTY_CELL = Cell("–")
DIFFERENCE_NOTE = "Differences are seed by seed, with a 95% interval."
"""The note under a table that has cells from `difference_cell`."""
NO_SCORES = "no scores"
"""Stands for a metric that must be computed from a scores file that is missing."""
UNPAIRED = "unpaired"
"""Marks a difference between sweeps that drew different labels."""


def mean_and_std(values: Iterable[float]) -> tuple[float, float]:
    """Return the mean and the sample standard deviation, which is 0 for a single value."""
    numbers = list(map(float, values))
    std = statistics.stdev(numbers) if len(numbers) > 1 else 0.0
    return statistics.fmean(numbers), std


def seed_runs(*sweeps: SweepRecord) -> tuple[str, ...]:
    """Return the run ids of the seeds that have a test score."""
    return tuple(
        seed.run
        for sweep in sweeps
        for seed in sweep.scored_seeds
        if seed.parameters["seed"] in sweep.test_scores
    )


def mean_cell(values: Sequence[float], runs: tuple[str, ...], digits: int = 2) -> Cell:
    """Show `mean ± std`, or the value alone if there is only one."""
    mean, std = mean_and_std(values)
    if len(values) == 1:
        return Cell(f"{mean:.{digits}f}", runs, mean)
    return Cell(f"{mean:.{digits}f} ± {std:.{digits}f}", runs, mean, std)


def value_cell(value: Value, runs: tuple[str, ...] = ()) -> Cell:
    """Show a count or the value of a setting."""
    return Cell(format_value(value), runs, None if isinstance(value, str) else value)


def why_no_score(arm: ArmRecord) -> str | None:
    """Return `cannot run`, `failed`, `missing` or `no scores`, or None if the arm has a score."""
    if arm.test_scores:
        return None
    if arm.test_maps:
        return NO_SCORES
    if arm.skipped:
        return "cannot run"
    return "failed" if arm.sweep and arm.sweep.state == "failed" else "missing"


def score_cell(arm: ArmRecord | None, digits: int = 2) -> Cell:
    """Show an arm's test score over its seeds, or why it has none."""
    if arm is None:
        return EMPTY_CELL
    if reason := why_no_score(arm):
        return Cell(reason, (arm.sweep.run,) if arm.sweep else ())
    assert arm.sweep
    cell = mean_cell(list(arm.test_scores.values()), seed_runs(arm.sweep), digits)
    return replace(cell, text=cell.text + seeds_remark(arm.test_scores, arm.sweep))


def seeds_remark(scores: Sized, sweep: SweepRecord) -> str:
    """Return text such as ` (2 of 3 seeds)`, or none if every planned seed has a score."""
    if len(scores) < sweep.planned_seeds:
        return f" ({len(scores)} of {sweep.planned_seeds} seeds)"
    return ""


def with_best_in_bold(cells: Sequence[Cell], arms: Sequence[ArmRecord | None]) -> list[Cell]:
    """A method that trains on all labels is an upper bound, so it is never bold."""
    means = [
        cell.number if arm and arm.sweep and not arm.sweep.has_all_labels else None
        for arm, cell in zip(arms, cells, strict=True)
    ]
    competing = [mean for mean in means if mean is not None]
    return [
        replace(cell, bold=len(set(competing)) > 1 and mean == max(competing))
        for cell, mean in zip(cells, means, strict=True)
    ]


def signed(number: float) -> str:
    """Format a number with two decimals and its sign."""
    rounded = round(number, 2) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    return f"{rounded:+.2f}".replace("-", "−")


def interval_text(interval: Interval | None) -> str:
    return "–" if interval is None else f"[{signed(interval[0])}, {signed(interval[1])}]"


def seed_difference(first: SweepRecord, second: SweepRecord) -> SeedDifference | None:
    """Return the first sweep's test score minus the second's, or None if no seed allows it.

    It is paired by seed, and so by draw, unless the two sweeps drew different labels.
    """
    if len({first.label_seed, second.label_seed} - {None}) < 2:
        return paired_differences(first.test_scores, second.test_scores)
    scores = [tuple(sweep.test_scores.values()) for sweep in (first, second)]
    return UnpairedDifference(*scores) if all(scores) else None


def difference_cell(arm: ArmRecord | None, reference: ArmRecord | None) -> Cell:
    """Show an arm's test score minus the reference's, with its 95% interval."""
    if not (arm and arm.sweep and reference and reference.sweep) or arm is reference:
        return EMPTY_CELL
    gap = seed_difference(arm.sweep, reference.sweep)
    if not gap:
        return EMPTY_CELL
    runs, text = seed_runs(arm.sweep, reference.sweep), signed(gap.mean)
    if gap.interval:
        text += f" {interval_text(gap.interval)}"
    if isinstance(gap, PairedDifferences):
        return Cell(text, runs, gap.mean, gap.std)
    return Cell(f"{text} {UNPAIRED}", runs, gap.mean)


def points_table(chart: Chart) -> Table:
    """List the points of a chart, for the CSV file of a figure that has no table."""
    rows = [
        [Cell(series.label), value_cell(x), Cell("", (), y, std)]
        for series in chart.series
        for x, y, std in itertools.zip_longest(series.x, series.y, series.y_std or ())
    ]
    return Table("", "", ["Series", chart.x_label, chart.y_label], rows)


def listed(words: Iterable[str]) -> str:
    """Join words as a sentence does: `a, b and c`."""
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last

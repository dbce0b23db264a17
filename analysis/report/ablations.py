"""The sections that plot test score against one varied factor.

They are Figures 5 to 9 of the cardinality paper, and the section of a user's study file.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from analysis.document import Block, Cell, Plot, Table, slug
from analysis.plots.charts import Chart, HorizontalLine, Series, draw_chart
from analysis.records import ArmRecord, RunReader
from analysis.report.cells import (
    DIFFERENCE_NOTE,
    EMPTY_CELL,
    difference_cell,
    mean_and_std,
    mean_cell,
    score_cell,
    seed_runs,
)
from analysis.report.groups import ArmGroup
from analysis.report.outputs import count_correlations, load_scores
from analysis.report.study_figures import score_label, study_figures
from analysis.report.study_rows import repeats, rows_of
from analysis.report.study_tables import study_tables
from analysis.stats.metrics import kl_divergence
from search_spaces.settings import Value

_ValuesByArm = Sequence[Sequence[float]]
"""For each arm, one value for each seed, one value for all seeds, or none if it does not apply."""


def noisy_oracle_blocks(group: ArmGroup, reader: RunReader) -> Iterator[Block]:
    """Figure 5: test score against the correlation of the estimated and the true label counts."""
    correlations, of_oracle, of_estimator = [], [], []
    for arm in group.arms:
        seeds = load_scores(arm, reader) if arm.method in ("cs_cd", "cs_oracle") else []
        values = count_correlations(seeds)
        correlations.append(values)
        of_oracle.append(values if arm.factors else [])
        of_estimator.append([] if arm.factors else values)
    series = [
        _series("noisy oracle", group.arms, of_oracle),
        _series("real estimator", group.arms, of_estimator),
    ]
    lines = _reference_lines(group, {"full": "full labels", "cs": "cs"})
    chart = Chart("correlation of estimated and true counts, ρ", score_label(group), series, lines)
    yield _plot(5, group, "against how well the label counts are estimated", chart)
    yield _ablation_table(group, "cs", "ρ", correlations, digits=2)


def sample_size_blocks(group: ArmGroup, reader: RunReader) -> Iterator[Block]:
    """Figures 6 and 8: test score when the distribution of label counts comes from a sample."""
    divergences = [_divergences(arm, reader) if arm.factors else [] for arm in group.arms]
    sizes = [[float(arm.factors["count_sample"])] for arm in group.varied_arms]
    lines = _reference_lines(group, {"cs_cd": "cs_cd, all counts", "cs": "cs"})
    label = "cs_cd, estimated"

    series = [_series(label, group.varied_arms, sizes)]
    chart = Chart("images counted, S", score_label(group), series, lines, log_x=True)
    subject = "when the label counts of only S images are known, and a bound of 1.2 k_max"
    yield _plot(6, group, subject, chart)

    series = [_series(label, group.arms, divergences)]
    chart = Chart(
        "KL divergence from the true distribution", score_label(group), series, lines, log_x=True
    )
    subject = "against the error in the distribution of counts, as KL(true ‖ estimate) for k ≥ 1"
    yield _plot(8, group, subject, chart)
    yield _ablation_table(group, "cs", "KL", divergences, digits=3)


def _divergences(arm: ArmRecord, reader: RunReader) -> list[float]:
    """Return each seed's KL divergence, except those that a logarithmic axis cannot show."""
    divergences = [
        kl_divergence(scores["train_cardinalities"], scores["distribution"])
        for scores in load_scores(arm, reader)
    ]
    return [divergence for divergence in divergences if 0 < divergence < math.inf]


def k_max_blocks(group: ArmGroup, reader: RunReader) -> Iterator[Block]:
    """Figure 7: the test score of `cs` when it assumes a wrong largest label count."""
    reference = group.reference("cs")
    sweep = reference.sweep if reference else None
    k_max = sweep.knowledge["k_max"] if sweep else None
    kind = "given" if sweep and "k_max" in sweep.changed else "true"
    ratios = [
        [float(arm.factors["k_max"]) / k_max] if k_max and arm.factors else [] for arm in group.arms
    ]
    lines = [(f"{kind} k_max, {k_max:g}", 1.0)] if k_max else []
    series = [_series("cs", group.arms, ratios)]
    chart = Chart(f"assumed k_max / {kind} k_max", score_label(group), series, vertical_lines=lines)
    yield _plot(7, group, "when cs is told a wrong k_max", chart)
    yield _ablation_table(group, "cs", f"Times the {kind}", ratios, digits=2)


def window_blocks(group: ArmGroup, reader: RunReader) -> Iterator[Block]:
    """Figure 9: the test score of `cs_ic` for each window M, relative to the best window."""
    arms = group.varied_arms
    series = _series("cs_ic", arms, [[index] for index in range(len(arms))])
    highest = max(series.y, default=0) or 1
    series = replace(
        series,
        y=[mean / highest for mean in series.y],
        y_std=[std / highest for std in series.y_std or ()],
    )
    ticks = [_window_label(arm.factors["m"]) for arm in arms]
    chart = Chart("window, M", f"test {group.score_name} / the highest", [series], ticks=ticks)
    yield _plot(9, group, "for each window of cs_ic, divided by the highest mean", chart)
    normalised = [
        [score / highest for score in arm.test_scores.values()] if arm.factors else []
        for arm in group.arms
    ]
    yield _ablation_table(group, "cs_ic", "Normalised", normalised, digits=4)


def _window_label(m: Value) -> str:
    if m == "k_max":
        return "k_max − k°"
    return "k" if m == 1 else f"{m:g}k"


def study_file_blocks(group: ArmGroup, reader: RunReader) -> Iterator[Block]:
    """Plot and list the test scores of a user's study, which may vary any factors and points."""
    rows = rows_of(group)
    yield from study_figures(group, rows)
    yield from study_tables(group, rows)


def _series(label: str, arms: Sequence[ArmRecord], x_values: _ValuesByArm) -> Series:
    """Give each arm that has a score one point: its mean x value and its mean test score."""
    points = [
        (*mean_and_std(values), *mean_and_std(arm.test_scores.values()))
        for arm, values in zip(arms, x_values, strict=True)
        if arm.test_scores and values
    ]
    if not points:
        return Series(label, (), (), ())
    x, x_std, y, y_std = zip(*sorted(points), strict=True)
    return Series(label, x, y, y_std, x_std if any(x_std) else None)


def _reference_lines(group: ArmGroup, labels: Mapping[str, str]) -> list[HorizontalLine]:
    """Return a line at the test score of each method in `labels` that has a score."""
    lines = []
    for method, label in labels.items():
        arm = group.reference(method)
        if arm and arm.test_scores:
            lines.append(HorizontalLine(label, *mean_and_std(arm.test_scores.values())))
    return lines


def _plot(number: int, group: ArmGroup, subject: str, chart: Chart) -> Block:
    """Return one of the paper's figures, or a sentence that says it is missing."""
    counterpart = f"Figure {number} of the cardinality paper"
    if not chart.series or not chart.series[0].x:
        return f"Missing: {counterpart} on {group.label}, which has no finished point."
    chart = replace(chart, series=[series for series in chart.series if series.x])
    caption = (
        f"Test {group.score_name} on {group.label} {subject}. Bars and bands are ± one standard "
        "deviation over seeds."
    )
    if missing := sum(not arm.test_scores for arm in group.arms):
        caption += f" Missing: {missing} of its sweeps."
    name, table = slug(f"figure{number}", group.label), slug(group.study, group.label)
    return Plot(name, caption, partial(draw_chart, chart), counterpart, table=table)


def _ablation_table(
    group: ArmGroup, reference: str, heading: str, values: _ValuesByArm, digits: int
) -> Table:
    """List each arm's `values` under `heading`, its test score, and its gap to `reference`.

    If a varied arm repeats the reference, it stands for both.
    """
    base = group.reference(reference)
    twin = next((arm for arm in group.arms if base and repeats(arm, base)), None)
    rows = [
        [
            Cell(group.names.method(arm.method) + (" (base)" if arm is twin else "")),
            Cell(group.names.assignments(arm.factors)) if arm.factors else EMPTY_CELL,
            mean_cell(own, seed_runs(arm.sweep), digits) if arm.sweep and own else EMPTY_CELL,
            score_cell(arm),
            difference_cell(arm, twin or base) if arm.factors else EMPTY_CELL,
        ]
        for arm, own in zip(group.arms, values, strict=True)
        if not (twin and arm is base)
    ]
    return Table(
        slug(group.study, group.label),
        f"Test {group.score_name} (%) of each point on {group.label}, as mean ± std over seeds.",
        ["Method", "Varied", heading, f"Test {group.score_name}", f"Against {reference}"],
        rows,
        f"Varied points keep the winner's other parameters. {DIFFERENCE_NOTE}",
    )

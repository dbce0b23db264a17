"""The sections on the winners' outputs: Figures 3 and 4 of the cardinality paper.

Figure 3 shows the probabilities of unobserved labels. Figure 4 shows the estimated label counts.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import expit

from analysis.document import Block, Plot, Table, slug
from analysis.plots.charts import Chart, Series, draw_bubbles, draw_chart
from analysis.records import ArmRecord, RunReader, Scores
from analysis.report.cells import mean_and_std, mean_cell, seed_runs, value_cell
from analysis.report.groups import ArmGroup
from analysis.report.papers import CARDINALITY_PAPER
from analysis.stats.metrics import correlation

_BIN_EDGES = np.linspace(0, 1, 51)


def load_scores(arm: ArmRecord | None, reader: RunReader) -> list[Scores]:
    """Load the saved arrays of each of an arm's seeds, skipping those whose file is missing."""
    if not (arm and arm.sweep):
        return []
    loaded = [reader.scores(seed) for seed in arm.sweep.scored_seeds]
    return [scores for scores in loaded if scores]


def count_correlations(seeds: list[Scores]) -> list[float]:
    """Return each seed's correlation between the true and the estimated label counts."""
    return [
        correlation(pairs[:, 0], pairs[:, 1]) for pairs in map(_count_pairs, seeds) if len(pairs)
    ]


def _count_pairs(scores: Scores) -> np.ndarray:
    """Return `[N, 2]`: the true and estimated count of each train image whose count is known."""
    pairs = np.stack([scores["train_cardinalities"], scores["estimated_cardinalities"]], axis=1)
    return np.asarray(pairs[pairs[:, 0] >= 0])


def output_blocks(group: ArmGroup, reader: RunReader) -> Iterator[Block]:
    """Figure 3: the density of each method's probabilities for unobserved validation labels."""
    centres = ((_BIN_EDGES[1:] + _BIN_EDGES[:-1]) / 2).tolist()
    series = []
    columns = {"Output": [value_cell(round(centre, 2)) for centre in centres]}
    for arm in group.arms:
        seeds, method = load_scores(arm, reader), group.names.method(arm.method)
        if not (arm.sweep and seeds):
            yield f"Missing from the figure of outputs on {group.label}: {method}."
            continue
        by_bin = np.array([_output_density(scores) for scores in seeds]).T
        means, stds = np.array(list(map(mean_and_std, by_bin))).T
        means = np.where(means > 0, means, np.nan)  # The logarithmic axis cannot show 0.
        series.append(Series(method, centres, means.tolist(), stds.tolist(), style="line"))
        columns[method] = [mean_cell(each.tolist(), seed_runs(arm.sweep), 3) for each in by_bin]
    if not series:
        return
    lines = _cs_thresholds(group.reference("cs"))
    chart = Chart(
        "output on an unobserved label", "density", series, vertical_lines=lines, log_y=True
    )
    name = slug("figure3", group.label)
    caption = (
        f"The distribution of the winners' outputs on {group.label}, for all labels of the "
        "validation images but one observed positive each, ± std over seeds. The vertical lines "
        f"are the two thresholds of {group.names.method('cs')}."
    )
    yield Plot(name, caption, partial(draw_chart, chart), f"Figure 3 of {CARDINALITY_PAPER}")
    rows = list(zip(*columns.values(), strict=True))
    caption = f"The density of the outputs for unobserved labels on {group.label}."
    yield Table(name, caption, list(columns), rows, data_only=True)


def _output_density(scores: Scores) -> np.ndarray:
    unobserved_logits = scores["val_logits"][~scores["val_single"]]
    return np.histogram(expit(unobserved_logits.astype(float)), _BIN_EDGES, density=True)[0]


def _cs_thresholds(arm: ArmRecord | None) -> list[tuple[str, float]]:
    """Return the label and value of the two thresholds between which `cs` holds its outputs."""
    sweep = arm.sweep if arm else None
    if not (sweep and sweep.best):
        return []
    settings: dict[str, float | str] = {**sweep.knowledge, **sweep.settings, **sweep.best}
    observed = int(settings["positives"])
    unknown = max(1, len(sweep.classes) - observed)
    thresholds = []
    for name, count in (("lower", "k_mean"), ("upper", "k_max")):
        threshold = max(0, float(settings[count]) - observed) / unknown
        thresholds.append((f"{name} {threshold:.3f}", threshold))
    return thresholds


def estimator_blocks(group: ArmGroup, reader: RunReader) -> Iterator[Block]:
    """Figure 4: the label counts that `cs_cd` estimates, against the true ones."""
    arm = group.reference("cs_cd")
    seeds = load_scores(arm, reader)
    correlations = count_correlations(seeds)
    if not (arm and arm.sweep and correlations):
        missing = "true label counts" if seeds else "the winner of cs_cd"
        yield f"Missing: the figure of estimated counts on {group.label}, which needs {missing}."
        return
    pooled = np.concatenate(list(map(_count_pairs, seeds)))
    pairs, images = np.unique(pooled, axis=0, return_counts=True)
    name, runs = slug("figure4", group.label), seed_runs(arm.sweep)
    caption = (
        f"Estimated against true label counts on the train images of {group.label}. A circle's "
        "area is its number of images, over all seeds, and those on the diagonal are right. "
        "Pearson's ρ is "
        f"{mean_cell(correlations, runs).text}."
    )
    counterpart = f"Figure 4 of {CARDINALITY_PAPER}"
    yield Plot(name, caption, partial(draw_bubbles, pairs, images), counterpart)
    rows = [
        [value_cell(true), value_cell(estimated), value_cell(count, runs)]
        for (true, estimated), count in zip(pairs.tolist(), images.tolist(), strict=True)
    ]
    header = ["True", "Estimated", "Images over all seeds"]
    caption = f"The train images of {group.label}, by their true and estimated label count."
    yield Table(name, caption, header, rows, data_only=True)

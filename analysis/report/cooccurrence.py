"""The section on class co-occurrence: Figures 4 to 6 of the annotation-cost paper.

It shows how well each method's test predictions reproduce which classes occur together.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from analysis.document import Block, Cell, Plot, Table, slug
from analysis.plots.charts import Chart, Series, draw_chart, draw_gallery, draw_matrix
from analysis.records import RunReader, Scores, SweepRecord
from analysis.report.cells import EMPTY_CELL, mean_cell, seed_runs, value_cell
from analysis.report.groups import ArmGroup
from analysis.report.outputs import load_scores
from analysis.report.papers import ANNOTATION_PAPER
from analysis.stats.metrics import (
    conditional_probabilities,
    conditional_tpr,
    frequent_pairs,
    related_classes,
)

_LPA_AND_IPA_METHODS = (("lpa_an", "ipa_asl"), ("lpa_pl", "ipa_pl"))
"""Figure 4 is drawn for each pair. Figures 5 and 6 show the last pair."""
_MATRIX_CLASSES = 8


@dataclass(frozen=True)
class _Winner:
    sweep: SweepRecord
    predictions: Sequence[np.ndarray]
    """The predicted test labels of each seed, as bool `[N, C]`."""


def cooccurrence_blocks(group: ArmGroup, reader: RunReader) -> Iterator[Block]:
    """Yield the figures and tables for the methods whose scores files can be read."""
    winners: dict[str, _Winner] = {}
    for arm in group.arms:
        seeds = load_scores(arm, reader)
        if arm.sweep and seeds:
            winners[arm.method] = _Winner(arm.sweep, list(map(_predicted_labels, seeds)))
            truth, classes = seeds[0]["test_labels"], arm.sweep.classes
        else:
            method = group.names.method(arm.method)
            yield f"Missing from the co-occurrence figures on {group.label}: {method}."
    if not winners:
        return
    yield from _tpr_blocks(group, truth, classes, winners)
    shown = {method: winners[method] for method in _LPA_AND_IPA_METHODS[-1] if method in winners}
    yield from _matrix_plots(group, truth, classes, shown)
    if shown:
        sweep = next(iter(shown.values())).sweep
        if gallery := reader.gallery(sweep):
            yield from _gallery_blocks(group, gallery, truth, classes, shown)


def _predicted_labels(scores: Scores) -> np.ndarray:
    return np.asarray(expit(scores["test_logits"].astype(float)) > scores["val_thresholds"])


def _tpr_blocks(
    group: ArmGroup, truth: np.ndarray, classes: Sequence[str], winners: Mapping[str, _Winner]
) -> Iterator[Block]:
    """Figure 4 and its tables: the true positive rate of A on images that have both A and B."""
    pairs = frequent_pairs(truth)
    true_matrix = conditional_probabilities(truth)
    rates = {  # [seeds, pairs] for each method
        method: 100 * np.array([conditional_tpr(truth, each, pairs) for each in winner.predictions])
        for method, winner in winners.items()
    }
    for lpa, ipa in _LPA_AND_IPA_METHODS:
        if len(pairs) and lpa in rates and ipa in rates:
            yield _tpr_plot(group, lpa, ipa, rates)

    off_diagonal = ~np.eye(len(classes), dtype=bool)
    rows = []
    for method, winner in winners.items():
        runs, seeds = seed_runs(winner.sweep), winner.predictions
        matrices = map(conditional_probabilities, seeds)
        errors = [100 * abs(matrix - true_matrix)[off_diagonal].mean() for matrix in matrices]
        tpr = mean_cell(rates[method].mean(axis=1).tolist(), runs) if len(pairs) else EMPTY_CELL
        labels_per_image = mean_cell([each.sum(axis=1).mean() for each in seeds], runs)
        rows.append(
            [Cell(group.names.method(method)), tpr, mean_cell(errors, runs), labels_per_image]
        )
    yield Table(
        slug("cooccurrence", group.label),
        f"How well the test predictions on {group.label} keep the classes that occur together.",
        ["Method", "Conditional TPR (%)", "Error of P(B | A) (points)", "Labels an image"],
        rows,
        f"TPR is the mean over {len(pairs)} pairs, and the error is the mean absolute one over all "
        "pairs. Each class uses the threshold with the best F1 on validation. Predicting more "
        "labels raises the TPR by itself; a test image has "
        f"{truth.sum(axis=1).mean():.2f} true labels on average.",
    )

    rows = []
    for index, (a, b) in enumerate(pairs):
        row = [Cell(classes[a]), Cell(classes[b]), mean_cell([true_matrix[a, b]], ())]
        for method, winner in winners.items():
            row.append(mean_cell(rates[method][:, index].tolist(), seed_runs(winner.sweep)))
        rows.append(row)
    caption = f"The conditional TPR (%) of each pair of classes on {group.label}."
    header = ["A", "B", "P(B | A)", *map(group.names.method, winners)]
    yield Table(slug("pairs", group.label), caption, header, rows, data_only=True)


def _tpr_plot(group: ArmGroup, lpa: str, ipa: str, rates: Mapping[str, np.ndarray]) -> Plot:
    lpa_rates, ipa_rates = rates[lpa].mean(axis=0), rates[ipa].mean(axis=0)
    order = np.argsort(lpa_rates, kind="stable")
    ranks = range(1, len(order) + 1)
    name, lpa_label = slug("pairs", lpa, ipa, group.label), group.names.method(lpa)
    series = [
        Series(lpa_label, ranks, lpa_rates[order].tolist(), style="line"),
        Series(group.names.method(ipa), ranks, ipa_rates[order].tolist(), style="dots"),
    ]
    chart = Chart(f"pair, by the TPR of {lpa_label}", "conditional TPR (%)", series, integer_x=True)
    caption = (
        f"For each ordered pair of classes with P(B | A) above 0.2 on {group.label}, "
        "the share of test images with both in which A is predicted. Mode III, all seeds."
    )
    counterpart, table = f"Figure 4 of {ANNOTATION_PAPER}", slug("pairs", group.label)
    return Plot(name, caption, partial(draw_chart, chart), counterpart, table=table)


def _matrix_plots(
    group: ArmGroup, truth: np.ndarray, classes: Sequence[str], winners: Mapping[str, _Winner]
) -> Iterator[Plot]:
    """Figure 5: P(B | A) for a few related classes, in the true labels and in the predictions."""
    chosen = related_classes(truth, _MATRIX_CLASSES)
    names = [classes[index] for index in chosen]

    def plot(name: str, source: str, seeds: Sequence[np.ndarray]) -> Plot:
        matrix = np.mean([conditional_probabilities(each[:, chosen]) for each in seeds], axis=0)
        rows = [
            [Cell(a), *map(value_cell, row)] for a, row in zip(names, matrix.tolist(), strict=True)
        ]
        return Plot(
            slug("matrix", name, group.label),
            f"The share of the test images with class A that also have class B, in the {source} "
            f"on {group.label}. Darker is higher.",
            partial(draw_matrix, matrix, names),
            counterpart=f"Figure 5 of {ANNOTATION_PAPER}",
            numbers=Table("", "", ["A", *names], rows),
        )

    yield plot("labels", "true labels", [truth])
    for method, winner in winners.items():
        yield plot(method, f"predictions of {group.names.method(method)}", winner.predictions)


def _gallery_blocks(
    group: ArmGroup,
    gallery: Scores,
    truth: np.ndarray,
    classes: Sequence[str],
    winners: Mapping[str, _Winner],
) -> Iterator[Block]:
    """Figure 6: a few test images with their true and predicted labels."""

    def class_names(mask: np.ndarray) -> list[str]:
        return [classes[index] for index in np.flatnonzero(mask).tolist()]

    sources = {"true": truth}
    sources |= {group.names.method(name): each.predictions[0] for name, each in winners.items()}
    labels = [
        {source: class_names(masks[row]) for source, masks in sources.items()}
        for row in gallery["rows"]
    ]
    name = slug("gallery", group.label)
    caption = (
        f"Predictions of the first seed on {group.label}, for test images drawn at "
        "random from those with several labels. A label that is wrong has a ×."
    )
    draw = partial(draw_gallery, gallery["pixels"], labels)
    yield Plot(name, caption, draw, counterpart=f"Figure 6 of {ANNOTATION_PAPER}")
    rows = [[Cell(", ".join(names)) for names in image.values()] for image in labels]
    caption = f"The true and predicted labels of those images on {group.label}."
    yield Table(name, caption, list(sources), rows, data_only=True)

"""Computes the scores of an evaluation, their intervals, and those of the best constant answer.

mAP and macro-F1 are means over the classes that have a positive.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from analysis.stats.uncertainty import bootstrap_weights
from analysis.stats.weighted_metrics import weighted_average_precisions
from trainables.evaluation.intervals import Z, f1_interval, wilson
from trainables.evaluation.metrics import average_precisions
from tuner._evaluate.comparison import Comparison
from tuner._evaluate.result import Baseline, ClassScores, Interval


@dataclass(frozen=True)
class Overall:
    """The scores over all classes, by the names in `MEASURES`."""

    scores: dict[str, float]
    intervals: dict[str, Interval]
    baseline: Baseline
    gain_intervals: dict[str, Interval]
    """For each F1, the interval of the model's score minus the baseline's on the same images."""


def score_classes(comparison: Comparison) -> dict[str, ClassScores]:
    positive, predicted = comparison.positive, comparison.predicted
    hits, support, count = (x.sum(axis=0) for x in (positive & predicted, positive, predicted))
    shares = {
        "precision": _ratio(hits, count),
        "recall": _ratio(hits, support),
        "f1": _ratio(2 * hits, support + count),
        "ap": average_precisions(comparison.scores, positive) / 100,
    }
    intervals = {
        "precision": wilson(shares["precision"], count),
        "recall": wilson(shares["recall"], support),
        "f1": f1_interval(hits, support + count - 2 * hits),
        # AP is a mean over the positives. A bootstrap would give a class with one no interval.
        "ap": wilson(shares["ap"], support),
    }
    unknown = comparison.unknown.sum(axis=0)
    return {
        name: ClassScores(
            **{measure: float(100 * values[column]) for measure, values in shares.items()},
            support=int(support[column]),
            predicted=int(count[column]),
            unknown=int(unknown[column]),
            threshold=float(comparison.thresholds[column]),
            baseline_f1=float(200 * support[column] / (support[column] + len(positive))),
            intervals={measure: _in_percent(ends[column]) for measure, ends in intervals.items()},
        )
        for column, name in enumerate(comparison.classes)
    }


def score_overall(comparison: Comparison) -> Overall:
    """The intervals come from a bootstrap over images, since one image's labels are related."""
    positive = comparison.positive
    images = len(positive)
    # The first column gives each image the weight 1, and so the scores themselves.
    weights = np.column_stack([np.ones(images, np.float32), bootstrap_weights(images)])
    samples = _weighted_scores(comparison, weights)
    scores = {name: float(values[0]) for name, values in samples.items()}
    intervals = {name: _around(values, lowest=0) for name, values in samples.items()}
    for name, counted in (("precision", comparison.predicted), ("recall", positive)):
        # With no mistake, or no hit, every sample agrees, which proves little on few images.
        if scores[name] in (0, 100):
            intervals[name] = _in_percent(wilson(np.array(scores[name] / 100), counted.sum()))

    answer = best_constant_answer(positive)
    constant = {
        "micro_f1": _weighted_f1(np.broadcast_to(answer, positive.shape), positive, weights)[0],
        "macro_f1": _weighted_f1(np.ones_like(positive), positive, weights)[1],
    }
    baseline = Baseline(
        **{name: float(values[0]) for name, values in constant.items()},
        map=float(100 * positive.mean(axis=0)[positive.any(axis=0)].mean()),
        labels=tuple(compress(comparison.classes, answer)),
    )
    gains = {name: _around(samples[name] - each, lowest=-100) for name, each in constant.items()}
    return Overall(scores, intervals, baseline, gains)


def point_scores(comparison: Comparison) -> dict[str, float]:
    """Return the scores of `score_overall`, without the work of their intervals."""
    weights = np.ones((len(comparison.positive), 1), np.float32)
    return {name: float(each[0]) for name, each in _weighted_scores(comparison, weights).items()}


def best_constant_answer(positive: np.ndarray) -> np.ndarray:
    """Return bool `[C]`: the classes that give the best micro-F1 if every image gets them."""
    support = positive.sum(axis=0)
    order = np.argsort(-support, kind="stable")
    sizes = len(positive) * np.arange(1, len(order) + 1) + support.sum()
    return np.isin(np.arange(len(order)), order[: np.argmax(support[order].cumsum() / sizes) + 1])


def _weighted_scores(comparison: Comparison, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Return each overall score under each of B weightings `[N, B]` of the images."""
    positive, predicted = comparison.positive, comparison.predicted
    hits, support, count = (
        _totals(x, weights) for x in (positive & predicted, positive, predicted)
    )
    precisions = weighted_average_precisions(comparison.scores, positive, weights)
    micro, macro = _weighted_f1(predicted, positive, weights)
    return {
        "map": _ratio(precisions.sum(axis=0), (support > 0).sum(axis=0)),
        "micro_f1": micro,
        "macro_f1": macro,
        "precision": 100 * _ratio(hits.sum(axis=0), count.sum(axis=0)),
        "recall": 100 * _ratio(hits.sum(axis=0), support.sum(axis=0)),
    }


def _weighted_f1(
    predicted: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return micro-F1 and macro-F1, each `[B]`."""
    hits, support = _totals(predicted & positive, weights), _totals(positive, weights)
    sizes = support + _totals(predicted, weights)
    micro = _ratio(hits.sum(axis=0), sizes.sum(axis=0))
    macro = _ratio(_ratio(hits, sizes).sum(axis=0), (support > 0).sum(axis=0))
    return 200 * micro, 200 * macro


def _totals(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray(labels.T.astype(np.float32) @ weights, np.float64)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.asarray(part / np.maximum(whole, 1))


def _around(samples: np.ndarray, lowest: float) -> Interval:
    """Centre the interval on the score, since samples that lose a rare class score too high."""
    margin = Z * samples[1:].std()
    return float(max(samples[0] - margin, lowest)), float(min(samples[0] + margin, 100))


def _in_percent(ends: np.ndarray) -> Interval:
    return float(100 * ends[0]), float(100 * ends[1])

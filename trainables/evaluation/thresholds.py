"""Chooses the thresholds that turn scores into labels.

A model trained on partial labels is not calibrated, so 0.5 is a poor threshold. Each `by_` function
takes validation scores `[N, C]` and returns thresholds `[C]`. A class is predicted where its score
is above its threshold.
"""

from collections.abc import Callable

import numpy as np

POSITIVES_FOR_OWN_THRESHOLD = 10
"""A class with fewer positives uses the threshold that is best over all classes together."""
_F1_ITERATIONS = 20
_Criterion = Callable[[np.ndarray, np.ndarray, float], np.ndarray]
"""Rates candidate thresholds, from the numbers of true, predicted and actual positives.

A rating of minus infinity rules a threshold out.
"""


def probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the sigmoid in float64. In float32, all logits above 17 would tie at 1."""
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def by_f1(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Maximise each class's F1. This needs fully labelled validation images."""

    def half_f1(hits: np.ndarray, predicted: np.ndarray, total: float) -> np.ndarray:
        return hits / (predicted + total)

    return _by_class(scores, positive, half_f1)


def by_observed_positives(scores: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Maximise recall² / P(predicted). It tracks precision × recall, and needs no negatives."""

    def criterion(hits: np.ndarray, predicted: np.ndarray, total: float) -> np.ndarray:
        # A class occurs at least as often as it is observed, so never predict it less often.
        return np.where(predicted >= total, hits**2 / predicted, 0)

    return _by_class(scores, observed, criterion)


def by_cardinality(scores: np.ndarray, k_mean: float) -> np.ndarray:
    """Use one threshold for all classes, which gives an image `k_mean` labels on average."""
    wanted = k_mean * len(scores)

    def closeness(hits: np.ndarray, predicted: np.ndarray, total: float) -> np.ndarray:
        return -abs(predicted - wanted)

    no_labels = np.zeros(scores.size, bool)
    return np.full(scores.shape[1], _best_threshold(scores.ravel(), no_labels, closeness))


def by_expected_f1(calibrated: np.ndarray) -> np.ndarray:
    """Maximise the sum of micro-F1 and macro-F1 that calibrated probabilities lead one to expect.

    One more prediction raises an F1 if its probability is above half of that F1. A class's
    threshold is therefore half of a mean of its own F1 and micro-F1, weighted by its part in each.
    """
    classes, positives = calibrated.shape[1], calibrated.sum(axis=0)
    thresholds = np.full(classes, 0.25)
    for _ in range(_F1_ITERATIONS):
        predicted = calibrated > thresholds
        hits = (calibrated * predicted).sum(axis=0)
        sizes = (predicted.sum(axis=0) + positives).clip(min=1e-12)
        on_macro, on_micro = 1 / (classes * sizes), 1 / sizes.sum()
        weighted = on_macro * hits / sizes + on_micro * hits.sum() / sizes.sum()
        thresholds = weighted / (on_macro + on_micro)
    return thresholds


def by_precision(scores: np.ndarray, positive: np.ndarray, target: float) -> np.ndarray:
    """Predict each class as often as its precision allows. If it never does, the threshold is 1.

    `target` is from 0 to 1. `positive` holds the full labels, or else their probabilities.
    """

    def hits_if_precise(hits: np.ndarray, predicted: np.ndarray, total: float) -> np.ndarray:
        return np.where(hits >= target * predicted - 1e-9, hits, -np.inf)

    return _by_class_or_rare(scores, positive, hits_if_precise)


def by_recall(scores: np.ndarray, positive: np.ndarray, target: float) -> np.ndarray:
    """Predict each class just often enough to reach the recall. See `by_precision`."""

    def fewest_that_reach(hits: np.ndarray, predicted: np.ndarray, total: float) -> np.ndarray:
        return np.where(hits >= target * total - 1e-9, -predicted, -np.inf)

    return _by_class_or_rare(scores, positive, fewest_that_reach)


def _by_class_or_rare(
    scores: np.ndarray, positive: np.ndarray, criterion: _Criterion
) -> np.ndarray:
    """The rare classes meet a target together. With the common ones, they would hardly count."""
    rare = positive.sum(axis=0) < POSITIVES_FOR_OWN_THRESHOLD
    thresholds = _by_class(scores, positive, criterion)
    if positive[:, rare].sum() >= POSITIVES_FOR_OWN_THRESHOLD:
        pooled = scores[:, rare].ravel(), positive[:, rare].ravel()
        thresholds[rare] = _best_threshold(*pooled, criterion)
    return thresholds


def _by_class(scores: np.ndarray, positive: np.ndarray, criterion: _Criterion) -> np.ndarray:
    thresholds = np.full(
        scores.shape[1], _best_threshold(scores.ravel(), positive.ravel(), criterion)
    )
    for column in np.flatnonzero(positive.sum(axis=0) >= POSITIVES_FOR_OWN_THRESHOLD):
        thresholds[column] = _best_threshold(scores[:, column], positive[:, column], criterion)
    return thresholds


def _best_threshold(scores: np.ndarray, positive: np.ndarray, criterion: _Criterion) -> float:
    """Return the threshold that the criterion rates highest. It lies midway between two scores."""
    order = np.argsort(-scores, kind="stable")
    descending = np.append(scores[order], 0)
    # A threshold cannot separate tied scores, so only the last of each run is a candidate.
    last = np.append(np.flatnonzero(np.diff(descending[:-1])), len(scores) - 1)
    hits = np.cumsum(positive[order])[last].astype(float)
    ratings = criterion(hits, last + 1, hits[-1])
    if ratings.max() == -np.inf:
        return 1.0
    best = last[np.argmax(ratings)]
    return float(descending[best] + descending[best + 1]) / 2

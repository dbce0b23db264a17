"""Chooses the thresholds that turn scores into labels.

A model trained on partial labels is not calibrated, so 0.5 is a poor threshold. Each `by_` function
takes validation scores `[N, C]` and returns thresholds `[C]`. A class is predicted where its score
is above its threshold.
"""

from collections.abc import Callable

import numpy as np

POSITIVES_FOR_OWN_THRESHOLD = 10
"""A class with fewer positives uses the threshold that is best over all classes together."""
_Criterion = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
"""Rates candidate thresholds, from the numbers of true, predicted and actual positives."""


def probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the sigmoid in float64. In float32, all logits above 17 would tie at 1."""
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def by_f1(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Maximise each class's F1. This needs fully labelled validation images."""

    def half_f1(hits: np.ndarray, predicted: np.ndarray, total: int) -> np.ndarray:
        return hits / (predicted + total)

    return _by_class(scores, positive, half_f1)


def by_observed_positives(scores: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Maximise recall² / P(predicted). It tracks precision × recall, and needs no negatives."""

    def criterion(hits: np.ndarray, predicted: np.ndarray, total: int) -> np.ndarray:
        # A class occurs at least as often as it is observed, so never predict it less often.
        return np.where(predicted >= total, hits**2 / predicted, 0)

    return _by_class(scores, observed, criterion)


def by_cardinality(scores: np.ndarray, k_mean: float) -> np.ndarray:
    """Use one threshold for all classes, which gives an image `k_mean` labels on average."""
    wanted = k_mean * len(scores)

    def closeness(hits: np.ndarray, predicted: np.ndarray, total: int) -> np.ndarray:
        return -abs(predicted - wanted)

    no_labels = np.zeros(scores.size, bool)
    return np.full(scores.shape[1], _best_threshold(scores.ravel(), no_labels, closeness))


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
    best = last[np.argmax(criterion(hits, last + 1, int(positive.sum())))]
    return float(descending[best] + descending[best + 1]) / 2

"""The test metrics under many weightings of the images at once, which a bootstrap needs.

There are N images, C classes and B weightings. `weights` is `[N, B]`, and says how many times each
image counts. With weights of 1, the results are those that a sweep records.
"""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from search_spaces.metrics import AUC, MAP, TOP_3, TUNED


def weighted_metric(
    metric: str, arrays: Mapping[str, np.ndarray], weights: np.ndarray, skip_empty_classes: bool
) -> np.ndarray:
    """Return `[B]`: the metric in percent, from the saved arrays of one seed."""
    logits, positive = arrays["test_logits"], arrays["test_labels"]
    counted = np.ones(positive.shape[1], bool)
    if skip_empty_classes and positive.any():
        counted &= positive.any(axis=0)
    if metric == MAP:
        aps = weighted_average_precisions(logits, positive, weights)
        return np.asarray(aps[counted].mean(axis=0))
    if metric == AUC:
        return _mean_auc(logits, positive, weights)
    if metric.endswith(TUNED):
        predicted = expit(logits.astype(float)) > arrays["val_thresholds"]
    elif metric.endswith(TOP_3):
        predicted = np.zeros(logits.shape, bool)
        np.put_along_axis(predicted, np.argsort(-logits, kind="stable")[:, :3], True, axis=1)
    else:
        predicted = logits > 0
    counts = [csr_array(mask.T) @ weights for mask in (predicted & positive, predicted, positive)]
    name = metric.removesuffix(TUNED).removesuffix(TOP_3)
    return _decision_metric(name, np.array(counts, float), counted)


def weighted_average_precisions(
    scores: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return `[C, B]`: each class's AP in percent. `scores` and `positive` are `[N, C]`."""
    result = np.zeros((scores.shape[1], weights.shape[1]))
    for index, (column, is_positive) in enumerate(zip(scores.T, positive.T, strict=True)):
        # The thresholds are the scores of the positives, negated so that the highest comes first.
        thresholds = np.unique(-column[is_positive])
        # The first threshold that retrieves each image. It is past the end if none does.
        first = np.searchsorted(thresholds, -column)
        retrieved = _sum_by_bin(first, first < len(thresholds), len(thresholds), weights)
        hits = _sum_by_bin(first, is_positive, len(thresholds), weights)
        precision = hits.cumsum(axis=0) / np.maximum(retrieved.cumsum(axis=0), 1)
        result[index] = 100 * (hits * precision).sum(axis=0) / np.maximum(hits.sum(axis=0), 1)
    return result


def _sum_by_bin(
    bins: np.ndarray, included: np.ndarray, count: int, weights: np.ndarray
) -> np.ndarray:
    """Return `[count, B]`: the weight of the `included` images in each bin."""
    rows = np.flatnonzero(included)
    members = csr_array((np.ones(len(rows), weights.dtype), (bins[rows], rows)), (count, len(bins)))
    return np.asarray(members @ weights, float)


def _mean_auc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each weighting leaves out the classes for which it has no positive or no negative."""
    sums, defined = np.zeros((2, weights.shape[1]))
    images = weights.sum(axis=0, dtype=float)
    for column, is_positive in zip(scores.T, positive.T, strict=True):
        levels = np.unique(column[is_positive])
        left, right = (np.searchsorted(levels, column, side) for side in ("left", "right"))
        hits = _sum_by_bin(left, is_positive, len(levels), weights)
        # The weight of the negatives that are not above each level, and of those below it.
        not_above, below = (
            _sum_by_bin(bins, ~is_positive & (bins < len(levels)), len(levels), weights).cumsum(0)
            for bins in (left, right)
        )
        pairs = hits.sum(axis=0) * (images - hits.sum(axis=0))
        sums += (hits * (not_above + below) / 2).sum(axis=0) / np.maximum(pairs, 1)
        defined += pairs > 0
    return np.where(defined > 0, 100 * sums / np.maximum(defined, 1), 50.0)


def _decision_metric(name: str, counts: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """`counts` is `[3, C, B]`: the weight of the hits, of the predictions and of the positives."""
    is_overall = name.startswith("o")
    hits, predicted, support = counts.sum(1, keepdims=True) if is_overall else counts[:, counted]
    precision, recall, f1 = (
        np.asarray(100 * hits / np.maximum(denominator, 0.5)).mean(axis=0)
        for denominator in (predicted, support, (predicted + support) / 2)
    )
    harmonic = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return np.asarray({"p": precision, "r": recall, "f1": f1, "f1_harmonic": harmonic}[name[1:]])

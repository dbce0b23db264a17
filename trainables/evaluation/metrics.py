"""The metrics of multi-label papers, in percent, and as scikit-learn defines them.

Scores and labels are `[N, C]`, for N images and C classes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from search_spaces.metrics import AT_HALF, AUC, MAP, TOP_3, TUNED
from trainables.evaluation.thresholds import POSITIVES_FOR_OWN_THRESHOLD, by_f1, probabilities


def average_precisions(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Return each class's AP in percent: `[N, C]` -> `[C]`. A class with no positive gets 0."""
    return _Ranks(_Predictions(scores), positive).average_precisions


def mean_average_precision(scores: np.ndarray, positive: np.ndarray) -> float:
    return float(average_precisions(scores, positive).mean())


@dataclass(frozen=True)
class HeldOutMetrics:
    """A model's scores on the test split."""

    by_name: Mapping[str, float]
    """Every metric of `search_spaces.metrics.LABELS`."""
    class_aps: Mapping[str, float]


def score_test_split(
    stored: Mapping[str, np.ndarray], skip_empty_classes: bool = False
) -> HeldOutMetrics:
    """Score the arrays of a winner's file. The tuned thresholds come from its validation logits.

    With `skip_empty_classes`, means over classes leave out those that have no test positive.
    """
    logits, positive = stored["test_logits"], stored["test_labels"]
    thresholds = stored.get("val_thresholds")
    if thresholds is None:
        thresholds = by_f1(probabilities(stored["val_logits"]), stored["val_labels"])
    counted = np.ones(positive.shape[1], bool)
    if skip_empty_classes and positive.any():
        counted &= positive.any(axis=0)
    ranks = _Ranks(_Predictions(logits), positive)
    tuned = probabilities(logits) > thresholds
    by_name = ranks.metrics(tuned[ranks.rows, ranks.classes], tuned.sum(axis=0), counted)
    names = stored["classes"][counted].tolist()
    return HeldOutMetrics(
        by_name, dict(zip(names, ranks.average_precisions[counted].tolist(), strict=True))
    )


def validation_metrics(logits: np.ndarray, *label_sets: np.ndarray) -> list[dict[str, float]]:
    """Return every metric for each set of labels, with thresholds tuned on that set.

    It runs after each epoch of each trial, so the sets share one sort of the logits.
    """
    predictions = _Predictions(logits)
    every_class = np.ones(logits.shape[1], bool)
    all_ranks = (_Ranks(predictions, positive) for positive in label_sets)
    return [ranks.metrics(*ranks.at_best_f1(), every_class) for ranks in all_ranks]


class _Predictions:
    """What the metrics need from the logits alone."""

    def __init__(self, logits: np.ndarray) -> None:
        self.logits = logits
        self.ascending = np.sort(np.ascontiguousarray(logits.T), axis=1)
        """Each class's logits: `[C, N]`."""

    @cached_property
    def top_3(self) -> np.ndarray:
        images, classes = self.logits.shape
        chosen = np.zeros(self.logits.shape, bool)
        remaining = self.logits.copy()
        for _ in range(min(3, classes)):  # Of tied classes, the first is taken.
            best = np.arange(images), remaining.argmax(axis=1)
            chosen[best], remaining[best] = True, -np.inf
        return chosen

    @cached_property
    def all_ascending(self) -> np.ndarray:
        return np.sort(self.ascending, axis=None)


class _Ranks:
    """Where the P positive labels stand among all the logits. Its arrays are `[P]`, by class."""

    def __init__(self, predictions: _Predictions, positive: np.ndarray) -> None:
        self._predictions = predictions
        self._images, classes = positive.shape
        rows, columns = np.divmod(np.flatnonzero(positive), classes)
        logits = predictions.logits[rows, columns]
        order = np.lexsort((logits, columns))
        self.rows, self.classes, self._logits = rows[order], columns[order], logits[order]
        self._support = np.bincount(columns, minlength=classes)
        self._ends = self._support.cumsum()
        self._below, self._not_above = np.zeros((2, len(rows)), int)
        """How many of its class's logits are below a positive's, and how many are not above."""
        self.average_precisions = np.zeros(classes)
        for column in np.flatnonzero(self._support).tolist():
            own = self._of_class(column)
            hits, ascending = self._logits[own], predictions.ascending[column]
            self._below[own] = ascending.searchsorted(hits)
            self._not_above[own] = ascending.searchsorted(hits, "right")
            # Precision at each positive's own score; tied scores share a threshold.
            precisions = (len(hits) - hits.searchsorted(hits)) / (self._images - self._below[own])
            self.average_precisions[column] = 100 * precisions.mean()

    def metrics(
        self, tuned_hit: np.ndarray, tuned_count: np.ndarray, counted: np.ndarray
    ) -> dict[str, float]:
        """Return every metric.

        At the tuned thresholds, `tuned_hit` says which positives are predicted, and `tuned_count`
        how often each class is. Means over classes take those that are `counted`.
        """
        predictions = self._predictions
        decisions = {
            AT_HALF: (self._logits > 0, (predictions.ascending > 0).sum(axis=1)),
            TUNED: (tuned_hit, tuned_count),
            TOP_3: (predictions.top_3[self.rows, self.classes], predictions.top_3.sum(axis=0)),
        }
        result = {MAP: float(self.average_precisions[counted].mean()), AUC: self._mean_auc()}
        for ending, (is_hit, predicted) in decisions.items():
            hits = self._sum_by_class(is_hit)
            values = _decision_metrics(hits, predicted, self._support, counted)
            result |= {name + ending: value for name, value in values.items()}
        return result

    def at_best_f1(self) -> tuple[np.ndarray, np.ndarray]:
        """Return `tuned_hit` and `tuned_count` for the thresholds that `by_f1` would choose."""
        ascending = self._predictions.ascending
        thresholds = np.full(len(ascending), np.inf, ascending.dtype)
        has_own = self._support >= POSITIVES_FOR_OWN_THRESHOLD
        if len(self._logits) and not has_own.all():
            logits = np.sort(self._logits)
            retrieved = ascending.size - self._predictions.all_ascending.searchsorted(logits)
            thresholds[:] = _best_cut(logits, retrieved)
        for column in np.flatnonzero(has_own).tolist():
            own = self._of_class(column)
            thresholds[column] = _best_cut(self._logits[own], self._images - self._below[own])
        predicted = (ascending >= thresholds[:, None]).sum(axis=1)
        return self._logits >= thresholds[self.classes], predicted

    def _mean_auc(self) -> float:
        """AUC is undefined for a class without positives or negatives, which is left out."""
        pairs = self._support * (self._images - self._support)
        if not pairs.any():
            return 50.0
        # The Mann-Whitney statistic, in which a tie counts as half.
        rank_sums = self._sum_by_class((self._below + self._not_above) / 2)
        ordered_pairs = rank_sums - self._support**2 / 2
        return float(100 * (ordered_pairs[pairs > 0] / pairs[pairs > 0]).mean())

    def _of_class(self, column: int) -> slice:
        return slice(self._ends[column] - self._support[column], self._ends[column])

    def _sum_by_class(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.classes, values, len(self._support))


def _best_cut(positives: np.ndarray, retrieved: np.ndarray) -> np.ndarray:
    """Return the lowest logit to predict, for the best F1. Of equal cuts, the highest is taken.

    `positives` holds their logits in ascending order, and `retrieved` how many labels each admits.
    """
    found = len(positives) - positives.searchsorted(positives)
    half_f1 = found / (retrieved + len(positives))
    return np.asarray(positives[::-1][half_f1[::-1].argmax()])


def _decision_metrics(
    hits: np.ndarray, predicted: np.ndarray, support: np.ndarray, counted: np.ndarray
) -> dict[str, float]:
    """Return precision, recall and F1 from each class's counts. A ratio of 0 to 0 counts as 0."""
    numerators = np.stack([hits, hits, 2 * hits])
    denominators = np.stack([predicted, support, predicted + support])
    cp, cr, cf1 = (100 * numerators / np.maximum(denominators, 1))[:, counted].mean(axis=1).tolist()
    overall = (100 * numerators.sum(axis=1) / np.maximum(denominators.sum(axis=1), 1)).tolist()
    harmonic = 2 * cp * cr / (cp + cr) if cp + cr else 0.0
    by_class = {"cp": cp, "cr": cr, "cf1": cf1, "cf1_harmonic": harmonic}
    return by_class | dict(zip(("op", "or", "of1"), overall, strict=True))

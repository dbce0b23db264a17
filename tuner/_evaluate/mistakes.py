"""Picks the worst mistakes of an evaluation, and traces each class's precision–recall curve."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from tuner._evaluate.comparison import Comparison

_SHOWN = 24
_SHOWN_FOR_A_CLASS = 4
"""Otherwise one bad class could fill the list."""
_CURVE_POINTS = 60


@dataclass(frozen=True)
class Mistake:
    """An image and a class on which the model and the labels differ."""

    row: int
    column: int


def worst_mistakes(comparison: Comparison, wrong: np.ndarray) -> list[Mistake]:
    """Return those of `wrong` (bool `[N, C]`) whose logit is farthest from its threshold.

    Each image appears once at most.
    """
    rows, columns = np.nonzero(wrong)
    scores, cuts = comparison.scores[rows, columns], comparison.thresholds[columns]
    margins = np.abs(_finite_logit(scores) - _finite_logit(cuts))
    allowed = max(_SHOWN_FOR_A_CLASS, _SHOWN // len(comparison.classes))
    chosen: dict[int, Mistake] = {}
    uses: Counter[int] = Counter()
    for index in np.argsort(-margins, kind="stable"):
        row, column = int(rows[index]), int(columns[index])
        if row not in chosen and uses[column] < allowed:
            chosen[row] = Mistake(row, column)
            uses[column] += 1
        if len(chosen) == _SHOWN:
            break
    return list(chosen.values())


def _finite_logit(scores: np.ndarray) -> np.ndarray:
    return np.asarray(logit(scores.clip(1e-15, 1 - 1e-15)))


def precision_recall_curve(
    scores: np.ndarray, positive: np.ndarray, predicted: np.ndarray
) -> np.ndarray:
    """Return `[points, 2]`: recall and precision, from 0 to 1, as the threshold falls.

    There are points at the scores of the positives, and at the lowest score of all. One more is at
    the model's own threshold, which selects `predicted`, so that the curve passes through it.
    """
    of_positives = np.sort(scores[positive])
    cuts = np.unique(of_positives)[::-1]
    cuts = cuts[np.unique(np.linspace(0, len(cuts) - 1, _CURVE_POINTS).round().astype(int))]
    at_threshold = np.sort(scores[predicted])[:1]
    cuts = np.unique(np.concatenate([cuts, at_threshold, [scores.min()]]))[::-1]
    hits = len(of_positives) - np.searchsorted(of_positives, cuts)
    selected = len(scores) - np.searchsorted(np.sort(scores), cuts)
    return np.column_stack([hits / len(of_positives), hits / selected])

"""Says which of an evaluation's scores can be trusted, and warns about the others."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from trainables.evaluation.intervals import images_to_measure
from tuner._datasets.summary import some_of
from tuner._evaluate.comparison import Comparison
from tuner._evaluate.figures import Overall, point_scores
from tuner._evaluate.result import MEASURES

_FEW_IMAGES = 30


def trust_in(comparison: Comparison) -> dict[str, str]:
    """Return what each kind of score means on partial labels, or nothing if they are full."""
    if not comparison.unknown.any():
        return {}
    predicted = comparison.predicted
    perhaps_right = predicted & (comparison.positive | comparison.unknown)
    at_most = perhaps_right.sum() / max(predicted.sum(), 1)
    return {
        "recall": "holds for the known labels, and for all if those were not the easier ones",
        "precision": (
            "is a lower bound, since a prediction whose label is unknown counts as wrong; it could "
            f"be up to {100 * at_most:.1f}"
        ),
        "f1": "is not the true F1, and favours predicting too few labels; so does the baseline",
        "ap": "is usually too low, and only compares models on these same labels",
    }


def cautions(comparison: Comparison, overall: Overall, seen: np.ndarray | None) -> Iterator[str]:
    images = len(comparison.positive)
    if seen is not None and seen.any():
        yield (
            f"{seen.sum():,} of the {images:,} images were used to train or validate this model, "
            f"so its scores are too high.{_scores_on(comparison, ~seen, 'other')}"
        )
    if comparison.unknown.any():
        yield _partial_labels(comparison)
    if images < _FEW_IMAGES:
        yield f"with fewer than {_FEW_IMAGES} images, the overall intervals are too narrow."
    empty = list(compress(comparison.classes, comparison.positive.sum(axis=0) == 0))
    if empty:
        yield (
            f"classes with no positive here ({len(empty):,}) are left out of mAP and macro-F1, "
            f"where a sweep counts them as 0: {some_of(empty)}."
        )
    if not comparison.unknown.any():
        yield from _against_the_baseline(overall)


def _partial_labels(comparison: Comparison) -> str:
    needed = images_to_measure(comparison.predicted)
    complete = comparison.unknown.sum(axis=1) == 0
    return (
        "the labels are partial, and an unknown label counts as negative. Recall can be trusted "
        "most, precision is a lower bound, and F1 and AP are not comparable with fully labelled "
        f"ones. {needed:,} fully labelled images would give precision to within 5 points."
        f"{_scores_on(comparison, complete, 'fully labelled')}"
    )


def _scores_on(comparison: Comparison, rows: np.ndarray, kind: str) -> str:
    """Return a further sentence with the scores on some of the images, if they have a positive."""
    if not comparison.positive[rows].any():
        return ""
    scores = point_scores(comparison.take(rows))
    return (
        f" On the {kind} images ({rows.sum():,}), mAP is {scores['map']:.1f}, micro-F1 "
        f"{scores['micro_f1']:.1f} and macro-F1 {scores['macro_f1']:.1f}."
    )


def _against_the_baseline(overall: Overall) -> Iterator[str]:
    for measure, (low, high) in overall.gain_intervals.items():
        if low <= 0:
            verdict = "is below" if high < 0 else "is not clearly above"
            yield (
                f"{MEASURES[measure].replace('M', 'm', 1)} {verdict} that of giving every image "
                f"the same answer: {overall.scores[measure]:.1f} against "
                f"{getattr(overall.baseline, measure):.1f}."
            )

"""`tuner review`: scores a dataset's images out of fold, and ranks its labels and its images."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from search_spaces.errors import UserError
from trainables.data.benchmarks.catalogue import DATASETS
from trainables.evaluation.metrics import average_precisions
from trainables.models.devices import choose_device, from_numpy
from trainables.supervision.observed import NEGATIVE, POSITIVE, UNKNOWN
from tuner._datasets.corrections import Corrections
from tuner._progress import Progress
from tuner._review.calibration import Probabilities, calibrate
from tuner._review.out_of_fold import FOLDS, FoldedRidge, assign_folds
from tuner._review.ranking import doubts, largest_entries, most_worth_labelling, uncertainty
from tuner._review.result import ReviewRequest, ReviewResult, Suspect
from tuner._review.rows import ReviewRows, gather_rows

_MAX_TOP = 10_000
_MIN_GAIN_OVER_CHANCE = 10
"""Scores whose mAP is fewer points than this above that of random ones get a warning."""
_LABEL_NAMES: dict[int, Literal["present", "absent", "unknown"]] = {
    POSITIVE: "present",
    NEGATIVE: "absent",
    UNKNOWN: "unknown",
}


@dataclass(frozen=True, eq=False)
class Review:
    """The result, with what the labelling page needs to ask about it."""

    result: ReviewResult
    rows: ReviewRows
    probabilities: Probabilities


def run_review(request: ReviewRequest, progress: Progress) -> Review:
    """Rank the labels and the images. Nothing is stored but the cache of features."""
    if not 1 <= request.top <= _MAX_TOP:
        raise UserError(f"--top must be from 1 to {_MAX_TOP:,}, not {request.top}.")
    rows = gather_rows(request, progress)
    labels = rows.labels
    is_test = rows.splits == "test"
    has_label = np.asarray(labels.any(axis=1))
    is_fitted = has_label & ~is_test
    if (units := len(np.unique(rows.units[is_fitted]))) < FOLDS:
        raise UserError(
            f"review needs {FOLDS} labelled images outside the test split, and {request.dataset} "
            f"has {units}. Identical images count once, and so does a group. Label more."
        )

    progress.show("Scoring each image with a model that has not seen it")
    features = from_numpy(rows.features, choose_device(gpu=True))
    scores = FoldedRidge(features, is_fitted, assign_folds(rows.units, is_fitted)).scores(labels)
    probabilities = calibrate(scores, labels, is_fitted)

    unasked = ~rows.asked
    doubt = doubts(probabilities.given_label, labels)
    suspects = [
        Suspect(
            rows.ids[row],
            rows.classes[column],
            _LABEL_NAMES[int(labels[row, column])],
            round(100 * float(doubt[row, column]), 2),
            str(rows.splits[row]),
        )
        for row, column in largest_entries(doubt, unasked & has_label[:, None], request.top)
    ]
    next_rows = _next_rows(rows, probabilities.given_label, request.top)
    score, chance = _map_and_chance(scores[is_fitted], labels[is_fitted] == POSITIVE)
    result = ReviewResult(
        request.dataset,
        tuple(suspects),
        tuple(rows.ids[row] for row in next_rows),
        rows.backbone,
        out_of_fold_map=score,
        corrected=rows.corrections.changed,
        warnings=tuple(_warnings(request, rows.corrections, score, chance)),
    )
    return Review(result, rows, probabilities)


def _next_rows(rows: ReviewRows, probabilities: np.ndarray, count: int) -> list[int]:
    """Choose among the train and val images that have unknown labels, one of each set of copies.

    Those with no label come first. The others are drawn at random, because no rule chose better
    among them in `benchmarks/review.py`.
    """
    is_used = rows.splits != "test"
    is_first_copy = rows.copies == np.arange(len(rows.copies))
    is_open = is_used & is_first_copy & ((rows.labels == UNKNOWN) & ~rows.asked).any(axis=1)
    has_label = is_used & rows.labels.any(axis=1)
    weights = uncertainty(probabilities, rows.labels)
    chosen = most_worth_labelling(rows.features, weights, is_open & ~has_label, has_label, count)
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(is_open & has_label))
    return [*chosen, *drawn[: count - len(chosen)].tolist()]


def _map_and_chance(scores: np.ndarray, positive: np.ndarray) -> tuple[float, float]:
    """Return the mAP of the classes that have a positive, and what constant scores would get."""
    has_positive = positive.any(axis=0)
    score = average_precisions(scores, positive)[has_positive].mean()
    return float(score), 100 * float(positive[:, has_positive].mean())


def _warnings(
    request: ReviewRequest, corrections: Corrections, score: float, chance: float
) -> Iterator[str]:
    yield from corrections.warnings
    if score < chance + _MIN_GAIN_OVER_CHANCE:
        yield (
            f"the scores are little better than chance (mAP {score:.1f} against {chance:.1f}), so "
            "most suspects will be false alarms. Label more images, or try another backbone."
        )
    if request.include_test and request.dataset not in DATASETS:
        yield (
            "correcting only the test labels that a model doubts raises the test scores of models "
            "like it. For a fair score, check every test label, or a random sample."
        )

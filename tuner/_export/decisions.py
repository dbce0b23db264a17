"""Chooses an exported model's thresholds from its validation scores, and says what they rest on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from search_spaces.errors import UserError
from trainables.evaluation import thresholds
from trainables.evaluation.calibration import calibrate, estimate_count, images_to_settle_count
from trainables.evaluation.intervals import images_to_measure
from tuner._datasets.summary import some_of
from tuner._export.selection import ExportRequest, Target
from tuner._results import LabelCount
from tuner._workspace.winners import Winner


@dataclass(frozen=True, eq=False)
class Decisions:
    """The thresholds `[C]`, the rule that gave them, and the number of labels that it assumed."""

    rule: str
    thresholds: np.ndarray
    count: LabelCount | None = None
    warnings: tuple[str, ...] = ()


def decide(
    rule: str, validation: dict[str, np.ndarray], request: ExportRequest, winner: Winner
) -> Decisions:
    """Apply a rule to the winner's stored validation logits and labels."""
    logits = validation["val_logits"]
    scores = thresholds.probabilities(logits)
    labels = validation["val_single" if winner.settings["validation"] == "single" else "val_labels"]
    target = request.target()
    if rule == "calibrated":
        rule = _rule_that_can_run(labels, request)

    if rule == "calibrated":
        decisions = _by_calibration(logits, labels, request, winner)
    elif rule == "observed":
        decisions = Decisions(rule, thresholds.by_observed_positives(scores, labels))
    elif rule == "cardinality":
        k_mean = request.k_mean or winner.k_mean or 0
        decisions = Decisions(rule, thresholds.by_cardinality(scores, k_mean))
    elif target:
        decisions = Decisions(rule, _meeting(target, scores, labels))
    else:
        decisions = Decisions(rule, thresholds.by_f1(scores, labels))
    predicted = scores > decisions.thresholds
    unused = _unused_classes(predicted, labels, validation["classes"].tolist(), target)
    return replace(decisions, warnings=(*decisions.warnings, *unused))


def _rule_that_can_run(observed: np.ndarray, request: ExportRequest) -> str:
    """Calibration needs two classes and a possible count. Without them, the default is another."""
    classes, known = observed.shape[1], observed.sum() / len(observed)
    if classes < 2 or not known:
        problem = "needs at least two classes, and a known label in validation"
    elif request.k_mean and not known <= request.k_mean < classes:
        problem = (
            f"needs a --k-mean below {classes}, the number of classes, and of at least "
            f"{known:.3g}, which the validation images are known to have"
        )
    else:
        return "calibrated"
    if request.thresholds or request.target():
        raise UserError(f"estimating the missing validation labels {problem}.")
    return "cardinality" if request.k_mean else "observed"


def _by_calibration(
    logits: np.ndarray, observed: np.ndarray, request: ExportRequest, winner: Winner
) -> Decisions:
    known = float(observed.sum() / len(observed))
    estimate = None
    if request.k_mean:
        count = LabelCount(request.k_mean, "--k-mean")
    elif winner.full_validation:
        count = LabelCount(known, "the validation labels")
    elif winner.k_mean:
        count = LabelCount(max(winner.k_mean, known), "the sweep")
    else:
        estimate = estimate_count(logits, observed)
        count = LabelCount(estimate.mean, "the scores", (estimate.low, estimate.high))
    calibration = calibrate(logits, observed, count.mean)
    calibrated = calibration.probabilities(logits)

    warnings = []
    if estimate and not estimate.is_settled:
        images = images_to_settle_count(calibrated)
        count = replace(count, images_to_settle=images)
        warnings.append(
            "the labels do not settle how many classes an image really has: anything from "
            f"{estimate.low:.1f} to {estimate.high:.1f} fits, and the thresholds assume "
            f"{estimate.mean:.1f}. If you know the mean, export again with --k-mean K. Counting "
            f"all the classes of {images} random images would settle it."
        )
    elif estimate:
        warnings.append(
            f"the thresholds assume {estimate.mean:.1f} true labels an image, as the scores "
            "suggest. That is too few if the known labels are each image's most prominent class. "
            "If you know the mean, export again with --k-mean K."
        )
    if target := request.target():
        cuts = _meeting(target, calibrated, calibrated)
        is_precision = target.measure == "precision"
        images = images_to_measure(calibrated > cuts if is_precision else calibrated)
        warnings.append(
            f"the validation labels are partial, so the {target.measure} is only an estimate, and "
            f"it tends to be too high. `tuner evaluate` on {images:,} fully labelled images would "
            "measure it over all classes to within 5 points."
        )
    else:
        cuts = thresholds.by_expected_f1(calibrated)
    return Decisions("calibrated", calibration.thresholds(cuts), count, tuple(warnings))


def _meeting(target: Target, scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    rule = thresholds.by_precision if target.measure == "precision" else thresholds.by_recall
    return rule(scores, positive, target.share)


def _unused_classes(
    predicted: np.ndarray, labels: np.ndarray, classes: Sequence[str], target: Target | None
) -> Iterator[str]:
    """Warn about the classes that are common enough to judge, and that are never predicted."""
    is_common = labels.sum(axis=0) >= thresholds.POSITIVES_FOR_OWN_THRESHOLD
    never = list(compress(classes, is_common & ~predicted.any(axis=0)))
    if never:
        cause = f" No threshold gives them that {target.measure}." if target else ""
        yield (
            f"{len(never)} of {len(classes)} classes are predicted for no validation image: "
            f"{some_of(never)}.{cause}"
        )

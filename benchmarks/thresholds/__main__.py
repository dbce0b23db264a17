"""Compares threshold rules that see one positive for each validation image.

Each rule is scored on the fully labelled test split. The rules were designed on the first three
datasets, and the others judge them. DATA holds coco/, voc/ and labels/mulan/.

python -m benchmarks.thresholds DATA --workspace DIR
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.thresholds.heads import LARGEST, METHODS, Head, head_of
from trainables.evaluation import thresholds
from trainables.evaluation.calibration import calibrate, estimate_count, images_to_settle_count

DATASETS = "coco", "scene", "yeast", "voc", "emotions", "Corel5k", LARGEST
TARGET = 0.8


def f1_scores(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return micro-F1, and macro-F1 over the classes that have a positive."""
    hits, sizes = (predicted & truth).sum(axis=0), predicted.sum(axis=0) + truth.sum(axis=0)
    present = truth.any(axis=0)
    return 200 * np.array([hits.sum() / sizes.sum(), (hits[present] / sizes[present]).mean()])


def best_constant(truth: np.ndarray) -> np.ndarray:
    """Return the best of each F1 that one answer for all images gets, chosen on the test labels."""
    ranks = np.argsort(np.argsort(-truth.sum(axis=0)))
    answers = (np.broadcast_to(ranks <= last, truth.shape) for last in range(len(ranks)))
    return np.max([f1_scores(answer, truth) for answer in answers], axis=0)


def measure(head: Head, observed: np.ndarray, draw: int) -> dict[str, np.ndarray]:
    """Return the figures of one head and one draw of the validation labels, by the table's row."""
    logits, truth, counts = head.val_logits, head.test_labels, head.val_labels.sum(axis=1)
    scores, test_scores = map(thresholds.probabilities, (logits, head.test_logits))
    estimate = estimate_count(logits, observed)
    calibration = calibrate(logits, observed, estimate.mean)
    estimated = calibration.probabilities(logits)
    images = images_to_settle_count(estimated)
    counted = np.random.default_rng(draw).choice(counts, images).mean()

    def calibrated(k_mean: float) -> np.ndarray:
        fitted = calibrate(logits, observed, k_mean)
        return fitted.thresholds(thresholds.by_expected_f1(fitted.probabilities(logits)))

    rules = {
        "tuned on full labels": thresholds.by_f1(scores, head.val_labels),
        "0.5": 0.5,
        "`observed`": thresholds.by_observed_positives(scores, observed),
        "`cardinality`, true count": thresholds.by_cardinality(scores, counts.mean()),
        "`calibrated`, estimated count": calibration.thresholds(
            thresholds.by_expected_f1(estimated)
        ),
        "`calibrated`, sampled count": calibrated(counted),
        "`calibrated`, true count": calibrated(counts.mean()),
    }
    figures = {name: f1_scores(test_scores > cuts, truth) for name, cuts in rules.items()}
    figures["true count / estimate"] = np.array([counts.mean(), estimate.mean])
    covered = estimate.low <= counts.mean() <= estimate.high
    figures["% settled / % in the interval"] = 100.0 * np.array([estimate.is_settled, covered])
    figures["images in the sample"] = np.array([images])
    for name, rule in (("precision", thresholds.by_precision), ("recall", thresholds.by_recall)):
        from_full = rule(scores, head.val_labels, TARGET)
        from_single = calibration.thresholds(rule(estimated, estimated, TARGET))
        reached = []
        for predicted in (test_scores > from_full, test_scores > from_single):
            total = (predicted if name == "precision" else truth).sum()
            reached.append(100 * (predicted & truth).sum() / total if total else np.nan)
        figures[f"{name} at a target of 80, full / single"] = np.array(reached)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workspace", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    table = defaultdict(list)
    for dataset in DATASETS:
        heads = [head_of(dataset, each, arguments.data, arguments.workspace) for each in METHODS]
        draws = range(1 if dataset == LARGEST else arguments.draws)
        runs = [measure(head, head.observed(dataset, i), i) for head in heads for i in draws]
        table["the best constant answer"].append(best_constant(heads[0].test_labels))
        for row in runs[0]:
            table[row].append(np.nanmean([run[row] for run in runs], axis=0))
    print(f"| Micro-F1 / macro-F1 | {' | '.join(DATASETS)} |\n|---|{'--:|' * len(DATASETS)}")
    for row, cells in table.items():
        texts = (" / ".join(f"{figure:.1f}" for figure in cell) for cell in cells)
        print(f"| {row} | {' | '.join(texts)} |")


if __name__ == "__main__":
    main()

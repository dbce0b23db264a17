"""Measures `tuner review` on a fully labelled benchmark, with simulated errors and answers.

python -m benchmarks.review errors coco --data DIR --workspace DIR
python -m benchmarks.review next coco --data DIR --workspace DIR

`errors` plants wrong and missing labels in the train split, and counts how many of the top 100
suspects are such. If cleanlab can be imported, it ranks the same probabilities. `next` labels the
chosen train images from the truth, and scores a logistic regression that is fitted afterwards.
"""

import argparse
import importlib.util
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from analysis.stats.uncertainty import PairedDifferences
from trainables.data.splits import observe_positives
from trainables.evaluation.metrics import mean_average_precision
from trainables.supervision.observed import NEGATIVE, POSITIVE, UNKNOWN
from trainables.supervision.simulated import with_mistakes, with_wrong_positives
from tuner._progress import SILENT
from tuner._review.calibration import calibrate
from tuner._review.out_of_fold import FoldedRidge, assign_folds
from tuner._review.ranking import doubts, largest_entries, most_worth_labelling, uncertainty
from tuner._review.result import ReviewRequest
from tuner._review.rows import ReviewRows, gather_rows

TOP = 100
FIRST_LABELLED = 300
ANSWERS = (100, 300, 700)
COMPONENTS = 400
"""The logistic regression reads only this many principal components, to save time."""
STRENGTHS = (3e-4, 1e-3, 3e-3, 1e-2, 3e-2)
"""The values of `c`. Each rule and number of answers takes the best on the first seed's val."""
RULES = ("random", "uncertainty", "coverage")
"""`tuner review` uses coverage for images with no label, and random for the others."""

Scorer = Callable[[np.ndarray, float], tuple[float, float]]


def summary(values: list[float]) -> str:
    """Format the mean over the seeds, and half of its 95% interval."""
    scores = PairedDifferences(tuple(range(len(values))), tuple(map(float, values)))
    margin = f" ± {scores.interval[1] - scores.mean:.1f}" if scores.interval else ""
    return f"{scores.mean:.1f}{margin}"


def fully_labelled(positive: np.ndarray) -> np.ndarray:
    return np.where(positive, np.int8(POSITIVE), np.int8(NEGATIVE))


def ridge_for(features: np.ndarray, is_fitted: np.ndarray) -> FoldedRidge:
    folds = assign_folds(np.arange(len(features)), is_fitted)
    return FoldedRidge(torch.from_numpy(features), is_fitted, folds)


def with_confusions(truth: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Replace 5% of the positives with an absent class of the same super-class, if there is one."""
    generator = np.random.RandomState(seed)
    labels = truth.copy()
    for row, column in np.argwhere(truth & (generator.random_sample(truth.shape) < 0.05)):
        others = np.flatnonzero(~truth[row] & (groups == groups[column]))
        if len(others):
            labels[row, [column, generator.choice(others)]] = False, True
    return labels


def planted_errors(truth: np.ndarray, groups: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    generator = np.random.RandomState(seed)
    single = with_wrong_positives(observe_positives(truth, seed=seed), truth, 0.05, generator)
    return {
        "full, 2% random": fully_labelled(with_mistakes(truth, 0.98, 0.98, generator)),
        "full, 10% random": fully_labelled(with_mistakes(truth, 0.9, 0.9, generator)),
        "full, 5% confused": fully_labelled(with_confusions(truth, groups, seed)),
        "one positive, 5% wrong": single.astype(np.int8),
    }


def cleanlab_rankings(positive: np.ndarray, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    """Rank by cleanlab's label quality, alone and after the labels that it flags as issues."""
    if importlib.util.find_spec("cleanlab") is None:
        return {}
    from cleanlab.multilabel_classification import filter as issues
    from cleanlab.multilabel_classification import rank

    lists = [np.flatnonzero(row).tolist() for row in positive]
    doubt = 1 - rank.get_label_quality_scores_per_class(lists, probabilities)
    flagged = issues.find_multilabel_issues_per_class(lists, probabilities, n_jobs=1)
    return {"cleanlab, by score": doubt, "cleanlab, issues first": doubt + flagged}


def measure_errors(rows: ReviewRows, seeds: int) -> None:
    train = rows.splits == "train"
    truth = rows.labels[train] == POSITIVE
    groups = np.array(rows.super_classes or [""] * len(rows.classes))
    everything = np.ones(len(truth), bool)
    ridge = ridge_for(rows.features[train], everything)
    precisions: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for seed in range(seeds):
        for case, labels in planted_errors(truth, groups, seed).items():
            probabilities = calibrate(ridge.scores(labels), labels, everything)
            positive = labels == POSITIVE
            rankings = {
                "review": doubts(probabilities.given_label, labels),
                **cleanlab_rankings(positive, probabilities.from_image),
                "random": np.random.default_rng(seed).random(labels.shape),
            }
            kinds = {"all": positive | ~positive, "wrong": positive, "missing": ~positive}
            for kind, allowed in kinds.items():
                for name, ranking in rankings.items():
                    top = largest_entries(ranking, allowed, TOP)
                    hits = sum(positive[entry] != truth[entry] for entry in top)
                    precisions[case, kind][name].append(100 * hits / TOP)
    for (case, kind), by_ranking in precisions.items():
        cells = "; ".join(f"{name} {summary(values)}" for name, values in by_ranking.items())
        print(f"{case:23} {kind:8} {cells}")


def logistic_scorer(rows: ReviewRows) -> Scorer:
    """Return a function from train labels and `c` to the val and test mAP of a logistic head."""
    features = torch.from_numpy(rows.features)
    train = rows.splits == "train"
    std, mean = torch.std_mean(features[train], dim=0)
    features = (features - mean) / std.clamp(min=1e-6)
    torch.manual_seed(0)
    *_, components = torch.svd_lowrank(features[train], min(COMPONENTS, features.shape[1]))
    # Smaller inputs give the weights and the biases similar gradients, so few iterations suffice.
    scale = 0.1
    features = scale * features @ components

    def score(labels: np.ndarray, strength: float) -> tuple[float, float]:
        labelled = labels.any(axis=1)
        inputs, targets = features[train][labelled], torch.tensor(labels[labelled] == POSITIVE)
        weights = torch.zeros(inputs.shape[1], labels.shape[1], requires_grad=True)
        biases = torch.logit((targets.sum(dim=0) + 0.1) / (len(targets) + 0.2)).requires_grad_()
        optimizer = torch.optim.LBFGS(
            [weights, biases], max_iter=25, history_size=8, line_search_fn="strong_wolfe"
        )

        def objective() -> torch.Tensor:
            optimizer.zero_grad()
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                inputs @ weights + biases, targets.float(), reduction="sum"
            )
            loss = (loss + (scale * weights).square().sum() / (2 * strength)) / len(inputs)
            loss.backward()
            return loss

        optimizer.step(objective)
        logits = (features @ weights).detach().numpy()
        val, test = (
            mean_average_precision(logits[split], rows.labels[split] == POSITIVE)
            for split in (rows.splits == "val", rows.splits == "test")
        )
        return val, test

    return score


def choose(
    rule: str, features: np.ndarray, labels: np.ndarray, ridge: FoldedRidge | None, count: int
) -> list[int]:
    """Return the images that a rule which reads the scores would have labelled next."""
    is_fitted = labels.any(axis=1)
    scores = (ridge or ridge_for(features, is_fitted)).scores(labels)
    weights = uncertainty(calibrate(scores, labels, is_fitted).given_label, labels)
    if rule == "uncertainty":
        return np.argsort(-weights)[:count].tolist()
    is_open = (labels == UNKNOWN).any(axis=1)
    return most_worth_labelling(features, weights, is_open, ~is_open, count)


def measure_next(rows: ReviewRows, seeds: int) -> None:
    train = rows.splits == "train"
    features, truth = rows.features[train], rows.labels[train]
    score = logistic_scorer(rows)
    # With a positive on every image, all rounds fit the same rows and share the factorisations.
    shared_ridge = ridge_for(features, np.ones(len(truth), bool))
    for start, ridge in ((f"{FIRST_LABELLED} labelled", None), ("one positive", shared_ridge)):
        results: dict[tuple[int, str], list[tuple[float, float]]] = defaultdict(list)
        strengths: dict[tuple[int, str], float] = {}
        for seed in range(seeds):
            order = np.random.default_rng(seed).permutation(len(truth))
            first = observe_positives(truth == POSITIVE, seed=seed).astype(np.int8)
            if ridge is None:
                first = np.zeros_like(truth)
                first[order[:FIRST_LABELLED]] = truth[order[:FIRST_LABELLED]]
            states = {(0, "random"): first}
            for rule in RULES:
                labels = first.copy()
                for answers, count in zip(ANSWERS, np.diff([0, *ANSWERS]), strict=True):
                    if rule == "random":
                        picks = order[(labels[order] == UNKNOWN).any(axis=1)][:count].tolist()
                    else:
                        picks = choose(rule, features, labels, ridge, count)
                    labels[picks] = truth[picks]
                    states[answers, rule] = labels.copy()
            for key, labels in states.items():
                if key not in strengths:
                    strengths[key] = max(STRENGTHS, key=lambda each: score(labels, each)[0])
                results[key].append(score(labels, strengths[key]))
        print(f"From {start}: c; val mAP; test mAP; test mAP minus that of random")
        for (answers, rule), scores in sorted(results.items()):
            val, test = np.transpose(scores)
            gain = test - np.transpose(results[answers, "random"])[1]
            cells = strengths[answers, rule], *map(summary, (val, test, gain))
            print(f"{answers:5} {rule:12}", *cells, sep="; ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("errors", "next"))
    parser.add_argument("dataset")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--workspace", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    request = ReviewRequest(
        given.dataset, data=given.data, include_test=True, workspace=given.workspace
    )
    measure = measure_errors if given.measure == "errors" else measure_next
    measure(gather_rows(request, SILENT), given.seeds)


if __name__ == "__main__":
    main()

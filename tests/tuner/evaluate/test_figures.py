import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, f1_score, precision_recall_fscore_support

from tuner._evaluate.comparison import Comparison
from tuner._evaluate.figures import point_scores, score_classes, score_overall
from tuner._evaluate.mistakes import precision_recall_curve, worst_mistakes


def simulated(seed, images):
    generator = np.random.default_rng(seed)
    positive = generator.random((images, 4)) < [0.6, 0.3, 0.2, 0.1]
    scores = (0.35 * positive + 0.65 * generator.random(positive.shape)).round(2)
    return Comparison("abcd", np.full(4, 0.5), scores, positive, np.zeros_like(positive))


@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_the_scores_are_those_of_scikit_learn(seed):
    comparison = simulated(seed, 20)
    truth, predicted = comparison.positive, comparison.predicted
    present = np.flatnonzero(truth.any(axis=0))
    classes, overall = list(score_classes(comparison).values()), score_overall(comparison)
    expected = precision_recall_fscore_support(truth, predicted, zero_division=0)
    found = [(c.precision / 100, c.recall / 100, c.f1 / 100, c.support) for c in classes]
    assert np.transpose(found) == pytest.approx(np.array(expected))
    precisions = [average_precision_score(truth[:, c], comparison.scores[:, c]) for c in present]
    assert overall.scores["map"] == pytest.approx(100 * np.mean(precisions))
    assert overall.scores["macro_f1"] == pytest.approx(100 * expected[2][present].mean())
    assert overall.scores["micro_f1"] == pytest.approx(
        100 * f1_score(truth, predicted, average="micro")
    )
    for column, precision in zip(present, precisions, strict=True):
        arrays = comparison.scores, truth, predicted
        x, y = precision_recall_curve(*(each[:, column] for each in arrays)).T
        assert np.diff(x, prepend=0) @ y == pytest.approx(precision)
        assert classes[column].ap == pytest.approx(100 * precision)

    answers = np.array(list(itertools.product([False, True], repeat=4)))
    best = max(2 * (truth & each).sum() / (truth.sum() + 20 * each.sum()) for each in answers)
    assert overall.baseline.micro_f1 == pytest.approx(100 * best)
    everything = f1_score(truth, np.ones_like(truth), labels=present, average="macro")
    assert overall.baseline.macro_f1 == pytest.approx(100 * everything)


def test_the_intervals_hold_the_true_scores_about_19_times_in_20():
    population = simulated(0, 40_000)
    true = point_scores(population) | {"of b": vars(score_classes(population)["b"])}
    held = []
    for seed in range(1, 61):
        sample = simulated(seed, 100)
        overall, of_b = score_overall(sample).intervals, score_classes(sample)["b"].intervals
        pairs = [(true[name], ends) for name, ends in overall.items()]
        pairs += [(true["of b"][name], ends) for name, ends in of_b.items()]
        held.append([low <= value <= high for value, (low, high) in pairs])
    assert np.mean(held, axis=0).min() > 0.85
    assert 0.92 < np.mean(held) < 0.985


def test_the_worst_mistakes_are_the_farthest_from_their_thresholds():
    scores = np.array([[0.6, 0.0], [0.95, 0.0], [0.0, 0.92], [0.7, 0.999]])
    nothing = np.zeros((4, 2), bool)
    comparison = Comparison("ab", np.array([0.5, 0.9]), scores, nothing, nothing)
    worst = worst_mistakes(comparison, comparison.predicted)
    assert [(each.row, each.column) for each in worst] == [(3, 1), (1, 0), (0, 0), (2, 1)]


@pytest.mark.parametrize("images", [12, 2000])
@pytest.mark.parametrize("threshold", [0.02, 0.3, 0.5, 0.9])
def test_a_curve_passes_through_its_threshold_and_ends_at_the_prevalence(images, threshold):
    scores = np.linspace(1, 0, images)
    positive = (np.arange(images) % 4 == 2) & (scores > 0.2)
    predicted = scores >= threshold
    hits = (positive & predicted).sum()
    curve = precision_recall_curve(scores, positive, predicted).tolist()
    assert [hits / positive.sum(), hits / predicted.sum()] in curve
    assert curve[-1] == [1, positive.mean()]

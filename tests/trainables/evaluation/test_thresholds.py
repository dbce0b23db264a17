import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from trainables.evaluation.thresholds import (
    by_cardinality,
    by_f1,
    by_observed_positives,
    by_precision,
    by_recall,
)


@given(st.integers(0, 2**32), st.sampled_from([4, 12]))
def test_no_threshold_has_a_better_f1(seed, levels):
    generator = np.random.default_rng(seed)
    positive = np.arange(40) < generator.integers(10, 40)
    scores = (1 + generator.integers(levels, size=40) + positive) / (levels + 1)
    (cut,) = by_f1(scores[:, None], positive[:, None])
    best = max(
        2 * (positive & (scores >= c)).sum() / (positive.sum() + (scores >= c).sum())
        for c in scores
    )
    assert f1_score(positive, scores > cut) == pytest.approx(best)


def test_rare_and_absent_classes_share_the_overall_threshold():
    positive = np.zeros((30, 3), bool)
    positive[:12, 0] = positive[0, 1] = True
    assert by_f1(np.where(positive, 0.3, 0.1), positive) == pytest.approx([0.2] * 3)


def test_the_cardinality_rule_gives_that_many_labels():
    scores = np.random.default_rng(0).random((50, 7)) / 10
    assert (scores > by_cardinality(scores, 2.4)).sum() == 120


def test_observed_positives_find_the_hidden_ones():
    generator = np.random.default_rng(0)
    truth = generator.random((3000, 2)) < 0.3
    scores = 0.5 * truth + 0.4 * generator.random(truth.shape)
    observed = truth & (generator.random(truth.shape) < 0.3)
    assert ((scores > by_observed_positives(scores, observed)) == truth).mean() > 0.99


@given(st.integers(0, 2**32))
def test_a_class_is_predicted_at_least_as_often_as_it_is_observed(seed):
    scores = np.random.default_rng(seed).uniform(0.01, 0.9, (200, 1))
    observed = np.arange(200)[:, None] < 10
    scores[:4] = 0.95
    assert (scores > by_observed_positives(scores, observed)).sum() >= 10


@given(st.integers(0, 2**32), st.floats(0.05, 1))
def test_a_target_is_met_with_the_best_of_the_other_measure(seed, target):
    generator = np.random.default_rng(seed)
    positive = np.arange(50)[:, None] < 20
    scores = (1 + generator.integers(12, size=(50, 1)) + 3 * positive) / 17

    def measured(predicted):
        hits = (predicted & positive).sum()
        return hits / max(predicted.sum(), 1), hits / 20

    options = [measured(scores >= cut) for cut in np.unique(scores)]
    precision, recall = measured(scores > by_precision(scores, positive, target))
    assert recall == max([r for p, r in options if p >= target - 1e-9], default=0)
    assert precision >= target - 1e-9 or not recall
    _, recall = measured(scores > by_recall(scores, positive, target))
    assert recall == min(r for _, r in options if r >= target - 1e-9)


def test_rare_classes_meet_a_target_together():
    positive = np.arange(200)[:, None] < [150, 6, 6]
    scores = np.where(positive, [0.9, 0.3, 0.3], 0.1)
    assert ((scores > by_recall(scores, positive, 0.8)) == positive).all()

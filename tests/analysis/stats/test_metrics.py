import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from analysis.stats.metrics import (
    conditional_probabilities,
    conditional_tpr,
    frequent_pairs,
    kl_divergence,
    related_classes,
)
from analysis.stats.uncertainty import bootstrap_weights
from analysis.stats.weighted_metrics import weighted_average_precisions
from trainables.evaluation.metrics import average_precisions


def test_the_matrices_agree_with_counting_images():
    generator = np.random.default_rng(0)
    truth, predicted = generator.random((2, 300, 6)) < np.array([0, 0.1, 0.1, 0.3, 0.5, 0.7])
    pairs = [
        (a, b)
        for a in range(1, 6)
        for b in range(6)
        if a != b and truth[truth[:, a], b].mean() > 0.2
    ]
    assert frequent_pairs(truth).tolist() == list(map(list, pairs))
    matrix = conditional_probabilities(truth)
    assert not matrix[0].any() and matrix[3, 5] == truth[truth[:, 3], 5].mean()
    expected = [predicted[truth[:, a] & truth[:, b], a].mean() for a, b in pairs]
    np.testing.assert_allclose(conditional_tpr(truth, predicted, np.array(pairs)), expected)


def test_related_classes_are_those_that_occur_together():
    truth = np.random.default_rng(0).random((500, 7)) < 0.1
    truth[:100, [1, 4, 6]] = True
    assert set(related_classes(truth, 3)) == {1, 4, 6}
    assert sorted(related_classes(truth, 9)) == list(range(7))


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_weights_give_the_precision_of_the_resampled_images(seed, images):
    generator = np.random.default_rng(seed)
    scores = generator.integers(5, size=(images, 4)).astype(float)
    labels = generator.random((images, 4)) < 0.3
    weights = bootstrap_weights(images)[:, :3]
    got = weighted_average_precisions(scores, labels, weights)
    for sample, counts in enumerate(weights.T.astype(int)):
        rows = np.repeat(np.arange(images), counts)
        assert len(rows) == images
        np.testing.assert_allclose(got[:, sample], average_precisions(scores[rows], labels[rows]))


def test_divergence_leaves_out_images_with_no_label():
    got = kl_divergence(np.array([0, 0, 1, 1, 1, 2]), np.array([0, 0.5, 0.25, 0.25]))
    assert got == pytest.approx(stats.entropy([0.75, 0.25, 0], [0.5, 0.25, 0.25]))
    assert kl_divergence(np.array([1, 3]), np.array([0, 1.0])) == np.inf

import numpy as np
import pytest
from scipy import stats

from analysis.stats.metrics import (
    conditional_probabilities,
    conditional_tpr,
    frequent_pairs,
    kl_divergence,
    related_classes,
)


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


def test_divergence_leaves_out_images_with_no_label():
    got = kl_divergence(np.array([0, 0, 1, 1, 1, 2]), np.array([0, 0.5, 0.25, 0.25]))
    assert got == pytest.approx(stats.entropy([0.75, 0.25, 0], [0.5, 0.25, 0.25]))
    assert kl_divergence(np.array([1, 3]), np.array([0, 1.0])) == np.inf

import numpy as np
import pytest
from scipy.optimize import check_grad
from scipy.special import expit
from sklearn.metrics import f1_score

from trainables.data.splits import observe_positives
from trainables.evaluation.calibration import (
    _Likelihood,
    calibrate,
    estimate_count,
    images_to_settle_count,
)
from trainables.evaluation.thresholds import by_cardinality, by_expected_f1, by_f1, probabilities


def simulated(rate, signal, images=600, classes=10):
    """Return logits whose scale and offsets are wrong, the true labels, and one for each image."""
    generator = np.random.default_rng(0)
    truth = generator.random((images, classes)) < rate * np.linspace(0.3, 1.7, classes)
    truth = truth[truth.any(axis=1)]
    logits = (signal * truth + generator.normal(size=truth.shape)) / 3
    return logits + generator.normal(-4, 0.4, classes), truth, observe_positives(truth)


@pytest.mark.parametrize("total", [None, 2.0])
def test_the_gradient_is_that_of_the_loss(total):
    logits, truth, _ = simulated(0.3, 2, images=30, classes=4)
    likelihood = _Likelihood(logits, truth)
    weights = np.random.default_rng(0).normal(size=7)
    value, gradient = (lambda w, part=part: likelihood.loss(w, total)[part] for part in (0, 1))
    assert check_grad(value, gradient, weights) < 1e-4


@pytest.mark.parametrize("rate", [0.15, 0.35])
def test_a_good_model_tells_how_many_labels_an_image_has(rate):
    logits, truth, observed = simulated(rate, signal=4)
    estimate = estimate_count(logits, observed)
    assert estimate.is_settled
    assert estimate.mean == pytest.approx(truth.sum(axis=1).mean(), rel=0.1)


def test_a_model_that_knows_nothing_leaves_the_count_open():
    logits, _, observed = simulated(0.35, signal=0)
    assert not estimate_count(logits, observed).is_settled


def test_one_label_for_each_image_gives_nearly_the_f1_of_full_labels():
    logits, truth, observed = simulated(0.3, signal=2.5)
    calibration = calibrate(logits, observed, estimate_count(logits, observed).mean)
    cuts = calibration.thresholds(by_expected_f1(calibration.probabilities(logits)))
    scores = probabilities(logits)
    rules = cuts, by_f1(scores, truth), by_cardinality(scores, truth.sum(axis=1).mean())
    for average in ("micro", "macro"):
        ours, full, one_cut = (f1_score(truth, scores > each, average=average) for each in rules)
        assert ours > 0.95 * full > one_cut


@pytest.mark.parametrize("logits", [np.zeros((3, 2)), np.array([[900.0, -900]] * 3)])
def test_degenerate_logits_give_finite_thresholds(logits):
    observed = np.array([[1, 0], [0, 1], [0, 0]], bool)
    calibration = calibrate(logits, observed, estimate_count(logits, observed).mean)
    cuts = calibration.thresholds(by_expected_f1(calibration.probabilities(logits)))
    assert ((cuts >= 0) & (cuts <= 1)).all()


def test_the_images_that_settle_the_count_give_it_within_a_tenth():
    generator = np.random.default_rng(0)
    chances = expit(generator.normal(-2, 2, (5000, 12)))
    counts = (generator.random(chances.shape) < chances).sum(axis=1)
    means = generator.choice(counts, (2000, images_to_settle_count(chances))).mean(axis=1)
    assert 0.94 < (abs(means / counts.mean() - 1) < 0.1).mean() < 0.98

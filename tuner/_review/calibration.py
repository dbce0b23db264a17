"""Turns out-of-fold scores into the probability that a class is present, given its stored label.

A class is present with probability p = sigmoid(slope × score + bias). The stored label is a noisy
reading of that: it may be wrong, or in a partly labelled row, left out. The slopes, the biases and
the shares that are left out are fitted together by maximum likelihood.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor

from trainables.supervision.observed import UNKNOWN

_WRONG_SHARE = 0.02
"""The assumed share of the stored positives that are wrong. They fall evenly on the classes."""
_MAX_WRONG_SHARE = 0.1
"""The most for one class. A rare class is hard to learn, and would otherwise seem all wrong."""
_MISSED_SHARE = 0.05
"""The assumed share of the true positives that a fully labelled row marks as absent."""
_MAX_POSITIVE_SHARE = 0.5
"""Rows that state no negative are assumed to name at most this share of their classes. Positives
alone cannot settle that share."""
_BIN_CENTRES = np.linspace(-4, 6, 101)
"""The likelihood is summed over bins of the scores, so its cost does not grow with the images."""
_SLOPE_PRIOR = 2.0
"""How strongly each class's log slope is pulled towards the mean of all classes."""
_WEAK_PRIOR = 0.02
"""Keeps the other parameters finite when the labels say nothing about them."""


@dataclass(frozen=True, eq=False)
class Probabilities:
    """The probability that each class is in each image, `[N, C]`."""

    from_image: np.ndarray
    """From the image's score alone."""
    given_label: np.ndarray
    """From the score and the stored label together."""


def calibrate(scores: np.ndarray, labels: np.ndarray, is_fitted: np.ndarray) -> Probabilities:
    """Fit on the rows that `is_fitted` marks, and return the probabilities of all rows."""
    spread = scores[is_fitted].std(axis=0)
    # A rare class's positives lie dozens of standard deviations above its negatives.
    values = np.arcsinh(scores / np.where(spread > 0, spread, 1))
    is_partial = (labels == UNKNOWN).any(axis=1, keepdims=True)
    readings = (labels + 1 + 3 * is_partial).astype(np.int8)
    counts = _histogram(values[is_fitted], readings[is_fitted])
    slopes, biases, evidence = _fit(torch.from_numpy(counts))
    logits = slopes * values + biases
    return Probabilities(expit(logits), expit(logits + evidence[np.arange(len(slopes)), readings]))


def _histogram(values: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """Count each class's labels by score and by reading: `[C, bins, 6]`."""
    edges = (_BIN_CENTRES[1:] + _BIN_CENTRES[:-1]) / 2
    size = 6 * len(_BIN_CENTRES)
    by_class = [
        np.bincount(6 * np.digitize(column, edges) + reading, minlength=size)
        for column, reading in zip(values.T, readings.T, strict=True)
    ]
    return np.reshape(by_class, (-1, len(_BIN_CENTRES), 6))


def _reading_probabilities(stated: Tensor, wrong_rates: Tensor) -> tuple[Tensor, Tensor]:
    """Return each reading's probability if a class is absent, `[C, 6]`, and if present, `[6]`.

    The readings are negative, unknown and positive in a fully labelled row, and then in a partly
    labelled one. `stated` sets the shares of its negatives and positives that the latter states.
    """

    def readings(positive: Tensor, positive_share: Tensor | float) -> Tensor:
        full = [1 - positive, torch.zeros_like(positive), positive]
        negative, positive = (1 - positive) * stated[0], positive * positive_share
        return torch.stack([*full, negative, 1 - negative - positive, positive], dim=-1)

    positive_share = stated[1] * (_MAX_POSITIVE_SHARE + (1 - _MAX_POSITIVE_SHARE) * stated[0])
    return readings(wrong_rates, 1), readings(stated.new_tensor(1 - _MISSED_SHARE), positive_share)


def _fit(counts: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each class's slope and bias, and the log likelihood ratios of its readings."""
    classes, bins, readings = counts.nonzero(as_tuple=True)
    uses = counts[classes, bins, readings]
    values = torch.from_numpy(_BIN_CENTRES)[bins]
    positives = counts[..., [2, 5]].sum(dim=(1, 2)).double()
    rates = (positives + 0.5) / (counts.sum(dim=(1, 2)) + 1)
    wrong_rates = torch.minimum(_WRONG_SHARE * rates.mean(), _MAX_WRONG_SHARE * rates)
    first_biases = torch.logit(rates)
    # Steps in a common class's parameters are scaled down, since its likelihood is the steepest.
    steps = torch.cat([positives, positives, positives.sum().repeat(2)]).add(5).rsqrt()

    def unpack(parameters: Tensor) -> tuple[Tensor, ...]:
        return (parameters * steps).split([len(counts), len(counts), 2])

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = torch.tensor(point, requires_grad=True)
        log_slopes, shifts, stated = unpack(parameters)
        present = torch.sigmoid(
            log_slopes.exp()[classes] * values + (first_biases + shifts)[classes]
        )
        if_absent, if_present = _reading_probabilities(stated.sigmoid(), wrong_rates)
        likelihood = torch.lerp(if_absent[classes, readings], if_present[readings], present)
        loss = -(uses * likelihood.log()).sum()
        loss += _SLOPE_PRIOR * (log_slopes - log_slopes.mean()).square().sum()
        loss += _WEAK_PRIOR * torch.cat([log_slopes, shifts, stated]).square().sum()
        (gradient,) = torch.autograd.grad(loss, parameters)
        return loss.item(), gradient.numpy()

    start = np.zeros(len(steps))
    result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-7)
    log_slopes, shifts, stated = unpack(torch.from_numpy(result.x))
    if_absent, if_present = _reading_probabilities(stated.sigmoid(), wrong_rates)
    # A fully labelled row has no unknown label, so that reading's ratio is 0/0.
    evidence = (if_present / if_absent).log().nan_to_num()
    return log_slopes.exp().numpy(), (first_biases + shifts).numpy(), evidence.numpy()

"""Turns logits into probabilities, from validation images of which only some positives are known.

The probability of class c is p_c = sigmoid(slope · logit + offset_c). An image's known label is one
of its true labels, picked at random. That is class c with a chance of about p_c / (1 + Σ p_j), with
the sum over the other classes. The slope and the offsets are fitted by that likelihood.

The likelihood also tells how many labels an image has, because no probability can pass 1: if a
model is sure of three classes, each is the known label a third of the time. This needs a model that
is often sure. With a weak one, every number of labels fits about as well.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize
from scipy.special import expit, logit

_TOTALS_TRIED = 0.05, 0.3, 0.7, 1.2, 1.9, 2.8, 4, 6, 9, 13, 19, 28, 42, 64
"""The values of Σ p for each image, on average, at which the likelihood is computed."""
_HOPELESS = 10
"""Larger totals are not tried once the log-likelihood has fallen this far below its best."""
_MAX_ENTRIES = 500_000
"""The count is estimated from a sample of about this many logits, which bounds the time."""
_MIN_SAMPLE = 500
_CONSTRAINT_WEIGHT = 10
"""How firmly a fit is held to its total, against a mean log-likelihood for each image."""
_SETTLED_RATIO = 1.5
"""A count is settled if the ends of its interval differ by less than this factor."""
_COUNT_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Calibration:
    """An increasing map from each class's logit to the probability that the class is present."""

    slope: float
    offsets: np.ndarray

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(expit(self.slope * logits.astype(np.float64) + self.offsets))

    def thresholds(self, cuts: np.ndarray) -> np.ndarray:
        """Return the model's own scores `[C]` at which the probabilities equal `cuts`."""
        return np.asarray(expit((logit(cuts) - self.offsets) / self.slope))


@dataclass(frozen=True)
class CountEstimate:
    """The mean number of labels that an image has, with 90% of its posterior.

    The interval takes the calibration's form to be right, and on real data it is too narrow.
    """

    mean: float
    low: float
    high: float

    @property
    def is_settled(self) -> bool:
        return self.high < _SETTLED_RATIO * self.low


def calibrate(logits: np.ndarray, observed: np.ndarray, k_mean: float) -> Calibration:
    """Fit probabilities that sum to `k_mean` for the average image. The arrays are `[N, C]`."""
    likelihood = _Likelihood(logits, observed)
    return likelihood.calibration(likelihood.fit(k_mean))


def estimate_count(logits: np.ndarray, observed: np.ndarray) -> CountEstimate:
    """Estimate the mean number of true labels, as the median of its posterior.

    The prior is flat in the logarithm of that number.
    """
    sample_size = max(_MIN_SAMPLE, _MAX_ENTRIES // logits.shape[1])
    rows = np.random.default_rng(0).permutation(len(logits))[:sample_size]
    totals, log_likelihoods, counts = _profile(logits[rows], observed[rows])
    fine = np.linspace(totals[0], totals[-1], 2000)
    curve = CubicSpline(totals, log_likelihoods)(fine)
    known = observed.sum() / len(observed)
    fine_counts = np.maximum.accumulate(np.interp(fine, totals, counts)).clip(min=known)
    mass = np.cumsum(np.exp(curve - curve.max()) * np.gradient(np.log(fine_counts)))
    if not mass[-1] > 0:
        return CountEstimate(known, known, known)
    median, low, high = fine_counts[np.searchsorted(mass / mass[-1], (0.5, 0.05, 0.95))].tolist()
    return CountEstimate(median, low, high)


def images_to_settle_count(probabilities: np.ndarray) -> int:
    """Return how many fully labelled images give the mean count to within 10%, 19 times in 20."""
    totals = probabilities.sum(axis=1)
    variance = totals.var() + (probabilities * (1 - probabilities)).sum(axis=1).mean()
    images = variance * (1.96 / (_COUNT_MARGIN * totals.mean())) ** 2
    return 10 * max(1, math.ceil(images / 10))


def _profile(logits: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return three rows: the totals tried, the best log-likelihood of each, and its mean count."""
    likelihood = _Likelihood(logits, observed)
    has_label = observed.any(axis=1)
    tried: list[tuple[float, float, float]] = []
    weights = None
    for total in (each for each in _TOTALS_TRIED if each < 0.9 * logits.shape[1]):
        weights = likelihood.fit(total, weights)
        p = likelihood.calibration(weights).probabilities(logits)
        # An image with a known label cannot be empty, which raises the count to expect of it.
        not_empty = np.where(has_label, 1 - (1 - p).prod(axis=1), 1).clip(min=1e-12)
        count = np.maximum(p.sum(axis=1) / not_empty, has_label).mean()
        tried.append((total, -len(logits) * likelihood.loss(weights, None)[0], count))
        if len(tried) > 3 and tried[-1][1] < max(each[1] for each in tried) - _HOPELESS:
            break
    return np.array(tried).T


class _Likelihood:
    """The likelihood of the known labels under the calibration that a vector of weights gives.

    The weights are the slope, a factor on each class's mean logit, a shared offset, and each
    class's own offset. The last have a standard normal prior, so rare classes stay near others.
    """

    def __init__(self, logits: np.ndarray, observed: np.ndarray) -> None:
        logits = logits.astype(np.float64)
        self._centre, self._spread = logits.mean(), logits.std() or 1.0
        self._logits = (logits - self._centre) / self._spread
        self._class_means = self._logits.mean(axis=0)
        self._observed = observed
        self._known = observed.sum(axis=1, keepdims=True)

    def fit(self, total: float, start: np.ndarray | None = None) -> np.ndarray:
        """Return the best weights among those whose probabilities sum to `total` on average."""
        classes = len(self._class_means)
        if start is None:
            start = np.array([1, 0, math.log(total / classes) - 0.5, *np.zeros(classes)])
        bounds = [(0.05, 30), (-30, 30), (-100, 30), *[(-10, 10)] * classes]
        options = {"maxiter": 200, "ftol": 1e-6}
        result = minimize(
            self.loss, start, (total,), "L-BFGS-B", jac=True, bounds=bounds, options=options
        )
        return np.asarray(result.x)

    def calibration(self, weights: np.ndarray) -> Calibration:
        slope = float(weights[0] / self._spread)
        return Calibration(slope, self._offsets(weights) - slope * self._centre)

    def loss(self, weights: np.ndarray, total: float | None) -> tuple[float, np.ndarray]:
        """Return the negative log-posterior for each image, and its gradient."""
        images, own = len(self._logits), weights[3:]
        p = expit((weights[0] * self._logits + self._offsets(weights)).clip(min=-200))
        competitors = 1 + p.sum(axis=1, keepdims=True) - p
        chances = p / competitors
        chances /= chances.sum(axis=1, keepdims=True)
        value = own @ own / 2 - np.log(chances[self._observed]).sum()
        by_log_chance = self._known * chances - self._observed
        by_competitors = by_log_chance / competitors
        by_p = by_competitors - by_competitors.sum(axis=1, keepdims=True)
        if total is not None:
            reached = p.sum() / images
            excess = math.log(reached / total)
            value += _CONSTRAINT_WEIGHT * images * excess**2
            by_p += 2 * _CONSTRAINT_WEIGHT * excess / reached
        by_logit = (by_log_chance + by_p * p) * (1 - p)
        by_class = by_logit.sum(axis=0)
        shared = (by_logit * self._logits).sum(), by_class @ self._class_means, by_class.sum()
        return float(value / images), np.concatenate([shared, by_class + own]) / images

    def _offsets(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights[1] * self._class_means + weights[2] + weights[3:])

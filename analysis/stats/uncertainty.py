"""Confidence intervals for a difference in test scores, over seeds and over test images."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

Interval = tuple[float, float]


@dataclass(frozen=True)
class PairedDifferences:
    """The difference between two methods' scores on each seed.

    Pairing by seed removes noise, since runs of one seed share initial weights and batch order.
    """

    seeds: tuple[int, ...]
    differences: tuple[float, ...]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.differences)

    @property
    def std(self) -> float | None:
        return statistics.stdev(self.differences) if len(self.differences) > 1 else None

    @property
    def interval(self) -> Interval | None:
        """The 95% Student's t interval of the mean, or None if there is only one seed."""
        count = len(self.differences)
        if self.std is None:
            return None
        return _t_interval(self.mean, self.std / math.sqrt(count), count - 1)


@dataclass(frozen=True)
class UnpairedDifference:
    """The difference between two methods' mean scores, where their seeds saw different labels."""

    first: tuple[float, ...]
    second: tuple[float, ...]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.first) - statistics.fmean(self.second)

    @property
    def interval(self) -> Interval | None:
        """Welch's 95% interval, or None if either has only one seed."""
        samples = self.first, self.second
        if min(map(len, samples)) < 2:
            return None
        variances = [statistics.variance(each) / len(each) for each in samples]
        if not any(variances):
            return self.mean, self.mean
        shares = [variance / sum(variances) for variance in variances]
        freedom = 1 / sum(s**2 / (len(each) - 1) for s, each in zip(shares, samples, strict=True))
        return _t_interval(self.mean, math.sqrt(sum(variances)), freedom)


SeedDifference = PairedDifferences | UnpairedDifference


def _t_interval(mean: float, standard_error: float, degrees_of_freedom: float) -> Interval:
    from scipy.special import stdtrit

    margin = float(stdtrit(degrees_of_freedom, 0.975) * standard_error)
    return mean - margin, mean + margin


def paired_differences(
    first: Mapping[int, float], second: Mapping[int, float]
) -> PairedDifferences | None:
    """Return `first` minus `second` on the seeds that both have, or None if they share none."""
    seeds = tuple(sorted(first.keys() & second.keys()))
    if not seeds:
        return None
    return PairedDifferences(seeds, tuple(first[seed] - second[seed] for seed in seeds))


def contains_zero(interval: Interval) -> bool:
    return interval[0] <= 0 <= interval[1]


def bootstrap_weights(images: int) -> np.ndarray:
    """Return `[N, B]`: how often each of B bootstrap samples draws each of N images.

    The seed is fixed, so that every model is scored on the same samples.
    """
    count = 1000 if images <= 10_000 else 200
    draws = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), count)
    return np.ascontiguousarray(draws.T, dtype=np.float32)

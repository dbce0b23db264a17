"""How far the observed positives bear out each class's name."""

import numpy as np

_STANDARD_ERRORS = 4
"""Meaningless names pass this test by chance in fewer than one dataset in ten thousand."""


def weights_of_names(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The slope with which each name's score enters its class's logit: `[C]`, at least 0.

    `scores` are `[N, C]`, with mean 0 and standard deviation 1 in each class. Linear discriminant
    analysis then gives the mean score of a class's positives as its slope. Rare classes borrow
    from the others (empirical Bayes). Unless the names as a whole beat chance, every slope is 0.
    """
    counts = positive.sum(axis=0)
    seen = counts > 0
    slopes = (scores * positive).sum(axis=0) / np.maximum(counts, 1)
    if seen.sum() < 2:
        return np.zeros_like(slopes)
    usual, spread = slopes[seen].mean(), slopes[seen].var(ddof=1)
    noise = (1 / counts[seen]).mean()
    if usual < _STANDARD_ERRORS * np.sqrt(max(spread, noise) / seen.sum()):
        return np.zeros_like(slopes)
    between = max(spread - noise, 0)
    own_share = counts * between / (counts * between + 1)
    return np.asarray(np.maximum(own_share * slopes + (1 - own_share) * usual, 0))

"""95% confidence intervals for a class's precision, recall, F1 and AP. All are shares, 0 to 1."""

import math

import numpy as np

Z = 1.96
_MARGIN = 0.05


def images_to_measure(labels: np.ndarray) -> int:
    """Return how many fully labelled images give a precision or a recall to within 5 points.

    `labels` `[N, C]` holds what that share is taken of: the predictions, or the positives.
    """
    per_image = max(labels.sum() / len(labels), 0.1)
    return 10 * math.ceil(Z**2 * 0.25 / _MARGIN**2 / per_image / 10)


def wilson(share: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Return Wilson's score interval for each share, `[C, 2]`. With no trials it is 0 to 1."""
    centre = trials * share + Z**2 / 2
    margin = Z * np.sqrt(trials * share * (1 - share) + Z**2 / 4)
    ends = np.stack([centre - margin, centre + margin], axis=-1) / (trials + Z**2)[..., None]
    return np.asarray(ends.clip(0, 1))


def f1_interval(hits: np.ndarray, mistakes: np.ndarray) -> np.ndarray:
    """Return `[C, 2]`. F1 is 2J / (1 + J), where J is the share of hits among hits and mistakes."""
    trials = hits + mistakes
    ends = wilson(hits / np.maximum(trials, 1), trials)
    return 2 * ends / (1 + ends)

"""Metrics that a report computes from saved outputs: label counts and class co-occurrence.

N is the number of images and C the number of classes. Labels and predictions are bool `[N, C]`.
"""

import numpy as np

_FREQUENT_PAIR_PROBABILITY = 0.2


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's correlation, or 0 if either array is constant."""
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else 0.0


def kl_divergence(counts: np.ndarray, estimate: np.ndarray) -> float:
    """Return KL(true ‖ estimate) in nats, for the distribution P(k) of an image's label count.

    `counts` has each image's true k, and `estimate[k]` is the estimated P(k). Only k ≥ 1 is
    compared, because the estimate may give k = 0 a probability of 0.
    """
    true = np.bincount(counts[counts > 0], minlength=len(estimate))[1:] / (counts > 0).sum()
    estimated = np.pad(estimate[1:], (0, len(true) + 1 - len(estimate))) / estimate[1:].sum()
    seen = true > 0
    with np.errstate(divide="ignore"):
        return float((true[seen] * np.log(true[seen] / estimated[seen])).sum())


def _joint_counts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return `[C, C]`: the number of images with class A in `first` and class B in `second`."""
    return np.asarray(first.T.astype(np.float32) @ second.astype(np.float32), float)


def conditional_probabilities(labels: np.ndarray) -> np.ndarray:
    """Return `[C, C]`: P(B | A), with a row for each A. The row is 0 if A never occurs."""
    both = _joint_counts(labels, labels)
    return both / np.maximum(both.diagonal(), 1)[:, None]


def frequent_pairs(truth: np.ndarray) -> np.ndarray:
    """Return `[P, 2]`: the ordered pairs of classes (A, B) with P(B | A) above 0.2."""
    frequent = conditional_probabilities(truth) > _FREQUENT_PAIR_PROBABILITY
    return np.argwhere(frequent & ~np.eye(truth.shape[1], dtype=bool))


def conditional_tpr(truth: np.ndarray, predicted: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return `[P]`: of the images that have both A and B, the share in which A is predicted."""
    cells = tuple(pairs.T)
    hits = _joint_counts(truth & predicted, truth)[cells]
    return np.asarray(hits / _joint_counts(truth, truth)[cells])


def related_classes(truth: np.ndarray, count: int) -> list[int]:
    """Choose `count` classes that often occur together.

    Start with the pair that has the highest Jaccard index. Then keep adding the class that
    overlaps most with those already chosen.
    """
    both = _joint_counts(truth, truth)
    sizes = both.diagonal()
    # Without the 10, two rare classes that share their only image would overlap the most.
    overlap = both / (sizes[:, None] + sizes - both + 10)
    np.fill_diagonal(overlap, 0)
    chosen = [int(overlap.max(axis=1).argmax())]
    while len(chosen) < min(count, len(sizes)):
        overlap_with_chosen = overlap[chosen].sum(axis=0)
        overlap_with_chosen[chosen] = -1
        chosen.append(int(overlap_with_chosen.argmax()))
    return chosen

"""Ranks the labels to check and the images to label, from the probability of each class."""

import heapq

import numpy as np
from scipy.special import entr

from trainables.supervision.observed import POSITIVE, UNKNOWN

_MIN_POSITIVES = 5
"""A class with fewer cannot be learnt, so a low score is no reason to doubt its positives."""
_CANDIDATES = 5000
"""Images are picked from a random sample of this size, since each is compared with every other."""
_ROWS_AT_ONCE = 4096


def doubts(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `[N, C]`: the probability that a label is wrong, or that an unknown one is present."""
    positive = labels == POSITIVE
    can_judge = positive.sum(axis=0) >= _MIN_POSITIVES
    return np.where(positive, np.where(can_judge, 1 - probabilities, 0), probabilities)


def largest_entries(values: np.ndarray, allowed: np.ndarray, count: int) -> list[tuple[int, int]]:
    """Return the row and the column of the `count` largest allowed values, the largest first."""
    candidates = values[allowed]
    if len(candidates) > count:
        allowed = allowed & (values >= np.partition(candidates, -count)[-count])
    rows, columns = allowed.nonzero()
    order = np.argsort(-values[rows, columns], kind="stable")[:count]
    return list(zip(rows[order].tolist(), columns[order].tolist(), strict=True))


def uncertainty(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `[N]`: the summed entropy of each row's unknown labels."""
    entropy = entr(probabilities) + entr(1 - probabilities)
    return np.asarray(entropy.sum(axis=1, where=labels == UNKNOWN))


def most_worth_labelling(
    features: np.ndarray, weights: np.ndarray, is_open: np.ndarray, is_done: np.ndarray, count: int
) -> list[int]:
    """Pick up to `count` open rows that resemble many uncertain ones, and no labelled one.

    A row's coverage is its largest cosine to a row that is done or picked. Each pick is the one
    that most raises the coverage of the open rows, weighted by `weights`, their uncertainty.
    """
    rows = np.flatnonzero(is_open)
    if not len(rows):
        return []
    rows = np.sort(np.random.default_rng(0).permutation(rows)[: max(_CANDIDATES, count)])
    mean = features.mean(axis=0)
    candidates = _unit_length(features[rows] - mean)
    coverage = np.zeros(len(rows), np.float32)
    done = np.flatnonzero(is_done)
    for first in range(0, len(done), _ROWS_AT_ONCE):
        labelled = _unit_length(features[done[first : first + _ROWS_AT_ONCE]] - mean)
        coverage = np.maximum(coverage, (labelled @ candidates.T).max(axis=0))
    picks = _cover_greedily(
        candidates @ candidates.T, coverage, weights[rows].astype(np.float32), count
    )
    return [int(rows[pick]) for pick in picks]


def _unit_length(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))


def _cover_greedily(
    cosines: np.ndarray, coverage: np.ndarray, weights: np.ndarray, count: int
) -> list[int]:
    """A row's gain can only fall, so it is computed again only when it reaches the heap's top."""

    def entry(row: int) -> tuple[float, int]:
        return -float(np.maximum(cosines[row] - coverage, 0) @ weights), row

    heap = sorted(map(entry, range(len(cosines))))
    picks: list[int] = []
    while heap and len(picks) < count:
        _, row = heapq.heappop(heap)
        current = entry(row)
        if heap and current > heap[0]:
            heapq.heappush(heap, current)
        else:
            picks.append(row)
            coverage = np.maximum(coverage, cosines[row])
    return picks

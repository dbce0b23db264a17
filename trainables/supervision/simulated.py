"""Simulates the labelling modes of the annotation-cost paper (§3.1, §4), and their mistakes.

The `lpa` modes give each image one positive. `ipa` labels some images fully and skips the rest.
"""

import math
from fractions import Fraction

import numpy as np

from search_spaces.errors import UnsuitableMethodError
from search_spaces.settings import SINGLE_POSITIVE
from trainables.data.dataset import Dataset

_NEEDS = {"lpa-1": {"boxes"}, "lpa-2": {"boxes", "super-classes"}, "lpa-3": {"super-classes"}}


def single_positive_modes(dataset: Dataset) -> list[str]:
    """Return the single-positive modes that this dataset's boxes and super-classes allow."""
    return [mode for mode in SINGLE_POSITIVE if not _missing_annotations(dataset, mode)]


def _missing_annotations(dataset: Dataset, mode: str) -> set[str]:
    areas = dataset.official_train.box_areas
    has = {"boxes": areas is not None and areas.any(), "super-classes": dataset.super_classes}
    return {need for need in _NEEDS.get(mode, ()) if not has[need]}


def lpa_positives(dataset: Dataset, mode: str, generator: np.random.RandomState) -> np.ndarray:
    """Pick one positive for each image of the official train set that has any: bool `[N, C]`.

    `lpa-1` takes the class with the largest box. `lpa-2` does so within a random super-class that
    is present, and `lpa-3` takes a random class within one.
    """
    if lacking := _missing_annotations(dataset, mode):
        modes = ", ".join([*single_positive_modes(dataset), "ipa", "full"])
        raise UnsuitableMethodError(
            f"labels={mode} needs {' and '.join(sorted(lacking))}, which this dataset lacks. "
            f"It can use: {modes}."
        )
    candidates, areas = dataset.official_train.labels, dataset.official_train.box_areas
    if "super-classes" in _NEEDS[mode]:
        names, group_of = np.unique(np.array(dataset.super_classes), return_inverse=True)
        present = candidates @ (group_of[:, None] == np.arange(len(names)))
        candidates = candidates & _one_of_each_row(present, generator)[:, group_of]
    if "boxes" in _NEEDS[mode]:
        assert areas is not None
        largest = np.where(candidates, areas, -1).max(axis=1, keepdims=True)
        candidates = candidates & (areas == largest)
    return _one_of_each_row(candidates, generator)


def _one_of_each_row(candidates: np.ndarray, generator: np.random.RandomState) -> np.ndarray:
    """Keep one true entry in each row, drawn uniformly. A row with none stays empty."""
    place = np.floor(generator.random_sample(len(candidates)) * candidates.sum(axis=1))
    return np.asarray(
        candidates & (candidates.cumsum(axis=1, dtype=np.int32) == place[:, None] + 1)
    )


def fully_labelled_rows(count: int, fraction: float, draw: int = 0) -> np.ndarray:
    """Return the rows that `ipa` labels. Draw 0 is that of CAP (Xie et al. 2024).

    The rows for a larger fraction include those for a smaller one.
    """
    labelled = math.floor(Fraction(str(fraction)) * count)  # In floats, 0.29 × 100 is below 29.
    return np.random.RandomState(1 + draw).permutation(count)[:labelled]


def with_wrong_positives(
    observed: np.ndarray, truth: np.ndarray, rate: float, generator: np.random.RandomState
) -> np.ndarray:
    """With probability `rate`, an absent class replaces an image's label."""
    wrong = _one_of_each_row(~truth, generator)
    mistaken = (generator.random_sample(len(truth)) < rate) & wrong.any(axis=1)
    dropped = _one_of_each_row(observed, generator)
    replaced = (observed & ~dropped) | wrong
    return np.where((mistaken & observed.any(axis=1))[:, None], replaced, observed)


def with_mistakes(
    truth: np.ndarray, precision: float, recall: float, generator: np.random.RandomState
) -> np.ndarray:
    """Miss each positive with probability 1 − recall, then add false ones down to `precision`."""
    labels = truth.copy()
    labels[truth] = generator.random_sample(truth.sum()) < recall
    false = round(labels.sum() * (1 - precision) / precision)
    labels.flat[generator.permutation(np.flatnonzero(~truth))[:false]] = True
    return labels

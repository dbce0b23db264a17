"""A user's own dataset, in the form in which the workspace stores it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from trainables.data.dataset import Dataset, Split
from tuner._datasets.formats.content import PRESENT, UNSURE

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
ANSWERS_FORMAT = "answers from tuner annotate"
"""The `format` of a labelling project's dataset."""
MAX_ENTRIES = 2_000_000_000
"""The limit on images × classes, since training holds the labels as dense arrays."""
ARRAYS = ("parts", "whole", "counts", "features")
SPARSE_ARRAYS = ("marks", "box_areas")
"""With ARRAYS, the fields that have a row for each image. They are stored under these names."""


@dataclass(frozen=True, eq=False)
class OwnDataset:
    """Sparse labels with their splits. It no longer depends on the label file that it came from."""

    format: str
    """Describes to the user what the labels were read from."""
    classes: tuple[str, ...]
    ids: tuple[str, ...]
    """For images, their paths inside the image folder."""
    marks: csr_array
    """int8 `[N, C]`, as in `LabelFile`."""
    parts: np.ndarray
    """int8 `[N]`: each row's split, which is TRAIN, VAL or TEST."""
    whole: np.ndarray
    """bool `[N]`: true for a fully labelled row, where a class that is not mentioned is negative.
    In the other rows such a class is unknown."""
    counts: np.ndarray | None = None
    features: np.ndarray | None = None
    box_areas: csr_array | None = None
    super_classes: tuple[str, ...] | None = None

    @property
    def is_too_large(self) -> bool:
        return len(self.ids) * len(self.classes) > MAX_ENTRIES

    def positives(self) -> csr_array:
        """Return bool `[N, C]`, true where a class is labelled present."""
        return self.marks == PRESENT

    def unknown_counts(self) -> np.ndarray:
        """Return int `[N]`: how many of each row's labels are unknown."""
        unmentioned = len(self.classes) - (self.marks != 0).sum(axis=1)
        return np.asarray((self.marks == UNSURE).sum(axis=1) + unmentioned * ~self.whole)

    def unlabelled(self) -> np.ndarray:
        """Return bool `[N]`: the rows with no positive, unless a person said "none of these"."""
        if self.format == ANSWERS_FORMAT:
            return self.unknown_counts() == len(self.classes)
        return np.asarray(self.positives().sum(axis=1) == 0)

    def take(self, rows: np.ndarray) -> Self:
        """Return a dataset with only these rows, in this order."""
        arrays = {name: getattr(self, name) for name in (*ARRAYS, *SPARSE_ARRAYS)}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, ids=tuple(self.ids[row] for row in rows), **taken)

    def for_training(self, pictures: Sequence[Path]) -> Dataset:
        """Convert to the dense `Dataset` that a sweep trains on.

        `pictures` has one path for each row, and is empty for a feature table.
        """

        def split_of(rows: np.ndarray) -> Split:
            paths = tuple(pictures[row] for row in rows.tolist()) if pictures else ()
            return self.take(rows).as_split(paths)

        train_and_val = np.flatnonzero(self.parts != TEST)
        train = split_of(train_and_val)
        test = split_of(np.flatnonzero(self.parts == TEST))
        val_rows = np.flatnonzero(self.parts[train_and_val] == VAL)
        return Dataset(self.classes, train, test, self.super_classes, val_rows)

    def as_split(self, pictures: tuple[Path, ...]) -> Split:
        unknown = None
        if self.unknown_counts().any():
            unknown = np.repeat(~self.whole[:, None], len(self.classes), axis=1)
            unknown[self.marks.nonzero()] = False
            unknown[(self.marks == UNSURE).nonzero()] = True
        areas = None if self.box_areas is None else self.box_areas.toarray()
        labels = self.positives().toarray()
        return Split(self.ids, pictures, labels, areas, unknown, self.counts, self.features)


def bare_splits(dataset: OwnDataset) -> list[str]:
    """Return the names of the splits that have no positive label. A sweep needs one in each."""
    with_positive = set(dataset.parts[dataset.positives().sum(axis=1) > 0].tolist())
    return [name for split, name in enumerate(SPLITS) if split not in with_positive]

"""Images or feature rows, class names, and the labels as far as anyone knows them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from search_spaces.errors import UserError

Picture = Path | np.ndarray
"""An image file, or uint8 pixels."""

NO_COUNT = -1


@dataclass(frozen=True, eq=False)
class Split:
    ids: tuple[str, ...]
    pictures: tuple[Picture, ...]
    """Empty where the split has `features`."""
    labels: np.ndarray
    """bool `[N, C]`: the known positives."""
    box_areas: np.ndarray | None = None
    """`[N, C]`: the area of each class's largest box, where the data has boxes."""
    unknown: np.ndarray | None = None
    """bool `[N, C]`: entries that nobody knows. What is neither this nor positive is negative."""
    counts: np.ndarray | None = None
    """int `[N]`: how many classes the user says each image holds, or NO_COUNT."""
    features: np.ndarray | None = None
    """float32 `[N, D]`, in place of pictures, or a longer table that other splits share."""
    feature_rows: np.ndarray | None = None
    """`[N]`: where this split stands in such a table."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_partial(self) -> bool:
        return self.unknown is not None and bool(self.unknown.any())

    def own_features(self) -> np.ndarray:
        """`[N, D]`. It may be a copy, too large to keep."""
        assert self.features is not None
        return self.features if self.feature_rows is None else self.features[self.feature_rows]

    def take(self, rows: np.ndarray) -> Self:
        box_areas, unknown, counts = (
            None if array is None else array[rows]
            for array in (self.box_areas, self.unknown, self.counts)
        )
        return type(self)(
            tuple(self.ids[row] for row in rows),
            tuple(self.pictures[row] for row in rows) if self.pictures else (),
            *(self.labels[rows], box_areas, unknown, counts, self.features),
            rows if self.feature_rows is None else self.feature_rows[rows],
        )

    def known_counts(self) -> np.ndarray:
        """Each image's number of labels: from its labels where they are whole, else the user's."""
        counts: np.ndarray = self.labels.sum(axis=1, dtype=np.int64)
        if self.unknown is None:
            return counts
        given = NO_COUNT if self.counts is None else self.counts
        return np.where(self.unknown.any(axis=1), given, counts)


@dataclass(frozen=True, eq=False)
class Dataset:
    classes: tuple[str, ...]
    official_train: Split
    """Gives our train and val."""
    test: Split
    super_classes: tuple[str, ...] | None = None
    """One for each class."""
    val_rows: np.ndarray | None = None
    """Ascending rows of `official_train` that are val. Without them the protocol draws its own."""


def image_problems(problem: str, paths: list[Path], way_out: str) -> UserError:
    listed = "".join(f"\n  {path}" for path in paths[:20])
    more = f"\n  and {len(paths) - 20} more" if len(paths) > 20 else ""
    return UserError(f"{problem} images ({len(paths)}):{listed}{more}\n{way_out}")

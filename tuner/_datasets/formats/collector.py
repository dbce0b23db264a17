"""Builds a `LabelFile` from what a reader finds, and normalises class names."""

import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from search_spaces.errors import UserError
from tuner._datasets.formats import limits
from tuner._datasets.formats.content import ABSENT, PRESENT, UNSURE, LabelFile

BY_STRENGTH = (0, UNSURE, ABSENT, PRESENT)
"""The marks from weakest to strongest. If an image has several for a class, the strongest wins."""
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))


@lru_cache(2**16)
def tidy(name: str) -> str:
    """Return a name as it is shown: in NFC, with single spaces and no invisible characters."""
    return unicodedata.normalize("NFC", " ".join(name.translate(_INVISIBLE).split()))


@lru_cache(2**16)
def fold(name: str) -> str:
    """Return a key for comparing names. It ignores case, width, spacing and a final full stop."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold().removesuffix(".")


def some(names: Iterable[object]) -> str:
    """Quote the first eight names for a message, and count the rest."""
    quoted = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(quoted) - 8:,} more" if len(quoted) > 8 else ""
    return ", ".join(quoted[:8]) + rest


class LabelCollector:
    """Collects images, classes and labels as a reader finds them.

    Images are rows and classes are columns. A reader calls `add_image`, `add_class` and
    `add_label` in any order, and then `finish`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.warnings: list[str] = []
        self.rows: dict[str, int] = {}
        self._splits: dict[int, str] = {}
        self._columns: dict[str, int] = {}
        self._spellings: list[Counter[str]] = []
        self._declared = 0
        # One entry for each label. A cell has the row in its high 32 bits, and the column below.
        self._cells = array("q")
        self._marks = array("b")
        self._areas = array("f")

    def add_image(self, name: str, split: str | None = None) -> int:
        """Return the image's row, adding one if the name is new."""
        name = name.strip().replace("\\", "/").removeprefix("./")
        if not name:
            raise UserError(f"{self.path} holds an image with no name. Name it or remove it.")
        row = self.rows.setdefault(name, len(self.rows))
        limits.check_limit(self.path, row + 1, limits.MAX_IMAGES, "images")
        if split and self._splits.setdefault(row, split) != split:
            raise UserError(
                f"{self.path} puts {name!r} in both {self._splits[row]} and {split}. Keep it in "
                "one, or if these are two images, put its folder before each name."
            )
        return row

    def add_class(self, name: str, uses: int = 1) -> int:
        """Return the class's column, adding one if the name is new.

        `uses` counts this spelling. A class is named by its most common spelling.
        """
        name = tidy(name)
        if not name:
            raise UserError(f"{self.path} holds a class with no name. Name it or remove it.")
        column = self._columns.setdefault(fold(name), len(self._columns))
        if column == len(self._spellings):
            limits.check_limit(self.path, column + 1, limits.MAX_CLASSES, "classes")
            self._spellings.append(Counter())
        self._spellings[column][name] += uses
        return column

    def has_class(self, name: str) -> bool:
        return fold(tidy(name)) in self._columns

    def declare_classes(self, names: Iterable[str]) -> list[int]:
        """Add classes that keep this order, and return their columns. Others follow, sorted."""
        columns = [self.add_class(name) for name in names]
        self._declared = len(self._columns)
        return columns

    def add_label(self, row: int, column: int, mark: int = PRESENT, area: float = 0.0) -> None:
        """Mark a class in an image. `area` is the area of its box, if it has one."""
        self._cells.append(row << 32 | column)
        self._marks.append(mark)
        self._areas.append(area if 0 < area < 1e38 else 0.0)

    def finish(self, format_name: str, marks: csr_array | None = None) -> LabelFile:
        """Build the `LabelFile`.

        A reader that already has the matrix for its declared classes passes it as `marks`, instead
        of calling `add_label`.
        """
        if not self.rows or not self._columns:
            missing = "labels" if self.rows else "images"
            raise UserError(f"{self.path} lists no {missing}. Check that it is the right export.")
        names = [spellings.most_common(1)[0][0] for spellings in self._spellings]
        if mixed := [" / ".join(spellings) for spellings in self._spellings if len(spellings) > 1]:
            self.warnings.append(f"These spellings are taken as one class: {some(mixed)}.")
        undeclared = range(self._declared, len(names))
        order = list(range(self._declared))
        order += sorted(undeclared, key=lambda column: _sort_key(names[column]))
        areas = None
        if marks is None:
            marks, areas = self._matrices(order)
        splits = None
        if self._splits:
            splits = np.array([self._splits.get(row, "train") for row in range(len(self.rows))])
            if unplaced := len(self.rows) - len(self._splits):
                self.warnings.append(f"Images with no split ({unplaced:,}) are taken as train.")
        return LabelFile(
            format_name,
            tuple(names[column] for column in order),
            tuple(self.rows),
            marks,
            splits,
            box_areas=areas,
            warnings=tuple(dict.fromkeys(self.warnings)),
        )

    def _matrices(self, order: Sequence[int]) -> tuple[csr_array, csr_array | None]:
        """Return the marks and the box areas, with their columns in `order`."""
        cells, cell_index = np.unique(np.asarray(self._cells), return_inverse=True)
        stated = np.asarray(self._marks)
        marks, areas = np.zeros(len(cells), np.int8), np.zeros(len(cells), np.float32)
        for mark in BY_STRENGTH:
            marks[cell_index[stated == mark]] = mark
        if disputed := np.count_nonzero(marks[cell_index[stated == ABSENT]] == PRESENT):
            self.warnings.append(
                f"Labels given as both present and absent ({disputed:,}) are taken as present."
            )
        np.maximum.at(areas, cell_index, np.asarray(self._areas))
        coordinates = cells >> 32, np.argsort(order)[cells & 0xFFFFFFFF]
        shape = len(self.rows), len(order)
        mark_matrix = csr_array((marks, coordinates), shape)
        area_matrix = csr_array((areas, coordinates), shape)
        mark_matrix.eliminate_zeros()
        area_matrix.eliminate_zeros()
        return mark_matrix, (area_matrix if areas.any() else None)


def _sort_key(name: str) -> tuple[int, str]:
    """Numbered classes come first, with 2 before 10."""
    digits = len(name) if name.isdecimal() else 2**31
    return digits, name.casefold()

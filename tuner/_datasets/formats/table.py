"""A table of text. Each column stores its distinct values once, like a pandas categorical."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from search_spaces.errors import UserError
from tuner._datasets.formats.headings import heading_key
from tuner._datasets.formats.values import parse_cell

_ROW_WORDS = {"Parquet": "row", "Excel": "row", "JSON": "entry", "DataFrame": "position"}


@dataclass(frozen=True, eq=False)
class Column:
    """A column, as its distinct values and a code for each row."""

    name: str
    values: list[str]
    """The distinct values, stripped of spaces."""
    codes: np.ndarray
    """`[rows]`: each row's index into `values`."""

    @property
    def key(self) -> str:
        """The heading, normalised for comparison with those in `headings`."""
        return heading_key(self.name)

    @cached_property
    def uses(self) -> np.ndarray:
        """How many rows hold each of `values`."""
        return np.bincount(self.codes, minlength=len(self.values))

    @cached_property
    def cells(self) -> np.ndarray:
        """The `Cell` of each of `values`."""
        return np.fromiter(map(parse_cell, self.values), np.uint8)


class ColumnBuilder:
    """Builds a `Column` from blocks of rows, without keeping the text of each row."""

    def __init__(self) -> None:
        # A text that is looked up for the first time gets the next code.
        self._codes: dict[str, int] = defaultdict(itertools.count().__next__)
        self._blocks: list[np.ndarray] = []

    def extend(self, texts: Iterable[str]) -> None:
        block = np.fromiter(map(self._codes.__getitem__, texts), np.uint32)
        self._blocks.append(block.astype(np.min_scalar_type(len(self._codes))))

    def finish(self, name: str) -> Column:
        values = [text.strip() for text in self._codes]
        column = Column(name.strip(), values, np.concatenate(self._blocks))
        self._codes.clear()
        self._blocks.clear()
        return column


def column_of(name: str, texts: Iterable[str]) -> Column:
    """Build a column from the text of each row."""
    builder = ColumnBuilder()
    builder.extend(texts)
    return builder.finish(name)


@dataclass(frozen=True, eq=False)
class Table:
    """The columns of a CSV file, a Parquet file, an Excel sheet, a DataFrame or JSON objects."""

    path: Path
    kind: str
    """The file type for messages, such as "CSV" or "Excel"."""
    columns: list[Column]
    lines: Sequence[int]
    """The line number of each row in the file."""
    has_header: bool = True
    short_line: int | None = None
    """The first line with fewer cells than there are columns."""
    warnings: tuple[str, ...] = ()
    row_files: Sequence[Path] | None = None
    """The file of each row, if the rows come from several files."""

    def location(self, column: Column, code: int) -> str:
        """Return the file and line on which a value first occurs, for a message."""
        row = int(np.argmax(column.codes == code))
        unit = _ROW_WORDS.get(self.kind, "line")
        return f"{self.row_files[row] if self.row_files else self.path}, {unit} {self.lines[row]}"

    def bad_value(self, column: Column, code: int, complaint: str) -> UserError:
        """Return an error that locates and quotes a value, followed by `complaint`."""
        value = column.values[code][:60]
        return UserError(
            f"{self.location(column, code)}: column {column.name!r} holds {value!r}, {complaint}"
        )

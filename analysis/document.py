"""The building blocks of a report: sections, paragraphs, tables and figures.

They do not depend on a file format. Every string in them is plain text, which `formats` escapes.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Cell:
    """One cell of a table."""

    text: str
    runs: tuple[str, ...] = ()
    """The MLflow runs that the value comes from."""
    number: float | None = None
    """The value at full precision, for the CSV file."""
    std: float | None = None
    bold: bool = False


@dataclass(frozen=True)
class RunLink:
    """An MLflow run that a table or figure links to."""

    label: str
    run: str


@dataclass(frozen=True)
class Table:
    """A table with a caption above it and a note below it.

    The caption has no number, because tables are numbered when the document is written.
    """

    name: str
    """The name of its files in `tables/`, without a suffix."""
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    collapsed: bool = False
    """Whether the HTML page hides the table until its caption is clicked."""
    data_only: bool = False
    """Whether to write the rows only to CSV and, collapsed, to the HTML page."""
    counterpart: str = ""
    """The table of a paper that it corresponds to, such as `Table 1 of the cardinality paper`."""
    runs: Sequence[RunLink] = ()
    """The runs to link to. If there are none, a report links to the sweeps behind the cells."""
    number: int = 0

    @property
    def label(self) -> str:
        return f"Table {self.number}"

    def is_numeric(self, column: int) -> bool:
        return any(row[column].number is not None for row in self.rows)


@dataclass(frozen=True)
class Plot:
    """A figure, which is numbered and drawn only when the files are written."""

    name: str
    """The name of its files in `figures/`, without a suffix."""
    caption: str
    draw: Callable[[], Figure]
    """Must be picklable, because figures may be drawn in other processes."""
    counterpart: str = ""
    """The figure of a paper that it corresponds to, such as `Figure 2 of the cardinality paper`."""
    runs: Sequence[RunLink] = ()
    """The runs to link to. If there are none, a report links to those of the figure's table."""
    table: str = ""
    """The name of the table that holds its numbers. By default, that is the figure's own name."""
    numbers: Table | None = None
    """Its numbers, if the document has no table of them. They go to a CSV file beside it."""
    number: int = 0

    @property
    def label(self) -> str:
        return f"Figure {self.number}"


@dataclass(frozen=True)
class BulletList:
    """A list with one bullet for each line."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Glossary:
    """A list of terms, each with its meaning."""

    meanings: Mapping[str, str]


@dataclass(frozen=True)
class Contents:
    """The place of the table of contents, which lists the sections that follow it."""

    sections: Sequence[Section] = ()
    """They are filled in when the document is written."""


@dataclass(frozen=True)
class Command:
    """A shell command, shown as code."""

    text: str


@dataclass(frozen=True)
class Section:
    """A heading and its content. A whole document is a section too."""

    title: str
    blocks: Sequence[Block]
    runs_address: str | None = None
    """For a whole document, the address of the MLflow page that shows its runs."""
    anchor: str = ""
    """Its unique name in the HTML page, which it gets when the document is written."""

    def walk(self) -> Iterator[Block]:
        """Yield every block in order, including those of nested sections."""
        for block in self.blocks:
            yield block
            if isinstance(block, Section):
                yield from block.walk()

    def with_exhibits(self, change: Callable[[Exhibit], Exhibit]) -> Section:
        """Return a copy with `change` applied to every table and figure, in reading order."""
        blocks: list[Block] = []
        for block in self.blocks:
            if isinstance(block, Section):
                block = block.with_exhibits(change)
            elif isinstance(block, Table | Plot):
                block = change(block)
            blocks.append(block)
        return replace(self, blocks=blocks)


Exhibit = Table | Plot
"""A block that has a number, a caption and files of its own."""
Block = str | BulletList | Glossary | Contents | Command | Table | Plot | Section
"""Anything that a section can contain. A string is a paragraph."""


def plots_first(blocks: Iterable[Block]) -> list[Block]:
    """Move the figures to the front, and keep the order otherwise."""
    return sorted(blocks, key=lambda block: not isinstance(block, Plot))


def slug(*words: object) -> str:
    """Join words into a name that is safe as a file name, an HTML anchor and a LaTeX label."""
    text = " ".join(map(str, words)).lower()
    name = re.sub(r"[^a-z0-9]+", "-", text).strip("-")
    return name[:100] or "x"

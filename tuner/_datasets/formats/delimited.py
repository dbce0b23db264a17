"""Reads CSV and similar text tables. It finds the separator and the header, then the rows."""

import contextlib
import csv
import io
import itertools
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mode

from search_spaces.errors import UserError
from tuner._datasets.formats import headings, limits, vertex
from tuner._datasets.formats.content import ReadOptions
from tuner._datasets.formats.separators import Row, guess_separator
from tuner._datasets.formats.sources import is_image, read_text
from tuner._datasets.formats.table import ColumnBuilder, Table
from tuner._datasets.formats.values import Cell, parse_cell

_KINDS = {",": "CSV", ";": "CSV", "\t": "TSV", "|": "CSV", " ": "Text"}
_SAMPLED_ROWS = 60


@dataclass(frozen=True)
class _Shape:
    """How a table is laid out in its file."""

    delimiter: str
    first_line: int
    """The line of the header, or of the first row if there is no header."""
    names: list[str]
    has_header: bool
    stated_rows: int | None = None
    """The number of rows, if the first line gives it, as in CelebA's attribute list."""


def read_delimited(path: Path, options: ReadOptions) -> Table:
    """Read a text table, skipping any title lines, repeated headers and rows of totals."""
    # The text is kept as UTF-8 bytes, because StringIO would take four bytes a character.
    raw = read_text(path, options.encoding).encode(errors="replace")
    samples = {delimiter: _sample(path, raw, delimiter) for delimiter in _KINDS}
    shape = _find_shape(path, samples, options)
    rows = _split_rows(path, _lines(raw), shape.delimiter)
    return _table_of_shape(path, _KINDS[shape.delimiter], shape, samples[shape.delimiter], rows)


def table_of_rows(path: Path, kind: str, rows: Iterator[Row], options: ReadOptions) -> Table:
    """Find the header and build a table from rows that are already divided into cells."""
    sample = list(itertools.islice(rows, _SAMPLED_ROWS))
    shape = _find_shape(path, {",": sample}, options)
    return _table_of_shape(path, kind, shape, sample, itertools.chain(sample, rows))


def _table_of_shape(
    path: Path, kind: str, shape: _Shape, sample: list[Row], rows: Iterator[Row]
) -> Table:
    """Build the table. A list with the split first is rewritten to have a row for each label."""
    first_rows = [cells for line, cells in sample if line >= shape.first_line]
    if shape.has_header or not vertex.is_split_first(first_rows):
        return _build_table(path, kind, shape, rows)
    notes: list[str] = []
    if sample[0][0] < shape.first_line:
        notes.append(_title_warning(shape))
    rows = vertex.a_row_for_each_label((row for row in rows if row[0] >= shape.first_line), notes)
    long_shape = _Shape(shape.delimiter, 0, vertex.HEADINGS, has_header=True)
    table = _build_table(path, f"Vertex AI {kind}", long_shape, rows)
    return replace(table, warnings=(*notes, *table.warnings))


def _title_warning(shape: _Shape) -> str:
    return f"Lines above line {shape.first_line} are taken as a title."


def _build_table(path: Path, kind: str, shape: _Shape, rows: Iterator[Row]) -> Table:
    width = len(shape.names)
    limits.check_limit(path, width, limits.MAX_CLASSES + 100, "columns")
    # An unquoted list of tags in the last column is split into extra cells. They are rejoined.
    may_have_extra_cells = width == 2 or headings.tag_family(shape.names[-1]) in (
        "tags",
        "labels",
        "classes",
    )
    builders = [ColumnBuilder() for _ in range(width)]
    lines = array("q")
    short_line = None
    first_data_line = shape.first_line + 1 if shape.has_header else shape.first_line
    warnings: list[str] = []
    while chunk := list(itertools.islice(rows, max(64, 50_000 // width))):
        block = []
        for line, row in chunk:
            if line < shape.first_line and not warnings and shape.stated_rows is None:
                warnings.append(_title_warning(shape))
            if line < first_data_line or row == shape.names:
                continue
            if row[0].strip(" :").lower() in ("total", "totals"):
                warnings.append(f"Line {line} is taken as a row of totals.")
                continue
            if len(row) < width:
                short_line = short_line or line
                row += [""] * (width - len(row))
            elif len(row) > width and "".join(row[width:]).strip():
                if not may_have_extra_cells:
                    raise UserError(
                        f"{path}, line {line}: {len(row)} cells under {width} headings. Put "
                        f"quotes around a value that holds {shape.delimiter!r}."
                    )
                row[width - 1] = shape.delimiter.join(row[width - 1 :])
            block.append(row)
            lines.append(line)
        limits.check_limit(path, len(lines) * width, limits.MAX_CELLS, "cells")
        for builder, texts in zip(builders, zip(*block, strict=False), strict=False):
            builder.extend(texts)
    if not lines:
        raise UserError(f"{path} has a header and no rows. Export the labels again.")
    if shape.stated_rows not in (None, len(lines)):
        warnings.append(
            f"The first line counts {shape.stated_rows:,} images, but {len(lines):,} are listed. "
            "Check that the file is whole."
        )
    columns = [builder.finish(name) for builder, name in zip(builders, shape.names, strict=True)]
    return Table(path, kind, columns, lines, shape.has_header, short_line, tuple(warnings))


def _lines(raw: bytes) -> Iterable[str]:
    return io.TextIOWrapper(io.BytesIO(raw), "utf-8", newline="")


def _split_rows(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """Yield the rows that are not empty, each with the line on which it starts."""
    # This extra line shows up inside the last cell only if a quote is left open.
    end = "\0"
    if delimiter == " ":  # Text that is copied from a web page has no-break spaces.
        lines = (text.replace("\xa0", " ") for text in lines)
    reader = csv.reader(itertools.chain(lines, [end]), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if row == [end]:
                return
            if row and row[-1].endswith(end):
                raise csv.Error("a quote is never closed")
            while delimiter == " " and row and not row[-1]:
                row.pop()  # Spaces at the end of a line are no column.
            if any(map(str.strip, row)) and not row[0].startswith("```"):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: {error}. Correct the quotes, or export the file again if it "
            "was cut short."
        ) from error


def _find_shape(path: Path, samples: dict[str, list[Row]], options: ReadOptions) -> _Shape:
    return (
        _shape_after_count(samples)
        or _shape_from_headings(samples, options)
        or _shape_from_rows(path, samples)
    )


def _shape_after_count(samples: dict[str, list[Row]]) -> _Shape | None:
    """Recognise CelebA's layout: a count, the names of the classes alone, and rows of 1 and -1."""
    for delimiter, rows in samples.items():
        filled = [[cell for cell in cells if cell.strip()] for _, cells in rows]
        if len(rows) < 3 or len(filled[0]) != 1 or not filled[0][0].strip().isdecimal():
            continue
        (count,), names, *below = filled
        fits = len(below[0]) == len(names) + 1 and _only_marks(below[:1])
        if fits and not _looks_like_id_and_marks(names):
            return _Shape(delimiter, rows[1][0], ["", *names], True, stated_rows=int(count))
    return None


def _looks_like_id_and_marks(row: list[str]) -> bool:
    return is_image(row[0]) or (len(row) > 1 and _only_marks([row]))


def _sample(path: Path, raw: bytes, delimiter: str) -> list[Row]:
    """Return the first rows as this delimiter splits them."""
    rows: list[Row] = []
    # A wrong delimiter can unbalance the quotes. With the right one the full read reports it.
    with contextlib.suppress(UserError):
        for line, row in itertools.islice(_split_rows(path, _lines(raw), delimiter), _SAMPLED_ROWS):
            rows.append((line, row))
    return rows


def _shape_from_headings(samples: dict[str, list[Row]], options: ReadOptions) -> _Shape | None:
    """Find the row and delimiter that give the best known headings, such as `image,tags`."""
    id_keys = {*headings.IDS, headings.heading_key(options.id_column or "id")}
    best_score = (False, False, False)
    shape = None
    for delimiter, rows in samples.items():
        if delimiter == " ":
            continue
        for index, (line, row) in enumerate(rows[:20]):
            if any(map(_names_image, row)):
                break
            if sum(bool(cell.strip()) for cell in row) < 2 or _has_number(row[0]):
                continue
            has_id = any(headings.heading_key(cell) in id_keys for cell in row)
            has_tags = any(map(headings.tag_family, row))
            if not has_id and not has_tags:
                continue
            above = rows[index - 1][1] if index else []
            follows_full_row = len(row) > 2 and len(above) == len(row) and all(above)
            if follows_full_row and not (has_id and has_tags):
                continue  # It is data that happens to hold a word such as "photo".
            fits_next_row = index + 1 < len(rows) and len(rows[index + 1][1]) == len(row)
            score = (has_id, has_tags, fits_next_row)
            if score > best_score:
                best_score = score
                shape = _Shape(delimiter, line, row, has_header=True)
    return shape


def _shape_from_rows(path: Path, samples: dict[str, list[Row]]) -> _Shape:
    """Infer the layout from the first rows, for a table with no known heading."""
    # Tags may hold separators too, so of two that divide every row, the one after the id wins.
    delimiter = guess_separator(samples, prefer_leftmost=True)
    rows = samples[delimiter]
    has_columns = any(len(cells) > 1 for _, cells in rows)
    if delimiter == " " and not (rows and _looks_like_id(rows[-1][1][0])):
        rows = []  # One column of text with spaces in it.
    width = mode([len(row) for _, row in rows] or [0])
    for index, (line, row) in enumerate(rows):
        below = [cells for _, cells in rows[index + 1 :]]
        is_full = len(row) >= max(2, width - 1) and sum(map(bool, row)) > 1
        # The image is in the second cell if the split comes first.
        if not is_full and not (any(map(_names_image, row[:2])) and has_columns):
            continue  # A title.
        if _is_data(row, below):
            # Rows of unequal length are an id followed by unquoted tags.
            is_ragged = len({len(cells) for cells in [row, *below]}) > 1
            count = 2 if is_ragged and not _only_marks([row, *below]) else max(2, width)
            return _Shape(delimiter, line, [f"column {n + 1}" for n in range(count)], False)
        if _starts_with_header(below):
            continue
        if below and all(len(cells) == len(row) + 1 for cells in below):
            row = ["", *row]  # R and CelebA give the column of ids no heading.
        return _Shape(delimiter, line, row, True)
    raise UserError(
        f"{path} has no columns. Expected an image and its labels on each line, separated by "
        "commas, semicolons or tabs."
    )


def _is_data(row: list[str], below: list[list[str]]) -> bool:
    """Return whether the row is data and not a header, given the rows below it."""
    if any(map(_names_image, row)):
        return True
    if not row[0].strip() or any(is_image(cells[0]) for cells in below):
        return False
    recurs = any(row[1:] == cells[1:] for cells in below)
    return _has_number(row[0]) or recurs or _only_marks([row])


def _starts_with_header(below: list[list[str]]) -> bool:
    """Return whether these rows start with a header, which makes the row above them a title."""
    return (
        len(below) > 2
        and not _is_data(below[0], below[1:])
        and all(_looks_like_id(cells[0]) for cells in below[1:])
    )


def _names_image(cell: str) -> bool:
    return is_image(cell) or cell.strip().startswith("gs://")  # Vertex AI needs no suffix.


def _looks_like_id(cell: str) -> bool:
    return is_image(cell) or _has_number(cell)


def _only_marks(rows: list[list[str]]) -> bool:
    """Return whether every cell after the first column is a label value, such as 1 or 0."""
    return all(parse_cell(cell.strip()) != Cell.OTHER for row in rows for cell in row[1:])


def _has_number(cell: str) -> bool:
    return bool(re.search(r"\d", headings.heading_key(cell)))

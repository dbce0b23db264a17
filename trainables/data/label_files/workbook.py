"""An Excel workbook, as the table of text that saving it as CSV would give."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from search_spaces.errors import UserError
from trainables.data.label_files import limits
from trainables.data.label_files.content import ReadOptions
from trainables.data.label_files.delimited import Row, table_of_rows
from trainables.data.label_files.ledger import some
from trainables.data.label_files.sources import read_bytes
from trainables.data.label_files.table import Table

_DAMAGE = (zipfile.BadZipFile, ParseError, LookupError, TypeError, ValueError, OSError)


def read_workbook(path: Path, options: ReadOptions) -> Table:
    """Its first visible sheet that holds anything."""
    content = io.BytesIO(read_bytes(path))
    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and drop-downs that it skips.
            sheets = [sheet for sheet in _sheets(path, content) if next(_rows(sheet), None)]
            rows = list(_rows(sheets[0])) if sheets else []
    except _DAMAGE as error:
        raise UserError(
            f"{path} is damaged, locked by a password or no workbook ({error}). Save it as CSV."
        ) from error
    if not rows:
        raise UserError(f"{path} has no visible sheet with anything on it. Save the labels again.")
    width = max(len(cells) for _, cells in rows)
    limits.check_limit(path, len(rows) * width, limits.MAX_CELLS, "cells")
    padded = ((number, cells + [""] * (width - len(cells))) for number, cells in rows)
    table = table_of_rows(path, "Excel", padded, options)
    if len(sheets) == 1:
        return table
    note = f"Read the sheet {sheets[0].title!r}, not {some(sheet.title for sheet in sheets[1:])}."
    return replace(table, warnings=(*table.warnings, note))


def _sheets(path: Path, content: io.BytesIO) -> list[Any]:
    from openpyxl import load_workbook

    size = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
    limits.check_limit(path, size, limits.MAX_DOCUMENT_BYTES, "bytes once decompressed")
    book = load_workbook(content, read_only=True, data_only=True)
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs state a wrong size.
    for number, row in enumerate(sheet.iter_rows(), start=1):
        cells = list(map(_text, row))
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1:
        return "" if value is None else str(value)
    # Excel keeps an id such as 007 as the number 7, in the format 000.
    pattern = cell.number_format
    return str(int(value)).zfill(len(pattern) if set(pattern) == {"0"} else 0)

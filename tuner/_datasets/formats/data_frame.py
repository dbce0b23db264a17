"""Turns a pandas DataFrame into the same table of text that a CSV file gives."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from search_spaces.errors import UserError
from tuner._datasets.formats import headings, limits
from tuner._datasets.formats.table import Table, column_of

_NAME = Path("the DataFrame")
"""Stands for the file in messages. Its folder is the current one, where images are looked for."""
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray, pd.Series, pd.Index)


def table_of_frame(frame: pd.DataFrame) -> Table:
    """Return the frame as a table. Lists become JSON text, and a missing value a blank cell."""
    if frame.empty:
        raise UserError(f"{_NAME} is empty. It needs a row for each image, and its labels.")
    limits.check_limit(_NAME, frame.size, limits.MAX_CELLS, "cells")
    named = [*_index_columns(frame), *((_heading(name), cells) for name, cells in frame.items())]
    columns = [column_of(name, _texts(cells.tolist())) for name, cells in named]
    return Table(_NAME, "DataFrame", columns, range(len(frame)))


def _index_columns(frame: pd.DataFrame) -> Iterator[tuple[str, pd.Index]]:
    """Yield the levels of the index as columns, since one of them may name the images.

    Whole numbers without a name are taken for row numbers, and left out.
    """
    has_id_column = any(headings.heading_key(_heading(name)) in headings.IDS for name in frame)
    for level, name in enumerate(frame.index.names):
        cells = frame.index.get_level_values(level)
        is_row_number = name is None and pd.api.types.is_integer_dtype(cells)
        if is_row_number or (name is not None and name in frame.columns):
            continue
        if name is not None:
            yield _heading(name), cells
        else:
            yield "index" if has_id_column else "image", cells


def _heading(name: object) -> str:
    """Of a heading with several levels, such as `pivot_table` makes, keep the last filled one."""
    levels = name if isinstance(name, tuple) else (name,)
    return next((text for level in reversed(levels) if (text := _text(level))), "")


def _texts(cells: list[object]) -> Iterator[str]:
    if not any(isinstance(cell, _COLLECTIONS) for cell in cells):
        return map(_text, cells)
    return map(_list_text, cells)


def _list_text(cell: object) -> str:
    """Write a cell of a column of lists as a JSON list, so that no tag is split at a comma."""
    entries = list(cell) if isinstance(cell, _COLLECTIONS) else [cell]
    names = [entry if isinstance(entry, dict) else _text(entry) for entry in entries]
    return json.dumps(names, default=str)


def _text(cell: object) -> str:
    if isinstance(cell, os.PathLike):
        return os.fsdecode(cell)
    if isinstance(cell, dict):
        # Hugging Face stores an image as its bytes and its path.
        return _text(cell["path"]) if "path" in cell else json.dumps(cell, default=str)
    if pd.isna(cell) is True:
        return ""
    # One missing value turns a column of whole numbers into floats.
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return str(cell)

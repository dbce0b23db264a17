"""Reads the `class_texts` file: descriptions that an image-text model uses for the classes."""

import csv
import io
import re
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

import yaml

from search_spaces.errors import UserError, nearest_hint
from tuner._datasets.formats.collector import fold, tidy
from tuner._datasets.formats.separators import guess_separator, sample_rows
from tuner._datasets.formats.sources import read_text, suffix_of

_MAX_BYTES = 10**7
_FORMS_HINT = "Write `class,description` on each line, or YAML such as `mouse: a computer mouse`."
_CLASS_HEADING = "class|label|name|tag|categor"
_TEXT_HEADING = "descr|text|prompt|caption"
_SEPARATORS = ",;\t"
_Entry = tuple[int, str, str]
"""A line number, a class and a description."""


def read_class_texts(classes: Sequence[str], path: Path | None) -> tuple[tuple[str, ...], ...]:
    """Return the descriptions of each class.

    A class that the file does not describe gets its own name, with spaces for underscores.
    """
    descriptions: dict[str, list[str]] = {fold(name): [] for name in classes}
    if path is not None:
        for line, name, text in _read_entries(path, descriptions.keys()):
            if fold(name) not in descriptions:
                raise UserError(
                    f"{path}, line {line}: the dataset has no class {name[:60]!r}."
                    f"{nearest_hint(name, classes)} {_FORMS_HINT}"
                )
            if description := tidy(text):
                descriptions[fold(name)].append(description)
        if not any(descriptions.values()):
            raise UserError(f"{path} describes no class. {_FORMS_HINT}")
    return tuple(tuple(descriptions[fold(name)] or [name.replace("_", " ")]) for name in classes)


def _read_entries(path: Path, classes: Set[str]) -> Iterator[_Entry]:
    if not path.is_file():
        hint = nearest_hint(str(path), map(str, path.parent.glob("*")))
        raise UserError(
            f"class_texts={path} is not a file.{hint} Give the path of a file of class "
            "descriptions, or leave the setting out to use the class names."
        )
    if suffix_of(path) in (".xlsx", ".xls", ".ods"):
        raise UserError(f"class_texts={path} is a spreadsheet. Save it as CSV.")
    text = read_text(path, None, _MAX_BYTES)
    if suffix_of(path) in (".json", ".yaml", ".yml"):
        return _mapping_entries(path, text)
    return _table_entries(path, text, classes)


def _table_entries(path: Path, text: str, classes: Set[str]) -> Iterator[_Entry]:
    """Read a table of classes and descriptions. The last column may hold unquoted separators."""
    # Descriptions are prose with commas and semicolons, so only the first separator is evidence.
    lines = [line for line in text.splitlines() if any(sign in line for sign in _SEPARATORS)]
    separator = guess_separator(sample_rows(lines[:1], _SEPARATORS), prefer_leftmost=True)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    try:
        rows = [(reader.line_num, cells) for cells in reader if any(map(tidy, cells))]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. {_FORMS_HINT}") from error
    rows = [(line, cells) for line, cells in rows if cells[0] != "sep="]  # Excel's first line.
    name_cells, text_cells = slice(0, 1), slice(1, None)
    if rows:
        _, first_row = rows[0]
        if fold(first_row[0]) not in classes and (columns := _header_columns(first_row)):
            name_cells, text_cells = columns
            rows = rows[1:]
    for line, cells in rows:
        yield line, "".join(cells[name_cells]), separator.join(filter(tidy, cells[text_cells]))


def _header_columns(row: Sequence[str]) -> tuple[slice, slice] | None:
    """Return the columns of the class and of its description, or None if the row is no header."""
    headings = dict(enumerate(map(fold, row)))
    texts = [column for column, heading in headings.items() if re.search(_TEXT_HEADING, heading)]
    others = [column for column in headings if column not in texts]
    names = [column for column in others if re.match(_CLASS_HEADING, headings[column])]
    if not names:
        return None
    text_start = texts[0] if texts else names[0] + 1
    # A description in the last column takes any cells that follow it.
    text_end = text_start + 1 if text_start + 1 < len(row) else None
    return slice(names[0], names[0] + 1), slice(text_start, text_end)


def _mapping_entries(path: Path, text: str) -> Iterator[_Entry]:
    try:
        # Every value stays text, so that a class named `no` is not False. JSON is YAML too.
        root = yaml.compose(text.expandtabs(2), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML or JSON: {error}\n{_FORMS_HINT}") from error
    if not isinstance(root, yaml.MappingNode):
        raise UserError(f"{path} does not map classes to descriptions. {_FORMS_HINT}")
    for key, value in root.value:
        line = key.start_mark.line + 1
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        for item in items:
            if not isinstance(item, yaml.ScalarNode) or not isinstance(key, yaml.ScalarNode):
                raise UserError(f"{path}, line {line}: expected text. {_FORMS_HINT}")
            yield line, key.value, item.value

"""Reads the labels in a table: a column for each class, a row for each label, or lists of tags."""

from dataclasses import replace

import numpy as np

from search_spaces.errors import UserError
from trainables.data.dataset import NO_COUNT
from tuner._datasets.formats import headings
from tuner._datasets.formats.collector import BY_STRENGTH, LabelCollector, some
from tuner._datasets.formats.content import PRESENT, UNSURE, LabelFile, ReadOptions
from tuner._datasets.formats.groups import with_groups
from tuner._datasets.formats.plausibility import check_table
from tuner._datasets.formats.predictions import with_plain_image_names
from tuner._datasets.formats.roles import Roles, assign_roles
from tuner._datasets.formats.table import Column, Table
from tuner._datasets.formats.tags import split_tags
from tuner._datasets.formats.values import (
    Cell,
    is_unassigned,
    marks_by_cell,
    marks_of,
    parse_number,
    parse_split,
    to_sparse,
)


def read_table(table: Table, options: ReadOptions) -> LabelFile:
    """Work out the table's layout, and return its labels."""
    table = with_plain_image_names(table)
    roles = assign_roles(table, options)
    collector = LabelCollector(table.path)
    collector.warnings += table.warnings
    if roles.ignored:
        collector.warnings.append(
            f"Ignored the columns {some(column.name for column in roles.ignored)}. "
            "If they hold labels, pass --label-columns."
        )
    rows = _image_rows(table, roles, collector)
    read = _read_class_columns if roles.classes else _read_tags
    file = read(table, roles, collector, rows, options)
    check_table(file, table, roles, options)
    file = with_groups(file, table, roles, rows)
    return _with_counts(file, table, roles.count, rows) if roles.count else file


def _image_rows(table: Table, roles: Roles, collector: LabelCollector) -> np.ndarray:
    """Add the images to the collector, and return the image's index for each row of the table."""
    ids = roles.ids
    if "" in ids.values:
        raise UserError(
            f"{table.location(ids, ids.values.index(''))}: no image is named in column "
            f"{ids.name!r}. Fill it in, or name another column with --id-column."
        )
    if roles.split is None:
        return np.fromiter(map(collector.add_image, ids.values), np.int64)[ids.codes]
    splits = [_split_of_value(table, roles.split, code) for code in range(len(roles.split.values))]
    pairs = zip(ids.codes.tolist(), roles.split.codes.tolist(), strict=True)
    rows = (collector.add_image(ids.values[id_code], splits[code]) for id_code, code in pairs)
    return np.fromiter(rows, np.int64)


def _split_of_value(table: Table, column: Column, code: int) -> str | None:
    cell = column.cells[code]
    if cell == Cell.BLANK or is_unassigned(column.values[code]):
        return None
    if column.key in headings.SPLIT_FLAGS and cell in (Cell.YES, Cell.ZERO):
        if_true, if_false = headings.SPLIT_FLAGS[column.key]
        return if_true if cell == Cell.YES else if_false
    if split := parse_split(column.values[code]):
        return split
    expected = "true or false" if column.key in headings.SPLIT_FLAGS else "train, val or test"
    raise table.bad_value(column, code, f"not {expected}. Correct it, or rename the column.")


def _checked_cells(table: Table, column: Column) -> np.ndarray:
    """Return the column's `cells`. Text that is not a label value is an error."""
    bad = np.flatnonzero(column.cells == Cell.OTHER)
    if bad.size:
        raise table.bad_value(
            column,
            bad[0],
            "not 1, 0, -1, yes, no, ? or a blank. Correct it, or leave the column out by naming "
            "those that hold the labels with --label-columns.",
        )
    return column.cells


def _read_class_columns(
    table: Table, roles: Roles, collector: LabelCollector, rows: np.ndarray, options: ReadOptions
) -> LabelFile:
    """Read a table that has a column of 1 and 0 for each class."""
    columns = roles.classes
    filled = [column for column in columns if any(column.values)]
    seen = {cell for column in filled for cell in _checked_cells(table, column).tolist()}
    has_negatives = bool(seen & {Cell.ZERO, Cell.MINUS_ONE})
    if table.short_line and has_negatives:
        raise UserError(
            f"{table.path}, line {table.short_line}: fewer cells than the {len(table.columns)} "
            "columns. Complete the line, or export the file again if it was cut short."
        )
    # One empty column must not turn all the zeros of a full table into known negatives.
    is_full = has_negatives and Cell.BLANK not in seen
    if is_full and not options.label_columns and len(filled) < len(columns):
        empty = [column.name for column in columns if not any(column.values)]
        collector.warnings.append(f"Ignored the empty columns {some(empty)}.")
        columns = filled
    if table.has_header:
        names = [column.name for column in columns]
    else:
        names = [str(index) for index in range(len(columns))]
    class_indices = collector.declare_classes(names)
    cells = np.stack([column.cells[column.codes] for column in columns], axis=1)
    marks = marks_of(cells, options, table.path)
    if options.blank is None and (blanks := np.count_nonzero(marks[cells == Cell.BLANK] == UNSURE)):
        collector.warnings.append(
            f"Blank cells ({blanks:,}) are taken as unknown. If a blank means that the class is "
            "absent, as in CheXpert, pass --blank negative."
        )
    shape = len(collector.rows), len(set(class_indices))
    if shape != marks.shape:
        collector.warnings.append("Repeated images or columns are merged, keeping any positive.")
        merged = np.zeros(shape, np.int8)
        for mark in BY_STRENGTH[1:]:
            for index, class_index in enumerate(class_indices):
                merged[rows[marks[:, index] == mark], class_index] = mark
        marks = merged
    return collector.finish(f"{table.kind} with a column for each class", to_sparse(marks))


def _read_tags(
    table: Table, roles: Roles, collector: LabelCollector, rows: np.ndarray, options: ReadOptions
) -> LabelFile:
    """Read a table whose cells hold class names, either one in each row or a list."""
    # If over 5% of the rows repeat an image, the table has a row for each label.
    is_long = roles.value is not None or 20 * len(collector.rows) < 19 * len(rows)
    marks = _row_marks(table, roles.value, options) if roles.value else [PRESENT] * len(rows)
    areas = _row_areas(roles.corners) if roles.corners else [0.0] * len(rows)
    listing = ""
    for column in roles.tags:
        one_per_row = is_long or len(roles.tags) > 1
        lists, how, warning = split_tags(table, column, options.tag_separator, one_per_row)
        listing = listing or how
        if warning:
            collector.warnings.append(warning)
        class_indices = [
            [collector.add_class(tag, uses) for tag in tags]
            for tags, uses in zip(lists, column.uses.tolist(), strict=True)
        ]
        for row, code, mark, area in zip(
            rows.tolist(), column.codes.tolist(), marks, areas, strict=True
        ):
            for class_index in class_indices[code]:
                collector.add_label(row, class_index, mark, area)
    if len(roles.tags) > 1:
        layout = f"{len(roles.tags)} columns of tags"
    elif listing:
        layout = f"a column of tags, {listing}"
    elif is_long:
        layout = "a row for each label"
    else:
        layout = "a column of tags, one in each row"
    return collector.finish(f"{table.kind} with {layout}")


def _row_marks(table: Table, column: Column, options: ReadOptions) -> list[int]:
    """Return each row's mark, from a column such as `Confidence` or `present`."""
    cells = _checked_cells(table, column)
    marks = marks_by_cell(set(cells.tolist()), options, table.path, zero_is_stated=True)
    # A box that a person drew has a blank confidence, and its class is present.
    is_drawn = column.key == "confidence" or not any(column.values)
    if is_drawn:
        marks[Cell.BLANK] = PRESENT
    elif options.blank is None:
        marks[Cell.BLANK] = UNSURE
    return list(marks[cells][column.codes].tolist())


def _row_areas(corners: list[Column]) -> list[float]:
    left, top, right, bottom = (
        np.array([parse_number(value) for value in column.values], float)[column.codes]
        for column in corners
    )
    with np.errstate(all="ignore"):
        return list(((right - left) * (bottom - top)).tolist())


def _with_counts(file: LabelFile, table: Table, column: Column, rows: np.ndarray) -> LabelFile:
    """Add the count column to the file, or warn and ignore it if it contradicts the labels."""
    numbers = []
    for code, value in enumerate(column.values):
        number = parse_number(value)
        if column.cells[code] in (Cell.BLANK, Cell.UNKNOWN, Cell.MINUS_ONE):
            number = NO_COUNT
        elif number is None or not 0 <= number < 2**31 or number % 1:
            raise table.bad_value(column, code, "not a count. Correct it, or rename the column.")
        numbers.append(int(number))
    given = np.array(numbers)[column.codes]
    counts = np.full(len(file.ids), NO_COUNT, np.int64)
    np.maximum.at(counts, rows, given)
    positives = (file.marks == PRESENT).sum(axis=1)
    contradicts = (given != NO_COUNT) & ((given != counts[rows]) | (given < positives[rows]))
    if not contradicts.any():
        return replace(file, counts=counts)
    warning = (
        f"Ignored the column {column.name!r}: on line {table.lines[int(contradicts.argmax())]} it "
        "cannot be the number of classes in the image."
    )
    return replace(file, warnings=(*file.warnings, warning))

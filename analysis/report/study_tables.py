"""The tables of a study file: one row for each combination of factors, or a table of ticks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from analysis.document import Block, BulletList, Cell, Table, slug
from analysis.report.cells import (
    DIFFERENCE_NOTE,
    EMPTY_CELL,
    difference_cell,
    score_cell,
    value_cell,
)
from analysis.report.groups import ArmGroup
from analysis.report.study_rows import Row, factor_values, point_name, reference_of, settings_of

_TICK = Cell("✓")
_UNKNOWN = Cell("")
_OFF = ("0", "false", "no", "none", "off")


@dataclass(frozen=True)
class _Column:
    heading: str
    cells: Sequence[Cell]
    tick_means: str = ""


def study_tables(group: ArmGroup, rows: Sequence[Row]) -> Iterator[Block]:
    """Yield the study's table, and for named points, a list of what each one changes."""
    has_points = any(row.arm.point for row in rows)
    has_base = any(row.is_base or (has_points and not row.changes) for row in rows)
    columns = list(_point_columns(group, rows) if has_points else [_method_column(group, rows)])
    columns += [
        _Column(group.names.settings.get(name, name), [_factor_cell(row, name) for row in rows])
        for name in factor_values(group, rows)
        if name != "method"
    ]
    columns.append(_Column(f"Test {group.score_name}", [score_cell(row.arm) for row in rows]))
    gaps = [difference_cell(row.arm, reference_of(row, rows)) for row in rows]
    columns.append(_Column("Against the base" if has_base else "Against the first", gaps))
    subject = "each variant" if has_points else "each combination of the factors"
    yield Table(
        slug(group.study, group.label),
        f"Test {group.score_name} (%) of {subject} on {group.label}, as the mean ± std over seeds.",
        [column.heading for column in columns],
        list(zip(*(column.cells for column in columns), strict=True)),
        " ".join(_notes(group, rows, columns)),
    )
    changes = [
        f"{point_name(row)}: {group.names.assignments(row.changes)}" for row in rows if row.changes
    ]
    if changes:
        yield "What each variant sets:"
        yield BulletList(list(dict.fromkeys(changes)))


def _notes(group: ArmGroup, rows: Sequence[Row], columns: Sequence[_Column]) -> Iterator[str]:
    if meanings := [column.tick_means for column in columns if column.tick_means]:
        yield f"A tick stands for {', '.join(meanings)}, and a dash for a part that is left out."
    yield DIFFERENCE_NOTE
    holding = [row for row in rows if row.arm.sweep and row.arm.sweep.ablation]
    searched = [
        row
        for row in rows
        if (row.arm.sweep and not row.arm.sweep.ablation and row.changes)
        or row.changes.keys() & {"method", "preset"}
    ]
    if holding and searched:
        names = ", ".join(dict.fromkeys(map(point_name, searched)))
        yield f"These had a search of their own: {names}. The others keep the winning parameters."
    elif holding:
        yield "Points keep the base's winning parameters."
    factors = [name for name in factor_values(group, rows) if name not in ("method", "preset")]
    bases = [row.arm for row in rows if row.is_base and not row.factors]
    if len(bases) == 1:
        settings = settings_of(bases[0])
        if values := {name: settings[name] for name in factors if name in settings}:
            yield f"The base has {group.names.assignments(values)}."


def _method_column(group: ArmGroup, rows: Sequence[Row]) -> _Column:
    return _Column("Method", [_label(group.names.method(row.arm.method), row) for row in rows])


def _label(name: str, row: Row) -> Cell:
    return Cell(f"{name} (base)" if row.is_base and name.lower() != "base" else name)


def _factor_cell(row: Row, name: str) -> Cell:
    if name == "preset":
        return Cell(row.arm.preset)
    return value_cell(row.factors[name]) if name in row.factors else EMPTY_CELL


def _point_columns(group: ArmGroup, rows: Sequence[Row]) -> Iterator[_Column]:
    """Yield the ticks that the file lists, or else a column for each setting that points change."""
    yield _Column("Variant", [_label(point_name(row), row) for row in rows])
    points = [row.arm.point for row in rows if row.arm.point]
    headings = dict.fromkeys(tick for point in points for tick in point.ticks)
    is_factor = any("method" in row.factors for row in rows)
    if is_factor or (not headings and len({row.arm.method for row in rows}) > 1):
        yield _Column("Method", [Cell(group.names.method(row.arm.method)) for row in rows])
    for heading in headings:
        cells = [_TICK if heading in point.ticks else EMPTY_CELL for point in points]
        # The file says nothing about a base that it does not list.
        known = [
            cell if point.name else _UNKNOWN for cell, point in zip(cells, points, strict=True)
        ]
        yield _Column(heading, known)
    if not headings:
        changed = dict.fromkeys(key for row in rows for key in row.changes if key != "method")
        for name in sorted(changed, key=group.names.setting_position):
            yield _setting_column(group, rows, name)


def _setting_column(group: ArmGroup, rows: Sequence[Row], name: str) -> _Column:
    """Tick the base's value or, if the base has the setting off, the one value that is on."""
    values = [settings_of(row.arm).get(name) for row in rows]
    switched_on = [value for value in values if value and value.lower() not in _OFF]
    of_base = {value for row, value in zip(rows, values, strict=True) if row.is_base}
    candidates = of_base.intersection(switched_on) or set(switched_on)
    ticked = candidates.pop() if len(candidates) == 1 else None
    cells = []
    for row, value in zip(rows, values, strict=True):
        if name not in row.changes and not row.arm.test_maps:
            cells.append(_UNKNOWN)
        elif value is None or value.lower() in _OFF:
            cells.append(EMPTY_CELL)
        else:
            cells.append(_TICK if value == ticked else Cell(value))
    meaning = group.names.assignments({name: ticked}) if ticked else ""
    return _Column(group.names.setting(name), cells, meaning)

"""The rows of a study file's tables: their order, their labels, and what each is compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from analysis.records import ArmRecord
from analysis.report.groups import ArmGroup
from search_spaces.settings import Value, format_value
from search_spaces.studies import settings_among

_UNSET = {"label_seed": "0", "noise": "0"}
"""The values of settings that a sweep records only if they are given."""


@dataclass(frozen=True, eq=False)
class Row:
    """An arm as a table lists it."""

    arm: ArmRecord
    is_base: bool
    """Whether it is the search whose winner other rows keep, or stands in for that."""

    @property
    def position(self) -> int:
        return self.arm.point.position if self.arm.point else 0

    @property
    def changes(self) -> dict[str, Value]:
        """What its named point sets."""
        keys = self.arm.point.changes if self.arm.point else ()
        return {key: value for key, value in self.arm.factors.items() if key in keys}

    @property
    def factors(self) -> dict[str, Value]:
        """Its values of the file's `factors`."""
        changes = self.changes
        return {key: value for key, value in self.arm.factors.items() if key not in changes}


def settings_of(arm: ArmRecord) -> dict[str, str]:
    """Return every value that the arm's winner trained with, as text."""
    values: dict[str, Value] = dict(_UNSET)
    if sweep := arm.sweep:
        values |= {**sweep.knowledge, **sweep.settings, **sweep.best}
    values |= {"method": arm.method, "preset": arm.preset}
    searched = arm.sweep.best if arm.sweep else {}
    values |= {key: value for key, value in arm.factors.items() if key not in searched}
    return {key: format_value(value) for key, value in values.items()}


def repeats(arm: ArmRecord, base: ArmRecord) -> bool:
    """Say whether an arm's factors have the very values of the base, and so its scores too."""
    if arm is base or not (arm.factors and arm.test_maps) or arm.test_maps != base.test_maps:
        return False
    own, of_base = settings_of(arm), settings_of(base)
    return all(own[key] == of_base.get(key) for key in ("method", "preset", *arm.factors))


def rows_of(group: ArmGroup) -> list[Row]:
    """Return the rows in the order of display. An arm that repeats its base replaces that."""
    rows = [Row(arm, is_base=not arm.factors) for arm in group.arms]
    for search in [row for row in rows if not settings_among(row.factors)]:
        twin = next((row for row in rows if _can_replace(row, search)), None)
        if twin and search in rows:
            rows[rows.index(twin)] = Row(twin.arm, search.is_base)
            rows.remove(search)
    return sorted(rows, key=lambda row: (row.position, group.names.method_position(row.arm.method)))


def _can_replace(row: Row, search: Row) -> bool:
    point = search.arm.point
    if row.arm.point == point:
        return bool(settings_among(row.factors)) and repeats(row.arm, search.arm)
    # A named point may spell out the values that the base has anyway.
    is_nameless = point is not None and not point.name
    return is_nameless and not row.factors and repeats(row.arm, search.arm)


def reference_of(row: Row, rows: Sequence[Row]) -> ArmRecord | None:
    """Return the arm that the row is compared with: its base, or else the first row.

    A named point is compared with the base, or the first point, at the same values of the factors.
    """
    if row.arm.point:
        peers = [other for other in rows if other.factors == row.factors]
        if any(other.is_base or not other.changes for other in rows):
            peers = [other for other in peers if other.is_base or not other.changes]
        return peers[0].arm if peers else None
    bases = [other.arm for other in rows if other.is_base]
    if not bases:
        return rows[0].arm
    setup = row.arm.method, row.arm.preset
    return next((base for base in bases if (base.method, base.preset) == setup), None)


def factor_values(group: ArmGroup, rows: Sequence[Row]) -> Mapping[str, list[Value]]:
    """Return the factors in display order, each with its values as the file lists them."""
    values: dict[str, dict[Value, None]] = {}
    for row in rows:
        for name, value in row.factors.items():
            values.setdefault(name, {})[value] = None
    return {name: list(values[name]) for name in sorted(values, key=group.names.setting_position)}


def point_name(row: Row) -> str:
    """Return the name of the row's point. The base needs none in the file."""
    return row.arm.point.name if row.arm.point and row.arm.point.name else "base"

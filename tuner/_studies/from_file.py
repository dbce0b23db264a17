"""Lists the points of a study file: each named point at each combination of the factors."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

from analysis.records import PointRecord
from search_spaces.errors import UserError
from search_spaces.settings import Value, format_value
from search_spaces.studies import Arm, settings_among
from tuner._requests import Request
from tuner._studies.factory import Point, PointFactory
from tuner._studies.file import NamedPoint, StudyFile

_Row = tuple[NamedPoint, PointRecord | None]
"""A named point and its row in the table. A file without `points` has only the base, with None."""


def points_of_file(factory: PointFactory, file: StudyFile, dataset: str) -> list[Point]:
    """Return the file's points. One that holds a winner comes after the one that searches it."""
    study = factory.request
    if study.methods:
        raise UserError(
            "--methods is for built-in studies. Vary `method` under factors or in points."
        )
    if study.flags.preset and "preset" in file.factors:
        raise UserError(f"{study.name} varies the preset. Leave out --preset.")
    factory.refuse_flags_for(set(file.factors))
    maker = _FilePoints(factory, file, dataset)
    points: list[Point] = []
    for values in itertools.product(*file.factors.values()):
        for named, row in maker.rows:
            try:
                points += maker.new_points(named, row, dict(zip(file.factors, values, strict=True)))
            except UserError as error:
                if named.name:
                    raise UserError(f"{study.name}, point {named.name!r}: {error}") from error
                raise
    return points


class _FilePoints:
    """Makes each point of one file on one dataset once."""

    def __init__(self, factory: PointFactory, file: StudyFile, dataset: str) -> None:
        self._factory, self._file, self._dataset = factory, file, dataset
        self._made: set[tuple[object, ...]] = set()
        self._searches: set[str] = set()
        self.rows = self._rows()

    def new_points(
        self, named: NamedPoint, row: PointRecord | None, combination: Mapping[str, Value]
    ) -> Iterator[Point]:
        """Yield the point at this combination of factors, after any new search that it needs."""
        request = self._base_request({**combination, **named.settings})
        method = request.method
        # A parameter of another method is not a factor for this one.
        kept = {*self._factory.accepted_keys(method), "method", "preset"}
        factors = {key: value for key, value in combination.items() if key in kept}
        changes = {key: value for key, value in _changes(named).items() if key in kept}
        arm = Arm(self._file.name, method, {**factors, **changes})
        identity = (row, method, request.preset, *arm.factors.items())
        if identity in self._made:
            return
        self._made.add(identity)

        # The base's winner says nothing about another method or preset.
        has_own_search = bool(named.grids or changes.keys() & {"method", "preset"})
        held = settings_among(factors if has_own_search else arm.factors)
        holds_a_winner = bool(held) and not named.tune
        search_row = row
        if holds_a_winner and has_own_search:
            search_arm = replace(arm, factors=changes)
        elif holds_a_winner:
            search_arm, search_row = replace(arm, factors={}), self.rows[0][1]
        else:
            search_arm = arm
        search = self._factory.point(search_arm, request, named.grids)
        command = search.request.command_line()
        if not holds_a_winner or command not in self._searches:
            self._searches.add(command)
            yield replace(search, row=search_row)
        if holds_a_winner:
            point = self._factory.point(replace(arm, holds=method), search.request, named.grids)
            yield replace(point, row=row)

    def _rows(self) -> list[_Row]:
        """Put the base first. It is added, without a name, unless a named point is the base."""
        file = self._file
        base = NamedPoint("", tune=file.tune)
        if not file.points:
            return [(base, None)]
        points = list(map(self._with_changes_only, file.points))
        has_base = "method" in file.base or "method" in file.factors
        if has_base and all(map(_changes, points)):
            points.insert(0, base)
        rows: list[_Row] = [
            (point, PointRecord(point.name, position, tuple(_changes(point)), point.ticks))
            for position, point in enumerate(points)
        ]
        return sorted(rows, key=lambda row: bool(_changes(row[0])))

    def _with_changes_only(self, point: NamedPoint) -> NamedPoint:
        """Drop the settings that repeat the base's, as the flags leave it."""
        flagged = {key.rpartition(".")[2] for key in self._factory.flag_keys}
        base = {key: value for key, value in self._file.base.items() if key not in flagged}
        if preset := self._factory.request.flags.preset:
            base["preset"] = preset
        changed = {key: value for key, value in point.settings.items() if base.get(key) != value}
        return replace(point, settings=changed)

    def _base_request(self, varied: Mapping[str, Value]) -> Request:
        """Join the base with the flags, which prevail, for the method and preset of one point."""
        file, study = self._file, self._factory.request
        overridden = {"method", "preset", *self._factory.flag_keys}
        settings = {key: value for key, value in file.base.items() if key not in overridden}
        grids = {key: grid for key, grid in file.grids.items() if key not in overridden}
        preset = varied.get("preset") or study.flags.preset or file.base.get("preset")
        request = replace(
            study.sweep(self._dataset, str(varied.get("method") or file.base["method"])),
            preset=str(preset) if preset else None,
            settings={**settings, **study.flags.settings},
            grid={**grids, **study.flags.grid},
        )
        if study.seeds is None and file.seeds:
            request = replace(request, seeds=file.seeds)
        if study.metric is None and file.metric:
            request = replace(request, metric=file.metric)
        return request


def _changes(point: NamedPoint) -> dict[str, Value]:
    """Return what the point sets, with each grid as text."""
    grids = {key: ",".join(map(format_value, grid)) for key, grid in point.grids.items()}
    return {**point.settings, **grids}

"""Turns a study's name or file into its sweeps, and checks all of them before any trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from search_spaces.errors import UserError, unknown_choice
from search_spaces.studies import PAPERS, SUMMARIES
from tuner._requests import StudyRequest
from tuner._studies.built_in import built_in_points
from tuner._studies.factory import Point, PointFactory
from tuner._studies.file import StudyFile, read_study_file
from tuner._studies.from_file import points_of_file
from tuner._sweeps.builder import SweepBuilder


@dataclass(frozen=True)
class Study:
    """A checked study. A point that has a base comes after the point that runs that base."""

    name: str
    datasets: tuple[str, ...]
    points: tuple[Point, ...]
    warnings: tuple[str, ...]
    file: StudyFile | None = None


def build_study(request: StudyRequest, builder: SweepBuilder) -> Study:
    if not request.datasets:
        raise UserError("name at least one dataset, such as digits.")
    if unknown := request.data.keys() - set(request.datasets):
        name = min(unknown)
        raise UserError(f"--data {name}=…: {unknown_choice('dataset', name, request.datasets)}")
    factory = PointFactory(request, builder)
    name, file = request.name, None
    path = Path(name).expanduser()
    if name in SUMMARIES:
        points = [
            point for dataset in request.datasets for point in built_in_points(factory, dataset)
        ]
    elif path.is_file() or path.suffix.lower() in (".yaml", ".yml"):
        file = read_study_file(path, request.flags.plugins)
        name = file.name
        if name in SUMMARIES:
            raise UserError(f"{path}: {name} is a built-in study. Give yours another `name:`.")
        points = [
            point for each in request.datasets for point in points_of_file(factory, file, each)
        ]
    else:
        raise UserError(f"{unknown_choice('study', name, SUMMARIES)} Or name a YAML file.")
    factory.check_every_flag_was_used()
    _check_something_runs(name, points)
    warnings = factory.warnings + [
        f"{point.arm.study} leaves out {point.arm.method} on {point.request.dataset}: "
        f"{point.skipped}"
        for point in points
        if point.skipped
    ]
    return Study(name, request.datasets, tuple(points), tuple(dict.fromkeys(warnings)), file)


def _check_something_runs(name: str, points: Sequence[Point]) -> None:
    """Refuse a study that would skip everything, or a single ablation that would vary nothing."""
    varied = [point for point in points if point.arm.factors]
    essential = varied if varied and name not in PAPERS else points
    if all(point.skipped for point in essential):
        raise UserError(next(point.skipped for point in points if point.skipped))

"""What a study will cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tuner._driver.cautions import cautions_before
from tuner._driver.outlook import Cost, cost_of
from tuner._driver.setting_up import Bench
from tuner._planning.forecast import (
    Course,
    another_peaks_early,
    course_of,
    leader_holds,
    likeliest,
    newcomer_peaks_early,
    newcomer_peaks_late,
)
from tuner._planning.plan import Guess
from tuner._studies.layout import Layout, Point

# For plain sweeps, and for those that vary one. In the longest future their winners differ.
_GUESSES = (
    (leader_holds, leader_holds),
    (newcomer_peaks_early, another_peaks_early),
    (newcomer_peaks_late, newcomer_peaks_late),
)


@dataclass(frozen=True)
class PartOutlook:
    study: str
    dataset: str
    sweeps: int
    epochs_range: tuple[int, int]
    """New epochs, apart from those of the parts before it."""


@dataclass(frozen=True)
class StudyOutlook(Cost):
    name: str
    parts: tuple[PartOutlook, ...]


def likeliest_courses(layout: Layout) -> list[Course]:
    return distinct(_future(layout.points, likeliest, likeliest))


def _future(points: Sequence[Point], plain: Guess, varied: Guess) -> dict[Point, Course]:
    by_sweep: dict[str, Course] = {}
    courses = {}
    for point in points:
        sweep = point.held_at(by_sweep[point.base.id].plan) if point.base else point.sweep
        if sweep:
            if sweep.id not in by_sweep:
                guess = varied if point.request.variant else plain
                by_sweep[sweep.id] = course_of(sweep.planner, guess)
            courses[point] = by_sweep[sweep.id]
    return courses


def distinct(future: Mapping[Point, Course]) -> list[Course]:
    return list({id(course): course for course in future.values()}.values())


def outlook_of_study(layout: Layout, bench: Bench) -> StudyOutlook:
    futures = [_future(layout.points, *guesses) for guesses in _GUESSES]
    parts: dict[tuple[str, str], list[Point]] = {}
    for point in futures[0]:
        parts.setdefault((point.arm.study, point.request.dataset), []).append(point)
    outlooks = []
    planned: list[set[str]] = [set() for _ in futures]
    for (study, dataset), points in parts.items():
        counts = []
        for future, keys in zip(futures, planned, strict=True):
            before = len(keys)
            keys.update(*(future[point].new for point in points))
            counts.append(len(keys) - before)
        outlooks.append(PartOutlook(study, dataset, len(points), (min(counts), max(counts))))
    cautions = [
        f"{point.request.dataset}: {caution}"
        for point, course in futures[0].items()
        if point.sweep
        for caution in cautions_before(point.sweep, course.plan, in_study=True)
    ]
    cautions = list(dict.fromkeys([*layout.warnings, *cautions]))
    cost = cost_of(bench, [distinct(future) for future in futures], cautions)
    return StudyOutlook(**vars(cost), name=layout.name, parts=tuple(outlooks))

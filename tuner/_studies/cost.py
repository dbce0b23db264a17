"""Estimates the epochs and the disk that a study needs, in all and for each of its parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tuner._planning.forecast import (
    Forecast,
    first_unfinished_peaks_early,
    first_unfinished_peaks_late,
    last_unfinished_peaks_early,
    leader_wins,
    likeliest_winner,
    make_forecast,
)
from tuner._planning.plan import Guess
from tuner._studies.factory import Point
from tuner._studies.points import Study
from tuner._sweeps.builder import SweepBuilder
from tuner._sweeps.cost import CostEstimate, estimate_cost
from tuner._sweeps.warnings import warnings_before_training

_GUESSES = (
    (leader_wins, leader_wins),
    (last_unfinished_peaks_early, first_unfinished_peaks_early),
    (first_unfinished_peaks_late, first_unfinished_peaks_late),
)
"""Pairs of guesses, for plain sweeps and for their variants. Different winners cost the most."""


@dataclass(frozen=True)
class StudyPartEstimate:
    """The sweeps of one experiment on one dataset."""

    study: str
    dataset: str
    sweeps: int
    epochs_range: tuple[int, int]
    """The fewest and the most new epochs, not counting those that earlier parts train."""


@dataclass(frozen=True)
class StudyEstimate(CostEstimate):
    """The result of `tuner study --dry-run`."""

    name: str
    parts: tuple[StudyPartEstimate, ...]


def estimate_study(builder: SweepBuilder, study: Study) -> StudyEstimate:
    scenarios = [_forecast_points(builder, study, *guesses) for guesses in _GUESSES]
    warnings = list(study.warnings)
    for point, forecast in scenarios[0].items():
        if point.sweep:
            found = warnings_before_training(builder, point.sweep, forecast.plan, in_study=True)
            warnings += [f"{point.request.dataset}: {warning}" for warning in found]
    distinct = [_distinct(scenario) for scenario in scenarios]
    cost = estimate_cost(builder.context, distinct, list(dict.fromkeys(warnings)))
    return StudyEstimate(**vars(cost), name=study.name, parts=_estimate_parts(scenarios))


def likeliest_forecasts(builder: SweepBuilder, study: Study) -> list[Forecast]:
    """Return one forecast for each of the study's distinct sweeps."""
    return _distinct(_forecast_points(builder, study, likeliest_winner, likeliest_winner))


def _forecast_points(
    builder: SweepBuilder, study: Study, plain_guess: Guess, variant_guess: Guess
) -> dict[Point, Forecast]:
    by_sweep: dict[str, Forecast] = {}
    by_point = {}
    for point in study.points:
        sweep = point.sweep
        if point.base:
            sweep = point.sweep_from_winner(builder, by_sweep[point.base.id].plan)
        if sweep is None:
            continue
        if sweep.id not in by_sweep:
            guess = variant_guess if point.request.variant else plain_guess
            by_sweep[sweep.id] = make_forecast(sweep.planner, guess)
        by_point[point] = by_sweep[sweep.id]
    return by_point


def _distinct(scenario: Mapping[Point, Forecast]) -> list[Forecast]:
    return list({id(forecast): forecast for forecast in scenario.values()}.values())


def _estimate_parts(scenarios: Sequence[Mapping[Point, Forecast]]) -> tuple[StudyPartEstimate, ...]:
    parts: dict[tuple[str, str], list[Point]] = {}
    for point in scenarios[0]:
        parts.setdefault((point.arm.study, point.request.dataset), []).append(point)
    estimates = []
    keys_so_far: list[set[str]] = [set() for _ in scenarios]
    for (name, dataset), points in parts.items():
        counts = []
        for scenario, keys in zip(scenarios, keys_so_far, strict=True):
            before = len(keys)
            keys.update(*(scenario[point].new for point in points))
            counts.append(len(keys) - before)
        estimates.append(StudyPartEstimate(name, dataset, len(points), (min(counts), max(counts))))
    return tuple(estimates)

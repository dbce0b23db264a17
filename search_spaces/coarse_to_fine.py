"""Splits a large stage in two for `--search fast`: a coarse grid, then its winner's neighbours."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from search_spaces.settings import Value
from search_spaces.stages import Grids, Stage, is_numeric, mid_grid

_VALUES = 3
"""How many of a parameter's values each of the two stages tries."""


def coarse_to_fine(stages: Iterable[Stage], before_tuning: Mapping[str, Value]) -> Iterator[Stage]:
    """Yield the stages, with two in place of each that crosses grids and has many candidates."""
    for stage in stages:
        coarse = {name: _coarse(grid, before_tuning[name]) for name, grid in stage.grids.items()}
        saves_trials = 2 * math.prod(map(len, coarse.values())) < stage.size
        if len(stage.grids) > 1 and saves_trials:
            yield replace(stage, grids=coarse)
            yield replace(stage, refined_size=math.prod(map(_fine_count, stage.grids.values())))
        else:
            yield stage


def near_winner(grids: Grids, winner: Mapping[str, Value]) -> Grids:
    """Return the values that the fine stage tries, which include the coarse stage's winner."""
    return {name: _fine(grid, winner[name]) for name, grid in grids.items()}


def _is_thinned(grid: Sequence[Value]) -> bool:
    return is_numeric(grid) and len(grid) > _VALUES


def _coarse(grid: tuple[Value, ...], before_tuning: Value) -> tuple[Value, ...]:
    """Keep a low value, a high one, and the one that the earlier stages have trained with."""
    if not _is_thinned(grid):
        return grid
    ordered = sorted(grid)
    margin = len(ordered) // 6
    ends = {ordered[margin], ordered[-1 - margin]}
    return tuple(sorted({*ends, mid_grid(grid) if before_tuning in ends else before_tuning}))


def _fine_count(grid: Sequence[Value]) -> int:
    return _VALUES if _is_thinned(grid) else 1


def _fine(grid: tuple[Value, ...], winner: Value) -> tuple[Value, ...]:
    if not _is_thinned(grid):
        return (winner,)
    ordered = sorted(grid)
    centre, step = ordered.index(winner), max(1, len(ordered) // 8)
    positions = range(centre % step, len(ordered), step)
    nearest = sorted(positions, key=lambda position: abs(position - centre))[:_VALUES]
    return tuple(ordered[position] for position in sorted(nearest))

"""A search space is a list of stages, each a few named grids."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from search_spaces.settings import Value

Grids = Mapping[str, tuple[Value, ...]]
_BENCHMARKS = ("voc", "coco", "nus", "cub")


@dataclass(frozen=True)
class Scope:
    """What a method's grids depend on."""

    dataset: str
    preset: str
    released: bool = True
    """The heads start as in the first release, for which its grids were chosen."""


@dataclass(frozen=True)
class Stage:
    grids: Grids
    warmup: bool = False
    """Train the method's warm-up alone. The last such stage's winner gives e_w."""

    @property
    def name(self) -> str:
        return " × ".join(self.grids) or "defaults"

    def candidates(self) -> list[dict[str, Value]]:
        """Every combination, in grid order."""
        combinations = itertools.product(*self.grids.values())
        return [dict(zip(self.grids, values, strict=True)) for values in combinations]


@dataclass(frozen=True)
class SearchSpace:
    stages: tuple[Stage, ...] = ()
    published: Mapping[str, Value] | None = None
    """The paper's winner on this dataset, if it has one."""
    warmup_epochs: int | None = None
    """A warm-up of a set length, in place of one that ends at its best epoch."""

    @property
    def grids(self) -> Grids:
        return {name: grid for stage in self.stages for name, grid in stage.grids.items()}


def is_built_in(dataset: str) -> bool:
    return dataset in (*_BENCHMARKS, "digits")


def published_on(dataset: str, table: Mapping[str, Sequence[Value]]) -> dict[str, Value] | None:
    """One dataset's column of a table whose rows run VOC, COCO, NUS, CUB."""
    if dataset not in _BENCHMARKS:
        return None
    return {name: row[_BENCHMARKS.index(dataset)] for name, row in table.items()}


def no_parameters(scope: Scope) -> SearchSpace:
    return SearchSpace(published={})


def is_numeric(grid: Sequence[Value]) -> bool:
    return not any(isinstance(value, str) for value in grid)


def mid_grid(grid: Sequence[Value]) -> Value:
    """The middle candidate, or the lower of two."""
    ordered = sorted(grid) if is_numeric(grid) else grid
    return ordered[(len(grid) - 1) // 2]


def standing_value(grid: Sequence[Value], own_grid: Sequence[Value] | None) -> Value:
    """Where a parameter stands until its stage: the candidate nearest its own grid's middle.

    The middle of the user's grid would move as that grid grows, and every earlier stage would
    then train again.
    """
    middle = mid_grid(own_grid or grid)
    if isinstance(middle, str) or not is_numeric(grid):
        return middle if middle in grid else mid_grid(grid)
    scale = math.log if min(float(value) for value in (*grid, middle)) > 0 else float
    return min(sorted(grid), key=lambda value: abs(scale(float(value)) - scale(middle)))

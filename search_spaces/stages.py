"""The types that describe a search space.

A search space is a list of stages, which run in order. Each stage tries every combination of a few
named grids, and the later stages keep the values that won.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from search_spaces.settings import Value

Grids = Mapping[str, tuple[Value, ...]]
"""The values to try, by the name of the setting."""
_BENCHMARKS = ("voc", "coco", "nus", "cub")


@dataclass(frozen=True)
class Scope:
    """The facts about a sweep from which a method chooses its grids."""

    dataset: str
    preset: str
    first_release_grids: bool = True
    """Whether `head_init` is `torch`, which uses the grids of the first release."""


@dataclass(frozen=True)
class Stage:
    """One step of a search, which tries every combination of the values in its grids."""

    grids: Grids
    warmup: bool = False
    """Whether only the method's warm-up is trained in this stage.

    The best epoch of the last such stage's winner becomes the default of `warmup_epochs`.
    """
    refined_size: int | None = None
    """If set, it tries only this many combinations, around the previous stage's winner."""

    @property
    def size(self) -> int:
        """The number of combinations that it tries."""
        return self.refined_size or math.prod(map(len, self.grids.values()))

    @property
    def name(self) -> str:
        name = " × ".join(self.grids) or "defaults"
        return f"{name}, refined" if self.refined_size else name

    def candidates(self) -> list[dict[str, Value]]:
        """Return every combination of the grids' values. The last grid varies fastest."""
        combinations = itertools.product(*self.grids.values())
        return [dict(zip(self.grids, values, strict=True)) for values in combinations]


@dataclass(frozen=True)
class SearchSpace:
    """The stages that one method searches by default."""

    stages: tuple[Stage, ...] = ()
    published: Mapping[str, Value] | None = None
    """The values that the method's paper chose for this dataset, if it gives any."""
    warmup_epochs: int | None = None
    """A fixed length for the warm-up. If None, the warm-up ends at its best epoch."""

    @property
    def grids(self) -> Grids:
        """The grids of all stages together."""
        return {name: grid for stage in self.stages for name, grid in stage.grids.items()}


def is_built_in(dataset: str) -> bool:
    """Say whether this is a built-in dataset, rather than one of the user's own."""
    return dataset in (*_BENCHMARKS, "digits")


def published_on(dataset: str, table: Mapping[str, Sequence[Value]]) -> dict[str, Value] | None:
    """Pick one dataset's values from a table whose rows list VOC, COCO, NUS and CUB, in that order.

    Return None for any other dataset.
    """
    if dataset not in _BENCHMARKS:
        return None
    return {name: row[_BENCHMARKS.index(dataset)] for name, row in table.items()}


def no_parameters(scope: Scope) -> SearchSpace:
    """Return the search space of a method that has nothing to search."""
    return SearchSpace(published={})


def is_numeric(grid: Sequence[Value]) -> bool:
    return not any(isinstance(value, str | bool) for value in grid)


def mid_grid(grid: Sequence[Value]) -> Value:
    """Return the grid's middle value, or the lower one if there are two."""
    ordered = sorted(grid) if is_numeric(grid) else grid
    return ordered[(len(grid) - 1) // 2]


def value_before_tuning(grid: Sequence[Value], own_grid: Sequence[Value] | None) -> Value:
    """Return the value that a parameter keeps until the stage that tunes it.

    This is the value in `grid` that is nearest to the middle of `own_grid`, the method's default
    grid. The middle of `grid` itself would move whenever the user extends it, and every earlier
    stage would then have to be trained again.
    """
    middle = mid_grid(own_grid or grid)
    if isinstance(middle, str) or not is_numeric(grid):
        return middle if middle in grid else mid_grid(grid)
    all_positive = all(float(value) > 0 for value in (*grid, middle))
    scale = math.log if all_positive else float
    return min(sorted(grid), key=lambda value: abs(scale(float(value)) - scale(middle)))

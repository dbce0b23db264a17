"""Limits the size of a search, and checks every combination of settings that it may reach."""

import math
from collections.abc import Callable, Iterable, Mapping

from search_spaces.errors import UserError
from search_spaces.settings import SHARED, WARMUP_EPOCHS, Value, assignments
from search_spaces.stages import Grids, Stage
from tuner._requests import MAX_CONFIGURATIONS

_OPTIMISER_NUMBERS = ("lr", "weight_decay", "ema")
"""Like a loss's parameters, these may take any value in their range, whatever else is set."""


def combination_count(grids: Grids) -> int:
    """Return the number of combinations of the grids' values, without listing them."""
    return math.prod(map(len, grids.values()))


def configuration_count(stages: Iterable[Stage]) -> int:
    return sum(stage.size for stage in stages)


def check_size(stages: tuple[Stage, ...]) -> None:
    """Refuse a staged search that has too many configurations to plan."""
    count = configuration_count(stages)
    if count > MAX_CONFIGURATIONS:
        largest = max((stage.grids for stage in stages), key=combination_count)
        raise UserError(
            f"the grids make {count:,} configurations ({_sizes(largest)}), and a sweep's limit is "
            f"{MAX_CONFIGURATIONS:,}. Give --grid fewer values, or sample from their ranges with "
            "--search optuna --trials N."
        )


def combinations_to_check(grids: Grids) -> list[dict[str, Value]]:
    """Return every combination of the searched settings that can rule each other out.

    Grids of different stages are combined too, since any candidate may win an earlier stage.
    """
    dependent = {
        name: grid
        for name, grid in grids.items()
        if name == WARMUP_EPOCHS.name or (name in SHARED and name not in _OPTIMISER_NUMBERS)
    }
    count = combination_count(dependent)
    if count > MAX_CONFIGURATIONS:
        raise UserError(
            f"the grids make {count:,} combinations of settings ({_sizes(dependent)}), and the "
            f"limit is {MAX_CONFIGURATIONS:,}. Give --grid fewer values."
        )
    return Stage(dependent).candidates()


def check_each_combination(grids: Grids, check: Callable[[Mapping[str, Value]], object]) -> None:
    """Call `check` on each combination. If it raises a `UserError`, name the values at fault."""
    passed = []
    failed = []
    for combination in combinations_to_check(grids):
        try:
            check(combination)
        except UserError as error:
            failed.append((combination, error))
        else:
            passed.append(combination)
        if passed and failed:
            break
    if not failed:
        return
    combination, cause = failed[0]
    if not passed:  # No choice among the grids' values helps, so they are not the cause.
        raise cause
    # The type is kept, because a built-in study skips a method that is unsuitable.
    raise type(cause)(f"the grid reaches {assignments(combination)}, which cannot run: {cause}")


def _sizes(grids: Grids) -> str:
    """Return text such as `100 of eta × 20 of phi`."""
    return " × ".join(f"{len(grid):,} of {name}" for name, grid in grids.items())

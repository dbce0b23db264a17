"""Orders the stages of a search, from the method's own stages and the user's flags."""

from collections.abc import Iterable, Mapping

from search_spaces.settings import Value
from search_spaces.stages import Grids, SearchSpace, Stage
from trainables.methods.interface import Method


def lay_out_stages(
    method: Method, space: SearchSpace, fixed: Mapping[str, Value], grids: Grids
) -> tuple[Stage, ...]:
    """Apply `--set` and `--grid` to the method's stages, and put those of the warm-up first."""
    stages = []
    for stage in space.stages:
        searched = (key for key in stage.grids if key not in fixed)
        own_grids = {key: grids.get(key, stage.grids[key]) for key in searched}
        stages.append(Stage(own_grids, stage.warmup))

    # A grid that the search space lacks gets a stage of its own. It comes first, unless its
    # parameter is read only after the warm-up.
    after_warmup = _parameters_after_warmup(method)
    first_grids, warmup_length_grid, last_grids = {}, {}, {}
    for key, grid in grids.items():
        if key in space.grids:
            continue
        if key == "warmup_epochs":
            warmup_length_grid[key] = grid
        elif key in after_warmup:
            last_grids[key] = grid
        else:
            first_grids[key] = grid
    first_stage = Stage(first_grids, warmup=method.warmup is not None)
    stages = [Stage(warmup_length_grid), first_stage, *stages, Stage(last_grids)]

    warmup_stages = [stage for stage in stages if stage.grids and stage.warmup]
    later_stages = [stage for stage in stages if stage.grids and not stage.warmup]
    length_is_known = warmup_length_grid or space.warmup_epochs or "warmup_epochs" in fixed
    if method.warmup and not warmup_stages and not length_is_known:
        # The warm-up has nothing to search, but it must run to find its best epoch.
        warmup_stages = [Stage({}, warmup=True)]
    return (*warmup_stages, *(later_stages or [Stage({})]))


def keep_the_warmup(method: Method, stages: Iterable[Stage]) -> bool:
    """Say whether the method has a warm-up, which is the same whichever trials win these stages."""
    after_warmup = _parameters_after_warmup(method)
    return bool(method.warmup) and all(
        not stage.warmup and stage.grids.keys() <= after_warmup for stage in stages
    )


def _parameters_after_warmup(method: Method) -> set[str]:
    return parameter_names(method) - parameter_names(method.warmup or method) - {"warmup_epochs"}


def parameter_names(method: Method) -> set[str]:
    return {parameter.name for parameter in method.parameters}

"""The grids of VLPL and GPR. Their authors' thresholds are for CLIP, so ours are searched."""

from search_spaces.baselines import alpha_grid, gr_stage
from search_spaces.stages import Scope, SearchSpace, Stage, published_on

_THETA = (0.01, 0.03, 0.1, 0.3, 0.5, 0.9)
_VLPL_WINNERS = {"alpha": (0.2, 0.1, 0.1, 0.01), "theta": (0.3, 0.3, 0.3, 0.3)}
_GPR_WINNERS = {
    "w_end": (2.0, 10.0, 10.0, 10.0),
    "b_end": (-2.0, -8.0, -8.0, -8.0),
    "q3": (1.0, 1.0, 1.0, 1.5),
    "weight_low": (0.4, 0.5, 0.5, 0.2),
    "weight_high": (0.7, 0.7, 0.7, 0.8),
    "omega": (0.05, 0.001, 0.001, 0.01),
    "tau": (0.01, 0.01, 0.01, 0.1),
    "eta": (0.0, 0.3, 0.3, 0.005),
    "theta": (0.5, 0.5, 0.6, 0.005),
    "top_k": (3, 3, 3, 32),
    "r": (0.2, 0.3, 0.2, 0.2),
}


def vlpl_space(scope: Scope) -> SearchSpace:
    stages = Stage({"theta": _THETA}), Stage(alpha_grid(scope))
    return SearchSpace(stages, published_on(scope.dataset, _VLPL_WINNERS))


def gpr_space(scope: Scope) -> SearchSpace:
    # r = 0 is what the authors' code does, whatever its setting.
    stages = Stage({"theta": _THETA, "r": (0.0, 0.3)}), gr_stage(scope)
    return SearchSpace(stages, published_on(scope.dataset, _GPR_WINNERS))

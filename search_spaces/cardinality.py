"""The staged search of Gharib, Murena and Klami (2025), Appendix C.4 and Table 4."""

from collections.abc import Callable
from dataclasses import replace

from search_spaces.baselines import BETA, apl_warmup_epochs
from search_spaces.stages import Grids, Scope, SearchSpace, Stage, is_built_in, published_on

LAMBDA = (0.01, 0.1, 0.15, 0.2, 0.3, 0.35)
# With few classes, the best weight of unknown labels lies far past the paper's candidates.
WIDE_LAMBDA = (0.001, 0.01, 0.1, 0.3, 1.0, 3.0)
FAIR_START_LAMBDA = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
A = (1.0, 2.0, 3.0, 4.0)
ETA = (0.1, 0.2, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55)
# The paper prints six values but says 8×8, and its winners include the last two.
PHI = (0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65)

# The published candidates hold for the paper's recipe and datasets alone.
WIDE_GAMMA = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
_CUB_GAMMA = (5e-6, 6e-6, 7e-6, 8e-6, 9e-6)
PUBLISHED_GAMMA: dict[str, Grids] = {
    "cs_cd": {
        **dict.fromkeys(("voc", "coco"), (6e-5, 7e-5, 8e-5, 9e-5, 1e-4)),
        "nus": (2e-3, 3e-3, 4e-3, 5e-3),
        "cub": _CUB_GAMMA,
    },
    "cs_ic": {
        **dict.fromkeys(("voc", "coco", "nus"), (5e-3, 6e-3, 7e-3, 8e-3, 9e-3)),
        "cub": _CUB_GAMMA,
    },
}

_CS_WINNERS = {"lambda": (0.35, 0.15, 0.1, 0.01)}
_FORK_WINNERS = {**_CS_WINNERS, "warmup_epochs": (6, 6, 5, 5), "a": (2.0, 3.0, 2.0, 2.0)}
_COUNT_WINNERS = {
    "cs_cd": {
        "gamma": (1e-4, 8e-5, 4e-3, 6e-6),
        "eta": (0.5, 0.1, 0.5, 0.55),
        "phi": (0.65, 0.55, 0.35, 0.35),
    },
    "cs_ic": {
        "gamma": (9e-3, 6e-3, 7e-3, 8e-6),
        "eta": (0.3, 0.5, 0.55, 0.4),
        "phi": (0.6, 0.6, 0.3, 0.55),
    },
}


def _lambda(scope: Scope) -> Grids:
    if not scope.released:
        return {"lambda": FAIR_START_LAMBDA}
    return {"lambda": LAMBDA if is_built_in(scope.dataset) else WIDE_LAMBDA}


def cs_space(scope: Scope) -> SearchSpace:
    return SearchSpace((Stage(_lambda(scope)),), published_on(scope.dataset, _CS_WINNERS))


def two_phase_space(method: str, scope: Scope) -> SearchSpace:
    gamma = (
        PUBLISHED_GAMMA[method].get(scope.dataset, WIDE_GAMMA)
        if scope.preset == "paper"
        else WIDE_GAMMA
    )
    return SearchSpace(
        (Stage(_lambda(scope), warmup=True), *_count_stages({"gamma": gamma})),
        published_on(scope.dataset, {**_FORK_WINNERS, **_COUNT_WINNERS[method]}),
    )


def _count_stages(gamma: Grids) -> tuple[Stage, ...]:
    return Stage({"a": A}), Stage({"eta": ETA, "phi": PHI}), Stage(gamma)


def cs_apl_space(scope: Scope) -> SearchSpace:
    stages = Stage(_lambda(scope), warmup=True), Stage({"beta": BETA})
    return SearchSpace(stages, warmup_epochs=apl_warmup_epochs(scope.dataset))


def cs_role_space(scope: Scope) -> SearchSpace:
    return SearchSpace((Stage(_lambda(scope)),))


def combination_space(base: Callable[[Scope], SearchSpace], scope: Scope) -> SearchSpace:
    """The base method's stages, of which the first is the warm-up's, then the count term's."""
    space = base(scope)
    first, *rest = space.stages
    stages = replace(first, warmup=True), *rest, *_count_stages({"gamma": WIDE_GAMMA})
    return replace(space, stages=stages)

"""The baselines' grids and their authors' winners. All use the preset's lr and batch size."""

from search_spaces.stages import Grids, SearchSpace, Stage, is_built_in, published_on

# Zhou et al. (2022) publish winners and no grid; these grids are ours, and hold the winners.
ALPHA = (0.01, 0.02, 0.05, 0.1, 0.2)
WIDE_ALPHA = (0.01, 0.03, 0.1, 0.3, 1.0)
BETA = (0.02, 0.2, 0.4, 0.9)
_EM = {"alpha": (0.2, 0.1, 0.1, 0.01)}
_APL = {"beta": (0.02, 0.9, 0.2, 0.4)}
_APL_WARMUP_EPOCHS = {"nus": 4, "cub": 3}

_DELTA = (0.1, 0.2, 0.3, 0.4, 0.5)
_BEST_DELTA = {
    "ll_r": (0.2, 0.4, 0.4, 0.4),
    "ll_ct": (0.2, 0.2, 0.2, 0.4),
    "ll_cp": (0.1, 0.2, 0.2, 0.2),
    "ll_r_boostlu": (0.5, 0.5, 0.5, 0.5),
}


def _alpha(dataset: str) -> Grids:
    return {"alpha": ALPHA if is_built_in(dataset) else WIDE_ALPHA}


def em_space(dataset: str, preset: str) -> SearchSpace:
    return SearchSpace((Stage(_alpha(dataset)),), published_on(dataset, _EM))


def apl_warmup_epochs(dataset: str) -> int:
    return _APL_WARMUP_EPOCHS.get(dataset, 5)


def em_apl_space(dataset: str, preset: str) -> SearchSpace:
    stages = Stage(_alpha(dataset), warmup=True), Stage({"beta": BETA})
    return SearchSpace(stages, published_on(dataset, _EM | _APL), apl_warmup_epochs(dataset))


def large_loss_space(method: str, dataset: str, preset: str) -> SearchSpace:
    winner = published_on(dataset, {"delta": _BEST_DELTA[method]})
    return SearchSpace((Stage({"delta": _DELTA}),), winner)


def gr_space(dataset: str, preset: str) -> SearchSpace:
    # The grid is ours: the authors' code holds one set of values, for VOC.
    stage = Stage({"w_end": (2.0, 5.0, 10.0), "b_end": (-2.0, -5.0, -8.0), "q3": (1.0, 1.5)})
    winner = {"w_end": 2.0, "b_end": -2.0, "q3": 1.0}
    return SearchSpace((stage,), winner if dataset == "voc" else None)


def plc_space(dataset: str, preset: str) -> SearchSpace:
    # The grid is ours: the authors use 0.6 throughout.
    winner = published_on(dataset, {"tau": (0.6, 0.6, 0.6, 0.6)})
    return SearchSpace((Stage({"tau": (0.6, 0.7, 0.8, 0.9)}),), winner)

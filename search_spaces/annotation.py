"""The annotation-cost paper's measurements, its recipe and its grid."""

from search_spaces.settings import Value
from search_spaces.stages import Scope, SearchSpace, Stage

SOURCE = "On the Cost-Effectiveness of Partially-Annotating Methods for Multi-Label Learning"

EQUAL_COST = {"lpa-1": 0.2, "lpa-2": 0.42, "lpa-3": 0.55}
"""The share of the images that can be labelled fully for the cost of each mode on all of them."""
LPA_NOISE = {"lpa-1": 0.0207, "lpa-2": 0.0263, "lpa-3": 0.0428, "random": 0.0428}
"""The paper timed no random mode, and finds LPA-III the nearest to it."""
IPA_PRECISION, IPA_RECALL = 0.9311, 0.8655

# The paper is silent on the epochs and the weight decay, which are those of CAP (Xie et al. 2024).
RECIPE: dict[str, Value] = {
    "epochs": 40,
    "lr": 1e-4,
    "batch_size": 64,
    "weight_decay": 1e-4,
    "schedule": "one-cycle",
    "augmentation": "strong",
    "ema": 0.9997,
}
SHORT_RECIPE: dict[str, Value] = {"ema": "auto", "epoch_size": "all"}
"""In a short run, a fraction of the images would lose for want of steps, not of labels."""

# The paper's warm-ups, and the same shares of 10 epochs.
_WARMUP_EPOCHS = {"lpa_pl": (7, 2), "ipa_pl": (12, 3)}
# The paper does not give its threshold.
_TAU = (0.5, 0.6, 0.7, 0.8, 0.9)


def lpa_pl_space(scope: Scope) -> SearchSpace:
    return SearchSpace(
        (Stage({"tau": _TAU}),), None, _WARMUP_EPOCHS["lpa_pl"][scope.preset != "paper"]
    )


def ipa_pl_space(scope: Scope) -> SearchSpace:
    return SearchSpace((), {}, _WARMUP_EPOCHS["ipa_pl"][scope.preset != "paper"])

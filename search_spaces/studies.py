"""The built-in studies, and the sweeps of those of Gharib, Murena and Klami (2025)."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from search_spaces.settings import Value

_OF_CARDINALITY = {
    "comparison": "every method of the paper's Table 1, with its chosen parameters",
    "single_validation": "selection on single-positive validation, beside full",
    "outputs": "the outputs of an, em and cs on unobserved labels",
    "estimator": "estimated against true cardinality",
    "noisy_oracle": "mAP against the quality of the cardinality estimates",
    "sample_size": "mAP against the number of images whose labels were counted",
    "k_max": "cs with 0.5 to 2.5 times the true k_max",
    "m": "cs_ic with other windows M",
}
_OF_ANNOTATION = {
    "annotation_cost": "one label on every image against all labels on some, at equal cost",
    "annotation_baselines": "ipa_pl against the best single-positive methods",
    "annotation_noise": "the same question with the mistakes that people make",
    "cooccurrence": "how well each kind of labels teaches which classes come together",
}
SUMMARIES = {
    **_OF_CARDINALITY,
    "cardinality_paper": "the eight above",
    **_OF_ANNOTATION,
    "annotation_paper": "the four above",
}
PAPERS = {"cardinality_paper": tuple(_OF_CARDINALITY), "annotation_paper": tuple(_OF_ANNOTATION)}
PARTS = (*_OF_CARDINALITY, *_OF_ANNOTATION)
TABLE_1 = ("full", "an", "role", "em_apl", "ll_r_boostlu", "gr", "cs", "cs_cd", "cs_ic")
ON_FEATURES = {"ll_r_boostlu": "ll_r"}
"""What stands in for a method that needs a spatial map."""

# The paper prints none of these three grids. σ is in standard deviations of the true counts, which
# spreads the correlations from 1 to 0.2 on any dataset.
_SIGMAS = (0, 0.25, 0.5, 0.75, 1, 1.5, 2.5, 5)
_SAMPLE_SIZES = (10, 25, 50, 100, 250, 500, 1000)
_K_MAX_FACTORS = (0.5, 0.75, 1, 1.5, 2, 2.5)
_WINDOWS = (1.0, 2.0, 3.0, 4.0, "k_max")


@dataclass(frozen=True)
class Arm:
    """One sweep of a study."""

    study: str
    method: str
    factors: Mapping[str, Value] = field(default_factory=dict)
    holds: str | None = None
    """The method whose winning parameters it takes, in place of a search."""


def settings_among(factors: Mapping[str, Value]) -> dict[str, Value]:
    return {key: value for key, value in factors.items() if key not in ("method", "preset")}


@dataclass(frozen=True)
class Counts:
    """Of the labels on the train images."""

    images: int
    mean: float
    std: float
    most: int


def arms_of(study: str, methods: Sequence[str], counts: Callable[[], Counts]) -> list[Arm]:
    def plain(*names: str) -> list[Arm]:
        return [Arm(study, name) for name in names]

    def points(method: str, holds: str, factor: str, values: Iterable[Value]) -> list[Arm]:
        return [Arm(study, method, {factor: value}, holds) for value in dict.fromkeys(values)]

    match study:
        case "comparison":
            return plain(*methods)
        case "single_validation":
            return plain(*methods) + [Arm(study, m, {"validation": "single"}) for m in methods]
        case "outputs":
            return plain("an", "em", "cs")
        case "estimator":
            return plain("cs_cd")
        case "noisy_oracle":
            sigmas = (float(f"{multiple * counts().std:.2g}") for multiple in _SIGMAS)
            return plain("cs_cd", "cs", "full") + points("cs_oracle", "cs_cd", "sigma", sigmas)
        case "sample_size":
            sizes = (min(size, counts().images) for size in _SAMPLE_SIZES)
            return plain("cs_cd", "cs") + points("cs_cd", "cs_cd", "count_sample", sizes)
        case "k_max":
            least = math.ceil(counts().mean)
            guesses = (max(least, round(factor * counts().most)) for factor in _K_MAX_FACTORS)
            return plain("cs") + points("cs", "cs", "k_max", guesses)
        case "m":
            return plain("cs_ic") + points("cs_ic", "cs_ic", "m", _WINDOWS)
    raise KeyError(study)

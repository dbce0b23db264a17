"""The names of the built-in studies. `search_spaces.papers` lists the sweeps that each one runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from search_spaces.settings import Value

_CARDINALITY_STUDIES = {
    "comparison": "every method in the cardinality paper's Table 1, with its best parameters",
    "single_validation": "choosing winners with one label per val image, compared with all labels",
    "outputs": "what the methods an, em and cs predict for unobserved labels",
    "estimator": "estimated label counts compared with the true ones",
    "noisy_oracle": "how mAP depends on the accuracy of the estimated label counts",
    "sample_size": "how mAP depends on the number of images whose labels were counted",
    "k_max": "cs with 0.5 to 2.5 times the true k_max",
    "m": "cs_ic with other values of its parameter m",
}
_ANNOTATION_STUDIES = {
    "annotation_cost": "one label on every image against all labels on some, at equal cost",
    "annotation_baselines": "ipa_pl against the best single-positive methods",
    "annotation_noise": "lpa_pl against ipa_pl at equal cost, with and without labelling mistakes",
    "cooccurrence": "how well a model learns which classes occur together, for each kind of labels",
}
SUMMARIES = {
    **_CARDINALITY_STUDIES,
    "cardinality_paper": "all eight studies of the cardinality paper, listed above",
    **_ANNOTATION_STUDIES,
    "annotation_paper": "all four studies of the annotation-cost paper, listed above",
}
"""Every name that `tuner study` accepts, with the description that `tuner list` shows."""
PAPERS = {
    "cardinality_paper": tuple(_CARDINALITY_STUDIES),
    "annotation_paper": tuple(_ANNOTATION_STUDIES),
}
"""The names that stand for several studies, and the studies that each one runs."""
PARTS = (*_CARDINALITY_STUDIES, *_ANNOTATION_STUDIES)
"""The names of the single studies."""
TABLE_1 = ("full", "an", "role", "em_apl", "ll_r_boostlu", "gr", "cs", "cs_cd", "cs_ic")
"""The methods in Table 1 of the cardinality paper."""
LOGISTIC_BASELINE = "logistic"
"""The method that is added to every comparison on frozen features."""
FROZEN_SUBSTITUTES = {"ll_r_boostlu": "ll_r"}
"""For each method that needs a spatial feature map, its replacement on frozen features."""


@dataclass(frozen=True)
class Arm:
    """One sweep of a study."""

    study: str
    method: str
    factors: Mapping[str, Value] = field(default_factory=dict)
    """The values that set this sweep apart from the study's other sweeps."""
    holds: str | None = None
    """If set, the sweep does not search, but uses the parameters that won for this method."""


def settings_among(factors: Mapping[str, Value]) -> dict[str, Value]:
    """Return the factors that are settings, which is all but `method` and `preset`."""
    return {key: value for key, value in factors.items() if key not in ("method", "preset")}

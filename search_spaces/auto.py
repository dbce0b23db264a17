"""What `tuner auto` tries, in order. No candidate needs label counts."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from search_spaces.settings import Value
from search_spaces.stages import Grids

BACKBONES = "dinov2_small", "siglip_base", "dinov2_base"
"""Cheapest first."""


@dataclass(frozen=True)
class Candidate:
    """One sweep for each backbone that can run it."""

    method: str
    settings: Mapping[str, Value] = field(default_factory=dict)
    grids: Grids = field(default_factory=dict)


_PATCH = {"head": "patch"}
_NAMES = {"head_init": "text"}
# A patch head costs many times as much as a linear one, so it gets the middle of each grid.
_ALPHA: Grids = {"alpha": (0.03, 0.1, 0.3, 1.0)}
_MARGIN: Grids = {"margin": (0.0, 1.0, 2.0)}

_ALL_LABELS = (
    Candidate("logistic"),
    Candidate("full", _PATCH | _NAMES),
    Candidate("full", _PATCH),
    Candidate("logistic", _NAMES),
)
_SOME_LABELS = (
    Candidate("logistic"),
    Candidate("zero_shot", _PATCH),
    Candidate("em", _NAMES),
    Candidate("hill", _PATCH | _NAMES, _MARGIN),
    Candidate("vlpl", _PATCH, {"theta": (0.1, 0.3), **_ALPHA}),
    Candidate("hill", _PATCH, _MARGIN),
    Candidate("em", _PATCH, _ALPHA),
)


def candidates_for(all_labels: bool, image_features: bool) -> tuple[Candidate, ...]:
    """Without `image_features` the data is a feature table, or the preset fine-tunes."""
    if image_features:
        return _ALL_LABELS if all_labels else _SOME_LABELS
    methods = ("logistic", "full") if all_labels else ("logistic", "em", "hill", "gr")
    return tuple(map(Candidate, methods))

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

ON_FULL_LABELS = (
    Candidate("logistic"),
    Candidate("full", _PATCH | _NAMES),
    Candidate("full", _PATCH),
)
ON_PARTIAL_LABELS = (
    Candidate("logistic"),
    Candidate("em", _PATCH | _NAMES),
    Candidate("em", _PATCH),
)

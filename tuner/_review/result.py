"""The arguments and the result of `tuner review`. The result's fields are the keys of its JSON."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_TOP = 100
_SUSPECT_KEYS = ("image", "class", "label", "score", "split")


@dataclass(frozen=True)
class ReviewRequest:
    """The arguments of `tuner review`. The fields are the flags of the same name."""

    dataset: str
    top: int = DEFAULT_TOP
    data: Path | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    include_test: bool = False
    workspace: Path | None = None


@dataclass(frozen=True)
class Suspect:
    """A label that is probably wrong or missing."""

    image: str
    class_name: str
    """The key `class` in the JSON, which is a reserved word in Python."""
    label: Literal["present", "absent", "unknown"]
    """What the dataset says now."""
    score: float
    """The estimated chance in percent that the label is wrong or, if unknown, is present."""
    split: str

    def _to_json(self) -> dict[str, Any]:
        return dict(zip(_SUSPECT_KEYS, asdict(self).values(), strict=True))


@dataclass(frozen=True)
class ReviewResult:
    """The labels to check and the images to label next, each with the most pressing first."""

    dataset: str
    suspects: tuple[Suspect, ...]
    next: tuple[str, ...]
    backbone: str | None
    """None for a feature table."""
    out_of_fold_map: float
    """The mAP of the scores against the stored labels, with unknown ones taken as absent."""
    corrected: int
    """How many labels the answers so far have added or changed."""
    warnings: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each suspect, with the JSON's keys as columns."""
        import pandas as pd

        return pd.DataFrame(self._to_json()["suspects"], columns=list(_SUSPECT_KEYS))

    def _to_json(self) -> dict[str, Any]:
        return asdict(self) | {"suspects": [suspect._to_json() for suspect in self.suspects]}

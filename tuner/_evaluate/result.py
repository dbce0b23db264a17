"""The result of `tuner evaluate`. `import tuner` loads this module. All scores are in percent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Interval = tuple[float, float]


@dataclass(frozen=True)
class ClassScores:
    """One class's scores at its threshold. A ratio of 0 to 0 is 0, with an interval of 0 to 100."""

    precision: float
    recall: float
    f1: float
    ap: float
    support: int
    """How many images are known to have the class."""
    predicted: int
    unknown: int
    """For how many images the label is unknown. They count as negative."""
    threshold: float
    baseline_f1: float
    """The F1 of predicting the class for every image."""
    intervals: Mapping[str, Interval]

    def has(self, measure: str) -> bool:
        """Say whether a score is defined. Precision needs a prediction, the others a positive."""
        return bool(self.predicted if measure == "precision" else self.support)


@dataclass(frozen=True)
class Baseline:
    """The best that one answer for all images gets, on each measure."""

    micro_f1: float
    macro_f1: float
    map: float
    labels: tuple[str, ...]
    """The answer that gets this micro-F1. For macro-F1 it is best to name every class."""


@dataclass(frozen=True)
class EvaluationResult:
    """A model's scores on labelled images, beside those of the best constant answer."""

    map: float
    micro_f1: float
    macro_f1: float
    precision: float
    recall: float
    intervals: Mapping[str, Interval]
    """The 95% interval of each of the five scores above."""
    baseline: Baseline
    classes: Mapping[str, ClassScores]
    data: str
    """Says which images were scored."""
    images: int
    labels_per_image: float
    predictions_per_image: float
    partial: bool
    trust: Mapping[str, str]
    """On partial labels, what each kind of score still means. Otherwise it is empty."""
    seen_in_training: int | None
    """How many of the images trained or validated the model, or None if that cannot be told."""
    page: str | None
    warnings: tuple[str, ...]

    def by_support(self) -> list[tuple[str, ClassScores]]:
        """Return the classes, the commonest first."""
        return sorted(self.classes.items(), key=lambda entry: -entry[1].support)

    def to_frame(self) -> "pd.DataFrame":
        """Return one row for each class."""
        import pandas as pd

        rows = []
        for name, scores in self.classes.items():
            row: dict[str, Any] = {"class": name, **vars(scores)}
            for measure, (low, high) in row.pop("intervals").items():
                row |= {f"{measure}_low": low, f"{measure}_high": high}
            rows.append(row)
        return pd.DataFrame(rows)


MEASURES = {
    "map": "mAP",
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
    "precision": "Precision",
    "recall": "Recall",
}
"""The overall scores, with the names that people see."""
CLASS_MEASURES = {"precision": "Precision", "recall": "Recall", "f1": "F1", "ap": "AP"}

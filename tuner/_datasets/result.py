"""The results of `tuner data check` and `tuner data add`. `import tuner` loads this module."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["added", "replaced", "unchanged"]


@dataclass(frozen=True)
class SplitFacts:
    """Statistics of one split. `k` is the number of positive labels of an image."""

    images: int
    k_mean: float
    k_max: int
    unlabelled: int
    """How many images have no positive label. An answer of "none of these" is a label."""
    partial: bool
    """True if any label is unknown."""


@dataclass(frozen=True)
class Findings:
    """Statistics and warnings for a dataset. The fields are the keys of the commands' JSON."""

    format: str
    assumed: str
    """`full` or `partial`."""
    classes: tuple[str, ...]
    images: int
    positives: int
    negatives: int
    unknown: int
    counted: int
    """For how many images the user gave the number of classes present."""
    class_counts: dict[str, int]
    splits: dict[str, SplitFacts]
    groups: int | None
    """How many groups are each kept in one split, or None if the images are not grouped."""
    bad_images: int
    fingerprint: str
    warnings: tuple[str, ...]
    corrected: int
    """How many labels the answers given in `tuner review` have added or changed."""


@dataclass(frozen=True)
class DatasetResult(Findings):
    """A dataset that was added to the workspace, with its counts and warnings."""

    name: str
    outcome: Outcome
    next: tuple[str, ...]
    """Commands that suit the dataset."""

"""Lines up a model's scores with the labels, whose classes may differ in order and in number."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from search_spaces.errors import UserError
from tuner._datasets.summary import some_of
from tuner._evaluate.labelled import Labelled


@dataclass(frozen=True, eq=False)
class Comparison:
    """The scores and the labels of N images, for the C classes that are evaluated."""

    classes: Sequence[str]
    thresholds: np.ndarray
    scores: np.ndarray
    positive: np.ndarray
    unknown: np.ndarray
    """bool `[N, C]`, like `positive`. An unknown label counts as negative."""

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.scores > self.thresholds

    def take(self, rows: np.ndarray) -> Self:
        arrays = {name: getattr(self, name)[rows] for name in ("scores", "positive", "unknown")}
        return replace(self, **arrays)


def match_classes(model_classes: Sequence[str], labelled: Labelled) -> dict[int, int]:
    """Return the labels' column of each of the model's classes that they have.

    A name that has no exact match may differ in case, and in spaces, hyphens and underscores.
    """
    columns = {name: column for column, name in enumerate(labelled.classes)}
    matched = {own: columns.pop(name) for own, name in enumerate(model_classes) if name in columns}
    loosely = {_loose(name): column for name, column in columns.items()}
    for own, name in enumerate(model_classes):
        if own not in matched and _loose(name) in loosely:
            matched[own] = loosely.pop(_loose(name))
    if not labelled.split.labels[:, list(matched.values())].any():
        raise UserError(
            f"no image in {labelled.description} has a class of this model. The labels name "
            f"{some_of(labelled.classes)}, and the model knows {some_of(model_classes)}."
        )
    return dict(sorted(matched.items()))


def _loose(name: str) -> str:
    plain = unicodedata.normalize("NFC", name).casefold().replace("_", " ").replace("-", " ")
    return " ".join(plain.split())


def compare(
    model_classes: Sequence[str],
    thresholds: np.ndarray,
    scores: np.ndarray,
    labelled: Labelled,
    unnamed_are_absent: bool,
) -> tuple[Comparison, list[str]]:
    """Return the comparison in the model's order of classes, and warnings about those left out."""
    matched = match_classes(model_classes, labelled)
    own, theirs = list(matched), list(matched.values())
    positive, unknown = np.zeros((2, *scores.shape), bool)
    positive[:, own] = labelled.split.labels[:, theirs]
    if labelled.split.unknown is not None:
        unknown[:, own] = labelled.split.unknown[:, theirs]

    warnings = []
    if extra := sorted(set(range(len(labelled.classes))) - set(theirs)):
        warnings.append(
            f"the model lacks {len(extra):,} of the labels' classes, which are left out with their "
            f"{labelled.split.labels[:, extra].sum():,} positives: "
            f"{some_of([labelled.classes[column] for column in extra])}."
        )
    unnamed = [column for column in range(len(model_classes)) if column not in matched]
    if unnamed and not unnamed_are_absent:
        advice = "" if labelled.dataset else " If no image has them, add --full to count them."
        warnings.append(
            f"the labels never name {len(unnamed):,} of the model's classes, which are left out "
            f"with their {(scores > thresholds)[:, unnamed].sum():,} predictions: "
            f"{some_of([model_classes[column] for column in unnamed])}.{advice}"
        )
    kept = list(range(len(model_classes))) if unnamed_are_absent else own
    classes = [model_classes[column] for column in kept]
    arrays = (array[..., kept] for array in (thresholds, scores, positive, unknown))
    return Comparison(classes, *arrays), warnings

"""Signs that a hand-kept label file does not say what its keeper meant."""

import difflib
import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from trainables.data.label_files.content import ABSENT, PRESENT, LabelFile
from trainables.data.own.findings import some_of

_NEARLY_ALL = 0.9
_MOST_SLIPS, _LIKENESS = 2, 0.8
_MOST_CLASSES = 1000
"""Comparing names takes quadratic time, and nobody types so many."""


def seems_partial(labels: LabelFile) -> Iterator[str]:
    per_image = (labels.marks == PRESENT).sum(axis=1)
    single, several = int((per_image == 1).sum()), int((per_image > 1).sum())
    is_typed = labels.features is None and labels.box_areas is None
    if (
        is_typed
        and single >= _NEARLY_ALL * (single + several) > 0
        and not (labels.marks == ABSENT).nnz
    ):
        yield (
            f"{single:,} of {len(per_image):,} images have exactly one label, yet the file counts "
            "as fully labelled. If images show classes that they are not labelled with, give "
            "--partial; if not, --full."
        )


def misspelt_classes(labels: LabelFile) -> Iterator[str]:
    if labels.features is not None or len(labels.classes) > _MOST_CLASSES:
        return
    positives = (labels.marks == PRESENT).tocsc()
    uses = positives.sum(axis=0)
    common = {
        _plain(labels.classes[c]): labels.classes[c] for c in np.flatnonzero(uses > _MOST_SLIPS)
    }
    guesses = []
    for column in np.flatnonzero((uses > 0) & (uses <= _MOST_SLIPS)):
        name = labels.classes[column]
        # Names that differ in a number, such as `class 11` and `class 12`, are meant to.
        alike = [other for other in common if _digits(other) == _digits(name)]
        for match in difflib.get_close_matches(_plain(name), alike, 1, _LIKENESS):
            image = labels.ids[positives[:, [column]].nonzero()[0][0]]
            guesses.append(f"{name!r} for {common[match]!r} (on {image})")
    if guesses:
        yield f"rare classes that may be misspelt ({len(guesses):,}): {some_of(guesses, 10)}."


def _plain(name: str) -> str:
    parts = unicodedata.normalize("NFKD", name.casefold())
    return "".join(sign for sign in parts if not unicodedata.combining(sign))


def _digits(name: str) -> str:
    return re.sub(r"\D", "", name)

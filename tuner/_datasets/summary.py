"""The statistics and warnings that `tuner data check` and `tuner data add` show for a dataset."""

import difflib
import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from trainables.data.dataset import NO_COUNT
from tuner._datasets.formats.content import ABSENT, PRESENT, LabelFile
from tuner._datasets.inspection import Survey
from tuner._datasets.own_dataset import MAX_ENTRIES, SPLITS, OwnDataset
from tuner._datasets.result import Findings, SplitFacts

_NEARLY_ALL = 0.9
_MAX_USES_OF_A_TYPO = 2
"""A class that labels more images than this is taken to be spelt as intended."""
_MIN_SIMILARITY = 0.8
_MAX_CLASSES_COMPARED = 1000
"""Comparing names takes quadratic time, and nobody types more classes than this by hand."""


def findings_of(survey: Survey) -> Findings:
    """Count a dataset's labels, and collect every warning about it."""
    dataset = survey.dataset
    positives = dataset.positives()
    unknown = dataset.unknown_counts()
    per_image = positives.sum(axis=1)
    unlabelled = dataset.unlabelled()
    splits = {
        name: _split_facts(per_image[rows], unknown[rows], unlabelled[rows])
        for name, rows in ((name, dataset.parts == split) for split, name in enumerate(SPLITS))
    }
    warnings = *survey.warnings, *_label_warnings(dataset), *_leak_warnings(survey)
    return Findings(
        dataset.format,
        "full" if dataset.whole.all() else "partial",
        dataset.classes,
        images=len(dataset.ids),
        positives=int(per_image.sum()),
        negatives=len(dataset.ids) * len(dataset.classes) - int(per_image.sum() + unknown.sum()),
        unknown=int(unknown.sum()),
        counted=0 if dataset.counts is None else int((dataset.counts != NO_COUNT).sum()),
        class_counts=dict(zip(dataset.classes, positives.sum(axis=0).tolist(), strict=True)),
        splits=splits,
        groups=survey.memory.count_groups(len(dataset.ids)),
        bad_images=len(survey.bad),
        fingerprint=survey.fingerprint,
        warnings=warnings,
        corrected=survey.corrected,
    )


def _split_facts(
    positives_per_image: np.ndarray, unknown_per_image: np.ndarray, unlabelled: np.ndarray
) -> SplitFacts:
    images = len(positives_per_image)
    return SplitFacts(
        images,
        k_mean=float(positives_per_image.sum() / max(images, 1)),
        k_max=int(positives_per_image.max(initial=0)),
        unlabelled=int(unlabelled.sum()),
        partial=bool(unknown_per_image.any()),
    )


def size_problem(images: int, classes: int) -> str | None:
    """Return a message if a dataset of this size is too large to train on."""
    if images * classes <= MAX_ENTRIES:
        return None
    return (
        f"{images:,} images × {classes:,} classes is past the limit of {MAX_ENTRIES:,} labels "
        "that training holds in memory. Leave out rare classes or some images."
    )


def some_of(names: Sequence[str], shown: int = 5) -> str:
    """List the first few names, as in `a, b, c and 12 more`."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def _label_warnings(dataset: OwnDataset) -> Iterator[str]:
    if problem := size_problem(*dataset.marks.shape):
        yield problem
    positives = dataset.positives()
    for split, name in enumerate(SPLITS):
        rows = np.flatnonzero(dataset.parts == split)
        absent = [dataset.classes[c] for c in np.flatnonzero(positives[rows].sum(axis=0) == 0)]
        if not len(rows):
            yield f"{name} has no image."
        elif absent:
            yield f"classes with no positive in {name} ({len(absent):,}): {some_of(absent, 10)}."
    per_image = positives.sum(axis=1)
    unlabelled = dataset.unlabelled()
    if unlabelled.any():
        has_unknown = dataset.unknown_counts()[unlabelled].any()
        meaning = "are kept" if has_unknown else "count as all-negative"
        share = f"{unlabelled.sum():,} of {len(unlabelled):,}, {100 * unlabelled.mean():.3g}%"
        yield f"unlabelled images ({share}) have no positive and {meaning}."
    if dataset.counts is None:
        return
    overcounted = (dataset.whole & (dataset.counts > per_image)).sum()
    if overcounted:
        yield (
            f"fully labelled images with a count above their labels ({overcounted:,}): their "
            "counts are not used. If labels are missing, give --partial."
        )


def _leak_warnings(survey: Survey) -> Iterator[str]:
    """Warn about identical images that are in different splits."""
    dataset = survey.dataset
    first_copy = survey.copies

    def describe(row: int | np.integer) -> str:
        return f"{dataset.ids[row]} ({SPLITS[dataset.parts[row]]})"

    leaks = np.flatnonzero(dataset.parts != dataset.parts[first_copy])
    pairs = [f"{describe(first_copy[row])} = {describe(row)}" for row in leaks]
    if pairs:
        what = "images" if dataset.features is None else "feature rows"
        listed = some_of(pairs, 3)
        yield f"identical {what} in two splits ({len(pairs):,}) inflate the scores: {listed}."


def partial_file_warnings(labels: LabelFile) -> Iterator[str]:
    """Warn if a file that counts as fully labelled looks like one with single positives."""
    per_image = (labels.marks == PRESENT).sum(axis=1)
    single = int((per_image == 1).sum())
    labelled = int((per_image > 0).sum())
    nearly_all_single = labelled > 0 and single >= _NEARLY_ALL * labelled
    is_typed_by_hand = labels.features is None and labels.box_areas is None
    if is_typed_by_hand and nearly_all_single and not (labels.marks == ABSENT).nnz:
        yield (
            f"{single:,} of {len(per_image):,} images have exactly one label, yet the file counts "
            "as fully labelled. If images show classes that they are not labelled with, give "
            "--partial; if not, --full."
        )


def misspelling_warnings(labels: LabelFile) -> Iterator[str]:
    """Warn about rare classes that are spelt almost like a common one."""
    if labels.features is not None or len(labels.classes) > _MAX_CLASSES_COMPARED:
        return
    positives = (labels.marks == PRESENT).tocsc()
    uses = positives.sum(axis=0)
    common = {
        _without_case_or_accents(labels.classes[c]): labels.classes[c]
        for c in np.flatnonzero(uses > _MAX_USES_OF_A_TYPO)
    }
    guesses = []
    for column in np.flatnonzero((uses > 0) & (uses <= _MAX_USES_OF_A_TYPO)):
        name = labels.classes[column]
        # Names that differ in a number, such as `class 11` and `class 12`, are not typos.
        alike = [other for other in common if _digits(other) == _digits(name)]
        plain_name = _without_case_or_accents(name)
        for match in difflib.get_close_matches(plain_name, alike, n=1, cutoff=_MIN_SIMILARITY):
            image = labels.ids[positives[:, [column]].nonzero()[0][0]]
            guesses.append(f"{name!r} for {common[match]!r} (on {image})")
    if guesses:
        yield f"rare classes that may be misspelt ({len(guesses):,}): {some_of(guesses, 10)}."


def _without_case_or_accents(name: str) -> str:
    decomposed = unicodedata.normalize("NFKD", name.casefold())
    return "".join(char for char in decomposed if not unicodedata.combining(char))


def _digits(name: str) -> str:
    return re.sub(r"\D", "", name)

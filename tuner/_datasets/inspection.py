"""`Survey`, the result of checking a dataset's images, for stored and for built-in datasets.

`intake.py` makes the survey of a label file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, vstack

from trainables.data.dataset import Dataset, Picture, Split
from trainables.data.splits import split_dataset
from tuner._datasets.corrections import apply_answers
from tuner._datasets.digests import (
    ProgressTracker,
    hash_inputs,
    identical_groups,
    labels_fingerprint,
    problem_lines,
    sweep_fingerprint,
)
from tuner._datasets.formats.content import PRESENT, UNSURE
from tuner._datasets.own_dataset import SPLITS, OwnDataset
from tuner._datasets.projects.queue_answers import ImageAnswer
from tuner._datasets.split_memory import SplitMemory
from tuner._datasets.storage import Stored


@dataclass(frozen=True, eq=False)
class Survey:
    """A dataset, and what was learnt by reading all of its images."""

    dataset: OwnDataset
    fingerprint: str
    copies: np.ndarray
    """int `[N]`: for each row, the first row that has an identical image."""
    images: Path | None
    """The folder of the images, or where they were looked for."""
    bad: tuple[str, ...] = ()
    """A line for each image that is missing, ambiguous or corrupt."""
    assumed: str | None = None
    """Why a label file counts as fully labelled or as partial."""
    split_origin: str | None = None
    """Says whether the splits are the label file's own or were drawn at random."""
    warnings: tuple[str, ...] = ()
    digests: Mapping[int, str] = field(default_factory=dict)
    """The SHA-256 of each row that could be read."""
    memory: SplitMemory = field(default_factory=SplitMemory)
    """The dataset's groups, and what to store so that its images keep their splits."""
    group_conflict: str | None = None
    """Says which groups a label file's own splits divide."""
    corrected: int = 0
    """How many labels the answers given in `tuner review` have changed."""


def survey_stored(stored: Stored, images: Path | None, track: ProgressTracker) -> Survey:
    """Check a dataset that was added earlier. `images` replaces its stored image folder."""
    dataset = stored.dataset
    folder, pictures = stored.locate(images)
    inputs = pictures if dataset.features is None else list(dataset.features)
    digests, problems = hash_inputs(dict(enumerate(inputs)), track)
    if problems:
        fingerprint = stored.fingerprint
    else:
        fingerprint = sweep_fingerprint(dataset.for_training(pictures), _by_path(pictures, digests))
    warnings = []
    if fingerprint != stored.fingerprint and not stored.has_further_rows:
        warnings.append("some images have changed since they were added, so sweeps start afresh.")
    copies = identical_groups(range(len(dataset.ids)), digests)
    bad = problem_lines(dataset.ids, problems)
    return Survey(
        dataset, fingerprint, copies, folder, bad, warnings=tuple(warnings), digests=digests
    )


def with_answers(survey: Survey, answers: Mapping[str, ImageAnswer]) -> Survey:
    """Return the survey with the review answers applied, as a sweep would see the dataset."""
    if not answers or survey.images is None:
        return survey
    ids = survey.dataset.ids
    digests = [survey.digests.get(row, "") for row in range(len(ids))]
    dataset, corrections = apply_answers(survey.dataset, digests, answers)
    fingerprint = survey.fingerprint
    if all(digests):
        pictures = [survey.images / name for name in ids]
        by_path = _by_path(pictures, survey.digests)
        fingerprint = sweep_fingerprint(dataset.for_training(pictures), by_path)
    return replace(
        survey,
        dataset=dataset,
        fingerprint=fingerprint,
        warnings=(*survey.warnings, *corrections.warnings),
        corrected=corrections.changed,
    )


def survey_built_in(benchmark: Dataset, folder: Path | None, track: ProgressTracker) -> Survey:
    """Check a built-in dataset, split as a sweep would split it."""
    by_name = split_dataset(benchmark)
    splits = [by_name[name] for name in SPLITS]
    ids = tuple(name for split in splits for name in split.ids)
    marks = csr_array(vstack([_marks(split) for split in splits]))
    parts = np.repeat(np.arange(len(SPLITS), dtype=np.int8), [len(split) for split in splits])
    dataset = OwnDataset("built in", benchmark.classes, ids, marks, parts, np.ones(len(ids), bool))
    inputs = [picture for split in splits for picture in split.pictures]
    digests, problems = hash_inputs(dict(enumerate(inputs)), track)
    if problems:
        fingerprint = labels_fingerprint(dataset)
    else:
        fingerprint = sweep_fingerprint(benchmark, _by_path(inputs, digests))
    copies = identical_groups(range(len(ids)), digests)
    return Survey(dataset, fingerprint, copies, folder, problem_lines(ids, problems))


def _marks(split: Split) -> csr_array:
    marks = split.labels * np.int8(PRESENT)
    if split.unknown is not None:
        marks[split.unknown] = UNSURE
    return csr_array(marks)


def _by_path(pictures: Sequence[Picture], digests: Mapping[int, str]) -> dict[Path, str]:
    return {path: digests[row] for row, path in enumerate(pictures) if isinstance(path, Path)}

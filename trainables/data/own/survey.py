"""A dataset together with the state of its images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, vstack

from trainables.data.dataset import Dataset, Picture, Split
from trainables.data.label_files.content import ABSENT, PRESENT, UNSURE
from trainables.data.own.inspection import Track, identical_groups, inspect, sweep_fingerprint
from trainables.data.own.record import SPLITS, Record
from trainables.data.own.storage import Stored
from trainables.data.splits import split_dataset
from trainables.fingerprints import fingerprint


@dataclass(frozen=True, eq=False)
class Survey:
    record: Record
    fingerprint: str
    groups: np.ndarray
    """int `[N]`: equal for identical images."""
    images: Path | None
    """The folder of the images, or where they were looked for."""
    bad: tuple[str, ...] = ()
    """A line for each image that is missing, ambiguous or corrupt."""
    assumed: str | None = None
    """Why a label file counts as fully labelled or as partial."""
    split_origin: str | None = None
    warnings: tuple[str, ...] = ()


def survey_stored(stored: Stored, images: Path | None, track: Track) -> Survey:
    record = stored.record
    folder, pictures = stored.locate(images)
    inputs = pictures if record.features is None else list(record.features)
    digests, problems = inspect(dict(enumerate(inputs)), track)
    now, warnings = stored.fingerprint, []
    if not problems:
        now = sweep_fingerprint(record.dataset(pictures), by_path(pictures, digests))
    if now != stored.fingerprint:
        warnings.append("some images have changed since they were added, so sweeps start afresh.")
    groups = identical_groups(range(len(record.ids)), digests)
    bad = problem_lines(record.ids, problems)
    return Survey(record, now, groups, folder, bad, warnings=tuple(warnings))


def survey_built_in(dataset: Dataset, folder: Path | None, track: Track) -> Survey:
    splits = list(map(split_dataset(dataset).__getitem__, SPLITS))
    ids = tuple(name for split in splits for name in split.ids)
    marks = csr_array(vstack([_marks(split) for split in splits]))
    parts = np.repeat(np.arange(len(SPLITS), dtype=np.int8), [len(split) for split in splits])
    record = Record("built in", dataset.classes, ids, marks, parts, np.ones(len(ids), bool))
    inputs = [picture for split in splits for picture in split.pictures]
    digests, problems = inspect(dict(enumerate(inputs)), track)
    if problems:
        identity = labels_fingerprint(record)
    else:
        identity = sweep_fingerprint(dataset, by_path(inputs, digests))
    groups = identical_groups(range(len(ids)), digests)
    return Survey(record, identity, groups, folder, problem_lines(ids, problems))


def _marks(split: Split) -> csr_array:
    marks = split.labels * np.int8(PRESENT)
    if split.unknown is not None:
        marks[split.unknown] = UNSURE
    return csr_array(marks)


def labels_fingerprint(record: Record) -> str:
    """Stands in for a sweep's fingerprint while images are absent. It stays sparse."""
    stated = []
    for mark in (PRESENT, ABSENT, UNSURE):
        rows, columns = (record.marks == mark).nonzero()
        # In a fully labelled row, a stated negative adds nothing.
        matters = ~record.whole[rows] if mark == ABSENT else slice(None)
        stated.append(np.sort((rows.astype(np.int64) * len(record.classes) + columns)[matters]))
    return fingerprint(record.classes, record.ids, record.parts, record.whole, stated)


def by_path(pictures: Sequence[Picture], digests: Mapping[int, str]) -> dict[Path, str]:
    return {path: digests[row] for row, path in enumerate(pictures) if isinstance(path, Path)}


def problem_lines(ids: Sequence[str], problems: Mapping[int, str]) -> tuple[str, ...]:
    return tuple(sorted(f"{ids[row]}: {problem}" for row, problem in problems.items()))

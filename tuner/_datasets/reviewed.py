"""Reads a stored dataset together with its review answers, which are a journal of their own.

`datasets/NAME.npz` keeps what the label file or the project says. So replacing it loses no answer,
and undoing an answer brings the earlier label back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, vstack

from trainables.data.dataset import NO_COUNT
from trainables.io.fingerprints import FileDigests
from tuner._datasets.corrections import Corrections, apply_answers
from tuner._datasets.digests import ProgressTracker, hash_inputs
from tuner._datasets.own_dataset import ANSWERS_FORMAT, TRAIN, OwnDataset
from tuner._datasets.projects.content import find_moved
from tuner._datasets.projects.project import load_project, project_names
from tuner._datasets.projects.queue_answers import ImageAnswer, read_queue_answers
from tuner._datasets.split_memory import DIGEST_LENGTH
from tuner._datasets.storage import Stored, read_memory, read_own
from tuner._workspace.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Reviewed:
    """A stored dataset whose labels include the review answers."""

    dataset: OwnDataset
    pictures: Sequence[Path]
    """The path of each row's image. It is empty for a feature table."""
    corrections: Corrections = field(default_factory=Corrections)


def answers_folder(workspace: Workspace, name: str) -> Path:
    """Return the folder of the journal in which the dataset's review answers are kept."""
    return workspace.annotations / name / "review"


def read_answers(workspace: Workspace, name: str) -> dict[str, ImageAnswer]:
    return read_queue_answers(answers_folder(workspace, name))


def read_reviewed(
    workspace: Workspace,
    name: str,
    images: Path | None,
    track: ProgressTracker,
    whole_project: bool = False,
) -> Reviewed:
    """Read a stored dataset and apply its review answers. `images` is the value of `--data`.

    A project's images that were labelled only in review become train rows. With `whole_project`,
    so do those that nobody has labelled.
    """
    answers = read_answers(workspace, name)
    stored = read_with_images(workspace, name, images, answers, track, whole_project)
    _, pictures = stored.locate(images)
    if not (answers and pictures):
        return Reviewed(stored.dataset, pictures)

    found = [path for path in pictures if path.is_file()]
    digests = FileDigests(workspace.cache, remember=workspace.is_writable).of(found)
    digest_of = dict(zip(found, digests, strict=True))
    by_row = [digest_of.get(path, "") for path in pictures]
    dataset, corrections = apply_answers(stored.dataset, by_row, answers)
    return Reviewed(dataset, pictures, corrections)


def read_with_images(
    workspace: Workspace,
    name: str,
    images: Path | None,
    answers: Mapping[str, ImageAnswer],
    track: ProgressTracker,
    whole_project: bool = False,
) -> Stored:
    """Read a stored dataset. If it is a project's, add the answered images that it lacks, or all.

    They join train, with no label. One that is unreadable stays out, and so does one that is or
    copies an image that was ever in val or test.
    """
    stored = read_own(workspace.datasets, name)
    if not (answers or whole_project) or stored.dataset.format != ANSWERS_FORMAT:
        return stored
    folder, _ = stored.locate(images)
    assert folder is not None
    wanted = set(answers)
    if name in project_names(workspace):
        project = replace(load_project(workspace, name), image_folder=folder)
        shown = (each.sha256 for answer in answers.values() for each in answer.by_content)
        wanted |= find_moved(project, set(filter(None, shown)), answers)
        wanted.update(project.images if whole_project else ())
    memory = read_memory(workspace.datasets, name)
    held_out = [record for record in memory.records if record.split != TRAIN] if memory else []
    names = sorted(wanted - set(stored.dataset.ids) - {record.name for record in held_out})
    digests, _ = hash_inputs({row: folder / image for row, image in enumerate(names)}, track)
    barred = {record.digest for record in held_out}
    added = [names[row] for row, digest in digests.items() if digest[:DIGEST_LENGTH] not in barred]
    if not added:
        return stored
    dataset = _with_unlabelled_rows(stored.dataset, added)
    return replace(stored, dataset=dataset, has_further_rows=True)


def _with_unlabelled_rows(dataset: OwnDataset, names: Sequence[str]) -> OwnDataset:
    """Append train rows whose labels are all unknown. A project has no features or boxes."""

    def extended(array: np.ndarray, value: int) -> np.ndarray:
        return np.pad(array, (0, len(names)), constant_values=value)

    no_marks = csr_array((len(names), len(dataset.classes)), dtype=np.int8)
    return replace(
        dataset,
        ids=(*dataset.ids, *names),
        marks=vstack([dataset.marks, no_marks], "csr"),
        parts=extended(dataset.parts, TRAIN),
        whole=extended(dataset.whole, False),
        counts=None if dataset.counts is None else extended(dataset.counts, NO_COUNT),
    )

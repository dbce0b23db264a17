"""Stores the dataset of a labelling project, and stores it again when the answers change."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from search_spaces.errors import UserError
from trainables.io.files import read_json, write_json
from trainables.io.fingerprints import fingerprint
from tuner._datasets.digests import ProgressTracker, hash_inputs, problem_lines, sweep_fingerprint
from tuner._datasets.names import own_datasets
from tuner._datasets.own_dataset import ANSWERS_FORMAT, TRAIN, OwnDataset, bare_splits
from tuner._datasets.projects.class_lists import ClassLists
from tuner._datasets.projects.content import match_files
from tuner._datasets.projects.disagreements import disagreement_warning, disagreements
from tuner._datasets.projects.journal import History
from tuner._datasets.projects.merging import ROUND, dataset_of_answers
from tuner._datasets.projects.project import Project, load_project, project_names
from tuner._datasets.reviewed import read_answers
from tuner._datasets.split_memory import DIGEST_LENGTH, Record, SplitMemory
from tuner._datasets.storage import read_memory, read_own, write_own
from tuner._datasets.summary import size_problem, some_of
from tuner._wording import printable
from tuner._workspace.locks import holding
from tuner._workspace.workspace import Workspace

VERSION = 1
_STAMP = "stored.json"
"""The file that says what the stored dataset was built from, which images it omits, and which
splits lack a positive label."""


def was_added(workspace: Workspace, name: str) -> bool:
    """Say whether the dataset with this name came from `tuner data add`, and not from a project."""
    if name not in own_datasets(workspace.datasets):
        return False
    try:
        return read_own(workspace.datasets, name).dataset.format != ANSWERS_FORMAT
    except UserError:
        # The file is unreadable. If a project wrote it, it can be built again from the journal.
        stamp = workspace.annotations / name / _STAMP
        if not stamp.exists():
            raise
        return False


def refresh_dataset(
    workspace: Workspace,
    name: str,
    track: ProgressTracker,
    images: Path | None,
    to_train: bool = False,
) -> None:
    """Bring a project's stored dataset up to date. It does nothing if `name` is not a project.

    `images` replaces the project's image folder. With `to_train`, a split that has no positive
    label is an error.
    """
    if name not in project_names(workspace) or was_added(workspace, name):
        return
    project = load_project(workspace, name)
    if images is not None:
        project = replace(project, image_folder=images.expanduser().resolve())
    with holding(workspace.locks, [f"dataset-{name}"]):
        matched = match_files(project)
        for warning in matched.replaced_warnings():
            _warn(warning)
        stamp = _store_if_changed(matched.project, matched.history, track)
    if left_out := stamp["left_out"]:
        _warn(f"images of {name} are left out ({len(left_out):,}): {some_of(left_out)}.")
    if groups := disagreements(matched.history, ClassLists(matched.history, project.classes)):
        _warn(f"{disagreement_warning(groups)} Until then, each class that they name is present.")
    if to_train and stamp["bare_splits"]:
        raise UserError(
            f"{name} has no labelled image yet for {' or '.join(stamp['bare_splits'])}. Label "
            f"more with `tuner annotate`: it takes at least {len(ROUND)} that show a class."
        )


def _warn(text: str) -> None:
    print(f"Warning: {printable(text)}", file=sys.stderr)


def _store_if_changed(
    project: Project, history: History, track: ProgressTracker
) -> dict[str, list[str]]:
    """Store the dataset if its labels or files have changed. Return the content of `_STAMP`."""
    earlier = (*_first_labelled_in_review(project, history), *_earlier_records(project))
    dataset = dataset_of_answers(project, history, earlier)
    if not dataset.ids:
        raise UserError(f"{project.name} has no answer yet. Label with `tuner annotate` first.")
    if problem := size_problem(*dataset.marks.shape):
        raise UserError(f"{project.name}: {problem}")
    stamp = read_json(project.folder / _STAMP, VERSION)
    if stamp is None or stamp["sources"] != _source_hashes(project, dataset):
        stored, left_out = _store(project, dataset, earlier, track)
        stamp = {
            "sources": _source_hashes(project, dataset),
            "left_out": left_out,
            "bare_splits": bare_splits(stored),
        }
        write_json(project.folder / _STAMP, stamp, VERSION)
    return stamp


def _first_labelled_in_review(project: Project, history: History) -> list[Record]:
    """Return the images that `tuner review` labelled first. They were trained on, so they stay."""
    first_times = {answer.image: answer.at for answer in reversed(history.answers())}
    return [
        Record(image, (answer.sha256 or "")[:DIGEST_LENGTH], "", TRAIN)
        for image, latest in read_answers(project.workspace, project.name).items()
        for answer in latest.by_content
        if answer.at <= first_times.get(image, answer.at)
    ]


def _earlier_records(project: Project) -> Sequence[Record]:
    """Return the images that were ever stored with an answer, with the splits that they had."""
    datasets = project.workspace.datasets
    if memory := read_memory(datasets, project.name):
        return memory.records
    try:
        # An earlier release kept no memory of splits.
        dataset = read_own(datasets, project.name).dataset
    except UserError:
        return ()
    answered = np.flatnonzero(~dataset.unlabelled())
    return [Record(dataset.ids[row], "", "", int(dataset.parts[row])) for row in answered]


def _source_hashes(project: Project, dataset: OwnDataset) -> list[str]:
    """Return a hash of the labels, and one of the size and time of each image and stored file."""

    def size_and_time(path: Path) -> tuple[int, int] | None:
        return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None

    labels = (
        dataset.marks.nonzero(),
        dataset.marks.data,
        dataset.parts,
        dataset.whole,
        dataset.counts,
    )
    stored = project.workspace.datasets / f"{project.name}.npz"
    files = [size_and_time(project.image_folder / image) for image in dataset.ids]
    return [
        fingerprint(dataset.classes, dataset.super_classes, dataset.ids, labels),
        fingerprint(str(project.image_folder), files, size_and_time(stored)),
    ]


def _store(
    project: Project, dataset: OwnDataset, earlier: Sequence[Record], track: ProgressTracker
) -> tuple[OwnDataset, list[str]]:
    """Store the rows with usable images. Return them, and a line for each bad image."""
    pictures = [project.image_folder / image for image in dataset.ids]
    digests, problems = hash_inputs(dict(enumerate(pictures)), track)
    is_unanswered = dataset.unlabelled()
    labelled = [
        Record(dataset.ids[row], digest[:DIGEST_LENGTH], "", int(dataset.parts[row]))
        for row, digest in digests.items()
        if not is_unanswered[row]
    ]
    if not labelled:
        raise UserError(
            f"none of the images that {project.name} has labelled is in {project.image_folder}. "
            "If they have moved, give their folder with --data."
        )
    records = tuple({record.name: record for record in (*earlier, *labelled)}.values())
    # An unlabelled row is trained on. So it may not be a copy of a labelled image, or an image from
    # val or test that was renamed or had its answer undone.
    held_out = [record for record in records if record.split != TRAIN]
    barred_names = {record.name for record in held_out}
    barred_digests = {record.digest for record in (*labelled, *held_out)}

    def is_barred(row: int) -> bool:
        return dataset.ids[row] in barred_names or digests[row][:DIGEST_LENGTH] in barred_digests

    rows = [row for row in digests if not (is_unanswered[row] and is_barred(row))]
    kept = dataset.take(np.array(rows))
    by_path = {pictures[row]: digests[row] for row in rows}
    identity = sweep_fingerprint(kept.for_training(list(by_path)), by_path)
    write_own(
        project.workspace.datasets,
        project.name,
        kept,
        identity,
        project.image_folder,
        SplitMemory(records),
    )
    return kept, list(problem_lines(dataset.ids, problems))

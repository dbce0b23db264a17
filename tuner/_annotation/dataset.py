"""Keeping a project's stored dataset up with its journal."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from search_spaces.errors import UserError
from trainables.data.own.findings import size_problem, some_of
from trainables.data.own.inspection import Track, inspect, sweep_fingerprint
from trainables.data.own.listing import own_datasets
from trainables.data.own.record import Record, bare_splits
from trainables.data.own.storage import read_own, write_own
from trainables.data.own.survey import problem_lines
from trainables.files import read_json, write_json
from trainables.fingerprints import fingerprint
from tuner._annotation.labels import FORMAT, record_of, unanswered
from tuner._annotation.parts import ROUND
from tuner._annotation.project import Project, load_project, project_names
from tuner._wording import printable
from tuner._workspace.locks import holding
from tuner._workspace.workspace import Workspace

VERSION = 1
_STAMP = "stored.json"


def was_added(workspace: Workspace, name: str) -> bool:
    """Whether `tuner data add` made the dataset of this name."""
    if name not in own_datasets(workspace.datasets):
        return False
    try:
        return read_own(workspace.datasets, name).record.format != FORMAT
    except UserError:
        stamp = workspace.annotations / name / _STAMP
        if not stamp.exists():
            raise
        return False


def refresh_dataset(
    workspace: Workspace, name: str, track: Track, images: Path | None, to_train: bool = False
) -> None:
    """Does nothing unless `name` is a project's. `images` stands in for its image folder."""
    if name not in project_names(workspace) or was_added(workspace, name):
        return
    project = load_project(workspace, name)
    if images is not None:
        project = replace(project, image_folder=images.expanduser().resolve())
    with holding(workspace.locks, [f"dataset-{name}"]):
        stamp = _refresh(project, track)
    if left_out := stamp["left_out"]:
        warning = f"images of {name} are left out ({len(left_out):,}): {some_of(left_out)}."
        print(f"Warning: {printable(warning)}", file=sys.stderr)
    if to_train and stamp["bare_splits"]:
        raise UserError(
            f"{name} has no labelled image yet for {' or '.join(stamp['bare_splits'])}. Label "
            f"more with `tuner annotate`: it takes at least {len(ROUND)} that show a class."
        )


def _refresh(project: Project, track: Track) -> dict[str, list[str]]:
    """Gives the stamp: what the stored dataset was made from, and what it lacks."""
    record = record_of(project, project.history())
    if not record.ids:
        raise UserError(f"{project.name} has no answer yet. Label with `tuner annotate` first.")
    if problem := size_problem(*record.marks.shape):
        raise UserError(f"{project.name}: {problem}")
    stamp = read_json(project.folder / _STAMP, VERSION)
    if stamp is None or stamp["sources"] != _sources(project, record):
        stored, left_out = _store(project, record, track)
        stamp = {"sources": _sources(project, record), "left_out": left_out}
        stamp["bare_splits"] = bare_splits(stored)
        write_json(project.folder / _STAMP, stamp, VERSION)
    return stamp


def _sources(project: Project, record: Record) -> list[str]:
    """Hashes of the labels, and of the state of the images and of the stored dataset."""

    def state(path: Path) -> tuple[int, int] | None:
        return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None

    labels = record.marks.nonzero(), record.parts, record.whole, record.counts
    stored = project.workspace.datasets / f"{project.name}.npz"
    files = [state(project.image_folder / image) for image in record.ids]
    return [
        fingerprint(record.classes, record.super_classes, record.ids, labels),
        fingerprint(str(project.image_folder), files, state(stored)),
    ]


def _store(project: Project, record: Record, track: Track) -> tuple[Record, list[str]]:
    pictures = [project.image_folder / image for image in record.ids]
    digests, problems = inspect(dict(enumerate(pictures)), track)
    is_unanswered = unanswered(record)
    labelled = {digest for row, digest in digests.items() if not is_unanswered[row]}
    if not labelled:
        raise UserError(
            f"none of the images that {project.name} has labelled is in {project.image_folder}. "
            "If they have moved, give their folder with --data."
        )
    # An unlabelled copy of a test image would be trained on.
    rows = [row for row in digests if not (is_unanswered[row] and digests[row] in labelled)]
    kept, known = record.take(np.array(rows)), {pictures[row]: digests[row] for row in rows}
    identity = sweep_fingerprint(kept.dataset(list(known)), known)
    write_own(project.workspace.datasets, project.name, kept, identity, project.image_folder)
    return kept, list(problem_lines(record.ids, problems))

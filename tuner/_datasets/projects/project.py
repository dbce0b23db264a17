"""Saves, lists and loads the labelling projects of `tuner annotate`."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from search_spaces.errors import UserError, nearest_hint
from trainables.io.files import read_json, replacing
from tuner._datasets.image_folders import folder_with_most_images, paths_to_store
from tuner._datasets.image_paths import images_under
from tuner._datasets.names import NAME
from tuner._datasets.projects.classes import MODES, Classes
from tuner._datasets.projects.journal import FILE, History, flush_to_disk, read_history
from tuner._workspace.workspace import Workspace

VERSION = 1
_PROJECT_FILE = "project.json"


@dataclass(frozen=True)
class Project:
    """The images and classes of a labelling project. Its answers are in its journal."""

    workspace: Workspace
    name: str
    classes: Classes
    image_folder: Path
    images: tuple[str, ...]
    """Paths inside the image folder, as of the last time that the labelling page was served."""

    @property
    def folder(self) -> Path:
        return self.workspace.annotations / self.name

    @property
    def journal(self) -> Path:
        return journal_path(self.workspace, self.name)

    def history(self) -> History:
        return read_history(self.journal)

    def save(self) -> None:
        """Write `project.json` atomically, and return only once it is on the disk."""
        content = {
            "version": VERSION,
            "classes": self.classes.names,
            "super_classes": self.classes.super_classes,
            "image_folders": paths_to_store(self.image_folder, self.folder, self.workspace.root),
            "images": self.images,
        }
        with replacing(self.folder / _PROJECT_FILE) as scratch:
            scratch.write_text(json.dumps(content, indent=1))
            flush_to_disk(scratch)
        for folder in (self.folder, self.workspace.annotations, self.workspace.root):
            flush_to_disk(folder)


def journal_path(workspace: Workspace, name: str) -> Path:
    return workspace.annotations / name / FILE


def images_in(folder: Path, workspace: Workspace) -> tuple[str, ...]:
    """Return the sorted paths of the images inside a folder, which must be resolved."""
    excluded: tuple[str, ...] = ()
    if workspace.root.is_relative_to(folder):
        # The workspace lies inside the image folder, so leave out the figures that it holds.
        inside = workspace.root.relative_to(folder)
        excluded = tuple(f"{(inside / part).as_posix()}/" for part in ("reports", "mlflow"))
    # Hidden files are thumbnails or metadata.
    visible = (name for name in images_under(str(folder)) if "/." not in f"/{name}")
    return tuple(sorted(name for name in visible if not name.startswith(excluded)))


def project_names(workspace: Workspace) -> list[str]:
    """Return the sorted names of the workspace's labelling projects."""
    found = (path.parent.name for path in workspace.annotations.glob(f"*/{_PROJECT_FILE}"))
    return sorted(filter(NAME.fullmatch, found))


def _check_exists(workspace: Workspace, name: str) -> None:
    if name not in (names := project_names(workspace)):
        remedy = f"It has: {', '.join(names)}." if names else "`tuner annotate` starts one."
        raise UserError(
            f"{workspace.root} has no labelling project {name!r}.{nearest_hint(name, names)} "
            f"{remedy}"
        )


def load_project(workspace: Workspace, name: str) -> Project:
    """Read a project. It raises a `UserError` if the project is unknown or damaged."""
    _check_exists(workspace, name)
    path = workspace.annotations / name / _PROJECT_FILE
    try:
        content = read_json(path, VERSION) or {}
        super_classes = tuple(content["super_classes"]) if content["super_classes"] else None
        classes = Classes(tuple(content["classes"]), super_classes)
        folders = [(path.parent / stored).resolve() for stored in content["image_folders"]]
        images = tuple(content["images"])
    except (KeyError, TypeError) as error:
        raise UserError(
            f"{path} is damaged. Delete it and run `tuner annotate` as before: the answers are "
            "in the journal beside it."
        ) from error
    return Project(workspace, name, classes, folder_with_most_images(folders, images), images)


def measured_seconds(workspace: Workspace, name: str | None = None) -> dict[str, tuple[float, int]]:
    """For each mode that has answers, return the mean active seconds per answer and their number.

    This covers the named project, or every project in the workspace if `name` is None. Assisted
    answers are left out, since accepting a suggestion is quicker than labelling.
    """
    if name is not None:
        _check_exists(workspace, name)
    seconds = defaultdict(list)
    projects = project_names(workspace) if name is None else [name]
    for project in projects:
        for answer in read_history(journal_path(workspace, project)).answers():
            if not answer.assisted:
                seconds[answer.mode].append(answer.seconds)
    return {mode: (fmean(seconds[mode]), len(seconds[mode])) for mode in MODES if mode in seconds}

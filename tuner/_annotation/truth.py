"""`--truth`: the true classes of some of a project's images."""

import os
from dataclasses import dataclass
from pathlib import Path

from search_spaces.errors import UserError
from trainables.data.label_files.content import PRESENT, UNSURE, ReadOptions
from trainables.data.label_files.ledger import fold, some
from trainables.data.own.finding import find_images
from tuner._annotation.project import Project


@dataclass(frozen=True)
class ImageTruth:
    present: frozenset[str]
    unsure: frozenset[str]
    """Marked so in the file. They count neither for an answer nor against it."""


@dataclass(frozen=True)
class Truth:
    images: dict[str, ImageTruth]
    unlisted: frozenset[str] = frozenset()
    """The project's classes that the file does not know, and that are not scored either."""


def read_truth(path: Path, project: Project, options: ReadOptions) -> Truth:
    """What the file does not mention of an image is absent."""
    from trainables.data.label_files.reading import read_label_file

    labels = read_label_file(path.expanduser(), options)
    ours = {fold(name): name for name in project.classes.names}
    names = {at: ours[fold(name)] for at, name in enumerate(labels.classes) if fold(name) in ours}
    if not names:
        raise UserError(
            f"--truth {path} has none of the project's classes, but {some(labels.classes)}. "
            "Give a file that names them as --classes does."
        )
    files, _ = find_images(labels.ids, project.image_folder, prefer_folder=True)
    marks, listed, images = labels.marks, set(project.images), {}
    for row, file in files.items():
        if (image := os.path.relpath(file, project.image_folder)) in listed:
            span = slice(marks.indptr[row], marks.indptr[row + 1])
            stated = dict(zip(marks.indices[span].tolist(), marks.data[span], strict=True))
            present, unsure = (
                frozenset(names[at] for at in stated if stated[at] == mark and at in names)
                for mark in (PRESENT, UNSURE)
            )
            images[image] = ImageTruth(present, unsure)
    if not images:
        raise UserError(
            f"--truth {path} has none of the images in {project.image_folder}, but "
            f"{some(labels.ids[:3])}. Give a label file for those images."
        )
    return Truth(images, frozenset(project.classes.names) - set(names.values()))

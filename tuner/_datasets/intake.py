"""Turns a parsed label file into a dataset: finds its images, and decides on its splits."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from search_spaces.errors import UserError
from tuner._datasets.continuity import (
    earlier_image_folder,
    in_earlier_class_order,
    named_from,
    stays_partial,
)
from tuner._datasets.counts import read_counts
from tuner._datasets.digests import (
    ProgressTracker,
    hash_inputs,
    identical_groups,
    labels_fingerprint,
    problem_lines,
    sweep_fingerprint,
)
from tuner._datasets.earlier import Earlier
from tuner._datasets.formats.content import PRESENT, LabelFile
from tuner._datasets.group_hints import leak_hints
from tuner._datasets.groups import Grouping, group_names, grouping_warnings
from tuner._datasets.image_paths import default_folder, find_images
from tuner._datasets.inspection import Survey
from tuner._datasets.own_dataset import OwnDataset
from tuner._datasets.placement import Placement, Rows, memory_after, place_rows
from tuner._datasets.split_memory import DIGEST_LENGTH
from tuner._datasets.summary import misspelling_warnings, partial_file_warnings

_FULL_BY_DEFAULT = "the default; --partial overrides"


@dataclass(frozen=True)
class IntakeOptions:
    """The flags of `tuner data add` that decide how a label file becomes a dataset."""

    images: Path | None = None
    partial: bool | None = None
    """True for `--partial`, False for `--full`, and None for neither."""
    complete: tuple[str, ...] = ()
    """The splits that are fully labelled in a file that is otherwise partial."""
    counts: Path | None = None
    seed: int | None = None
    """None stands for the seed of the dataset that is replaced, or else for 0."""
    skip_bad: bool = False
    encoding: str | None = None
    """The text encoding of the `counts` file."""
    grouping: Grouping | None = None
    """None if neither of its flags is given. A dataset that is replaced then keeps its own."""
    has_class_file: bool = False
    """True if `--classes` decides the order of the classes."""


def survey_file(
    path: Path,
    labels: LabelFile,
    choices: IntakeOptions,
    track: ProgressTracker,
    earlier: Earlier | None = None,
) -> Survey:
    """Find and check a label file's images, and make a dataset with splits from it.

    Bad images keep their rows, unless `skip_bad` is set and at least one image is good. The images
    of `earlier`, the dataset that this one replaces, keep their splits.
    """
    earlier = earlier or Earlier()
    fully_labelled, assumed = _fully_labelled_rows(path, labels, choices)
    dataset = _unsplit_dataset(labels, fully_labelled, choices)
    if not choices.has_class_file:
        dataset = in_earlier_class_order(dataset, earlier.dataset)

    folder, files, problems = _locate_images(path, labels, choices.images)
    grouping = choices.grouping or Grouping()
    inside = {row: file.removeprefix(f"{folder}/") for row, file in files.items()}
    groups = group_names(grouping, labels, inside)
    pictures = {row: Path(file) for row, file in files.items()}
    inputs = pictures if labels.features is None else dict(enumerate(labels.features))
    digests, unreadable = hash_inputs(inputs, track)
    problems |= unreadable
    is_usable = not problems or (choices.skip_bad and bool(digests))

    order = list(digests) if is_usable else list(range(len(labels.ids)))
    names = list(labels.ids)
    if is_usable and files:
        # Name each row after its file, so that the spelling in the label file has no effect.
        folder = Path(os.path.commonpath({pictures[row].parent for row in order}))
        for row in order:
            names[row] = pictures[row].relative_to(folder).as_posix()
    order.sort(key=names.__getitem__)
    dataset = replace(dataset, ids=tuple(names)).take(np.array(order, np.int64))

    rows = Rows(
        dataset.ids,
        folder,
        digests=[digests.get(row, "")[:DIGEST_LENGTH] for row in order],
        copies=identical_groups(order, digests),
        groups=[groups[row] for row in order],
        positives=dataset.positives(),
        given=None if labels.splits is None else labels.splits[order],
    )
    placement = place_rows(rows, grouping, choices.seed, earlier)
    dataset = replace(dataset, parts=placement.splits)
    if is_usable and folder and placement.found:
        home = earlier_image_folder(dataset, folder, earlier.memory.records, placement.found)
        dataset = named_from(dataset, folder, home)
        rows = replace(rows, names=dataset.ids, folder=home)
    if assumed == _FULL_BY_DEFAULT and stays_partial(dataset, earlier.dataset):
        dataset = replace(dataset, whole=np.zeros(len(order), bool))
        assumed = "train and val still have one label an image; --complete or --full overrides"

    if is_usable and not dataset.is_too_large:
        by_path = {pictures[row]: digests[row] for row in order if row in pictures}
        fingerprint = sweep_fingerprint(dataset.for_training(list(by_path)), by_path)
    else:
        fingerprint = labels_fingerprint(dataset)
    warnings = [*labels.warnings, *misspelling_warnings(labels)]
    if assumed == _FULL_BY_DEFAULT:
        warnings.extend(partial_file_warnings(labels))
    warnings.extend(_split_warnings(labels, order, rows, placement, grouping))
    return Survey(
        dataset,
        fingerprint,
        rows.copies,
        rows.folder,
        problem_lines(labels.ids, problems),
        assumed,
        placement.origin,
        tuple(warnings),
        digests={position: digests[row] for position, row in enumerate(order) if row in digests},
        memory=memory_after(rows, placement, grouping, earlier),
        group_conflict=placement.conflict,
    )


def _split_warnings(
    labels: LabelFile, order: list[int], rows: Rows, placement: Placement, grouping: Grouping
) -> Iterator[str]:
    """Warn about moved images and about groups. `order` has each row's index in `labels`."""
    if placement.conflict:
        yield placement.conflict
    yield from placement.warnings
    yield from grouping_warnings(grouping, rows.groups, rows.names)
    columns = {
        heading: [values[row] for row in order] for heading, values in labels.other_columns.items()
    }
    # With groups, a part of the paths such as `study1` may well repeat in every group.
    yield from leak_hints(columns, () if grouping else rows.names, placement.splits)


def _unsplit_dataset(
    labels: LabelFile, fully_labelled: np.ndarray, choices: IntakeOptions
) -> OwnDataset:
    counts = labels.counts
    if choices.counts:
        counts = read_counts(choices.counts, labels, choices.encoding)
    return OwnDataset(
        labels.format,
        labels.classes,
        labels.ids,
        labels.marks,
        parts=np.zeros(len(labels.ids), np.int8),
        whole=fully_labelled,
        counts=counts,
        features=labels.features,
        box_areas=labels.box_areas,
        super_classes=labels.super_classes,
    )


def _fully_labelled_rows(
    path: Path, labels: LabelFile, choices: IntakeOptions
) -> tuple[np.ndarray, str]:
    """Return which rows are fully labelled (bool `[N]`), and the reason to show to the user."""
    count = len(labels.ids)
    if choices.complete:
        if choices.partial is False:
            raise UserError(
                "--complete is for a partial file, and --full says otherwise. Keep one."
            )
        if labels.splits is None:
            raise UserError(f"--complete needs the file's own splits: give {path} a split column.")
        for name in choices.complete:
            if name not in labels.splits:
                known = ", ".join(np.unique(labels.splits))
                raise UserError(f"--complete names {name}, but the splits of {path} are: {known}.")
        reason = f"the file's {' and '.join(choices.complete)} being fully labelled (--complete)"
        return np.isin(labels.splits, choices.complete), reason
    if choices.partial:
        return np.zeros(count, bool), "--partial"
    if choices.partial is False:
        return np.ones(count, bool), "--full"
    if ((labels.marks == PRESENT).sum(axis=1) == 1).all():
        return np.zeros(count, bool), "every image has exactly one label; --full overrides"
    return np.ones(count, bool), _FULL_BY_DEFAULT


def _locate_images(
    path: Path, labels: LabelFile, images: Path | None
) -> tuple[Path | None, dict[int, str], dict[int, str]]:
    """Return the folder that was searched, and then the two results of `find_images`."""
    if labels.features is not None:
        if images is not None:
            raise UserError(f"{path} holds features and needs no images. Leave out --images.")
        return None, {}, {}
    if images is not None and not images.is_dir():
        raise UserError(f"--images {images} is not a folder. Give the folder of the images.")
    folder = images.resolve() if images else default_folder(path)
    return folder, *find_images(labels.ids, folder, prefer_folder=images is not None)

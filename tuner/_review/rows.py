"""Gathers the images that a review looks at, with their features and the labels that it may see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from search_spaces.errors import UserError
from trainables.data.benchmarks.catalogue import DATASETS
from trainables.data.dataset import Dataset, Picture, Split
from trainables.data.splits import image_hashes
from trainables.data.stores import open_store
from trainables.io.fingerprints import FileDigests, fingerprint
from trainables.supervision.observed import NEGATIVE, POSITIVE, UNKNOWN
from tuner._datasets.corrections import Corrections
from tuner._datasets.groups import group_numbers
from tuner._datasets.splits import linked_units
from tuner._datasets.storage import read_memory
from tuner._progress import Progress
from tuner._requests import Request
from tuner._review.features import METHOD, PRESET, check_settings, choose_features, is_simulation
from tuner._review.result import ReviewRequest
from tuner._sweeps.builder import SweepBuilder, open_builder


@dataclass(frozen=True, eq=False)
class ReviewRows:
    """N images or feature rows, with their labels for C classes."""

    classes: tuple[str, ...]
    super_classes: tuple[str, ...] | None
    ids: Sequence[str]
    pictures: Sequence[Picture]
    splits: np.ndarray
    """str `[N]`: `train`, `val` or `test`."""
    backbone: str | None
    features: np.ndarray
    labels: np.ndarray
    """int8 `[N, C]` of POSITIVE, UNKNOWN and NEGATIVE."""
    asked: np.ndarray
    """bool `[N, C]`: the labels that an earlier review has asked about."""
    copies: np.ndarray
    """For each row, the first row with the same content."""
    units: np.ndarray
    """Equal for rows that a group or identical content connects."""
    corrections: Corrections


def gather_rows(request: ReviewRequest, progress: Progress) -> ReviewRows:
    """Load the dataset, and build any features that the cache lacks."""
    check_settings(request.settings)
    split_names = _split_names(request)
    trial = Request(
        "train",
        request.dataset,
        METHOD,
        request.data,
        PRESET,
        request.settings,
        workspace=request.workspace,
    )
    with open_builder(trial, progress=progress) as builder:
        dataset, groups, corrections = _load(builder, request)
        workspace = builder.context.workspace
        workspace.create()
        spec, backbone = choose_features(builder, trial, dataset)
        stores = builder.context.caches.inputs_for(spec).stores

    splits = [spec.data.splits[name] for name in split_names]
    ids = [image for split in splits for image in split.ids]
    digests = FileDigests(workspace.cache)
    copies = group_numbers([digest for split in splits for digest in _hashes(split, digests)])
    # The train labels are those that a method would get, so a simulation's truth stays hidden.
    labels = np.concatenate([spec.data.supervision.train, *map(_stored_labels, splits[1:])])
    asked = np.zeros(labels.shape, bool)
    for row, image in enumerate(ids):
        if image in corrections.asked:
            asked[row, corrections.asked[image]] = True
    return ReviewRows(
        dataset.classes,
        dataset.super_classes,
        ids,
        pictures=[picture for split in splits for picture in split.pictures],
        splits=np.repeat(split_names, [len(split) for split in splits]),
        backbone=backbone,
        features=np.concatenate([np.asarray(open_store(stores[name])) for name in split_names]),
        labels=labels,
        asked=asked,
        copies=copies,
        units=linked_units(copies, group_numbers([groups.get(image, "") for image in ids])),
        corrections=corrections,
    )


def _split_names(request: ReviewRequest) -> list[str]:
    """Return the splits to review, with train first. A simulation has labels only for train."""
    if not is_simulation(request.settings):
        return ["train", "val", "test"] if request.include_test else ["train", "val"]
    if request.include_test:
        raise UserError(
            "--set simulates the labels of the train split only. Leave out --include-test."
        )
    return ["train"]


def _load(
    builder: SweepBuilder, request: ReviewRequest
) -> tuple[Dataset, Mapping[str, str], Corrections]:
    """Return the dataset with its review answers, the group of each image, and those answers."""
    name = request.dataset
    if name in DATASETS:
        return builder.datasets.load(name, request.data), {}, Corrections()
    folder = request.data.expanduser() if request.data else None
    reviewed = builder.datasets.read_own(name, folder, whole_project=True)
    memory = read_memory(builder.context.workspace.datasets, name)
    groups = {record.name: record.group for record in memory.records} if memory else {}
    return reviewed.dataset.for_training(reviewed.pictures), groups, reviewed.corrections


def _hashes(split: Split, digests: FileDigests) -> list[str]:
    if split.features is None:
        return image_hashes(split, digests)
    return list(map(fingerprint, split.own_features()))


def _stored_labels(split: Split) -> np.ndarray:
    labels = np.where(split.labels, np.int8(POSITIVE), np.int8(NEGATIVE))
    if split.unknown is not None:
        labels[split.unknown] = UNKNOWN
    return labels

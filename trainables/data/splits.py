"""A dataset's train, val and test parts, and their fingerprint."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from trainables.data.dataset import Dataset, Split
from trainables.data.protocol import split_rows, subsample_rows
from trainables.fingerprints import FileDigests, fingerprint


def train_and_val_rows(dataset: Dataset, subsample: float = 1) -> tuple[np.ndarray, np.ndarray]:
    count, val = len(dataset.official_train), dataset.val_rows
    train, val = split_rows(count) if val is None else (np.setdiff1d(np.arange(count), val), val)
    return subsample_rows(train, val, subsample, subsample)


def split_dataset(dataset: Dataset, subsample: float = 1) -> dict[str, Split]:
    train, val = map(dataset.official_train.take, train_and_val_rows(dataset, subsample))
    return {"train": train, "val": val, "test": dataset.test}


def input_fingerprint(split: Split, digests: FileDigests) -> str:
    """Of the images' content, or of the feature rows."""
    if split.features is not None:
        return fingerprint(split.own_features())
    files = [picture for picture in split.pictures if isinstance(picture, Path)]
    return fingerprint(digests.of(files) if files else split.pictures)


def image_hashes(split: Split, digests: FileDigests) -> list[str]:
    """Of each image's content."""
    files = [picture for picture in split.pictures if isinstance(picture, Path)]
    return digests.of(files) if files else list(map(fingerprint, split.pictures))


def dataset_fingerprint(
    classes: Sequence[str], splits: Mapping[str, Split], inputs: Mapping[str, str]
) -> str:
    """`inputs` holds each split's `input_fingerprint`."""
    labels = {
        name: (split.ids, split.labels, *[split.unknown] * split.is_partial)
        for name, split in splits.items()
    }
    return fingerprint(classes, inputs, labels)

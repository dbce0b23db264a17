"""Recognises the images that trained or validated a model, from the workspace that made it.

A model file gets shared, so it holds no list of its training images.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trainables.data.benchmarks.catalogue import DATASETS
from trainables.data.dataset import Split
from trainables.io.fingerprints import sha256_of
from trainables.worker.segments import SCORES
from tuner._datasets.split_memory import DIGEST_LENGTH
from tuner._datasets.storage import read_memory
from tuner._evaluate.labelled import Labelled
from tuner._workspace.sharing import segments_of
from tuner._workspace.winners import all_winners
from tuner._workspace.workspace import Workspace


def seen_in_training(
    provenance: Mapping[str, Any], labelled: Labelled, workspace: Workspace
) -> np.ndarray | None:
    """Return bool `[N]`, or None if the workspace cannot tell."""
    used = _train_and_val_ids(provenance, workspace)
    if used is None:
        return None
    dataset, split = provenance["dataset"], labelled.split
    if dataset not in DATASETS and (memory := read_memory(workspace.datasets, dataset)):
        # Content finds a copy under any name.
        digests = {record.digest for record in memory.records if record.name in used}
        return np.array([digest[:DIGEST_LENGTH] in digests for digest in _digests(split)])
    if labelled.dataset == dataset:
        return np.array([name in used for name in split.ids])
    if dataset in DATASETS and dataset != "digits":
        # A benchmark's file names, such as COCO_train2014_000000000009, occur nowhere else.
        stems = {Path(name).stem for name in used}
        return np.array([Path(name).stem in stems for name in split.ids])
    return None


def _train_and_val_ids(provenance: Mapping[str, Any], workspace: Workspace) -> set[str] | None:
    for winner in all_winners(workspace):
        if winner.sweep == provenance.get("sweep"):
            segments, key = segments_of(workspace), winner.parts[0][1].seeds[0].key
            if segments.has_scores(key, "val"):
                with segments.storage.reading(key + SCORES) as path, np.load(path) as stored:
                    return {*stored["train_ids"].tolist(), *stored["val_ids"].tolist()}
    return None


def _digests(split: Split) -> list[str]:
    """Hash each image or feature row as `tuner data add` does."""
    inputs = split.pictures or split.own_features()
    return [
        sha256_of(each) if isinstance(each, Path) else hashlib.sha256(each.tobytes()).hexdigest()
        for each in inputs
    ]

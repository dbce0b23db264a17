"""Reads and writes the folder of finished segments. A segment is one epoch of one trial.

The folder holds three kinds of file:

- `KEY.safetensors` is the checkpoint after a segment.
- `KEY.scores.npz` holds the validation and test logits of an epoch that won a sweep. Its logits on
  a later test split are in `KEY.DATASET.scores.npz`, where DATASET is the dataset's fingerprint.
- `manifest-HASH.json` lists the results of one step of a job. It is written after the other files,
  so a segment is finished exactly when a manifest lists it.
"""

import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, NamedTuple

from search_spaces.metrics import BESIDES_MAP, MAP
from trainables.io.checksums import (
    DamagedFileError,
    is_intact_archive,
    read_checked_json,
    report_damage_once,
    write_checked_json,
)
from trainables.io.storage import Storage, StorageError

VERSION = 1
SCORES_VERSION = 1
CHECKPOINT, SCORES = ".safetensors", ".scores.npz"


@dataclass(frozen=True)
class Segment:
    """One epoch's result. It has no test score, so that model selection cannot use one."""

    key: str
    parent: str | None
    epoch: int
    seconds: float
    loss: float | None = None
    val_map: float | None = None
    val_map_single: float | None = None
    family: str | None = None
    """The trial's `Inputs.family`, by which `tuner gc` finds the checkpoints of a dataset."""
    torch: str | None = None
    """The version of torch that trained it. Earlier releases did not store this."""
    other_scores: Sequence[Sequence[float]] = ()
    """Each metric of `BESIDES_MAP`, on full and on single-positive validation labels.

    Earlier releases did not store them.
    """

    def score(self, metric: str, single: bool) -> float | None:
        """Return a validation score, or None if it was not stored."""
        if metric == MAP:
            return self.val_map_single if single else self.val_map
        index = BESIDES_MAP.index(metric)
        return self.other_scores[index][single] if index < len(self.other_scores) else None

    @property
    def diverged(self) -> bool:
        """Whether the loss or the validation logits were NaN or infinite."""
        return self.val_map is None


def best_keys(curve: Sequence[Segment], metric: str) -> set[str]:
    """Return the keys of the best epoch on each kind of validation labels, as a sweep may use."""
    return {
        max(curve, key=lambda segment: segment.score(metric, single) or 0).key
        for single in (False, True)
    }


@dataclass(frozen=True)
class HeldOutScore:
    """The test mAP of a checkpoint. `key` is its `score_key`."""

    key: str
    test_map: float
    torch: str | None = None
    """The version of torch that scored it, and that replayed any lost checkpoint for that."""


def score_key(key: str, new_test_set: str) -> str:
    """Name the scores of a checkpoint. `new_test_set` is as in `Inputs`."""
    return f"{key}.{new_test_set}" if new_test_set else key


@dataclass(frozen=True)
class KnownDataset:
    """A dataset that has been trained on. Another one with the same `training` shares epochs."""

    training: str
    """The fingerprint of everything but its test split."""
    fingerprint: str
    test_size: int


class Manifest(NamedTuple):
    """The content of a manifest file."""

    segments: Sequence[Segment] = ()
    tests: Sequence[HeldOutScore] = ()
    datasets: Sequence[KnownDataset] = ()


def is_manifest(name: str) -> bool:
    return name.startswith("manifest-")


@dataclass(frozen=True)
class SegmentFolder:
    """The folder of segments, on a disk or in a bucket."""

    storage: Storage

    def has_checkpoint(self, key: str) -> bool:
        return self.storage.size(key + CHECKPOINT) is not None

    def has_scores(self, key: str, split: str) -> bool:
        """Say whether an intact file has the logits of a split, and report a damaged one."""
        try:
            with self.storage.reading(key + SCORES) as path:
                if is_intact_archive(path):
                    with zipfile.ZipFile(path) as archive:
                        return f"{split}_logits.npy" in archive.namelist()
        except FileNotFoundError:
            return False
        report_damage_once(f"{self.storage}/{key}{SCORES}", "its epoch is scored again")
        return False

    def has_winner(self, key: str) -> bool:
        """Say whether the segment has both its scores and its checkpoint, as an export needs."""
        return self.has_scores(key, "val") and self.has_checkpoint(key)

    def stored_scores(self, key: str, prefixes: tuple[str, ...]) -> dict[str, Any]:
        """Return the arrays of a winner's file whose names begin with one of the prefixes."""
        import numpy as np  # Imported here so that `tuner status` starts quickly.

        with self.storage.reading(key + SCORES) as path:
            if not is_intact_archive(path):
                raise StorageError(
                    f"{self.storage}/{key}{SCORES} is damaged. Run the command again."
                )
            with np.load(path) as stored:
                return {name: stored[name] for name in stored.files if name.startswith(prefixes)}

    def weighted_scores(self, keys: Sequence[tuple[float, str]], split: str) -> dict[str, Any]:
        """Return `classes` and one split's stored arrays, for an ensemble of winners.

        `keys` holds (weight, key) pairs. The returned logits are the winners' weighted sum.
        """
        logits = []
        for weight, key in keys:
            arrays = self.stored_scores(key, (split, "classes"))
            logits.append(weight * arrays[f"{split}_logits"])
        return {**arrays, f"{split}_logits": sum(logits)}

    def discard_unless_scored(self, key: str) -> bool:
        """Delete a checkpoint unless it won a sweep, and say whether it was deleted."""
        if self.storage.size(key + SCORES) is not None:
            return False
        self.storage.delete(key + CHECKPOINT)
        return True

    def manifests(self) -> set[str]:
        """Return the file names of all the manifests."""
        return set(filter(is_manifest, self.storage.names()))

    def write_manifest(
        self,
        segments: Sequence[Segment] = (),
        tests: Sequence[HeldOutScore] = (),
        datasets: Sequence[KnownDataset] = (),
    ) -> str:
        """Store these results, and return the manifest's file name."""
        content: dict[str, Any] = {
            "segments": list(map(asdict, segments)),
            "tests": list(map(asdict, tests)),
        }
        # These two are stored beside the results, where earlier releases ignore them.
        if scores := {entry["key"]: entry.pop("other_scores") for entry in content["segments"]}:
            content["other_scores"] = scores
        for entry in (*content["segments"], *content["tests"]):
            content["torch"] = entry.pop("torch") or _torch_version()
        if datasets:
            content["datasets"] = list(map(asdict, datasets))
        name = _manifest_name(content)
        with self.storage.writing(name) as path:
            write_checked_json(path, content, VERSION)
        return name

    def read_manifest(self, name: str) -> Manifest:
        """Return a manifest's content, or raise `DamagedFileError`. A missing one is empty."""
        try:
            with self.storage.reading(name) as path:
                content = read_checked_json(path, VERSION)
        except FileNotFoundError:
            return Manifest()
        # The name is a hash of the content, so even a manifest without a checksum can be checked.
        if name != _manifest_name(content):
            raise DamagedFileError(f"{name} does not match its name")
        scores = content.get("other_scores", {})
        return Manifest(
            [
                Segment(
                    **each, torch=content.get("torch"), other_scores=scores.get(each["key"], ())
                )
                for each in content["segments"]
            ],
            [HeldOutScore(**entry, torch=content.get("torch")) for entry in content["tests"]],
            [KnownDataset(**entry) for entry in content.get("datasets", ())],
        )


def _manifest_name(content: dict[str, Any]) -> str:
    from trainables.io.fingerprints import fingerprint  # This imports NumPy.

    return f"manifest-{fingerprint(content)}.json"


@cache
def _torch_version() -> str:
    """Return the release of torch, without a suffix for the build such as `+cpu`."""
    from importlib.metadata import version

    return version("torch").partition("+")[0]

"""Reading every image once: is it whole, and which are identical?"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from trainables.data.dataset import Dataset, Picture
from trainables.data.own.finding import MISSING
from trainables.data.pictures import CHUNK, is_readable
from trainables.data.splits import dataset_fingerprint, input_fingerprint, split_dataset
from trainables.fingerprints import FileDigests, sha256_of

CORRUPT = "corrupt, or not an image"
Track = Callable[[Iterable[list[str]], int], Iterable[list[str]]]
"""Passes chunks through, given their total length, and may show progress."""


def inspect(inputs: Mapping[int, Picture], track: Track) -> tuple[dict[int, str], dict[int, str]]:
    """By row: the SHA-256 of each sound image or feature row, and the problem of each other one."""
    pictures = list(inputs.values())
    on_disk = bool(pictures) and isinstance(pictures[0], Path)

    def chunks() -> Iterator[list[str]]:
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            for first in range(0, len(pictures), CHUNK):
                chunk = pictures[first : first + CHUNK]
                yield list((pool.map if on_disk else map)(_verdict, chunk))

    digests: dict[int, str] = {}
    problems: dict[int, str] = {}
    shown = track(chunks(), len(inputs)) if on_disk else chunks()
    verdicts = [verdict for chunk in shown for verdict in chunk]
    for row, verdict in zip(inputs, verdicts, strict=True):
        (problems if verdict in (MISSING, CORRUPT) else digests)[row] = verdict
    return digests, problems


def _verdict(picture: Picture) -> str:
    if isinstance(picture, np.ndarray):
        return hashlib.sha256(picture.tobytes()).hexdigest()
    if not picture.is_file():
        return MISSING
    return sha256_of(picture) if is_readable(picture) else CORRUPT


def identical_groups(rows: Sequence[int], digests: Mapping[int, str]) -> np.ndarray:
    """For each of `rows`, the position among them of the first with the same content."""
    first: dict[str, int] = {}
    groups = np.arange(len(rows))
    for position, row in enumerate(rows):
        if row in digests:
            groups[position] = first.setdefault(digests[row], position)
    return groups


@dataclass(frozen=True)
class _KnownDigests(FileDigests):
    known: Mapping[Path, str] = field(default_factory=dict)

    def of(self, paths: Sequence[Path]) -> list[str]:
        return [self.known[path] for path in paths]


def sweep_fingerprint(dataset: Dataset, digests: Mapping[Path, str]) -> str:
    """The fingerprint that a sweep records, without reading the images again."""
    splits, known = split_dataset(dataset), _KnownDigests(Path(), known=digests)
    inputs = {name: input_fingerprint(split, known) for name, split in splits.items()}
    return dataset_fingerprint(dataset.classes, splits, inputs)

"""Remembering a folder of images, so that a workspace can move with or without it."""

import os
from collections.abc import Sequence
from pathlib import Path


def places_of(images: Path, seen_from: Path, workspace: Path) -> list[str]:
    # Nothing in a workspace holds its own path.
    absolute = [] if images.is_relative_to(workspace) else [str(images)]
    return [os.path.relpath(images, seen_from), *absolute]


def fullest(places: Sequence[Path], names: Sequence[str]) -> Path:
    """The first that holds the most of a sample of the images, or the last if none holds any."""
    sample = names[:: len(names) // 100 + 1]
    found = {folder: sum((folder / name).is_file() for name in sample) for folder in places}
    return max(found, key=found.__getitem__) if any(found.values()) else places[-1]

"""Finds and reads inputs that have no labels: images, folders of images or feature tables."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from search_spaces.errors import UserError, nearest_hint
from trainables.data.pictures import IMAGE_SUFFIXES
from tuner._datasets.image_paths import images_under


def find_inputs(given: Iterable[Path], images: bool) -> list[Path]:
    """Return the given files, with each folder replaced by the images in it.

    `images` is False for a model that reads feature tables, and a folder is then an error.
    """
    found = []
    wanted = "an image or a folder of images" if images else "a feature table (.npy, .npz, ARFF)"
    for path in map(Path.expanduser, given):
        if not path.exists():
            hint = nearest_hint(str(path), map(str, path.parent.glob("*")))
            raise UserError(f"there is no file or folder {path}.{hint} Give {wanted}.")
        if path.is_dir() and not images:
            raise UserError(f"this model reads feature tables (.npy, .npz, ARFF), not {path}.")
        inside = _images_under(path) if path.is_dir() else [path]
        if not inside:
            raise UserError(
                f"the folder {path} holds no image. Give a folder with files that end in one of: "
                f"{', '.join(IMAGE_SUFFIXES)}."
            )
        found += inside
    return found


def _images_under(folder: Path) -> list[Path]:
    paths = (folder / name for name in images_under(str(folder.resolve())))
    # Hidden files are thumbnails or metadata.
    return sorted(path for path in paths if not path.name.startswith("."))


def read_feature_rows(path: Path) -> tuple[list[str], np.ndarray]:
    """Return the ids and the features `[N, D]` of a feature table.

    A NumPy file may hold features alone. Any other is read as a label file, for its features.
    """
    if path.suffix.lower() not in (".npy", ".npz"):
        from tuner._datasets.formats.reading import read_label_file

        table = read_label_file(path)
        if table.features is None:
            raise UserError(f"{path} has no features. Give a .npy, .npz or ARFF table.")
        return list(table.ids), table.features
    try:
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            content = {"features": content}
        names = {name.lower(): name for name in content}
        name = next((names[n] for n in ("features", "x", "embeddings") if n in names), None)
        rows = np.atleast_2d(content[name or next(iter(content))]).astype(np.float32)
        ids = content[names["ids"]].astype(str).tolist() if "ids" in names else None
    except (OSError, ValueError, EOFError, StopIteration, zipfile.BadZipFile) as error:
        raise UserError(f"cannot read numbers from {path}: {error}") from error
    if (name is None and len(names) > 1) or (ids is not None and len(ids) != len(rows)):
        raise UserError(f"{path} needs an array `features`, and may have `ids`, one for each row.")
    return ids or [f"{path.name}:{row}" for row in range(len(rows))], rows

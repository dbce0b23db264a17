"""Writes and reads users' datasets. Each is one `NAME.npz`, with everything but the images."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from scipy.sparse import csr_array

from search_spaces.errors import UserError, nearest_hint
from trainables.data.benchmarks.catalogue import DATASETS
from trainables.data.dataset import Dataset, image_problems
from trainables.io.files import check_version, replacing
from tuner._datasets.image_folders import folder_with_most_images, paths_to_store
from tuner._datasets.image_paths import find_images
from tuner._datasets.names import NAME, own_datasets, slug_of
from tuner._datasets.own_dataset import ARRAYS, SPARSE_ARRAYS, OwnDataset
from tuner._datasets.split_memory import SplitMemory

VERSION = 1
_CSR_ARRAYS = ("data", "indices", "indptr")
_MEMORY = "split_memory"
_SIGNS_OF_DAMAGE = (BadZipFile, EOFError, KeyError, NotImplementedError, TypeError, ValueError)


@dataclass(frozen=True)
class Stored:
    """A dataset as it is read back from the workspace."""

    dataset: OwnDataset
    fingerprint: str
    """The fingerprint at the time when the dataset was added."""
    image_folders: tuple[Path, ...]
    """Where to look for the images: first relative to the workspace, then at their old path."""
    has_further_rows: bool = False
    """True if rows were added after reading, which `fingerprint` does not cover."""

    def folder(self) -> Path | None:
        """Return the folder that holds the images now, or None for a feature table."""
        if self.dataset.features is not None:
            return None
        return folder_with_most_images(self.image_folders, self.dataset.ids)

    def locate(self, images: Path | None) -> tuple[Path | None, list[Path]]:
        """Return the image folder and each row's path, whether or not that file exists.

        `images` is the value of `--data`. A feature table has no folder and no paths.
        """
        ids = self.dataset.ids
        if self.dataset.features is not None:
            if images is not None:
                raise UserError(
                    "this dataset holds features and reads no images. Leave out --data."
                )
            return None, []
        if images is None:
            folder = folder_with_most_images(self.image_folders, ids)
            return folder, [folder / name for name in ids]
        if not images.is_dir():
            raise UserError(f"--data {images} is not a folder. Give the folder of the images.")
        folder = images.resolve()
        files, _ = find_images(ids, folder)
        return folder, [Path(files.get(row, folder / name)) for row, name in enumerate(ids)]


def load_own(folder: Path, name: str, images: Path | None) -> Dataset:
    """Load a stored dataset for training. `images` replaces its stored image folder."""
    stored = read_own(folder, name)
    _, pictures = stored.locate(images)
    check_images_exist(name, pictures)
    return stored.dataset.for_training(pictures)


def check_images_exist(name: str, pictures: Sequence[Path]) -> None:
    """Raise a `UserError` that lists the dataset's missing images, if it has any."""
    if missing := [path for path in pictures if not path.is_file()]:
        remedy = (
            "If they have moved, give their folder with --data. If they are gone, run "
            f"`tuner data add {name}` again with --skip-bad --replace."
        )
        raise image_problems("missing", missing, remedy)


def check_name(name: str) -> None:
    """Raise a `UserError` if a new dataset cannot have this name."""
    if name.lower() in DATASETS:
        raise UserError(f"{name} is a built-in dataset. Choose another name: my-{name.lower()}.")
    if not NAME.fullmatch(name):
        raise UserError(
            f"{name!r} cannot name a dataset. Use up to 64 lower-case letters, digits, - and _, "
            f"such as {slug_of(name)}. The order is: tuner data add NAME PATH."
        )


def write_own(
    folder: Path,
    name: str,
    dataset: OwnDataset,
    fingerprint: str,
    images: Path | None,
    memory: SplitMemory | None = None,
) -> None:
    """Write `NAME.npz` atomically. `images` is the image folder, or None for a feature table."""
    workspace = folder.resolve().parent
    image_folders = paths_to_store(images, folder.resolve(), workspace) if images else []
    header = {"version": VERSION, "fingerprint": fingerprint, "image_folders": image_folders}
    header |= {key: getattr(dataset, key) for key in ("format", "classes", "super_classes", "ids")}
    arrays = {key: getattr(dataset, key) for key in ARRAYS if getattr(dataset, key) is not None}
    for key in SPARSE_ARRAYS:
        if (matrix := getattr(dataset, key)) is not None:
            arrays |= {f"{key}_{piece}": getattr(matrix, piece) for piece in _CSR_ARRAYS}
    if memory is not None:
        arrays[_MEMORY] = np.frombuffer(memory.to_json(), np.uint8)
    with replacing(folder / f"{name}.npz") as scratch:
        np.savez(scratch, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read_memory(folder: Path, name: str) -> SplitMemory | None:
    """Read the memory of splits from `NAME.npz`, even if another of its arrays is damaged.

    It returns None if the memory is damaged, or if the file is from a release that kept none.
    """
    try:
        with (
            (folder / f"{name}.npz").open("rb") as file,
            np.load(file, allow_pickle=False) as arrays,
        ):
            return SplitMemory.from_json(arrays[_MEMORY].tobytes())
    except (FileNotFoundError, *_SIGNS_OF_DAMAGE):
        return None


def read_own(folder: Path, name: str) -> Stored:
    """Read `NAME.npz`, without looking at the images."""
    if name not in (names := own_datasets(folder)):
        raise UserError(
            f"no dataset {name!r} was added to {folder}.{nearest_hint(name, names)} `tuner list` "
            "shows the datasets, and `tuner data add NAME PATH` adds one."
        )
    path = folder / f"{name}.npz"
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            check_version(path, header["version"], VERSION)
            shape = len(header["ids"]), len(header["classes"])
            fields = {key: arrays[key] for key in ARRAYS if key in arrays}
            for key in SPARSE_ARRAYS:
                if f"{key}_data" in arrays:
                    pieces = tuple(arrays[f"{key}_{piece}"] for piece in _CSR_ARRAYS)
                    fields[key] = csr_array(pieces, shape)
        super_classes = tuple(header["super_classes"]) if header["super_classes"] else None
        classes = tuple(header["classes"])
        ids = tuple(header["ids"])
        dataset = OwnDataset(header["format"], classes, ids, super_classes=super_classes, **fields)
        image_folders = tuple((folder / stored).resolve() for stored in header["image_folders"])
        return Stored(dataset, header["fingerprint"], image_folders)
    except _SIGNS_OF_DAMAGE as error:
        raise UserError(
            f"{path} is damaged. Run `tuner data add {name}` again with --replace."
        ) from error

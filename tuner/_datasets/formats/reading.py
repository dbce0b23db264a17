"""Chooses the reader for a label file or folder. `_READERS`, at the end, lists the formats."""

import csv
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from search_spaces.errors import UserError, unknown_choice
from trainables.io.text import encoding_warnings
from tuner._datasets.formats import yolo
from tuner._datasets.formats.annotation_xml import read_cvat
from tuner._datasets.formats.arff import arff_files_of, dataset_name_of, read_arff, read_one_arff
from tuner._datasets.formats.class_file import apply_class_file
from tuner._datasets.formats.content import LabelFile, ReadOptions
from tuner._datasets.formats.delimited import read_delimited
from tuner._datasets.formats.folders import read_folder
from tuner._datasets.formats.json_files import JSON_LINES_SUFFIXES, read_json_file, starts_like_json
from tuner._datasets.formats.layouts import read_table
from tuner._datasets.formats.npz import read_npz
from tuner._datasets.formats.parquet import read_parquet
from tuner._datasets.formats.sources import (
    read_archive,
    read_xml,
    suffix_of,
)
from tuner._datasets.formats.table import Table
from tuner._datasets.formats.workbook import read_workbook

_UNSUPPORTED = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Save it as CSV or .xlsx."),
    **dict.fromkeys((".npy", ".pkl", ".pt"), "Save `features` and `labels` with np.savez."),
    **dict.fromkeys((".7z", ".rar", ".bz2", ".xz"), "Extract it first."),
}
"""What to tell the user about each kind of file that is not read."""
_DAMAGED_FILE_ERRORS = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
    csv.Error,
)


def read_label_file(source: Path | Table, options: ReadOptions = ReadOptions()) -> LabelFile:  # noqa: B008
    """Read a label file, a folder or a table in memory, and apply `--classes` to it."""
    path = source.path if isinstance(source, Table) else source
    if options.minus_one not in (None, "negative", "unknown"):
        raise unknown_choice("--minus-one", str(options.minus_one), ("negative", "unknown"))
    if options.blank not in (None, "negative", "unknown"):
        raise unknown_choice("--blank", str(options.blank), ("negative", "unknown"))
    with encoding_warnings() as guessed_encodings:
        if isinstance(source, Table):
            file = read_table(source, options)
        elif path.is_dir():
            with _as_user_errors(path):
                file = read_folder(path, options, _read_file)
        else:
            file = _read_file(path, options)
        if options.group_column and file.groups is None:
            raise UserError(
                f"{path} is read as {file.format}, which has no columns, so --group-column "
                f"cannot name {options.group_column!r}. Give a table that has that column."
            )
        if options.classes is not None:
            with _as_user_errors(options.classes):
                file = apply_class_file(file, options.classes, options.encoding)
    return replace(file, warnings=(*guessed_encodings, *file.warnings))


@contextmanager
def _as_user_errors(path: Path) -> Iterator[None]:
    """Turn the errors that parsers raise on a damaged file into a `UserError`."""
    try:
        yield
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply. Check that it is the label file.") from error
    except (
        OSError,
        RuntimeError,
        MemoryError,
        UnicodeError,
        pa.ArrowException,
        *_DAMAGED_FILE_ERRORS,
    ) as error:
        if isinstance(error, OSError) and error.filename:
            cause = f"cannot read {error.filename}: {error.strerror}. Check the path."
        else:
            cause = f"cannot read {path} ({error}). It may be cut short: export it again."
        raise UserError(cause) from error


def _read_file(path: Path, options: ReadOptions) -> LabelFile:
    suffix = suffix_of(path)
    if suffix in (".yaml", ".yml", ".names"):
        raise UserError(f"{path} holds no labels. For YOLO data, give the folder it is in.")
    if suffix in _UNSUPPORTED:
        raise UserError(f"{path}: {suffix} files are not read. {_UNSUPPORTED[suffix]}")
    with _as_user_errors(path):
        return _READERS.get(suffix, _read_text)(path, options)


def _read_text(path: Path, options: ReadOptions) -> LabelFile:
    # A pipe can be read only once, so it is taken to hold a table.
    if path.is_file() and starts_like_json(path):
        return read_json_file(path, options)
    return read_table(read_delimited(path, options), options)


def _read_parquet_table(path: Path, options: ReadOptions) -> LabelFile:
    return read_table(read_parquet(path), options)


def _read_excel_table(path: Path, options: ReadOptions) -> LabelFile:
    return read_table(read_workbook(path, options), options)


def _read_yolo_archive(path: Path, options: ReadOptions) -> LabelFile:
    members = read_archive(path, yolo.TEXT_SUFFIXES)
    if not yolo.is_yolo(list(members), members.__getitem__):
        raise UserError(f"{path} holds no YOLO labels. Extract it to read other formats.")
    return yolo.read_yolo(path, list(members), members.__getitem__, options)


def _read_xml(path: Path, options: ReadOptions) -> LabelFile:
    root = read_xml(path, options.encoding)
    match root.tag:
        case "annotations":
            return read_cvat(path, root)
        case "annotation":
            raise UserError(f"{path} describes one image. Give the folder of such VOC files.")
        case "labels":
            if files := arff_files_of(path):
                return read_arff(files, options)
            raise UserError(
                f"{path} only names labels. Put {dataset_name_of(path)}.arff beside it."
            )
    raise UserError(f"{path} is not CVAT, VOC or Mulan XML. Export it as one of those, or as CSV.")


_READERS: dict[str, Callable[[Path, ReadOptions], LabelFile]] = {
    ".arff": read_one_arff,
    ".json": read_json_file,
    **dict.fromkeys(JSON_LINES_SUFFIXES, read_json_file),
    ".npz": read_npz,
    ".parquet": _read_parquet_table,
    ".pq": _read_parquet_table,
    ".tar": _read_yolo_archive,
    ".tgz": _read_yolo_archive,
    ".xlsm": _read_excel_table,
    ".xlsx": _read_excel_table,
    ".xml": _read_xml,
    ".zip": _read_yolo_archive,
}
"""The reader for each suffix. Any other file is read as a text table or as JSON Lines."""

"""Keeps a copy of a file that `predict --out` is about to replace, such as the user's labels."""

import shutil
from itertools import count
from pathlib import Path
from zipfile import BadZipFile

_STARTS_OF_PREDICTIONS = (b'"image","labels","score_', b'{"predictions": [')


def back_up_unless_predictions(path: Path) -> Path | None:
    """Copy the file to an unused name beside it, and return that name.

    Nothing is copied if the file is missing or empty, or if it holds earlier predictions.
    """
    if not path.is_file() or not path.stat().st_size or _holds_predictions(path):
        return None
    names = (path.with_stem(f"{path.stem}.backup-{number}") for number in count(1))
    backup = next(name for name in names if not name.exists())
    shutil.copy2(path, backup)
    return backup


def _holds_predictions(path: Path) -> bool:
    with path.open("rb") as file:
        if path.suffix.lower() != ".xlsx":
            return file.read(100).startswith(_STARTS_OF_PREDICTIONS)
        from openpyxl import load_workbook

        try:
            return load_workbook(file, read_only=True).sheetnames == ["predictions"]
        except (BadZipFile, KeyError):
            return False

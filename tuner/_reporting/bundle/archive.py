"""Writes a bundle's zip file, and refuses to replace any other file with it."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

from search_spaces.errors import UserError
from trainables.io.files import can_write_in, replacing
from tuner._reporting.bundle.manifest import MANIFEST, SCRIPT


def check_bundle_path(given: Path) -> Path:
    """Return the absolute path of `--bundle`. Call this before any long work."""
    path = given.expanduser().absolute()
    if path.suffix.lower() != ".zip":
        raise UserError(f"--bundle takes the name of a .zip file, such as bundle.zip, not {given}.")
    if path.is_dir() or not can_write_in(path.parent):
        raise UserError(f"--bundle {given} is not a file that can be written. Name another.")
    if path.exists() and path.stat().st_size and not _is_a_bundle(path):
        raise UserError(f"--bundle {given} exists and is not a bundle. Move it, or name another.")
    return path


def write_archive(path: Path, members: Mapping[str, bytes]) -> None:
    """No member has an owner or a time, which would tell of the author's machine."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name == SCRIPT else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _is_a_bundle(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {MANIFEST, SCRIPT} <= set(archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False

"""Lets a dry run plan against a workspace and a storage without writing to either.

Planning fills caches, stores a labelling project's dataset and updates the ledger. In a preview,
those parts of the workspace lie in a temporary folder, which starts with links to the real files.
A write replaces the link and leaves the real file as it was.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainables.io.storage import Folder
from tuner._workspace.mirror import preview_restore
from tuner._workspace.mlflow_database import copy_database
from tuner._workspace.sharing import remember_storage, requested_storage, shared_storage
from tuner._workspace.workspace import Workspace

_FROM_STORAGE = ("backbones", "plugins", "datasets", "annotations")
"""The folders that planning reads, of those that a workspace takes from a new storage."""


@contextmanager
def preview(workspace: Workspace, given_storage: str | None) -> Iterator[Workspace]:
    """Yield the workspace as it would be with the storage attached.

    A writable workspace for which no storage is named is yielded itself, so that the file hashes
    that the dry run computes are kept for the real one.
    """
    requested = requested_storage(workspace, given_storage)
    if requested is None and workspace.is_writable:
        yield workspace
        return
    attached = shared_storage(workspace)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary, *workspace.root.parts[1:])
        Workspace(scratch).create()
        view = Workspace(workspace.root, scratch)
        _link_files(workspace, view)
        _link_surroundings(workspace.root, scratch)
        if storage := requested or attached:
            remember_storage(view, storage)
            if storage != attached:
                preview_restore(workspace, storage, _FROM_STORAGE, scratch)
        yield view


def _link_files(workspace: Workspace, view: Workspace) -> None:
    """Files that are changed in place, which are the journals and the ledger, are copied."""
    for real, stand_in, add in (
        (workspace.cache, view.cache, _link),
        (workspace.backbones, view.backbones, _link),
        (workspace.plugins, view.plugins, _link),
        (workspace.datasets, view.datasets, _link),
        (workspace.annotations, view.annotations, shutil.copyfile),
    ):
        stand_in.mkdir(exist_ok=True)
        for name in Folder(real).names():
            (stand_in / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # A running command renames its half-written files.
                add(real / name, stand_in / name)
    view.locks.mkdir()
    if workspace.ledger.exists():
        copy_database(workspace.ledger, view.ledger)


def _link(real: Path, link: Path) -> None:
    link.symlink_to(real)


def _link_surroundings(root: Path, scratch: Path) -> None:
    """Link the folders in and around the workspace, since datasets hold relative image paths."""
    for real, stand_in in zip((root, *root.parents), (scratch, *scratch.parents), strict=False):
        with suppress(OSError):  # The folder may not exist yet, or may be closed to this user.
            for entry in os.scandir(real):
                with suppress(OSError):  # The name may be taken by one of the stand-ins.
                    if entry.is_dir():
                        _link(real / entry.name, stand_in / entry.name)

"""The paths inside a workspace. It can be moved, since tuner's files never hold its own path."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from search_spaces.errors import UserError
from trainables.io.files import can_write_in, check_version, nearest_existing, write_json

VERSION = 1


@dataclass(frozen=True)
class Workspace:
    """The folder that holds caches, results and the MLflow store. See `docs/workspace.md`."""

    root: Path
    scratch: Path | None = None
    """For a dry run, a temporary folder that takes the place of the parts that planning writes."""

    @classmethod
    def locate(cls, given: Path | None) -> Self:
        """Return the workspace at `given`, $TUNER_WORKSPACE or the default. It need not exist."""
        root = given or Path(os.environ.get("TUNER_WORKSPACE") or "tuner-workspace")
        workspace = cls(root.expanduser().resolve())
        if not nearest_existing(workspace.root).is_dir():
            raise UserError(f"--workspace {root} is not a folder. Name another.")
        if workspace.exists:
            workspace._check_marker()
        return workspace

    @property
    def exists(self) -> bool:
        return self._marker.exists()

    @property
    def is_writable(self) -> bool:
        """Whether this user may write to the workspace, or create it."""
        return all(map(can_write_in, (self.root, self.cache, self.locks, self.mlflow)))

    def create(self) -> None:
        """Create the workspace if need be, or raise a UserError if it cannot be written."""
        if self.exists and not self.is_writable:
            raise UserError(
                f"cannot write to {self.root}: it is read-only. Name another --workspace, such as "
                "a copy of this one."
            )
        try:
            for folder in (self.cache, self.segments, self.sweeps):
                folder.mkdir(parents=True, exist_ok=True)
            if not self.exists:
                write_json(self._marker, {}, VERSION)
        except OSError as error:
            raise UserError(
                f"cannot write to {self.root}: {error.strerror}. Name another --workspace."
            ) from error

    def _check_marker(self) -> None:
        """Refuse a `workspace.json` of another program, such as Nx, or of a later release."""
        try:
            content = json.loads(self._marker.read_bytes())
        except (ValueError, IsADirectoryError):
            content = None
        match content:
            case {"version": int(version), **others} if not others:
                check_version(self._marker, version, VERSION)
            case None if self.segments.is_dir() and self.sweeps.is_dir():
                pass  # The file is damaged, but the folder is a workspace and needs nothing in it.
            case _:
                raise UserError(
                    f"{self._marker} was not written by tuner, so that folder is not a workspace. "
                    f"Name another --workspace, such as {self.root / 'tuner-workspace'}."
                )

    @property
    def _written_root(self) -> Path:
        return self.scratch or self.root

    @property
    def _marker(self) -> Path:
        return self._written_root / "workspace.json"

    @property
    def storage_file(self) -> Path:
        return self._written_root / "storage.json"

    @property
    def cache(self) -> Path:
        return self._written_root / "cache"

    @property
    def segments(self) -> Path:
        return self.root / "segments"

    @property
    def sweeps(self) -> Path:
        return self.root / "sweeps"

    @property
    def winners(self) -> Path:
        return self.root / "winners"

    @property
    def backbones(self) -> Path:
        return self._written_root / "backbones"

    @property
    def plugins(self) -> Path:
        return self._written_root / "plugins"

    @property
    def datasets(self) -> Path:
        return self._written_root / "datasets"

    @property
    def annotations(self) -> Path:
        return self._written_root / "annotations"

    @property
    def jobs(self) -> Path:
        return self.root / "jobs"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def mlflow(self) -> Path:
        return self.root / "mlflow"

    @property
    def ledger(self) -> Path:
        return self._written_root / "ledger.sqlite"

    @property
    def locks(self) -> Path:
        return self._written_root / "locks"

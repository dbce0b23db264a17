"""Downloads the JSON and NumPy artifacts of MLflow runs, and checks their versions."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from analysis.records import Scores
from trainables.io.files import check_version
from tuner._tracking.schema import Tag, Version


class ArtifactReader:
    """Downloads each artifact once. One that cannot be read adds to `warnings`."""

    def __init__(self, client: MlflowClient, download_folder: Path) -> None:
        self._client = client
        self._download_folder = download_folder
        self._downloads: dict[tuple[str, str], Path | None] = {}
        self.warnings: list[str] = []

    def json(self, run: Run, name: str, version: int) -> Any:
        """Return the content of a JSON artifact, or None if it cannot be read."""
        label = Path(f"run {run.info.run_id}")
        check_version(label, int(run.data.tags[Tag.VERSION]), Version.RUNS)
        path = self._download(run.info.run_id, name)
        if path is None:
            return None
        try:
            content = json.loads(path.read_bytes())
        except ValueError:
            self._warn_unreadable(run.info.run_id, name)
            return None
        if content:
            check_version(label / name, content["version"], version)
        return content

    def arrays(self, run_id: str, name: str, version: int) -> Scores | None:
        """Return the arrays of an `.npz` artifact but for images' ids, or None if unreadable."""
        path = self._download(run_id, name)
        if path is None:
            return None
        try:
            with np.load(path) as file:
                arrays = {key: file[key] for key in file.files if not key.endswith("_ids")}
            found = int(arrays["version"])
        except (EOFError, KeyError, OSError, ValueError, zipfile.BadZipFile, zlib.error):
            self._warn_unreadable(run_id, name)
            return None
        check_version(path, found, version)
        return arrays

    def _download(self, run_id: str, name: str) -> Path | None:
        if (run_id, name) not in self._downloads:
            folder = self._download_folder / run_id
            folder.mkdir(exist_ok=True)
            try:
                path = self._client.download_artifacts(run_id, name, str(folder))
                self._downloads[run_id, name] = Path(path)
            except (MlflowException, OSError):
                self._downloads[run_id, name] = None
                self._warn_unreadable(run_id, name)
        return self._downloads[run_id, name]

    def _warn_unreadable(self, run_id: str, name: str) -> None:
        warning = (
            f"cannot read {name} of run {run_id}, so the report leaves it out. If the file is "
            "missing, run that run's command again in the workspace that trained it."
        )
        if warning not in self.warnings:
            self.warnings.append(warning)

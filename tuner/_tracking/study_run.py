"""A study's MLflow run, which lists its sweeps."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from tuner._tracking.recorder import Recorder

VERSION = 1
EXPERIMENT = "tuner studies"


class StudyRun:
    def __init__(self, recorder: Recorder, study_id: str, name: str, command: str) -> None:
        self._recorder, self._id, self._name, self._command = recorder, study_id, name, command
        self.is_open = False

    def write(
        self, arms: Sequence[Mapping[str, object]], status: str, files: Sequence[Path] = ()
    ) -> None:
        with self._recorder.writing:
            tree = self._recorder.tree(EXPERIMENT, self._id)
            datasets = " ".join(dict.fromkeys(str(arm["dataset"]) for arm in arms))
            parameters = {"study": self._name, "datasets": datasets}
            run = tree.run("study", f"{self._name} {datasets}", "study", None, parameters)
            tree.attach_json(run, "study.json", {"version": VERSION, "arms": arms})
            for file in files:
                tree.attach(run, file)
            if files:
                tree.tag(run, {"tuner.files": " ".join(file.name for file in files)})
            now = datetime.now(UTC).isoformat(timespec="microseconds")
            tree.tag(run, {"tuner.command": self._command, "tuner.updated": now})
            tree.set_status(run, status)
        self.is_open = True

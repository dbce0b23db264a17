"""Writes the MLflow run that sums up a study or an `auto` command. Its sweeps have their own."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from search_spaces.metrics import MAP
from search_spaces.settings import assignments
from tuner._results import AutoResult, SweepResult
from tuner._tracking.recorder import Recorder
from tuner._tracking.run_text import short_id
from tuner._tracking.schema import (
    STUDIES_EXPERIMENT,
    Artifact,
    AutoJson,
    Kind,
    Metric,
    Node,
    Param,
    SourcesJson,
    Status,
    StudyJson,
    Tag,
    Version,
)

if TYPE_CHECKING:
    from tuner._tracking.runs import Run, RunTree

_FileWriters = Mapping[str, Callable[[Path], None]]
"""For each artifact's name, a function that writes the file to a given path."""


class StudyRun:
    """The MLflow run of a study, which lists the study's sweeps."""

    def __init__(self, recorder: Recorder, study_id: str, name: str, command: str) -> None:
        self._recorder = recorder
        self._id = study_id
        self._name = name
        self._command = command
        recorder.check(STUDIES_EXPERIMENT)

    def submit(
        self, content: StudyJson, sources: SourcesJson, status: str, files: _FileWriters
    ) -> None:
        """Queue an update of the run."""
        self._recorder.submit(self._id, partial(self._write, content, sources, status, files))

    def _write(
        self, content: StudyJson, sources: SourcesJson, status: str, files: _FileWriters
    ) -> None:
        tree = self._recorder.tree(STUDIES_EXPERIMENT, self._id)
        datasets = " ".join(dict.fromkeys(str(arm["dataset"]) for arm in content["arms"]))
        parameters = {Param.STUDY: self._name, Param.DATASETS: datasets}
        name = f"{self._name} {datasets}"
        run = tree.find_or_create(Node.STUDY, name, Kind.STUDY, None, parameters)
        tree.tag_unless_edited(run, Tag.NAME, f"{name} {short_id(self._id)}", name)
        tree.attach_json(run, Artifact.STUDY_JSON, content)
        attach_sources(tree, run, sources)
        file_names = " ".join(files)
        for file_name, write in files.items():
            if not tree.has_file(run, file_name):
                with tempfile.TemporaryDirectory() as scratch:
                    path = Path(scratch, file_name)
                    write(path)
                    tree.attach(run, path)
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        tree.tag(run, {Tag.COMMAND: self._command, Tag.UPDATED: now, Tag.FILES: file_names})
        tree.set_status(run, status)

    def submit_progress(self, done: int, total: int) -> None:
        """Queue an update of how many of the study's sweeps have ended."""

        def write() -> None:
            tree = self._recorder.tree(STUDIES_EXPERIMENT, self._id)
            if run := tree.find(Node.STUDY):
                tree.log_changed(run, {Metric.PROGRESS: round(done / total, 2)})
                tree.tag(run, {Tag.PROGRESS: f"{done}/{total} sweeps" if done < total else ""})
                tree.send(run)

        # Under the study's own id, this would replace a queued write of its sweeps.
        self._recorder.submit(f"{self._id}-progress", write)


def record_auto(recorder: Recorder, auto_id: str, command: str, result: AutoResult) -> None:
    """Queue the run that holds the winner and the leaderboard of `auto`."""

    def write() -> None:
        tree = recorder.tree(result.dataset, auto_id)
        parameters = {
            Param.DATASET: result.dataset,
            Param.PRESET: result.preset,
            Param.LABELS: result.labels,
        }
        first_name = f"{result.dataset} auto"
        run = tree.find_or_create(Node.SWEEP, first_name, Kind.AUTO, None, parameters)
        name = f"auto val {result.val_map:.2f} {short_id(auto_id)}: {result.method}"
        tree.tag_unless_edited(run, Tag.NAME, name, first_name)
        rows = [asdict(row) for row in result.leaderboard]
        content = AutoJson(version=Version.AUTO_JSON, leaderboard=rows)
        tree.attach_json(run, Artifact.AUTO_JSON, content)
        write_winner_scores(tree, run, result)
        tree.tag(run, {Tag.COMMAND: command, Tag.BEST_PREFIX + Param.METHOD: result.method})
        tree.tag(run, {Tag.BEST: assignments({Param.METHOD: result.method, **result.best})})
        tree.set_status(run, Status.FINISHED)

    recorder.submit(auto_id, write)


def attach_sources(tree: "RunTree", run: "Run", sources: SourcesJson) -> None:
    """Keep the user's files with a sweep or a study, if it has any."""
    if sources["plugins"] or sources["files"] or "study_file" in sources:
        tree.attach_json(run, Artifact.SOURCES_JSON, sources)


def write_winner_scores(tree: "RunTree", run: "Run", result: SweepResult) -> None:
    """Put the winner's scores on the top-level run of a sweep or of `auto`."""
    metrics = {
        **{Metric.TEST_PREFIX + name: each.mean for name, each in result.test_metrics.items()},
        Metric.TEST_MAP_STD: result.test_map.std,
        Metric.SEEDS: len(result.test_map.seeds),
        Metric.BEST_VAL_MAP: result.val_map,
    }
    if result.metric != MAP and result.val_score is not None:
        metrics[Metric.BEST_VAL_SCORE] = result.val_score
    tree.log_changed(run, metrics)
    # A class's name may hold characters that MLflow refuses in the name of a metric.
    content = {
        "version": Version.METRICS_JSON,
        "test_metrics": {name: asdict(each) for name, each in result.test_metrics.items()},
        "test_class_ap": result.test_class_ap,
    }
    tree.attach_json(run, Artifact.METRICS_JSON, content)

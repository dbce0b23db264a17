"""Reads all that MLflow holds of a sweep's trials: their settings, scores and curves."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from mlflow import MlflowClient
from mlflow.entities import Run

from tuner._tracking.run_index import RunIndex, RunSummary, sqlite_file
from tuner._tracking.schema import Metric, Tag

CURVES = (Metric.VAL_MAP, Metric.LOSS, Metric.VAL_MAP_SINGLE, Metric.VAL_SCORE, Metric.SECONDS)


@dataclass(frozen=True)
class TrialRun:
    """A trial's run, with its parameters and curves, and the run of its stage."""

    run: RunSummary
    stage: RunSummary
    stage_number: int
    index: int
    parameters: dict[str, str] = field(default_factory=dict)
    curves: dict[str, dict[int, float]] = field(default_factory=dict)
    """For each of `CURVES` that the trial has, its value by epoch."""


class TrialRuns:
    """Reads a SQLite store directly, because MLflow's client needs a query for each curve."""

    def __init__(self, client: MlflowClient) -> None:
        self._client = client
        self._index = RunIndex(client)

    def of(self, sweep: Run) -> list[TrialRun]:
        """Return the sweep's trials in order. Of two at one index, the later holds."""
        runs = self._index.of(sweep.info.experiment_id, sweep.data.tags[Tag.OWNER])
        stage_ids = sweep.data.tags.get(Tag.STAGES, "").split(",")
        by_place = {}
        for run in sorted(runs.values(), key=lambda run: run.started):
            parent = run.tags.get(Tag.PARENT)
            if Tag.INDEX in run.tags and parent in stage_ids and parent in runs:
                place = stage_ids.index(parent) + 1, int(run.tags[Tag.INDEX])
                by_place[place] = TrialRun(run, runs[parent], *place)
        trials = [by_place[place] for place in sorted(by_place)]
        if path := sqlite_file(self._client):
            with closing(sqlite3.connect(path, timeout=600)) as db:
                for trial in trials:
                    _fill(trial, *_from_database(db, trial.run.id))
        else:
            for trial in trials:
                parameters = self._client.get_run(trial.run.id).data.params
                _fill(trial, parameters, self._points(trial.run))
        return trials

    def _points(self, run: RunSummary) -> Iterator[tuple[str, int, float]]:
        for name in run.metrics.keys() & set(CURVES):
            for point in self._client.get_metric_history(run.id, name):
                yield name, point.step, point.value


def _from_database(
    db: sqlite3.Connection, run_id: str
) -> tuple[dict[str, str], Iterator[tuple[str, int, float]]]:
    parameters = dict(db.execute("SELECT key, value FROM params WHERE run_uuid = ?", [run_id]))
    query = "SELECT key, step, value, is_nan FROM metrics WHERE run_uuid = ? ORDER BY timestamp"
    rows = db.execute(query, [run_id])
    points = ((key, step, math.nan if is_nan else value) for key, step, value, is_nan in rows)
    return parameters, (point for point in points if point[0] in CURVES)


def _fill(
    trial: TrialRun, parameters: dict[str, str], points: Iterator[tuple[str, int, float]]
) -> None:
    trial.parameters.update(parameters)
    for name, epoch, value in points:
        trial.curves.setdefault(name, {})[epoch] = value

"""Lists the MLflow runs of a sweep quickly, for reports that read thousands of trials."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from mlflow import MlflowClient

from tuner._tracking.schema import Tag, tag_filter
from tuner._tracking.store import search_runs


@dataclass(frozen=True)
class RunSummary:
    """An MLflow run with its tags and the latest value of each metric, but no parameters."""

    id: str
    status: str
    started: int
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)


RunsById = dict[str, RunSummary]


class RunIndex:
    """Finds all the runs of a sweep.

    A SQLite store is read directly and only once, because MLflow's client is slow: it builds an
    object for every tag. Any other store is read through the client.
    """

    def __init__(self, client: MlflowClient) -> None:
        self._client = client

    def of(self, experiment: str, sweep_id: str) -> RunsById:
        """Return the sweep's own run and those of its stages and trials."""
        if self._from_sqlite is None:
            return self.through_client(experiment, sweep_id)
        return self._from_sqlite.get(sweep_id, {})

    def through_client(self, experiment: str, sweep_id: str) -> RunsById:
        """Return the same runs by way of MLflow's client, which works on every store."""
        runs = {}
        for run in search_runs(self._client, [experiment], tag_filter(Tag.OWNER, sweep_id)):
            info, data = run.info, run.data
            runs[info.run_id] = RunSummary(
                info.run_id, info.status, info.start_time, data.tags, data.metrics
            )
        return runs

    @cached_property
    def _from_sqlite(self) -> dict[str, RunsById] | None:
        """All runs by their sweep's id, or None if the store is not a SQLite file."""
        path = sqlite_file(self._client)
        if path is None:
            return None
        by_sweep: dict[str, RunsById] = {}
        for run in _read_database(path).values():
            by_sweep.setdefault(run.tags.get(Tag.OWNER, ""), {})[run.id] = run
        return by_sweep


def sqlite_file(client: MlflowClient) -> Path | None:
    """Return the store's file, or None if it is not a SQLite database."""
    scheme, _, quoted_path = client.tracking_uri.partition(":///")
    path = Path(unquote(quoted_path))
    return path if scheme == "sqlite" and path.is_file() else None


def _read_database(path: Path) -> RunsById:
    with closing(sqlite3.connect(path, timeout=600)) as db:
        db.execute("BEGIN")  # One transaction gives a consistent view while a sweep is writing.
        query = "SELECT run_uuid, status, start_time FROM runs WHERE lifecycle_stage = 'active'"
        runs = {row[0]: RunSummary(*row) for row in db.execute(query)}
        for run_id, key, value in db.execute("SELECT run_uuid, key, value FROM tags"):
            if run_id in runs:
                runs[run_id].tags[key] = value
        for run_id, key, value in db.execute("SELECT run_uuid, key, value FROM latest_metrics"):
            if run_id in runs:
                runs[run_id].metrics[key] = value
    return runs

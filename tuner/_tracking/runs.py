"""Nested MLflow runs that are found again by a tag, so writing twice adds nothing."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from search_spaces.settings import Value, format_value
from tuner._tracking.store import search_runs

VERSION = 1
_METRICS_A_CALL = 800
"""MLflow takes 1,000 entries in a call, parameters and tags included."""
_LONGEST_TAG = 5000


@dataclass
class Run:
    id: str
    status: str = "RUNNING"
    metrics: dict[str, float] = field(default_factory=dict)
    """The last value of each."""
    has_parameters: bool = False
    tags: dict[str, str] = field(default_factory=dict)
    unsent: list[Metric | Param | RunTag] = field(default_factory=list)


class RunTree:
    """Each call to the store is slow, so what is logged waits for `set_status` or `send`."""

    def __init__(self, client: MlflowClient, experiment: str, sweep_id: str) -> None:
        self._client, self._experiment, self._sweep_id = client, experiment, sweep_id
        self._runs: dict[str, Run] = {}
        found = search_runs(client, [experiment], f"tags.`tuner.sweep` = '{sweep_id}'")
        for run in sorted(found, key=lambda run: -len(run.data.params)):
            data = run.data
            known = Run(
                run.info.run_id, run.info.status, data.metrics, bool(data.params), data.tags
            )
            first = self._runs.setdefault(data.tags["tuner.node"], known)
            if first is not known and not (data.params or data.metrics):
                client.delete_run(known.id)  # The client asked again for a run that was created.

    def find(self, node: str) -> Run | None:
        return self._runs.get(node)

    def run(
        self,
        node: str,
        name: str,
        kind: str,
        parent: Run | None,
        parameters: Mapping[str, Value],
        tags: Mapping[str, str] | None = None,
    ) -> Run:
        if node not in self._runs:
            all_tags = {
                "tuner.version": str(VERSION),
                "tuner.sweep": self._sweep_id,
                "tuner.node": node,
                "tuner.kind": kind,
                "mlflow.source.name": "tuner",
                **({"mlflow.parentRunId": parent.id} if parent else {}),
                **(tags or {}),
            }
            created = self._client.create_run(self._experiment, tags=all_tags, run_name=name)
            self._runs[node] = Run(created.info.run_id)
        run = self._runs[node]
        if parameters and not run.has_parameters:
            run.unsent += [Param(key, format_value(value)) for key, value in parameters.items()]
            run.has_parameters = True
        return run

    def log(self, run: Run, points: Iterable[tuple[str, float, int]]) -> None:
        """Log (name, value, step)."""
        now = int(1000 * time.time())
        for name, value, step in points:
            run.unsent.append(Metric(name, value, now, step))
            run.metrics[name] = value

    def log_changed(self, run: Run, values: Mapping[str, float], step: int = 0) -> None:
        self.log(run, [(k, v, step) for k, v in values.items() if run.metrics.get(k) != v])

    def tag(self, run: Run, tags: Mapping[str, str]) -> None:
        """Write those that have changed. An absent tag counts as empty."""
        cut = {key: value[:_LONGEST_TAG] for key, value in tags.items()}
        if changed := {key: value for key, value in cut.items() if run.tags.get(key, "") != value}:
            run.unsent += [RunTag(*each) for each in changed.items()]
            run.tags |= changed

    def attach_json(self, run: Run, name: str, content: Mapping[str, object]) -> None:
        self._client.log_dict(run.id, dict(content), name)

    def attach(self, run: Run, path: Path) -> None:
        self._client.log_artifact(run.id, str(path))

    def send(self, run: Run) -> None:
        while batch := run.unsent[:_METRICS_A_CALL]:
            self._client.log_batch(
                run.id,
                [each for each in batch if isinstance(each, Metric)],
                [each for each in batch if isinstance(each, Param)],
                [each for each in batch if isinstance(each, RunTag)],
            )
            del run.unsent[:_METRICS_A_CALL]

    def set_status(self, run: Run, status: str) -> None:
        self.send(run)
        if status == run.status:
            return
        if status == "RUNNING":
            self._client.update_run(run.id, status)
        else:
            self._client.set_terminated(run.id, status)
        run.status = status

    def end_open_runs(self, status: str) -> None:
        for run in self._runs.values():
            if run.status == "RUNNING":
                self.set_status(run, status)

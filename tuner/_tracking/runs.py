"""Creates and updates nested MLflow runs. Writing the same thing twice adds nothing."""

import json
import tempfile
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, RunTag, ViewType

from search_spaces.settings import Value, format_value
from trainables.io.fingerprints import fingerprint
from tuner._tracking.schema import MAX_TAG_LENGTH, SOURCE_NAME, Status, Tag, Version, tag_filter
from tuner._tracking.store import search_runs
from tuner._tracking.views import View

_BATCH_SIZE = 800
"""MLflow accepts at most 1,000 metrics, parameters and tags in one call."""


@dataclass
class Run:
    """What is known of one MLflow run, and what has yet to be sent to it."""

    id: str
    status: str = Status.RUNNING
    metrics: dict[str, float] = field(default_factory=dict)
    """The latest value of each metric."""
    steps: dict[str, int] = field(default_factory=dict)
    """The step of each of those values."""
    parameters: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    unsent: list[Metric | Param | RunTag] = field(default_factory=list)
    files: set[str] | None = None
    """The names of its artifacts, or None until they have been listed."""


class RunTree:
    """The MLflow runs of one owner: a sweep, a study, an `auto` command or a report.

    Each run is identified by its node, a tag by which a later command finds it again. Calls to the
    store are slow, so metrics, parameters and tags are buffered until `send` or `set_status`.
    """

    def __init__(self, client: MlflowClient, experiment: str, owner: str) -> None:
        self._client = client
        self.experiment = experiment
        self.owner = owner
        self._runs: dict[str, Run] = {}
        self._deleted: dict[str, Run] = {}
        """The runs that were deleted in MLflow, which only hides them until `mlflow gc`."""
        stored = search_runs(client, [experiment], tag_filter(Tag.OWNER, owner), ViewType.ALL)
        # A retried request can create a run twice. The copy with the most parameters is used.
        for run in sorted(stored, key=lambda run: -len(run.data.params)):
            info, data = run.info, run.data
            node = data.tags[Tag.NODE]
            steps = {metric.key: metric.step for metric in data.to_proto().metrics}
            known = Run(info.run_id, info.status, data.metrics, steps, data.params, data.tags)
            if info.lifecycle_stage == "deleted":
                self._deleted.setdefault(node, known)
            elif node not in self._runs:
                self._runs[node] = known
            elif not data.params and not data.metrics:
                client.delete_run(info.run_id)

    def find(self, node: str) -> Run | None:
        return self._runs.get(node)

    def find_or_create(
        self,
        node: str,
        name: str,
        kind: str,
        parent: Run | None,
        parameters: Mapping[str, Value],
        tags: Mapping[str, str] | None = None,
    ) -> Run:
        """Return the node's run, and restore it if it was deleted.

        It gets `tags` if it is new, and `parameters` if it has none.
        """
        if node not in self._runs and node in self._deleted:
            self._client.restore_run(self._deleted[node].id)
            self._runs[node] = self._deleted.pop(node)
        if node not in self._runs:
            all_tags = {
                Tag.VERSION: str(Version.RUNS),
                Tag.OWNER: self.owner,
                Tag.NODE: node,
                Tag.KIND: kind,
                Tag.SOURCE: SOURCE_NAME,
            }
            if parent:
                all_tags[Tag.PARENT] = parent.id
            all_tags.update(tags or {})
            created = self._client.create_run(self.experiment, tags=all_tags, run_name=name)
            all_tags[Tag.NAME] = name
            self._runs[node] = Run(created.info.run_id, tags=all_tags, files=set())
        run = self._runs[node]
        if parent:  # A parent that was deleted for good has come back under a new id.
            self.tag(run, {Tag.PARENT: parent.id})
        if not run.parameters:
            self.add_parameters(run, parameters)
        return run

    def move(self, run: Run, node: str) -> None:
        """Give the run another node, which leaves its own free for a new run."""
        self._runs[node] = self._runs.pop(run.tags[Tag.NODE])
        self.tag(run, {Tag.NODE: node})
        self.send(run)

    def add_parameters(self, run: Run, parameters: Mapping[str, Value]) -> None:
        """Log the parameters that the run lacks. MLflow cannot change the others."""
        for key, value in parameters.items():
            if key not in run.parameters:
                run.parameters[key] = format_value(value)
                run.unsent.append(Param(key, run.parameters[key]))

    def log(self, run: Run, points: Iterable[tuple[str, float, int]]) -> None:
        """Log metrics, each given as (name, value, step)."""
        milliseconds = int(1000 * time.time())
        for name, value, step in points:
            run.unsent.append(Metric(name, value, milliseconds, step))
            run.metrics[name] = value
            run.steps[name] = step

    def log_changed(self, run: Run, values: Mapping[str, float]) -> None:
        """Log each changed metric at its next step, since MLflow shows that of the highest step."""
        changed = [name for name, value in values.items() if run.metrics.get(name) != value]
        self.log(run, [(name, values[name], run.steps.get(name, -1) + 1) for name in changed])

    def tag(self, run: Run, tags: Mapping[str, str]) -> None:
        """Set the tags that have changed. An absent tag counts as an empty one."""
        for key, whole_value in tags.items():
            value = _storable(whole_value)[:MAX_TAG_LENGTH]
            if run.tags.get(key, "") != value:
                run.unsent.append(RunTag(key, value))
                run.tags[key] = value

    def tag_unless_edited(self, run: Run, key: str, value: str, initial: str = "") -> None:
        """Set a run's name or description, unless the user has changed it in MLflow."""
        hash_key, present = Tag.WRITTEN_PREFIX + key.removeprefix("mlflow."), run.tags.get(key, "")
        if present == initial or _short_hash(present) == run.tags.get(hash_key):
            self.tag(run, {key: value})
            self.tag(run, {hash_key: _short_hash(run.tags.get(key, ""))})

    def save_view(self, view: View) -> None:
        """Add a view to the experiment, unless it has that view already."""
        stored = self._stored_experiment
        value = view.tag_value(stored.creation_time or 0)
        if stored.tags.get(view.tag) != value:
            self._client.set_experiment_tag(self.experiment, view.tag, value)
            stored.tags[view.tag] = value

    @cached_property
    def _stored_experiment(self) -> Experiment:
        return self._client.get_experiment(self.experiment)

    def has_file(self, run: Run, name: str) -> bool:
        if run.files is None:
            run.files = {file.path for file in self._client.list_artifacts(run.id)}
        return name in run.files

    def attach_json(self, run: Run, name: str, content: Mapping[str, object]) -> None:
        self.attach_text(run, name, json.dumps(content, indent=2, default=str))

    def attach_text(self, run: Run, name: str, text: str) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, name)
            path.write_text(text, "utf-8", "backslashreplace")
            self.attach(run, path)

    def attach(self, run: Run, path: Path) -> None:
        """Log a file as an artifact of the run."""
        self._client.log_artifact(run.id, str(path))
        if run.files is not None:
            run.files.add(path.name)

    def send(self, run: Run) -> None:
        """Send the run's buffered metrics, parameters and tags to the store."""
        while batch := run.unsent[:_BATCH_SIZE]:
            self._client.log_batch(
                run.id,
                [each for each in batch if isinstance(each, Metric)],
                [each for each in batch if isinstance(each, Param)],
                [each for each in batch if isinstance(each, RunTag)],
            )
            del run.unsent[:_BATCH_SIZE]

    def set_status(self, run: Run, status: str) -> None:
        """Send what is buffered, and then change the status if it differs."""
        self.send(run)
        if status == run.status:
            return
        if status == Status.RUNNING:
            self._client.update_run(run.id, status)
        else:
            self._client.set_terminated(run.id, status)
        run.status = status

    def end_open_runs(self, status: str) -> None:
        """Give this status to every run that is still running."""
        for run in self._runs.values():
            if run.status == Status.RUNNING:
                self.set_status(run, status)


def _short_hash(text: str) -> str:
    return fingerprint(text)[:8]


def _storable(text: str) -> str:
    """Escape what a database refuses: Postgres takes no NUL, and none takes a lone surrogate."""
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()

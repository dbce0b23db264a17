"""Reads MLflow's runs and artifacts into the dataclasses of `analysis.records`."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run, ViewType

from analysis.records import (
    ArmRecord,
    PointRecord,
    Scores,
    SplitRecord,
    StageRecord,
    StudyRecord,
    SweepRecord,
    TrialRecord,
)
from search_spaces.metrics import LABELS, MAP
from search_spaces.settings import FIRST_RELEASE_HEAD_INIT, Value
from trainables.evaluation.metrics import score_test_split
from trainables.methods.catalogue import METHODS
from trainables.supervision.observed import draws_labels
from trainables.worker.segments import SCORES_VERSION
from tuner._tracking.artifact_reader import ArtifactReader
from tuner._tracking.run_index import RunIndex, RunsById, RunSummary
from tuner._tracking.schema import (
    Arm,
    Artifact,
    Kind,
    Metric,
    Param,
    SourcesJson,
    StageJson,
    Status,
    StudyJson,
    SweepJson,
    Tag,
    Version,
    tag_filter,
)
from tuner._tracking.store import every_page, search_runs

_STATES = {Status.FINISHED: "finished", Status.FAILED: "failed"}
_TEST_KEYS = {name: Metric.TEST_PREFIX + name for name in LABELS}


class Reader:
    """Reads an MLflow store for a report, and implements `analysis.records.RunReader`.

    It lists the sweeps and studies at once. Trials, curves and scores are read when asked for.
    An artifact that cannot be read adds to `warnings`, and does not raise.
    """

    def __init__(self, client: MlflowClient, download_folder: Path) -> None:
        self._client = client
        self._artifacts = ArtifactReader(client, download_folder)
        self._run_index = RunIndex(client)
        self.warnings = self._artifacts.warnings
        experiments = [each.experiment_id for each in every_page(client.search_experiments)]
        self._experiments = experiments
        self.sweep_runs = _runs_of_kind(client, experiments, Kind.SWEEP)
        self.sweep_runs.sort(key=lambda run: run.info.start_time)
        self.study_runs = _runs_of_kind(client, experiments, Kind.STUDY)
        self.study_runs.sort(key=lambda run: run.data.tags.get(Tag.UPDATED, ""))
        self._run_of_sweep = {run.data.tags[Tag.OWNER]: run for run in self.sweep_runs}
        self._any_has_head_init = any(Param.HEAD_INIT in run.data.params for run in self.sweep_runs)
        self._sweeps: dict[str, SweepRecord | None] = {}
        self._seeds_of_study: dict[str, int] = {}
        self._score_files: dict[str, str] = {}
        self._test_metrics: dict[tuple[str, bool], Mapping[str, float]] = {}

    def arms(self, study: Run) -> list[Arm]:
        """Return the study's list of sweeps, without reading the sweeps themselves."""
        content: StudyJson | None = self._artifacts.json(
            study, Artifact.STUDY_JSON, Version.STUDY_JSON
        )
        return list(content["arms"]) if content else []

    def use_seeds_of(self, study: Run) -> None:
        """Read the study's sweeps with its number of seeds, and not with their last command's.

        Call this before any of them is read.
        """
        self._seeds_of_study.update(self.seeds_asked(study))

    def seeds_asked(self, study: Run) -> Mapping[str, int]:
        """Return how many seeds the study asked of each sweep, by the sweep's id."""
        content: StudyJson | None = self._artifacts.json(
            study, Artifact.STUDY_JSON, Version.STUDY_JSON
        )
        return content.get("seeds", {}) if content else {}

    def sources(self, run: Run) -> SourcesJson | None:
        """Return the user's files that a sweep or a study ran with, if any were recorded."""
        names = (file.path for file in self._client.list_artifacts(run.info.run_id))
        if Artifact.SOURCES_JSON not in names:
            return None
        content: SourcesJson = self._artifacts.json(
            run, Artifact.SOURCES_JSON, Version.SOURCES_JSON
        )
        return content

    def study(self, run: Run, arms: Sequence[Arm]) -> StudyRecord:
        """Read the sweeps of these arms, which may be only some of the study's."""
        content: StudyJson = self._artifacts.json(run, Artifact.STUDY_JSON, Version.STUDY_JSON)
        return StudyRecord(
            run.data.params[Param.STUDY],
            run.info.run_id,
            run.data.tags.get(Tag.COMMAND, ""),
            tuple(
                ArmRecord(**{**arm, "sweep": self.sweep(arm["sweep"]), "point": _point_of(arm)})
                for arm in arms
            ),
            method_names=content.get("method_names", {}),
            setting_names=content.get("setting_names", {}),
        )

    def sweep(self, sweep_id: str) -> SweepRecord | None:
        """Return the sweep with its stages and trials, or None if it is absent or unreadable."""
        if sweep_id not in self._sweeps:
            run = self._run_of_sweep.get(sweep_id)
            self._sweeps[sweep_id] = self._read_sweep(run) if run else None
        return self._sweeps[sweep_id]

    def curve(self, sweep: SweepRecord, trial: TrialRecord) -> tuple[float, ...]:
        """Return the trial's validation score after each epoch, by the metric that selects."""
        single = sweep.settings.get(Param.VALIDATION) == "single"
        metric = Metric.VAL_MAP_SINGLE if single else Metric.VAL_MAP
        if sweep.metric != MAP:
            metric = Metric.VAL_SCORE
        history = self._client.get_metric_history(trial.run, metric)
        by_epoch = {point.step: point.value for point in history}
        return tuple(by_epoch[epoch] for epoch in sorted(by_epoch))

    def scores(self, seed: TrialRecord) -> Scores | None:
        """Return the logits and labels of one seed of the winner, if they were stored."""
        name = self._score_files.get(seed.run)
        return self._artifacts.arrays(seed.run, name, SCORES_VERSION) if name else None

    def test_metrics(self, seed: TrialRecord, skip_empty_classes: bool) -> Mapping[str, float]:
        """Compute every metric from the seed's stored logits, which all releases have kept."""
        key = seed.run, skip_empty_classes
        if key not in self._test_metrics:
            scores = self.scores(seed)
            by_name = score_test_split(scores, skip_empty_classes).by_name if scores else {}
            self._test_metrics[key] = by_name
        return self._test_metrics[key]

    def gallery(self, sweep: SweepRecord) -> Scores | None:
        """Return a few test images of the sweep's dataset, from the last study that stored some."""
        name = Artifact.example_images(sweep.data_fingerprint)
        for run in reversed(self.study_runs):
            if name in run.data.tags.get(Tag.FILES, ""):
                return self._artifacts.arrays(run.info.run_id, name, Version.EXAMPLE_IMAGES)
        return None

    def has_deleted_runs(self, sweep_id: str) -> bool:
        """Say whether a stage or a trial of the sweep was deleted in MLflow."""
        sweep = self._run_of_sweep[sweep_id]
        runs = self._run_index.of(sweep.info.experiment_id, sweep_id).values()
        stages = set(filter(None, sweep.data.tags.get(Tag.STAGES, "").split(",")))
        # A run that was created twice is deleted on purpose, and its node still has the other.
        deleted = self._deleted_nodes.get(sweep_id, set()) - {run.tags[Tag.NODE] for run in runs}
        return bool(deleted or stages - {run.id for run in runs})

    @cached_property
    def _deleted_nodes(self) -> dict[str, set[str]]:
        """The nodes of the deleted trials, by their sweep's id."""
        nodes = defaultdict(set)
        query = tag_filter(Tag.KIND, Kind.TRIAL)
        for run in search_runs(self._client, self._experiments, query, ViewType.DELETED_ONLY):
            nodes[run.data.tags[Tag.OWNER]].add(run.data.tags[Tag.NODE])
        return nodes

    def _read_sweep(self, run: Run) -> SweepRecord | None:
        content: SweepJson | None = self._artifacts.json(
            run, Artifact.SWEEP_JSON, Version.SWEEP_JSON
        )
        if not content:
            return None
        tags = run.data.tags
        # The run's parameters include the winner, which is no setting of the sweep.
        searched = content["limits"]
        settings = {key: text for key, text in run.data.params.items() if key not in searched}
        stages, seeds = self._read_stages_and_seeds(run, content)
        planned_seeds = self._seeds_of_study.get(tags[Tag.OWNER], content["seeds"])
        best = _with_prefix(Tag.BEST_PREFIX, tags)
        metric = content.get("metric", MAP)
        # Earlier releases did not record `has_epochs`.
        built_in = METHODS.get(settings[Param.METHOD])
        return SweepRecord(
            id=tags[Tag.OWNER],
            run=run.info.run_id,
            dataset=settings[Param.DATASET],
            method=settings[Param.METHOD],
            preset=settings[Param.PRESET],
            state=_STATES.get(run.info.status, "unfinished"),
            started=run.info.start_time,
            command=tags.get(Tag.COMMAND, ""),
            versions=_with_prefix(Tag.PACKAGE_PREFIX, tags),
            data_fingerprint=tags.get(Tag.DATA_FINGERPRINT, ""),
            search=content["search"],
            prune=content["prune"],
            ablation=content["ablation"],
            settings=settings,
            changed=self._changed_settings(settings, content),
            own=content["own"],
            best={name: best[name] for name in content["parameters"] if name in best},
            limits=content["limits"],
            knows=content["knows"],
            knowledge=content["knowledge"],
            classes=content["classes"],
            splits={name: SplitRecord(**split) for name, split in content["splits"].items()},
            stages=tuple(
                replace(stage, metric=metric, refined=planned.get("refined", False))
                for stage, planned in zip(stages, content["stages"], strict=True)
            ),
            # The seeds of an earlier command that asked for more keep their runs.
            seeds=tuple(seed for seed in seeds if int(seed.parameters["seed"]) < planned_seeds),
            planned_seeds=planned_seeds,
            metric=metric,
            label_seed=_label_seed(settings, content),
            summary=content.get("summary", ""),
            has_epochs=content.get("has_epochs", not built_in or built_in.has_epochs),
        )

    def _changed_settings(
        self, settings: Mapping[str, str], content: SweepJson
    ) -> dict[str, Value]:
        changed = dict(content["changed"])
        # Commands with any `label_seed` share a sweep that draws no labels.
        if _label_seed(settings, content) is None:
            changed.pop(Param.LABEL_SEED, None)
        # The first release did not record `head_init`. If the store also holds later sweeps, it
        # is filled in, so that a table does not mix two initialisations in one row.
        if Param.HEAD_INIT not in settings:
            changed.pop(Param.HEAD_INIT, None)
            if self._any_has_head_init and settings[Param.PRESET] != "paper":
                changed[Param.HEAD_INIT] = FIRST_RELEASE_HEAD_INIT
        return changed

    def _read_stages_and_seeds(
        self, sweep: Run, content: SweepJson
    ) -> tuple[tuple[StageRecord, ...], tuple[TrialRecord, ...]]:
        runs = self._run_index.of(sweep.info.experiment_id, sweep.data.tags[Tag.OWNER])
        trials = _trials_by_stage(runs)
        stage_ids = sweep.data.tags.get(Tag.STAGES, "").split(",")
        # The seeds are one more stage. A stage that has not begun has no run, and so no id.
        while len(stage_ids) < len(content["stages"]) + 1:
            stage_ids.append("")
        joint = content["search"] == "optuna"
        stages = tuple(
            self._read_stage(runs.get(stage_id), trials[stage_id], planned, joint)
            for stage_id, planned in zip(stage_ids, content["stages"], strict=False)
        )
        seeds = trials[stage_ids[-1]]
        return stages, tuple(self._read_trial(seeds[index]) for index in sorted(seeds))

    def _read_stage(
        self,
        run: RunSummary | None,
        trials: Mapping[int, RunSummary],
        planned: StageJson,
        joint: bool,
    ) -> StageRecord:
        records = {index: self._read_trial(trials[index]) for index in sorted(trials)}
        indices = _without_repeats(records) if joint else list(records)
        winner = None
        if run and run.status == Status.FINISHED and Tag.WINNER in run.tags:
            index = int(run.tags[Tag.WINNER])
            winner = indices.index(index) if index in indices else None
        count = planned["trials"] - (len(records) - len(indices))
        distinct = tuple(records[index] for index in indices)
        run_id = run.id if run else ""
        return StageRecord("", distinct, winner, joint, planned["grids"], count, run=run_id)

    def _read_trial(self, run: RunSummary) -> TrialRecord:
        tags, metrics = run.tags, run.metrics
        pruned = bool(tags.get(Tag.PRUNED))
        finished = run.status == Status.FINISHED
        # A failed command marks its open runs as failed too, but those have no cause of their own.
        failed = run.status == Status.FAILED and bool(tags.get(Tag.FAILURE))
        if Tag.SCORES in tags:
            self._score_files[run.id] = tags[Tag.SCORES]
        score = metrics.get(Metric.BEST_VAL_SCORE, metrics.get(Metric.BEST_VAL_MAP))
        pruned_score = metrics.get(Metric.PRUNED_VAL_SCORE, metrics.get(Metric.PRUNED_VAL_MAP))
        return TrialRecord(
            json.loads(tags[Tag.CANDIDATE]),
            curve=(),
            fork=int(tags[Tag.FORK]),
            score=score if finished and not pruned else None,
            pruned=pruned,
            running=not finished and not failed,
            failure=tags.get(Tag.FAILURE, ""),
            run=run.id,
            epochs=int(metrics.get(Metric.EPOCH, 0)),
            best_epoch=int(metrics.get(Metric.BEST_EPOCH, 0)),
            own_epochs=int(metrics.get(Metric.OWN_EPOCHS, 0)),
            score_before_pruning=pruned_score if pruned else None,
            test_map=metrics.get(Metric.TEST_MAP),
            test_metrics={name: metrics[key] for name, key in _TEST_KEYS.items() if key in metrics},
            key=tags.get(Tag.KEY, ""),
        )


def _label_seed(settings: Mapping[str, str], content: SweepJson) -> Value | None:
    """Return the sweep's draw of the observed labels, or None if it draws none."""
    is_searched = not content["limits"].keys().isdisjoint({"labels", "noise", "validation"})
    # MLflow keeps parameters as text, in which a noise of 0 would count as true.
    noise = content["changed"].get("noise", 0)
    if is_searched or draws_labels({**settings, "noise": noise}):
        return content["changed"].get(Param.LABEL_SEED, 0)
    return None


def _point_of(arm: Arm) -> PointRecord | None:
    point = arm.get("point")
    if point is None:
        return None
    changes, ticks = tuple(point["changes"]), tuple(point["ticks"])
    return PointRecord(point["name"], point["position"], changes, ticks)


def _without_repeats(trials: Mapping[int, TrialRecord]) -> list[int]:
    """Return one index for each of Optuna's configurations: the first that went furthest."""
    chosen: dict[str, int] = {}
    for index, trial in trials.items():
        configuration = json.dumps(trial.parameters, sort_keys=True)
        earlier = trials[chosen.setdefault(configuration, index)]
        if (not trial.pruned, trial.epochs) > (not earlier.pruned, earlier.epochs):
            chosen[configuration] = index
    return list(chosen.values())


def _runs_of_kind(client: MlflowClient, experiments: list[str], kind: str) -> list[Run]:
    if not experiments:
        return []
    return list(search_runs(client, experiments, tag_filter(Tag.KIND, kind)))


def _trials_by_stage(runs: RunsById) -> dict[str, dict[int, RunSummary]]:
    """Group trials by their stage's run id, and then by index. Of two, the later one is kept."""
    trials: dict[str, dict[int, RunSummary]] = defaultdict(dict)
    for run in sorted(runs.values(), key=lambda run: run.started):
        if Tag.INDEX in run.tags:
            trials[run.tags[Tag.PARENT]][int(run.tags[Tag.INDEX])] = run
    return trials


def _with_prefix(prefix: str, tags: Mapping[str, str]) -> dict[str, str]:
    """Return the tags that start with the prefix, with the prefix removed."""
    return {key.removeprefix(prefix): text for key, text in tags.items() if key.startswith(prefix)}

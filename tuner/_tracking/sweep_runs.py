"""Writes a sweep to MLflow as nested runs: one for the sweep, each stage and each trial."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from analysis.records import PLUGIN
from search_spaces.metrics import MAP
from search_spaces.settings import Value, assignments, format_value
from trainables.io.fingerprints import fingerprint
from trainables.worker.segments import SCORES
from tuner._planning.plan import Planner, StagePlan, SweepPlan
from tuner._planning.selection import Outcome
from tuner._requests import Request
from tuner._results import SweepResult
from tuner._tracking import run_text, views
from tuner._tracking.command_runs import attach_sources, write_winner_scores
from tuner._tracking.run_text import StageLinks, SweepProgress
from tuner._tracking.runs import Run, RunTree
from tuner._tracking.schema import Artifact, Kind, Metric, Node, Param, SourcesJson, Status, Tag
from tuner._tracking.sweep_json import sweep_json
from tuner._wording import first_line

_PACKAGES = ("partial-label-tuner", "torch", "ray", "mlflow")


class SweepRuns:
    """Keeps the MLflow runs of one sweep up to date with its plan."""

    def __init__(
        self, tree: RunTree, request: Request, planner: Planner, sources: SourcesJson
    ) -> None:
        self.tree = tree
        self._request = request
        self._sources = sources
        self._search = planner.search
        self._segments = planner.ledger.folder
        self._label = f"{self._search.method.name} {run_text.short_id(tree.owner)}"
        self._wrote_sweep_json = False
        self._attached_failures: dict[str, str] = {}
        self._stage_runs: list[Run] = []

    def write_progress(self, plan: SweepPlan, progress: SweepProgress) -> None:
        """Write what is new in the plan of a running sweep."""
        sweep = self._sweep_run()
        metrics = {Metric.PROGRESS: progress.share}
        # A sweep that has finished before keeps its scores until it has new ones.
        if Metric.TEST_MAP not in sweep.metrics:
            self._name_sweep(sweep, progress)
            if progress.val_map is not None:
                metrics[Metric.BEST_VAL_MAP] = progress.val_map
                self.tree.tag(sweep, {Tag.BEST: f"so far: {progress.leader}"})
        self.tree.log_changed(sweep, metrics)
        self.tree.tag(sweep, {Tag.PROGRESS: progress.text})
        self.tree.set_status(sweep, Status.RUNNING)
        self._write_plan(sweep, plan)

    def attach_plots(self, plots: Sequence[Path]) -> None:
        """Put each decided stage's plot on its run. Its plan must have been written."""
        for run, plot in zip(self._stage_runs, plots, strict=False):
            self.tree.attach(run, plot)

    def attach_failures(self, logs: Sequence[Path]) -> None:
        """Put the logs of all failed attempts on the sweep's run, as one file."""
        texts = (log.read_text("utf-8", "replace") for log in logs if log.exists())
        self.tree.attach_text(self._sweep_run(), Artifact.FAILED_ATTEMPTS, "".join(texts))

    def write_result(self, plan: SweepPlan, result: SweepResult | None) -> None:
        """Write the last plan and the result, and end the runs. Without a result, they fail."""
        if result is None:
            sweep = self._sweep_run()
            self._write_plan(sweep, plan)
            if Metric.TEST_MAP not in sweep.metrics:
                self._name_sweep(sweep, None)
            self.tree.set_status(sweep, Status.FAILED)
            self.tree.end_open_runs(Status.FAILED)
            return
        best = {name: format_value(value) for name, value in result.best.items()}
        sweep = self._sweep_run_for(best)
        self._write_plan(sweep, plan)
        metrics = {Metric.EPOCHS_NOMINAL: result.epochs.nominal, Metric.PROGRESS: 1}
        self.tree.log_changed(sweep, metrics)
        write_winner_scores(self.tree, sweep, result)
        self._write_seed_metrics(plan, result)
        self.tree.add_parameters(sweep, best)
        tags = {Tag.BEST_PREFIX + name: value for name, value in best.items()}
        tags |= {Tag.BEST: assignments(result.best), Tag.PROGRESS: ""}
        self.tree.tag(sweep, tags)
        self._name_sweep(sweep, result)
        plots = list(map(Path, result.plots))
        self.attach_plots(plots)
        for plot in plots:
            self.tree.attach(sweep, plot)
        self.tree.set_status(sweep, Status.FINISHED)
        # A killed command may have left open the runs of trials that this one did not need.
        self.tree.end_open_runs(Status.KILLED)

    def _write_seed_metrics(self, plan: SweepPlan, result: SweepResult) -> None:
        for position, seed in enumerate(result.test_map.seed_numbers):
            index = seed - self._search.first_seed
            run = self._trial_run(self._stage_runs[-1], len(plan.stages), plan.current, index)
            scores = result.test_metrics.items()
            metrics = {Metric.TEST_PREFIX + name: each.seeds[position] for name, each in scores}
            self.tree.log_changed(run, metrics)
            self.tree.send(run)

    def _write_plan(self, sweep: Run, plan: SweepPlan) -> None:
        """Write the stages, trials and epochs of `plan` that MLflow does not have yet."""
        first_trial = plan.stages[0].outcomes[0].trial
        if not self._wrote_sweep_json:
            content = sweep_json(self._request, self._search, first_trial)
            self.tree.attach_json(sweep, Artifact.SWEEP_JSON, content)
            attach_sources(self.tree, sweep, self._sources)
            self._wrote_sweep_json = True
        self.tree.save_view(views.SWEEPS)
        self.tree.save_view(views.RUNNING_TRIALS)
        seen_keys: set[str] = set()
        self._stage_runs = [
            self._write_stage(sweep, number, stage, seen_keys)
            for number, stage in enumerate(plan.stages, start=1)
        ]
        tags = {
            Tag.STAGES: ",".join(stage.id for stage in self._stage_runs),
            Tag.COMMAND: self._request.command_line(),
            Tag.DATA_FINGERPRINT: first_trial.spec.data.dataset_fingerprint,
        }
        self.tree.tag(sweep, tags)
        links = list(map(self._save_stage_views, plan.stages, self._stage_runs))
        description = run_text.sweep_description(plan.stages, links)
        self.tree.tag_unless_edited(sweep, Tag.DESCRIPTION, description)
        self.tree.send(sweep)

    def _save_stage_views(self, stage: StagePlan, run: Run) -> StageLinks:
        experiment, parameters = self.tree.experiment, list(stage.candidates[0])
        # Optuna's stage has the same name for every method, but other parameters.
        if parameters and not stage.round_size:
            self.tree.save_view(views.stage_in_all_sweeps(stage.name, parameters))
        chart = None
        if len(parameters) > 1:
            view = views.one_stage(run.id, parameters)
            self.tree.save_view(view)
            chart = view.chart_address(experiment)
        return StageLinks(views.run_address(experiment, run.id), chart)

    def _sweep_run_for(self, best: Mapping[str, str]) -> Run:
        """Return the sweep's run, or a new one if its parameters hold another winner.

        That happens when a failed trial succeeds in a later command, and MLflow cannot change a
        parameter. The earlier run keeps its artifacts, and becomes a child of the new one.
        """
        earlier = self._sweep_run()
        chosen = best.keys() - self._sweep_parameters().keys()
        if all(earlier.parameters.get(name, best[name]) == best[name] for name in chosen):
            return earlier
        name = run_text.child_name(f"superseded: {earlier.tags[Tag.NAME]}")
        self.tree.tag(earlier, {Tag.KIND: Kind.SUPERSEDED, Tag.NAME: name, Tag.PROGRESS: ""})
        self.tree.move(earlier, f"{Kind.SUPERSEDED}-{earlier.id}")
        self._wrote_sweep_json = False
        sweep = self._sweep_run()
        self.tree.tag(earlier, {Tag.PARENT: sweep.id})
        self.tree.set_status(earlier, Status.FINISHED)
        return sweep

    def _name_sweep(self, sweep: Run, state: SweepResult | SweepProgress | None) -> None:
        name = run_text.sweep_name(self._request, self._search, self.tree.owner, state)
        first_name = run_text.first_release_sweep_name(self._request, self._search)
        self.tree.tag_unless_edited(sweep, Tag.NAME, name, first_name)

    def _sweep_run(self) -> Run:
        search, request = self._search, self._request
        tags = {Tag.PACKAGE_PREFIX + package: version(package) for package in _PACKAGES}
        if plugin_version := search.method.plugin_version:
            tags[Tag.PACKAGE_PREFIX + PLUGIN] = plugin_version[:8]
        kind = Kind.TRAIN if request.command == "train" else Kind.SWEEP
        name = run_text.first_release_sweep_name(request, search)
        return self.tree.find_or_create(
            Node.SWEEP, name, kind, None, self._sweep_parameters(), tags
        )

    def _sweep_parameters(self) -> dict[str, Value]:
        """Return the parameters that are known before the search."""
        search = self._search
        settings = search.settings(search.method, {})
        return {
            **({} if search.metric == MAP else {Param.METRIC: search.metric}),
            **self._common_parameters(search.method.name),
            Param.SEARCH: self._request.search,
            **{key: value for key, value in settings.items() if key not in search.searched},
        }

    def _common_parameters(self, method: str) -> dict[str, Value]:
        return {
            Param.DATASET: self._search.dataset,
            Param.METHOD: method,
            Param.PRESET: self._search.preset.name,
        }

    def _write_stage(self, sweep: Run, number: int, stage: StagePlan, seen_keys: set[str]) -> Run:
        """Write a stage and its trials, and add the keys of their segments to `seen_keys`."""
        # This identifies the stage: the first trial's key depends on the earlier stages' winners,
        # and the sweep's id depends on the grid.
        node = fingerprint(number, stage.outcomes[0].trial.keys[-1])
        label = f"stage {number}: {stage.name}"
        name = run_text.child_name(label, self._label)
        run = self.tree.find_or_create(node, name, Kind.STAGE, sweep, {}, {Tag.STAGE: stage.name})
        self._update_earlier_run(run, label, name, stage)
        for index, outcome in enumerate(stage.outcomes):
            new_keys = {segment.key for segment in outcome.curve} - seen_keys
            seen_keys |= new_keys
            # A trial gets its run with its first epoch after the warm-up.
            if not outcome.pending or len(outcome.curve) > outcome.trial.fork:
                trial_run = self._trial_run(run, number, stage, index)
                self._write_trial(trial_run, stage, index, own_epochs=len(new_keys))
        if stage.waiting:
            self.tree.set_status(run, Status.RUNNING)
            return run
        is_decided = bool(stage.ranking) and not stage.machine_failures
        if is_decided and stage.test_maps is None:  # The stage of seeds has no winner.
            winner = stage.ranking[0]
            self.tree.log_changed(run, _scores_of(stage.leader))
            best = assignments(stage.candidates[winner])
            self.tree.tag(run, {Tag.BEST: best, Tag.WINNER: str(winner)})
        self.tree.set_status(run, Status.FINISHED if is_decided else Status.FAILED)
        return run

    def _trial_run(self, parent: Run, number: int, stage: StagePlan, index: int) -> Run:
        trial, candidate = stage.outcomes[index].trial, stage.candidates[index]
        # The index is not enough: if a failed trial succeeds in a later command, Optuna proposes
        # different trials for the indices after it.
        node = f"{parent.tags[Tag.NODE]}-{index}-{trial.keys[-1][:8]}"
        run = self.tree.find(node)
        is_complete = run and run.parameters and Tag.STAGE in run.tags
        if run and is_complete and run.tags.get(Tag.PARENT) == parent.id:
            return run
        spec = trial.spec
        parameters = {
            **self._common_parameters(trial.method.name),
            **trial.settings,
            Param.PRECISION: spec.recipe.precision,
            Param.SOURCE: spec.recipe.source,
            Param.SEED: spec.recipe.seed,
        }
        tags = {
            Tag.STAGE: stage.name,
            Tag.INDEX: str(index),
            Tag.CANDIDATE: json.dumps(candidate),
            Tag.FORK: str(trial.fork),
            Tag.KEY: trial.keys[-1],
            Tag.DATA_FINGERPRINT: spec.data.dataset_fingerprint,
            Tag.PARTIAL_SPLITS: ",".join(spec.data.partial_splits),
            Tag.WEIGHTS_FINGERPRINT: spec.recipe.weights,
        }
        label = assignments(candidate)
        # Optuna may propose the same values twice.
        place = f"stage {number}, trial {index}" if stage.round_size else f"stage {number}"
        name = run_text.child_name(label, place, self._label)
        run = self.tree.find_or_create(node, name, Kind.TRIAL, parent, parameters, tags)
        self._update_earlier_run(run, label, name, stage)
        return run

    def _update_earlier_run(self, run: Run, label: str, name: str, stage: StagePlan) -> None:
        """Earlier releases named a stage or a trial by its label alone, and had no stage tag."""
        self.tree.tag(run, {Tag.STAGE: stage.name})
        if run.tags[Tag.NAME] == label:
            self.tree.tag(run, {Tag.NAME: name})

    def _write_trial(self, run: Run, stage: StagePlan, index: int, own_epochs: int) -> None:
        outcome = stage.outcomes[index]
        logged_as_pruned = bool(run.tags.get(Tag.PRUNED))
        test_map = stage.test_maps[index] if stage.test_maps else None
        if test_map is not None:
            self._attach_scores(run, outcome.trial.score_key(outcome.best.key))
        if run.status == Status.FINISHED and outcome.pruned == logged_as_pruned:
            self.tree.send(run)
            return
        logged_epochs = int(run.metrics.get(Metric.EPOCH, 0))
        for segment in outcome.curve[logged_epochs:]:
            points = [(name, getattr(segment, name), segment.epoch) for name in Metric.PER_EPOCH]
            if outcome.trial.metric != MAP:
                points.append((Metric.VAL_SCORE, outcome.score_at(segment), segment.epoch))
            self.tree.log(run, points)
        if stage.is_waiting(index):
            self.tree.set_status(run, Status.RUNNING)
            return
        metrics: dict[str, float] = {Metric.OWN_EPOCHS: own_epochs}
        if outcome.finished or outcome.pruned:
            metrics |= _scores_of(outcome)
        if outcome.finished:
            metrics[Metric.BEST_EPOCH] = outcome.best.epoch
        if test_map is not None:
            metrics[Metric.TEST_MAP] = test_map
        if outcome.failure:
            self._attach_failure(run, outcome.failure)
        self.tree.log_changed(run, metrics)
        pruned_at = str(len(outcome.curve)) if outcome.pruned else ""
        cause = first_line(outcome.failure) if outcome.failure else ""
        self.tree.tag(run, {Tag.FAILURE: cause, Tag.PRUNED: pruned_at})
        self.tree.set_status(run, Status.FAILED if outcome.failure else Status.FINISHED)

    def _attach_scores(self, run: Run, key: str) -> None:
        """Attach the segment's file of logits and labels, unless it has been deleted."""
        if Tag.SCORES in run.tags and self.tree.has_file(run, run.tags[Tag.SCORES]):
            return
        with suppress(FileNotFoundError), self._segments.storage.reading(key + SCORES) as scores:
            self.tree.attach(run, scores)
            self.tree.tag(run, {Tag.SCORES: scores.name})

    def _attach_failure(self, run: Run, failure: str) -> None:
        """Attach the whole text, once. A later command may replace it with another failure."""
        if self._attached_failures.get(run.id) != failure:
            self.tree.attach_text(run, Artifact.FAILURE, failure)
            self._attached_failures[run.id] = failure


def _scores_of(outcome: Outcome) -> dict[str, float]:
    """Return the best epoch's validation mAP, and the metric that selects if that is another."""
    map_name, score_name = Metric.BEST_VAL_MAP, Metric.BEST_VAL_SCORE
    if outcome.pruned:
        map_name, score_name = Metric.PRUNED_VAL_MAP, Metric.PRUNED_VAL_SCORE
    if outcome.trial.metric == MAP:
        return {map_name: outcome.val_map}
    return {map_name: outcome.val_map, score_name: outcome.score}

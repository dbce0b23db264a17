"""Turns a sweep's final plan into its result, its stored winner and its plots."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from search_spaces.metrics import LABELS, MAP
from search_spaces.settings import Value
from trainables.evaluation.metrics import HeldOutMetrics, score_test_split
from trainables.io.files import replacing
from trainables.io.fingerprints import fingerprint
from trainables.worker.segments import SegmentFolder
from tuner._execution.scheduled_sweep import WorkDone
from tuner._planning.forecast import count_work
from tuner._planning.plan import StagePlan, SweepPlan
from tuner._planning.search import Search
from tuner._planning.selection import Outcome, distinct_positions
from tuner._planning.specs import TrialSpec
from tuner._results import SeedScores, StageResult, SweepResult, TrialResult
from tuner._sweeps.builder import Sweep
from tuner._sweeps.warnings import warnings_after_training
from tuner._wording import counted, first_line
from tuner._workspace.winners import SeedWinner, Winner


def failure_of(plan: SweepPlan) -> str | None:
    """Return why the sweep has no result, or None if it has one."""
    stage = plan.current
    if lost := stage.machine_failures:
        return (
            f"stage {stage.name} has no result yet, because the machine lost "
            f"{counted(len(lost), 'trial')}. The same command tries them again. The first cause: "
            f"{lost[0]}"
        )
    if stage.ranking:
        return None
    cause = next(outcome.failure for outcome in stage.outcomes if outcome.failure)
    return f"no trial of stage {stage.name} finished. The first cause: {cause}"


def sweep_result(sweep: Sweep, plan: SweepPlan, work: WorkDone) -> SweepResult:
    """Return the result of a finished sweep. Its plots are added once they are drawn."""
    search = sweep.search
    *stages, seed_stage = plan.stages
    winner = stages[-1].leader
    trials, epochs = count_work(plan.trials(), work.trained, work.replayed)
    return SweepResult(
        dataset=search.dataset,
        method=search.method.name,
        preset=search.preset.name,
        best=search.chosen_values(winner.trial.settings),
        val_map=winner.val_map,
        best_epoch=winner.best.epoch,
        trials=trials,
        epochs=epochs,
        stages=tuple(map(stage_result, stages)),
        plots=(),
        warnings=tuple(warnings_after_training(plan)),
        metric=search.metric,
        val_score=winner.score,
        **held_out_fields(_score_seeds(seed_stage, sweep.planner.ledger.folder), search.first_seed),
    )


def held_out_fields(seeds: Sequence[HeldOutMetrics | None], first_seed: int) -> dict[str, Any]:
    """Return the fields of a result that hold test scores. A seed that failed is None."""
    metrics = {
        name: SeedScores._of([each.by_name[name] if each else None for each in seeds], first_seed)
        for name in LABELS
    }
    aps = [each.class_aps for each in seeds if each]
    class_ap = {name: statistics.fmean(each[name] for each in aps) for name in aps[0]}
    return {"test_map": metrics[MAP], "test_metrics": metrics, "test_class_ap": class_ap}


def _score_seeds(stage: StagePlan, folder: SegmentFolder) -> list[HeldOutMetrics | None]:
    """Compute the metrics from the stored logits, so that earlier releases' winners get them."""
    needed = "classes", "test_logits", "test_labels", "val_thresholds"
    return [
        score_test_split(folder.stored_scores(outcome.trial.score_key(outcome.best.key), needed))
        if test_map is not None
        else None
        for outcome, test_map in zip(stage.outcomes, stage.test_maps or (), strict=True)
    ]


def status_scores(result: SweepResult) -> dict[str, Any]:
    """Return the part of a result that `tuner status` shows."""
    content = asdict(result)
    scores = {key: content[key] for key in ("best", "val_map", "test_map", "metric", "val_score")}
    return scores | {"test_score": content["test_metrics"][result.metric]}


def winner_of(sweep: Sweep, plan: SweepPlan) -> Winner:
    """Describe a finished sweep's winner in enough detail to export it without the dataset."""
    seed_stage = plan.current
    # Other seeds may have other labels, so sweeps are compared by those of the first.
    trial = seed_stage.outcomes[0].trial
    spec = trial.spec
    last_phase = trial.phases[-1]
    k_mean = spec.knowledge.get("k_mean")
    architecture = asdict(spec.backbone) if spec.backbone and spec.backbone.library else None
    return Winner(
        sweep=sweep.id,
        finished=datetime.now(UTC).isoformat(timespec="microseconds"),
        request=sweep.request.to_json(),
        preset=sweep.search.preset.name,
        settings=dict(trial.settings),
        recipe=asdict(spec.recipe),
        weights=str(spec.weights.path or spec.weights.name),
        boost=last_phase.loss.boost(last_phase.parameters),
        data_fingerprint=spec.data.dataset_fingerprint,
        feature_scale=_feature_scale(spec),
        k_mean=None if k_mean is None else float(k_mean),
        full_validation="val" not in spec.data.partial_splits and not trial.single_validation,
        full_test="test" not in spec.data.partial_splits,
        seeds=_scored_seeds(seed_stage),
        architecture=architecture,
        weights_on_hub=_hub_source(spec) if architecture else None,
    )


def draw_plots(search: Search, plan: SweepPlan, folder: Path) -> list[Path]:
    """Draw a PNG for each searched stage, unless the folder has one of the same scores."""
    from analysis.records import StageRecord, TrialRecord

    paths = []
    for number, stage in enumerate(plan.stages[:-1], start=1):
        trials = tuple(
            TrialRecord(
                candidate,
                tuple(map(outcome.score_at, outcome.curve)),
                outcome.trial.fork,
                outcome.score if outcome.finished else None,
                outcome.pruned,
            )
            for candidate, outcome in _distinct_trials(stage)
        )
        winner = distinct_positions(stage.outcomes).index(stage.ranking[0])
        title = f"{search.method.name} on {search.dataset} ({search.preset.name}), stage {number}"
        record = StageRecord(
            title, trials, winner, joint=bool(stage.round_size), metric=search.metric
        )
        searched = ["optuna"] if record.joint else stage.candidates[0]
        path = folder / f"stage-{'-'.join([str(number), *searched])}.png"
        # An empty file that is named by the scores marks them as drawn.
        marker = folder / f".{fingerprint(repr(record))}"
        if not (path.exists() and marker.exists()):
            from analysis.plots.stages import draw_stage

            with replacing(path) as scratch:
                draw_stage(record).savefig(scratch, dpi=150)
            marker.touch()
        paths.append(path)
    return paths


def _distinct_trials(stage: StagePlan) -> list[tuple[Mapping[str, Value], Outcome]]:
    positions = distinct_positions(stage.outcomes)
    return [(stage.candidates[index], stage.outcomes[index]) for index in positions]


def stage_result(stage: StagePlan) -> StageResult:
    trials = []
    for candidate, outcome in _distinct_trials(stage):
        if outcome.failure:
            trial = TrialResult(candidate, None, None, first_line(outcome.failure), False)
        else:
            scores = outcome.val_map, outcome.best.epoch
            trial = TrialResult(candidate, *scores, None, outcome.pruned, outcome.score)
        trials.append(trial)
    best = stage.candidates[stage.ranking[0]]
    return StageResult(stage.name, best, stage.leader.val_map, tuple(trials), stage.leader.score)


def _scored_seeds(stage: StagePlan) -> list[SeedWinner]:
    seeds = []
    for index, test_map in enumerate(stage.test_maps or ()):
        if test_map is not None:
            seed, outcome = int(stage.candidates[index]["seed"]), stage.outcomes[index]
            best = outcome.best
            seeds.append(SeedWinner(seed, best.key, best.epoch, outcome.val_map, test_map))
    return seeds


def _feature_scale(spec: TrialSpec) -> dict[str, list[float]] | None:
    if spec.data.table is None:
        return None
    mean, std = spec.data.feature_scale
    return {"mean": mean.tolist(), "std": std.tolist()}


def _hub_source(spec: TrialSpec) -> dict[str, Any] | None:
    if not spec.weights.hub_repository:
        return None
    return {key: value for key, value in asdict(spec.weights).items() if key.startswith("hub_")}

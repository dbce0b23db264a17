"""From a finished plan to its result."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from tuner._driver.cautions import cautions_after
from tuner._driver.scheduler import Lane
from tuner._planning.forecast import tally
from tuner._planning.plan import StagePlan, SweepPlan
from tuner._planning.search import Search
from tuner._request import Request
from tuner._results import SeedScores, StageResult, SweepResult, TrialResult
from tuner._wording import first_line
from tuner._workspace.winners import SeedWinner, Winner


def failure_of(plan: SweepPlan) -> str | None:
    stage = plan.current
    if stage.ranking:
        return None
    cause = next(outcome.failure for outcome in stage.outcomes if outcome.failure)
    return f"no trial of stage {stage.name} finished. The first cause: {cause}"


def conclude(lane: Lane, plan: SweepPlan, warnings: Sequence[str]) -> SweepResult:
    search = lane.sweep.planner.search
    *stages, seeds = plan.stages
    winner = stages[-1].leader
    scores = tuple(score for score in seeds.test_maps or () if score is not None)
    trials, epochs = tally(plan.trials(), lane.trained, lane.replayed)
    return SweepResult(
        dataset=search.dataset,
        method=search.method.name,
        preset=search.preset.name,
        best=search.best(winner.trial.settings),
        val_map=winner.score,
        best_epoch=winner.best.epoch,
        test_map=SeedScores._of(scores),
        trials=trials,
        epochs=epochs,
        stages=tuple(map(_stage_result, stages)),
        plots=(),
        warnings=(*warnings, *cautions_after(plan)),
    )


def winner_of(request: Request, search: Search, plan: SweepPlan, sweep_id: str) -> Winner:
    seeds, trial = plan.current, plan.current.leader.trial
    material, phase = trial.material, trial.phases[-1]
    data, k_mean = material.data, material.knowledge.get("k_mean")
    scale = None
    if data.table is not None:
        scale = {"mean": data.feature_scale[0].tolist(), "std": data.feature_scale[1].tolist()}
    library_model = material.backbone if material.backbone and material.backbone.library else None
    source = {k: v for k, v in asdict(material.weights).items() if k.startswith("hub_")}
    return Winner(
        sweep=sweep_id,
        finished=datetime.now(UTC).isoformat(timespec="microseconds"),
        request=request.to_json(),
        preset=search.preset.name,
        settings=dict(trial.settings),
        recipe=asdict(material.recipe),
        weights=str(material.weights.path or material.weights.name),
        boost=phase.loss.boost(phase.parameters),
        data_fingerprint=data.dataset_fingerprint,
        feature_scale=scale,
        k_mean=None if k_mean is None else float(k_mean),
        full_validation="val" not in data.partial_splits and trial.metric == "val_map",
        full_test="test" not in data.partial_splits,
        seeds=[
            SeedWinner(seed, outcome.best.key, outcome.best.epoch, outcome.score, test_map)
            for seed, outcome in enumerate(seeds.outcomes)
            if seeds.test_maps and (test_map := seeds.test_maps[seed]) is not None
        ],
        architecture=asdict(library_model) if library_model else None,
        weights_on_hub=source if library_model and material.weights.hub_repository else None,
    )


def _stage_result(stage: StagePlan) -> StageResult:
    trials = tuple(
        TrialResult(candidate, None, None, first_line(outcome.failure), False)
        if outcome.failure
        else TrialResult(candidate, outcome.score, outcome.best.epoch, None, outcome.pruned)
        for candidate, outcome in zip(stage.candidates, stage.outcomes, strict=True)
    )
    return StageResult(stage.name, stage.candidates[stage.ranking[0]], stage.leader.score, trials)

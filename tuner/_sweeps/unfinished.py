"""Describes the best so far of a command that stops at `--max-hours`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuner._execution.limits import TimeIsUp
from tuner._execution.scheduled_sweep import WorkDone
from tuner._planning.forecast import count_work
from tuner._planning.plan import SweepPlan
from tuner._planning.selection import Outcome
from tuner._results import EpochCounts, SweepSoFar, TrialCounts, UnfinishedResult
from tuner._sweeps.progress_text import stage_progress
from tuner._sweeps.result import stage_result
from tuner._sweeps.run import SweepRun
from tuner._wording import first_line, typed

_NOT_BEGUN = UnfinishedResult(
    dataset="",
    method="",
    preset="",
    best={},
    val_map=None,
    best_epoch=None,
    stages=(),
    sweeps=(),
    trials=TrialCounts(0, 0, 0, 0),
    epochs=EpochCounts(0, 0, 0),
    resume="",
    warnings=(
        "the time ran out before any sweep began: another tuner command was doing the same work, "
        "or a plug-in hung in its check.",
    ),
)


class StoppedSweeps(TimeIsUp):
    """The time ran out after the command had scheduled its sweeps."""

    def __init__(self, result: UnfinishedResult) -> None:
        self.result = result


def unfinished_result(stop: TimeIsUp, words: Sequence[str]) -> UnfinishedResult:
    """Return the result of the command with these arguments, which `stop` has ended."""
    result = stop.result if isinstance(stop, StoppedSweeps) else _NOT_BEGUN
    return replace(result, resume=typed(*words))


def best_so_far(
    names: Mapping[SweepRun, str], work: WorkDone, warnings: Sequence[str]
) -> UnfinishedResult:
    """Sum up a command's sweeps, which are the keys of `names`. No test score is read."""
    plans = {run: run.final_plan or run.planner.plan() for run in names}
    sweeps = {run: _sweep_so_far(names[run], run, plan) for run, plan in plans.items()}
    leading = max(sweeps, key=lambda run: sweeps[run].val_score or 0)
    leader = sweeps[leading]
    outcomes = [outcome for plan in plans.values() for outcome in plan.trials()]
    _, epochs = count_work(outcomes, work.trained, work.replayed)
    ended = [outcome for outcome in outcomes if not outcome.pending]
    trials, _ = count_work(ended, work.trained, work.replayed)
    if not work.trained:
        advice = "If that happens again, raise --max-hours: an epoch that is cut short is lost."
        warnings = [*warnings, f"no new epoch finished in this time. {advice}"]
    return UnfinishedResult(
        dataset=leader.dataset,
        method=leader.method,
        preset=leader.preset,
        best=leader.best,
        val_map=leader.val_map,
        best_epoch=leader.best_epoch,
        stages=tuple(map(stage_result, plans[leading].stages[:-1])),
        sweeps=tuple(sweeps.values()),
        trials=trials,
        epochs=epochs,
        resume="",
        warnings=tuple(warnings),
    )


def _sweep_so_far(name: str, run: SweepRun, plan: SweepPlan) -> SweepSoFar:
    search = run.sweep.search
    stage = stage_progress(search, plan)
    progress = f"{stage.label}: {stage.trials}"
    if run.final_plan:
        progress = f"failed: {first_line(run.failure)}" if run.failure else "finished"
    sweep = SweepSoFar(
        name=name,
        dataset=search.dataset,
        method=search.method.name,
        preset=search.preset.name,
        finished=run.result is not None,
        progress=progress,
        best={},
        val_map=None,
        best_epoch=None,
    )
    leader = _leading_trial(plan)
    if leader is None:
        return sweep
    searched = {key for stage in plan.stages for key in stage.candidates[0]} | plan.chosen.keys()
    values = search.chosen_values(leader.trial.settings)
    best = run.result.best if run.result else {k: v for k, v in values.items() if k in searched}
    epoch = leader.best.epoch
    return replace(
        sweep, best=best, val_map=leader.val_map, best_epoch=epoch, val_score=leader.score
    )


def _leading_trial(plan: SweepPlan) -> Outcome | None:
    """Return the best finished trial of the latest stage with one, or else the best begun one."""
    stages = [stage for stage in plan.stages if stage.test_maps is None]
    for stage in reversed(stages):
        if stage.ranking:
            return stage.leader
    begun = (each for each in stages[-1].outcomes if len(each.curve) > each.trial.fork)
    return max((each for each in begun if each.pending), key=lambda each: each.score, default=None)

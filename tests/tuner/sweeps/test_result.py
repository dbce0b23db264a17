"""The numbers in a sweep's result: which seed a score belongs to, and what counts as a trial."""

from dataclasses import asdict

import pytest

from tests.support import TINY_PROBE, estimate_of, scheduled, sweep_of, train_here
from tuner._cli.training_text import describe_sweep
from tuner._execution.runner import run_in_this_process
from tuner._planning.plan import first_candidate_wins
from tuner._planning.selection import without_repeats
from tuner._results import ArmResult, StudyResult, TrialCounts
from tuner._sweeps.progress_text import stage_progress
from tuner._sweeps.result import draw_plots, sweep_result

pytestmark = pytest.mark.end_to_end

PROBE = {"preset": "probe", "settings": TINY_PROBE}
THREE_POINTS = {
    **PROBE,
    "grid": {"batch_size": [8, 16, 32]},
    "search": "optuna",
    "trials": 16,
    "seeds": 1,
}


def test_scores_keep_their_seeds_numbers_when_a_seed_fails(workspace):
    with scheduled(workspace, "an", **PROBE) as (sweep, scheduler):
        second_seed = sweep.planner.plan(first_candidate_wins).current.outcomes[1]
        sweep.planner.errors[second_seed.trial.keys[0]] = "it broke"
        run_in_this_process(scheduler)
        result = sweep_result(sweep, sweep.planner.plan(), scheduler.work)
    first, _, third = train_here(workspace, "an", **PROBE)[0].current.test_maps

    scores = asdict(result)["test_map"]
    assert (scores["seed_numbers"], scores["seeds"]) == ((0, 2), (first, third))
    text = describe_sweep(result, sweep.request)
    assert f"{first:.2f} on seed 0, {third:.2f} on seed 2" in text
    assert "it broke (test mAP leaves out seed 1)" in text
    arm = ArmResult((), "digits", "an", "probe", {}, {}, result.val_map, result.test_map, None)
    frame = StudyResult("study", ("digits",), (arm,), result.trials, result.epochs, ()).to_frame()
    assert frame[["seed", "test_map"]].to_numpy().tolist() == [[0, first], [2, third]]


def test_optunas_repeats_are_not_trials(workspace, monkeypatch):
    estimate = estimate_of(workspace, "an", **THREE_POINTS)
    assert (estimate.stages[0].trials, estimate.trials.total, estimate.epochs.nominal) == (3, 3, 12)
    with scheduled(workspace, "an", **THREE_POINTS) as (sweep, scheduler):
        assert stage_progress(sweep.search, sweep.planner.plan()).detail == "0/3 trials"
        run_in_this_process(scheduler)
        plan = sweep.planner.plan()
    result = sweep_result(sweep, plan, scheduler.work)

    assert result.trials == TrialCounts(total=3, trained=3, reused=0, failed=0)
    assert (result.epochs.nominal, result.epochs.trained) == (12, 12)
    assert sorted(result.to_frame()["batch_size"]) == [8, 16, 32]
    assert result.warnings == ("Optuna repeated itself, so its 16 proposals made 3 trials.",)

    def draw_stage(record):
        assert len(record.trials) == 3 and record.trials[record.winner].score == result.val_map
        raise InterruptedError

    monkeypatch.setattr("analysis.plots.stages.draw_stage", draw_stage)
    with pytest.raises(InterruptedError):
        draw_plots(sweep.search, plan, workspace / "plots")


def test_a_trial_is_not_called_pruned_because_its_repeat_was(workspace):
    request = {**THREE_POINTS, "prune": True}
    plan, work = train_here(workspace, "an", **request)
    stage = plan.stages[0]
    assert any(each.pruned and each.trial is stage.leader.trial for each in stage.outcomes)
    assert stage.leader in without_repeats(stage.outcomes)
    with sweep_of(workspace, "an", **request) as sweep:
        result = sweep_result(sweep, plan, work)
    finished = {each.trial.settings["batch_size"] for each in stage.outcomes if each.finished}
    assert set(result.to_frame().query("not pruned")["batch_size"]) == finished

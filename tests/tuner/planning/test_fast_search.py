"""`--search fast`: its coarse and fine grids, and the race within a stage."""

from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from search_spaces.coarse_to_fine import coarse_to_fine, near_winner
from search_spaces.stages import Stage
from tests.support import TINY_PROBE, builder_and_sweep, estimate_of, sweep_of, train_here
from trainables.methods.catalogue import METHODS
from trainables.worker.jobs import TrainJob
from trainables.worker.run import run_job
from trainables.worker.segments import Segment
from tuner._cli.dry_run_text import describe_sweep
from tuner._execution.scheduled_sweep import ScheduledSweep
from tuner._planning.selection import RACE, Outcome, prune, ranking
from tuner._planning.stage_layout import keep_the_warmup

FAST = {"preset": "probe", "settings": {**TINY_PROBE, "epochs": 10}, "search": "fast", "seeds": 1}
GRID = st.lists(st.integers(0, 99), min_size=1, max_size=30, unique=True).map(tuple)


@given(GRID, GRID, st.randoms())
def test_the_two_stages_stay_in_the_grid_and_include_the_winner_before(first, second, random):
    whole = Stage({"x": first, "y": second, "kind": ("a", "b")})
    before = random.choice(whole.candidates())
    coarse, *rest = coarse_to_fine([whole], before)
    assert before in coarse.candidates()
    for stage in rest:
        winner = random.choice(coarse.candidates())
        fine = Stage(near_winner(stage.grids, winner)).candidates()
        assert winner in fine and len(fine) == stage.size
        assert coarse.size + stage.size < whole.size
        assert all(each["x"] in first and each["y"] in second for each in fine)


def test_a_dry_run_of_cs_cd_expects_about_a_hundred_epochs(workspace):
    settings = {**FAST["settings"], "warmup_epochs": 6}
    estimate = estimate_of(workspace, **FAST | {"settings": settings, "seeds": 3})
    assert [stage.trials for stage in estimate.stages] == [6, 4, 9, 9, 5, 3]
    assert estimate.stages[3].name == "eta × phi, refined"
    assert estimate.epochs.estimated and 70 <= estimate.epochs.trained <= 120
    assert describe_sweep(estimate).count("the winner above, and its nearest values") == 1


@pytest.mark.parametrize("failing", [0, 1, 2, 3])
def test_the_next_in_line_goes_on_if_the_leaders_of_a_race_diverge(failing):
    def outcome(rank):
        keys = [f"{rank}-{epoch}" for epoch in range(10)]
        trial = SimpleNamespace(keys=keys, fork=0, metric="map", single_validation=False)
        curve = [Segment(key, None, n, 0, val_map=90 - rank) for n, key in enumerate(keys, 1)]
        return Outcome(trial, curve[:7], "diverged") if rank < failing else Outcome(trial, curve)

    assert ranking(prune(list(map(outcome, range(5))), False, RACE)) == [failing]


def test_it_is_another_sweep_than_the_staged_or_the_pruned_one(workspace):
    ids = set()
    for flags in ({}, {"search": "staged"}, {"search": "staged", "prune": True}):
        with sweep_of(workspace, "em", **FAST | flags) as sweep:
            ids.add(sweep.id)
    assert len(ids) == 3


@pytest.mark.end_to_end
def test_no_stage_ends_below_the_one_before_and_stored_epochs_do_not_change_the_result(workspace):
    plan, work = train_here(workspace, **FAST)
    scores = [stage.leader.score for stage in plan.stages[1:]]
    assert scores == sorted(scores) and len(work.trained) < 150
    assert all(1 <= len(stage.ranking) <= 2 for stage in plan.stages[1:])

    train_here(workspace, "cs", **FAST | {"search": "staged"})
    again, work = train_here(workspace, **FAST)
    assert not work.trained and again.chosen == plan.chosen
    pruned = [[each.pruned for each in run.trials()] for run in (plan, again)]
    assert pruned[0] == pruned[1]


def jobs_on_two_workers(workspace, **request):
    """Run a sweep in rounds. Return its plan, and each training job with its stage's name."""
    jobs = []
    with builder_and_sweep(workspace, gpus_per_trial=0, **request) as (builder, sweep):
        pool = builder.context.pool
        builder.context.pool = replace(pool, resources=replace(pool.resources, slots=2))
        with closing(builder.context.new_scheduler()) as scheduler:
            scheduler.add(ScheduledSweep(sweep.id, sweep.planner))
            while scheduler.has_job():
                stage, started = sweep.planner.plan().current.name, []
                while scheduler.can_start_job():
                    started.append(scheduler.start_job())
                for job in started:
                    for result in run_job(job, scheduler.placement_of(job)):
                        scheduler.add_result(job, result)
                    scheduler.finish_job(job)
                jobs += [(stage, job) for job in started if isinstance(job, TrainJob)]
        return sweep.planner.plan(), jobs


def test_an_idle_worker_warms_up_the_other_seeds_and_trains_nothing_in_vain(workspace):
    settings = {**FAST["settings"], "warmup_epochs": 4}
    plan, jobs = jobs_on_two_workers(workspace, **FAST | {"settings": settings, "seeds": 3})
    of_other_seeds = [(stage, job) for stage, job in jobs if job.setup.recipe.seed]
    early = [job for stage, job in of_other_seeds if stage != "seeds"]
    assert early and all(len(job.keys) == 1 and job.first_epoch <= 4 for job in early)
    needed = [key for outcome in plan.current.outcomes[1:] for key in outcome.trial.keys]
    assert sorted(key for _, job in of_other_seeds for key in job.keys) == sorted(needed)


def test_the_other_seeds_wait_while_a_stage_can_change_their_warmup():
    cs_cd = METHODS["cs_cd"]
    assert keep_the_warmup(cs_cd, [Stage({"a": (1, 2)}), Stage({"gamma": (1, 2)})])
    assert not keep_the_warmup(METHODS["cs"], [Stage({})])
    assert not keep_the_warmup(cs_cd, [Stage({}, warmup=True)])
    for name in ("lambda", "warmup_epochs", "lr"):
        assert not keep_the_warmup(cs_cd, [Stage({"a": (1, 2)}), Stage({name: (1, 2)})])


def test_the_survivors_of_a_rung_are_spread_over_the_workers(workspace):
    grid = {"lambda": [0.1, 0.3, 1, 1e3, 1e4, 1e5]}
    _, jobs = jobs_on_two_workers(workspace, method="cs", grid=grid, **FAST)
    after_the_rung = [job.members for _, job in jobs if job.first_epoch == 4]
    assert sorted(map(len, after_the_rung)) == [1, 2]

"""Decides which checkpoints a sweep must keep, and which it may delete."""

from collections.abc import Set

from trainables.worker.segments import best_keys
from tuner._planning.plan import StagePlan, SweepPlan

_LEADERS = 3
"""How many of each stage's best trials keep their best and their last checkpoint."""


def checkpoints_needed(plan: SweepPlan) -> set[str]:
    """Return the keys of the leaders' checkpoints, and of those that unfinished trials may need."""
    needed: set[str] = set()
    for stage in plan.stages:
        is_seed_stage = stage.test_maps is not None
        leaders = stage.ranking if is_seed_stage else stage.ranking[:_LEADERS]
        for rank, index in enumerate(leaders):
            outcome = stage.outcomes[index]
            needed |= {outcome.best.key, outcome.trial.keys[-1]}
            if is_seed_stage or rank == 0:
                needed |= best_keys(outcome.curve[outcome.trial.fork :], outcome.trial.metric)
        for index, outcome in enumerate(stage.outcomes):
            # A failed trial keeps its checkpoints, so that the next command can continue it.
            if stage.is_waiting(index) or outcome.failure:
                needed.update(outcome.trial.keys)
    return needed


def max_checkpoints_needed(stage: StagePlan) -> int:
    """Return the most checkpoints that the stage keeps at once, apart from running trials'."""
    if stage.test_maps:
        return 3 * len(stage.outcomes)
    at_a_rung = sum(outcome.limit is not None for outcome in stage.outcomes)
    return 2 * _LEADERS + 1 + 2 * at_a_rung


def deletable_checkpoints(plan: SweepPlan, started: Set[str]) -> set[str]:
    """Return the keys that no other method can fork from, in trials with a `started` segment."""
    trials = (outcome.trial for stage in plan.stages for outcome in stage.outcomes)
    return {
        trial.keys[epoch - 1]
        for trial in trials
        if not started.isdisjoint(trial.keys)
        for phase in trial.phases
        if not phase.loss.forkable
        for epoch in phase.epochs
    }

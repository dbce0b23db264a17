"""Turns a stage's waiting trials into jobs, no two of which train the same segment."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Set
from dataclasses import replace

from trainables.training.recipe import Inputs
from trainables.worker.jobs import Job, JobTrial, ScoreJob, TrainJob
from tuner._planning.plan import StagePlan
from tuner._planning.selection import Outcome
from tuner._planning.specs import TrialSpec
from tuner._planning.trials import Trial

_MAX_PACK_SIZE = 64
_MAX_PACK_BYTES = 10**9


def largest_pack(trial: Trial) -> int:
    """Return how many such trials may train as one pack. Only frozen backbones allow several."""
    method = trial.method
    if not (trial.spec.recipe.frozen and method.has_epochs and method.parts.can_be_packed):
        return 1
    fitting = _MAX_PACK_BYTES // trial.checkpoint_bytes(len(trial.keys))
    return max(1, min(_MAX_PACK_SIZE, fitting))


def epochs_needed(outcome: Outcome, has_checkpoint: Callable[[str], bool]) -> range:
    """Return the epochs that the trial must train next, starting after its nearest checkpoint.

    A finished trial needs only the checkpoint of its best epoch, to be scored on the test set.
    """
    if outcome.paused:
        return range(0)
    keys = outcome.trial.keys
    last = outcome.best.epoch if outcome.finished else (outcome.limit or len(keys))
    restored = min(last, len(outcome.curve))
    while restored and not has_checkpoint(keys[restored - 1]):
        restored -= 1
    return range(restored + 1, last + 1)


def next_jobs(
    stage: StagePlan,
    has_checkpoint: Callable[[str], bool],
    inputs_for: Callable[[TrialSpec], Inputs],
    busy: Set[str],
    slots: int,
    unpacked: Set[str] = frozenset(),
) -> list[Job]:
    """Return the jobs that can start now, given the `busy` segments of the running ones.

    A job with an `unpacked` segment trains alone.
    """
    needed = {
        index: epochs_needed(stage.outcomes[index], has_checkpoint)
        for index in stage.waiting
        if not stage.outcomes[index].paused
    }
    trials_using = Counter(
        stage.outcomes[index].trial.keys[epoch - 1]
        for index, epochs in needed.items()
        for epoch in epochs
    )
    # Pruning may leave only neighbours in the grid, which must not all fall into one pack.
    unpruned = [index for index, each in enumerate(stage.outcomes) if not each.pruned]
    places = {index: index if stage.round_size else place for place, index in enumerate(unpruned)}
    stage_size = stage.round_size or len(unpruned)
    pack_count = max(slots, math.ceil(stage_size / largest_pack(stage.outcomes[0].trial)))
    taken = set(busy)
    jobs: list[Job] = []
    packs: dict[object, list[TrainJob]] = defaultdict(list)
    for index, epochs in needed.items():
        outcome = stage.outcomes[index]
        job = _next_job(outcome, epochs, trials_using, inputs_for(outcome.trial.spec))
        if not taken.isdisjoint(job.keys):
            continue
        taken.update(job.keys)
        may_be_packed = largest_pack(outcome.trial) > 1 and unpacked.isdisjoint(job.keys)
        if isinstance(job, TrainJob) and may_be_packed:
            # The grid position decides the pack, so a resumed sweep forms the same packs.
            position = places[index] * pack_count // stage_size
            packs[position, _shared_by_a_pack(job)].append(job)
        else:
            jobs.append(job)
    for pack in packs.values():
        members = tuple(job.members[0] for job in pack)
        jobs.append(replace(pack[0], members=members))
    return jobs


def _shared_by_a_pack(job: TrainJob) -> object:
    """Return everything that must be equal for two jobs to train as one pack."""
    setup = job.setup
    knowledge = tuple(setup.assumed.items()), tuple(setup.inputs.class_names.values())
    options = tuple(setup.loss.option_values(job.members[0].parameters).items())
    return setup.recipe, setup.loss, options, knowledge, setup.cycle, job.first_epoch, len(job.keys)


def _next_job(outcome: Outcome, epochs: range, trials_using: Counter[str], inputs: Inputs) -> Job:
    """Return one trial's next job. It ends with the phase, or where shared epochs branch."""
    trial = outcome.trial
    if not epochs:
        best = outcome.best
        phase = trial.phase_at(best.epoch)
        return ScoreJob(trial.setup(phase, inputs), phase.parameters, best.key, best.epoch)
    phase = trial.phase_at(epochs.start)
    done = epochs.start - 1
    in_phase = trial.keys[done : min(epochs[-1], phase.epochs[-1])]
    keys = tuple(key for key in in_phase if trials_using[key] == trials_using[in_phase[0]])
    parent = trial.keys[done - 1] if done else None
    member = JobTrial(phase.parameters, parent, keys, replayed=len(outcome.curve) - done)
    return TrainJob(trial.setup(phase, inputs), (member,), epochs.start, trial.metric)

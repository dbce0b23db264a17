"""Ranks and prunes trials by their validation scores. No test score reaches this module."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from search_spaces.metrics import LABELS, MAP
from trainables.worker.segments import Segment
from tuner._planning.trials import Trial


@dataclass(frozen=True)
class Rung:
    """A point at which a stage's trials are compared, and only the best go on."""

    share_of_epochs: float
    """Of the epochs after the warm-up."""
    share_kept: float
    fewest_kept: int


PRUNE = Rung(1 / 4, 1 / 3, 3), Rung(1 / 2, 1 / 3, 3)
"""The rungs of `--prune`."""
RACE = Rung(1 / 5, 1 / 3, 2), Rung(1 / 2, 0, 1)
"""The rungs of `--search fast` after a warm-up."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """A trial with the results that the ledger has for it so far."""

    trial: Trial
    curve: tuple[Segment, ...]
    """The finished epochs, including those that it shares with other trials."""
    failure: str | None = None
    limit: int | None = None
    """The epoch at which it stops to be compared with the other trials, under `--prune`."""
    pruned: bool = False

    @property
    def finished(self) -> bool:
        return self.failure is None and len(self.curve) == len(self.trial.keys)

    @property
    def paused(self) -> bool:
        """Whether it has reached a rung and may not go past it."""
        return not self.finished and len(self.curve) == self.limit

    @property
    def pending(self) -> bool:
        """Whether it has not yet finished, failed or been pruned."""
        return self.failure is None and not self.finished and not self.pruned

    def score_at(self, segment: Segment) -> float:
        return segment.score(self.trial.metric, self.trial.single_validation) or 0.0

    @cached_property
    def best(self) -> Segment:
        """The best epoch after the warm-up. Of equal epochs, the first is taken."""
        return max(self.curve[self.trial.fork :], key=self.score_at)

    @property
    def score(self) -> float:
        """The best epoch's value of the metric that selects."""
        return self.score_at(self.best)

    @property
    def score_text(self) -> str:
        return f"val {LABELS[self.trial.metric]} {self.score:.2f}"

    @property
    def val_map(self) -> float:
        """The best epoch's mAP. It equals `score`, unless another metric selects."""
        return self.best.score(MAP, self.trial.single_validation) or 0.0


def outcome_of(
    trial: Trial, find_segment: Callable[[str], Segment | None], errors: Mapping[str, str]
) -> Outcome:
    """Look up the trial's epochs, as far as the first that is missing or has diverged.

    An epoch from an earlier release has only mAP, so for another metric it counts as missing.
    """
    curve: list[Segment] = []
    for key in trial.keys:
        segment = find_segment(key)
        if segment and segment.diverged:
            cause = f"diverged in epoch {segment.epoch}: the loss or the outputs are not finite"
            return Outcome(trial, tuple(curve), cause)
        if segment is None or segment.score(trial.metric, single=False) is None:
            error = next((errors[key] for key in trial.keys if key in errors), None)
            return Outcome(trial, tuple(curve), error)
        curve.append(segment)
    return Outcome(trial, tuple(curve))


def ranking(outcomes: Sequence[Outcome]) -> list[int]:
    """Return the positions of the finished trials, best first. Ties go by grid order."""
    finished = (index for index, outcome in enumerate(outcomes) if outcome.finished)
    return sorted(finished, key=lambda index: -outcomes[index].score)


def distinct_positions(outcomes: Sequence[Outcome]) -> list[int]:
    """Return one position for each trial, in the order in which the trials first appear.

    Optuna may propose a configuration again. A plan keeps such repeats, because later proposals
    and pruning depend on them, but they are one trial. If pruning treated them differently, the
    position is that of the one that went furthest.
    """
    positions: dict[Trial, int] = {}
    for index, outcome in enumerate(outcomes):
        earlier = outcomes[positions.setdefault(outcome.trial, index)]
        if _extent(outcome) > _extent(earlier):
            positions[outcome.trial] = index
    return list(positions.values())


def without_repeats(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [outcomes[index] for index in distinct_positions(outcomes)]


def _extent(outcome: Outcome) -> tuple[bool, int]:
    return not outcome.pruned, len(outcome.curve)


def prune(
    outcomes: Sequence[Outcome],
    guessing: bool,
    schedule: Sequence[Rung] = PRUNE,
    incumbent: Trial | None = None,
) -> tuple[Outcome, ...]:
    """Apply successive halving: at each rung, stop all but the best few trials.

    The `incumbent`, which has won the previous stage and so has finished, is never stopped.

    No trial passes a rung until all have reached it, so the result does not depend on which
    worker is faster. When `guessing`, an undecided rung keeps the trials with the most left to
    train.
    """
    result = list(outcomes)
    survivors = list(range(len(outcomes)))
    previous_rungs: dict[int, int] = {}
    undecided = False
    for rung in schedule:
        share = rung.share_of_epochs
        rungs = {index: _rung_epoch(outcomes[index].trial, share) for index in survivors}
        survivors = [index for index in survivors if _can_reach(outcomes[index], rungs[index])]
        is_same_rung = all(rungs[index] == previous_rungs.get(index) for index in survivors)
        if len(survivors) <= rung.fewest_kept or is_same_rung:
            continue
        previous_rungs = rungs
        at_rung = {index: _cut_at(outcomes[index], rungs[index]) for index in survivors}
        if any(len(at_rung[index].curve) < rungs[index] for index in survivors):
            undecided = True
        if undecided and not guessing:
            return tuple(at_rung.get(index, outcome) for index, outcome in enumerate(result))
        if undecided:
            survivors.sort(key=lambda index: (len(outcomes[index].curve), index))
        else:
            survivors.sort(key=lambda index: (-at_rung[index].score, index))
        kept = max(rung.fewest_kept, math.ceil(len(survivors) * rung.share_kept))
        # If all of those fail after the rung, the next in line goes on, so that the stage is won.
        while kept < len(survivors) and all(outcomes[each].failure for each in survivors[:kept]):
            kept += 1
        behind = {each for each in survivors[kept:] if not _is_same(outcomes[each], incumbent)}
        for index in behind:
            stopped = at_rung[index]
            result[index] = replace(stopped, pruned=not (undecided or stopped.finished))
        survivors = [index for index in survivors if index not in behind]
    return tuple(result)


def _is_same(outcome: Outcome, trial: Trial | None) -> bool:
    return trial is not None and outcome.trial.keys[-1] == trial.keys[-1]


def _rung_epoch(trial: Trial, share: float) -> int:
    return trial.fork + math.ceil(share * (len(trial.keys) - trial.fork))


def _can_reach(outcome: Outcome, epoch: int) -> bool:
    return not outcome.failure or len(outcome.curve) >= epoch


def _cut_at(outcome: Outcome, epoch: int) -> Outcome:
    """Hide the later epochs, even if another sweep has already trained them."""
    return Outcome(outcome.trial, outcome.curve[:epoch], limit=epoch)

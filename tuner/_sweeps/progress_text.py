"""The text that tells the user what a command will cost, and how far it has come."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from search_spaces.settings import assignments
from tuner._execution.resources import ResourcePool
from tuner._execution.scheduler import Scheduler
from tuner._planning.durations import seconds_left
from tuner._planning.forecast import Forecast
from tuner._planning.plan import SweepPlan
from tuner._planning.sampling import possible_points
from tuner._planning.search import Search
from tuner._planning.selection import Outcome, distinct_positions
from tuner._sweeps.context import CommandContext
from tuner._sweeps.cost import CostEstimate
from tuner._wording import comma_separated, counted, size, span

_FORECASTING_SHARE = 0.02
"""The largest part of the scheduler's time that goes to estimating the time left."""


@dataclass(frozen=True)
class Leader:
    """The best finished trial of the latest stage that has one."""

    outcome: Outcome
    parameters: str
    """What its stage varies, such as `eta=0.3 phi=0.5`."""

    def __str__(self) -> str:
        named = f" ({self.parameters})" if self.parameters else ""
        return f"{self.outcome.score_text}{named}"


@dataclass(frozen=True)
class StageProgress:
    """How far a sweep's current stage has come."""

    label: str
    """The stage's number and name."""
    trials: str
    """The number of finished trials, such as `3/8 trials`."""
    share: float
    """The part of the stage that is done, from 0 to 1."""
    leader: Leader | None

    @property
    def detail(self) -> str:
        return comma_separated(self.trials, f"best {self.leader}" if self.leader else "")


class TimeLeft:
    """Estimates how long a command's remaining work takes at the measured speed."""

    def __init__(self, scheduler: Scheduler, forecasts: Callable[[], Sequence[Forecast]]) -> None:
        self._timer = scheduler.timer
        self._slots = scheduler.pool.resources.slots
        self._forecasts = forecasts
        self._epochs_left = 0
        self._expected_end: float | None = None
        self._next_forecast = 0.0

    def epochs(self) -> int:
        self._refresh()
        return self._epochs_left

    def seconds(self, at_most: float = math.inf) -> float | None:
        """Return the time left, or None until enough epochs have been timed."""
        self._refresh()
        if self._expected_end is None:
            return None
        return max(1, min(self._expected_end - time.monotonic(), at_most))

    def _refresh(self) -> None:
        now = time.monotonic()
        if now < self._next_forecast:
            return
        forecasts = self._forecasts()
        self._epochs_left = len(set().union(*(forecast.new for forecast in forecasts)))
        if self._timer.epochs_timed >= 2 * self._slots:
            self._expected_end = now + self._timer.ratio * seconds_left(forecasts, self._slots)
        self._next_forecast = now + (time.monotonic() - now) / _FORECASTING_SHARE


def announce_cost(subject: str, cost: CostEstimate, context: CommandContext) -> None:
    """Print the trials, epochs and disk that a command needs, followed by its warnings."""
    epochs = cost.epochs
    replays = f" and {epochs.replayed} to replay" if epochs.replayed else ""
    context.progress.note(
        f"{subject}: {counted(cost.trials.total, 'trial')}, {_where_trials_run(context.pool)}. "
        f"Epochs: {span(*epochs.trained_range)} to train{replays}, of {epochs.nominal}. "
        f"Disk: up to {size(cost.disk_bytes)}."
    )
    for warning in cost.warnings:
        context.progress.note(f"Warning: {warning}")


def stage_progress(search: Search, plan: SweepPlan) -> StageProgress:
    stage = plan.current
    positions = distinct_positions(stage.outcomes)
    total = len(positions)
    if stage.round_size and search.joint_trials:
        proposals_left = search.joint_trials - len(stage.outcomes)
        total = int(min(total + proposals_left, possible_points(search)))
    finished = sum(not stage.is_waiting(index) for index in positions)
    return StageProgress(
        label=f"Stage {len(plan.stages)}/{len(search.stages) + 1} ({stage.name})",
        trials=f"{finished}/{total} trials",
        share=sum(_share_done(stage.outcomes[index]) for index in positions) / total,
        leader=leader_of(plan),
    )


def _where_trials_run(pool: ResourcePool) -> str:
    resources, nodes = pool.resources, pool.cluster.nodes
    if pool.measures_memory:
        text = f"as many at a time as fit on {counted(sum(node.gpus for node in nodes), 'GPU')}"
    elif resources.gpu_share:
        text = f"{resources.slots} at a time on {resources.gpu_share:g} GPU each"
    else:
        text = f"{resources.slots} at a time on the CPU"
    if pool.cluster.remote:
        text += f", over {counted(len(nodes), 'node')}"
    if pool.cluster.elastic:
        text += " that the autoscaler starts as needed"
    return text


def leader_of(plan: SweepPlan) -> Leader | None:
    for stage in reversed(plan.stages):
        if stage.ranking and stage.test_maps is None:
            # A trial of Optuna's has too many parameters for one line.
            varied = {} if stage.round_size else stage.candidates[stage.ranking[0]]
            return Leader(stage.leader, assignments(varied))
    return None


def _share_done(outcome: Outcome) -> float:
    """Return the part of a trial's epochs after the warm-up that is done."""
    if not outcome.pending:
        return 1
    trial = outcome.trial
    return max(0, len(outcome.curve) - trial.fork) / len(trial.phases[-1].epochs)

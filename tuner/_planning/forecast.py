"""Forecasts the epochs and the disk that a sweep still needs, by guessing its undecided winners."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from tuner._planning.jobs import epochs_needed, largest_pack
from tuner._planning.plan import Guess, Planner, StagePlan, SweepPlan
from tuner._planning.retention import max_checkpoints_needed
from tuner._planning.selection import Outcome, without_repeats
from tuner._planning.specs import TrialSpec
from tuner._results import EpochCounts, TrialCounts

CPU_MACS_A_SECOND = 3e10
"""The multiply-accumulate operations that one core is assumed to do in a second."""
_JPEG_SHARE = 0.2
"""The size of a JPEG cache, as a share of the raw pixels."""


@dataclass(frozen=True)
class Forecast:
    """The work that a sweep has left if its winners turn out as guessed."""

    preset: str
    plan: SweepPlan
    new: Set[str]
    """The keys of the segments that have never been trained."""
    replayed: Set[str]
    """The keys of the segments that must be trained again to get their checkpoints back."""
    new_by_stage: tuple[int, ...]
    estimated: bool
    """Whether pruning or Optuna makes the counts uncertain, even given the winners."""

    @property
    def epochs(self) -> int:
        return len(self.new) + len(self.replayed)

    def new_in_stage(self, index: int) -> int:
        """Return a stage's number of new epochs, which is 0 if the plan stops before it."""
        return self.new_by_stage[index] if index < len(self.new_by_stage) else 0


def make_forecast(planner: Planner, guess: Guess) -> Forecast:
    plan = planner.plan(guess)
    new: set[str] = set()
    replayed: set[str] = set()
    new_by_stage = []
    for stage in plan.stages:
        before = len(new)
        for outcome in stage.waiting_outcomes:
            for epoch in epochs_needed(outcome, planner.ledger.has_checkpoint):
                keys = new if epoch > len(outcome.curve) else replayed
                keys.add(outcome.trial.keys[epoch - 1])
        new_by_stage.append(len(new) - before)
    search = planner.search
    estimated = search.prune or search.fast or bool(search.joint_trials)
    return Forecast(search.preset.name, plan, new, replayed, tuple(new_by_stage), estimated)


def extreme_forecasts(planner: Planner) -> list[Forecast]:
    """Return a few forecasts that include the one with the fewest epochs and the most."""
    guesses = (leader_wins, last_unfinished_peaks_early, first_unfinished_peaks_late)
    return [make_forecast(planner, guess) for guess in guesses]


def likeliest_winner(stage: StagePlan) -> tuple[int, int]:
    """Guess that the best trial so far wins. If it is still improving, its last epoch is best."""
    contenders = [
        index
        for index, outcome in enumerate(stage.outcomes)
        if len(outcome.curve) > outcome.trial.fork and not (outcome.failure or outcome.pruned)
    ]
    if not contenders:
        return first_unfinished_peaks_late(stage)
    index = max(contenders, key=lambda index: stage.outcomes[index].score)
    leader = stage.outcomes[index]
    is_improving = leader.best.epoch == len(leader.curve)
    return index, len(leader.trial.keys) if is_improving else leader.best.epoch


def leader_wins(stage: StagePlan) -> tuple[int, int]:
    """Guess that the best finished trial wins, if there is one."""
    if stage.ranking:
        return stage.ranking[0], stage.leader.best.epoch
    return first_unfinished_peaks_late(stage)


def first_unfinished_peaks_early(stage: StagePlan) -> tuple[int, int]:
    """Guess that the first unfinished trial wins, with its first epoch as the best."""
    return _unfinished(stage)[0], 1


def first_unfinished_peaks_late(stage: StagePlan) -> tuple[int, int]:
    """Guess that the first unfinished trial wins, with its last epoch as the best."""
    first = _unfinished(stage)[0]
    return first, len(stage.outcomes[first].trial.keys)


def last_unfinished_peaks_early(stage: StagePlan) -> tuple[int, int]:
    """Guess that the last unfinished trial wins, with its first epoch as the best."""
    return _unfinished(stage)[-1], 1


def count_work(
    outcomes: Sequence[Outcome], new: Set[str], replayed: int
) -> tuple[TrialCounts, EpochCounts]:
    """Count trials and epochs. A trial is trained if it is the first to need a `new` segment."""
    outcomes = without_repeats(outcomes)
    unclaimed = set(new)
    trained = failed = 0
    for outcome in outcomes:
        if outcome.failure:
            failed += 1
        elif not unclaimed.isdisjoint(outcome.trial.keys):
            trained += 1
        unclaimed.difference_update(outcome.trial.keys)
    nominal = sum(len(outcome.trial.keys) for outcome in outcomes)
    return (
        TrialCounts(len(outcomes), trained, len(outcomes) - trained - failed, failed),
        EpochCounts(nominal, len(new), replayed),
    )


def disk_needed(forecasts: Sequence[Forecast], slots: int) -> int:
    """Return the bytes of the missing caches, plus those of the checkpoints at their peak."""
    permanent: dict[str, int] = {}  # Other methods can fork from these, so they are all kept.
    temporary: dict[str, int] = {}
    running_trials = slots
    kept = 0
    for forecast in forecasts:
        for stage in forecast.plan.stages:
            kept += max_checkpoints_needed(stage)
            for trial in (outcome.trial for outcome in stage.waiting_outcomes):
                running_trials = max(running_trials, slots * largest_pack(trial))
                for epoch, key in enumerate(trial.keys, start=1):
                    if key in forecast.new or key in forecast.replayed:
                        sizes = permanent if trial.phase_at(epoch).loss.forkable else temporary
                        sizes[key] = trial.checkpoint_bytes(epoch)
    # A running trial has up to four: two best epochs, its latest, and the one being written.
    largest_temporary = sorted(temporary.values())[-(kept + 4 * running_trials) :]
    return cache_bytes(forecasts) + sum(permanent.values()) + sum(largest_temporary)


def cache_bytes(forecasts: Sequence[Forecast]) -> int:
    """Return the size of the image and feature caches that have yet to be built."""
    caches: dict[Path, float] = {}
    for stage in (stage for forecast in forecasts for stage in forecast.plan.stages):
        for spec in {outcome.trial.spec for outcome in stage.waiting_outcomes}:
            caches |= missing_stores(spec) | _missing_teacher_stores(spec)
    return int(sum(caches.values()))


def missing_stores(spec: TrialSpec) -> dict[Path, float]:
    """Return the expected bytes of each split's cache that does not exist yet."""
    share = _JPEG_SHARE if spec.recipe.source == "jpeg" else 1
    return {
        path: len(spec.data.splits[split]) * spec.row_type.itemsize * share
        for split, path in spec.inputs().stores.items()
        if not path.exists()
    }


def cpu_seconds(forecasts: Sequence[Forecast], cores: int) -> float:
    """Return a rough time for fine-tuning on a CPU, from the backbone's operation count."""
    macs: dict[str, float] = {}
    for forecast in forecasts:
        spec = forecast.plan.current.outcomes[0].trial.spec
        assert spec.backbone
        # A training step costs about three forward passes.
        passes = 3 * len(spec.data.splits["train"]) + len(spec.data.splits["val"])
        image_macs = spec.backbone.macs_per_pixel * spec.recipe.resolution**2
        macs |= dict.fromkeys([*forecast.new, *forecast.replayed], passes * image_macs)
    return sum(macs.values()) / (CPU_MACS_A_SECOND * cores)


def _unfinished(stage: StagePlan) -> list[int]:
    """Return the waiting trials, without those that pruning is expected to stop."""
    return [index for index in stage.waiting if not stage.outcomes[index].limit] or stage.waiting


def _missing_teacher_stores(spec: TrialSpec) -> dict[Path, float]:
    if not spec.teacher:
        return {}
    sizes: dict[Path, float] = {}
    for view in spec.teacher.views:
        path = spec.cache / view.store_name(spec.teacher.images)
        if not path.exists():
            sizes[path] = len(spec.data.splits["train"]) * view.row_type.itemsize
    return sizes

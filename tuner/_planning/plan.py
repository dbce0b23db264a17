"""Works out which trials of a sweep are done and which come next, from the ledger alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from search_spaces.coarse_to_fine import near_winner
from search_spaces.settings import Value
from search_spaces.stages import Stage
from trainables.methods.interface import Method
from trainables.worker.segments import HeldOutScore
from tuner._planning.earlier_tests import trial_with_most_epochs
from tuner._planning.failures import MachineFailure
from tuner._planning.resolver import SpecResolver
from tuner._planning.sampling import ROUND_SIZE, Sampler
from tuner._planning.search import Search
from tuner._planning.selection import Outcome, outcome_of, prune, ranking
from tuner._planning.stage_layout import keep_the_warmup
from tuner._planning.trials import Trial, make_trial
from tuner._workspace.ledger import Ledger

_MAX_SEEDS_AHEAD = 4
"""Each seed that is trained early takes a lock, which other commands may need."""


@dataclass(frozen=True, eq=False)
class StagePlan:
    """One stage's candidates, each with the outcome of its trial so far."""

    name: str
    candidates: tuple[Mapping[str, Value], ...]
    outcomes: tuple[Outcome, ...]
    test_maps: tuple[float | None, ...] | None = None
    """Each seed's test score. Only the last stage, which repeats the winner, has these."""
    round_size: int | None = None
    """The number of trials that Optuna adds whenever all earlier ones have ended."""
    scored_with: frozenset[str | None] = frozenset()
    """The versions of torch that computed the test scores."""

    @cached_property
    def ranking(self) -> list[int]:
        """The positions of the finished trials, best first."""
        return ranking(self.outcomes)

    @property
    def machine_failures(self) -> list[MachineFailure]:
        """The causes for which the machine lost trials. Any such trial might have won."""
        failures = (outcome.failure for outcome in self.outcomes)
        return [failure for failure in failures if isinstance(failure, MachineFailure)]

    @property
    def leader(self) -> Outcome:
        return self.outcomes[self.ranking[0]]

    def is_waiting(self, index: int) -> bool:
        """Say whether the trial still needs training, or its test score."""
        outcome = self.outcomes[index]
        lacks_test_score = self.test_maps is not None and self.test_maps[index] is None
        return outcome.pending or (outcome.finished and lacks_test_score)

    @cached_property
    def waiting(self) -> list[int]:
        """The positions of the trials that still need work."""
        return [index for index in range(len(self.outcomes)) if self.is_waiting(index)]

    @property
    def waiting_outcomes(self) -> list[Outcome]:
        return [self.outcomes[index] for index in self.waiting]


@dataclass(frozen=True, eq=False)
class SweepPlan:
    """A sweep's stages, up to the first one that has no winner yet."""

    stages: tuple[StagePlan, ...]
    chosen: Mapping[str, Value]
    """The values that the decided stages have chosen."""
    ahead: StagePlan | None = None
    """Epochs that the last stage is certain to need, and that an idle worker can train now."""

    @property
    def current(self) -> StagePlan:
        return self.stages[-1]

    def trials(self) -> list[Outcome]:
        """Return every trial once. Seed 0 of the last stage is the previous stage's winner."""
        outcomes: list[Outcome] = []
        for stage in self.stages:
            outcomes += stage.outcomes if stage.test_maps is None else stage.outcomes[1:]
        return outcomes


def version_warnings(plans: Sequence[SweepPlan]) -> list[str]:
    """Return a warning if different versions of torch trained or scored these sweeps."""
    curves = (outcome.curve for plan in plans for outcome in plan.trials())
    found = {segment.torch for curve in curves for segment in curve}
    found.update(*(plan.current.scored_with for plan in plans))
    versions = sorted(filter(None, found))
    if len(versions) < 2:
        return []
    return [
        f"this result mixes the work of torch {' and '.join(versions)}, whose numbers can "
        "differ. For a result from one version, use a new --workspace."
    ]


Guess = Callable[[StagePlan], tuple[int, int]]
"""Guesses an unfinished stage's result: the position of its winner, and that trial's best epoch."""


def first_candidate_wins(stage: StagePlan) -> tuple[int, int]:
    """Guess the simplest result, to reach a sweep's last stage when any winner will do."""
    return 0, 1


@dataclass(frozen=True)
class Planner:
    """Makes a sweep's plan from the ledger. It trains nothing and writes no result."""

    search: Search
    resolver: SpecResolver
    ledger: Ledger
    errors: dict[str, str] = field(default_factory=dict)
    """The errors of failed jobs, by segment key. They are not stored, so a rerun tries again."""
    needs_weights: bool = False
    """Whether a winner whose checkpoint is missing must be trained again, as for `export`."""
    _trials: dict[object, Trial] = field(default_factory=dict)

    def plan(self, guess: Guess | None = None) -> SweepPlan:
        """Follow the stages as far as the ledger decides them, or with a `guess`, to the end."""
        chosen: dict[str, Value] = {}
        stages: list[StagePlan] = []
        incumbent = None
        for stage in self.search.stages:
            current = self._plan_stage(stage, chosen, guess is not None, incumbent)
            stages.append(current)
            if current.waiting and guess:
                winner, best_epoch = guess(current)
            elif current.ranking and not (current.waiting or current.machine_failures):
                winner, best_epoch = current.ranking[0], current.leader.best.epoch
            else:
                ahead = self._warmups_of_other_seeds(current, len(stages) - 1, chosen)
                return SweepPlan(tuple(stages), chosen, ahead)
            chosen |= current.candidates[winner]
            if self.search.fast:
                incumbent = current.outcomes[winner].trial
            if stage.warmup and self.search.forks_at_best_epoch:
                epochs = int(self.search.settings(self.search.method, chosen)["epochs"])
                chosen["warmup_epochs"] = min(best_epoch, self.search.longest_warmup(epochs))
        return SweepPlan((*stages, self._plan_seeds(chosen)), chosen)

    def first_outcomes(self) -> tuple[Outcome, ...]:
        """Return the outcomes of the first trials, whose settings depend on no earlier result.

        They reuse no epochs from before a change of the test split. So the sweep's id, which hashes
        their keys, differs for each test split, and its stored scores are never another split's.
        """
        first = self._plan_stage(self.search.stages[0], {}, guessing=False)
        return tuple(map(self._under_own_keys, first.outcomes[: first.round_size]))

    def _under_own_keys(self, outcome: Outcome) -> Outcome:
        trial = outcome.trial
        if not trial.spec.new_test_set:
            return outcome
        own = self._own_trial(trial.method, trial.settings, self.search.first_seed)
        return outcome_of(own, self.ledger.segment, self.errors)

    def _plan_stage(
        self, stage: Stage, chosen: dict[str, Value], guessing: bool, incumbent: Trial | None = None
    ) -> StagePlan:
        if self.search.joint_trials:
            return self._plan_optuna_stage(self.search.joint_trials, guessing)
        method = self.search.method
        if stage.warmup and method.warmup:
            method = method.warmup
        grids = near_winner(stage.grids, chosen) if stage.refined_size else stage.grids
        candidates = tuple(Stage(grids).candidates())
        configurations = [chosen | candidate for candidate in candidates]
        outcomes = self._outcomes(method, configurations, guessing, incumbent)
        return StagePlan(stage.name, candidates, outcomes)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.search)

    def _plan_optuna_stage(self, total: int, guessing: bool) -> StagePlan:
        candidates: list[Mapping[str, Value]] = []
        outcomes: list[Outcome] = []
        while len(outcomes) < total:
            if not guessing and any(outcome.pending for outcome in outcomes):
                break
            proposed = self._sampler.next_round(candidates, outcomes)[: total - len(outcomes)]
            candidates += proposed
            outcomes += self._outcomes(self.search.method, proposed, guessing)
        return StagePlan("optuna", tuple(candidates), tuple(outcomes), round_size=ROUND_SIZE)

    def _plan_seeds(self, chosen: Mapping[str, Value]) -> StagePlan:
        seeds = self.search.seed_numbers
        outcomes, scores = [], []
        for seed in seeds:
            outcome = self._outcome(self.search.method, chosen, seed)
            score = self._test_score(outcome)
            if outcome.finished and score is None:
                # The job that scores the test set may have failed.
                errors = (self.errors.get(key) for key in outcome.trial.keys)
                outcome = replace(outcome, failure=next(filter(None, errors), None))
            outcomes.append(outcome)
            scores.append(score)
        candidates = tuple({"seed": seed} for seed in seeds)
        test_maps = tuple(score.test_map if score else None for score in scores)
        scored_with = frozenset(score.torch for score in scores if score)
        return StagePlan("seeds", candidates, tuple(outcomes), test_maps, scored_with=scored_with)

    def _warmups_of_other_seeds(
        self, current: StagePlan, position: int, chosen: Mapping[str, Value]
    ) -> StagePlan | None:
        """Return the next warm-up epoch of each further seed, once no stage can change it.

        The last rounds of a race have fewer trials than there are workers. One epoch at a time
        leaves a worker free again soon, for the next round.
        """
        search, method = self.search, self.search.method
        undecided = search.stages[position:]
        if not (search.fast and current.waiting and keep_the_warmup(method, undecided)):
            return None
        seeds = search.seed_numbers[1:][:_MAX_SEEDS_AHEAD]
        values = {**chosen, **current.candidates[0]}
        outcomes = [self._outcome(method, values, seed) for seed in seeds]
        next_epochs = tuple(
            replace(outcome, limit=len(outcome.curve) + 1)
            for outcome in outcomes
            if outcome.pending and len(outcome.curve) < outcome.trial.fork
        )
        if not next_epochs:
            return None
        return StagePlan("seeds", (values,) * len(next_epochs), next_epochs)

    def _test_score(self, outcome: Outcome) -> HeldOutScore | None:
        if not outcome.finished:
            return None
        key = outcome.trial.score_key(outcome.best.key)
        score = self.ledger.test_score(key)
        if score is None or not self.ledger.has_test_logits(key):
            return None
        if self.needs_weights and not self.ledger.folder.has_winner(outcome.best.key):
            return None
        return score

    def _outcomes(
        self,
        method: Method,
        configurations: Sequence[Mapping[str, Value]],
        guessing: bool,
        incumbent: Trial | None = None,
    ) -> tuple[Outcome, ...]:
        """Return the outcomes of trials that compete with each other, all on the first seed."""
        seed = self.search.first_seed
        outcomes = tuple(self._outcome(method, values, seed) for values in configurations)
        rungs = self.search.rungs(forked=method.warmup is not None)
        return prune(outcomes, guessing, rungs, incumbent)

    def _outcome(self, method: Method, chosen: Mapping[str, Value], seed: int) -> Outcome:
        key = method.name, tuple(chosen.items()), seed
        if key not in self._trials:
            own = self._own_trial(method, self.search.settings(method, chosen), seed)
            self._trials[key] = trial_with_most_epochs(own, self.resolver, self.ledger)
        return outcome_of(self._trials[key], self.ledger.segment, self.errors)

    def _own_trial(self, method: Method, settings: Mapping[str, Value], seed: int) -> Trial:
        """Return the trial with the keys that it would have in an empty workspace."""
        spec = self.resolver.resolve(method, settings, seed)
        return make_trial(method, settings, spec, self.search.metric)

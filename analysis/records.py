"""The input of a report: studies, sweeps, stages and trials, as they are read from MLflow.

A study has arms, and each arm is one sweep. A sweep searches in stages, each a set of trials, and
then trains its winner on several seeds. A field named `run` is the id of an MLflow run.
"""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from search_spaces.metrics import MAP
from search_spaces.settings import Value

Scores = Mapping[str, np.ndarray]
"""The arrays that are saved for one seed of a winner, such as `test_logits` and `test_labels`."""
PLUGIN = "plug-in"
"""The key in `SweepRecord.versions` under which the hash of a user's plug-in code is stored."""
_MIN_NOISE = 0.005
"""A smaller difference prints as 0.00, so it counts as noise even if all seeds agree."""
CLASS_NAMES = "class_names"
"""The entry in `SweepRecord.knows` which says that an image–text model read the class names."""
_SYMBOLS = {"lambda": "λ", "eta": "η", "phi": "φ", "gamma": "γ", "warmup_epochs": "e_w"}


def symbol(name: str) -> str:
    """Return the paper's symbol for a parameter, or its name if it has none."""
    return _SYMBOLS.get(name, name)


@dataclass(frozen=True)
class TrialRecord:
    """One trial of a stage, or one seed of a sweep's winner."""

    parameters: Mapping[str, Value]
    """The values of the parameters that the trial's stage searches."""
    curve: tuple[float, ...]
    """The validation score by epoch. It is empty in a report, which uses `RunReader.curve`."""
    fork: int
    """The number of warm-up epochs before the second phase, or 0 if there is only one phase."""
    score: float | None
    """The best validation score, or None unless the trial finished."""
    pruned: bool = False
    running: bool = False
    failure: str = ""
    run: str = ""
    epochs: int = 0
    best_epoch: int = 0
    own_epochs: int = 0
    """How many of its epochs the trial does not share with an earlier trial of the sweep."""
    score_before_pruning: float | None = None
    """The best validation score of a pruned trial before it was stopped."""
    test_map: float | None = None
    test_metrics: Mapping[str, float] = field(default_factory=dict)
    """A seed's test scores by metric, as far as the release that trained it recorded them."""
    key: str = ""
    """The key of its last epoch. Trials that share it are the same configuration."""

    @property
    def state(self) -> str:
        if self.score is not None:
            return "finished"
        if self.pruned:
            return "pruned"
        return "unfinished" if self.running else "failed"


@dataclass(frozen=True)
class StageRecord:
    """One stage of a sweep's search."""

    title: str
    trials: tuple[TrialRecord, ...]
    winner: int | None
    """The index of the winning trial, or None until the stage is decided."""
    joint: bool = False
    """Whether Optuna samples all parameters jointly, instead of trying a grid."""
    grids: Mapping[str, Sequence[Value]] = field(default_factory=dict)
    planned: int = 0
    """How many trials the stage has when it is complete."""
    metric: str = MAP
    """The metric of its trials' scores and curves."""
    run: str = ""
    refined: bool = False
    """Whether it tries the neighbours of the previous stage's winner, as in a fast search."""

    @property
    def name(self) -> str:
        return self.name_with(symbol)

    def name_with(self, setting_name: Callable[[str], str]) -> str:
        if self.joint:
            return "optuna"
        name = " × ".join(map(setting_name, self.grids)) or "defaults"
        return f"{name}, refined" if self.refined else name

    @property
    def best(self) -> TrialRecord | None:
        return None if self.winner is None else self.trials[self.winner]

    @property
    def scores(self) -> list[float]:
        """The scores of the finished trials, best first."""
        return sorted((t.score for t in self.trials if t.score is not None), reverse=True)

    def is_flat(self, noise: float) -> bool:
        """Say whether all trials score within `noise` of each other."""
        # If trials were pruned or failed, the rest may be close although the parameter matters.
        all_finished = len(self.scores) == len(self.trials)
        return all_finished and self.scores[0] - self.scores[-1] <= noise


@dataclass(frozen=True)
class SplitRecord:
    """The label counts of a dataset's train, val or test split."""

    histogram: Sequence[int]
    """The number of images with 0, 1, 2… known positives."""
    partial: bool
    """Whether some labels of the split are unknown."""

    @property
    def images(self) -> int:
        return sum(self.histogram)

    @property
    def k_mean(self) -> float:
        return sum(k * images for k, images in enumerate(self.histogram)) / self.images

    @property
    def k_max(self) -> int:
        return len(self.histogram) - 1


@dataclass(frozen=True, eq=False)
class SweepRecord:
    """One sweep: the search for one method on one dataset, and the seeds of its winner."""

    id: str
    run: str
    dataset: str
    method: str
    preset: str
    state: str
    """`finished`, `unfinished` or `failed`."""
    started: int
    """The start time of its run, in milliseconds."""
    command: str
    versions: Mapping[str, str]
    data_fingerprint: str
    search: str
    """`staged`, `fast`, `optuna`, or `published` if it trains the paper's values unsearched."""
    prune: bool
    ablation: bool
    """Whether a study ran it with the winning parameters of another sweep, without a search."""
    settings: Mapping[str, str]
    changed: Mapping[str, Value]
    """The settings that differ from the preset's, apart from the method's parameters."""
    own: Mapping[str, Value]
    """The method's parameters that the user fixed, and the grid of any searched setting."""
    best: Mapping[str, str]
    """The winning value of each parameter."""
    limits: Mapping[str, Mapping[str, float | None]]
    """The allowed range of each searched parameter: `above` (exclusive), `at_least`, `at_most`."""
    knows: Sequence[str]
    """What the method was given besides the observed labels, such as `k_max` or `counts`."""
    knowledge: Mapping[str, float]
    """The values of `k_mean` and `k_max`, the mean and the largest label count of an image."""
    classes: Sequence[str]
    splits: Mapping[str, SplitRecord]
    stages: tuple[StageRecord, ...]
    """Every planned stage. One that has not begun has no trials."""
    seeds: tuple[TrialRecord, ...]
    """The trials that train the winner, one for each seed."""
    planned_seeds: int
    metric: str = MAP
    """The validation metric that selected its epochs and its winner."""
    label_seed: Value | None = 0
    """Its draw of the observed labels: a number, `each`, or None if it draws none."""
    summary: str = ""
    """The method's own line of description, if it was recorded."""
    shown_scores: Mapping[int, float] | None = None
    """A report makes a copy of the record for each metric that it shows, with its scores here."""
    has_epochs: bool = True
    """Whether the method is trained epoch by epoch, as `logistic` and `zero_shot` are not."""

    @property
    def has_all_labels(self) -> bool:
        return self.settings.get("labels") == "full"

    @property
    def scored_seeds(self) -> list[TrialRecord]:
        """The seeds that have a test mAP."""
        return [seed for seed in self.seeds if seed.test_map is not None]

    @property
    def test_maps(self) -> dict[int, float]:
        """The winner's test mAP by seed."""
        return {int(s.parameters["seed"]): s.test_map for s in self.seeds if s.test_map is not None}

    @property
    def test_scores(self) -> dict[int, float]:
        """The winner's test score by seed, in the metric that is shown."""
        return self.test_maps if self.shown_scores is None else dict(self.shown_scores)

    @property
    def seed_std(self) -> float | None:
        """The standard deviation of the winner's validation score over the seeds."""
        scores = [seed.score for seed in self.seeds if seed.score is not None]
        return statistics.stdev(scores) if len(scores) > 1 else None

    @property
    def seed_noise(self) -> float:
        """The difference in validation score that counts as noise."""
        return max(self.seed_std or 0, _MIN_NOISE)

    @property
    def contested_stages(self) -> list[StageRecord]:
        """The stages that chose a winner out of at least two finished trials."""
        return [stage for stage in self.stages if stage.best and len(stage.scores) > 1]

    @property
    def trials_by_stage(self) -> list[tuple[str, tuple[TrialRecord, ...]]]:
        """The name and the trials of each stage, with the seeds as the last stage."""
        return [*((stage.name, stage.trials) for stage in self.stages), ("seeds", self.seeds)]

    @property
    def warmup_winner(self) -> TrialRecord | None:
        """For a two-phase method, the winner of the last stage that trains the warm-up alone."""
        winners = [stage.best for stage in self.stages if stage.best and not stage.best.fork]
        return winners[-1] if winners else None

    @property
    def configurations(self) -> int:
        """The number of distinct trials in the search. A stage may repeat the previous winner."""
        return len({trial.key or trial.run for stage in self.stages for trial in stage.trials})


@dataclass(frozen=True)
class PointRecord:
    """A named point of a study file, which is a row of its ablation table."""

    name: str
    """It is empty for the base, if the file does not give that a name."""
    position: int
    changes: tuple[str, ...]
    """The names of the settings that it changes in the base."""
    ticks: tuple[str, ...]
    """The columns in which the file gives it a tick."""


@dataclass(frozen=True)
class ArmRecord:
    """One condition of a study: a method, the values of the factors, and its sweep."""

    study: str
    dataset: str
    method: str
    preset: str
    factors: Mapping[str, Value]
    """What the study varies for this arm. It is empty for an arm that serves as a reference."""
    sweep: SweepRecord | None
    """None if the sweep has not been recorded."""
    skipped: str | None = None
    """Why the arm cannot run, if it cannot."""
    point: PointRecord | None = None

    @property
    def test_maps(self) -> dict[int, float]:
        """The test mAP by seed. It is empty if the arm has no result."""
        return self.sweep.test_maps if self.sweep else {}

    @property
    def test_scores(self) -> dict[int, float]:
        """The test score by seed, in the metric that is shown. It is empty if there is none."""
        return self.sweep.test_scores if self.sweep else {}

    @classmethod
    def of(cls, sweep: SweepRecord, factors: Mapping[str, Value] | None = None) -> Self:
        """Wrap a sweep that belongs to no study as an arm of the built-in study `comparison`."""
        return cls("comparison", sweep.dataset, sweep.method, sweep.preset, factors or {}, sweep)


@dataclass(frozen=True)
class StudyRecord:
    """One run of `tuner study`."""

    name: str
    run: str
    command: str
    arms: tuple[ArmRecord, ...]
    method_names: Mapping[str, str] = field(default_factory=dict)
    """The display name of each method that has one, in the order in which tables list them."""
    setting_names: Mapping[str, str] = field(default_factory=dict)
    """The same for settings and parameters."""


class RunReader(Protocol):
    """Reads learning curves and arrays from MLflow on demand. They are too large to preload."""

    def curve(self, sweep: SweepRecord, trial: TrialRecord) -> tuple[float, ...]:
        """Return the validation score that the sweep selects on, after each epoch."""

    def scores(self, seed: TrialRecord) -> Scores | None:
        """Return the saved arrays of one seed of a winner, or None if its file is missing."""

    def test_metrics(self, seed: TrialRecord, skip_empty_classes: bool) -> Mapping[str, float]:
        """Compute every metric from those arrays. There are none if the file is missing."""

    def gallery(self, sweep: SweepRecord) -> Scores | None:
        """Return the `rows` and `pixels` of a few test images, if a study has stored them."""

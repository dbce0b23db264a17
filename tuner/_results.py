"""The results of the public functions. Their fields are the keys of each command's JSON."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from search_spaces.metrics import MAP
from search_spaces.settings import Value

if TYPE_CHECKING:
    import pandas as pd


class TrainingError(Exception):
    """No trial of a stage finished. The message holds the cause."""


@dataclass(frozen=True)
class TrialCounts:
    """How many trials a command had, and how many of them it trained, reused or saw fail."""

    total: int
    trained: int
    reused: int
    failed: int


@dataclass(frozen=True)
class EpochCounts:
    """Epochs if every trial ran alone, those trained, and those repeated for a lost checkpoint."""

    nominal: int
    trained: int
    replayed: int


@dataclass(frozen=True)
class SeedScores:
    """A test score on each seed, with the mean and the sample standard deviation."""

    mean: float
    std: float
    seeds: tuple[float, ...]
    """The scores of the seeds that finished."""
    seed_numbers: tuple[int, ...]
    """The seed of each of those scores. The number of a seed that failed is left out."""

    @classmethod
    def _of(cls, by_seed: Sequence[float | None], first: int = 0) -> SeedScores:
        """`by_seed` has an entry for every seed from `first` on, which is None if it failed."""
        numbers = tuple(seed for seed, score in enumerate(by_seed, first) if score is not None)
        scores = tuple(score for score in by_seed if score is not None)
        spread = statistics.stdev(scores) if len(scores) > 1 else 0.0
        return cls(statistics.mean(scores), spread, scores, numbers)


@dataclass(frozen=True)
class TrialResult:
    """One configuration's best validation score, or the cause of its failure."""

    parameters: Mapping[str, Value]
    val_map: float | None
    best_epoch: int | None
    failure: str | None
    pruned: bool
    val_score: float | None = None
    """Its value of the metric that selects, at the same epoch as `val_map`."""


@dataclass(frozen=True)
class StageResult:
    """One stage's trials, and the values that won it."""

    name: str
    best: Mapping[str, Value]
    val_map: float
    trials: tuple[TrialResult, ...]
    val_score: float | None = None


@dataclass(frozen=True)
class SweepResult:
    """The winning parameters of a sweep, their scores, and every trial that was tried."""

    dataset: str
    method: str
    preset: str
    best: Mapping[str, Value]
    val_map: float
    best_epoch: int
    test_map: SeedScores
    trials: TrialCounts
    epochs: EpochCounts
    stages: tuple[StageResult, ...]
    plots: tuple[str, ...]
    warnings: tuple[str, ...]
    finished: Literal[True] = field(default=True, kw_only=True)
    metric: str = field(default=MAP, kw_only=True)
    """The metric that selected the winner and its epoch. `val_score` is its value."""
    val_score: float | None = field(default=None, kw_only=True)
    test_metrics: Mapping[str, SeedScores] = field(default_factory=dict, kw_only=True)
    test_class_ap: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    """Each class's test AP, as the mean over the seeds."""

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each configuration searched."""
        import pandas as pd

        rows: list[dict[str, Any]] = []
        for stage in self.stages:
            for trial in stage.trials:
                row = asdict(trial)
                parameters = row.pop("parameters")
                rows.append({"stage": stage.name, **parameters, **row})
        return pd.DataFrame(rows)


@dataclass(frozen=True)
class LeaderboardRow:
    """One candidate of `auto`, or the average of several."""

    method: str
    backbone: str
    head: str
    val_map: float
    """The mean validation mAP over the seeds."""
    class_names: bool
    """Whether it reads the class names with an image–text model."""
    weight: float
    """Its weight in the winner, or 0 if it is not part of the winner."""
    best: Mapping[str, Value]
    command: str
    """The command that runs this candidate as a sweep."""


@dataclass(frozen=True)
class AutoResult(SweepResult):
    """The winner of `auto`, and the leaderboard of all candidates."""

    labels: str
    leaderboard: tuple[LeaderboardRow, ...]

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each entry of the leaderboard."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.leaderboard))


@dataclass(frozen=True)
class SweepSoFar:
    """How far one sweep had come when its command stopped."""

    name: str
    dataset: str
    method: str
    preset: str
    finished: bool
    progress: str
    best: Mapping[str, Value]
    """The values of its leading trial. Parameters that are not searched yet are left out."""
    val_map: float | None
    """None, like `best_epoch`, until a trial has a score."""
    best_epoch: int | None
    val_score: float | None = None
    """The leading trial's value of the metric that selects."""


@dataclass(frozen=True)
class UnfinishedResult:
    """The best so far of a command that stopped at `max_hours`. It is no winner.

    The first fields are those of the sweep that leads on validation. They are empty if the time
    ran out before any sweep began.
    """

    dataset: str
    method: str
    preset: str
    best: Mapping[str, Value]
    val_map: float | None
    best_epoch: int | None
    stages: tuple[StageResult, ...]
    """That sweep's stages that have a winner."""
    sweeps: tuple[SweepSoFar, ...]
    trials: TrialCounts
    """The trials that have ended."""
    epochs: EpochCounts
    resume: str
    """The command that goes on from here."""
    warnings: tuple[str, ...]
    test_map: None = None
    finished: Literal[False] = False

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each sweep."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.sweeps))


@dataclass(frozen=True)
class LabelCount:
    """The mean number of true labels of an image, on which `calibrated` thresholds rest."""

    mean: float
    source: str
    interval: tuple[float, float] | None = None
    """For an estimate from the scores, the range that fits them."""
    images_to_settle: int | None = None
    """If that is wide, how many fully labelled images would give the mean to within 10%."""


@dataclass(frozen=True)
class ExportResult:
    """The file that `export` wrote, the model in it, and that model's thresholds."""

    file: str
    dataset: str
    method: str
    preset: str
    seed: int
    val_map: float
    test_map: float
    threshold_rule: str
    thresholds: Mapping[str, float]
    mlflow_model: str | None
    warnings: tuple[str, ...]
    format: str = "safetensors"
    target: Mapping[str, float] = field(default_factory=dict)
    """The `precision` or `recall` that was asked for, in percent."""
    labels_per_image: LabelCount | None = None


@dataclass(frozen=True)
class TrainResult:
    """The parameters and scores of one trial."""

    parameters: Mapping[str, Value]
    val_map: float
    test_map: float
    best_epoch: int
    epochs: EpochCounts
    warnings: tuple[str, ...]
    test_metrics: Mapping[str, float] = field(default_factory=dict)
    test_class_ap: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def _of(cls, run: SweepResult) -> TrainResult:
        metrics = {name: scores.mean for name, scores in run.test_metrics.items()}
        scores = run.val_map, run.test_map.mean, run.best_epoch
        return cls(run.best, *scores, run.epochs, run.warnings, metrics, run.test_class_ap)


@dataclass(frozen=True)
class ArmResult:
    """One sweep of a study. `studies` names every experiment that uses it."""

    studies: tuple[str, ...]
    dataset: str
    method: str
    preset: str
    factors: Mapping[str, Value]
    best: Mapping[str, Value] | None
    val_map: float | None
    test_map: SeedScores | None
    failure: str | None
    test_metrics: Mapping[str, SeedScores] = field(default_factory=dict)
    point: str | None = None
    """The name that the study file gives it under `points`."""


@dataclass(frozen=True)
class StudyResult:
    """The result of each sweep in a study, and the work that they took together."""

    name: str
    datasets: tuple[str, ...]
    sweeps: tuple[ArmResult, ...]
    trials: TrialCounts
    epochs: EpochCounts
    warnings: tuple[str, ...]
    finished: Literal[True] = field(default=True, kw_only=True)
    metric: str = field(default="map", kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each sweep and each of its seeds that finished."""
        import pandas as pd

        return pd.DataFrame(
            {"dataset": arm.dataset, "method": arm.method, "preset": arm.preset}
            | ({"point": arm.point} if arm.point else {})
            | {**arm.factors, "seed": seed, "test_map": arm.test_map.seeds[index]}
            | {f"test_{name}": each.seeds[index] for name, each in arm.test_metrics.items()}
            for arm in self.sweeps
            if arm.test_map
            for index, seed in enumerate(arm.test_map.seed_numbers)
        )


@dataclass(frozen=True)
class ReportResult:
    """The files that `report` wrote, and the findings of its audit."""

    files: tuple[str, ...]
    findings: tuple[str, ...]
    warnings: tuple[str, ...]
    bundle: str | None = None
    """The path of the zip file, if `--bundle` asked for one."""


@dataclass(frozen=True)
class LabellingTime:
    """The seconds to label one image, and where that figure comes from."""

    seconds: float
    source: str


@dataclass(frozen=True)
class StrategyResult:
    """The images that one strategy labels with the budget, and the score that it reaches."""

    name: str
    images: int
    test_map: SeedScores
    extrapolated: bool
    points: tuple[Mapping[str, Any], ...]


@dataclass(frozen=True)
class PlanResult:
    """The advice of `plan` on how to spend a labelling budget."""

    dataset: str
    budget_hours: float
    recommended: str | None
    leaders: tuple[str, ...]
    advice: str
    seconds: Mapping[str, LabellingTime]
    strategies: tuple[StrategyResult, ...]
    files: tuple[str, ...]
    warnings: tuple[str, ...]
    finished: Literal[True] = field(default=True, kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each simulated strategy, budget and seed."""
        import pandas as pd

        return pd.DataFrame(
            {"strategy": strategy.name, "hours": point["hours"], "images": point["images"]}
            | {"seed": seed, "method": point["methods"][seed], "test_map": score}
            for strategy in self.strategies
            for point in strategy.points
            for seed, score in enumerate(point["test_map"]["seeds"])
        )

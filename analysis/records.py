"""What the tables and figures are made from."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from search_spaces.settings import Value

Scores = Mapping[str, np.ndarray]
"""The arrays of a winner's scores file."""
PLUGIN = "plug-in"
"""Among a sweep's versions, the hash of its user's code."""
CLASS_NAMES = "class_names"
"""Among what a sweep knows: an image–text model read the names of the classes."""
_SYMBOLS = {"lambda": "λ", "eta": "η", "phi": "φ", "gamma": "γ", "warmup_epochs": "e_w"}


def symbol(name: str) -> str:
    return _SYMBOLS.get(name, name)


@dataclass(frozen=True)
class TrialRecord:
    parameters: Mapping[str, Value]
    """Those that its stage varies."""
    curve: tuple[float, ...]
    """Validation mAP after each epoch. A report leaves it empty and asks the archive."""
    fork: int
    """Epochs of warm-up."""
    score: float | None
    """None unless the trial finished."""
    pruned: bool = False
    running: bool = False
    failure: str = ""
    run: str = ""
    epochs: int = 0
    best_epoch: int = 0
    own_epochs: int = 0
    """Those that no earlier trial of the sweep shares."""
    when_pruned: float | None = None
    """Its best score until then."""
    test_map: float | None = None

    @property
    def state(self) -> str:
        if self.score is not None:
            return "finished"
        return "pruned" if self.pruned else "unfinished" if self.running else "failed"


@dataclass(frozen=True)
class StageRecord:
    title: str
    trials: tuple[TrialRecord, ...]
    winner: int | None
    joint: bool = False
    """Optuna's."""
    grids: Mapping[str, Sequence[Value]] = field(default_factory=dict)
    planned: int = 0
    """How many trials it will have."""

    @property
    def name(self) -> str:
        return "optuna" if self.joint else " × ".join(map(symbol, self.grids)) or "defaults"

    @property
    def best(self) -> TrialRecord | None:
        return None if self.winner is None else self.trials[self.winner]

    @property
    def scores(self) -> list[float]:
        """Of the finished trials, best first."""
        return sorted((t.score for t in self.trials if t.score is not None), reverse=True)


@dataclass(frozen=True)
class SplitRecord:
    histogram: Sequence[int]
    """The images with 0, 1, 2… known positives."""
    partial: bool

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
    id: str
    run: str
    dataset: str
    method: str
    preset: str
    state: str
    """`finished`, `unfinished` or `failed`."""
    started: int
    command: str
    versions: Mapping[str, str]
    data_fingerprint: str
    search: str
    prune: bool
    ablation: bool
    settings: Mapping[str, str]
    changed: Mapping[str, Value]
    """The settings that differ from the preset's, apart from the method's parameters."""
    own: Mapping[str, Value]
    """The method's parameters that the user fixed, and the grids of searched settings."""
    best: Mapping[str, str]
    limits: Mapping[str, Mapping[str, float | None]]
    knows: Sequence[str]
    knowledge: Mapping[str, float]
    classes: Sequence[str]
    splits: Mapping[str, SplitRecord]
    stages: tuple[StageRecord, ...]
    """Those that have not begun have no trials."""
    seeds: tuple[TrialRecord, ...]
    planned_seeds: int

    @property
    def scored(self) -> list[TrialRecord]:
        return [seed for seed in self.seeds if seed.test_map is not None]

    @property
    def test_maps(self) -> dict[int, float]:
        return {int(s.parameters["seed"]): s.test_map for s in self.seeds if s.test_map is not None}

    @property
    def noise(self) -> float | None:
        """The standard deviation of the winner's validation score over the seeds."""
        scores = [seed.score for seed in self.seeds if seed.score is not None]
        return statistics.stdev(scores) if len(scores) > 1 else None

    @property
    def configurations(self) -> int:
        return sum(len(stage.trials) for stage in self.stages)


@dataclass(frozen=True)
class ArmRecord:
    study: str
    dataset: str
    method: str
    preset: str
    factors: Mapping[str, Value]
    sweep: SweepRecord | None
    skipped: str | None = None

    @classmethod
    def of(cls, sweep: SweepRecord, factors: Mapping[str, Value] | None = None) -> Self:
        """For a sweep outside any study."""
        return cls("comparison", sweep.dataset, sweep.method, sweep.preset, factors or {}, sweep)


@dataclass(frozen=True)
class StudyRecord:
    name: str
    run: str
    command: str
    arms: tuple[ArmRecord, ...]


class Archive(Protocol):
    """The large parts of the record, read when they are needed."""

    def curve(self, sweep: SweepRecord, trial: TrialRecord) -> tuple[float, ...]:
        """The score that selects, after each epoch."""

    def scores(self, seed: TrialRecord) -> Scores | None:
        """None if the file is gone."""

    def gallery(self, sweep: SweepRecord) -> Scores | None:
        """The `rows` and `pixels` of a few of its test images, if a study has stored them."""

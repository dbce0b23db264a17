"""Gives sweeps their test scores in any metric, with or without the classes that have no positive.

A recorded score is used where there is one. The others are computed from a seed's scores file.
"""

from dataclasses import dataclass, replace

import numpy as np

from analysis.records import RunReader, SweepRecord, TrialRecord
from analysis.report.groups import ArmGroup
from analysis.stats.weighted_metrics import weighted_average_precisions
from search_spaces.metrics import MAP


@dataclass(frozen=True)
class ClassScores:
    """The test AP of each class, on those seeds of a winner whose scores file can be read."""

    runs: tuple[str, ...]
    positives: dict[str, int]
    """The number of test positives of each class that counts."""
    aps: dict[str, list[float]]


class Scoring:
    """Scores the sweeps of one report, and reads each scores file as few times as it can."""

    def __init__(self, reader: RunReader, skip_empty_classes: bool) -> None:
        self.reader = reader
        self.skip_empty_classes = skip_empty_classes
        self._class_scores: dict[str, ClassScores | None] = {}
        self._empty_classes: dict[tuple[str, int], int] = {}

    def sweep(self, sweep: SweepRecord, metric: str) -> SweepRecord:
        """Return a copy whose `test_scores` are in `metric`."""
        scores = {int(s.parameters["seed"]): self.seed(s, metric) for s in sweep.scored_seeds}
        known = {seed: score for seed, score in scores.items() if score is not None}
        return replace(sweep, shown_scores=known)

    def group(self, group: ArmGroup, metric: str) -> ArmGroup:
        """Return a copy whose arms' `test_scores` are in `metric`."""
        sweeps = {sweep: self.sweep(sweep, metric) for sweep in group.sweeps}
        arms = tuple(replace(arm, sweep=arm.sweep and sweeps[arm.sweep]) for arm in group.arms)
        return replace(group, arms=arms, metric=metric)

    def seed(self, seed: TrialRecord, metric: str) -> float | None:
        """Return None if the score is not recorded and the seed's scores file is missing."""
        recorded = seed.test_map if metric == MAP else seed.test_metrics.get(metric)
        if recorded is not None and not self.skip_empty_classes:
            return recorded
        return self.reader.test_metrics(seed, self.skip_empty_classes).get(metric)

    def classes(self, sweep: SweepRecord) -> ClassScores | None:
        """Return None if no seed's scores file can be read."""
        if sweep.id not in self._class_scores:
            self._class_scores[sweep.id] = self._score_classes(sweep)
        return self._class_scores[sweep.id]

    def empty_classes(self, sweep: SweepRecord) -> int:
        """Count the classes without a test positive. It is 0 if no scores file can tell."""
        test_split = sweep.data_fingerprint, sweep.splits["test"].images
        for seed in sweep.scored_seeds:
            if test_split not in self._empty_classes and (scores := self.reader.scores(seed)):
                self._empty_classes[test_split] = int((~scores["test_labels"].any(axis=0)).sum())
        return self._empty_classes.get(test_split, 0)

    def _score_classes(self, sweep: SweepRecord) -> ClassScores | None:
        by_run = {}
        for seed in sweep.scored_seeds:
            if scores := self.reader.scores(seed):
                logits, labels = scores["test_logits"], scores["test_labels"]
                weights = np.ones((len(labels), 1), np.float32)
                by_run[seed.run] = weighted_average_precisions(logits, labels, weights)
        if not by_run:
            return None
        positives = dict(zip(sweep.classes, labels.sum(axis=0).tolist(), strict=True))
        aps = dict(zip(sweep.classes, np.hstack(list(by_run.values())).tolist(), strict=True))
        if self.skip_empty_classes and labels.any():
            positives = {name: count for name, count in positives.items() if count}
        return ClassScores(tuple(by_run), positives, {name: aps[name] for name in positives})

"""Measures the gap in test score between each pair of methods, and whether it exceeds the noise.

There are two kinds of noise: that of the seeds, and that of the sample of test images.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from analysis.document import Cell, Table
from analysis.records import SweepRecord, TrialRecord
from analysis.report.cells import (
    EMPTY_CELL,
    UNPAIRED,
    interval_text,
    mean_and_std,
    seed_difference,
    seed_runs,
    signed,
)
from analysis.report.groups import ArmGroup
from analysis.report.scoring import Scoring
from analysis.stats.uncertainty import (
    Interval,
    PairedDifferences,
    SeedDifference,
    bootstrap_weights,
    contains_zero,
)
from analysis.stats.weighted_metrics import weighted_metric

_HEADER = ("Data", "Higher", "Lower", "Gap", "Seeds ahead", "Over seeds", "Over images", "Reading")


@dataclass(frozen=True)
class Gap:
    """The difference in test score between two rows of the comparison, `higher` minus `lower`."""

    group_label: str
    higher: str
    lower: str
    neighbours: bool
    """Whether the two rows are next to each other in the ranking."""
    over_seeds: SeedDifference
    over_images: Interval | None
    """The 95% bootstrap interval over the test images, or None if a scores file is missing."""
    runs: tuple[str, ...]

    @property
    def within_noise(self) -> list[str]:
        """The kinds of noise that could explain the gap, because their interval contains 0."""
        intervals = {"seed": self.over_seeds.interval, "test-image": self.over_images}
        return [kind for kind, each in intervals.items() if each and contains_zero(each)]

    @property
    def is_beyond_noise(self) -> bool:
        return self.over_seeds.interval is not None and not self.within_noise

    @property
    def verdict(self) -> str:
        is_paired = isinstance(self.over_seeds, PairedDifferences)
        return self._against_noise if is_paired else f"{self._against_noise}, {UNPAIRED}"

    @property
    def _against_noise(self) -> str:
        if self.within_noise:
            return f"within {' and '.join(self.within_noise)} noise"
        if self.over_seeds.interval is None:
            return "one seed, so its noise is unknown"
        return "beyond both" if self.over_images else "beyond seed noise"


class _ImageBootstrap:
    """A paired bootstrap over the test images. It resamples each seed's scores only once."""

    def __init__(self, scoring: Scoring, metric: str) -> None:
        self._scoring = scoring
        self._metric = metric
        self._weights = cache(bootstrap_weights)
        self._scores_by_run: dict[str, np.ndarray | None] = {}

    def interval(
        self, higher: SweepRecord, lower: SweepRecord, by_seed: SeedDifference
    ) -> Interval | None:
        """Return the 95% interval of the difference in mean score, on the seeds of `by_seed`."""
        means = []
        for sweep in (higher, lower):
            seeds = by_seed.seeds if isinstance(by_seed, PairedDifferences) else sweep.test_scores
            trials = [trial for trial in sweep.scored_seeds if trial.parameters["seed"] in seeds]
            scores = [self._resampled_scores(trial) for trial in trials]
            if any(each is None for each in scores):
                return None
            means.append(np.mean(np.array(scores), axis=0))
        low, high = np.percentile(means[0] - means[1], [2.5, 97.5])
        return float(low), float(high)

    def _resampled_scores(self, seed: TrialRecord) -> np.ndarray | None:
        """Return the score on each bootstrap sample, or None if the scores file is missing."""
        if seed.run not in self._scores_by_run:
            scores, skip = None, self._scoring.skip_empty_classes
            if arrays := self._scoring.reader.scores(seed):
                weights = self._weights(len(arrays["test_labels"]))
                scores = weighted_metric(self._metric, arrays, weights, skip)
            self._scores_by_run[seed.run] = scores
        return self._scores_by_run[seed.run]


def ranked_rows(group: ArmGroup) -> dict[str, SweepRecord]:
    """Return the sweep of each row that has a score, with the highest mean first."""
    scored = [(row, sweep) for row, sweep in group.sweeps_by_row.items() if sweep.test_scores]
    return dict(sorted(scored, key=lambda pair: -mean_and_std(pair[1].test_scores.values())[0]))


def measure_gaps(group: ArmGroup, scoring: Scoring) -> list[Gap]:
    """Return the gap for every pair of rows whose test scores can be compared."""
    sweeps = ranked_rows(group)
    ranked = list(sweeps)
    bootstrap = _ImageBootstrap(scoring, group.metric)
    gaps = []
    for first, second in itertools.combinations(range(len(ranked)), 2):
        higher, lower = ranked[first], ranked[second]
        by_seed = seed_difference(sweeps[higher], sweeps[lower])
        if by_seed and by_seed.mean < 0:  # On the seeds that both have, the other row leads.
            higher, lower = lower, higher
            by_seed = seed_difference(sweeps[higher], sweeps[lower])
        if by_seed:
            by_image = bootstrap.interval(sweeps[higher], sweeps[lower], by_seed)
            runs = seed_runs(sweeps[higher], sweeps[lower])
            neighbours = second == first + 1
            gaps.append(Gap(group.label, higher, lower, neighbours, by_seed, by_image, runs))
    return gaps


def gap_tables(gaps: Sequence[Gap], score_name: str) -> list[Table]:
    """Return a table of the gaps between neighbours in the ranking, and one of all gaps."""
    if not gaps:
        return []
    caption = (
        f"The gap in test {score_name} between each method and the next in the ranking, with 95% "
        "intervals. A gap is within noise if either interval holds 0."
    )
    note = (
        "Gaps are paired by seed, and so by draw of the labels, on the seeds that both "
        "methods have. The first interval is Student's t over those; the second is a paired "
        "bootstrap over the test images, of the mean over seeds. Neither allows for the number "
        "of comparisons or tests significance."
    )
    every_pair = f"The gap in test {score_name} for every pair of methods."
    return [
        Table("gaps", caption, _HEADER, [_row(gap) for gap in gaps if gap.neighbours], note),
        Table("all-gaps", every_pair, _HEADER, [_row(gap) for gap in gaps], data_only=True),
    ]


def _row(gap: Gap) -> list[Cell]:
    by_seed, seeds_ahead = gap.over_seeds, EMPTY_CELL
    if isinstance(by_seed, PairedDifferences):
        count = sum(difference > 0 for difference in by_seed.differences)
        seeds_ahead = Cell(f"{count} of {len(by_seed.seeds)}", gap.runs)
    return [
        Cell(gap.group_label),
        Cell(gap.higher),
        Cell(gap.lower),
        Cell(signed(by_seed.mean), gap.runs, by_seed.mean),
        seeds_ahead,
        Cell(interval_text(by_seed.interval), gap.runs),
        Cell(interval_text(gap.over_images), gap.runs),
        Cell(gap.verdict),
    ]

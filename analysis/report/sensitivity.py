"""The audit's check of a study's sensitivity curves: does a factor matter at all?"""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from analysis.records import SweepRecord
from analysis.report.cells import mean_and_std, seed_difference
from analysis.report.findings import Finding
from analysis.report.groups import ArmGroup
from analysis.stats.uncertainty import contains_zero
from search_spaces.settings import Value
from search_spaces.studies import settings_among

_Curve = tuple[str, str, tuple[tuple[str, Value], ...]]
"""The method, the factor that varies along the curve, and the values of the other factors."""


def check_sensitivity(group: ArmGroup) -> Iterator[Finding]:
    """Find the curves whose points all lie within seed noise of each other."""
    curves: dict[_Curve, list[SweepRecord]] = {}
    for arm in group.varied_arms:
        for factor in settings_among(arm.factors):
            others = tuple(
                pair for pair in arm.factors.items() if pair[0] not in (factor, "method")
            )
            if arm.sweep and len(arm.test_scores) > 1:
                curves.setdefault((arm.method, factor, others), []).append(arm.sweep)
    names = group.names
    for (method, factor, others), points in curves.items():
        if len(points) > 1 and (evidence := _why_within_noise(points)):
            held = f" at {names.assignments(dict(others))}" if others else ""
            yield Finding(
                "curve",
                f"{group.study} on {group.label}: the whole curve of test {group.score_name} "
                f"against {names.setting(factor)} is within seed noise for {names.method(method)}"
                f"{held}. {evidence}",
            )


def _why_within_noise(points: Sequence[SweepRecord]) -> str | None:
    means, stds = zip(*(mean_and_std(point.test_scores.values()) for point in points), strict=True)
    span, pooled_std = max(means) - min(means), math.sqrt(statistics.fmean(s**2 for s in stds))
    spans = f"Its {len(points)} points span {span:.2f}"
    # The spread includes what all points share on a seed, such as its labels. A gap does not.
    highest, lowest = points[means.index(max(means))], points[means.index(min(means))]
    if span <= pooled_std and _is_within_noise(highest, lowest):
        return f"{spans}, and the std over seeds is {pooled_std:.2f}."
    if all(itertools.starmap(_is_within_noise, itertools.combinations(points, 2))):
        return f"{spans}, and the 95% interval of the gap between any two holds 0."
    return None


def _is_within_noise(first: SweepRecord, second: SweepRecord) -> bool:
    gap = seed_difference(first, second)
    return bool(gap and gap.interval and contains_zero(gap.interval))

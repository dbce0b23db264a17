"""Ways to spend a labelling budget, and the methods that learn from each."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from search_spaces.annotation import EQUAL_COST
from search_spaces.settings import Value

MODES = (*EQUAL_COST, "ipa", "count")
TIME_RATIOS = {**EQUAL_COST, "ipa": 1.0, "count": 1.0}
"""Of the time for all labels. The paper times no count; to count, one must find every class."""
FEWEST_IMAGES = 20
MEANINGS = {
    "lpa-1": "one label: the largest object",
    "lpa-2": "one label: the largest of a group",
    "lpa-3": "one label: any class present",
    "ipa": "all labels",
    "count": "one label, and a count for some",
}
"""What each strategy gives an image."""

# Parameters stand at mid-grid: a bought validation set is too small to search on.
_FOR_SINGLE_POSITIVES = ("lpa_an", "em")
_MOST_COUNTED, _SHARE_FOR_COUNTS = 100, 0.1


@dataclass(frozen=True)
class Strategy:
    name: str
    labels: str
    methods: tuple[str, ...]
    seconds: float
    """For an image."""
    counting_seconds: float | None = None
    """For an image whose labels are counted too."""

    def counted(self, images: int) -> int:
        return (
            min(math.ceil(_SHARE_FOR_COUNTS * images), _MOST_COUNTED)
            if self.counting_seconds
            else 0
        )

    def hours(self, images: int) -> float:
        counted = self.counted(images)
        return ((images - counted) * self.seconds + counted * (self.counting_seconds or 0)) / 3600

    def images(self, hours: float) -> int:
        """The most that `hours` pay for."""
        most = math.ceil(3600 * hours / min(self.seconds, self.counting_seconds or math.inf))
        return bisect_right(range(most + 1), hours + 1e-9, key=self.hours) - 1

    def settings(self, images: int) -> dict[str, Value]:
        counts = {"count_sample": counted} if (counted := self.counted(images)) else {}
        return {"labels": self.labels, "bought": images, "epoch_size": "all", **counts}


def strategies_for(possible: Sequence[str], seconds: Mapping[str, float]) -> list[Strategy]:
    """`possible` are the single-positive modes that the pilot can simulate."""
    # Without super-classes, a random positive stands in for LPA-III, as the paper finds it may.
    drawn = {mode: mode for mode in EQUAL_COST if mode in possible}
    drawn.setdefault("lpa-3", "random")
    return [
        *(Strategy(mode, drawn[mode], _FOR_SINGLE_POSITIVES, seconds[mode]) for mode in drawn),
        Strategy("ipa", "ipa", ("ipa_asl", "ipa_pl"), seconds["ipa"]),
        Strategy("count", drawn["lpa-3"], ("cs", "cs_cd"), seconds["lpa-3"], seconds["count"]),
    ]

"""How well answers agree with the truth: the annotation-cost paper's Figure 2 (b) and (c)."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from tuner._annotation.journal import Entry
from tuner._annotation.truth import Truth


@dataclass(frozen=True)
class Quality:
    """In percent. A mean leaves out the classes or images for which its ratio is 0/0."""

    checked: int = 0
    """Answers whose image is in the truth."""
    precision: float | None = None
    macro_precision: float | None = None
    macro_recall: float | None = None
    image_precision: float | None = None
    image_recall: float | None = None
    count_accuracy: float | None = None


def quality_of(answers: Sequence[Entry], mode: str, truth: Truth) -> Quality:
    checked = [(each, truth.images[each.image]) for each in answers if each.image in truth.images]
    pairs = [
        (set(answer.labels) - true.unsure - truth.unlisted, true.present)
        for answer, true in checked
    ]
    right = Counter(label for given, true in pairs for label in given & true)
    named = Counter(label for given, _ in pairs for label in given)
    quality = Quality(len(checked), precision=_mean([(right.total(), named.total())]))
    if mode == "count":
        exact = ((a.count == len(true.present), 1) for a, true in checked if not true.unsure)
        return replace(quality, count_accuracy=_mean(exact))
    if mode != "ipa":
        return quality
    present = Counter(label for _, true in pairs for label in true)
    return replace(
        quality,
        macro_precision=_mean((right[label], times) for label, times in named.items()),
        macro_recall=_mean((right[label], times) for label, times in present.items()),
        image_precision=_mean((len(given & true), len(given)) for given, true in pairs),
        image_recall=_mean((len(given & true), len(true)) for given, true in pairs),
    )


def _mean(ratios: Iterable[tuple[int, int]]) -> float | None:
    shares = [100 * part / whole for part, whole in ratios if whole]
    return fmean(shares) if shares else None

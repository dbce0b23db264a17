"""Train, val and test, dealt in the order of the answers so that no image changes its part."""

from collections import Counter, defaultdict

from trainables.data.own.record import TEST, TRAIN, VAL
from tuner._annotation.journal import History

ROUND = (TRAIN, TRAIN, TRAIN, VAL, TEST)


def deal_parts(history: History) -> dict[str, int]:
    """The part of each image that ever had an answer. Undone ones count, or later ones would move.

    Every five images fill one round, each taking the free place that is shortest of its rarest
    class. Images with no class have rounds of their own, and identical images share a part.
    """
    parts: dict[str, int] = {}
    by_content: dict[str | None, int] = {}
    free: dict[bool, list[int]] = {True: [], False: []}
    held: dict[str | None, Counter[int]] = defaultdict(Counter)
    for entry in history.entries.values():
        if entry.kind != "answer" or entry.image in parts:
            continue
        if entry.sha256 not in by_content:
            places = free[bool(entry.labels)] = free[bool(entry.labels)] or list(ROUND)
            rarest = min(entry.labels, key=lambda label: held[label].total(), default=None)
            shares = {part: held[rarest][part] / ROUND.count(part) for part in places}
            part = by_content[entry.sha256] = min(shares, key=shares.__getitem__)
            places.remove(part)
            for label in entry.labels:
                held[label][part] += 1
        parts[entry.image] = by_content[entry.sha256]
    return parts

"""Finds the images to which people gave different answers in the same mode."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from tuner._datasets.projects.class_lists import ClassLists
from tuner._datasets.projects.journal import Entry, History, Subject
from tuner._datasets.summary import some_of


def disagree(answers: Sequence[Entry], lists: ClassLists) -> bool:
    """Say whether answers to one question differ, in classes that both had to choose from."""

    def differ(one: Entry, other: Entry) -> bool:
        if one.is_unsure or other.is_unsure:
            return False
        shared = lists.offered(one) & lists.offered(other)
        return one.count != other.count or bool(shared & (set(one.labels) ^ set(other.labels)))

    return any(differ(*pair) for pair in combinations(answers, 2))


def disagreements(history: History, lists: ClassLists) -> list[list[Entry]]:
    """Return each group of answers that disagree, and that nobody has settled."""
    groups: dict[tuple[str, Subject], list[Entry]] = defaultdict(list)
    for answer in history.final_answers():
        groups[answer.mode, answer.subject].append(answer)
    return [answers for answers in groups.values() if disagree(answers, lists)]


def disagreement_warning(groups: Sequence[Sequence[Entry]]) -> str:
    def describe(answer: Entry) -> str:
        count = f", {answer.count} in all" if answer.count else ""
        return f"{answer.person}: {', '.join(answer.labels) or 'none'}{count}"

    lines = [f"{group[0].image} ({'; '.join(map(describe, group))})" for group in groups]
    return (
        f"images with answers that disagree ({len(lines):,}): {some_of(lines, 3)}. Settle them "
        "under History in the labelling page."
    )

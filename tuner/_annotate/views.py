"""Builds what the page shows from the answers so far: a task, and the rows of the history."""

from collections.abc import Iterable

from trainables.io.fingerprints import fingerprint, sha256_of
from tuner._annotate.answer_index import AnswerIndex
from tuner._annotate.messages import HistoryRow, Task
from tuner._annotate.worklist import Item
from tuner._datasets.projects.journal import REVIEW, Entry, Subject

HISTORY_LISTS = "mine", "disputed", "incomplete"


def task_of(index: AnswerIndex, person: str, item: Item) -> Task:
    """Describe the item with the answers that it has, or else with the one that was undone."""
    worklist = index.worklist
    mine = index.entries(item.subject, person)
    last_answer = [entry for entry in mine if entry.kind == "answer"][-1:]
    earlier = index.final.get(item.subject, last_answer)
    # The time of a skip is carried on only if the skip was undone.
    timed = [each for each in mine if each.kind == "answer" or each.id not in index.actions[person]]
    # The order of the classes is seeded, so that it is the same after a reload or an undo.
    seed = fingerprint(person, worklist.mode, item.image)
    return Task(
        key=worklist.key_of(item),
        name=item.image,
        groups=worklist.classes.offered(worklist.mode, seed),
        seconds=timed[-1].seconds if timed else 0,
        sha256=sha256_of(item.path),
        class_list=worklist.classes.identity,
        earlier=earlier,
        added=_added_since(index, earlier),
        question=item.question,
        score=item.score,
        present=_present_now(index, item),
        absent=item.absent,
        suggested=item.suggested,
    )


def _present_now(index: AnswerIndex, item: Item) -> tuple[str, ...]:
    """Return the item's labels, as corrected by the questions about the image's other classes."""
    if index.worklist.mode != REVIEW:
        return item.present

    def is_present(name: str) -> bool:
        answers = index.final.get(Subject(item.image, name)) if name != item.question else None
        return bool(answers[-1].labels) if answers else name in item.present

    return tuple(filter(is_present, index.worklist.classes.names))


def history_rows(index: AnswerIndex, person: str, which: str) -> list[HistoryRow]:
    """Return one of `HISTORY_LISTS`.

    `mine` has the person's images, newest first. An edit leaves an image in its place.
    `incomplete` has the images whose answers are older than some class.
    """
    subjects: Iterable[Subject]
    if which == "mine":
        subjects = reversed(dict.fromkeys(each.subject for each in index.actions[person].values()))
    elif which == "disputed":
        subjects = index.disputed
    else:
        subjects = (each for each, answers in index.final.items() if _added_since(index, answers))
    return [_row(index, subject) for subject in subjects]


def _row(index: AnswerIndex, subject: Subject) -> HistoryRow:
    answers = index.final.get(subject, [])
    return HistoryRow(
        key=index.worklist.key_of(index.items[subject]),
        name=subject.image,
        question=subject.question,
        answers=answers,
        disputed=subject in index.disputed,
        added=_added_since(index, answers),
    )


def _added_since(index: AnswerIndex, answers: list[Entry]) -> list[str]:
    """Return the classes that none of the answers about a whole image could choose."""
    unseen = [index.class_lists.added_since(each) for each in answers if not each.question]
    return sorted(frozenset.intersection(*unseen)) if unseen else []

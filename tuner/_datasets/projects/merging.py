"""Merges a labelling project's answers into labels, and gives each image a split."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from trainables.data.dataset import NO_COUNT
from tuner._datasets.formats.content import ABSENT, PRESENT
from tuner._datasets.own_dataset import ANSWERS_FORMAT, TEST, TRAIN, VAL, OwnDataset
from tuner._datasets.projects.class_lists import ClassLists
from tuner._datasets.projects.journal import Entry, History
from tuner._datasets.projects.project import Project
from tuner._datasets.split_memory import DIGEST_LENGTH, Record

ROUND = (TRAIN, TRAIN, TRAIN, VAL, TEST)
"""Of every five labelled images, three go to train, one to val and one to test."""


def dataset_of_answers(
    project: Project, history: History, earlier: Sequence[Record] = ()
) -> OwnDataset:
    """Merge everyone's answers into a dataset, without reading any image.

    A class is present if anyone named it, since people miss far more classes than they invent.
    A class that was added after an image's answers is unknown for that image.
    Images with no answer are included, as unlabelled training rows, only if every answer is `ipa`.
    The images in `earlier` keep the splits that they have there.
    """
    answers_by_image: dict[str, list[Entry]] = defaultdict(list)
    modes = set()
    for answer in history.final_answers():
        answers_by_image[answer.image].append(answer)
        modes.add(answer.mode)
    images = set(answers_by_image)
    if modes == {"ipa"}:
        images.update(project.images)
    ids = sorted(images)

    columns = {name: column for column, name in enumerate(project.classes.names)}
    split_of_image = _assign_splits(history, earlier)
    splits = np.full(len(ids), TRAIN, np.int8)
    fully_labelled = np.zeros(len(ids), bool)
    counts = np.full(len(ids), NO_COUNT, np.int64)
    lists = ClassLists(history, project.classes)
    marks: dict[tuple[int, int], int] = {}
    for row, image in enumerate(ids):
        if answers := answers_by_image.get(image):
            named = columns.keys() & {label for answer in answers for label in answer.labels}
            complete = _complete_answers(answers)
            fully_labelled[row] = any(not lists.added_since(answer) for answer in complete)
            if not fully_labelled[row]:
                seen = (name for answer in complete for name in lists.offered(answer))
                marks |= {(row, columns[name]): ABSENT for name in seen}
            marks |= {(row, columns[name]): PRESENT for name in named}
            splits[row] = split_of_image[image]
            counts[row] = _class_count(answers, len(named))

    cells = sorted(marks)
    coordinates = np.array(cells, np.int64).reshape(-1, 2).T
    values = np.array([marks[cell] for cell in cells], np.int8)
    return OwnDataset(
        ANSWERS_FORMAT,
        project.classes.names,
        tuple(ids),
        marks=csr_array((values, tuple(coordinates)), (len(ids), len(columns))),
        parts=splits,
        whole=fully_labelled,
        counts=counts if (counts != NO_COUNT).any() else None,
        super_classes=project.classes.super_classes,
    )


def _complete_answers(answers: list[Entry]) -> list[Entry]:
    """Return the answers that leave no class out: those of `ipa`, or all if nobody saw one."""
    with_labels = [answer for answer in answers if answer.labels]
    return [answer for answer in with_labels if answer.mode == "ipa"] if with_labels else answers


def _class_count(answers: list[Entry], classes_named: int) -> int:
    """Return how many classes an image shows, or NO_COUNT if nobody counted them."""
    if _complete_answers(answers):
        was_counted = any(answer.mode == "count" for answer in answers)
        return classes_named if was_counted else NO_COUNT
    stated = [answer.count for answer in answers if answer.count]
    return max(stated[-1], classes_named) if stated else NO_COUNT


def _assign_splits(history: History, earlier: Sequence[Record]) -> dict[str, int]:
    """Return the split of each image that ever had an answer.

    Images fill the five slots of one ROUND after another, in the order of their first answers.
    Each takes the free slot in the split that most lacks its rarest class. Images with no class
    fill separate rounds, and identical images share a split. Undone answers keep their slots, so
    that an undo never moves a later image to another split.

    An image in `earlier` keeps its split. The rounds give the same one, unless a line of the
    journal was damaged or removed, which would move every later image.
    """
    stored_by_name = {record.name: record.split for record in earlier}
    stored_by_digest = {record.digest: record.split for record in earlier if record.digest}
    split_of_image: dict[str, int] = {}
    split_of_digest: dict[str | None, int] = {}
    slots_for_labelled: list[int] = []
    slots_for_empty: list[int] = []
    positives_by_split: dict[str | None, Counter[int]] = defaultdict(Counter)
    for entry in history.entries.values():
        if entry.kind != "answer" or entry.image in split_of_image:
            continue
        if entry.sha256 not in split_of_digest:
            slots = slots_for_labelled if entry.labels else slots_for_empty
            if not slots:
                slots.extend(ROUND)
            rarest = min(
                entry.labels, key=lambda label: positives_by_split[label].total(), default=None
            )
            per_slot = {
                split: positives_by_split[rarest][split] / ROUND.count(split) for split in slots
            }
            chosen = min(per_slot, key=per_slot.__getitem__)
            slots.remove(chosen)
            split_of_digest[entry.sha256] = stored_by_digest.get(_short_digest(entry), chosen)
            for label in entry.labels:
                positives_by_split[label][chosen] += 1
        split_of_image[entry.image] = stored_by_name.get(entry.image, split_of_digest[entry.sha256])
    # If a file has taken another's name, its content decides.
    for answer in history.final_answers():
        if _short_digest(answer) in stored_by_digest:
            split_of_image[answer.image] = stored_by_digest[_short_digest(answer)]
    return split_of_image


def _short_digest(answer: Entry) -> str:
    return (answer.sha256 or "")[:DIGEST_LENGTH]

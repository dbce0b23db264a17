"""What the answers, taken together, say of each image."""

from collections import defaultdict

import numpy as np
from scipy.sparse import csr_array

from trainables.data.dataset import NO_COUNT
from trainables.data.label_files.content import PRESENT
from trainables.data.own.record import TRAIN, Record
from tuner._annotation.journal import Entry, History
from tuner._annotation.parts import deal_parts
from tuner._annotation.project import Project

FORMAT = "answers from tuner annotate"


def record_of(project: Project, history: History) -> Record:
    """A class is present if anyone named it: people miss far more classes than they invent."""
    answers: dict[str, list[Entry]] = defaultdict(list)
    for answer in history.answers():
        answers[answer.image].append(answer)
    only_ipa = {answer.mode for each in answers.values() for answer in each} == {"ipa"}
    ids = sorted({*answers, *(project.images if only_ipa else ())})
    columns = {name: column for column, name in enumerate(project.classes.names)}
    dealt = deal_parts(history)
    parts = np.full(len(ids), TRAIN, np.int8)
    whole, counts = np.zeros(len(ids), bool), np.full(len(ids), NO_COUNT, np.int64)
    present: list[tuple[int, int]] = []
    for row, image in enumerate(ids):
        if given := answers.get(image):
            named = {columns[label] for answer in given for label in answer.labels}
            present += [(row, column) for column in sorted(named)]
            parts[row] = dealt[image]
            whole[row] = not named or any(a.mode == "ipa" and a.labels for a in given)
            if not whole[row] and (stated := [answer.count for answer in given if answer.count]):
                counts[row] = max(stated[-1], len(named))
            elif whole[row] and any(answer.mode == "count" for answer in given):
                counts[row] = len(named)
    places = np.array(present, np.int64).reshape(-1, 2).T
    marks = np.full(len(present), PRESENT, np.int8)
    return Record(
        FORMAT,
        project.classes.names,
        tuple(ids),
        csr_array((marks, tuple(places)), (len(ids), len(columns))),
        parts,
        whole,
        counts if (counts != NO_COUNT).any() else None,
        super_classes=project.classes.super_classes,
    )


def unanswered(record: Record) -> np.ndarray:
    """bool `[N]`"""
    return np.asarray(record.unknown_counts() == len(record.classes))

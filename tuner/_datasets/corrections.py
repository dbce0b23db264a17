"""Applies the answers that were given in `tuner review` to a dataset's labels."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from scipy.sparse import csr_array

from trainables.data.dataset import NO_COUNT
from tuner._datasets.formats.collector import some
from tuner._datasets.formats.content import ABSENT, PRESENT, UNSURE
from tuner._datasets.own_dataset import TEST, OwnDataset
from tuner._datasets.projects.queue_answers import ImageAnswer


@dataclass(frozen=True)
class Corrections:
    """What the answers say about a dataset."""

    asked: Mapping[str, list[int]] = field(default_factory=dict)
    """For each image that has an answer, the columns that were asked about."""
    changed: int = 0
    """How many labels differ from the stored ones."""
    warnings: tuple[str, ...] = ()


def apply_answers(
    dataset: OwnDataset, digests: Sequence[str], answers: Mapping[str, ImageAnswer]
) -> tuple[OwnDataset, Corrections]:
    """Return the dataset with the answers in place of its own labels. No row changes its split.

    `digests` has the SHA-256 of each row's image, or "" if it is missing. An answer belongs to
    the content that was shown, so it follows a renamed file, and also holds for its copies.
    """
    placed = _rows_of_answers(dataset, digests, answers)
    columns = {name: column for column, name in enumerate(dataset.classes)}
    marks: dict[tuple[int, int], int] = {}
    lost_classes: set[str] = set()
    for _, answer, rows in sorted(placed, key=lambda each: each[1].at):
        said = (answer.unknown, UNSURE), (answer.absent, ABSENT), (answer.present, PRESENT)
        for names, mark in said:
            lost_classes |= names - columns.keys()
            known = [columns[name] for name in names if name in columns]
            for cell in product(rows, known):
                # "Don't know" does not take back what was said about a copy.
                if mark != UNSURE or cell not in marks:
                    marks[cell] = mark

    corrected, changed_rows = _with_marks(dataset, marks)
    used = {image for image, _, rows in placed if rows}
    lost_images = [image for image in answers if image not in used]
    in_test = int((dataset.parts[changed_rows] == TEST).sum())
    warnings = _warnings(lost_images, sorted(lost_classes), in_test)
    asked = defaultdict(list)
    for row, column in marks:
        asked[dataset.ids[row]].append(column)
    return corrected, Corrections(dict(asked), len(changed_rows), tuple(warnings))


def _rows_of_answers(
    dataset: OwnDataset, digests: Sequence[str], answers: Mapping[str, ImageAnswer]
) -> list[tuple[str, ImageAnswer, list[int]]]:
    """Find each answer's rows by content, or by name if either side's content is not known."""
    rows_by_digest = defaultdict(list)
    for row, digest in enumerate(digests):
        rows_by_digest[digest].append(row)
    row_by_name = {name: row for row, name in enumerate(dataset.ids)}
    found = []
    for image, answer in answers.items():
        if image in row_by_name and not (answer.sha256 and digests[row_by_name[image]]):
            found.append((image, answer, [row_by_name[image]]))
            by_content = answer.earlier
        else:
            by_content = answer.by_content
        found += [(image, each, rows_by_digest[each.sha256]) for each in by_content if each.sha256]
    return found


def _with_marks(
    dataset: OwnDataset, marks: Mapping[tuple[int, int], int]
) -> tuple[OwnDataset, np.ndarray]:
    """Return the corrected dataset, and the row of each label that has changed.

    UNSURE leaves a label as it is. One unknown label would make a full dataset partial.
    """
    settled = [(*entry, mark) for entry, mark in marks.items() if mark != UNSURE]
    if not settled:
        return dataset, np.zeros(0, np.int64)
    rows, columns, new = np.array(settled).T
    old = dataset.marks[rows, columns]
    is_changed = new != np.where((old == 0) & dataset.whole[rows], ABSENT, old)
    differences = csr_array(((new - old).astype(np.int8), (rows, columns)), dataset.marks.shape)
    corrected = replace(dataset, marks=dataset.marks + differences)

    is_changed_row = np.isin(np.arange(len(dataset.ids)), rows[is_changed])
    unknown = corrected.unknown_counts()
    counts = dataset.counts
    if counts is not None:
        # A count must stay within what the row's labels allow.
        positives = corrected.positives().sum(axis=1)
        allowed = np.clip(counts, positives, positives + unknown)
        counts = np.where(is_changed_row & (counts != NO_COUNT), allowed, counts)
    whole = dataset.whole | (is_changed_row & (unknown == 0))
    return replace(corrected, whole=whole, counts=counts), rows[is_changed]


def _warnings(lost_images: list[str], lost_classes: list[str], in_test: int) -> Iterator[str]:
    if lost_images:
        yield (
            f"review answers about images that were removed or edited ({len(lost_images):,}) "
            f"are kept but not used: {some(lost_images)}."
        )
    if lost_classes:
        yield (
            f"review answers about classes that the dataset no longer has ({len(lost_classes):,}) "
            f"are kept but not used: {some(lost_classes)}."
        )
    if in_test:
        yield (
            f"test labels were changed in `tuner review` ({in_test:,}). A model chose which to "
            "check, so the test scores of models like it are too high."
        )

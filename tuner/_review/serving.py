"""`tuner review --serve`: asks about the suspects and the next images in the labelling page."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress, zip_longest
from pathlib import Path
from typing import NoReturn

from search_spaces.errors import UserError
from trainables.data.benchmarks.catalogue import DATASETS
from trainables.supervision.observed import NEGATIVE, POSITIVE, UNKNOWN
from tuner._annotate.access import Access
from tuner._annotate.review_queue import serve_queue
from tuner._annotate.worklist import Item
from tuner._datasets.projects.classes import Classes
from tuner._datasets.reviewed import answers_folder, read_reviewed
from tuner._progress import SILENT
from tuner._requests import store_flags
from tuner._review.command import Review
from tuner._review.features import is_simulation
from tuner._review.result import ReviewRequest
from tuner._wording import counted, typed
from tuner._workspace.workspace import Workspace

_SUGGESTED_FROM = 0.5


def check_servable(request: ReviewRequest) -> None:
    """Refuse a review whose answers would have no dataset to go into."""
    if request.dataset in DATASETS:
        raise UserError(
            f"{request.dataset} is a benchmark, whose labels stay as published. Leave out --serve, "
            "or make a dataset of your own from its labels with `tuner data add`."
        )
    if is_simulation(request.settings):
        raise UserError(
            "--set simulates other labels, which cannot be answered. Leave out --serve."
        )


def serve_review(
    request: ReviewRequest,
    review: Review,
    access: Access,
    port: int | None,
    on_start: Callable[[str], None],
) -> NoReturn:
    """Serve the queue until Ctrl-C, to which a note about the answers is added."""
    rows, name = review.rows, request.dataset
    if not rows.pictures:
        raise UserError(f"{name} is a feature table, and has no images to show. Leave out --serve.")
    workspace = Workspace.locate(request.workspace)
    classes = Classes(rows.classes, rows.super_classes)
    folder = answers_folder(workspace, name)
    try:
        serve_queue(name, classes, queue_of(review), folder, access, port, on_start)
    except KeyboardInterrupt as interrupt:
        images = request.data.expanduser() if request.data else None
        changed = read_reviewed(workspace, name, images, SILENT.track_images).corrections.changed
        auto = typed("auto", name, *store_flags(None, request.workspace))
        interrupt.add_note(
            f"Every answer is saved. They add or change {counted(changed, 'label')} of {name}.\n"
            f"Review again to rank with them, or train on them: {auto}"
        )
        raise


def queue_of(review: Review) -> list[Item]:
    """Alternate between a suspect and an image to label, so that a short sitting has both.

    An image that is labelled as a whole gets no question about a single class.
    """
    pairs = zip_longest(_questions(review), _whole_images(review))
    return [item for pair in pairs for item in pair if item is not None]


def _questions(review: Review) -> Iterator[Item]:
    row_of = {image: row for row, image in enumerate(review.rows.ids)}
    whole_images = set(review.result.next)
    for suspect in review.result.suspects:
        if suspect.image not in whole_images:
            row, column = row_of[suspect.image], review.rows.classes.index(suspect.class_name)
            score = float(review.probabilities.from_image[row, column])
            yield replace(_item(review, row), question=suspect.class_name, score=score)


def _whole_images(review: Review) -> Iterator[Item]:
    rows = review.rows
    row_of = {image: row for row, image in enumerate(rows.ids)}
    for row in map(row_of.__getitem__, review.result.next):
        is_likely = review.probabilities.given_label[row] >= _SUGGESTED_FROM
        suggested = compress(rows.classes, is_likely & (rows.labels[row] == UNKNOWN))
        yield replace(_item(review, row), suggested=tuple(suggested))


def _item(review: Review, row: int) -> Item:
    rows = review.rows
    path = rows.pictures[row]
    assert isinstance(path, Path)
    present = tuple(compress(rows.classes, rows.labels[row] == POSITIVE))
    absent = tuple(compress(rows.classes, rows.labels[row] == NEGATIVE))
    return Item(rows.ids[row], path, present, absent)

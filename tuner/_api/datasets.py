"""The public functions for datasets and their labels: `add_dataset` and `review`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from search_spaces.errors import UserError
from tuner._api.arguments import (
    location,
    mapping,
    optional,
    path,
    several,
    switch,
    text,
    whole_number,
    word,
)
from tuner._api.calls import public
from tuner._datasets.result import DatasetResult
from tuner._progress import open_progress
from tuner._review.result import DEFAULT_TOP, ReviewRequest, ReviewResult
from tuner._workspace.sharing import attach_storage, syncing_with_storage
from tuner._workspace.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from tuner._datasets.formats.table import Table


@public
def add_dataset(
    name: str,
    labels: "str | Path | pd.DataFrame",
    *,
    images: str | Path | None = None,
    partial: bool = False,
    full: bool = False,
    complete: str | Iterable[str] = (),
    counts: str | Path | None = None,
    seed: int | None = None,
    group_column: str | None = None,
    group_pattern: str | None = None,
    skip_bad: bool = False,
    replace: bool = False,
    classes: str | Path | None = None,
    id_column: str | None = None,
    label_columns: str | Iterable[str] = (),
    tag_separator: str | None = None,
    encoding: str | None = None,
    minus_one: str | None = None,
    blank: str | None = None,
    storage: str | Path | None = None,
    workspace: str | Path | None = None,
    quiet: bool = False,
) -> DatasetResult:
    """Store a label file, a folder or a DataFrame as the dataset `name`, as `tuner data add` does.

    A DataFrame's images are looked for in `images`, or else in the current folder.
    """
    from tuner._datasets import command
    from tuner._datasets.formats.content import ReadOptions
    from tuner._datasets.groups import Grouping
    from tuner._datasets.intake import IntakeOptions

    name = text("name", name)
    source = label_source(labels)
    options = ReadOptions(
        classes=optional(user_path, "classes", classes),
        id_column=optional(word, "id_column", id_column),
        label_columns=comma_separated_names("label_columns", label_columns),
        tag_separator=optional(text, "tag_separator", tag_separator),
        encoding=optional(text, "encoding", encoding),
        minus_one=optional(text, "minus_one", minus_one),
        blank=optional(text, "blank", blank),
        group_column=optional(word, "group_column", group_column),
    )
    pattern = optional(text, "group_pattern", group_pattern)
    if options.group_column and pattern:
        raise UserError("group_column and group_pattern are both given. Keep one.")
    partial, full = switch("partial", partial), switch("full", full)
    if partial and full:
        raise UserError("partial and full are both true. Keep one.")
    choices = IntakeOptions(
        images=optional(user_path, "images", images),
        partial=partial if partial or full else None,
        complete=tuple(split.lower() for split in comma_separated_names("complete", complete)),
        counts=optional(user_path, "counts", counts),
        seed=optional(whole_number, "seed", seed),
        skip_bad=switch("skip_bad", skip_bad),
        encoding=options.encoding,
        grouping=Grouping.of_flags(options.group_column, pattern),
        has_class_file=options.classes is not None,
    )
    replace, quiet = switch("replace", replace), switch("quiet", quiet)
    storage = optional(location, "storage", storage)
    folder = optional(path, "workspace", workspace)
    with open_progress(quiet) as progress, syncing_with_storage(Workspace.locate(folder), storage):
        track = progress.track_images
        return command.add_dataset(name, source, options, choices, replace, folder, track).public()


@public
def review(
    dataset: str,
    top: int = DEFAULT_TOP,
    *,
    data: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
    include_test: bool = False,
    storage: str | Path | None = None,
    workspace: str | Path | None = None,
    quiet: bool = False,
) -> ReviewResult:
    """Rank the labels that are probably wrong or missing, and the images to label next.

    It serves no page. To correct the labels in one, run `tuner review --serve`.
    """
    request = ReviewRequest(
        text("dataset", dataset),
        whole_number("top", top),
        optional(path, "data", data),
        mapping("settings", settings, '{"backbone": "dinov2_small"}'),
        switch("include_test", include_test),
        optional(path, "workspace", workspace),
    )
    quiet = switch("quiet", quiet)
    attach_storage(Workspace.locate(request.workspace), optional(location, "storage", storage))
    from tuner._review.command import run_review

    with open_progress(quiet) as progress:
        return run_review(request, progress).result


def label_source(given: object) -> "Path | Table":
    if isinstance(given, str | os.PathLike):
        return user_path("labels", given)
    import pandas as pd

    from tuner._datasets.formats.data_frame import table_of_frame

    if isinstance(given, pd.Series):
        given = given.to_frame("labels" if given.name is None else given.name)
    if not isinstance(given, pd.DataFrame):
        found = type(given).__name__
        raise UserError(f"labels must be a path or a pandas DataFrame, not the type {found}.")
    return table_of_frame(given)


def user_path(name: str, given: object) -> Path:
    """Expand `~`, as the shell does for a flag."""
    return path(name, given).expanduser()


def comma_separated_names(name: str, given: object) -> tuple[str, ...]:
    """Convert a list of names, or one string with commas between them as in the flag."""
    if isinstance(given, str):
        return tuple(filter(None, map(str.strip, given.split(","))))
    return several(word, name, given)

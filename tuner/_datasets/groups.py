"""Finds each image's group, such as its patient or video, and the groups that span splits."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from search_spaces.errors import UserError
from tuner._datasets.formats.content import LabelFile


@dataclass(frozen=True)
class Grouping:
    """The value of `--group-column` or of `--group-pattern`. With neither, there are no groups."""

    column: str = ""
    pattern: str = ""

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern)
        except (re.error, OverflowError) as error:
            raise UserError(
                f"--group-pattern {self.pattern} is not a regular expression: {error}. "
                "For the first folder of each path, write '^([^/]+)/'."
            ) from error

    @classmethod
    def of_flags(cls, column: str | None, pattern: str | None) -> Self | None:
        """Return None if neither flag is given. An empty one ends an earlier grouping."""
        return None if column is None and pattern is None else cls(column or "", pattern or "")

    def __bool__(self) -> bool:
        return bool(self.column or self.pattern)

    @property
    def flag(self) -> str:
        return "--group-column" if self.column else "--group-pattern"

    def __str__(self) -> str:
        return f"{self.flag} '{self.column or self.pattern}'"


def group_names(grouping: Grouping, labels: LabelFile, paths: Mapping[int, str]) -> list[str]:
    """Return the group of each of the label file's rows, or "" for a row that has none.

    `paths` has the path inside the image folder of each row's file. A pattern is searched in the
    row's name first, and then in that path.
    """
    if not grouping:
        return [""] * len(labels.ids)
    if grouping.column:
        names = list(labels.groups or ())
        if not any(names):
            raise UserError(f"{grouping} is blank for every image. Name another column.")
        return names
    pattern = re.compile(grouping.pattern)
    names = [
        _captured(pattern, name) or _captured(pattern, paths.get(row, name))
        for row, name in enumerate(labels.ids)
    ]
    if not any(names):
        raise UserError(
            f"{grouping} finds no group in any image's name, such as {labels.ids[0]!r}. Give a "
            "regular expression with parentheses around the part that names the group."
        )
    return names


def _captured(pattern: re.Pattern[str], text: str) -> str:
    """Return the text of the first parentheses that took part in a match, or else all of it."""
    match = pattern.search(text)
    if match is None:
        return ""
    return next((part for part in match.groups() if part is not None), match[0])


def group_numbers(names: Sequence[str]) -> np.ndarray:
    """For each row, return the first row of its group. A row with no group is its own."""
    first_row: dict[str, int] = {}
    numbers = [first_row.setdefault(name, row) if name else row for row, name in enumerate(names)]
    return np.array(numbers, np.int64)


def divided_groups(names: Sequence[str], splits: np.ndarray) -> dict[str, list[int]]:
    """Return the groups whose rows have more than one value in `splits`, with those values."""
    splits_of_group = defaultdict(set)
    for name, split in zip(names, splits.tolist(), strict=True):
        if name:
            splits_of_group[name].add(split)
    return {name: sorted(found) for name, found in splits_of_group.items() if len(found) > 1}


def grouping_warnings(
    grouping: Grouping, names: Sequence[str], ids: Sequence[str]
) -> Iterator[str]:
    """Warn if the flag leaves images without a group, or puts no two images together."""
    if not grouping:
        return
    ungrouped = [image for image, name in zip(ids, names, strict=True) if not name]
    if ungrouped:
        yield (
            f"images that {grouping} puts in no group ({len(ungrouped):,}) are split one by one, "
            f"such as {ungrouped[0]}."
        )
    if len(set(names) - {""}) == len(names) - len(ungrouped):
        yield f"{grouping} gives every image a group of its own, so it keeps none together."

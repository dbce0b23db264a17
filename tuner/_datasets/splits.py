"""Assigns rows to train, val and test. Splits that the label file lacks are drawn from a seed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from tuner._datasets.own_dataset import SPLITS, TEST, TRAIN, VAL

UNASSIGNED = -1
_SHARE = 0.2
"""The share of the divided rows that each drawn split gets. Train gets what is left."""
_MAX_SHARE_TO_COVER = 0.25
"""Val and test take no large group for the sake of a rare class if it takes them past this."""


@dataclass(frozen=True, eq=False)
class SplitRule:
    """Which splits a label file decides, and which are left to draw."""

    fixed: np.ndarray
    """int8 `[N]`: the split that the file gives each row, or UNASSIGNED."""
    drawn: tuple[int, ...]
    """The splits that are drawn from the unassigned rows. The remaining ones go to train."""
    description: str

    @classmethod
    def of(cls, given: np.ndarray | None, rows: int) -> Self:
        """`given` has the label file's split name for each row."""
        splits = np.full(rows, TRAIN, np.int8)
        if given is not None:
            splits[given == SPLITS[VAL]] = VAL
            splits[given == SPLITS[TEST]] = TEST
        in_file = set(np.unique(splits).tolist())
        if len(in_file) == len(SPLITS):
            return cls(splits, (), "the file's own")
        fixed = np.full(rows, UNASSIGNED, np.int8)
        if len(in_file) <= 1:
            return cls(fixed, (TEST, VAL), "60/20/20")
        # Of the file's two splits, the later one becomes test, and val is drawn from the other.
        divided, held_out = sorted(in_file)
        fixed[splits == held_out] = TEST
        test = "the file's test" if held_out == TEST else "the file's val is held out as test"
        return cls(fixed, (VAL,), f"{test}; val is 20% of its {SPLITS[divided]}")


def assign_splits(
    rule: SplitRule,
    positives: csr_array,
    copies: np.ndarray,
    seed: int,
    groups: np.ndarray | None = None,
    earlier: np.ndarray | None = None,
) -> np.ndarray:
    """Return each row's split, int8 `[N]`.

    `copies` is equal for identical images, and `groups` for the images of one patient or video.
    `earlier` has the split that each row had before, or UNASSIGNED. In order of priority, a row
    gets the split that the file gives it, its earlier split, that of its group, that of an
    identical image, or a drawn one.
    """
    splits = rule.fixed.copy()
    rows = np.flatnonzero(splits == UNASSIGNED)
    if not len(rows):
        return splits
    settled = np.full(len(rows), UNASSIGNED, np.int8)
    if earlier is not None:
        is_allowed = np.isin(earlier[rows], (TRAIN, *rule.drawn))
        settled[is_allowed] = earlier[rows][is_allowed]
    units = copies[rows]
    if groups is not None:
        settled = _share_splits(settled, groups[rows])
        units = linked_units(units, groups[rows])
    settled = _share_splits(settled, units)
    has_large_units = groups is not None
    splits[rows] = _draw_splits(positives[rows], units, settled, rule.drawn, seed, has_large_units)
    return splits


def _share_splits(splits: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Give each unassigned row the split of another row in its unit, if one of them has a split."""
    split_of_unit = np.full(units.max() + 1, UNASSIGNED, np.int8)
    np.maximum.at(split_of_unit, units, splits)
    return np.where(splits == UNASSIGNED, split_of_unit[units], splits)


def linked_units(copies: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return a number for each row, which is equal for rows that groups and copies connect."""
    # The graph has a node for each group and for each distinct image. Each row is an edge.
    image_nodes = groups.max() + 1 + copies
    nodes = image_nodes.max() + 1
    edges = csr_array((np.ones(len(groups), bool), (groups, image_nodes)), (nodes, nodes))
    _, component_of_node = connected_components(edges, directed=False)
    return np.asarray(component_of_node[groups])


def _draw_splits(
    positives: csr_array,
    units: np.ndarray,
    settled: np.ndarray,
    drawn: tuple[int, ...],
    seed: int,
    has_large_units: bool,
) -> np.ndarray:
    """Draw a split for each row that `settled` leaves unassigned. A unit's rows stay together.

    Stored splits and fingerprints depend on the draw, so it uses NumPy's legacy generator, whose
    output never changes.
    """
    # The settled rows of one split count as one unit.
    units = np.where(settled == UNASSIGNED, units, units.max() + 1 + settled.astype(np.int64))
    distinct_units, unit_of_row = np.unique(units, return_inverse=True)
    # Units are numbered in a random order, and from here on they are taken in that order.
    unit_of_row = np.random.RandomState(seed).permutation(len(distinct_units))[unit_of_row]
    split_of_unit = np.empty(len(distinct_units), np.int8)
    split_of_unit[unit_of_row] = settled
    rows, columns = positives.nonzero()
    shape = len(distinct_units), positives.shape[1]
    unit_positives = csr_array((np.ones(len(rows), bool), (unit_of_row[rows], columns)), shape)
    sizes = np.bincount(unit_of_row)

    if has_large_units:
        _cover_classes_within_shares(split_of_unit, unit_positives, sizes, drawn)
    else:
        _cover_classes(split_of_unit, unit_positives, (TRAIN, *drawn))
    for split in drawn:
        rows_wanted = round(_SHARE * len(units)) - sizes[split_of_unit == split].sum()
        free = np.flatnonzero(split_of_unit == UNASSIGNED)
        if has_large_units:
            split_of_unit[_units_nearest_to(rows_wanted, free, sizes)] = split
        else:
            # Skip units that are too large, or many copies of one image could fill a split.
            free = free[sizes[free] <= rows_wanted]
            split_of_unit[free[np.cumsum(sizes[free]) <= rows_wanted]] = split
    split_of_unit[split_of_unit == UNASSIGNED] = TRAIN
    return split_of_unit[unit_of_row]


def _units_by_class(unit_positives: csr_array) -> list[np.ndarray]:
    """List the units that have a positive of each class, the rarest class first."""
    by_class = unit_positives.tocsc()
    return sorted(np.split(by_class.indices, by_class.indptr[1:-1]), key=len)


def _cover_classes(
    split_of_unit: np.ndarray, unit_positives: csr_array, splits: tuple[int, ...]
) -> None:
    """Assign just enough units to give each split a positive of each class, the rarest first."""
    # A last pass over all units makes sure that no split is empty.
    all_units = np.arange(len(split_of_unit))
    for candidates in (*_units_by_class(unit_positives), all_units):
        assigned = split_of_unit[candidates]
        lacking = [split for split in splits if split not in assigned]
        for split, unit in zip(lacking, candidates[assigned == UNASSIGNED], strict=False):
            split_of_unit[unit] = split


def _cover_classes_within_shares(
    split_of_unit: np.ndarray, unit_positives: csr_array, sizes: np.ndarray, drawn: tuple[int, ...]
) -> None:
    """Work like `_cover_classes`, but keep a few large groups from taking train's share."""
    limit = _MAX_SHARE_TO_COVER * sizes.sum()
    labelled = np.flatnonzero(unit_positives.sum(axis=1))

    def free_among(candidates: np.ndarray) -> np.ndarray:
        return np.asarray(candidates[split_of_unit[candidates] == UNASSIGNED])

    def lacks(split: int, candidates: np.ndarray) -> bool:
        return split not in split_of_unit[candidates]

    def splits_without_labels() -> list[int]:
        return [split for split in drawn if lacks(split, labelled)]

    def has_units_to_spare() -> bool:
        return len(free_among(labelled)) > len(splits_without_labels())

    for candidates in _units_by_class(unit_positives):
        if lacks(TRAIN, candidates) and (lacks(TRAIN, labelled) or has_units_to_spare()):
            free = free_among(candidates)
            # A unit that is too large for the other splits will go to train in any case.
            too_large = free[sizes[free] > limit]
            split_of_unit[(too_large if len(too_large) else free)[:1]] = TRAIN
        for split in drawn:
            if lacks(split, candidates) and (lacks(split, labelled) or has_units_to_spare()):
                free = free_among(candidates)
                room = limit - sizes[split_of_unit == split].sum()
                split_of_unit[free[sizes[free] <= room][:1]] = split
    # If no unit fitted into a split, it gets the smallest one.
    for split in splits_without_labels():
        free = free_among(labelled)
        split_of_unit[free[np.argsort(sizes[free], kind="stable")[:1]]] = split


def _units_nearest_to(rows_wanted: int, units: np.ndarray, sizes: np.ndarray) -> list[int]:
    """Take each unit, in order, that brings the number of rows taken nearer to `rows_wanted`."""
    taken = []
    for unit, size in zip(units.tolist(), sizes[units].tolist(), strict=True):
        if size < 2 * rows_wanted:
            taken.append(unit)
            rows_wanted -= size
    return taken

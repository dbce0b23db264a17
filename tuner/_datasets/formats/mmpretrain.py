"""Reads the JSON annotation files of MMPretrain and the other OpenMMLab 2.0 libraries."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from search_spaces.errors import UserError
from tuner._datasets.formats.collector import LabelCollector, some
from tuner._datasets.formats.content import PRESENT, UNSURE, LabelFile
from tuner._datasets.formats.json_text import expecting


def is_mmpretrain(content: Any) -> bool:
    """Return whether parsed JSON has OpenMMLab's list of images."""
    return isinstance(content, dict) and isinstance(content.get("data_list"), list)


def read_mmpretrain(path: Path, content: dict[str, Any]) -> LabelFile:
    """Read each image's `gt_label`, or the boxes in its `instances`."""
    collector = LabelCollector(path)
    metainfo = content.get("metainfo") or {}
    names = metainfo.get("classes") or metainfo.get("CLASSES") or []
    if not isinstance(names, list):
        raise UserError(f"{path}: `classes` is {names!r}. Make it a list of the class names.")
    columns = collector.declare_classes(map(str, names))
    entries = content["data_list"]
    are_vectors = _are_multi_hot([entry.get("gt_label") for entry in entries], len(names))
    unlabelled = []
    for number, entry in enumerate(entries, start=1):
        with expecting("MMPretrain JSON", f"{path}, entry {number}"):
            if isinstance(entry.get("gt_label"), dict):
                raise UserError(
                    f"{path} has labels for the tasks {some(entry['gt_label'])}. Make each "
                    "`gt_label` one list of class numbers, or save the labels as CSV."
                )
            if entry.get("gt_label") is None and "instances" not in entry:
                unlabelled.append(entry["img_path"])
                continue
            row = collector.add_image(entry["img_path"])
            for label, mark, area in _labels(entry, are_vectors):
                collector.add_label(row, _column(label, columns, collector), mark, area)
    if unlabelled:
        collector.warnings.append(f"Left out images with no `gt_label`: {some(unlabelled)}.")
    return collector.finish("MMPretrain JSON")


def _are_multi_hot(labels: list[Any], classes: int) -> bool:
    """Return whether the labels have a 1 or 0 for each class, as in MMClassification 0.x.

    A list of class numbers never repeats a number, so some vector must.
    """
    given = [label for label in labels if label is not None]
    if not given or not all(isinstance(label, list) for label in given):
        return False
    length = classes or len(given[0])
    fit = all(len(label) == length and all(n in (1, 0, -1) for n in label) for label in given)
    return fit and any(len(set(label)) < length for label in given)


def _labels(entry: dict[str, Any], are_vectors: bool) -> Iterator[tuple[Any, int, float]]:
    """Yield the class, the mark and the box's area of each of an image's labels."""
    given = entry.get("gt_label")
    if given is None:
        for instance in entry["instances"]:
            left, top, right, bottom = map(float, instance.get("bbox") or (0, 0, 0, 0))
            mark = UNSURE if instance.get("ignore_flag") else PRESENT
            yield instance["bbox_label"], mark, (right - left) * (bottom - top)
    elif are_vectors:
        marks = {1: PRESENT, 0: 0, -1: UNSURE}  # MMClassification writes -1 for difficult.
        yield from ((index, marks[value], 0.0) for index, value in enumerate(given))
    else:
        for label in given if isinstance(given, list) else [given]:
            yield label, PRESENT, 0.0


def _column(label: Any, columns: list[int], collector: LabelCollector) -> int:
    """Return the column of a class that is given by its number, or else by its name."""
    if isinstance(label, str) and not label.isdecimal():
        if columns and not collector.has_class(label):
            collector.warnings.append(f"Added the class {label!r}, which `classes` does not list.")
        return collector.add_class(label)
    if label is None or not float(label).is_integer() or float(label) < 0:
        raise ValueError(f"{label!r} is not a class number")
    index = int(label)
    if not columns:
        return collector.add_class(str(index))
    if index >= len(columns):
        raise ValueError(f"it has class {index}, but `classes` ends at {len(columns) - 1}")
    return columns[index]

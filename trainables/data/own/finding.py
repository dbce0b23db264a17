"""Finding the files that a label file names."""

# Paths stay strings here: a million Path objects cost ten times the time and memory.
# ruff: noqa: PTH113, PTH118

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from trainables.data.own.names import NameIndex, folded, without_suffix
from trainables.data.pictures import IMAGE_SUFFIXES

MISSING = "missing"


def default_folder(label_path: Path) -> Path:
    folder = (label_path if label_path.is_dir() else label_path.parent).resolve()
    # COCO, VOC and YOLO keep their labels in a folder beside that of the images.
    return folder.parent if folder.name.lower() in ("annotations", "labels") else folder


def find_images(
    names: Sequence[str], folder: Path, prefer_folder: bool = False
) -> tuple[dict[int, str], dict[int, str]]:
    """By row: the absolute path of each image that is found, and the problem of each other one.

    With `prefer_folder`, a copy in `folder` counts before the absolute path that a name gives.
    """
    root = str(folder.resolve())
    files: dict[int, str] = {}
    problems: dict[int, str] = {}
    index = None
    for row, name in enumerate(names):
        direct = os.path.normpath(os.path.join(root, name))
        is_there = os.path.isfile(direct)
        if is_there and not (prefer_folder and name.startswith("/")):
            files[row] = direct
            continue
        index = index or NameIndex(images_under(root))
        found = index.matches(name)
        if is_there and (len(found) != 1 or direct.startswith(root + os.sep)):
            files[row] = direct
        elif len(found) == 1:
            files[row] = os.path.join(root, found[0])
        else:
            problems[row] = f"could be {found[0]} or {found[1]}" if found else MISSING
    for row, rival in _second_claims(names, files):
        del files[row]
        problems[row] = f"leads to the same file as {names[rival]}"
    return files, problems


def images_under(root: str) -> Iterator[str]:
    """Relative to `root`, which is resolved."""
    seen = set()
    for folder, inner, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        # A link may lead back to a folder that was walked, or to one above the root.
        if real in seen or root.startswith(real.rstrip(os.sep) + os.sep):
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__MACOSX")))
        inside = os.path.relpath(folder, root)
        for name in sorted(names):
            if name[name.rfind(".") :].lower() in IMAGE_SUFFIXES and not name.startswith("._"):
                yield name if inside == "." else f"{inside}/{name}"


def _second_claims(names: Sequence[str], files: dict[int, str]) -> list[tuple[int, int]]:
    """Rows whose file fits another row at least as well, each with that row."""

    def fit(row: int) -> tuple[int, bool]:
        name, file = (without_suffix(folded(text)).split("/") for text in (names[row], files[row]))
        shared = sum(map(str.__eq__, reversed(name), reversed(file)))
        return shared, files[row].endswith(names[row])

    claims = defaultdict(list)
    for row, file in files.items():
        claims[file].append(row)
    lost = []
    for rows in claims.values():
        if len(rows) > 1:
            best, *others = sorted(rows, key=fit, reverse=True)
            lost += [(row, best) for row in others]
            if fit(best) == fit(others[0]):
                lost.append((best, others[0]))
    return lost

"""Notices which files a plug-in's code reads, through Python's audit events."""

import functools
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any

PRIVATE_PREFIX = "_tuner_plugin_"
"""How the name of each module starts that is loaded from a plug-in's files."""
INSTALL_FOLDERS = {"site-packages", "dist-packages"}

_WRITE_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_CREAT
_SOURCE_READERS = ("importlib._bootstrap", "importlib._bootstrap_external", "linecache")
"""The modules that read code, in order to import it or to show it in a warning."""


@dataclass(frozen=True)
class FileRead:
    """A file that is about to be opened for reading."""

    path: Path
    place: str
    """The file and line of the plug-in that opens it."""
    as_opened: Path
    """The absolute path before links are followed."""


_listener: ContextVar[tuple[Path, Callable[[FileRead], None]] | None] = ContextVar(
    "listener", default=None
)


@contextmanager
def reporting_reads(plugin: Path | None, report: Callable[[FileRead], None]) -> Iterator[None]:
    """Call `report` before the plug-in opens a file. Python's and packages' files do not count.

    With None for `plugin`, an enclosing block reports nothing until this one ends.
    """
    _install_hook()
    token = _listener.set((plugin, report) if plugin else None)
    try:
        yield
    finally:
        _listener.reset(token)


@functools.cache
def _install_hook() -> None:
    """An audit hook cannot be removed, so one hook serves the whole process."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not (listener := _listener.get()):
        return
    plugin, report = listener
    file, _, flags = arguments
    if isinstance(file, int) or flags & _WRITE_FLAGS:
        return
    token = _listener.set(None)  # `report` may read the file itself.
    try:
        as_opened = Path(os.fsdecode(file)).absolute()
        path = as_opened.resolve()
        place = _place_in_plugin(sys._getframe(1))
        if place and path.is_file() and not _belongs_to_the_system(path, plugin):
            report(FileRead(path, place, as_opened))
    finally:
        _listener.reset(token)


def _place_in_plugin(frame: FrameType | None) -> str | None:
    """Return the plug-in's innermost line on the stack, unless that line only imports a module."""
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module in _SOURCE_READERS:
            return None
        if module.startswith(PRIVATE_PREFIX):
            return f"{frame.f_code.co_filename}, line {frame.f_lineno}"
        frame = frame.f_back
    return None


def lines_in_plugin(error: BaseException) -> list[str]:
    """Return each file and line of a plug-in that the error passed through, the innermost last."""
    return [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).startswith(PRIVATE_PREFIX)
    ]


def packages_around(file: Path) -> list[Path]:
    """Return the folders of the packages that hold this file, the outermost first."""
    return list(takewhile(lambda folder: (folder / "__init__.py").is_file(), file.parents))[::-1]


def _belongs_to_the_system(path: Path, plugin: Path) -> bool:
    """Say whether the file is the system's, Python's or another package's."""
    folder = next(iter(packages_around(plugin)), plugin.parent)
    if INSTALL_FOLDERS & set(folder.parts[:-1]) and path.is_relative_to(folder):
        return False  # An installed plug-in's own package holds the file.
    if INSTALL_FOLDERS & set(path.parts):
        return True
    folders = ["/proc", "/sys", "/etc", "/usr/share/zoneinfo", sysconfig.get_path("stdlib")]
    return any(path.is_relative_to(Path(each).resolve()) for each in folders)

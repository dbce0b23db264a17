"""Takes private paths, addresses, and the names of users and hosts out of text and records."""

import copy
import getpass
import re
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from urllib.parse import urlsplit

_Record = TypeVar("_Record")

_USUAL_ROOTS = (
    *("home", "Users", "Volumes", "root", "tmp", "mnt", "media", "scratch", "data"),
    *("afs", "beegfs", "cluster", "fsx", "gpfs", "lustre", "net", "nfs", "projects", "work"),
)
"""Private folders of a laptop and of a cluster, which the reporting machine may not have."""
_SYSTEM_ROOTS = ("bin", "dev", "etc", "lib", "proc", "sbin", "sys", "usr")
_COMMON_NAMES = ("root", "user", "admin", "localhost")
"""These identify nobody, and are ordinary words too."""
_BEGINNING = r"(?<![\w./~})\]-])"
_SEGMENT = r"""[^\s/'"`,;:()\[\]{}<>|\\]+"""
_URI = r"""\b[a-z][\w+]*://[^\s'"`<>)]+"""
_IP_ADDRESS = r"\b\d{1,3}(?:\.\d{1,3}){3}\b"
_PROSE = re.compile(r'#.*|"""(?s:.*?)"""|^__(?:author|email)__ *=.*', re.MULTILINE)
"""The parts of Python code or of YAML that have no effect on a result."""
_MESSAGE_FIELDS = ("failure", "skipped")
_UNCHANGED_FIELDS = {"classes"}
"""The name of a class may look like a path, as Open Images' `/m/01g317` does."""


class Redactor:
    """Replaces each file that the bundle has a place for by that place, and hides other paths."""

    def __init__(self, places: Mapping[str, str], locations: Iterable[str]) -> None:
        """`locations` are the paths and addresses that the recorded commands name."""
        self._places = {path: place for path, place in places.items() if path != place}
        given = [*locations, *places, str(Path.home()), str(Path.cwd())]
        self._folders = {each.rstrip("/") for each in given if each.startswith(("/", "~/"))} - {""}
        self._addresses = {each for each in given if "://" in each}
        self._names = _private_names(self._folders, self._addresses)

    def text(self, text: str) -> str:
        """Hide the paths in a setting, a name or a user's file."""
        if self._places:
            text = self._known_files.sub(lambda match: self._places[match[0]], text)
        for address in sorted(self._addresses, key=len, reverse=True):
            text = text.replace(address, "ADDRESS")
        return self._private_paths.sub(self._hidden_path, text)

    def message(self, text: str) -> str:
        """Hide everything in an error message that tells of a machine, which may be any worker."""
        text = re.sub(f"{_URI}|{_IP_ADDRESS}", "ADDRESS", self.text(text))
        text = re.sub(rf"{_BEGINNING}(?:/{_SEGMENT}){{2,}}", self._hidden_path, text)
        return self._without_names(text)

    def source(self, text: str) -> str:
        """Hide the paths in code or in a study file, and the names in its comments."""
        return _PROSE.sub(lambda match: self._without_names(match[0]), self.text(text))

    def record(self, record: _Record, commands: Mapping[str, str]) -> _Record:
        """Return a copy of a tree of dataclasses. A part that it has twice is copied once.

        A study or a sweep gets the command that `commands` has for its run.
        """
        copies: dict[int, Any] = {}

        def cleaned(value: Any, is_message: bool = False) -> Any:
            if isinstance(value, str):
                return self.message(value) if is_message else self.text(value)
            if isinstance(value, dict):
                return {key: cleaned(each) for key, each in value.items()}
            if type(value) in (list, tuple):
                return type(value)(map(cleaned, value))
            if not is_dataclass(value):
                return value
            if id(value) not in copies:
                copies[id(value)] = duplicate = copy.copy(value)
                contents = {each.name: getattr(value, each.name) for each in fields(value)}
                if contents.get("run") in commands:
                    contents["command"] = commands[contents["run"]]
                for name in contents.keys() - _UNCHANGED_FIELDS:
                    content = cleaned(contents[name], name in _MESSAGE_FIELDS)
                    object.__setattr__(duplicate, name, content)
            return copies[id(value)]

        result: _Record = cleaned(record)
        return result

    def has_private_path(self, content: bytes) -> bool:
        """Say whether a file that cannot be edited as text holds one of the known paths."""
        return any(f"{folder}/".encode(errors="replace") in content for folder in self._folders)

    def has_private_name(self, text: str) -> bool:
        return self._without_names(text) != text

    @cached_property
    def _known_files(self) -> re.Pattern[str]:
        return re.compile(rf"{_BEGINNING}(?:{_any_of(self._places)})(?![\w/-]|\.\w)")

    @cached_property
    def _private_paths(self) -> re.Pattern[str]:
        """Only paths that could exist are taken, because code also joins strings such as `/a/b`."""
        roots = {*_USUAL_ROOTS, *(each.name for each in Path("/").iterdir())} - set(_SYSTEM_ROOTS)
        start = rf"(?:{_any_of(self._folders)})(?![\w.-])|(?:~|/(?:{_any_of(roots)}))(?=/\w|/\.)"
        in_quotes = rf"""(?<=['"])(?:{start})[^'"\n{{]*(?=['"])"""
        starts = [rf"(?:file://|sqlite:///|{_BEGINNING})(?:{start})"]
        # A known folder that is not at the top cannot be a part of another path by chance.
        starts += filter(None, [_any_of(each for each in self._folders if each.count("/") > 1)])
        return re.compile(rf"{in_quotes}|(?:{'|'.join(starts)})(?:/{_SEGMENT})*")

    def _hidden_path(self, match: re.Match[str]) -> str:
        """Keep the name of a file, which helps to understand a message."""
        path = PurePosixPath(match[0])
        may_be_a_home = len(path.parts) <= 3  # A user's name may have a dot, as in /home/a.b.
        is_file = bool(path.suffix) and match[0] not in self._folders and not may_be_a_home
        return f"PATH/{self._without_names(path.name)}" if is_file else "PATH"

    def _without_names(self, text: str) -> str:
        if not self._names:
            return text
        return re.sub(rf"(?<![^\W_])(?:{_any_of(self._names)})(?![^\W_])", "NAME", text, flags=re.I)


def _private_names(folders: Iterable[str], addresses: Iterable[str]) -> set[str]:
    """Return the names of this user and this host, and those in the commands' paths and URIs."""
    host = socket.gethostname()
    names = {host, host.partition(".")[0]}
    with suppress(KeyError, OSError):  # A container may run under an id that has no name.
        names.add(getpass.getuser())
    for folder in folders:
        names.update(re.findall(r"^/(?:home|Users)/([^/]+)", folder))
    for address in map(urlsplit, addresses):
        names.update(filter(None, [address.hostname, address.username]))
    return {name for name in names if len(name) > 2 and name.lower() not in _COMMON_NAMES}


def _any_of(texts: Iterable[str]) -> str:
    """Return a pattern that prefers the longest of the texts."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))

"""A journal of labelling: an append-only file with one JSON line for each action."""

import json
import os
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from trainables.io.files import check_version
from tuner._datasets.projects.classes import MODES

VERSION = 2
FILE = "journal.jsonl"
REVIEW = "review"
"""The mode of the answers to a review queue."""


class Subject(NamedTuple):
    """What an answer is about: an image, or in a review queue one class of an image."""

    image: str
    question: str | None = None


@dataclass(frozen=True)
class Entry:
    """One line of the journal.

    A person gives an `answer`, a `skip` or an `undo`. A `classes` line keeps a list of classes
    that has since been changed. A `keep` line says that an edited image keeps its answers.
    """

    id: str
    """Chosen by the page, so that a request that is sent twice counts once."""
    kind: Literal["answer", "skip", "undo", "classes", "keep"]
    person: str
    mode: str
    image: str
    """The image's path inside the image folder."""
    at: str
    seconds: float = 0
    labels: tuple[str, ...] = ()
    """Empty for "none of these"."""
    count: int | None = None
    sha256: str | None = None
    """The digest of the image file."""
    undoes: str | None = None
    """The id of the entry that an undo cancels."""
    # Format 1 ends here.
    tab: str = ""
    """The browser tab that sent it, which tells apart two people who use one name."""
    replaces: tuple[str, ...] = ()
    """The ids of the answers that this one corrects. For `keep`, the image's earlier digest."""
    class_list: str | None = None
    """The `Classes.identity` of the classes that were offered."""
    assisted: bool = False
    """Whether the person saw a suggestion, or another person's answer, before answering."""
    suggested: tuple[str, ...] = ()
    question: str | None = None
    """In a review queue, the one class that was asked about."""
    absent: tuple[str, ...] = ()
    """In a review queue, the classes that the image does not show."""

    @property
    def subject(self) -> Subject:
        return Subject(self.image, self.question)

    @property
    def is_unsure(self) -> bool:
        """Whether this answers a question about one class with "don't know"."""
        return self.question is not None and not self.labels and not self.absent


_FIELDS = [each.name for each in fields(Entry)]
_FIELDS_OF_FORMAT_1 = _FIELDS[: _FIELDS.index("tab")]
_LISTS = "labels", "replaces", "suggested", "absent"


@dataclass
class History:
    """The content of a journal."""

    entries: dict[str, Entry] = field(default_factory=dict)
    """Every entry by its id, oldest first, including those that were undone."""
    damaged_lines: list[int] = field(default_factory=list)
    outdated: set[str] = field(default_factory=set)
    """The ids of the answers whose image file has since been replaced."""

    def standing(self) -> list[Entry]:
        """Return the answers and skips that their person has neither undone nor changed."""
        actions = self._not_undone()
        changed = {(entry.person, id) for entry in actions for id in entry.replaces}
        answered = {(e.person, e.mode, e.subject) for e in actions if e.kind == "answer"}
        latest: dict[tuple[object, ...], Entry] = {}
        for entry in actions:
            task = entry.person, entry.mode, entry.subject
            # A skip in a second tab does not take an answer back.
            if entry.kind == "answer" or task not in answered:
                key = (*task, entry.tab, entry.sha256) if entry.kind == "answer" else task
                latest.pop(key, None)  # Moves the key to the end, to keep the order of time.
                latest[key] = entry
        return [entry for entry in latest.values() if (entry.person, entry.id) not in changed]

    def answers(self) -> list[Entry]:
        """Return each person's own answers, from which their time and quality are measured."""
        return [entry for entry in self.standing() if entry.kind == "answer"]

    def final_answers(self) -> list[Entry]:
        """Return the answers that make the labels: neither corrected by anyone nor outdated."""
        corrected = {id for entry in self._not_undone() for id in entry.replaces}
        return [a for a in self.answers() if a.id not in corrected and a.id not in self.outdated]

    def _not_undone(self) -> list[Entry]:
        undone = {entry.undoes for entry in self.entries.values()}
        actions = (entry for entry in self.entries.values() if entry.kind in ("answer", "skip"))
        return [entry for entry in actions if entry.id not in undone]


def read_history(path: Path) -> History:
    """Read a journal, which may not exist yet. Damaged lines are noted and skipped."""
    history = History()
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            entry = _parse(path, line)
            history.entries.setdefault(entry.id, entry)
        except (ValueError, KeyError, TypeError):
            history.damaged_lines.append(number)
    return history


def _parse(path: Path, line: bytes) -> Entry:
    content = json.loads(line)
    check_version(path, content["version"], VERSION)
    names = _FIELDS_OF_FORMAT_1 if content["version"] == 1 else _FIELDS
    for name in _LISTS:
        if name in names:
            content[name] = tuple(content[name])
    entry = Entry(**{name: content[name] for name in names})
    if entry.mode not in MODES and entry.mode != REVIEW:
        raise ValueError(entry.mode)
    return entry


def now() -> str:
    """Return the time for an entry's `at`."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def append(path: Path, entry: Entry) -> None:
    """Add an entry to the journal, and return only once it is on the disk."""
    line = json.dumps({"version": VERSION, **asdict(entry)}).encode() + b"\n"
    with path.open("a+b") as file:
        size = file.seek(0, os.SEEK_END)
        # A crash or a full disk may have cut the last line short. If so, start a new line.
        if size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n":
            line = b"\n" + line
        file.write(line)
        file.flush()
        os.fsync(file.fileno())
    if size == 0:
        flush_to_disk(path.parent)


def flush_to_disk(path: Path) -> None:
    """Call `fsync` on a file to save its content, or on a folder to save its list of files."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

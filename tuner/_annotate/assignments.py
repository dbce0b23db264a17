"""Remembers which browser tab has which images, so that each image goes to one person."""

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trainables.io.files import read_json, write_json
from tuner._datasets.projects.journal import Subject

VERSION = 1
LEASE_SECONDS = 120
"""After this long without a request, a person's image may go to someone who has none left."""


class Seat(NamedTuple):
    """A person in one browser tab. Two people who type the same name have different tabs."""

    person: str
    tab: str = ""


@dataclass
class _Holding:
    subjects: list[Subject] = field(default_factory=list)
    """At most two: the one on the screen, then the one that is being preloaded."""
    last_seen: float = 0


class Assignments:
    """The subjects that each seat holds. They are stored, since tabs stay open over a restart."""

    def __init__(self, path: Path, known: Container[Subject], clock: Callable[[], float]) -> None:
        self._path, self._clock = path, clock
        self._holdings: dict[Seat, _Holding] = {}
        # Without the file, the worst that can happen is that an image gets two answers.
        with suppress(KeyError, TypeError, ValueError):
            for person, tab, stored, last_seen in (read_json(path, VERSION) or {})["seats"]:
                subjects = [Subject(*each) for each in stored if Subject(*each) in known]
                self._holdings[Seat(person, tab)] = _Holding(subjects, float(last_seen))

    def held_by(self, seat: Seat) -> list[Subject]:
        return list(self._holdings[seat].subjects) if seat in self._holdings else []

    def held(self) -> set[Subject]:
        return {subject for holding in self._holdings.values() for subject in holding.subjects}

    def is_present(self, seat: Seat) -> bool:
        return seat in self._holdings and not self._has_left(self._holdings[seat])

    def spare(self, seat: Seat) -> Iterator[Subject]:
        """Yield what other seats have only preloaded, and then what they have left behind."""
        others = [holding for other, holding in self._holdings.items() if other != seat]
        yield from (subject for holding in others for subject in holding.subjects[1:])
        yield from (s for holding in others if self._has_left(holding) for s in holding.subjects)

    def viewer(self, subject: Subject) -> Seat | None:
        """Return the seat that has the subject on its screen, unless it has left."""
        for seat, holding in self._holdings.items():
            if holding.subjects[:1] == [subject] and not self._has_left(holding):
                return seat
        return None

    def give(self, seat: Seat, subjects: list[Subject]) -> None:
        """Make these the seat's subjects, and take them from any other seat."""
        self._holdings[seat] = _Holding(subjects, self._clock())
        for other, holding in list(self._holdings.items()):
            if other != seat:
                holding.subjects = [each for each in holding.subjects if each not in subjects]
            if not holding.subjects and self._has_left(holding):
                del self._holdings[other]
        self._save()

    def leave(self, seat: Seat) -> None:
        """End the lease of a tab that was closed or is being reloaded."""
        if seat in self._holdings:
            self._holdings[seat].last_seen = self._clock() - 2 * LEASE_SECONDS
            self._save()

    def _has_left(self, holding: _Holding) -> bool:
        return self._clock() - holding.last_seen > LEASE_SECONDS

    def _save(self) -> None:
        seats = [[*seat, each.subjects, each.last_seen] for seat, each in self._holdings.items()]
        with suppress(OSError):  # A full disk is reported when an answer cannot be saved.
            write_json(self._path, {"seats": seats}, VERSION)

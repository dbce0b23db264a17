"""Assigns a worklist's items to the people who label them, and saves their answers."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from search_spaces.errors import UserError
from trainables.data.pictures import is_readable, preview
from trainables.io.fingerprints import sha256_of
from tuner._annotate.answer_index import AnswerIndex
from tuner._annotate.assignments import Assignments, Seat
from tuner._annotate.messages import HistoryRow, Reply, Task, Turn
from tuner._annotate.views import history_rows, task_of
from tuner._annotate.worklist import Item, Worklist
from tuner._datasets.projects.journal import REVIEW, Entry, History, Subject, now

_MAX_IMAGE_SIDE = 2048


class TaskQueue:
    """Gives each person different items to answer in one mode. It is thread-safe.

    Every answer, skip and undo is appended to the journal before its method returns. Those methods
    return a notice for the person, or "".
    """

    def __init__(
        self,
        worklist: Worklist,
        on_unreadable: Callable[[str], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.worklist, self.mode = worklist, worklist.mode
        self._on_unreadable = on_unreadable
        self._lock = threading.Lock()
        self._index = AnswerIndex(worklist)
        self._items = self._index.items
        self._by_key = {worklist.key_of(item): item for item in self._items.values()}
        stored = worklist.folder / f"assigned-{self.mode}.json"
        self._assignments = Assignments(stored, self._items, clock)
        self._open = dict.fromkeys(each for each in self._items if each not in self._index.final)
        self._readable: set[Subject] = set()
        self._skipped: dict[str, set[Subject]] = defaultdict(set)
        for person, actions in self._index.actions.items():
            self._skipped[person] = {e.subject for e in actions.values() if e.kind == "skip"}

    @property
    def answered(self) -> int:
        return len(self._index.final)

    def item(self, key: str) -> Item | None:
        return self._by_key.get(key)

    def history(self) -> History:
        with self._lock:
            return self._index.snapshot()

    def is_assigned(self, item: Item) -> bool:
        with self._lock:
            return item.subject in self._assignments.held()

    def picture(self, item: Item) -> bytes | None:
        """Return the image as a JPEG. After a preload, its turn need not decode it again."""
        if jpeg := preview(item.path, _MAX_IMAGE_SIDE):
            self._readable.add(item.subject)
        return jpeg

    def turn(self, seat: Seat, with_skipped: bool = False) -> Turn:
        """Return the seat's next item. `with_skipped` offers the skipped ones again."""
        with self._lock:
            if with_skipped:
                self._skipped[seat.person].clear()
            task, upcoming = self._assign(seat)
            skipped = sum(subject in self._open for subject in self._skipped[seat.person])
            return Turn(
                task=task,
                next_key=self.worklist.key_of(self._items[upcoming]) if upcoming else None,
                next_sha256=_digest(self._items[upcoming]) if upcoming else None,
                answered=self.answered,
                total=self.answered + len(self._open),
                yours=len(self._index.answered_by[seat.person]),
                skipped=skipped,
                with_others=0 if task else len(self._open) - skipped,
                last=self._last_action(seat),
                disagreements=len(self._index.disputed),
            )

    def leave(self, seat: Seat) -> None:
        with self._lock:
            self._assignments.leave(seat)

    def task_to_edit(self, seat: Seat, item: Item) -> Task:
        """Return a task that shows the item with the answers that it has."""
        with self._lock:
            return task_of(self._index, seat.person, item)

    def answer(self, seat: Seat, item: Item, reply: Reply) -> str:
        """Save an answer, even if the item has since been assigned to someone else."""
        digest = reply.sha256 or sha256_of(item.path)
        # If the file has moved, the answer will follow it.
        is_outdated = bool(reply.sha256) and _digest(item) not in (None, digest)
        with self._lock:
            entry = self._answer_entry(seat, item, reply, digest)
            if not self._index.write(entry, is_outdated):
                return ""
            if is_outdated:
                return f"{item.image} was replaced while you had it. Label the new image."
            self._open.pop(item.subject, None)
            if item.subject in self._index.disputed:
                return f"Another answer for {item.image} differs from yours. Settle it in History."
            return ""

    def skip(self, seat: Seat, item: Item, reply: Reply) -> str:
        """Stop offering the item to this person. Others can still get it."""
        with self._lock:
            if self._index.write(replace(self._entry(seat, item, reply), kind="skip")):
                self._skipped[seat.person].add(item.subject)
            return ""

    def undo(self, seat: Seat, id: str, undoes: str | None = None) -> str:
        """Take back the person's entry `undoes`, or their last. Show its item again, if free."""
        with self._lock:
            actions = self._index.actions[seat.person]
            action = actions.get(undoes) if undoes else self._last_action(seat)
            if action is None:
                return ""
            subject = action.subject
            entry = Entry(id, "undo", seat.person, self.mode, action.image, now(), undoes=action.id)
            if not self._index.write(replace(entry, tab=seat.tab, question=action.question)):
                return ""
            self._skipped[seat.person].discard(subject)
            if answers := self._index.final.get(subject):
                return f"Undone. {action.image} keeps an answer by {answers[-1].person}."
            self._open = {subject: None, **self._open}  # To the front of the queue.
            viewer = self._assignments.viewer(subject)
            if viewer and viewer != seat:
                return f"Undone, but {viewer.person} is labelling {action.image} now."
            held = [each for each in self._assignments.held_by(seat) if each != subject]
            self._assignments.give(seat, [subject, *held][:2])
            return ""

    def history_rows(self, person: str, which: str) -> list[HistoryRow]:
        """List the items that are `mine`, newest first, or `disputed`, or `incomplete`."""
        with self._lock:
            return history_rows(self._index, person, which)

    def _entry(self, seat: Seat, item: Item, reply: Reply) -> Entry:
        """Return what an answer and a skip have in common."""
        # Having seen a suggestion once, a person is no longer unassisted on this image.
        was_assisted = any(each.assisted for each in self._index.entries(item.subject, seat.person))
        return Entry(
            id=reply.id,
            kind="answer",
            person=seat.person,
            mode=self.mode,
            image=item.image,
            at=now(),
            seconds=reply.seconds,
            tab=seat.tab,
            assisted=bool(reply.suggested) or was_assisted,
            suggested=reply.suggested,
            question=item.question,
        )

    def _answer_entry(self, seat: Seat, item: Item, reply: Reply, digest: str) -> Entry:
        entry = self._entry(seat, item, reply)
        standing = self._index.final.get(item.subject, [])
        corrected = [answer for answer in standing if answer.id in reply.replaces]
        # An answer that the person saw may have been corrected by someone else meanwhile.
        seen = filter(None, map(self._index.history.entries.get, reply.replaces))
        asked: Iterable[str] = ()
        if self.mode == REVIEW and not reply.unsure:
            asked = [item.question] if item.question else self.worklist.classes.names
        return replace(
            entry,
            labels=reply.labels,
            absent=tuple(name for name in asked if name not in reply.labels),
            count=reply.count,
            sha256=digest,
            class_list=reply.class_list or self.worklist.classes.identity,
            replaces=tuple(answer.id for answer in corrected),
            assisted=entry.assisted or any(each.person != seat.person for each in seen),
        )

    def _last_action(self, seat: Seat) -> Entry | None:
        """Return the person's last action, but none from another tab that is still in use."""
        for action in reversed(self._index.actions[seat.person].values()):
            origin = Seat(seat.person, action.tab)
            if origin == seat or not self._assignments.is_present(origin):
                return action
        return None

    def _assign(self, seat: Seat) -> tuple[Task | None, Subject | None]:
        """Give the seat an item to show and one to preload, as far as there are any."""
        while True:
            available = self._available(seat)
            shown, upcoming = next(available, None), next(available, None)
            if shown is None:
                self._assignments.give(seat, [])
                return None, None
            item = self._items[shown]
            with suppress(UserError):
                if shown in self._readable or is_readable(item.path):
                    task = task_of(self._index, seat.person, item)
                    self._assignments.give(seat, [shown, upcoming] if upcoming else [shown])
                    return task, upcoming
            del self._open[shown]
            self._on_unreadable(item.image)

    def _available(self, seat: Seat) -> Iterator[Subject]:
        """Yield what the seat holds, and then what is free."""
        skipped = self._skipped[seat.person]

        def wanted(subjects: Iterable[Subject]) -> Iterator[Subject]:
            return (each for each in subjects if each in self._open and each not in skipped)

        own = list(wanted(self._assignments.held_by(seat)))
        held = self._assignments.held()
        free = (subject for subject in wanted(self._open) if subject not in held)
        first = own or list(islice(free, 1))
        # If nothing is free, take one item that another person has only preloaded, or has left.
        yield from first or islice(wanted(self._assignments.spare(seat)), 1)
        yield from free


def _digest(item: Item) -> str | None:
    """Return the hash of the item's file, or None if it cannot be read."""
    with suppress(UserError):
        return sha256_of(item.path)
    return None

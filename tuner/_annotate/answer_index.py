"""Appends to a worklist's journal, and keeps its entries indexed by image and by person."""

from collections import defaultdict
from dataclasses import replace

from tuner._annotate.worklist import Worklist
from tuner._datasets.projects import journal
from tuner._datasets.projects.class_lists import ClassLists
from tuner._datasets.projects.disagreements import disagree
from tuner._datasets.projects.journal import Entry, History, Subject


class AnswerIndex:
    """The entries of one mode, for the worklist's items. A request never has to read them all."""

    def __init__(self, worklist: Worklist) -> None:
        self.worklist = worklist
        self.history = worklist.history
        self.class_lists = ClassLists(self.history, worklist.classes)
        self.final: dict[Subject, list[Entry]] = {}
        """The answers that hold, for each subject that has any."""
        self.disputed: dict[Subject, None] = {}
        self.actions: dict[str, dict[str, Entry]] = defaultdict(dict)
        """Each person's answers and skips that were not undone, by id and oldest first."""
        self.answered_by: dict[str, set[Subject]] = defaultdict(set)
        self._entries: dict[Subject, dict[str, Entry]] = {}
        self.items = {item.subject: item for item in worklist.items}
        for entry in self.history.entries.values():
            self._add(entry)
        for subject in self._entries:
            self._update(subject)

    def write(self, entry: Entry, is_outdated: bool = False) -> bool:
        """Append the entry to the journal. Return False if its id is there already."""
        if entry.id in self.history.entries:
            return False
        journal.append(self.worklist.journal, entry)
        self.history.entries[entry.id] = entry
        if is_outdated:
            self.history.outdated.add(entry.id)
        if subject := self._add(entry):
            self._update(subject)
        return True

    def snapshot(self) -> History:
        """Return a copy of the history, which later answers do not change."""
        history = self.history
        return replace(history, entries=dict(history.entries), outdated=set(history.outdated))

    def entries(self, subject: Subject, person: str) -> list[Entry]:
        """Return the person's answers and skips for a subject, with those that were undone."""
        found = self._entries.get(subject, {}).values()
        mine = (entry for entry in found if entry.person == person and entry.kind != "undo")
        return [entry for entry in mine if entry.id not in self.history.outdated]

    def _add(self, entry: Entry) -> Subject | None:
        """Index the entry and return its subject, unless it is not about this worklist."""
        # An undo goes with what it cancels, whose image may have moved since.
        action = self.history.entries.get(entry.undoes or entry.id)
        if action is None or action.kind not in ("answer", "skip"):
            return None
        if action.mode != self.worklist.mode or action.subject not in self.items:
            return None
        self._entries.setdefault(action.subject, {})[entry.id] = entry
        if entry.kind == "undo":
            self.actions[action.person].pop(action.id, None)
        elif entry.id not in self.history.outdated:
            self.actions[action.person][action.id] = action
        return action.subject

    def _update(self, subject: Subject) -> None:
        history = History(self._entries[subject], outdated=self.history.outdated)
        if answers := history.final_answers():
            self.final[subject] = answers
        else:
            self.final.pop(subject, None)
        if disagree(answers, self.class_lists):
            self.disputed[subject] = None
        else:
            self.disputed.pop(subject, None)
        for entry in history.entries.values():
            self.answered_by[entry.person].discard(subject)
        for answer in history.answers():
            if answer.id not in history.outdated:
                self.answered_by[answer.person].add(subject)

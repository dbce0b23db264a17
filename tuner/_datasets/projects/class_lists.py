"""Keeps track of which classes each answer chose from, so that classes can be added later."""

from tuner._datasets.projects.classes import Classes
from tuner._datasets.projects.journal import Entry, History, now


def record_of(classes: Classes, mode: str) -> Entry:
    """Return the journal line that keeps a list of classes which is about to change."""
    return Entry(classes.identity, "classes", "", mode, "", now(), labels=classes.names)


class ClassLists:
    """Looks up the classes that were offered for an answer. `classes` are those of today."""

    def __init__(self, history: History, classes: Classes) -> None:
        self._today = frozenset(classes.names)
        records = (entry for entry in history.entries.values() if entry.kind == "classes")
        self._lists: dict[str | None, frozenset[str]] = {
            record.id: self._today.intersection(record.labels) for record in records
        }
        # Format 1 names no list, and did not allow a change. So its answers had the first list.
        self._lists[None] = next(iter(self._lists.values()), self._today)
        self._lists[classes.identity] = self._today

    def offered(self, answer: Entry) -> frozenset[str]:
        """If the answer's list is lost, only the classes that it names are known to be on it."""
        if answer.class_list in self._lists:
            return self._lists[answer.class_list]
        return self._today.intersection(answer.labels + answer.absent)

    def added_since(self, answer: Entry) -> frozenset[str]:
        offered = self.offered(answer)
        return frozenset() if offered is self._today else self._today - offered

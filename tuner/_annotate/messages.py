"""What the page and the task queue tell each other. The fields are the keys of the JSON."""

from dataclasses import dataclass

from tuner._datasets.projects.classes import Group
from tuner._datasets.projects.journal import Entry


@dataclass(frozen=True)
class Task:
    """One image to label, with the classes in the order that the page offers them."""

    key: str
    name: str
    groups: list[Group]
    seconds: float
    """The time that the person has already spent on the image, in an earlier answer."""
    sha256: str
    class_list: str
    """The answer sends this and `sha256` back, since both may change before it arrives."""
    earlier: list[Entry]
    """The answers that are being edited, or the one that was undone."""
    added: list[str]
    """The classes that are newer than all of `earlier`."""
    question: str | None
    """This field and those below are those of the `Item`."""
    score: float | None
    present: tuple[str, ...]
    absent: tuple[str, ...]
    suggested: tuple[str, ...]


@dataclass(frozen=True)
class Turn:
    """What one person's page shows next: an image, if any is left, and the progress so far."""

    task: Task | None
    next_key: str | None
    """The key of the image for the page to preload."""
    next_sha256: str | None
    """Its hash, by which the page knows later whether what it has preloaded is still that file."""
    answered: int
    total: int
    yours: int
    """How many images this person has answered."""
    skipped: int
    with_others: int
    """If there is no task: how many unanswered images are assigned to other people."""
    last: Entry | None
    """The answer or skip that undo would take back."""
    disagreements: int


@dataclass(frozen=True)
class Reply:
    """A person's answer to a task, or their skip of it."""

    id: str
    """Chosen by the page, so that a request that is sent twice counts once."""
    seconds: float
    labels: tuple[str, ...] = ()
    count: int | None = None
    unsure: bool = False
    """Whether a question about one class was answered with "don't know"."""
    replaces: tuple[str, ...] = ()
    """The ids of the answers that the person saw and corrects."""
    suggested: tuple[str, ...] = ()
    """The suggestion that the page showed, whether or not it was accepted."""
    sha256: str | None = None
    class_list: str | None = None


@dataclass(frozen=True)
class HistoryRow:
    """One image in the page's history."""

    key: str
    name: str
    question: str | None
    answers: list[Entry]
    """The answers that hold. There are none if the image was skipped."""
    disputed: bool
    added: list[str]

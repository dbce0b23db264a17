"""What the labelling page is to ask: a project's images, or the items of a review queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trainables.io.fingerprints import fingerprint
from tuner._datasets.projects.classes import Classes
from tuner._datasets.projects.content import match_files
from tuner._datasets.projects.journal import FILE, History, Subject
from tuner._datasets.projects.project import Project


@dataclass(frozen=True)
class Item:
    """An image to label, or one class of an image to check."""

    image: str
    """The name that the page shows and that the journal stores."""
    path: Path
    present: tuple[str, ...] = ()
    """With `absent`, the labels that a dataset has for the image now."""
    absent: tuple[str, ...] = ()
    question: str | None = None
    """The one class to ask about. Without it, the page asks about the whole image."""
    score: float | None = None
    """A model's probability of `question`, from 0 to 1."""
    suggested: tuple[str, ...] = ()

    @property
    def subject(self) -> Subject:
        return Subject(self.image, self.question)


@dataclass(frozen=True)
class Worklist:
    """The items in the order in which to offer them, and the answers that there are so far."""

    name: str
    mode: str
    classes: Classes
    items: Sequence[Item]
    folder: Path
    """The folder of the journal."""
    history: History
    warnings: Sequence[str] = ()

    @property
    def journal(self) -> Path:
        return self.folder / FILE

    def key_of(self, item: Item) -> str:
        """Return a hash that identifies the item in URLs and requests, which so contain no path."""
        return fingerprint(self.name, str(item.path), *item.subject)


def project_worklist(project: Project, mode: str) -> Worklist:
    """List the project's images. Those with no answer in any mode come first."""
    matched = match_files(project)
    known = {answer.image for answer in matched.history.final_answers()}
    # Sorting by hash shuffles the images, so that a half-labelled project is a random sample.
    order = sorted(project.images, key=lambda name: (name in known, fingerprint(name)))
    items = [Item(name, project.image_folder / name) for name in order]
    warnings = list(matched.warnings())
    return Worklist(
        project.name, mode, project.classes, items, project.folder, matched.history, warnings
    )

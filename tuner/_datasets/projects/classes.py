"""A labelling project's classes, and the modes that decide what a person is asked about an image.

All modes but `count` are from the annotation-cost paper, section 3.1.
"""

import hashlib
import random
from dataclasses import dataclass
from functools import cached_property

MODES = {
    "lpa-1": "the most prominent class",
    "lpa-2": "the most prominent class of the first super-class present, in a random order",
    "lpa-3": "the first class present of the first super-class present, both in a random order",
    "ipa": "every class present",
    "count": "the most prominent class, and how many classes are present",
}
MODES_WITH_SUPER_CLASSES = ("lpa-2", "lpa-3")


@dataclass(frozen=True)
class Group:
    """A super-class and its classes, as the labelling page shows them."""

    name: str | None
    """None if the project has no super-classes. All classes are then in this one group."""
    classes: list[str]


@dataclass(frozen=True)
class Classes:
    """The classes that a project's images can be labelled with."""

    names: tuple[str, ...]
    super_classes: tuple[str, ...] | None = None
    """The super-class of each class, in the order of `names`."""

    @cached_property
    def identity(self) -> str:
        """A hash of the names, whatever their order and grouping."""
        text = "\n".join(sorted(self.names))
        return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]

    def offered(self, mode: str, seed: str) -> list[Group]:
        """Return the groups in the order in which to show them. Some modes shuffle that order."""
        groups: dict[str | None, Group] = {}
        for column, name in enumerate(self.names):
            parent = self.super_classes[column] if self.super_classes else None
            groups.setdefault(parent, Group(parent, [])).classes.append(name)
        offered = list(groups.values())
        generator = random.Random(seed)
        if mode in MODES_WITH_SUPER_CLASSES:
            generator.shuffle(offered)
        if mode == "lpa-3":
            for group in offered:
                generator.shuffle(group.classes)
        return offered

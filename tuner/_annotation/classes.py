"""A project's classes, and the order in which a mode offers them."""

import random
from dataclasses import dataclass

from tuner._annotation.modes import NEED_SUPER_CLASSES


@dataclass(frozen=True)
class Group:
    name: str | None
    """None for the one group of a list without super-classes."""
    classes: list[str]


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    super_classes: tuple[str, ...] | None = None
    """One for each class."""

    def offered(self, mode: str, seed: str) -> list[Group]:
        groups: dict[str | None, Group] = {}
        for column, name in enumerate(self.names):
            parent = self.super_classes[column] if self.super_classes else None
            groups.setdefault(parent, Group(parent, [])).classes.append(name)
        offered, generator = list(groups.values()), random.Random(seed)
        if mode in NEED_SUPER_CLASSES:
            generator.shuffle(offered)
        if mode == "lpa-3":
            for group in offered:
                generator.shuffle(group.classes)
        return offered

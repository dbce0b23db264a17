"""The head, backbone, augmentation and optimizer that a plug-in's method may bring.

Each is a class or a function that builds a plain torch object. It is called with:

- `head(features, classes)`, for a module from features to logits;
- `backbone()`, for a module from normalised images to a feature map or a feature vector;
- `augmentation()`, for a function of one uint8 image `[3, H, W]`;
- `optimizer(groups)`, for an object with torch's `param_groups`, `state` and `step()`.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from search_spaces.settings import Setting, Value
from trainables.io.fingerprints import fingerprint

PLUGIN_PREFIX = "plugin:"
"""Marks the name of a plug-in's part, as in the setting `backbone` and in tables."""


@dataclass(frozen=True, eq=False)
class Part:
    """What builds one part, and the settings that it takes as keyword arguments."""

    build: Callable[..., Any]
    settings: tuple[Setting, ...] = ()
    version: str = ""
    """A hash of its code."""
    values: Mapping[str, Value] = field(default_factory=dict)
    """One trial's values of `settings`."""

    @property
    def name(self) -> str:
        """The name of the class or function, also of one in a `functools.partial`."""
        return str(getattr(getattr(self.build, "func", self.build), "__name__", "part"))

    @property
    def identity(self) -> str:
        return fingerprint(self.version, self.values)

    def with_values(self, settings: Mapping[str, Value]) -> Self:
        return replace(self, values={each.name: settings[each.name] for each in self.settings})

    def keywords(self, **offered: Value) -> dict[str, Value]:
        """Return its values, and those of `offered` that its signature names."""
        accepted = inspect.signature(self.build).parameters
        return {**{name: offered[name] for name in offered if name in accepted}, **self.values}

    def __call__(self, *arguments: object, **offered: Value) -> Any:
        return self.build(*arguments, **self.keywords(**offered))


@dataclass(frozen=True)
class Parts:
    """A method's own parts. Where one is None, the settings choose a built-in one."""

    head: Part | None = None
    backbone: Part | None = None
    augmentation: Part | None = None
    optimizer: Part | None = None

    def __iter__(self) -> Iterator[tuple[str, Part]]:
        """Yield the kind and the part of each that is present."""
        return ((kind, part) for kind, part in vars(self).items() if part)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    @property
    def settings(self) -> tuple[Setting, ...]:
        return tuple({each.name: each for _, part in self for each in part.settings}.values())

    @property
    def can_be_packed(self) -> bool:
        """A plug-in's head has no axis of trials, and its optimizer could mix the trials."""
        return not (self.head or self.optimizer)

    @property
    def identity(self) -> str:
        """A hash for `Recipe.parts`. A backbone is left out, because `Recipe.backbone` names it."""
        identities = {kind: part.identity for kind, part in self if kind != "backbone"}
        return fingerprint(identities) if identities else ""

    def with_values(self, settings: Mapping[str, Value]) -> Self:
        """Return the parts of the trial that has these settings."""
        return replace(self, **{kind: part.with_values(settings) for kind, part in self})

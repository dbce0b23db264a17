"""The settings and input files that determine how a trial trains. This module needs no torch."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from search_spaces.settings import FIRST_RELEASE_HEAD_INIT, Value
from trainables.data import stores
from trainables.methods.interface import Loss
from trainables.methods.parts import Parts
from trainables.models.backbones import BACKBONES, Backbone

LOOP_VERSION = 1
"""Part of every segment's key. Raise it when the loop's arithmetic or randomness changes."""
_RELEASED_CACHES = 1
"""The version of the caches that released keys stand for, although they do not hash it."""

OPTIONAL: dict[str, Value] = {
    "weight_decay": 0,
    "schedule": "constant",
    "augmentation": "flip",
    "ema": 0,
    "epoch_size": "labelled",
    "head": "linear",
    "head_init": FIRST_RELEASE_HEAD_INIT,
}
"""The optional fields of a recipe, each with the value that switches it off.

A field with this value is left out of the key, so changing a value here would reuse wrong results.
"""


@dataclass(frozen=True)
class Recipe:
    """Everything that determines training apart from the loss. It is hashed into segment keys."""

    data: str
    """The fingerprint of the images, and of the labels that training may see."""
    backbone: str
    weights: str
    source: str
    """What the model reads: `raw` or `jpeg` pixels, or frozen `features`."""
    resolution: int
    precision: str
    lr: float
    batch_size: int
    seed: int
    weight_decay: float = 0
    schedule: str = "constant"
    augmentation: str = "flip"
    ema: float | str = 0
    epoch_size: str = "labelled"
    head: str = "linear"
    head_init: str = FIRST_RELEASE_HEAD_INIT
    texts: str = ""
    """The fingerprint of the class names that initialise the head, or empty if none do."""
    parts: str = ""
    """The fingerprint of a plug-in's head, augmentation and optimizer, or empty if it has none."""

    @property
    def frozen(self) -> bool:
        """Whether only a head is trained, on cached features."""
        return self.source == "features"

    def identity(self) -> dict[str, Value]:
        """Return the fields to hash, without those that are off, so a new one changes no key."""
        values = {**asdict(self), "caches": stores.VERSION}
        off = {**OPTIONAL, "texts": "", "parts": "", "caches": _RELEASED_CACHES}
        return {key: value for key, value in values.items() if off.get(key) != value}


@dataclass(frozen=True)
class Inputs:
    """The paths of the cached files that a trial reads."""

    stores: Mapping[str, Path]
    """The images or features of each split."""
    supervision: Path
    """The labels, as a saved `Supervision`."""
    weights: Path | None
    """The backbone's initial weights, if the trial loads any."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """Each file's size in bytes, by file name. It is empty until the files are built."""
    class_names: Mapping[str, Path] = field(default_factory=dict)
    """Files made from the class names: `embeddings` for a new head, and `cosines` for a loss."""
    modified: Mapping[str, int] = field(default_factory=dict)
    """The modification time that each cache had when the driver found it intact, by file name."""
    checked_at: int = 0
    """When the command began to check its caches. A node checks its copies once for each."""
    new_test_set: str = ""
    """The dataset's fingerprint, if the trial's keys were made with another test split."""

    @property
    def paths(self) -> list[Path]:
        weights = [self.weights] if self.weights else []
        return [*self.stores.values(), self.supervision, *weights, *self.class_names.values()]

    @property
    def family(self) -> str:
        """A name for the train images and their encoding, shared by all seeds and labels."""
        return self.stores["train"].name

    def moved(self, place: Callable[[Path], Path]) -> Self:
        """Return a copy in which each path is replaced by `place(path)`."""
        return replace(
            self,
            stores={split: place(path) for split, path in self.stores.items()},
            supervision=place(self.supervision),
            weights=place(self.weights) if self.weights else None,
            class_names={name: place(path) for name, path in self.class_names.items()},
        )


@dataclass(frozen=True)
class Setup:
    """What a worker needs to train one phase. All the trials in a pack share it."""

    recipe: Recipe
    inputs: Inputs
    loss: type[Loss]
    assumed: Mapping[str, Value]
    """The user's settings about label counts, and the numbers of epochs if the loss reads them."""
    cycle: range | None = None
    """The epochs that the one-cycle schedule spans, or None for a constant learning rate."""
    described: Backbone | None = None
    """The backbone's description. If None, the recipe names a built-in backbone."""
    parts: Parts = field(default_factory=Parts)
    """A plug-in's parts, with the trial's values of their settings."""

    @property
    def runs_a_plugin(self) -> bool:
        return bool(self.loss.plugin or self.parts)

    @property
    def backbone(self) -> Backbone:
        return self.described or BACKBONES[self.recipe.backbone]

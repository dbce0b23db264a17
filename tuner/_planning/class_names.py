"""What a trial takes from the class names, named by all that determines it."""

from dataclasses import dataclass
from functools import cached_property

from trainables.data.feature_cache import Extraction
from trainables.fingerprints import fingerprint
from trainables.models.backbones import Backbone
from trainables.models.class_names import VERSION
from trainables.models.weights import Weights


@dataclass(frozen=True, eq=False)
class ClassTexts:
    """The classes' names or descriptions, and the image–text model that embeds them."""

    model: str
    """As the setting names it."""
    kind: Backbone
    weights: Weights
    texts: tuple[tuple[str, ...], ...]

    @cached_property
    def identity(self) -> str:
        return fingerprint(VERSION, self.kind.identity, self.weights.fingerprint, self.texts)

    @property
    def file_name(self) -> str:
        return f"texts-{self.identity}.npz"


@dataclass(frozen=True, eq=False)
class Teacher:
    """An image–text model that compares each train image with each class."""

    texts: ClassTexts
    views: tuple[Extraction, ...]
    """Of the whole image, and then of its tiles if there are any."""
    images: str
    """The fingerprint of the train images."""

    @cached_property
    def identity(self) -> str:
        return fingerprint(self.texts.identity, [v.store_name(self.images) for v in self.views])

    @property
    def file_name(self) -> str:
        return f"cosines-{self.identity}.npy"

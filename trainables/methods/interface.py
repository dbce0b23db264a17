"""What a method gives the training loop, and what it gets.

Shapes: T trials in a pack, N train images, B images in a batch, C classes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from search_spaces.settings import WARMUP_EPOCHS, Setting, Value
from search_spaces.stages import Scope, SearchSpace, no_parameters

if TYPE_CHECKING:
    from torch import Tensor

CARDINALITY_KNOWLEDGE = ("k_mean", "k_max", "distribution", "counts")
SCHEDULE_KNOWLEDGE = ("epochs", "warmup_epochs")
COSINES = "cosines"
"""Knowledge `[N, V, C]` from an image–text model: each train image's views against each class."""


@dataclass(frozen=True)
class Batch:
    rows: Tensor
    """`[B]`: positions in the train set, for indexing state."""
    positive: Tensor
    """bool `[B, C]`, as are the other two. Each entry is exactly one of the three."""
    negative: Tensor
    unknown: Tensor
    epoch: int
    """Counts from 1, warm-up included."""
    strong_logits: Tensor | None = None
    """`[T, B, C]`, of a strongly augmented view, for a loss that asks for it."""

    @classmethod
    def of(cls, rows: Tensor, labels: Tensor, epoch: int, strong: Tensor | None = None) -> Batch:
        """`labels` are the whole train set's, as in Context."""
        own = labels[rows]
        return cls(rows, own == 1, own == -1, own == 0, epoch, strong)


@dataclass(frozen=True)
class Context:
    """All that a loss may know. It holds only the names that the loss declares."""

    parameters: Mapping[str, Tensor]
    """Each `[T]`."""
    knowledge: Mapping[str, Tensor]
    labels: Tensor
    """int8 `[N, C]`: 1 is an observed positive, 0 unknown and -1 a known negative."""
    trials: int
    seed: int = 0


Predictions = Callable[[], Iterator[tuple["Tensor", Batch]]]
"""One pass over the train set in row order, in eval mode and unaugmented: `[T, B, C]` logits."""


class Loss(ABC):
    """One phase of training. Its segments' keys hold the first four attributes and their values."""

    name: ClassVar[str]
    version: ClassVar[int | str] = 1
    """Raise it whenever the arithmetic changes. A plug-in's is the hash of its source."""
    parameters: ClassVar[Sequence[Setting]] = ()
    knows: ClassVar[Sequence[str]] = ()
    """Any of `k_mean`, `k_max`, `distribution` (P(0), P(1), …), `counts` (`[N]`), `epochs` and,
    after a warm-up, `warmup_epochs`."""
    forkable: ClassVar[bool] = False
    """Other methods warm up with this loss, so each of its epochs keeps a checkpoint."""
    strong_view: ClassVar[bool] = False
    """Each batch also carries `strong_logits`."""
    boost_parameter: ClassVar[str | None] = None
    """The parameter that multiplies the positive part of each class map before pooling."""
    plugin: ClassVar[Path | None] = None
    """The file that a user's loss came from."""
    state_rate: ClassVar[float] = 1
    """The learning rate of state that requires a gradient, as a multiple of the model's."""
    state_bytes: ClassVar[int] = 0
    """Of state for each image and class, Adam's moments included. It sizes packs and the disk."""
    head_solver: ClassVar[Literal["adam", "lbfgs", "none"]] = "adam"
    """Any but `adam` fits a head on frozen features in one epoch, with no rate, batch or seed."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.state: dict[str, Tensor] = {}
        """Tensors `[T, …]` that outlive an epoch. Create them here and change them in place."""

    @classmethod
    def boost(cls, parameters: Mapping[str, Value]) -> float:
        return float(parameters[cls.boost_parameter]) if cls.boost_parameter else 1.0

    @classmethod
    def numbers(cls, members: Sequence[Mapping[str, Value]]) -> dict[str, list[Value]]:
        """What `Context.parameters` is made from."""
        return {
            each.name: [0.0 if m[each.name] == each.word else m[each.name] for m in members]
            for each in cls.parameters
        }

    def parameter(self, name: str) -> Tensor:
        """Each trial's value, as `[T, 1, 1]`, which multiplies `[T, B, C]`."""
        return self.context.parameters[name][:, None, None]

    def training_rows(self) -> Tensor | None:
        """bool `[N]`: the images that an epoch shows, if not all."""
        return None

    def before_epoch(self, predictions: Predictions) -> None:  # noqa: B027
        """Look at the model as the previous epoch left it."""

    @abstractmethod
    def compute(self, logits: Tensor, batch: Batch) -> Tensor:
        """`[T, B, C]` -> `[T]`."""

    def penalty(self, weights: Tensor) -> Tensor | float:
        """What `lbfgs` adds to the mean loss, from the weights' change `[T, C, D]`: `[T]`."""
        return 0

    def summarise(self, predictions: Predictions) -> dict[str, Tensor]:
        """Arrays `[T, …]` to store with a winner's scores."""
        return {}

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        return self.compute(logits.float() if logits.element_size() < 4 else logits, batch)


@dataclass(frozen=True)
class Method:
    name: str
    summary: str
    loss: type[Loss]
    space: Callable[[Scope], SearchSpace] = no_parameters
    warmup: Method | None = None
    """Trains epochs 1 to `warmup_epochs`. Weights, Adam's moments and state carry over."""
    length: int = 1
    """Its epochs, as a multiple of the preset's."""
    labels: str = "random"
    """What it sees of fully labelled data, unless the user says otherwise."""
    annotation_recipe: bool = False
    """It trains as the annotation-cost paper does."""
    settings: Mapping[str, Value] = field(default_factory=dict, hash=False)
    """Its own defaults, which replace the preset's."""
    reads_tiles: bool = False
    """Its teacher scores crops of each image too."""

    @property
    def losses(self) -> tuple[type[Loss], ...]:
        return (self.warmup.loss, self.loss) if self.warmup else (self.loss,)

    @property
    def parameters(self) -> tuple[Setting, ...]:
        before = (*self.warmup.parameters, WARMUP_EPOCHS) if self.warmup else ()
        return tuple({each.name: each for each in (*before, *self.loss.parameters)}.values())

    @property
    def knows(self) -> set[str]:
        return {name for loss in self.losses for name in loss.knows}

    @property
    def has_epochs(self) -> bool:
        """False where a solver fits the head at once."""
        return self.loss.head_solver == "adam"

    @property
    def why_it_needs_images(self) -> str | None:
        if any(loss.boost_parameter for loss in self.losses):
            return "it boosts the spatial map before pooling"
        if any(loss.strong_view for loss in self.losses):
            return "it compares two augmented views of each image"
        return None

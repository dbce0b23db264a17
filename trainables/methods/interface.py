"""The interface between a method and the training loop: `Loss`, `Batch`, `Context` and `Method`.

In shapes, T is the number of trials in a pack, N of train images, B of images in a batch and C of
classes. A loss computes all T trials at once, and must never mix them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from search_spaces.settings import WARMUP_EPOCHS, Setting, Value
from search_spaces.stages import Scope, SearchSpace, no_parameters
from trainables.methods.parts import Parts

if TYPE_CHECKING:
    from torch import Tensor

CARDINALITY_KNOWLEDGE = ("k_mean", "k_max", "distribution", "counts")
"""The entries of `Loss.knows` that describe how many labels the images have."""
SCHEDULE_KNOWLEDGE = ("epochs", "warmup_epochs")
"""The entries of `Loss.knows` that give the length of training."""
COSINES = "cosines"
"""The entry of `Loss.knows` for an image–text model's cosine similarities, `[N, V, C]`.

They compare V views of each train image, the whole image first, with each class name.
"""


@dataclass(frozen=True)
class Batch:
    """The labels of one batch of train images, and what else the loss has asked for."""

    rows: Tensor
    """`[B]`: positions in the train set, for indexing state."""
    positive: Tensor
    """bool `[B, C]`, like `negative` and `unknown`. Each entry is true in exactly one of them."""
    negative: Tensor
    unknown: Tensor
    epoch: int
    """Counts from 1, warm-up included."""
    strong_logits: Tensor | None = None
    """`[T, B, C]`: the logits of a strongly augmented view, if the loss sets `strong_view`."""
    features: Tensor | None = None
    """fp32 `[B, D]`: what the head reads, if the loss sets `reads_features`. Tokens are averaged.

    It has no axis of trials, because the trials of a pack share their frozen features.
    """
    strong_features: Tensor | None = None
    """The same for the strongly augmented view, if the loss sets both options."""

    @classmethod
    def of(
        cls,
        rows: Tensor,
        labels: Tensor,
        epoch: int,
        strong: Tensor | None = None,
        features: Tensor | None = None,
        strong_features: Tensor | None = None,
    ) -> Batch:
        """Make the batch for these rows of `labels`, which is `Context.labels`."""
        own = labels[rows]
        return cls(rows, own == 1, own == -1, own == 0, epoch, strong, features, strong_features)


@dataclass(frozen=True)
class Context:
    """What a loss is built from. It holds only the parameters and knowledge that it declares."""

    parameters: Mapping[str, Tensor]
    """The trials' values of each number or bool in `Loss.parameters`, as `[T]`."""
    knowledge: Mapping[str, Tensor]
    """The value of each entry of `Loss.knows`."""
    labels: Tensor
    """int8 `[N, C]`: 1 is an observed positive, 0 unknown and -1 a known negative."""
    trials: int
    seed: int = 0
    options: Mapping[str, Value] = field(default_factory=dict)
    """The value of each bool or choice in `Loss.parameters`, which the trials of a pack share."""
    feature_width: int = 0
    """The width D of `Batch.features`."""


Predictions = Callable[[], Iterator[tuple["Tensor", Batch]]]
"""Calling it runs the model over the train set, and yields `[T, B, C]` logits with their batch.

The images come in row order and without augmentation, and the model is in eval mode.
"""


class Loss(ABC):
    """The loss of one phase of training. A subclass defines `compute`.

    A segment's key hashes `name`, `version`, and the values of `parameters` and `knows`. It does
    not hash the source of a built-in loss.
    """

    name: ClassVar[str]
    version: ClassVar[int | str] = 1
    """Raise it whenever the arithmetic changes. A plug-in's is a hash of its code and files."""
    parameters: ClassVar[Sequence[Setting]] = ()
    """Its hyperparameters. Read one with `self.parameter(name)` or `self.option(name)`."""
    knows: ClassVar[Sequence[str]] = ()
    """What it is told beyond the labels, in `self.context.knowledge`.

    `k_mean`, `k_max` and `distribution` (P(0), P(1), …) describe the number of labels an image has,
    and `counts` (`[N]`) gives it for each image. `epochs` and, after a warm-up, `warmup_epochs`
    give the length of training.
    """
    forkable: ClassVar[bool] = False
    """Whether other methods warm up with this loss. If so, every epoch keeps its checkpoint."""
    strong_view: ClassVar[bool] = False
    """Whether each batch must also carry `strong_logits`."""
    reads_features: ClassVar[bool] = False
    """Whether each batch must also carry `features`."""
    based_on: ClassVar[str | None] = None
    """The built-in method whose loss a user's loss inherits from."""
    boost_parameter: ClassVar[str | None] = None
    """The parameter that multiplies the positive part of each class map before pooling."""
    plugin: ClassVar[Path | None] = None
    """The file that a user's loss came from."""
    plugin_sources: ClassVar[Mapping[str, str]] = {}
    """The code of a user's loss, by file, so that an error can name a line on any machine."""
    state_rate: ClassVar[float] = 1
    """The learning rate of state that requires a gradient, as a multiple of the model's."""
    state_bytes: ClassVar[int] = 0
    """Bytes of `state` and its Adam moments per image and class, for memory and disk estimates."""
    head_solver: ClassVar[Literal["adam", "lbfgs", "none"]] = "adam"
    """How the head is fitted. `lbfgs` runs to convergence, and `none` keeps the initial head.

    Both need frozen features, count as one epoch, and ignore `lr`, `batch_size` and the seed.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.state: dict[str, Tensor] = {}
        """Tensors `[T, …]` that outlive an epoch. Create them here and change them in place."""

    @classmethod
    def boost(cls, parameters: Mapping[str, Value]) -> float:
        """Return a trial's value of `boost_parameter`, or 1 if the loss has none."""
        return float(parameters[cls.boost_parameter]) if cls.boost_parameter else 1.0

    @classmethod
    def numbers(cls, members: Sequence[Mapping[str, Value]]) -> dict[str, list[Value]]:
        """Return each parameter's values for these trials. A word, such as `k_max`, becomes 0."""
        return {
            each.name: [0.0 if m[each.name] == each.word else m[each.name] for m in members]
            for each in cls.parameters
            if each.kind is not str
        }

    @classmethod
    def option_values(cls, parameters: Mapping[str, Value]) -> dict[str, Value]:
        """Return a trial's values of the parameters that are bools or choices."""
        return {each.name: parameters[each.name] for each in cls.parameters if each.options}

    def parameter(self, name: str) -> Tensor:
        """Return each trial's value as `[T, 1, 1]`, which broadcasts against `[T, B, C]`."""
        if isinstance(self.context.options.get(name), str):
            raise TypeError(f"{name} is a choice, so read it with self.option({name!r}).")
        return self.context.parameters[name][:, None, None]

    def option(self, name: str) -> Value:
        """Return a bool or a choice as a plain value. It is the same for all the trials."""
        return self.context.options[name]

    def training_rows(self) -> Tensor | None:
        """Return a bool `[N]` mask of the images to train on, or None for all of them."""
        return None

    def before_epoch(self, predictions: Predictions) -> None:  # noqa: B027
        """Called before each epoch. Override it to update `state` from the model's predictions."""

    @abstractmethod
    def compute(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return each trial's loss on a batch: `[T, B, C]` -> `[T]`."""

    def penalty(self, weights: Tensor) -> Tensor | float:
        """Return the term that `lbfgs` adds, from the change in weights: `[T, C, D]` -> `[T]`."""
        return 0

    def summarise(self, predictions: Predictions) -> dict[str, Tensor]:
        """Return any extra arrays `[T, …]` to store with a winner's scores."""
        return {}

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        is_half_precision = logits.element_size() < 4
        return self.compute(logits.float() if is_half_precision else logits, batch)


@dataclass(frozen=True, eq=False)
class PluginCode:
    """The code that declares a user's method."""

    path: Path
    sources: Mapping[str, str]
    """The source of each of its files, by path."""
    version_without_grids: str
    """A hash of the code and its files, which an edit to a grid or a summary leaves the same."""


@dataclass(frozen=True)
class Method:
    """What a user names in a command: a loss, its search space and an optional warm-up."""

    name: str
    summary: str
    """The line that `tuner list` shows."""
    loss: type[Loss]
    space: Callable[[Scope], SearchSpace] = no_parameters
    """Builds the stages and grids that a sweep searches."""
    warmup: Method | None = None
    """The method that trains the first `warmup_epochs`. Weights, moments and state carry over."""
    length: int = 1
    """Its number of epochs, as a multiple of the preset's."""
    labels: str = "random"
    """Its default for the setting `labels`, which hides some labels of a fully labelled dataset."""
    annotation_recipe: bool = False
    """Whether it uses the annotation-cost paper's optimizer, schedule and augmentation."""
    settings: Mapping[str, Value] = field(default_factory=dict, hash=False)
    """Its own defaults, which replace the preset's."""
    reads_tiles: bool = False
    """Whether its image–text teacher also scores tiles (crops) of each image."""
    parts: Parts = field(default_factory=Parts)
    """Its own head, backbone, augmentation and optimizer. Its warm-up has the same."""
    plugin: PluginCode | None = None

    @property
    def plugin_version(self) -> str | None:
        """The hash by which records tell two versions of a plug-in apart."""
        if not self.plugin:
            return None
        return str(self.loss.version if self.loss.plugin else self.plugin.version_without_grids)

    @property
    def losses(self) -> tuple[type[Loss], ...]:
        """The loss of each phase, in order."""
        return (self.warmup.loss, self.loss) if self.warmup else (self.loss,)

    @property
    def parameters(self) -> tuple[Setting, ...]:
        """The parameters of all its phases and parts, each name once."""
        before = (*self.warmup.parameters, WARMUP_EPOCHS) if self.warmup else ()
        own = (*self.loss.parameters, *self.parts.settings)
        return tuple({each.name: each for each in (*before, *own)}.values())

    @property
    def knows(self) -> set[str]:
        return {name for loss in self.losses for name in loss.knows}

    @property
    def has_epochs(self) -> bool:
        """Whether Adam trains it epoch by epoch. See `Loss.head_solver`."""
        return self.loss.head_solver == "adam"

    @property
    def why_it_needs_images(self) -> str | None:
        """The reason why it cannot run on frozen features, or None if it can."""
        if any(loss.boost_parameter for loss in self.losses):
            return "it boosts the spatial map before pooling"
        if any(loss.strong_view for loss in self.losses):
            return "it compares two augmented views of each image"
        if self.parts.augmentation:
            return "it augments the images"
        return None

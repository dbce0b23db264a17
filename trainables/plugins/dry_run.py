"""Runs a plug-in's loss for a few steps of each epoch on random logits, and records the effects."""

import json
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from search_spaces.settings import Value
from trainables.methods.interface import Batch, Context, Loss, Predictions
from trainables.models.seeding import seeding
from trainables.plugins.adapters import PluginAdapter
from trainables.plugins.encoding import Saved
from trainables.plugins.file_reads import reporting_reads
from trainables.plugins.refusals import RefusedPluginError, refuse_read
from trainables.plugins.values import STATE, Slot, Values, Variable, Watch

_BATCH_SIZES = (3, 5, 4)
"""The steps of an epoch. The sizes differ, to show which tensors have the size of a batch."""
_PREDICTION_BATCH_SIZE = 1024
_LEARNING_RATE = 0.01


@dataclass(frozen=True)
class Script:
    """What a dry run gives to the loss."""

    parameters: Sequence[Mapping[str, Value]]
    """The parameters of the trials that may take part."""
    labels: np.ndarray
    knowledge: Mapping[str, np.ndarray]
    epochs: Sequence[int]
    seed: int = 0
    is_one_step: bool = False
    """Whether to call `compute` once, and nothing else."""
    on_batch: Callable[[], None] = field(default=lambda: None)
    """Called for each batch of logits, which shows that the loss has not hung."""
    feature_width: int = 1

    def context(self, loss: type[Loss], trials: Sequence[int]) -> Context:
        """Return the context for a pack of these trials. The loss gets copies of the arrays."""
        members = [self.parameters[trial] for trial in trials]
        numbers = loss.numbers(members)
        return Context(
            {name: torch.tensor(values) for name, values in numbers.items()},
            {name: torch.tensor(array) for name, array in self.knowledge.items()},
            torch.tensor(self.labels),
            len(trials),
            self.seed,
            loss.option_values(members[0]),
            self.feature_width,
        )

    def batch(self, loss: Loss, rows: Tensor, epoch: int, strong: Tensor | None = None) -> Batch:
        """Return these rows' batch. It has `strong` and random features if the loss reads them."""
        batch = Batch.of(rows, loss.context.labels, epoch, strong if loss.strong_view else None)
        if not loss.reads_features:
            return batch
        generator = np.random.default_rng([self.seed, epoch, int(rows[0])])
        views = generator.standard_normal((2, len(rows), self.feature_width), np.float32)
        features, of_strong = map(torch.from_numpy, views)
        has_strong_view = batch.strong_logits is not None
        return replace(
            batch, features=features, strong_features=of_strong if has_strong_view else None
        )

    def logits(self, trials: Sequence[int], images: int, *position: int) -> Tensor:
        """Return `[T, images, C]` logits that depend on the trial and on the step's `position`."""
        self.on_batch()
        parts = []
        for trial in trials:
            generator = np.random.default_rng([self.seed, trial, *position])
            noise = generator.standard_normal((images, self.labels.shape[1]), np.float32)
            parts.append(torch.from_numpy(noise) * (1 + trial) + float(generator.uniform(-2, 1)))
        return torch.stack(parts)

    def predictions(self, loss: Loss, trials: Sequence[int], position: int) -> Predictions:
        """Return logits for the whole train set, before the epoch `epochs[position]`."""

        def read() -> Iterator[tuple[Tensor, Batch]]:
            for rows in torch.arange(len(self.labels)).split(_PREDICTION_BATCH_SIZE):
                logits = self.logits(trials, len(rows), position, int(rows[0]), 1)
                yield logits, self.batch(loss, rows, self.epochs[position])

        return read


@dataclass
class Observations:
    """What happened in a dry run."""

    outputs: list[Tensor] = field(default_factory=list)
    """The first trial's loss and gradient at each step."""
    initial: Values | None = None
    """The values of the first copy of the loss, if it could be built."""
    changed: dict[str, Variable] = field(default_factory=dict)
    """The variable of each path that changed."""
    savable: dict[str, Saved] = field(default_factory=dict)
    """The last value of each changed path that a checkpoint could hold."""
    unsavable: set[Variable] = field(default_factory=set)
    late_parameters: list[Variable] = field(default_factory=list)
    """The variables that received a new parameter after `__init__`."""
    signatures: list[dict[str, object]] = field(default_factory=list)
    """The values at the end of each epoch."""
    uses_global_generators: bool = False
    """Whether it drew from the global generator of NumPy or Python, which the loop never seeds."""

    def has_outputs_of(self, other: "Observations") -> bool:
        if len(self.outputs) != len(other.outputs):
            return False
        return all(
            torch.allclose(mine, theirs, rtol=1e-4, atol=1e-7, equal_nan=True)
            for mine, theirs in zip(self.outputs, other.outputs, strict=True)
        )


def dry_run(
    loss: type[Loss], script: Script, trials: Sequence[int] = (0,), restarting: bool = False
) -> Observations:
    """Run the loss as a pack of these trials. With `restarting`, each epoch is a job of its own.

    An error in the loss only ends the dry run, because it may be due to the random logits.
    """
    runner = _DryRun(loss, script, trials)
    with (
        torch.random.fork_rng(devices=[]),
        seeding(torch.device("cpu"), script.seed) as reseed,
        reporting_reads(loss.plugin, refuse_read),
    ):
        reseed()
        before = _global_generators()
        try:
            runner.run(restarting)
        except RefusedPluginError:
            raise
        except (Exception, SystemExit):
            pass
        runner.observed.uses_global_generators = _global_generators() != before
    return runner.observed


def _global_generators() -> object:
    return random.getstate(), json.dumps(np.random.get_state(), default=np.ndarray.tolist)


class _DryRun:
    """Calls a loss as the training loop does."""

    def __init__(self, loss: type[Loss], script: Script, trials: Sequence[int]) -> None:
        self._class = loss
        self._script = script
        self._trials = trials
        self._loss: Loss
        self._shapes: dict[str, object] = {}
        self.observed = Observations()

    def run(self, restarting: bool) -> None:
        self._build()
        self.observed.initial = self._watch.initial if self._watch else None
        for position, epoch in enumerate(self._script.epochs):
            if position:
                saved = self._loss.state
                if restarting:
                    self._build()
                    self._restore(saved)
            torch.default_generator.manual_seed(self._script.seed + position)
            if self._script.is_one_step:
                self._step(position, epoch, 0)
                return
            self._loss.before_epoch(self._script.predictions(self._loss, self._trials, position))
            for step in range(len(_BATCH_SIZES)):
                self._step(position, epoch, step)
            if self._watch:
                self.observed.signatures.append(self._watch.signatures(Values(self._loss)))

    def _build(self) -> None:
        torch.default_generator.manual_seed(self._script.seed)
        context = self._script.context(self._class, self._trials)
        if issubclass(self._class, PluginAdapter):
            self._loss = self._class(context)
            self._watch = None
        else:
            self._loss = self._class.__new__(self._class)
            self._watch = self._initialise_and_watch(context)
        tensors = [each for each in self._loss.state.values() if isinstance(each, Tensor)]
        self._learned = [tensor for tensor in tensors if tensor.requires_grad]

    def _initialise_and_watch(self, context: Context) -> Watch:
        """Run the loss's `__init__`, and note the globals and class attributes that it changes."""
        Loss.__init__(self._loss, context)
        shared = Watch(self._loss, skip=lambda slot: not slot.variable.is_shared)
        self._class.__init__(self._loss, context)
        for path, slot in shared.changes(Values(self._loss)).items():
            self.observed.changed[path] = slot.variable
            self.observed.unsavable.add(slot.variable)
        tensors = {name: t for name, t in self._loss.state.items() if isinstance(t, Tensor)}
        layouts = {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}

        def is_saved_by_the_loop(slot: Slot) -> bool:
            value = slot.value
            if slot.parent != STATE or not isinstance(value, Tensor):
                return False
            return layouts.get(slot.key) == (value.shape, value.dtype)

        return Watch(self._loss, is_saved_by_the_loop)

    def _restore(self, saved: Mapping[str, Tensor]) -> None:
        for name, tensor in self._loss.state.items():
            if isinstance(tensor, Tensor) and name in saved and saved[name].shape == tensor.shape:
                tensor.detach().copy_(saved[name].detach())

    def _step(self, position: int, epoch: int, step: int) -> None:
        # Steps overlap, so that state that is kept for each image is read again.
        rows = torch.arange(len(self._script.labels)).roll(-step)[: _BATCH_SIZES[step]]
        inputs = self._script.logits(self._trials, len(rows), position, step, 2).requires_grad_()
        logits = inputs.clone()
        batch = self._script.batch(self._loss, rows, epoch, strong=logits.flip(2))
        try:
            value = self._loss(logits, batch)
            value.sum().backward()
        finally:
            if self._watch:
                self._note_changes(self._watch)
        gradient = torch.zeros_like(inputs) if inputs.grad is None else inputs.grad
        self.observed.outputs.append(torch.cat([value.detach()[:1], gradient[0].flatten()]))
        for tensor in self._learned:
            if tensor.grad is not None:
                tensor.detach().sub_(_LEARNING_RATE * tensor.grad.sign())
                tensor.grad = None

    def _note_changes(self, watch: Watch) -> None:
        observed, now = self.observed, Values(self._loss)
        first = {id(slot.value) for slot in watch.initial.learned().values()}
        for path, slot in now.learned().items():
            is_parameter = isinstance(slot.value, nn.Parameter) or slot.parent == STATE
            is_new = id(slot.value) not in first
            if is_new and (is_parameter or path in watch.initial.learned()):
                observed.late_parameters.append(slot.variable)
        for path, slot in watch.changes(now).items():
            observed.changed[path] = slot.variable
            shape = getattr(slot.value, "shape", ())
            if watch.can_restore(path, now) and self._shapes.setdefault(path, shape) == shape:
                observed.savable[path] = Saved(path, slot.parent, None, False, slot.value)
            else:
                observed.unsavable.add(slot.variable)

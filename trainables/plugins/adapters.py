"""The two losses that stand between the training loop and a plug-in's own loss.

The loop saves and trains only `Loss.state`. `WatchedLoss` is for a plug-in that needs no more than
that, and `SeparatedLoss` for one that keeps state or parameters in other attributes.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from search_spaces.errors import UserError
from trainables.methods.interface import Batch, Context, Loss, Predictions
from trainables.models.seeding import seeding
from trainables.plugins.encoding import as_bytes, as_tensor
from trainables.plugins.file_reads import reporting_reads
from trainables.plugins.members import Member
from trainables.plugins.refusals import lost_state, refuse_read
from trainables.plugins.source import PluginSource
from trainables.plugins.values import STATE, Slot, Values, Watch

Result = TypeVar("Result")
_ATTRIBUTES = "plugin_attributes"
"""The entry of `state` with each trial's encoded attributes, which follow their length."""
_LENGTH_BYTES = 8


class PluginAdapter(Loss):
    """What both adapters share. `adapted` makes a subclass for each plug-in."""

    inner: ClassVar[type[Loss]]
    caches: ClassVar[frozenset[str]]
    """The labels of the variables that may change without being saved."""
    room: ClassVar[int]
    """The number of bytes that a checkpoint has for one trial's attributes."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._source = PluginSource(self.inner.plugin_sources)
        self._is_only_logged = functools.cache(self._source.is_only_logged)

    def _run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call the plug-in's code."""
        with reporting_reads(self.plugin, refuse_read):
            return function(*arguments)

    def _compute(self, loss: Loss, logits: Tensor, batch: Batch) -> Tensor:
        value = self._run(loss, logits, batch)
        shape = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
        if shape != [len(logits)]:
            raise UserError(
                "compute must give one loss for each trial, [T], but for logits "
                f"{list(logits.shape)} it gave {shape}. End with .mean(dim=(1, 2))."
            )
        return value

    def _is_harmless(self, slot: Slot) -> bool:
        return slot.variable.label in self.caches or self._is_only_logged(slot.variable.name)

    def _copy_options(self, loss: Loss) -> None:
        """Take over the options that the plug-in's `__init__` may have set on the instance."""
        for name in ("strong_view", "reads_features", "state_rate"):
            setattr(self, name, getattr(loss, name))


class WatchedLoss(PluginAdapter):
    """Runs one copy of the plug-in's loss for the whole pack.

    Before each checkpoint, it makes sure that nothing has changed that the checkpoint would lack.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._loss = self._run(self.inner, context)
        self._copy_options(self._loss)
        saved = set(self._loss.state)

        def skip(slot: Slot) -> bool:
            return (slot.parent == STATE and slot.key in saved) or self._is_harmless(slot)

        self._watch = Watch(self._loss, skip)
        self._has_trained = False

    @property
    def state(self) -> dict[str, Tensor]:  # type: ignore[override]
        if self._has_trained:
            for slot in self._watch.changes(Values(self._loss)).values():
                raise lost_state(slot.variable, self._source)
            self._has_trained = False
        return self._loss.state

    def compute(self, logits: Tensor, batch: Batch) -> Tensor:
        self._has_trained = True
        return self._compute(self._loss, logits, batch)

    def before_epoch(self, predictions: Predictions) -> None:
        self._run(self._loss.before_epoch, _outside_the_plugin(predictions))

    def training_rows(self) -> Tensor | None:
        return self._run(self._loss.training_rows)

    def penalty(self, weights: Tensor) -> Tensor | float:
        return self._run(self._loss.penalty, weights)

    def summarise(self, predictions: Predictions) -> dict[str, Tensor]:
        return self._run(self._loss.summarise, _outside_the_plugin(predictions))


class SeparatedLoss(PluginAdapter):
    """Runs a copy of the plug-in's loss for each trial, so that trials cannot share an attribute.

    Reading `state` writes the copies' attributes into it. The loop may then overwrite it from a
    checkpoint, so the copies read it back before they next run.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._device = context.labels.device
        self._members: list[Member] = []
        with seeding(self._device, context.seed) as reseed:
            for trial in range(context.trials):
                reseed()
                own = {name: t[trial : trial + 1].clone() for name, t in context.parameters.items()}
                loss = self._run(self.inner, replace(context, parameters=own, trials=1))
                self._members.append(Member(loss, trial, self._is_harmless, self._source))
        self._copy_options(self._members[0].loss)
        self._state: dict[str, Tensor] = {}
        tensors = [member.tensors() for member in self._members]
        shapes = [{name: tensor.shape for name, tensor in own.items()} for own in tensors]
        if any(each != shapes[0] for each in shapes):
            raise UserError(
                "its trainable tensors and its `state` must have the same shapes in every trial. "
                "Give them the largest size, and use a part of it."
            )
        for name in tensors[0]:
            stacked = torch.stack([own[name] for own in tensors])
            self._state[name] = stacked.requires_grad_(name in self._members[0].learned)
        self._state[_ATTRIBUTES] = torch.zeros(
            context.trials, _LENGTH_BYTES + self.room, dtype=torch.uint8
        )
        for member in self._members:
            member.send_gradients_to(self._state)
        self._state_is_current = True

    @property
    def state(self) -> dict[str, Tensor]:  # type: ignore[override]
        if not self._state_is_current:
            for member, row in zip(self._members, self._state[_ATTRIBUTES], strict=True):
                data = member.save(self._state, self.room)
                length = len(data).to_bytes(_LENGTH_BYTES, "little")
                row.copy_(as_tensor(length + data.ljust(self.room, b"\0")))
            self._state_is_current = True
        return self._state

    def compute(self, logits: Tensor, batch: Batch) -> Tensor:
        for tensor in self._state.values():
            # Adam then steps every trial's parameters, whichever other trials share its pack.
            if tensor.requires_grad and tensor.grad is None:
                tensor.grad = torch.zeros_like(tensor)

        def compute_one(loss: Loss, own: slice) -> Tensor:
            strong = None if batch.strong_logits is None else batch.strong_logits[own]
            return self._compute(loss, logits[own], replace(batch, strong_logits=strong))

        return torch.cat(self._for_each(compute_one))

    def before_epoch(self, predictions: Predictions) -> None:
        of_trial = _split_by_trial(predictions)
        self._for_each(lambda loss, own: self._run(loss.before_epoch, of_trial(own)))

    def training_rows(self) -> Tensor | None:
        # The loop asks before it seeds the epoch, so torch's generator cannot give the seed.
        masks = self._for_each(lambda loss, _: self._run(loss.training_rows), self.context.seed)
        lists = [None if mask is None else mask.tolist() for mask in masks]
        if any(each != lists[0] for each in lists):
            raise UserError("training_rows must give the same rows for all the trials of a pack.")
        return masks[0]

    def penalty(self, weights: Tensor) -> Tensor | float:
        (value,) = self._for_each(lambda loss, _: self._run(loss.penalty, weights))
        return value

    def summarise(self, predictions: Predictions) -> dict[str, Tensor]:
        of_trial = _split_by_trial(predictions)
        parts = self._for_each(lambda loss, own: self._run(loss.summarise, of_trial(own)))
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def _for_each(
        self, call: Callable[[Loss, slice], Result], seed: int | None = None
    ) -> list[Result]:
        """Call each trial's copy with the same random numbers, as if it trained alone."""
        if self._state_is_current:
            for member, row in zip(self._members, self._state[_ATTRIBUTES], strict=True):
                length = int.from_bytes(as_bytes(row[:_LENGTH_BYTES]), "little")
                member.load(self._state, as_bytes(row[_LENGTH_BYTES : _LENGTH_BYTES + length]))
            self._state_is_current = False
        results = []
        with seeding(self._device, seed) as reseed:
            for trial, member in enumerate(self._members):
                reseed()
                with member.using_parameters(self._state):
                    results.append(call(member.loss, slice(trial, trial + 1)))
        return results


def _outside_the_plugin(predictions: Predictions) -> Predictions:
    """Return the same predictions. The images that they read are not counted as the plug-in's."""

    def read() -> Iterator[tuple[Tensor, Batch]]:
        batches = predictions()
        while True:
            with reporting_reads(None, refuse_read):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    return read


def _split_by_trial(predictions: Predictions) -> Callable[[slice], Predictions]:
    """Return a function that gives one trial's predictions. The model runs at most once."""

    @functools.cache
    def batches() -> Sequence[tuple[Tensor, Batch]]:
        return list(_outside_the_plugin(predictions)())

    def of_trial(own: slice) -> Predictions:
        return lambda: ((logits[own].clone(), batch) for logits, batch in batches())

    return of_trial

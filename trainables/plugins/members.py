"""One trial's own copy of a plug-in's loss: its parameters, attributes and random numbers."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from trainables.methods.interface import Loss
from trainables.plugins.encoding import GENERATORS, Saved, decode, encode
from trainables.plugins.refusals import lost_state, untrained
from trainables.plugins.source import PluginSource
from trainables.plugins.values import STATE, Slot, Values, Watch


class Member:
    """The copy of a loss for trial number `trial` of a pack. It is built for one trial.

    Its parameters and the tensors of its `state` each have a row in a tensor of the pack's state.
    Its other attributes are encoded as bytes.
    """

    def __init__(
        self, loss: Loss, trial: int, is_harmless: Callable[[Slot], bool], source: PluginSource
    ) -> None:
        self.loss = loss
        self._trial = trial
        self._source = source
        self._device = loss.context.labels.device
        _move_parameters(loss, self._device)
        values = Values(loss)
        self.learned = own_parameters(values)
        """The tensors that the optimizer trains, by their names in the pack's state."""
        self._learned_paths = {
            p: s for p, s in values.learned().items() if not s.variable.is_shared
        }
        self._kept = {
            name: (tensor.shape, tensor.dtype)
            for name, tensor in loss.state.items()
            if isinstance(tensor, Tensor) and not tensor.requires_grad
        }

        def skip(slot: Slot) -> bool:
            if slot.variable.is_shared and trial > 0:
                return True  # The first trial watches these for the whole pack.
            is_learned = any(slot.value is tensor for tensor in self.learned.values())
            return is_learned or self._has_a_row(slot) or is_harmless(slot)

        self._watch = Watch(loss, skip)

    def tensors(self) -> dict[str, Tensor]:
        """Return views of the tensors that have a row in the pack's state, in the row's shape."""
        kept = {name: self.loss.state[name] for name in self._kept if self._fits_its_row(name)}
        return {name: _as_row(tensor) for name, tensor in (kept | self.learned).items()}

    def send_gradients_to(self, state: Mapping[str, Tensor]) -> None:
        for name, parameter in self.learned.items():
            parameter.register_hook(functools.partial(_add_gradient, state[name], self._trial))

    @contextmanager
    def using_parameters(self, state: Mapping[str, Tensor]) -> Iterator[None]:
        """Give the loss the optimizer's latest values, and keep its changes, such as a clamp."""
        for name, parameter in self.learned.items():
            _as_row(parameter).copy_(state[name].detach()[self._trial])
            parameter.grad = None
        yield
        for name, parameter in self.learned.items():
            state[name].detach()[self._trial].copy_(_as_row(parameter))

    def changed_attributes(self) -> list[Saved]:
        """Return what differs from a new loss, or raise an error if that cannot be saved."""
        now, first = Values(self.loss), self._watch.initial.slots
        for path, slot in self._learned_paths.items():
            if path not in now.slots or now.slots[path].value is not slot.value:
                reason = "the loss replaces it. Create it once, in __init__."
                raise untrained(
                    slot.variable, self._source.place_of_change(slot.variable.name), reason
                )
        changed = []
        for path, slot in self._watch.changes(now).items():
            if not self._watch.can_restore(path, now):
                raise lost_state(slot.variable, self._source)
            in_place = path in first and first[path].value is slot.value
            key = None if path in first else slot.key
            changed.append(Saved(path, slot.parent, key, in_place, slot.value))
        return changed

    def save(self, state: Mapping[str, Tensor], room: int) -> bytes:
        """Write the trial's rows of `state`, and return its other attributes in `room` bytes."""
        for name, tensor in self.tensors().items():
            if name not in self.learned:
                state[name][self._trial].copy_(tensor)
        changed = self.changed_attributes()
        data = encode(changed, self._device)
        if len(data) > room:
            largest = max(changed, key=lambda each: len(encode([each], self._device)))
            raise lost_state(Values(self.loss).slots[largest.path].variable, self._source)
        return data

    def load(self, state: Mapping[str, Tensor], data: bytes) -> None:
        """Do the reverse of `save`. Empty `data` leaves the attributes as they are."""
        for name, tensor in self.tensors().items():
            tensor.copy_(state[name].detach()[self._trial])
        if not data:
            return
        now = Values(self.loss)
        current = {path: slot.value for path, slot in now.slots.items()}
        for path, parent, key, in_place, value in decode(data, current, self._device):
            if isinstance(value, GENERATORS):
                continue
            if in_place and isinstance(value, Tensor):
                current[path].detach().copy_(value)
            elif in_place:
                current[path][...] = value
            elif path in current:
                now.replace(path, value)
            else:
                now.holders[parent][key] = value

    def _has_a_row(self, slot: Slot) -> bool:
        return slot.parent == STATE and slot.key in self._kept and self._fits_its_row(slot.key)

    def _fits_its_row(self, name: str) -> bool:
        tensor = self.loss.state.get(name)
        return isinstance(tensor, Tensor) and (tensor.shape, tensor.dtype) == self._kept[name]


def own_parameters(values: Values) -> dict[str, Tensor]:
    """Return each trainable tensor of the loss once, by its key in `state` or else by its path."""
    slots = values.learned()
    shared = {id(slot.value) for slot in slots.values() if slot.variable.is_shared}
    names: dict[int, tuple[str, Tensor]] = {}
    for path, slot in slots.items():
        if slot.parent == STATE:
            names[id(slot.value)] = slot.key, slot.value
        elif id(slot.value) not in shared:
            names.setdefault(id(slot.value), (path, slot.value))
    return dict(names.values())


def _as_row(tensor: Tensor) -> Tensor:
    """Return a view without the axis of trials, if the tensor has one."""
    return tensor.detach()[0] if tensor.shape[:1] == (1,) else tensor.detach()


def _add_gradient(stacked: Tensor, trial: int, gradient: Tensor) -> None:
    assert stacked.grad is not None
    stacked.grad[trial].add_(_as_row(gradient.to_dense()))


def _move_parameters(loss: Loss, device: torch.device) -> None:
    """Move the loss's own modules and trainable tensors to the device."""
    for slot in Values(loss).slots.values():
        if isinstance(slot.value, nn.Module) and not slot.variable.is_shared:
            slot.value.to(device)
    values = Values(loss)
    moved: dict[int, Tensor] = {}
    for path, slot in values.learned().items():
        if slot.value.device.type != device.type and not slot.variable.is_shared:
            parameter = nn.Parameter(slot.value.detach().to(device))
            values.replace(path, moved.setdefault(id(slot.value), parameter))

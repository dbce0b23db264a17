"""Lists every value that a plug-in's loss can reach, and finds those that have changed."""

import hashlib
import random
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.methods.interface import Batch, Context, Loss
from trainables.plugins.encoding import GENERATORS, PLAIN, can_encode, generator_state
from trainables.plugins.file_reads import PRIVATE_PREFIX

_MAX_LISTED_ITEMS = 1024
"""A longer list or dict of plain values is compared as a whole, because that is much faster."""
STATE = "self.state"


@dataclass(frozen=True)
class Variable:
    """An attribute of the loss, an entry of its `state`, a class attribute or a global."""

    label: str
    """How a message shows it, such as `self.steps`."""
    name: str
    """The word that stands for it in the source, such as `steps`."""
    is_shared: bool
    """Whether other copies of the loss see the same value."""


@dataclass(frozen=True, eq=False)
class Slot:
    """The value of a variable, or one of the values inside it."""

    variable: Variable
    value: Any
    parent: str
    """The path of the object that holds the value."""
    key: Any


class Values:
    """The values that `loss` can reach now, by paths such as `self.means[0]`."""

    def __init__(self, loss: Loss) -> None:
        self.slots: dict[str, Slot] = {}
        self.holders: dict[str, Any] = {"self": vars(loss), STATE: loss.state}
        """The list or dict through which the values inside each path can be replaced."""
        classes = [each for each in type(loss).__mro__ if issubclass(each, Loss)]
        self._modules = {c.__module__ for c in classes if not c.__module__.startswith("trainables")}
        self._seen = {id(loss), id(loss.state)}
        # Shared values come first, so that an attribute that refers to one does not claim it.
        self._add(Variable("self.context", "context", True), loss.context)
        for each in type(loss).__mro__:
            self._add_code(each)
        for name, value in vars(loss).items():
            if name not in ("context", "state"):
                self._add(Variable(f"self.{name}", name, False), value, "self", name)
        for key, value in loss.state.items():
            self._add(Variable(f"{STATE}[{key!r}]", str(key), False), value, STATE, key)

    def replace(self, path: str, value: object) -> None:
        slot = self.slots[path]
        self.holders[slot.parent][slot.key] = value

    def learned(self) -> dict[str, Slot]:
        """Return the slots that hold an `nn.Parameter`, or any other trainable tensor."""
        return {
            path: slot
            for path, slot in self.slots.items()
            if isinstance(slot.value, Tensor) and slot.value.requires_grad and slot.value.is_leaf
        }

    def opaque_variables(self) -> list[Variable]:
        """Return the loss's attributes that hold an object whose changes cannot be seen."""
        return [
            slot.variable
            for path, slot in self.slots.items()
            if not (slot.variable.is_shared or path in self.holders or callable(slot.value))
            and not (can_encode(slot.value) or isinstance(slot.value, Tensor | tuple | set))
        ]

    def _add(self, variable: Variable, value: Any, parent: str = "", key: Any = None) -> None:
        path = variable.label if parent in ("", "self", STATE) else f"{parent}[{key!r}]"
        self.slots[path] = Slot(variable, value, parent, key)
        if isinstance(value, PLAIN) or id(value) in self._seen:
            return
        if isinstance(value, type | ModuleType | FunctionType):
            self._add_code(value)
            return
        self._seen.add(id(value))
        for inner_key, inner in self._contents(path, value):
            self._add(variable, inner, path, inner_key)

    def _contents(self, path: str, value: Any) -> Iterable[tuple[Any, Any]]:
        if _is_long_and_plain(value):
            return ()
        if isinstance(value, tuple):
            return enumerate(value)
        if isinstance(value, list | deque):
            self.holders[path] = value
            return enumerate(value)
        if isinstance(value, dict):
            self.holders[path] = value
            return value.items()
        is_own = self._is_own(type(value).__module__)
        if not (is_own or isinstance(value, nn.Module | SimpleNamespace | Context | Batch | Loss)):
            return ()
        if hasattr(value, "__dict__"):
            self.holders[path] = vars(value)
            return vars(value).items()
        return [(name, getattr(value, name, None)) for name in getattr(value, "__slots__", ())]

    def _add_code(self, code: type | ModuleType | FunctionType) -> None:
        """Add the variables of one of the plug-in's own classes, modules or functions."""
        module = code.__name__ if isinstance(code, ModuleType) else code.__module__
        if id(code) in self._seen or not self._is_own(module):
            return
        self._seen.add(id(code))
        if isinstance(code, ModuleType):
            self._add_namespace("", vars(code))
            return
        self._add_namespace(f"{code.__name__}.", vars(code))
        if isinstance(code, FunctionType):
            self._add_namespace("", code.__globals__)
            self._add_namespace("", _captured_by(code))

    def _add_namespace(self, prefix: str, namespace: Any) -> None:
        for name, value in list(namespace.items()):
            value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
            if isinstance(value, type | ModuleType | FunctionType):
                self._add_code(value)
            elif not name.startswith(("__", "_abc_")) and self._is_new(prefix + name, value):
                # Two files may each have a global of one name.
                label = prefix + name
                while label in self.slots:
                    label += " "
                self._add(Variable(label, name, True), value)

    def _is_new(self, label: str, value: object) -> bool:
        while label in self.slots:
            if self.slots[label].value is value:
                return False
            label += " "
        return True

    def _is_own(self, module: str | None) -> bool:
        return module in self._modules or str(module).startswith(PRIVATE_PREFIX)


class Watch:
    """Remembers the values of a new loss, to say later which of them have changed.

    It ignores the slots for which `skip` is true.
    """

    def __init__(self, loss: Loss, skip: Callable[[Slot], bool] = lambda slot: False) -> None:
        self.loss = loss
        self._skip = skip
        self.initial = Values(loss)
        self._signatures = self.signatures(self.initial)

    def signatures(self, values: Values) -> dict[str, object]:
        """Return for each path something that is equal exactly when the values there are."""
        return {p: _signature(s.value) for p, s in values.slots.items() if not self._skip(s)}

    def changes(self, now: Values) -> dict[str, Slot]:
        """Return the slots that are new, gone or different."""
        signatures = self.signatures(now)
        slots = self.initial.slots | now.slots
        return {
            path: slots[path]
            for path in signatures | self._signatures
            if signatures.get(path) != self._signatures.get(path)
        }

    def can_restore(self, path: str, now: Values) -> bool:
        """Say whether the changed value at `path` can be saved, and put into a new loss."""
        slot, first = now.slots.get(path), self.initial.slots.get(path)
        if not slot or slot.variable.is_shared or not can_encode(slot.value):
            return False
        if isinstance(slot.value, GENERATORS):
            return first is not None and type(first.value) is type(slot.value)
        if first and first.value is slot.value:
            return True  # It was changed in place.
        has_a_place = first is not None or isinstance(slot.key, str)
        return has_a_place and slot.parent in self.initial.holders


def _captured_by(function: FunctionType) -> dict[str, object]:
    """Return the function's default arguments, and its variables from enclosing functions."""
    code = function.__code__
    names = reversed(code.co_varnames[: code.co_argcount])
    captured = dict(zip(names, reversed(function.__defaults__ or ()), strict=False))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            captured[name] = cell.cell_contents
        except ValueError:  # The variable has not been assigned.
            continue
    return captured | (function.__kwdefaults__ or {})


def _is_long_and_plain(value: object) -> bool:
    if not isinstance(value, list | tuple | deque | dict) or len(value) <= _MAX_LISTED_ITEMS:
        return False
    items = value.values() if isinstance(value, dict) else value
    return all(isinstance(item, PLAIN) for item in items)


def _signature(value: Any) -> object:
    kind = type(value).__name__
    if isinstance(value, Tensor) and not nn.parameter.is_lazy(value):
        dense = value.detach().cpu().to_dense().contiguous()
        # A contiguous tensor with one element may still have a stride that `view` refuses.
        content = dense.as_strided([dense.numel()], [1]).view(torch.uint8).numpy()
        return str(value.dtype), tuple(value.shape), hashlib.sha256(content.data).digest()
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
        return kind, generator_state(value)
    if isinstance(value, set | frozenset):
        return kind, sorted(map(repr, value))
    is_counter = type(value).__module__ == "itertools" and kind == "count"
    if isinstance(value, (*PLAIN, np.generic, bytearray)) or is_counter:
        return kind, repr(value)
    if _is_long_and_plain(value):
        return kind, repr(value)
    if isinstance(value, list | tuple | deque):
        return kind, len(value)
    return kind

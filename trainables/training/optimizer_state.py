"""Saves and restores a plug-in's optimizer, whose state may have any form and appear at any step.

A checkpoint holds its tensors, and one more with a JSON index of where they belong.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from search_spaces.errors import UserError
from trainables.plugins.encoding import PLAIN, as_bytes, as_tensor
from trainables.training.optimizer import Optimizer

VERSION = 1
_PREFIX = "optimizer."
_INDEX = f"{_PREFIX}index"


def optimizer_tensors(optimizer: Optimizer, parameters: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the optimizer's `state`, and the options of its groups that it has changed."""
    tensors: dict[str, Tensor] = {}

    def flatten(value: Any) -> list[Any]:
        if isinstance(value, Tensor) and value.layout == torch.strided:
            name = f"{_PREFIX}{len(tensors)}"
            tensors[name] = value.detach()
            return ["cpu tensor" if value.device.type == "cpu" else "device tensor", name]
        if isinstance(value, dict):
            return ["dict", [[flatten(key), flatten(each)] for key, each in value.items()]]
        if isinstance(value, list | tuple):
            return ["list" if isinstance(value, list) else "tuple", list(map(flatten, value))]
        if isinstance(value, (*PLAIN, np.number)):
            return ["plain", value.item() if isinstance(value, np.number) else value]
        raise UserError(
            f"the optimizer keeps a {type(value).__name__} in its state, which no checkpoint can "
            "hold. Use numbers and dense tensors, and lists or dicts of them."
        )

    state = optimizer.inner.state
    of_parameters = {name: state[each] for name, each in parameters.items() if state.get(each)}
    others = {key: value for key, value in state.items() if not isinstance(key, Tensor)}
    groups = zip(optimizer.inner.param_groups, optimizer.first_groups, strict=True)
    changed = [_changed_options(group, first) for group, first in groups]
    index = {"version": VERSION, "content": flatten([of_parameters, others, changed])}
    return {**tensors, _INDEX: as_tensor(json.dumps(index).encode())}


def restore_optimizer(
    optimizer: Optimizer, parameters: Mapping[str, Tensor], saved: Mapping[str, Tensor]
) -> None:
    """Do the reverse of `optimizer_tensors`. A warm-up may have trained other parameters."""
    device = next(iter(parameters.values())).device

    def rebuild(kind: str, content: Any) -> Any:
        if kind.endswith("tensor"):
            return saved[content].to("cpu" if kind == "cpu tensor" else device, copy=True)
        if kind == "dict":
            return {rebuild(*key): rebuild(*value) for key, value in content}
        if kind == "plain":
            return content
        items = [rebuild(*each) for each in content]
        return items if kind == "list" else tuple(items)

    of_parameters, others, changed = rebuild(*json.loads(as_bytes(saved[_INDEX]))["content"])
    optimizer.inner.state.update(others)
    for name in of_parameters.keys() & parameters.keys():
        optimizer.inner.state[parameters[name]] = {
            key: _with_strides_of(parameters[name], value)
            for key, value in of_parameters[name].items()
        }
    for group, options in zip(optimizer.inner.param_groups, changed, strict=False):
        group.update(options)


def _changed_options(group: Mapping[str, Any], first: Mapping[str, Any]) -> dict[str, Any]:
    def has_changed(key: str, value: object) -> bool:
        if key not in first or isinstance(value, Tensor | list | dict):
            return True
        return isinstance(value, (*PLAIN, np.number, tuple)) and bool(value != first[key])

    return {key: each for key, each in group.items() if key != "params" and has_changed(key, each)}


def _with_strides_of(parameter: Tensor, value: object) -> object:
    """A checkpoint is contiguous, but a fused kernel needs a moment in its parameter's layout."""
    if isinstance(value, Tensor) and value.shape == parameter.shape:
        return torch.empty_like(parameter, dtype=value.dtype, device=value.device).copy_(value)
    return value

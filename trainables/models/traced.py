"""Stores a plug-in's network as a list of torch's operators, and runs such a list.

An exported model therefore needs no plug-in, and opening it executes no Python from the file.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

Graph = list[dict[str, Any]]
"""The steps in order, as JSON. Each has a `name`, an operator `op`, its `args` and its `kwargs`.

The last step's result is the output.
"""
_INPUT = "input"
_SIZE_OPERATORS = ("getitem", "add", "sub", "mul", "floordiv", "truediv", "mod", "neg")
"""Python's operators that a trace uses for tuples and for the batch size."""
_CONSTANT_TYPES = torch.dtype, torch.layout, torch.memory_format


class TracedNetwork(nn.Module):
    """Runs a `Graph` on one input. `tensors` holds the weights that its steps name."""

    def __init__(self, graph: Graph, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._graph = graph
        self._operators = [_operator(step["op"]) for step in graph]
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    def forward(self, inputs: Tensor) -> Tensor:
        values: dict[str, Any] = {
            **dict(self.named_buffers(remove_duplicate=False)),
            _INPUT: inputs,
        }

        def decode(argument: Any) -> Any:
            match argument:
                case list():
                    return list(map(decode, argument))
                case {"value": name}:
                    return values[name]
                case {"constant": name} if isinstance(vars(torch).get(name), _CONSTANT_TYPES):
                    return vars(torch)[name]
                case {"device": _}:
                    return inputs.device
            return argument

        for step, function in zip(self._graph, self._operators, strict=True):
            keywords = {name: decode(argument) for name, argument in step["kwargs"].items()}
            values[step["name"]] = function(*decode(step["args"]), **keywords)
            for name in step["frees"]:
                del values[name]
        return values[self._graph[-1]["name"]]


def _operator(name: str) -> Callable[..., Any]:
    """Return one of the operators that only compute, or raise `ValueError`."""
    if name in _SIZE_OPERATORS:
        return getattr(operator, name)
    library, function, overload = name.split(".")
    # A view fails on tensors that have another memory layout than they had in the trace.
    if function in ("view", "_unsafe_view") and overload == "default":
        function = "reshape"
    found = getattr(getattr(torch.ops.aten, function, None), overload, None)
    schema = str(getattr(found, "_schema", ""))
    if library != "aten" or not schema or "filename" in schema or schema.endswith("-> ()"):
        raise ValueError(f"a model file may not use the operator {name}")
    return found  # type: ignore[return-value]


def trace(network: nn.Module, example: Tensor) -> tuple[Graph, dict[str, Tensor]]:
    """Return the graph and the tensors of a network in eval mode, for any batch size."""
    batch_axis = {0: torch.export.Dim.AUTO}
    program = torch.export.export(network.eval(), (example,), dynamic_shapes=(batch_axis,))
    # This removes in-place operators, and blocks such as `with torch.no_grad()`.
    program = program.run_decompositions({})
    signature, stored = program.graph_signature, {**program.state_dict, **program.constants}
    targets = {spec.arg.name: spec.target for spec in signature.input_specs}
    nodes = {node.name: node for node in program.graph.nodes}
    (output,) = signature.user_outputs

    def name_of(node: torch.fx.Node) -> str:
        return _INPUT if node.name in signature.user_inputs else f"_{node.name}"

    def encode(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return list(map(encode, argument))
        if isinstance(argument, torch.fx.Node):
            return {"value": name_of(argument)}
        if isinstance(argument, _CONSTANT_TYPES):
            return {"constant": str(argument).removeprefix("torch.")}
        return {"device": True} if isinstance(argument, torch.device) else argument

    # Going backwards skips what the output does not need, and meets each value's last use first.
    graph: Graph = []
    tensors = {}
    needed = {nodes[str(output)]}
    for node in filter(needed.__contains__, reversed(nodes.values())):
        if node.op == "placeholder":
            if target := targets[node.name]:
                tensors[name_of(node)] = stored[target].detach()
            continue
        last_used = [each for each in node.all_input_nodes if each not in needed]
        needed.update(last_used)
        is_python = getattr(node.target, "__module__", "") == "_operator"
        step = {
            "name": name_of(node),
            "op": node.target.__name__ if is_python else str(node.target),
            "args": encode(node.args),
            "kwargs": {name: encode(argument) for name, argument in node.kwargs.items()},
            "frees": list(map(name_of, last_used)),
        }
        graph.append(step)
    return graph[::-1], tensors

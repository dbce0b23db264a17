"""Turns the head and the backbone of a winning plug-in into graphs that a model file can hold."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from search_spaces.errors import UserError
from trainables.io.streams import stdout_to_stderr
from trainables.methods.parts import PLUGIN_PREFIX, Part, Parts
from trainables.models.backbones import Backbone
from trainables.models.heads import Classifier
from trainables.models.networks import frozen_backbone
from trainables.models.traced import Graph, TracedNetwork, trace
from trainables.plugins.loading import describe_failure
from trainables.training.recipe import Recipe
from tuner._backbones.plugin_backbones import examine_part
from tuner._planning.search import find_method
from tuner._workspace.winners import Winner

_TOLERANCE = 1e-4
_STORED_PREFIXES = {"model.encoder.decoder.": "decoder.", "model.encoder.": None, "model.": ""}
"""How the tensors of a `Classifier` without its encoder are named in a checkpoint."""


def parts_of(winner: Winner) -> tuple[Parts, Backbone | None]:
    """Load the winner's plug-in. Return its parts, and the description of its backbone if any."""
    recipe, plugins = Recipe(**winner.recipe), winner.request["plugins"]
    try:
        parts = find_method(winner.method, plugins).parts
    except UserError as error:
        raise UserError(f"exporting {winner.method} needs its plug-in: {error}") from error
    if all(setting.name in winner.settings for setting in parts.settings):
        parts = parts.with_values(winner.settings)
        backbone = examine_part(parts.backbone, recipe.resolution) if parts.backbone else None
        had_backbone = recipe.backbone.startswith(PLUGIN_PREFIX)
        is_same = backbone.identity == recipe.backbone if backbone else not had_backbone
        if is_same and parts.identity == recipe.parts:
            return parts, backbone
    files = ", ".join(Path(plugin).name for plugin in plugins) or "its plug-in"
    raise UserError(
        f"the parts of {winner.method} have changed since its sweep. Restore {files}, or run the "
        "sweep again."
    )


class _WeightedHead(nn.Module):
    """A trained head with its standardisation and its biases, times its weight in an ensemble."""

    def __init__(self, classifier: Classifier, weight: float) -> None:
        super().__init__()
        self.classifier, self.weight = classifier, weight

    def forward(self, features: Tensor) -> Tensor:
        return self.weight * self.classifier(features)[0]


def traced_head(
    head: Part, state: Mapping[str, Tensor], shape: tuple[int, ...], weight: float
) -> tuple[Graph, dict[str, Tensor]]:
    """Trace the head of a checkpoint. `shape` is that of one image's features."""
    tensors = {}
    for name, tensor in state.items():
        prefix = next(filter(name.startswith, _STORED_PREFIXES), None)
        if prefix and (own := _STORED_PREFIXES[prefix]) is not None:
            has_trial_axis = name in ("model.weight", "model.bias")
            tensors[own + name.removeprefix(prefix)] = tensor[None] if has_trial_axis else tensor
    width, classes = shape[-1], len(state["model.bias"])
    with torch.random.fork_rng(devices=[]), stdout_to_stderr():
        decoder, standardise = head(width, classes), "standardiser.mean" in tensors
        classifier = Classifier(None, width, classes, 1, standardise=standardise, decoder=decoder)
    classifier.load_state_dict(tensors)
    return _traced(_WeightedHead(classifier, weight), shape, f"head {head.name}")


def traced_backbone(
    kind: Backbone, tensors: Mapping[str, Tensor], resolution: int
) -> tuple[Graph, dict[str, Tensor]]:
    with stdout_to_stderr():
        network = frozen_backbone(kind, weights=None)
    network.load_state_dict(tensors)
    return _traced(network, (3, resolution, resolution), f"backbone {kind.trunk}")


def _traced(
    network: nn.Module, shape: tuple[int, ...], subject: str
) -> tuple[Graph, dict[str, Tensor]]:
    """Trace the network on two inputs, and compare the result with it on other batch sizes."""
    generator = torch.Generator().manual_seed(0)
    example, *others = (torch.randn(size, *shape, generator=generator) for size in (2, 1, 3))
    try:
        with warnings.catch_warnings(action="ignore"), stdout_to_stderr(), torch.no_grad():
            graph, tensors = trace(network, example)
            traced = TracedNetwork(json.loads(json.dumps(graph)), tensors)
            for inputs in others:
                torch.testing.assert_close(
                    traced(inputs), network(inputs), rtol=_TOLERANCE, atol=_TOLERANCE
                )
    except Exception as error:  # torch.export raises errors of many types.
        cause = describe_failure(error, subject).partition("\n")[0]
        raise UserError(
            f"cannot export the plug-in's {subject} ({cause}). In eval mode it must be one fixed "
            "sequence of torch operations, with no `if` on a tensor's value or on the batch size."
        ) from error
    return graph, tensors

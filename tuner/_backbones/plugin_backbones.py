"""Describes a plug-in's backbone, by building it and running it on a random image."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from search_spaces.errors import UserError
from trainables.io.fingerprints import fingerprint
from trainables.io.streams import stdout_to_stderr
from trainables.methods.parts import Part
from trainables.models.backbones import PluginBackbone
from trainables.models.devices import CPU
from trainables.models.features import as_features
from trainables.models.seeding import seeding
from trainables.plugins.loading import describe_failure


def examine_part(part: Part, resolution: int) -> PluginBackbone:
    """Return the description, or raise `UserError` with the plug-in's line if it does not work."""
    try:
        with torch.random.fork_rng(devices=[]), stdout_to_stderr():
            return _measured(part, resolution)
    except (Exception, SystemExit) as error:
        place = f"backbone {part.name}"
        raise UserError(f"the plug-in {describe_failure(error, place)}") from error


def _measured(part: Part, resolution: int) -> PluginBackbone:
    build = partial(part, resolution=resolution)
    network, other = (_built_with_seed(build, seed) for seed in (0, 1))
    images = torch.randn(1, 3, resolution, resolution)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        output = network.eval()(images)
    shape = list(output.shape) if isinstance(output, Tensor) else []
    if not (shape[:1] == [1] and (len(shape) == 2 or (len(shape) == 4 and shape[2] == shape[3]))):
        raise UserError(
            f"for images {list(images.shape)}, it must give a feature map [B, D, h, h] or a "
            f"vector for each image [B, D], but it gave {shape or type(output).__name__}."
        )
    pooled, tokens = as_features(output)
    return PluginBackbone(
        part.name,
        features=pooled.shape[1],
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        macs_per_pixel=max(1, counter.get_total_flops() // (2 * resolution**2)),
        min_resolution=16,
        token_width=pooled.shape[1],
        stride=resolution / tokens.shape[1],
        flips=bool(getattr(network, "flips", True)),
        pools_a_map=len(shape) == 4,
        build=build,
        code=fingerprint(part.identity, _fixed_weights(network, other)),
    )


def _built_with_seed(build: Callable[[], object], seed: int) -> nn.Module:
    with seeding(CPU, seed) as reseed:
        reseed()
        network = build()
    if not isinstance(network, nn.Module):
        raise UserError(f"it must be a torch.nn.Module, not a {type(network).__name__}.")
    if any(map(nn.parameter.is_lazy, network.parameters())):
        raise UserError("the size of a lazy layer is unknown to the optimizer. Use another layer.")
    return network


def _fixed_weights(network: nn.Module, other: nn.Module) -> list[str]:
    """Hash the tensors that do not depend on the seed, such as pretrained ones that it loads."""
    others = other.state_dict()
    return [
        fingerprint(name, tensor.float().numpy())
        for name, tensor in network.state_dict().items()
        if tensor.equal(others[name])
    ]

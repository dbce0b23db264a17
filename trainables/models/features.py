"""The output of a backbone, which is the input of a head."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from trainables.models.devices import is_apple


class Features(NamedTuple):
    """A batch of images as a backbone describes them: as a whole, and region by region."""

    pooled: Tensor
    """fp32 `[B, D]`: one vector for each image."""
    tokens: Tensor
    """`[B, h, w, d]`: one vector for each region of each image."""


def features_of_map(spatial_map: Tensor) -> Features:
    """Turn a feature map `[B, d, h, w]` into `Features`, with global average pooling."""
    return Features(spatial_map.mean(dim=(2, 3), dtype=torch.float32), spatial_map.movedim(1, -1))


def as_features(output: Features | Tensor) -> Features:
    """Turn a backbone's output into `Features`. It may be a map `[B, D, h, w]`, or `[B, D]`."""
    if not isinstance(output, Tensor):
        return output
    return features_of_map(output if output.ndim == 4 else output[:, :, None, None])


def downsample_tokens(tokens: Tensor, side: int) -> Tensor:
    """Average `[B, h, w, d]` down to fp32 `[B, side, side, d]`."""
    maps = tokens.float().movedim(-1, 1)
    if is_apple(tokens.device) and maps.shape[-1] % side:
        maps = maps.cpu()  # Apple's GPU can pool only by a whole factor.
    return nn.functional.adaptive_avg_pool2d(maps, side).to(tokens.device).movedim(1, -1)

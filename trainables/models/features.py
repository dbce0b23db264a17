"""What a backbone gives a head."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Features(NamedTuple):
    pooled: Tensor
    """fp32 `[B, D]`."""
    tokens: Tensor
    """`[B, h, w, d]`: one vector for each part of the image."""


def features_of_map(spatial_map: Tensor) -> Features:
    """From a convolutional network's output, `[B, d, h, w]`."""
    return Features(spatial_map.mean(dim=(2, 3), dtype=torch.float32), spatial_map.movedim(1, -1))


def coarser(tokens: Tensor, side: int) -> Tensor:
    """Average `[B, h, w, d]` down to fp32 `[B, side, side, d]`."""
    return nn.functional.adaptive_avg_pool2d(tokens.float().movedim(-1, 1), side).movedim(1, -1)

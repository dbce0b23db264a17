"""Frozen features, computed once for all the heads that train on them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from trainables.models.backbones import BACKBONES
from trainables.models.loading import frozen_backbone
from trainables.models.networks import Encoder, pool
from trainables.training.batches import choose_device
from trainables.training.jobs import Recipe

_BATCH = 16


def extract_features(
    chunks: Iterable[np.ndarray], recipe: Recipe, weights: Path | None, gpu: bool
) -> Iterator[np.ndarray]:
    """uint8 `[n, H, W, 3]` -> float32 `[n, D]`, chunk by chunk."""
    backbone = frozen_backbone(recipe.backbone, weights)
    device = choose_device(gpu)
    encoder = (
        Encoder(backbone, recipe.precision, BACKBONES[recipe.backbone].normalisation)
        .to(device)
        .eval()
    )
    for chunk in chunks:
        with torch.inference_mode():
            batches = torch.from_numpy(chunk).to(device).split(_BATCH)
            features = torch.cat([pool(encoder(pixels)) for pixels in batches])
        yield features.cpu().numpy()

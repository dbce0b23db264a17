"""Frozen features, computed once for all the heads that train on them."""

from pathlib import Path

import numpy as np
import torch

from trainables.models.backbones import BACKBONES
from trainables.models.loading import frozen_backbone
from trainables.models.networks import Encoder, pool
from trainables.training.batches import choose_device
from trainables.training.jobs import Recipe

_BATCH = 16


class Extractor:
    def __init__(self, recipe: Recipe, weights: Path | None, gpu: bool) -> None:
        backbone, kind = frozen_backbone(recipe.backbone, weights), BACKBONES[recipe.backbone]
        self._device = choose_device(gpu)
        self._encoder = (
            Encoder(backbone, recipe.precision, kind.normalisation).to(self._device).eval()
        )

    def extract(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 `[n, H, W, 3]` -> float32 `[n, D]`."""
        with torch.inference_mode():
            batches = torch.tensor(pixels, device=self._device).split(_BATCH)
            return torch.cat([pool(self._encoder(batch)) for batch in batches]).cpu().numpy()

    def close(self) -> None:
        del self._encoder
        torch.cuda.empty_cache()

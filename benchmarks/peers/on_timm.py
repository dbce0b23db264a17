"""Frozen features as timm's and transformers' guides compute them: a model and a DataLoader."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks.peers.training import Pictures
from trainables.io.hardware import local_hardware
from trainables.models.devices import autocast
from trainables.training.recipe import Recipe

BATCH_SIZE = 32


def _network(backbone: str, weights: Path, device: torch.device) -> Callable:
    """Return a function from normalised images to the pooled features that tuner uses too.

    `weights` is a file for timm, and a folder for transformers.
    """
    if backbone == "resnet50":
        import timm

        overlay = {"file": str(weights)}
        model = timm.create_model("resnet50", True, pretrained_cfg_overlay=overlay, num_classes=0)
        return model.to(device).eval()
    from transformers import AutoModel

    model = AutoModel.from_pretrained(weights).to(device).eval()

    def class_and_mean_token(images: torch.Tensor) -> torch.Tensor:
        tokens = model(images).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)

    return class_and_mean_token


@torch.inference_mode()
def features_of(
    pictures: Mapping[str, Sequence[Path]], recipe: Recipe, weights: Path
) -> dict[str, np.ndarray]:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = _network(recipe.backbone, weights, device)
    features = {}
    for split, files in pictures.items():
        loader = DataLoader(
            Pictures(files, recipe, flip=False),
            BATCH_SIZE,
            num_workers=min(local_hardware().cores, 8),
            multiprocessing_context="fork",
        )
        with autocast(device, recipe.precision):
            batches = [network(images.to(device)).float().cpu() for images, _ in loader]
        features[split] = torch.cat(batches).numpy()
    return features

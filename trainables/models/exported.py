"""A model as one safetensors file, with all that predicting needs in its metadata."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from search_spaces.errors import UserError
from trainables.files import check_version, replacing
from trainables.hardware import local_hardware
from trainables.models.backbones import NO_BACKBONE
from trainables.models.networks import Classifier, build_backbone, build_encoder
from trainables.models.tensor_files import save_tensors
from trainables.thresholds import probabilities
from trainables.training.batches import choose_device

FORMAT, VERSION = "tuner-model", 1
_BATCH = 16


@dataclass(frozen=True, eq=False)
class ExportedModel:
    tensors: Mapping[str, Tensor]
    """`head.weight`, `head.bias`, `backbone.` before torchvision's or timm's names, `decoder.*`."""
    classes: list[str]
    thresholds: list[float]
    backbone: str
    resolution: int
    normalisation: dict[str, list[float]]
    """`mean` and `std`: of RGB values from 0 to 1, or of a table's columns."""
    precision: str
    boost: float
    provenance: dict[str, Any]

    @property
    def reads_images(self) -> bool:
        return self.backbone != NO_BACKBONE

    def save(self, path: Path) -> None:
        metadata = {name: json.dumps(getattr(self, name)) for name in _described()}
        metadata |= {"format": FORMAT, "version": str(VERSION)}
        with replacing(path) as scratch:
            save_tensors(scratch, self.tensors, metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                if metadata.get("format") != FORMAT:
                    raise ValueError("it has no class names")
                check_version(path, int(metadata["version"]), VERSION)
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return cls(tensors, **{name: json.loads(metadata[name]) for name in _described()})
        except (OSError, SafetensorError, ValueError, KeyError) as error:
            cause = error if path.is_file() else "there is no such file"
            raise UserError(
                f"{path} is not a whole exported model: {cause}. `tuner export` writes one."
            ) from error

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """uint8 pixels `[B, H, W, 3]` or features `[B, D]` -> float64 `[B, C]`, from 0 to 1."""
        if not self.reads_images:
            mean, std = (np.array(self.normalisation[name], np.float32) for name in ("mean", "std"))
            inputs = (inputs.astype(np.float32) - mean) / std
        network = self._network
        with torch.inference_mode():
            batches = torch.from_numpy(inputs).to(network.weight.device).split(_BATCH)
            logits = torch.cat([network(batch)[0] for batch in batches])
        return probabilities(logits.cpu().numpy())

    @cached_property
    def _network(self) -> Classifier:
        device, encoder = choose_device(gpu=True), None
        classes, width = self.tensors["head.weight"].shape
        if self.reads_images:
            precision = self.precision if local_hardware().has_bf16(device.type) else "fp32"
            encoder = build_encoder(
                self.backbone, build_backbone(self.backbone), precision, classes
            )
        network = Classifier(encoder, width, classes, trials=1, boost=self.boost)
        state = {f"encoder.{k}": v for k, v in self.tensors.items() if not k.startswith("head.")}
        state |= {name: self.tensors[f"head.{name}"][None] for name in ("weight", "bias")}
        network.load_state_dict(state)
        return network.to(device).eval()


def _described() -> list[str]:
    return [field.name for field in fields(ExportedModel) if field.name != "tensors"]

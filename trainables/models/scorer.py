"""Runs an exported model on the device that the user named, or on the best one that works."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from search_spaces.errors import UserError, unknown_choice
from trainables.io.hardware import DEVICES
from trainables.models.devices import CPU, choose_device, configure_arithmetic, find_device
from trainables.models.exported import ExportedModel
from trainables.models.onnx_file import OnnxModel, is_onnx

AnyModel = ExportedModel | OnnxModel

_DEVICE_ERRORS = RuntimeError, TypeError, FloatingPointError
"""What a GPU raises when it is full or broken, lacks a kernel or a type, or overflows in fp16."""


class Scorer:
    """Computes a model's scores. If no device was named and the GPU fails, the CPU takes over."""

    def __init__(self, model: AnyModel, device: str | None = None) -> None:
        if isinstance(model, OnnxModel):
            if device not in (None, "cpu"):
                raise UserError(
                    f"tuner runs an ONNX file on the CPU, and not on {device}. Leave out --device, "
                    "or export the model as .safetensors."
                )
            device = "cpu"
        self.model = model
        self.device = choose_device(gpu=True) if device is None else _named_device(device)
        self.fallback: str | None = None
        """A warning that says why the CPU took over, if it did."""
        self._named = device

    def scores(self, inputs: Mapping[int, np.ndarray]) -> np.ndarray:
        """Return `ExportedModel.scores` for these inputs."""
        if self.device != CPU and isinstance(self.model, ExportedModel):
            try:
                return self.model.scores(inputs, self.device)
            except _DEVICE_ERRORS as error:
                self._fall_back(error)
        try:
            return self.model.scores(inputs)
        except FloatingPointError as error:
            raise UserError(
                f"{error}. Check that the inputs are like those it was trained on, and export it "
                "again if they are."
            ) from error

    def _fall_back(self, error: Exception) -> None:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        if self._named:
            raise UserError(
                f"--device {self._named} failed ({cause}). Use --device cpu, or leave the flag out."
            ) from error
        self.fallback = (
            f"the GPU failed ({cause}), so the CPU was used. --device cpu does not try the GPU."
        )
        self.device = CPU


def open_scorer(file: Path, device: str | None = None) -> Scorer:
    """Load a model file of either format."""
    file = file.expanduser()
    return Scorer(OnnxModel(file) if is_onnx(file) else ExportedModel.load(file), device)


def _named_device(name: str) -> torch.device:
    if name not in DEVICES:
        raise unknown_choice("device", str(name), DEVICES)
    device = find_device(name)
    if device is None:
        raise UserError(
            f"--device {name} was given, but torch {torch.__version__} sees no such device. Use "
            "--device cpu, or leave the flag out; `tuner doctor` shows what is there."
        )
    configure_arithmetic()
    return device

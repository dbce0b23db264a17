"""Describes the ONNX file that `tuner export` writes, and runs it with ONNX Runtime."""

import json
import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from search_spaces.errors import UserError
from trainables.evaluation.thresholds import probabilities
from trainables.io.files import check_version
from trainables.io.storage_address import install_command

if TYPE_CHECKING:
    from trainables.models.exported import ExportedModel

FORMAT = "tuner-onnx"
VERSION = 1
OUTPUTS = "scores", "labels", "logits"
REQUIREMENTS = "onnx>=1.24,<2", "onnxruntime>=1.32,<2", "onnxscript>=0.7,<0.8"
"""What tuner's `onnx` extra installs."""
_BATCH_SIZE = 16


def require_onnx(purpose: str, to_write: bool) -> None:
    """Raise a UserError that says how to install the `onnx` extra, if a part of it is missing."""
    needed = ("onnx", "onnxruntime", "onnxscript") if to_write else ("onnxruntime",)
    if not all(map(find_spec, needed)):
        command = install_command(*REQUIREMENTS)
        raise UserError(f"{purpose} needs tuner's extra `onnx`. Install it:\n  {command}")


def is_onnx(path: Path) -> bool:
    """Tell by the content, since earlier releases wrote safetensors under any name."""
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError:
        return False
    # ONNX starts with the tag of its version. In safetensors, JSON follows an 8-byte length.
    return start[:1] == b"\x08" and start[8:] != b"{"


def input_names(resolutions: Sequence[int]) -> list[str]:
    """Name the graph's inputs. A feature table's resolution is 0."""
    if len(resolutions) > 1:
        return [f"pixels_{side}" for side in resolutions]
    return ["pixels" if resolutions[0] else "features"]


def metadata_of(model: "ExportedModel") -> dict[str, str]:
    content = {name: getattr(model, name) for name in ("classes", "thresholds", "provenance")}
    metadata = {name: json.dumps(value) for name, value in content.items()}
    return metadata | {"format": FORMAT, "version": str(VERSION)}


class OnnxModel:
    """An ONNX file from `tuner export`, on the CPU. It has the attributes of an `ExportedModel`."""

    def __init__(self, path: Path) -> None:
        require_onnx(str(path), to_write=False)
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reports usage by default.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(
                path.read_bytes(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise _not_a_model(path, "ONNX Runtime cannot load it") from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        if metadata.get("format") != FORMAT:
            raise _not_a_model(path, "it has no class names")
        try:
            check_version(path, int(metadata["version"]), VERSION)
            self.classes: list[str] = json.loads(metadata["classes"])
            self.thresholds: list[float] = json.loads(metadata["thresholds"])
            self.provenance = json.loads(metadata["provenance"])
        except (KeyError, ValueError) as error:
            raise _not_a_model(path, "its metadata is damaged") from error
        count = self._session.get_outputs()[0].shape[-1]  # A graph may leave this size open.
        for listed in (self.classes, self.thresholds):
            if isinstance(count, int) and np.shape(listed) != (count,):
                raise _not_a_model(path, f"its metadata must list {count} classes and thresholds")
        shapes = [each.shape for each in self._session.get_inputs()]
        self.reads_images = len(shapes[0]) == 4
        self.resolutions: list[int] = [shape[1] if self.reads_images else 0 for shape in shapes]
        self.table_width: int = shapes[0][-1]

    def scores(self, inputs: Mapping[int, np.ndarray]) -> np.ndarray:
        """Return what `ExportedModel.scores` does."""
        arrays = [inputs[side] for side in self.resolutions]
        batches = []
        for start in range(0, len(arrays[0]), _BATCH_SIZE):
            parts = (array[start : start + _BATCH_SIZE] for array in arrays)
            feed = dict(zip(input_names(self.resolutions), parts, strict=True))
            batches.append(self._session.run(["logits"], feed)[0])
        logits = np.concatenate(batches)
        if not np.isfinite(logits).all():
            raise FloatingPointError("the model's outputs are not finite")
        return probabilities(logits)


def _not_a_model(path: Path, cause: str) -> UserError:
    return UserError(
        f"{path} is not a complete exported model: {cause}. `tuner export` writes one."
    )

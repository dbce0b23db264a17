"""Writing safetensors files."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    path.touch()
    mode = path.stat().st_mode
    save_file(
        {n: tensor.detach().cpu().contiguous() for n, tensor in tensors.items()}, path, metadata
    )
    path.chmod(mode)  # safetensors makes its files private, and ours are shared.

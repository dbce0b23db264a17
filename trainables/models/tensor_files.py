"""Reading and writing files of tensors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from search_spaces.errors import UserError


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    from safetensors.torch import save_file  # The loop itself needs torch and torchvision alone.

    path.touch()
    mode = path.stat().st_mode
    save_file(
        {n: tensor.detach().cpu().contiguous() for n, tensor in tensors.items()}, path, metadata
    )
    path.chmod(mode)  # safetensors makes its files private, and ours are shared.


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A safetensors file, or a state dict from `torch.save`, of which nothing else is unpickled."""
    from safetensors.torch import load

    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
        content: Any = (
            load(path.read_bytes())
            if is_safetensors
            else torch.load(path, map_location="cpu", weights_only=True)
        )
        content = content.get("state_dict", content.get("model", content))
        return {
            key.removeprefix("module."): value
            for key, value in content.items()
            if isinstance(value, Tensor)
        }
    except Exception as error:  # A damaged file can raise almost anything in either reader.
        raise UserError(
            f"cannot read weights from {path} ({type(error).__name__}). "
            "Give a whole .safetensors file, or a state dict saved with torch.save."
        ) from error


def load_exactly(network: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Load all of the network's tensors. The file's other layers, such as its head, are ignored."""
    expected = network.state_dict()
    # A deeper ResNet holds every tensor of a shallower one, so spare ones matter too.
    layers = {key.partition(".")[0] for key in expected}
    found = {key: tensor for key, tensor in tensors.items() if key.partition(".")[0] in layers}
    for key in sorted(expected.keys() | found.keys()):
        wanted, given = (_shape(each.get(key)) for each in (expected, found))
        if wanted != given and not key.endswith("num_batches_tracked"):
            raise UserError(f"{key} is {given} in the file and {wanted} in the network")
    network.load_state_dict(found, strict=False)


def _shape(tensor: Tensor | None) -> str:
    return "absent" if tensor is None else str(list(tensor.shape))

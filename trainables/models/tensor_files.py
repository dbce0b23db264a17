"""Reads and writes files of tensors, and loads their tensors into a network."""

import json
import zlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from search_spaces.errors import UserError
from trainables.io.checksums import DamagedFileError

_CHECKSUM = "checksum"


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    """Write a safetensors file, with a checksum and the permissions of any other new file."""
    # Imported here, so that the training loop can run without safetensors.
    from safetensors.torch import save_file

    path.touch()
    mode = path.stat().st_mode
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    # safetensors refuses tensors that share memory, as tied weights do.
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in on_cpu.values())
    for name, tensor in on_cpu.items():
        if users[tensor.untyped_storage().data_ptr()] > 1:
            on_cpu[name] = tensor.clone()
    save_file(on_cpu, path, {**metadata, _CHECKSUM: _checksum(on_cpu, metadata)})
    path.chmod(mode)  # safetensors makes its files private, but a workspace may be shared.


def check_tensors(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> None:
    """Raise `DamagedFileError` if a file's content is not what `save_tensors` wrote.

    The files of earlier releases have no checksum, and pass.
    """
    if _CHECKSUM in metadata and metadata[_CHECKSUM] != _checksum(tensors, metadata):
        raise DamagedFileError("it is damaged, and does not match its checksum")


def _checksum(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> str:
    """Return the CRC-32 of the other metadata, and of each tensor's name, type, shape and bytes."""
    others = sorted(item for item in metadata.items() if item[0] != _CHECKSUM)
    crc = zlib.crc32(json.dumps(others).encode())
    for name in sorted(tensors):
        tensor = tensors[name]
        crc = zlib.crc32(json.dumps([name, str(tensor.dtype), tensor.shape]).encode(), crc)
        if tensor.numel():
            # A contiguous tensor with one element may still have a stride that `view` refuses.
            flat = tensor.as_strided([tensor.numel()], [1])
            crc = zlib.crc32(flat.view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read a safetensors file, or a state dict from `torch.save` without unpickling any code."""
    from safetensors.torch import load

    try:
        with path.open("rb") as file:
            # A safetensors file starts with an 8-byte length, followed by a JSON header.
            is_safetensors = file.read(9)[8:] == b"{"
        content: Any
        if is_safetensors:
            content = load(path.read_bytes())
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
        content = content.get("state_dict", content.get("model", content))
        return {
            key.removeprefix("module."): value
            for key, value in content.items()
            if isinstance(value, Tensor)
        }
    except Exception as error:  # A damaged file can raise almost anything in either reader.
        raise UserError(
            f"cannot read weights from {path} ({type(error).__name__}). "
            "Give a complete .safetensors file, or a state dict saved with torch.save."
        ) from error


def load_exactly(network: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Load `tensors` into the network, or raise a UserError if a name or a shape does not match.

    Top-level layers that the network does not have, such as a pretrained head, are ignored.
    """
    expected = network.state_dict()
    # A deeper ResNet holds every tensor of a shallower one, so extra tensors are errors too.
    layers = {key.partition(".")[0] for key in expected}
    found = {key: tensor for key, tensor in tensors.items() if key.partition(".")[0] in layers}
    for key in sorted(expected.keys() | found.keys()):
        wanted = _describe_shape(expected.get(key))
        given = _describe_shape(found.get(key))
        if wanted != given and not key.endswith("num_batches_tracked"):
            raise UserError(f"{key} is {given} in the file and {wanted} in the network")
    network.load_state_dict(found, strict=False)


def _describe_shape(tensor: Tensor | None) -> str:
    return "absent" if tensor is None else str(list(tensor.shape))

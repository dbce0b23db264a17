"""Reading a weights file into a backbone."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from search_spaces.errors import UserError
from trainables.models.networks import build_backbone

_TIMM_NAMES = {
    r"^(vit|dinov2)\.": "",
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^layernorm\.": "norm.",
    r"^encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention": "attn",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}
"""From those of Hugging Face's transformers, applied in order."""


def initial_backbone(name: str, weights: Path | None) -> nn.Module:
    backbone = build_backbone(name)
    if weights is None:
        return backbone
    found, expected = _in_timm_names(_read_tensors(weights)), backbone.state_dict()
    # A deeper ResNet holds every tensor of a shallower one, so spare ones matter too.
    layers = {key.partition(".")[0] for key in expected}
    found = {key: tensor for key, tensor in found.items() if key.partition(".")[0] in layers}
    for key in sorted(expected.keys() | found.keys()):
        wanted, given = (_shape(tensors.get(key)) for tensors in (expected, found))
        if wanted != given and not key.endswith("num_batches_tracked"):
            raise UserError(
                f"{weights} does not fit {name}: {key} is {given} in the file and {wanted} in "
                f"the network. Give torchvision, timm or transformers weights, or --set backbone."
            )
    backbone.load_state_dict(found, strict=False)
    return backbone


def frozen_backbone(name: str, weights: Path | None) -> nn.Module:
    """The same for every seed, with random weights too, so that all share one feature cache."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return initial_backbone(name, weights)


def _in_timm_names(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    for pattern, name in _TIMM_NAMES.items():
        tensors = {re.sub(pattern, name, key): tensor for key, tensor in tensors.items()}
    for key in [key for key in tensors if ".attn.query." in key]:
        parts = [key.replace("query", part) for part in ("query", "key", "value")]
        if all(part in tensors for part in parts):
            tensors[key.replace("query", "qkv")] = torch.cat([tensors.pop(part) for part in parts])
    return tensors


def _shape(tensor: Tensor | None) -> str:
    return "absent" if tensor is None else str(list(tensor.shape))


def _read_tensors(path: Path) -> dict[str, Tensor]:
    from safetensors.torch import load  # The loop itself needs torch and torchvision alone.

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

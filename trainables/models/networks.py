"""Builds backbones with their initial weights, and the encoder that runs one on raw pixels."""

import re
from pathlib import Path

import torch
from torch import Tensor, nn

from search_spaces.errors import UserError
from trainables.models.backbones import BACKBONES, Backbone, PluginBackbone
from trainables.models.devices import CPU, autocast
from trainables.models.features import Features, as_features, downsample_tokens
from trainables.models.seeding import seeding
from trainables.models.tensor_files import load_exactly, read_tensors

_TRANSFORMERS_TO_TIMM = {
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
"""Substitutions, applied in order, that turn the tensor names of transformers into timm's."""


def build_backbone(kind: Backbone) -> nn.Module:
    """Build a randomly initialised network from normalised images to what `as_features` takes."""
    if isinstance(kind, PluginBackbone):
        return kind.build()
    if kind.library:
        from trainables.models.library_networks import build_library_network

        return build_library_network(kind, weights=None)
    if kind.trunk == "tiny":
        return tiny_network()
    if kind.trunk.startswith("resnet"):
        return _resnet_without_head(kind.trunk)
    from trainables.models.vision_transformer import Transformer

    transformer = Transformer(kind.trunk)
    if kind.trunk == "tiny_vit":
        # A linear patch embedding learns nothing from as few images as digits has.
        transformer.patch_embed.proj = tiny_network()
    return transformer


def _resnet_without_head(name: str) -> nn.Sequential:
    from torchvision.models import get_model

    layers = nn.Sequential()
    for layer_name, layer in get_model(name).named_children():
        if layer_name not in ("avgpool", "fc"):
            layers.add_module(layer_name, layer)
    return layers


def tiny_network() -> nn.Sequential:
    """Build the backbone `tiny`. It is written as the backbone of a plug-in is."""
    return nn.Sequential(
        *_conv_block(3, 16, kernel=4, stride=2),
        *_conv_block(16, 32, kernel=4, stride=2),
        *_conv_block(32, BACKBONES["tiny"].features, kernel=3, stride=1),
    )


def _conv_block(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class Encoder(nn.Module):
    """Normalises uint8 pixels `[B, H, W, 3]`, and runs a backbone on them to get `Features`.

    For a patch head, the tokens are averaged down to the backbone's grid.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, kind: Backbone, backbone: nn.Module, precision: str, head: str = "linear"
    ) -> None:
        super().__init__()
        self.backbone = backbone.to(memory_format=torch.channels_last)
        self._precision = precision
        self._kind = kind
        self._for_patch_head = head == "patch"
        for name in ("mean", "std"):
            values = 255 * torch.tensor(kind.normalisation[name])
            self.register_buffer(name, values, persistent=False)

    def forward(self, pixels: Tensor) -> Features:
        # Permuting [B, H, W, 3] gives channels-last strides with no copy.
        images = ((pixels - self.mean) / self.std).permute(0, 3, 1, 2)
        with autocast(pixels.device, self._precision):
            pooled, tokens = as_features(self.backbone(images))
            if self._for_patch_head:
                tokens = downsample_tokens(tokens, self._kind.grid_side(pixels.shape[1]))
                if self._kind.reads_text:
                    tokens = self.backbone.embed_tokens(tokens)  # type: ignore[operator]
        return Features(pooled, tokens)


def initial_backbone(kind: Backbone, weights: Path | None) -> nn.Module:
    """Build a backbone and load the file `weights` into it. Without a file, it stays random."""
    if weights is None:
        return build_backbone(kind)
    tensors = read_tensors(weights)
    try:
        if kind.library:
            from trainables.models.library_networks import build_library_network

            return build_library_network(kind, tensors)
        backbone = build_backbone(kind)
        is_plugin = isinstance(kind, PluginBackbone)
        load_exactly(backbone, tensors if is_plugin else _with_timm_names(tensors))
        return backbone
    except UserError as error:
        raise UserError(
            f"{weights} does not fit {kind.trunk}: {error}. Give torchvision, timm or "
            "transformers weights of that network, or --set backbone."
        ) from error


def frozen_backbone(kind: Backbone, weights: Path | None) -> nn.Module:
    """Build a backbone that is the same for every seed, even if its weights are random.

    This lets all seeds share one feature cache.
    """
    with torch.random.fork_rng(devices=[]), seeding(CPU, 0) as reseed:
        reseed()
        return initial_backbone(kind, weights)


def _with_timm_names(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    for pattern, name in _TRANSFORMERS_TO_TIMM.items():
        tensors = {re.sub(pattern, name, key): tensor for key, tensor in tensors.items()}
    # timm keeps the query, key and value projections in one tensor.
    query_keys = [key for key in tensors if ".attn.query." in key]
    for key in query_keys:
        parts = [key.replace("query", part) for part in ("query", "key", "value")]
        if all(part in tensors for part in parts):
            tensors[key.replace("query", "qkv")] = torch.cat([tensors.pop(part) for part in parts])
    return tensors

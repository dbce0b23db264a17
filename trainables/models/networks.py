"""Building a backbone, and the encoder that feeds it pixels."""

import torch
from torch import Tensor, nn

from trainables.models.backbones import BACKBONES, Backbone
from trainables.models.decoder import MlDecoder
from trainables.models.features import Features, coarser, features_of_map


class ConvNet(nn.Sequential):
    def forward(self, images: Tensor) -> Features:
        return features_of_map(super().forward(images))


def build_backbone(kind: Backbone) -> nn.Module:
    """Randomly initialised layers from normalised images to `Features`."""
    if kind.library:
        from trainables.models.library_networks import build_library_network

        return build_library_network(kind, weights=None)
    if kind.trunk == "tiny":
        return ConvNet(*_tiny_layers())
    if not BACKBONES[kind.trunk].pools_a_map:
        from trainables.models.vision_transformers import Transformer

        transformer = Transformer(kind.trunk)
        if kind.trunk == "tiny_vit":  # Linear patches learn nothing from so few images.
            transformer.patch_embed.proj = nn.Sequential(*_tiny_layers())
        return transformer
    from torchvision.models import get_model

    layers = ConvNet()
    for layer_name, layer in get_model(kind.trunk).named_children():
        if layer_name not in ("avgpool", "fc"):
            layers.add_module(layer_name, layer)
    return layers


def _tiny_layers() -> list[nn.Module]:
    return [
        *_conv_block(3, 16, kernel=4, stride=2),
        *_conv_block(16, 32, kernel=4, stride=2),
        *_conv_block(32, BACKBONES["tiny"].features, kernel=3, stride=1),
    ]


def _conv_block(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class Encoder(nn.Module):
    """uint8 pixels `[B, H, W, 3]` -> `Features`.

    For a patch head, the tokens are averaged down to the backbone's grid. With an ML-Decoder the
    pooled features are `[B, C, D]`, one vector for each class.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        kind: Backbone,
        backbone: nn.Module,
        precision: str,
        head: str = "linear",
        classes: int = 0,
    ) -> None:
        super().__init__()
        self.decoder = MlDecoder(kind.features, classes, kind.decoder) if kind.decoder else None
        self.backbone = backbone.to(memory_format=torch.channels_last)
        self.bf16 = precision == "bf16"
        self._kind, self._for_patch_head = kind, head == "patch"
        for name in ("mean", "std"):
            values = 255 * torch.tensor(kind.normalisation[name])
            self.register_buffer(name, values, persistent=False)

    def forward(self, pixels: Tensor) -> Features:
        # Permuting [B, H, W, 3] gives channels-last strides with no copy.
        images = ((pixels - self.mean) / self.std).permute(0, 3, 1, 2)
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self.bf16):
            pooled, tokens = self.backbone(images)
            if self.decoder:
                pooled = self.decoder(tokens.movedim(-1, 1)).float()
            if self._for_patch_head:
                tokens = coarser(tokens, self._kind.grid_side(pixels.shape[1]))
            if self._for_patch_head and self._kind.reads_text:
                tokens = self.backbone.embed_tokens(tokens)  # type: ignore[operator]
        return Features(pooled, tokens)

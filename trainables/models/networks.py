"""The backbones, and the classifier with one linear head for each trial in a pack."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from trainables.models.backbones import BACKBONES, IMAGENET
from trainables.models.decoder import MlDecoder


def build_backbone(name: str) -> nn.Module:
    """Randomly initialised layers from normalised images to a spatial map `[B, D, h, w]`."""
    name = BACKBONES[name].trunk
    if name == "tiny":
        return nn.Sequential(
            *_conv_block(3, 16, kernel=4, stride=2),
            *_conv_block(16, 32, kernel=4, stride=2),
            *_conv_block(32, BACKBONES[name].features, kernel=3, stride=1),
        )
    if not BACKBONES[name].pools_a_map:
        from trainables.models.transformers import Transformer

        transformer = Transformer(name)
        if name == "tiny_vit":  # Linear patches learn nothing from so few images.
            transformer.patch_embed.proj = build_backbone("tiny")
        return transformer
    from torchvision.models import get_model

    layers = nn.Sequential()
    for layer_name, layer in get_model(name).named_children():
        if layer_name not in ("avgpool", "fc"):
            layers.add_module(layer_name, layer)
    return layers


def _conv_block(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class Encoder(nn.Module):
    """uint8 pixels `[B, H, W, 3]` -> a spatial map `[B, D, h, w]`, or a decoder's `[B, C, D]`."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        precision: str,
        normalisation: Mapping[str, list[float]] = IMAGENET,
        decoder: MlDecoder | None = None,
    ) -> None:
        super().__init__()
        self.decoder = decoder
        self.backbone = backbone.to(memory_format=torch.channels_last)
        self.bf16 = precision == "bf16"
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(normalisation[name]), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        # Permuting [B, H, W, 3] gives channels-last strides with no copy.
        images = ((pixels - self.mean) / self.std).permute(0, 3, 1, 2)
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self.bf16):
            spatial_map: Tensor = self.backbone(images)
            return self.decoder(spatial_map) if self.decoder else spatial_map


def build_encoder(name: str, backbone: nn.Module, precision: str, classes: int) -> Encoder:
    kind = BACKBONES[name]
    decoder = MlDecoder(kind.features, classes, kind.decoder) if kind.decoder else None
    return Encoder(backbone, precision, kind.normalisation, decoder)


def pool(spatial_map: Tensor) -> Tensor:
    return spatial_map.mean(dim=(2, 3), dtype=torch.float32)


def boosted_logits(class_maps: Tensor, boost: float) -> Tensor:
    """BoostLU (Kim et al. 2023): `[B, C, h, w]` -> `[B, C]`."""
    return (boost * class_maps).where(class_maps > 0, class_maps).mean(dim=(2, 3))


class Classifier(nn.Module):
    """Pixels or cached features -> fp32 logits `[T, B, C]`. Every head starts the same."""

    def __init__(
        self, encoder: Encoder | None, features: int, classes: int, trials: int, boost: float = 1
    ) -> None:
        super().__init__()
        self.encoder, self.boost = encoder, boost
        head = nn.Linear(features, classes)
        if encoder and encoder.decoder:
            encoder.decoder.initialise(head)
        self.weight = nn.Parameter(head.weight.detach().repeat(trials, 1, 1))
        self.bias = nn.Parameter(head.bias.detach().repeat(trials, 1))

    def expect_one_label(self) -> None:
        """On centred features only the bias can lower all outputs, and Adam moves it too slowly."""
        self.bias.data -= math.log(max(self.bias.shape[1] - 1, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        head = self.weight.flatten(0, 1), self.bias.flatten()
        if self.encoder is None:
            logits = nn.functional.linear(inputs, *head)
        elif self.encoder.decoder:
            by_class = self.encoder(inputs).float()
            return torch.einsum("bcd,tcd->tbc", by_class, self.weight) + self.bias[:, None]
        elif self.boost == 1:
            logits = nn.functional.linear(pool(self.encoder(inputs)), *head)
        else:
            positions = self.encoder(inputs).float().movedim(1, -1)
            class_maps = nn.functional.linear(positions, *head).movedim(-1, 1)
            logits = boosted_logits(class_maps, self.boost)
        return logits.unflatten(1, self.bias.shape).transpose(0, 1)

"""Descriptions of the backbones, so that a sweep can be planned without importing torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from trainables.io.fingerprints import fingerprint

NO_BACKBONE = "none"
"""The backbone name of a model that reads a feature table instead of images."""
RANDOM = "random"
"""The value of the `weights` setting that asks for randomly initialised weights."""
ONE_LABEL = "one-label"
"""Replaces the fingerprint of the weights in the keys of trials that read a feature table."""

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_CENTRED = {"mean": [0.5] * 3, "std": [0.5] * 3}
_CLIP = {"mean": [0.48145466, 0.4578275, 0.40821073], "std": [0.26862954, 0.26130258, 0.27577711]}
_LARGEST_GRID = 8
"""The most tokens per side that a patch head reads. Finer grids are averaged down to this."""


@dataclass(frozen=True)
class Decoder:
    """The size of an ML-Decoder: its embedding width, hidden width and attention heads."""

    width: int
    hidden: int
    heads: int


@dataclass(frozen=True)
class Backbone:
    """The size and the properties of one backbone. `networks.build_backbone` builds it."""

    trunk: str
    """The name of the architecture without any decoder. Initial weights must match it."""
    features: int
    """The width of the pooled features."""
    parameters: int
    macs_per_pixel: int
    """Multiply-accumulates per input pixel in a forward pass, used to estimate training time."""
    min_resolution: int
    """The smallest usable input side.

    Below it, a ResNet's last feature map is 1×1, and batch norm fails on a batch of one.
    """
    token_width: int
    stride: float
    """The distance in input pixels between neighbouring tokens."""
    flips: bool = True
    """Whether training may mirror images. False for the tiny networks, which read digits."""
    pools_a_map: bool = True
    """Whether the pooled features are the mean of the tokens, as BoostLU requires."""
    decoder: Decoder | None = None
    normalisation: dict[str, list[float]] = field(default_factory=lambda: IMAGENET)
    library: str | None = None
    """`timm` or `transformers`, if that library builds the network from `config`."""
    config: Mapping[str, Any] = field(default_factory=dict)
    resolution: int | None = None
    """The resolution that the model was made for. If set, it replaces the preset's."""
    reads_text: bool = False
    """Whether this is an image–text model, with features comparable to embedded class names."""

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        """Rebuild a description that was stored with `dataclasses.asdict`."""
        decoder = Decoder(**content["decoder"]) if content["decoder"] else None
        return cls(**{**content, "decoder": decoder})

    def width(self, head: str) -> int:
        """Return the width of the features that the last linear layer reads."""
        return self.decoder.width if self.decoder else self.feature_width(head)

    def feature_width(self, head: str) -> int:
        """Return the width of the features that the backbone gives a `linear` or `patch` head."""
        return self.token_width if head == "patch" else self.features

    @property
    def identity(self) -> str:
        """The name of a timm or transformers network in segment keys.

        The `backbone` setting cannot be used for this, because it may contain a path.
        """
        return f"{self.library}:{self.trunk}:{fingerprint(self.config, self.normalisation)[:16]}"

    def grid_side(self, resolution: int) -> int:
        """Return the number of tokens per side of the square grid that a patch head reads."""
        return max(1, min(_LARGEST_GRID, round(resolution / self.stride)))


@dataclass(frozen=True, kw_only=True)
class PluginBackbone(Backbone):
    """A plug-in's backbone, with one trial's settings."""

    build: Callable[[], Any]
    code: str
    """A hash of its code, its settings, and any weights that it loads itself."""

    @property
    def identity(self) -> str:
        return f"plugin:{self.trunk}:{self.code}"


_RESNET50 = Backbone(
    "resnet50",
    features=2048,
    parameters=23_508_032,
    macs_per_pixel=81_500,
    min_resolution=33,
    token_width=2048,
    stride=32,
)
_TINY = Backbone(
    "tiny",
    features=64,
    parameters=27_616,
    macs_per_pixel=1_500,
    min_resolution=16,
    token_width=64,
    stride=4,
    flips=False,
)
_VIT = Backbone(
    "vit",
    features=768,
    parameters=85_798_656,
    macs_per_pixel=350_000,
    min_resolution=16,
    token_width=768,
    stride=16,
    pools_a_map=False,
    normalisation=_CENTRED,
)
_VIT_B16 = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}

BACKBONES = {
    "resnet50": _RESNET50,
    "resnet18": Backbone(
        "resnet18",
        features=512,
        parameters=11_176_512,
        macs_per_pixel=36_200,
        min_resolution=33,
        token_width=512,
        stride=32,
    ),
    "resnet50_mldecoder": replace(
        _RESNET50, parameters=30_597_184, pools_a_map=False, decoder=Decoder(768, 2048, 8)
    ),
    "vit": _VIT,
    "vit_clip": replace(_VIT, trunk="vit_clip", parameters=85_799_424, normalisation=_CLIP),
    "dinov2_small": Backbone(
        "dinov2_small",
        features=768,
        parameters=22_056_192,
        macs_per_pixel=122_000,
        min_resolution=16,
        token_width=384,
        stride=14,
        pools_a_map=False,
    ),
    "dinov2_base": Backbone(
        "dinov2_base",
        features=1536,
        parameters=86_579_712,
        macs_per_pixel=462_000,
        min_resolution=16,
        token_width=768,
        stride=14,
        pools_a_map=False,
    ),
    "siglip_base": replace(
        _VIT,
        trunk="siglip",
        parameters=92_884_224,
        library="transformers",
        config={"vision_config": {**_VIT_B16, "patch_size": 16}, "text_config": _VIT_B16},
        resolution=224,
        reads_text=True,
    ),
    "tiny": _TINY,
    "tiny_mldecoder": replace(
        _TINY, parameters=57_120, pools_a_map=False, decoder=Decoder(64, 64, 2)
    ),
    "tiny_vit": replace(
        _TINY, trunk="tiny_vit", features=128, parameters=57_184, pools_a_map=False
    ),
}
"""The built-in backbones, by their value of the `backbone` setting."""

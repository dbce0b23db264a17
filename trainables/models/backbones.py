"""What planning needs to know of each backbone, without building it."""

from dataclasses import dataclass, field, replace

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_CENTRED = {"mean": [0.5] * 3, "std": [0.5] * 3}
_CLIP = {"mean": [0.48145466, 0.4578275, 0.40821073], "std": [0.26862954, 0.26130258, 0.27577711]}


@dataclass(frozen=True)
class Decoder:
    width: int
    hidden: int
    heads: int


@dataclass(frozen=True)
class Backbone:
    trunk: str
    """The architecture that initial weights fit."""
    features: int
    parameters: int
    macs_per_pixel: int
    """Multiply-accumulates of a forward pass, for estimates of time."""
    min_resolution: int
    """Below it a ResNet's last map is 1×1, and batch norm fails on a batch of one."""
    flips: bool = True
    """False for the digits networks: a mirrored digit is not the same digit."""
    pools_a_map: bool = True
    decoder: Decoder | None = None
    normalisation: dict[str, list[float]] = field(default_factory=lambda: IMAGENET)

    @property
    def width(self) -> int:
        """Of the features that the head reads."""
        return self.decoder.width if self.decoder else self.features


NO_BACKBONE = "none"
"""Of a model that reads a feature table."""

_RESNET50 = Backbone("resnet50", 2048, 23_508_032, 81_500, min_resolution=33)
_TINY = Backbone("tiny", 64, 27_616, 1_500, min_resolution=16, flips=False)
_VIT = Backbone("vit", 768, 85_798_656, 350_000, 16, pools_a_map=False, normalisation=_CENTRED)

BACKBONES = {
    "resnet50": _RESNET50,
    "resnet18": Backbone("resnet18", 512, 11_176_512, 36_200, min_resolution=33),
    "resnet50_mldecoder": replace(
        _RESNET50, parameters=30_597_184, pools_a_map=False, decoder=Decoder(768, 2048, 8)
    ),
    "vit": _VIT,
    "vit_clip": replace(_VIT, trunk="vit_clip", parameters=85_799_424, normalisation=_CLIP),
    "dinov2_small": Backbone("dinov2_small", 768, 22_056_192, 122_000, 16, pools_a_map=False),
    "tiny": _TINY,
    "tiny_mldecoder": replace(
        _TINY, parameters=57_120, pools_a_map=False, decoder=Decoder(64, 64, 2)
    ),
    "tiny_vit": replace(
        _TINY, trunk="tiny_vit", features=128, parameters=57_184, pools_a_map=False
    ),
}

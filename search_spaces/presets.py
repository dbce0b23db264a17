"""Backbone, resolution, optimiser and epochs, under one name."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from search_spaces.annotation import RECIPE, SHORT_RECIPE
from search_spaces.settings import RELEASED_START, Value

_SHARED: dict[str, Value] = {
    "epochs": 10,
    "batch_size": 16,
    "precision": "auto",
    "subsample": 1.0,
    "cache_gb": 20.0,
    "positives": 1,
    "validation": "full",
    "head": "linear",
    "head_init": RELEASED_START,
}
FEW_IMAGES = 500
"""With fewer train images, ten epochs are so few steps that a higher rate validates better."""


@dataclass(frozen=True)
class Preset:
    name: str
    summary: str
    settings: Mapping[str, Value]
    pretrained: str = "a1_in1k"
    """The weights of any backbone that has several."""
    frozen: bool = False
    """Train heads alone, on cached features."""
    by_dataset: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)
    by_backbone: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)
    for_few_images: Mapping[str, Value] = field(default_factory=dict)
    for_annotation: Mapping[str, Value] = field(default_factory=lambda: SHORT_RECIPE)
    """What the annotation-cost paper's methods change."""
    rate: Callable[[int, int, str], float] | None = None
    """Gives `lr` from the features' width, the number of train images and the head."""

    def recipe_for(self, head_init: Value | None) -> "Preset":
        """This preset, or under `head_init=torch`, the one of its name in the first release."""
        return _RELEASED[self.name] if head_init == RELEASED_START else self

    def defaults(self, dataset: str, annotation: bool = False) -> dict[str, Value]:
        changes = self.for_annotation if annotation else self.by_dataset.get(dataset, {})
        return {**_SHARED, **self.settings, **changes}


_RELEASED = {
    preset.name: preset
    for preset in (
        Preset(
            "paper",
            "the recipe of the method's paper: ResNet-50 at 448, fine-tuned",
            {"backbone": "resnet50", "resolution": 448, "lr": 1e-5, "tiles": 4},
            pretrained="imagenet1k_v1",
            by_dataset={"voc": {"batch_size": 8}, "cub": {"batch_size": 8, "lr": 5e-5, "tiles": 5}},
            for_annotation=RECIPE,
        ),
        Preset(
            "small",
            "ResNet-18 at 128, fine-tuned",
            {"backbone": "resnet18", "resolution": 128, "lr": 3e-4},
            for_few_images={"lr": 1e-3},
            for_annotation={**SHORT_RECIPE, "augmentation": "strong"},
        ),
        Preset(
            "probe",
            "heads on cached ResNet-50 features at 224",
            {"backbone": "resnet50", "resolution": 224, "lr": 1e-3},
            frozen=True,
            by_backbone={"dinov2_small": {"lr": 3e-4}},
            for_few_images={"lr": 3e-3},
        ),
        Preset(
            "tiny",
            "a three-layer network trained from scratch; the default for digits",
            {"backbone": "tiny", "resolution": 32, "lr": 1e-2},
            # At the convolutions' rate, attention learns next to nothing.
            by_backbone={name: {"lr": 1e-3} for name in ("tiny_mldecoder", "tiny_vit")},
        ),
    )
}


def probe_rate(width: int, train_images: int, head: str) -> float:
    """More features, or more steps, take a head further at the same rate, so both lower it.

    A patch head needs a higher one, since each class learns from one token of an image.
    """
    scale = 1.0 if head == "patch" else 0.3
    return float(f"{scale / math.sqrt(width * max(train_images, 1)):.0e}")


def _revised(name: str, **settings: Value) -> Preset:
    return replace(_RELEASED[name], settings={**_RELEASED[name].settings, **settings})


PRESETS = {
    **_RELEASED,
    "small": _revised("small", head_init="prior"),
    "probe": replace(
        _revised("probe", head_init="prior"),
        by_backbone={},
        for_few_images={},
        rate=probe_rate,
    ),
    # From scratch, zero weights hold back the layers below them.
    "tiny": _revised("tiny", head_init="random", lr=5e-3, ema="auto"),
}


def follows_first_release(preset: Preset, fixed: Mapping[str, Value]) -> bool:
    """Whether a search keeps the first release's grids, and may fork just before its last epoch."""
    return fixed.get("head_init", preset.defaults("")["head_init"]) == RELEASED_START


def default_preset(dataset: str, frozen: bool) -> str:
    """`frozen` says that the data or the method needs frozen features."""
    return "probe" if frozen else "tiny" if dataset == "digits" else "paper"

"""Backbone, resolution, optimiser and epochs, under one name."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from search_spaces.annotation import RECIPE, SHORT_RECIPE
from search_spaces.settings import Value

_SHARED: dict[str, Value] = {
    "epochs": 10,
    "batch_size": 16,
    "precision": "auto",
    "subsample": 1.0,
    "cache_gb": 20.0,
    "positives": 1,
    "validation": "full",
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

    def defaults(self, dataset: str, annotation: bool = False) -> dict[str, Value]:
        changes = self.for_annotation if annotation else self.by_dataset.get(dataset, {})
        return {**_SHARED, **self.settings, **changes}


PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            "paper",
            "the recipe of the method's paper: ResNet-50 at 448, fine-tuned",
            {"backbone": "resnet50", "resolution": 448, "lr": 1e-5},
            pretrained="imagenet1k_v1",
            by_dataset={"voc": {"batch_size": 8}, "cub": {"batch_size": 8, "lr": 5e-5}},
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
            "linear heads on cached ResNet-50 features at 224",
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


def default_preset(dataset: str, table: bool) -> str:
    return "probe" if table else "tiny" if dataset == "digits" else "paper"

"""Exported models with random weights, for tests that need no training."""

from dataclasses import asdict

import torch

from trainables.models.backbones import BACKBONES, NO_BACKBONE
from trainables.models.exported import ExportedModel, Member
from trainables.models.ml_decoder import MlDecoder
from trainables.models.networks import build_backbone

CLASSES = ["cat", "sea lion", '<b>"é"</b>']


def member(backbone="tiny", resolution=32, head="linear", boost=1, backbone_of=None, kind=None):
    torch.manual_seed(resolution)
    kind = kind or BACKBONES[backbone]
    width, classes = kind.width(head), len(CLASSES)
    tensors = {"head.weight": torch.randn(classes, width), "head.bias": torch.zeros(classes)}
    tensors["head.weight"] /= width**0.5
    if backbone_of is None:
        tensors |= build_backbone(kind).state_dict(prefix="backbone.")
    if kind.decoder:
        decoder = MlDecoder(kind.features, classes, kind.decoder, "fp32")
        tensors |= decoder.state_dict(prefix="decoder.")
    architecture = asdict(kind) if kind.library else None
    described = backbone, resolution, kind.normalisation, "fp32", boost, head, architecture
    return Member(tensors, *described, backbone_of=backbone_of)


def model_of(*members):
    return ExportedModel(members, CLASSES, [0.5, 0.45, 0.55], {"method": "an"})


def identity_model(classes=CLASSES):
    """A model of a feature table, whose logits are its inputs."""
    count = len(classes)
    tensors = {"head.weight": torch.eye(count), "head.bias": torch.zeros(count)}
    table = Member(tensors, NO_BACKBONE, 0, {"mean": [0] * count, "std": [1] * count}, "fp32", 1)
    return ExportedModel([table], list(classes), [0.5] * count, {})

"""Saves, loads and runs an exported model: one safetensors file with all that prediction needs."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from search_spaces.errors import UserError
from trainables.evaluation.thresholds import probabilities
from trainables.io.files import check_version, replacing
from trainables.models.backbones import BACKBONES, NO_BACKBONE, Backbone
from trainables.models.devices import CPU, fast_precisions
from trainables.models.heads import Classifier
from trainables.models.ml_decoder import MlDecoder
from trainables.models.networks import Encoder, build_backbone
from trainables.models.tensor_files import check_tensors, save_tensors
from trainables.models.traced import Graph, TracedNetwork

FORMAT = "tuner-model"
VERSION = 3
_BATCH_SIZE = 16
_MODEL_METADATA = "classes", "thresholds", "provenance"


@dataclass(frozen=True, eq=False)
class Member:
    """One backbone and its head. An ensemble has several members, and adds up their logits."""

    tensors: Mapping[str, Tensor]
    """`head.weight`, `head.bias`, `decoder.*`, and `backbone.*` with the library's tensor names."""
    backbone: str
    resolution: int
    normalisation: dict[str, list[float]]
    """The `mean` and `std` of RGB values from 0 to 1, or of a feature table's columns."""
    precision: str
    boost: float
    """BoostLU's factor for positive class scores. 1 turns BoostLU off."""
    head: str = "linear"
    architecture: dict[str, Any] | None = None
    """The fields of the `Backbone`, if it is not a built-in one."""
    backbone_of: int | None = None
    """The index of an earlier member, if this member shares its backbone and stores no copy."""
    graphs: dict[str, Graph] | None = None
    """The steps of a plug-in's `backbone` and `decoder`, whose tensors have those prefixes."""

    def description(self) -> dict[str, Any]:
        """Return every field except the tensors, for the file's metadata."""
        names = (name for name in _MEMBER_METADATA if name != "graphs" or self.graphs)
        return {name: getattr(self, name) for name in names}

    def tensors_of(self, prefix: str) -> dict[str, Tensor]:
        """Return the tensors of `head`, `decoder` or `backbone`, without that prefix."""
        own = (name for name in self.tensors if name.startswith(f"{prefix}."))
        return {name.removeprefix(f"{prefix}."): self.tensors[name] for name in own}

    def traced(self, part: str) -> TracedNetwork | None:
        """Return the `backbone` or the `decoder`, if it came from a plug-in."""
        graph = (self.graphs or {}).get(part)
        return TracedNetwork(graph, self.tensors_of(part)) if graph else None


_MEMBER_METADATA = [field.name for field in fields(Member) if field.name != "tensors"]


@dataclass(frozen=True, eq=False)
class ExportedModel:
    """A trained model with its class names, its decision thresholds and how it was made."""

    members: Sequence[Member]
    classes: list[str]
    thresholds: list[float]
    provenance: dict[str, Any]

    @property
    def reads_images(self) -> bool:
        """Whether the inputs are images, rather than rows of a feature table."""
        return self.members[0].backbone != NO_BACKBONE

    @property
    def resolutions(self) -> list[int]:
        """The distinct input sizes that the members need, in ascending order."""
        return sorted({member.resolution for member in self.members})

    @property
    def table_width(self) -> int:
        """The number of columns that a model of a feature table takes."""
        return len(self.members[0].normalisation["mean"])

    def save(self, path: Path) -> None:
        """Write the model to a safetensors file, in the oldest format that can hold it.

        The first member is stored at the top level, where format 1 stores its only member.
        """
        first, *others = self.members
        content = {name: getattr(self, name) for name in _MODEL_METADATA} | first.description()
        content["members"] = [member.description() for member in others]
        fits_format_1 = not others and first.head == "linear" and not first.architecture
        metadata = {name: json.dumps(value) for name, value in content.items()}
        version = 1 if fits_format_1 else 2
        if any(member.graphs for member in self.members):
            version = VERSION
        metadata |= {"format": FORMAT, "version": str(version)}
        tensors = {
            _tensor_prefix(index) + name: tensor
            for index, member in enumerate(self.members)
            for name, tensor in member.tensors.items()
        }
        with replacing(path) as scratch:
            save_tensors(scratch, tensors, metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` wrote. Any other file raises a UserError."""
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                if metadata.get("format") != FORMAT:
                    raise ValueError("it has no class names")
                check_version(path, int(metadata["version"]), VERSION)
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            check_tensors(tensors, metadata)
            members = _read_members(metadata, tensors)
            for member in members:  # A graph with an unknown operator is refused now.
                for part in member.graphs or ():
                    member.traced(part)
            return cls(members, **{name: json.loads(metadata[name]) for name in _MODEL_METADATA})
        except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
            cause = error if path.is_file() else "there is no such file"
            raise UserError(
                f"{path} is not a complete exported model: {cause}. `tuner export` writes one."
            ) from error

    def scores(self, inputs: Mapping[int, np.ndarray], device: torch.device = CPU) -> np.ndarray:
        """Return the probability of each class for each input: float64 `[B, C]`.

        `inputs` holds uint8 pixels `[B, H, W, 3]` for each of `resolutions`. A feature table's
        resolution is 0, and its rows are `[B, D]`. An overflow raises a FloatingPointError.
        """
        if device not in self._networks:
            self._networks[device] = ExportedNetwork(self, fast_precisions(device)).to(device)
        count = len(next(iter(inputs.values())))
        batches = []
        with torch.inference_mode():
            for start in range(0, count, _BATCH_SIZE):
                parts = (inputs[side][start : start + _BATCH_SIZE] for side in self.resolutions)
                batch = [torch.from_numpy(part).to(device) for part in parts]
                batches.append(self._networks[device](*batch))
            logits = torch.cat(batches).cpu().numpy()
        if not np.isfinite(logits).all():
            raise FloatingPointError("the model's outputs are not finite")
        return probabilities(logits)

    @cached_property
    def _networks(self) -> dict[torch.device, "ExportedNetwork"]:
        """The networks that have been built so far, by their device."""
        return {}


class ExportedNetwork(nn.Module):
    """An exported model as a torch module. It takes one batch for each of the model's resolutions.

    A backbone computes in the precision that it was trained in if that is one of `precisions`, and
    otherwise in fp32.
    """

    def __init__(self, model: ExportedModel, precisions: Collection[str] = ()) -> None:
        super().__init__()
        self._members = model.members
        self._resolutions = model.resolutions
        self._reads_images = model.reads_images
        read_by_patch_heads = {
            _backbone_index(member, index)
            for index, member in enumerate(model.members)
            if member.head == "patch"
        }
        self.heads = nn.ModuleList(_build_head(member, precisions) for member in model.members)
        self.encoders = nn.ModuleDict()
        for index, member in enumerate(model.members):
            if model.reads_images and member.backbone_of is None:
                head = "patch" if index in read_by_patch_heads else "linear"
                self.encoders[str(index)] = _build_encoder(member, head, precisions)
        self.eval()

    def forward(self, *batches: Tensor) -> Tensor:
        """Return the sum of the members' logits, `[B, C]`."""
        features = {}
        logits = []
        for index, (member, head) in enumerate(zip(self._members, self.heads, strict=True)):
            assert isinstance(head, Classifier)
            inputs = batches[self._resolutions.index(member.resolution)]
            if str(index) in self.encoders:
                features[index] = self.encoders[str(index)](inputs)
            if self._reads_images:
                logits.append(head.read(features[_backbone_index(member, index)])[0])
            else:
                mean = head.bias.new_tensor(member.normalisation["mean"])
                std = head.bias.new_tensor(member.normalisation["std"])
                logits.append(head((inputs.float() - mean) / std)[0])
        return torch.stack(logits).sum(dim=0)


def _build_head(member: Member, precisions: Collection[str]) -> Classifier:
    # A Classifier's tensors have a leading trial axis, which the file leaves out.
    tensors = {name: tensor[None] for name, tensor in member.tensors_of("head").items()}
    classes, width = tensors["bias"].shape[1], 0
    decoder: nn.Module | None = member.traced("decoder")
    if decoder is None:
        width = tensors["weight"].shape[2]
        kind = BACKBONES.get(member.backbone)
        if kind and kind.decoder:
            precision = _precision(member, precisions)
            decoder = MlDecoder(kind.features, classes, kind.decoder, precision)
    head = Classifier(None, width, classes, 1, member.boost, member.head, decoder=decoder)
    tensors |= {f"decoder.{name}": each for name, each in member.tensors_of("decoder").items()}
    head.load_state_dict(tensors)
    return head


def _build_encoder(member: Member, head: str, precisions: Collection[str]) -> Encoder:
    if member.architecture:
        kind = Backbone.from_json(member.architecture)
    else:
        kind = BACKBONES[member.backbone]
    if traced := member.traced("backbone"):
        return Encoder(kind, traced, "fp32", head)  # It was traced in fp32.
    backbone = build_backbone(kind)
    backbone.load_state_dict(member.tensors_of("backbone"))
    return Encoder(kind, backbone, _precision(member, precisions), head)


def _precision(member: Member, precisions: Collection[str]) -> str:
    return member.precision if member.precision in precisions else "fp32"


def _backbone_index(member: Member, index: int) -> int:
    """Return the index of the member that stores this member's backbone."""
    return index if member.backbone_of is None else member.backbone_of


def _read_members(metadata: Mapping[str, str], tensors: Mapping[str, Tensor]) -> list[Member]:
    first = {name: json.loads(metadata[name]) for name in _MEMBER_METADATA if name in metadata}
    others = json.loads(metadata.get("members", "[]"))
    return [
        Member(_tensors_of_member(tensors, index), **description)
        for index, description in enumerate([first, *others])
    ]


def _tensor_prefix(index: int) -> str:
    return f"members.{index}." if index else ""


def _tensors_of_member(tensors: Mapping[str, Tensor], index: int) -> dict[str, Tensor]:
    prefix = _tensor_prefix(index)
    matching = {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }
    # The first member's prefix is empty, so it also matches the tensors of all the others.
    return {name: tensor for name, tensor in matching.items() if not name.startswith("members.")}

"""Turns the checkpoints of a winner into the members (backbone and head) of an exported model."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from search_spaces.errors import UserError
from trainables.io.fingerprints import FileDigests
from trainables.methods.parts import PLUGIN_PREFIX, Part, Parts
from trainables.models.backbones import BACKBONES, RANDOM, Backbone
from trainables.models.exported import Member
from trainables.models.networks import frozen_backbone
from trainables.models.traced import Graph
from trainables.training.recipe import Recipe
from trainables.worker.checkpoints import LostCheckpointError, load_checkpoint
from tuner._backbones.weights import Weights, fetch_weights, identify_weights
from tuner._export.plugin_parts import parts_of, traced_backbone, traced_head
from tuner._progress import Progress
from tuner._requests import Request
from tuner._workspace.sharing import segments_of
from tuner._workspace.winners import Winner
from tuner._workspace.workspace import Workspace

_BACKBONE_PREFIX, _DECODER_PREFIX = "model.encoder.backbone.", "model.encoder.decoder."


def build_members(
    parts: Sequence[tuple[float, Winner]], seed: int, workspace: Workspace, progress: Progress
) -> list[Member]:
    """Return one member for each (weight, winner), with its head multiplied by the weight.

    If several heads were trained on the same frozen backbone, only the first member stores it.
    """
    members: list[Member] = []
    first_member_with: dict[object, int] = {}
    for index, (weight, winner) in enumerate(parts):
        recipe = Recipe(**winner.recipe)
        state = _load_or_retrain(winner, seed, workspace, progress)
        own, backbone = Parts(), _backbone(winner, recipe)
        has_own_head = recipe.parts and _without_prefix(state, _DECODER_PREFIX)
        if has_own_head or recipe.backbone.startswith(PLUGIN_PREFIX):
            own, own_backbone = parts_of(winner)
            backbone = own_backbone or backbone
        tensors, graphs = _head(own.head, state, backbone, winner, weight)
        identity = recipe.backbone, recipe.weights, recipe.resolution, recipe.precision
        backbone_of = first_member_with.get(identity) if backbone and recipe.frozen else None
        if backbone and backbone_of is None:
            if recipe.frozen:
                first_member_with[identity] = index
                network = frozen_backbone(backbone, _initial_weights(winner, workspace, progress))
                of_backbone = network.state_dict()
            else:
                of_backbone = _without_prefix(state, _BACKBONE_PREFIX)
            if own.backbone:
                traced = traced_backbone(backbone, of_backbone, recipe.resolution)
                graphs["backbone"], of_backbone = traced
            tensors |= {f"backbone.{name}": tensor for name, tensor in of_backbone.items()}
        members.append(
            Member(
                tensors,
                backbone=recipe.backbone,
                resolution=recipe.resolution,
                normalisation=backbone.normalisation if backbone else winner.feature_scale or {},
                precision=recipe.precision,
                boost=winner.boost,
                head=recipe.head,
                architecture=_sizes(backbone) if backbone and own.backbone else winner.architecture,
                backbone_of=backbone_of,
                graphs=graphs or None,
            )
        )
    return members


def _backbone(winner: Winner, recipe: Recipe) -> Backbone | None:
    """Return None for a feature table, and for a backbone that only its plug-in can describe."""
    if winner.architecture:
        return Backbone.from_json(winner.architecture)
    return BACKBONES.get(recipe.backbone)


def _sizes(backbone: Backbone) -> dict[str, Any]:
    """Return the description of a plug-in's backbone, without its code."""
    return {field.name: getattr(backbone, field.name) for field in fields(Backbone)}


def _without_prefix(state: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}


def _head(
    own: Part | None,
    state: Mapping[str, Tensor],
    backbone: Backbone | None,
    winner: Winner,
    weight: float,
) -> tuple[dict[str, Tensor], dict[str, Graph]]:
    """Return the tensors of a member's head, and its graph if it is a plug-in's."""
    graphs = {}
    if own:
        shape = _feature_shape(backbone, winner)
        graphs["decoder"], of_decoder = traced_head(own, state, shape, weight)
        tensors = {"head.bias": torch.zeros_like(state["model.bias"])}  # The graph adds the biases.
    else:
        of_decoder = _without_prefix(state, _DECODER_PREFIX)
        tensors = {name: weight * tensor for name, tensor in _head_tensors(state).items()}
    return tensors | {f"decoder.{name}": tensor for name, tensor in of_decoder.items()}, graphs


def _feature_shape(backbone: Backbone | None, winner: Winner) -> tuple[int, ...]:
    """Return the shape of what the head reads of one image."""
    if backbone is None:
        assert winner.feature_scale
        return (len(winner.feature_scale["mean"]),)
    recipe = Recipe(**winner.recipe)
    grid = [backbone.grid_side(recipe.resolution)] * 2 if recipe.head == "patch" else []
    return *grid, backbone.feature_width(recipe.head)


def _head_tensors(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the head's weight and bias, with any standardisation of the features folded in."""
    weight, bias = state["model.weight"].double(), state["model.bias"].double()
    if "model.standardiser.mean" in state:
        weight = weight / state["model.standardiser.std"]
        bias = bias - weight @ state["model.standardiser.mean"].double()
    return {"head.weight": weight.float(), "head.bias": bias.float()}


def _load_or_retrain(
    winner: Winner, seed: int, workspace: Workspace, progress: Progress
) -> dict[str, Tensor]:
    """Load the winner's checkpoint. If it is missing or damaged, run its sweep again first."""
    folder, key = segments_of(workspace), winner.of_seed(seed).key
    try:
        # Loading comes first, since it deletes a damaged checkpoint, which is then trained again.
        state = load_checkpoint(folder, key)
        if folder.has_winner(key):
            return state
        cause = "The winner's scores are missing or damaged"
    except LostCheckpointError as error:
        cause = f"The winner cannot be loaded ({error})"
    from tuner._sweeps.command import run_sweep

    progress.note(f"{cause}, so its sweep is run again.")
    request = Request.from_json(winner.request)
    run_sweep(replace(request, workspace=workspace.root, needs_weights=True), progress)
    if not folder.has_winner(key):
        raise UserError(
            "the data or the machine has changed since that sweep, so running it again gave a new "
            "winner. Export again to get that one."
        )
    return load_checkpoint(folder, key)


def _initial_weights(winner: Winner, workspace: Workspace, progress: Progress) -> Path | None:
    """Return the file of a frozen backbone's weights, or None if they were random."""
    digests, fingerprint = FileDigests(workspace.cache), winner.recipe["weights"]
    if winner.weights_on_hub:
        weights = Weights(winner.weights, fingerprint, **winner.weights_on_hub)
    else:
        weights = identify_weights(winner.recipe["backbone"], winner.weights, digests)
    if weights.fingerprint != fingerprint:
        raise UserError(
            f"{winner.weights} has changed since the sweep. Restore it, or run the sweep again."
        )
    return None if weights.name == RANDOM else fetch_weights(weights, digests, progress.transfer)

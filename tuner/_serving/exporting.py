"""From a finished sweep to a model file."""

from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from torch import Tensor

from search_spaces.errors import UserError, unknown_choice
from trainables import thresholds
from trainables.fingerprints import FileDigests
from trainables.models.backbones import BACKBONES
from trainables.models.exported import ExportedModel
from trainables.models.loading import frozen_backbone
from trainables.models.weights import RANDOM, fetch_weights, identify_weights
from trainables.training.checkpoints import LostCheckpointError, load_checkpoint
from trainables.training.jobs import Recipe
from trainables.training.segments import SCORES
from tuner._driver.progress import Progress
from tuner._environment import switch_off_telemetry
from tuner._request import Request
from tuner._results import ExportResult
from tuner._serving.mlflow_model import log_model
from tuner._serving.selecting import THRESHOLD_RULES, ExportRequest, find_winner
from tuner._workspace.sharing import segments_of
from tuner._workspace.winners import SeedWinner, Winner
from tuner._workspace.workspace import Workspace


def export_winner(request: ExportRequest, progress: Progress) -> ExportResult:
    switch_off_telemetry()
    workspace = Workspace.locate(request.workspace)
    winner, seed = find_winner(request, workspace)
    rule = _threshold_rule(request, winner)
    recipe, folder = Recipe(**winner.recipe), segments_of(workspace)
    state = _checkpoint(winner, seed, workspace, progress)
    with folder.storage.reading(seed.key + SCORES) as path, np.load(path) as stored:
        classes, scores = stored["classes"].tolist(), thresholds.probabilities(stored["val_logits"])
        cuts = {
            "validation": lambda: thresholds.by_f1(scores, stored["val_labels"]),
            "observed": lambda: thresholds.by_observed_positives(scores, stored[_observed(winner)]),
            "cardinality": lambda: thresholds.by_cardinality(
                scores, request.k_mean or winner.k_mean or 0
            ),
        }[rule]().tolist()
    provenance = {
        "tuner": version("partial-label-tuner"),
        "dataset": request.dataset,
        "method": request.method,
        "preset": winner.preset,
        "sweep": winner.sweep,
        "finished": winner.finished,
        "settings": {key: value for key, value in winner.settings.items() if key != "weights"},
        "data_fingerprint": winner.data_fingerprint,
        "weights_fingerprint": recipe.weights,
        "threshold_rule": rule,
        "full_validation_labels": winner.full_validation,
        "full_test_labels": winner.full_test,
        **asdict(seed),
    }
    tensors = {f"head.{name}": state[f"model.{name}"] for name in ("weight", "bias")}
    tensors |= _encoder(winner, state, workspace)
    ExportedModel(
        tensors,
        classes,
        cuts,
        recipe.backbone,
        recipe.resolution,
        winner.feature_scale or BACKBONES[recipe.backbone].normalisation,
        recipe.precision,
        winner.boost,
        provenance,
    ).save(request.out)
    progress.show("Logging the model to MLflow")
    uri = request.tracking_uri or winner.request["tracking_uri"]
    mlflow_model, problem = log_model(request.out, winner.sweep, request.dataset, workspace, uri)
    partial = (
        "the test labels are partial, so test mAP is not comparable with a fully labelled one."
    )
    return ExportResult(
        file=str(request.out),
        dataset=request.dataset,
        method=request.method,
        preset=winner.preset,
        seed=seed.seed,
        val_map=seed.val_map,
        test_map=seed.test_map,
        threshold_rule=rule,
        thresholds=dict(zip(classes, cuts, strict=True)),
        mlflow_model=mlflow_model,
        warnings=tuple(filter(None, [problem, partial * (not winner.full_test)])),
    )


def _observed(winner: Winner) -> str:
    return "val_single" if winner.settings["validation"] == "single" else "val_labels"


def _threshold_rule(request: ExportRequest, winner: Winner) -> str:
    if request.k_mean is not None and not 0 < request.k_mean < float("inf"):
        raise UserError(f"--k-mean must be above 0, not {request.k_mean:g}.")
    rule = request.thresholds or ("cardinality" if request.k_mean else None)
    if rule not in (None, *THRESHOLD_RULES):
        raise unknown_choice("--thresholds value", str(rule), THRESHOLD_RULES)
    if rule != "cardinality" and request.k_mean:
        raise UserError("--k-mean goes with --thresholds cardinality. Leave one of them out.")
    if rule == "validation" and not winner.full_validation:
        raise UserError(
            "--thresholds validation needs a sweep that validated on full labels. Take observed, "
            "or cardinality."
        )
    if rule == "cardinality" and not (request.k_mean or winner.k_mean):
        raise UserError("--thresholds cardinality needs --k-mean: the mean labels an image.")
    on_partial_labels = "cardinality" if winner.k_mean else "observed"
    return rule or ("validation" if winner.full_validation else on_partial_labels)


def _checkpoint(
    winner: Winner, seed: SeedWinner, workspace: Workspace, progress: Progress
) -> dict[str, Tensor]:
    folder = segments_of(workspace)
    try:
        if folder.has_winner(seed.key):
            return load_checkpoint(folder, seed.key)
    except LostCheckpointError:
        pass
    from tuner._driver.run import run_request

    progress.note("The winner's checkpoint or scores are gone, so they are made again.")
    request = Request.from_json(winner.request)
    run_request(replace(request, workspace=workspace.root, needs_weights=True), progress)
    if not folder.has_winner(seed.key):
        raise UserError(
            "the data or the machine has changed since that sweep, so it ran anew. "
            "Export again for the new winner."
        )
    return load_checkpoint(folder, seed.key)


def _encoder(winner: Winner, state: dict[str, Tensor], workspace: Workspace) -> dict[str, Tensor]:
    recipe, prefix = Recipe(**winner.recipe), "model.encoder."
    if winner.feature_scale or not recipe.frozen:
        return {key.removeprefix(prefix): v for key, v in state.items() if key.startswith(prefix)}
    digests = FileDigests(workspace.cache)
    weights = identify_weights(recipe.backbone, winner.weights, digests)
    if weights.fingerprint != recipe.weights:
        raise UserError(
            f"{winner.weights} has changed since the sweep. Restore it, or sweep again."
        )
    path: Path | None = None if weights.name == RANDOM else fetch_weights(weights, digests)
    return frozen_backbone(recipe.backbone, path).state_dict(prefix="backbone.")

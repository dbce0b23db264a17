"""Runs `tuner export`: writes a finished sweep's winner as a model file, and logs it to MLflow."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from search_spaces.settings import HUB_PREFIX
from trainables.models.exported import ExportedModel
from trainables.models.onnx_file import require_onnx
from tuner._environment import switch_off_telemetry
from tuner._export.decisions import Decisions, decide
from tuner._export.members import build_members
from tuner._export.mlflow_model import log_model
from tuner._export.selection import ExportRequest, choose_threshold_rule, find_winner
from tuner._progress import Progress
from tuner._results import ExportResult
from tuner._workspace.sharing import segments_of
from tuner._workspace.winners import SeedWinner, Winner
from tuner._workspace.workspace import Workspace

_PATH_SETTINGS = ("weights", "class_texts")


def export_winner(request: ExportRequest, progress: Progress) -> ExportResult:
    """Write the winner to `request.out`, with thresholds chosen on the validation split."""
    switch_off_telemetry()
    if request.format() == "onnx":
        require_onnx(f"--out {request.out.name}", to_write=True)
    workspace = Workspace.locate(request.workspace)
    winner, seed = find_winner(request, workspace)
    rule = choose_threshold_rule(request, winner)
    members = build_members(winner.parts, seed.seed, workspace, progress)
    keys = [(weight, part.of_seed(seed.seed).key) for weight, part in winner.parts]
    validation = segments_of(workspace).weighted_scores(keys, "val")
    classes = validation["classes"].tolist()
    decisions = decide(rule, validation, request, winner)
    provenance = _provenance(request, winner, seed, decisions)
    model = ExportedModel(members, classes, decisions.thresholds.tolist(), provenance)
    warnings = list(decisions.warnings)
    if request.format() == "onnx":
        warnings += _write_onnx(model, request.out, progress)
    else:
        model.save(request.out)

    progress.show("Logging the model to MLflow")
    uri = request.tracking_uri or winner.request["tracking_uri"]
    mlflow_model, warning = log_model(model, winner.sweep, request.dataset, workspace, uri)
    if warning:
        warnings.insert(0, warning)
    if not winner.full_test:
        warnings.append(
            "the test labels are partial, so test mAP is not comparable with a fully labelled one."
        )
    return ExportResult(
        file=str(request.out),
        dataset=request.dataset,
        method=winner.method,
        preset=winner.preset,
        seed=seed.seed,
        val_map=seed.val_map,
        test_map=seed.test_map,
        threshold_rule=decisions.rule,
        thresholds=dict(zip(classes, model.thresholds, strict=True)),
        mlflow_model=mlflow_model,
        warnings=tuple(warnings),
        format=request.format(),
        target=_target_in_percent(request),
        labels_per_image=decisions.count,
    )


def _write_onnx(model: ExportedModel, path: Path, progress: Progress) -> list[str]:
    """Write the file, and return its warnings."""
    from trainables.models.onnx_export import save_onnx

    progress.show("Converting the model to ONNX")
    save_onnx(model, path)
    lower = sorted({member.precision for member in model.members} - {"fp32"})
    if not lower:
        return []
    return [
        f"the ONNX file computes in fp32, and the model was trained in {' and '.join(lower)}. Its "
        "scores can therefore differ a little from those of training, which needs no action."
    ]


def _target_in_percent(request: ExportRequest) -> dict[str, float]:
    target = request.target()
    return {target.measure: round(100 * target.share, 9)} if target else {}


def _provenance(
    request: ExportRequest, winner: Winner, seed: SeedWinner, decisions: Decisions
) -> dict[str, object]:
    """Return the model file's account of how the model was trained."""
    provenance: dict[str, object] = {
        "tuner": version("partial-label-tuner"),
        "dataset": request.dataset,
        "method": winner.method,
        "preset": winner.preset,
        "sweep": winner.sweep,
        "finished": winner.finished,
        "settings": _settings_without_paths(winner),
        "data_fingerprint": winner.data_fingerprint,
        "weights_fingerprint": winner.recipe["weights"],
        "threshold_rule": decisions.rule,
        "threshold_target": _target_in_percent(request),
        "labels_per_image": asdict(decisions.count) if decisions.count else None,
        "full_validation_labels": winner.full_validation,
        "full_test_labels": winner.full_test,
        **asdict(seed),
    }
    if winner.members:
        provenance["members"] = [
            {"method": part.method, "weight": weight, "settings": _settings_without_paths(part)}
            for weight, part in winner.members
        ]
    return provenance


def _settings_without_paths(winner: Winner) -> dict[str, object]:
    """A model file gets shared, so it should not reveal paths on the machine that made it."""
    return {
        key: value
        for key, value in winner.settings.items()
        if key not in _PATH_SETTINGS and not str(value).startswith(HUB_PREFIX)
    }

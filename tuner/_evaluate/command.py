"""Runs `tuner evaluate`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from search_spaces.errors import UserError
from trainables.models.scorer import Scorer, open_scorer
from tuner._evaluate.cautions import cautions, trust_in
from tuner._evaluate.comparison import compare, match_classes
from tuner._evaluate.figures import score_classes, score_overall
from tuner._evaluate.labelled import Labelled, LabelSource, read_labelled
from tuner._evaluate.page import page_path, write_page
from tuner._evaluate.result import EvaluationResult
from tuner._evaluate.seen import seen_in_training
from tuner._export.prediction import predict_rows, score_pictures
from tuner._progress import Progress
from tuner._workspace.workspace import Workspace


@dataclass(frozen=True)
class EvaluateRequest:
    """The arguments of `tuner evaluate`."""

    model: Path | Scorer
    source: LabelSource
    out: Path | None
    device: str | None
    workspace: Path | None


def run_evaluate(request: EvaluateRequest, progress: Progress) -> EvaluationResult:
    """Score the model at its own thresholds, and write the page if `request.out` names a folder."""
    page = page_path(request.out) if request.out else None
    workspace = Workspace.locate(request.workspace)
    scorer = request.model
    if not isinstance(scorer, Scorer):
        scorer = open_scorer(scorer, request.device)
    model = scorer.model
    labelled = read_labelled(request.source, workspace, progress)
    _check_kind_of_input(scorer, labelled)
    match_classes(model.classes, labelled)  # Labels that do not fit fail before the long part.

    scores = _score(scorer, labelled, progress)
    is_stated_full = request.source.choices.partial is False
    comparison, left_out = compare(
        model.classes, np.array(model.thresholds), scores, labelled, is_stated_full
    )
    overall = score_overall(comparison)
    seen = seen_in_training(model.provenance, labelled, workspace)
    warnings = [*cautions(comparison, overall, seen), *left_out, *labelled.warnings]
    if scorer.fallback:
        warnings.append(scorer.fallback)
    result = EvaluationResult(
        **overall.scores,
        intervals=overall.intervals,
        baseline=overall.baseline,
        classes=score_classes(comparison),
        data=labelled.description,
        images=len(scores),
        labels_per_image=float(comparison.positive.sum(axis=1).mean()),
        predictions_per_image=float(comparison.predicted.sum(axis=1).mean()),
        partial=bool(comparison.unknown.any()),
        trust=trust_in(comparison),
        seen_in_training=None if seen is None else int(seen.sum()),
        page=str(page) if page else None,
        warnings=tuple(warnings),
    )
    if page:
        progress.show("Writing the page")
        write_page(page, result, comparison, labelled.split, model.provenance)
    return result


def _check_kind_of_input(scorer: Scorer, labelled: Labelled) -> None:
    has_images = labelled.split.features is None
    if has_images != scorer.model.reads_images:
        kinds = {True: "images", False: "rows of features"}
        raise UserError(
            f"this model reads {kinds[not has_images]}, but {labelled.description} has "
            f"{kinds[has_images]}. Name data like those that it was trained on."
        )


def _score(scorer: Scorer, labelled: Labelled, progress: Progress) -> np.ndarray:
    split = labelled.split
    if split.features is not None:
        return predict_rows(scorer, split.ids, split.own_features(), labelled.description).scores
    return score_pictures(scorer, split.pictures, progress)

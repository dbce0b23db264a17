"""The public functions that use an exported model: `load`, `predict` and `evaluate`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search_spaces.errors import UserError
from tuner._api.arguments import location, optional, path, several, switch, text, word
from tuner._api.calls import public
from tuner._api.datasets import comma_separated_names, label_source, user_path
from tuner._evaluate.result import EvaluationResult
from tuner._progress import SILENT, open_progress
from tuner._workspace.sharing import attach_storage
from tuner._workspace.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from trainables.models.scorer import Scorer


class Model:
    """An exported model that stays in memory. `tuner.load` returns one."""

    def __init__(self, scorer: "Scorer") -> None:
        self._scorer = scorer

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the scores."""
        return list(self._scorer.model.classes)

    @property
    def thresholds(self) -> dict[str, float]:
        """The score that each class must exceed to be a label."""
        return dict(zip(self.classes, self._scorer.model.thresholds, strict=True))

    def predict(self, inputs: Any, *, skip_bad: bool = False) -> "pd.DataFrame":
        """Label paths, PIL images, bytes or arrays. Calling the model does the same.

        The result has the columns `image`, `labels`, and `score_CLASS` for each class.
        """
        from tuner._export.python_inputs import predict_objects

        return predict_objects(self._scorer, inputs, switch("skip_bad", skip_bad)).to_frame()

    __call__ = predict

    def __repr__(self) -> str:
        return f"<tuner.Model of {len(self.classes)} classes on {self._scorer.device}>"


@public
def load(model: str | Path, *, device: str | None = None) -> Model:
    """Load a file from `export` into memory, to make any number of predictions with it."""
    file = path("model", model)
    device = optional(text, "device", device)
    from trainables.models.scorer import open_scorer

    return Model(open_scorer(file, device))


@public
def predict(
    model: str | Path,
    inputs: str | Path | Iterable[str | Path],
    *,
    skip_bad: bool = False,
    device: str | None = None,
) -> "pd.DataFrame":
    """Label images, folders or feature tables with a file from `export`.

    The result has the columns `image`, `labels`, and `score_CLASS` for each class.
    """
    file = path("model", model)
    paths = several(path, "inputs", inputs)
    skip_bad = switch("skip_bad", skip_bad)
    device = optional(text, "device", device)
    from tuner._export.prediction import predict_files

    return predict_files(file, paths, skip_bad, SILENT, device).to_frame()


@public
def evaluate(
    model: str | Path | Model,
    labels: "str | Path | pd.DataFrame",
    *,
    out: str | Path | None = None,
    data: str | Path | None = None,
    device: str | None = None,
    images: str | Path | None = None,
    partial: bool = False,
    full: bool = False,
    skip_bad: bool = False,
    classes: str | Path | None = None,
    id_column: str | None = None,
    label_columns: str | Iterable[str] = (),
    tag_separator: str | None = None,
    encoding: str | None = None,
    minus_one: str | None = None,
    blank: str | None = None,
    storage: str | Path | None = None,
    workspace: str | Path | None = None,
    quiet: bool = False,
) -> EvaluationResult:
    """Score a model on a dataset's test split, on a label file, or on a DataFrame of labels."""
    from tuner._datasets.formats.content import ReadOptions
    from tuner._datasets.intake import IntakeOptions
    from tuner._evaluate.command import EvaluateRequest, run_evaluate
    from tuner._evaluate.labelled import LabelSource

    options = ReadOptions(
        optional(user_path, "classes", classes),
        optional(word, "id_column", id_column),
        comma_separated_names("label_columns", label_columns),
        optional(text, "tag_separator", tag_separator),
        optional(text, "encoding", encoding),
        optional(text, "minus_one", minus_one),
        optional(text, "blank", blank),
    )
    stated = switch("partial", partial), switch("full", full)
    if all(stated):
        raise UserError("the labels cannot be both partial and full. Keep one of the two.")
    choices = IntakeOptions(
        optional(user_path, "images", images),
        partial=stated[0] if any(stated) else None,
        skip_bad=switch("skip_bad", skip_bad),
    )
    # A string stays as it is, since `./pets` is a file and `pets` is a dataset.
    target = text("labels", labels) if isinstance(labels, str) else label_source(labels)
    request = EvaluateRequest(
        model._scorer if isinstance(model, Model) else path("model", model),
        LabelSource(target, optional(path, "data", data), options, choices),
        optional(path, "out", out),
        optional(text, "device", device),
        optional(path, "workspace", workspace),
    )
    if isinstance(model, Model) and request.device:
        raise UserError("a loaded model has its device already. Give device to tuner.load.")
    quiet = switch("quiet", quiet)
    attach_storage(Workspace.locate(request.workspace), optional(location, "storage", storage))
    with open_progress(quiet) as progress:
        return run_evaluate(request, progress)


@public
def load_mlflow_model(file: str) -> object:
    """Load an exported file for `mlflow.pyfunc.load_model`."""
    from tuner._export.mlflow_serving import MlflowModel

    return MlflowModel(Path(file))

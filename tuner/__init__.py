"""Staged hyperparameter search for multi-label classifiers trained from partial labels."""

from tuner import _shadowing  # noqa: F401

# isort: split
from search_spaces.errors import UserError
from tuner._api import auto, export, load_mlflow_model, plan, predict, report, study, sweep, train
from tuner._results import (
    AutoResult,
    ExportResult,
    PlanResult,
    ReportResult,
    StudyResult,
    SweepResult,
    TrainingError,
    TrainResult,
)

__all__ = [
    "AutoResult",
    "ExportResult",
    "PlanResult",
    "ReportResult",
    "StudyResult",
    "SweepResult",
    "TrainResult",
    "TrainingError",
    "UserError",
    "auto",
    "export",
    "plan",
    "predict",
    "report",
    "study",
    "sweep",
    "train",
]

# Stored MLflow models name this package as their loader, and MLflow looks for this name in it.
_load_pyfunc = load_mlflow_model
del load_mlflow_model

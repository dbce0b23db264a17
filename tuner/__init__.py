"""Staged hyperparameter search for multi-label classifiers trained from partial labels."""

from tuner import _shadowing  # noqa: F401

# isort: split
from search_spaces.errors import UserError
from tuner._api.datasets import add_dataset, review
from tuner._api.jobs import Job, cancel, jobs, logs, resume, wait
from tuner._api.models import Model, evaluate, load, load_mlflow_model, predict
from tuner._api.results import export, report, trials
from tuner._api.training import auto, plan, study, sweep, train
from tuner._datasets.result import DatasetResult
from tuner._evaluate.result import EvaluationResult
from tuner._jobs.status import JobStatus
from tuner._results import (
    AutoResult,
    ExportResult,
    PlanResult,
    ReportResult,
    StudyResult,
    SweepResult,
    TrainingError,
    TrainResult,
    UnfinishedResult,
)
from tuner._review.result import ReviewResult

__all__ = [
    "AutoResult",
    "DatasetResult",
    "EvaluationResult",
    "ExportResult",
    "Job",
    "JobStatus",
    "Model",
    "PlanResult",
    "ReportResult",
    "ReviewResult",
    "StudyResult",
    "SweepResult",
    "TrainResult",
    "TrainingError",
    "UnfinishedResult",
    "UserError",
    "add_dataset",
    "auto",
    "cancel",
    "evaluate",
    "export",
    "jobs",
    "load",
    "logs",
    "plan",
    "predict",
    "report",
    "resume",
    "review",
    "study",
    "sweep",
    "train",
    "trials",
    "wait",
]

# Logged MLflow models are loaded through this name.
_load_pyfunc = load_mlflow_model
del load_mlflow_model

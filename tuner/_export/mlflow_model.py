"""Logs an exported model to MLflow, with all that serving it needs where tuner is not installed."""

import shutil
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import tuner._export.mlflow_loader as loader
from trainables.models.exported import ExportedModel
from tuner._environment import overriding
from tuner._requests import without_password
from tuner._tracking.schema import Artifact, Node
from tuner._tracking.store import logged_folder_uri, open_experiment
from tuner._wording import first_line
from tuner._workspace.workspace import Workspace

_LOADER_MODULE = "tuner_model_loader"
"""The name under which a model carries `mlflow_loader.py`. Older models name `tuner`."""
_PACKAGES = "tuner", "trainables", "search_spaces", "analysis"
_REQUIREMENTS = (
    "mlflow", "filelock", "numpy", "pandas", "pillow", "pillow-heif", "psutil", "safetensors",
    "scipy", "torch",
)  # fmt: skip


def log_model(
    model: ExportedModel, sweep_id: str, dataset: str, workspace: Workspace, uri: str | None
) -> tuple[str | None, str | None]:
    """Log the model to its sweep's run.

    Return (URI for `mlflow.pyfunc.load_model`, None), or (None, warning) if that fails.
    """
    try:
        client, experiment = open_experiment(workspace, uri, dataset)
        from tuner._tracking.runs import RunTree

        run = RunTree(client, experiment, sweep_id).find(Node.SWEEP)
        if run is None:
            raise LookupError("the store lacks this sweep; run its command again to record it")
        with tempfile.TemporaryDirectory() as scratch:
            folder = _save_pyfunc(model, Path(scratch))
            client.log_artifacts(run.id, str(folder), Artifact.MODEL)
        return logged_folder_uri(client, run.id, Artifact.MODEL), None
    except Exception as error:  # The file is already written, so the export has not failed.
        cause = without_password(first_line(str(error)))
        return None, f"the model was written, but not logged to MLflow ({cause})."


def _save_pyfunc(model: ExportedModel, scratch: Path) -> Path:
    """Write the model in MLflow's layout to a new folder in `scratch`, and return that folder."""
    import mlflow.pyfunc

    model.save(scratch / Artifact.MODEL_FILE)
    _archive_source(scratch / loader.SOURCE_ARCHIVE)
    loader_file = shutil.copyfile(loader.__file__, scratch / f"{_LOADER_MODULE}.py")
    # If the current folder is a uv project, MLflow would install that in place of the requirements.
    with overriding({"MLFLOW_UV_AUTO_DETECT": "false"}):
        mlflow.pyfunc.save_model(
            str(scratch / Artifact.MODEL),
            loader_module=_LOADER_MODULE,
            data_path=str(scratch / Artifact.MODEL_FILE),
            code_paths=[str(loader_file), str(scratch / loader.SOURCE_ARCHIVE)],
            pip_requirements=_requirements(model),
        )
    return scratch / Artifact.MODEL


def _archive_source(archive: Path) -> None:
    root = Path(loader.__file__).parents[2]
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as file:
        for package in _PACKAGES:
            for path in sorted((root / package).rglob("*.py")):
                file.write(path, path.relative_to(root))


def _requirements(model: ExportedModel) -> list[str]:
    """Pin the libraries that prediction imports. Ray and the other tools of a sweep stay out."""
    names = list(_REQUIREMENTS)
    if model.reads_images:
        names += ["timm", "torchvision"]
    if any(
        (member.architecture or {}).get("library") == "transformers" for member in model.members
    ):
        names.append("transformers")
    # A build's suffix, as in 2.14.1+cpu, names a file that PyPI does not have.
    return [f"{name}=={version(name).partition('+')[0]}" for name in names]

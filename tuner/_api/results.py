"""The public functions that use finished sweeps: `report`, `trials` and `export`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from search_spaces.metrics import parse_metric
from trainables.io.files import check_writable
from tuner._api.arguments import (
    location,
    number,
    optional,
    path,
    several,
    switch,
    text,
    whole_number,
    word,
)
from tuner._api.calls import public
from tuner._api.jobs import open_cluster
from tuner._progress import open_progress
from tuner._results import ExportResult, ReportResult
from tuner._workspace.sharing import syncing_with_storage
from tuner._workspace.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


@public
def report(
    name: str | Path | None = None,
    *,
    metric: str | Iterable[str] | None = None,
    skip_empty_classes: bool = False,
    out: str | Path | None = None,
    bundle: str | Path | None = None,
    address: str | None = None,
    storage: str | Path | None = None,
    tracking_uri: str | None = None,
    workspace: str | Path | None = None,
    quiet: bool = False,
) -> ReportResult:
    """Write the tables, figures and audit of a study, dataset, method or sweep, or of all runs.

    `metric` names the test metrics to show, as a list or with commas. By default they are those
    that selected the winners. `bundle` names a zip file to write for reviewers.
    """
    given = optional(word, "name", name)
    names = (part for each in several(text, "metric", metric) for part in each.split(","))
    metrics = tuple(dict.fromkeys(map(parse_metric, names)))
    skip_empty_classes = switch("skip_empty_classes", skip_empty_classes)
    out = optional(path, "out", out)
    bundle = optional(path, "bundle", bundle)
    tracking_uri = optional(text, "tracking_uri", tracking_uri)
    workspace = optional(path, "workspace", workspace)
    quiet = switch("quiet", quiet)
    address = optional(text, "address", address)
    storage = optional(location, "storage", storage)
    from tuner._reporting.bundle.archive import check_bundle_path
    from tuner._reporting.run import ReportRequest, write_report

    subject = _report_subject(given)
    bundle = check_bundle_path(bundle) if bundle else None
    request = ReportRequest(
        given, subject, out, tracking_uri, workspace, metrics, skip_empty_classes, bundle
    )
    local = Workspace.locate(workspace)
    with open_progress(quiet) as progress:
        if address:
            return open_cluster(address, local).report(request, storage, progress)
        with syncing_with_storage(local, storage):
            return write_report(request, progress)


@public
def trials(
    name: str | Path | None = None,
    method: str | Iterable[str] | None = None,
    *,
    dataset: str | Iterable[str] | None = None,
    study: str | Path | Iterable[str | Path] | None = None,
    sweep: str | Iterable[str] | None = None,
    preset: str | Iterable[str] | None = None,
    state: str | Iterable[str] | None = None,
    per_epoch: bool = False,
    storage: str | Path | None = None,
    tracking_uri: str | None = None,
    workspace: str | Path | None = None,
) -> "pd.DataFrame":
    """Return a DataFrame of the stored trials, with their settings, scores and curves.

    `name` is a study, a dataset, a method or a sweep's id. Each other filter takes one value or
    several. With `per_epoch`, there is a row for each epoch, in place of the curves as lists.
    """
    given = optional(word, "name", name)
    studies = several(text, "study", study)
    filters = {
        "method": several(text, "method", method),
        "dataset": several(text, "dataset", dataset),
        "sweep": several(word, "sweep", sweep),
        "preset": several(text, "preset", preset),
    }
    states = several(text, "state", state)
    per_epoch = switch("per_epoch", per_epoch)
    storage = optional(location, "storage", storage)
    tracking_uri = optional(text, "tracking_uri", tracking_uri)
    local = Workspace.locate(optional(path, "workspace", workspace))
    from tuner._reporting.trials import by_epoch, read_trials

    filters["study"] = tuple(_report_subject(each) or each for each in studies)
    with syncing_with_storage(local, storage):
        frame = read_trials(local, tracking_uri, _report_subject(given), filters, states)
    return by_epoch(frame) if per_epoch else frame


@public
def export(
    dataset: str,
    method: str | None = None,
    out: str | Path | None = None,
    *,
    preset: str | None = None,
    seed: int | None = None,
    thresholds: str | None = None,
    k_mean: float | None = None,
    target_precision: float | None = None,
    target_recall: float | None = None,
    address: str | None = None,
    storage: str | Path | None = None,
    tracking_uri: str | None = None,
    workspace: str | Path | None = None,
    quiet: bool = False,
) -> ExportResult:
    """Write a winner as one safetensors or ONNX file, and log it to MLflow.

    It takes the method's latest finished sweep, or with no method, the best model on validation.
    """
    from tuner._export.selection import ExportRequest

    dataset = text("dataset", dataset)
    method = optional(text, "method", method)
    name = f"{dataset}-{method}" if method else dataset
    request = ExportRequest(
        dataset,
        method,
        out=Path(optional(location, "out", out) or f"{name}.safetensors").expanduser(),
        preset=optional(text, "preset", preset),
        seed=optional(whole_number, "seed", seed),
        thresholds=optional(text, "thresholds", thresholds),
        k_mean=optional(number, "k_mean", k_mean),
        tracking_uri=optional(text, "tracking_uri", tracking_uri),
        workspace=optional(path, "workspace", workspace),
        target_precision=optional(number, "target_precision", target_precision),
        target_recall=optional(number, "target_recall", target_recall),
    )
    quiet = switch("quiet", quiet)
    address = optional(text, "address", address)
    storage = optional(location, "storage", storage)
    local = Workspace.locate(request.workspace)
    check_writable(request.out)
    request.check()
    with open_progress(quiet) as progress:
        if address:
            return open_cluster(address, local).export(request, storage, progress)
        from tuner._export.run import export_winner

        with syncing_with_storage(local, storage):
            return export_winner(request, progress)


def _report_subject(name: str | None) -> str | None:
    """If `name` is a study file, return the study's name from that file."""
    if name and Path(name).suffix.lower() in (".yaml", ".yml") and Path(name).is_file():
        from tuner._studies.file import read_study_name

        return read_study_name(Path(name))
    return name

"""Runs `tuner report`: reads MLflow, writes the report's files, and logs them back to MLflow."""

import shlex
import tempfile
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from analysis.document import Section, slug
from search_spaces.errors import UserError
from trainables.io.fingerprints import fingerprint
from tuner._progress import Progress
from tuner._requests import store_flags, without_password
from tuner._results import ReportResult
from tuner._tracking.schema import STUDIES_EXPERIMENT, Artifact, Kind, Node, Status, Tag
from tuner._tracking.store import explaining_errors, open_experiment, reading_store
from tuner._tracking.ui import DEFAULT_ADDRESS
from tuner._wording import first_line
from tuner._workspace.mlflow_database import database_path
from tuner._workspace.reports import drafting, output_folder
from tuner._workspace.workspace import Workspace
from tuner._workspace.written_files import replace_our_files

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from analysis.report.provenance import ReportInput
    from tuner._reporting.bundle.contents import Bundle
    from tuner._tracking.reader import Reader

_PACKAGES = ("partial-label-tuner", "mlflow", "matplotlib")


@dataclass(frozen=True)
class ReportRequest:
    """The arguments of `tuner report`."""

    name: str | None
    subject: str | None
    """What to report on: `name` itself, or if that is a study file, the study's name in it."""
    out: Path | None
    tracking_uri: str | None
    workspace: Path | None
    metrics: tuple[str, ...] = ()
    """The test metrics to show. By default, they are those that selected the winners."""
    skip_empty_classes: bool = False
    bundle: Path | None = None

    def command_line(self) -> str:
        words = ["tuner", "report"]
        if self.name:
            words.append(self.name)
        if self.metrics:
            words += ["--metric", ",".join(self.metrics)]
        if self.skip_empty_classes:
            words.append("--skip-empty-classes")
        if self.out:
            words += ["--out", str(self.out)]
        if self.bundle:
            words += ["--bundle", str(self.bundle)]
        return shlex.join([*words, *store_flags(self.tracking_uri, self.workspace)])


@dataclass(frozen=True)
class _Content:
    document: Section
    findings: tuple[str, ...]
    warnings: tuple[str, ...]
    run_id: str | None
    """The run that the report is attached to, or None if it gets one of its own."""
    bundle: "Bundle | None"


def write_report(request: ReportRequest, progress: Progress) -> ReportResult:
    """Write the report's files, and attach a copy of them to an MLflow run."""
    workspace = Workspace.locate(request.workspace)
    out = output_folder(request.out, workspace, request.subject or "all")
    if request.tracking_uri is None and not database_path(workspace).exists():
        raise UserError(
            f"{workspace.root} has no record to report. Run `tuner sweep` or `tuner study` first, "
            "or name the --workspace or --tracking-uri that they used."
        )
    progress.show("Reading the record")
    with reading_store(workspace, request.tracking_uri) as client:
        content = _read(client, workspace, request)
        with drafting(content.document, progress) as (draft, files):
            replace_our_files(draft, files, out)
            cause = _log_files(client, draft, content.run_id, workspace, request)
    warnings = list(content.warnings)
    if content.bundle and request.bundle:
        content.bundle.write(request.bundle, progress)
        warnings += content.bundle.warnings
    if cause:
        warnings.append(f"the report was written, but not logged to MLflow ({cause}).")
    bundle = str(request.bundle) if request.bundle else None
    paths = tuple(str(out / file) for file in files)
    return ReportResult(paths, content.findings, tuple(warnings), bundle)


def _read(client: "MlflowClient", workspace: Workspace, request: ReportRequest) -> _Content:
    from analysis.report.assembly import assemble
    from analysis.report.provenance import ReportInput
    from tuner._reporting.lost_runs import incomplete_sweeps, lost_commands
    from tuner._reporting.selection import select
    from tuner._tracking.reader import Reader

    name = request.subject
    with tempfile.TemporaryDirectory() as downloads:
        with explaining_errors(workspace, request.tracking_uri):
            reader = Reader(client, Path(downloads))
        lost = [] if request.tracking_uri else lost_commands(workspace, reader, name)
        try:
            selection = select(reader, name)
        except UserError as error:
            if lost:
                raise UserError(lost[0]) from error
            raise
        subject = ReportInput(
            f"Report on {name}" if name else "Report",
            request.command_line(),
            {package: version(package) for package in _PACKAGES},
            selection.studies,
            selection.sweeps,
            selection.for_optuna_comparison,
            named=bool(name),
            metrics=request.metrics,
            skip_empty_classes=request.skip_empty_classes,
            runs_address=runs_address(request.tracking_uri),
        )
        document, findings = assemble(subject, reader)
        bundle = _bundle(subject, reader, client, workspace, request) if request.bundle else None
        warnings = (*lost, *incomplete_sweeps(reader, selection), *reader.warnings)
    texts = tuple(each.text for each in findings)
    return _Content(document, texts, warnings, selection.run_id, bundle)


def _bundle(
    subject: "ReportInput",
    reader: "Reader",
    client: "MlflowClient",
    workspace: Workspace,
    request: ReportRequest,
) -> "Bundle":
    from tuner._reporting.bundle.contents import make_bundle
    from tuner._reporting.bundle.manifest import OUT

    # A sweep's id depends on the machine's precision, and in a new workspace it is the only sweep.
    is_sweep_id = any(sweep.id == request.subject for sweep in subject.loose)
    name = None if is_sweep_id else request.subject
    portable = replace(
        request, name=name, out=Path(OUT), tracking_uri=None, workspace=None, bundle=None
    )
    locations = [str(workspace.root), without_password(request.tracking_uri or "")]
    return make_bundle(subject, portable.command_line(), locations, reader, client)


def runs_address(tracking_uri: str | None) -> str:
    """Return the address of MLflow's page: a tracking server's own, or that of `tuner ui`.

    A report is sent to others, so the address leaves out any user, password and query.
    """
    parts = urlsplit(tracking_uri or "")
    if parts.scheme not in ("http", "https"):
        return DEFAULT_ADDRESS
    host = parts.netloc.rpartition("@")[2]
    return f"{parts.scheme}://{host}{quote(parts.path.rstrip('/'), safe='/%')}"


def _log_files(
    client: "MlflowClient",
    draft: Path,
    run_id: str | None,
    workspace: Workspace,
    request: ReportRequest,
) -> str | None:
    """Attach the report to a run. If that fails, return the cause: the user still has the files."""
    if request.tracking_uri is None and not workspace.is_writable:
        return "the workspace is read-only"
    folder = Artifact.report(slug(request.subject) if request.subject else None)
    try:
        client.log_artifacts(run_id or _report_run(workspace, request), str(draft), folder)
    except Exception as error:  # Each kind of store raises its own error types.
        return without_password(first_line(str(error)))
    return None


def _report_run(workspace: Workspace, request: ReportRequest) -> str:
    """Return the id of a separate run, for a report that covers several sweeps or studies."""
    from tuner._tracking.runs import RunTree

    uri = request.tracking_uri
    client, experiment = open_experiment(workspace, uri, STUDIES_EXPERIMENT, is_checked=True)
    tree = RunTree(client, experiment, fingerprint(Kind.REPORT, request.subject)[:12])
    name = f"report {request.subject or ''}".strip()
    run = tree.find_or_create(Node.REPORT, name, Kind.REPORT, None, {})
    tree.tag(run, {Tag.COMMAND: request.command_line()})
    tree.set_status(run, Status.FINISHED)
    return run.id

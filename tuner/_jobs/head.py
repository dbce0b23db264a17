"""Answers one call on a cluster's head, as a Ray job. A submitted job then runs in this process."""

import json
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Any

from search_spaces.errors import UserError
from tuner._exits import failure_of
from tuner._jobs import messages
from tuner._jobs.commands import check_command, flags_of, from_json, request_to_json, with_flags
from tuner._jobs.folder import JobFolder
from tuner._jobs.local import LocalJobs
from tuner._jobs.runner import run_job
from tuner._jobs.submission import Submission, creating, enqueue, enqueue_again
from tuner._progress import PlainLines
from tuner._requests import without_password
from tuner._results import PlanResult, SweepResult
from tuner._workspace.sharing import syncing_with_storage
from tuner._workspace.workspace import Workspace

_Reply = dict[str, Any]


def answer_call() -> int:
    """Answer the call that was uploaded to the working folder, and return an exit status."""
    upload = Path.cwd()
    call = json.loads((upload / messages.CALL_FILE).read_text())
    print(messages.start_marker(call["id"]), end="", flush=True)
    try:
        if call["version"] != messages.VERSION:
            raise UserError("the cluster has another release of tuner. Install the same on both.")
        os.chdir(Path.home())
        head = _Head(Workspace.locate(None), upload)
        reply = head.operations[call["operation"]](**call["arguments"])
    except Exception as error:
        failure = failure_of(error)
        if failure is None:
            raise
        print(messages.reply_line(call["id"], {"failure": asdict(failure)}), end="", flush=True)
        return failure.status
    print(messages.reply_line(call["id"], reply), end="", flush=True)
    return head.run_queued_job()


class _Head:
    """Does for a caller what `LocalJobs`, `report` and `export` do on the caller's own machine."""

    def __init__(self, workspace: Workspace, upload: Path) -> None:
        self._workspace = workspace
        self._upload = upload
        self._jobs = LocalJobs(workspace)
        self._queued: tuple[JobFolder, IO[bytes]] | None = None
        self.operations: dict[str, Callable[..., _Reply]] = {
            "submit": self._submit,
            "resume": self._resume,
            "statuses": lambda: {"jobs": list(map(asdict, self._jobs.statuses()))},
            "cancel": lambda name: asdict(self._jobs.cancel(name)),
            "log": self._log,
            "wait": self._wait,
            "report": self._report,
            "export": self._export,
        }

    def run_queued_job(self) -> int:
        """Run the job that the call has queued, if any. Its output goes to its log and to Ray's."""
        if self._queued is None:
            return 0
        job, lock = self._queued
        with lock, os.fdopen(os.dup(1), "w") as rays_log, job.log.open("ab") as log:
            for descriptor in (1, 2):
                os.dup2(log.fileno(), descriptor)
            copying = threading.Thread(
                target=self._jobs.copy_log, args=(job.id, True, _writer(rays_log)), daemon=True
            )
            copying.start()
            status = run_job(job)
            copying.join()
        return status

    def _submit(self, job_id: str, submission: dict[str, Any]) -> _Reply:
        job = JobFolder(self._workspace, job_id)
        accepted = replace(Submission.from_json(submission), directory=str(Path.cwd()))
        with creating(job):
            if (uploaded := self._upload / messages.CAPTURED_FOLDER).exists():
                shutil.copytree(uploaded, job.captured, dirs_exist_ok=True)
            check_command(accepted.request_to_run(job), PlainLines())
            self._queued = job, enqueue(job, accepted)
        return {"job": job.id}

    def _resume(self, name: str) -> _Reply:
        job = JobFolder.find(self._workspace, name)
        self._queued = job, enqueue_again(job)
        return {"job": job.id}

    def _log(self, name: str, follow: bool) -> _Reply:
        self._jobs.copy_log(name, follow, _writer(sys.stdout))
        return {}

    def _wait(self, name: str) -> _Reply:
        request, result = self._jobs.wait(name, PlainLines())
        if uri := flags_of(request).tracking_uri:
            request = with_flags(request, tracking_uri=without_password(uri))
        paths: tuple[str, ...] = ()
        if isinstance(result, SweepResult):
            paths = result.plots
        elif isinstance(result, PlanResult):
            paths = result.files
        folder = Path(paths[0]).parent if paths else Path()
        return {
            "request": request_to_json(request),
            "result": asdict(result),
            "folder": folder.name,
            "files": messages.pack_files(folder, paths),
        }

    def _report(self, request: dict[str, Any], storage: str | None) -> _Reply:
        from tuner._reporting.run import ReportRequest, write_report

        given: ReportRequest = from_json(ReportRequest, request)
        with (
            syncing_with_storage(self._workspace, storage),
            tempfile.TemporaryDirectory() as folder,
        ):
            bundle = Path(folder, given.bundle.name) if given.bundle else None
            here = replace(given, out=None, workspace=None, bundle=bundle)
            result = write_report(here, PlainLines())
            return {
                "result": asdict(result),
                "files": messages.pack_files(Path(result.files[0]).parent, result.files),
                "bundle": messages.pack_files(Path(folder), [str(bundle)] if bundle else []),
            }

    def _export(self, request: dict[str, Any], storage: str | None) -> _Reply:
        from tuner._export.run import export_winner
        from tuner._export.selection import ExportRequest

        given: ExportRequest = from_json(ExportRequest, request)
        with (
            syncing_with_storage(self._workspace, storage),
            tempfile.TemporaryDirectory() as folder,
        ):
            out = Path(folder, given.out.name)
            result = export_winner(replace(given, out=out, workspace=None), PlainLines())
            return {"result": asdict(result), "files": messages.pack_files(out.parent, [str(out)])}


def _writer(stream: IO[str]) -> Callable[[str], None]:
    return lambda text: print(text, end="", file=stream, flush=True)

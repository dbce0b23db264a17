"""The jobs of a cluster, reached through Ray's Jobs API. `head.py` answers these calls."""

import json
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from analysis.document import slug
from search_spaces.errors import UserError
from trainables.io.files import can_write_in, replacing
from tuner._execution.ray.jobs_api import JobsApi
from tuner._exits import Failure
from tuner._jobs import messages
from tuner._jobs.capture import capture
from tuner._jobs.commands import (
    AnyRequest,
    AnyResult,
    from_json,
    request_from_json,
    result_from_json,
    to_json,
    with_flags,
)
from tuner._jobs.folder import new_job_id
from tuner._jobs.status import JobStatus
from tuner._jobs.submission import Submission
from tuner._progress import Progress
from tuner._requests import BudgetRequest
from tuner._results import ExportResult, PlanResult, ReportResult, SweepResult, TrainingError
from tuner._wording import last_line
from tuner._workspace.reports import output_folder
from tuner._workspace.workspace import Workspace
from tuner._workspace.written_files import replace_our_files

if TYPE_CHECKING:
    from tuner._export.selection import ExportRequest
    from tuner._reporting.run import ReportRequest

_CALL_PREFIX = "tuner-call-"
_Write = Callable[[str], None]


class RemoteJobs:
    """Has the methods of `LocalJobs`. Files come back into `workspace`, unless --out is given."""

    def __init__(self, address: str, workspace: Workspace) -> None:
        self._api = JobsApi(address)
        self._address = address
        self._workspace = workspace

    def submit(self, request: AnyRequest, progress: Progress) -> str:
        """Have the head check the request and start its job. The Ray job gets the same id."""
        if isinstance(request, BudgetRequest) and request.out:
            request = replace(request, out=output_folder(request.out, self._workspace, ""))
        job_id = new_job_id()
        with tempfile.TemporaryDirectory() as upload:
            folder = Path(upload, messages.CAPTURED_FOLDER)
            captured = capture(request, folder, is_for_this_machine=False)
            submission = Submission(with_flags(request, workspace=None), captured, "")
            arguments = {"job_id": job_id, "submission": submission.to_json()}
            self._start(job_id, Path(upload), "submit", arguments)
        return str(self._reply(job_id, _noting(progress))["job"])

    def resume(self, name: str) -> str:
        call_id = f"{slug(name)}-{secrets.token_hex(2)}"
        with tempfile.TemporaryDirectory() as upload:
            self._start(call_id, Path(upload), "resume", {"name": name})
        return str(self._reply(call_id, _ignore)["job"])

    def statuses(self) -> list[JobStatus]:
        return [JobStatus(**each) for each in self._call("statuses", _ignore)["jobs"]]

    def copy_log(self, name: str, follow: bool, write: _Write) -> None:
        self._call("log", write, name=name, follow=follow)

    def cancel(self, name: str) -> JobStatus:
        """The head stops the job itself, since Ray would kill it 3 s after SIGTERM."""
        return JobStatus(**self._call("cancel", _ignore, name=name))

    def wait(self, name: str, progress: Progress) -> tuple[AnyRequest, AnyResult]:
        reply = self._call("wait", _noting(progress), name=name)
        submitted = request_from_json(reply["request"])
        request = with_flags(submitted, address=self._address, workspace=None)
        result = result_from_json(request, reply["result"])
        if isinstance(result, SweepResult):
            folder = self._workspace.reports / slug(reply["folder"])
            messages.unpack_files(reply["files"], folder)
            result = replace(result, plots=tuple(str(folder / name) for name in reply["files"]))
        elif isinstance(result, PlanResult) and isinstance(request, BudgetRequest):
            # The job may have been submitted from another machine, whose --out is not here.
            given = request.out if request.out and can_write_in(request.out) else None
            out = output_folder(given, self._workspace, reply["folder"])
            result = replace(result, files=_write_pages(reply["files"], out))
        return request, result

    def report(
        self, request: "ReportRequest", storage: str | None, progress: Progress
    ) -> ReportResult:
        out = output_folder(request.out, self._workspace, request.subject or "all")
        reply = self._call("report", _noting(progress), request=to_json(request), storage=storage)
        result: ReportResult = from_json(ReportResult, reply["result"])
        result = replace(result, files=_write_pages(reply["files"], out))
        if request.bundle is None:
            return result
        if not reply.get("bundle"):
            raise UserError(f"tuner on the head of {self._address} has no --bundle. Upgrade it.")
        with _unpacked(reply["bundle"]) as folder, replacing(request.bundle) as scratch:
            shutil.move(folder / request.bundle.name, scratch)
        return replace(result, bundle=str(request.bundle))

    def export(
        self, request: "ExportRequest", storage: str | None, progress: Progress
    ) -> ExportResult:
        reply = self._call("export", _noting(progress), request=to_json(request), storage=storage)
        result: ExportResult = from_json(ExportResult, reply["result"])
        if result.format != request.format() or (request.target() and not result.target):
            raise UserError(
                f"the head of {self._address} has an earlier tuner, which writes no ONNX and takes "
                "no target. Install this release there."
            )
        with _unpacked(reply["files"]) as folder, replacing(request.out) as scratch:
            shutil.move(folder / request.out.name, scratch)
        return replace(result, file=str(request.out))

    def _call(self, operation: str, write: _Write, **arguments: object) -> dict[str, Any]:
        """Run a call that starts no job, and clear Ray's list of earlier ones meanwhile."""
        call_id = f"{_CALL_PREFIX}{operation}-{secrets.token_hex(4)}"
        with tempfile.TemporaryDirectory() as upload:
            self._start(call_id, Path(upload), operation, arguments)
        self._api.forget_ended(_CALL_PREFIX)
        return self._reply(call_id, write)

    def _start(self, call_id: str, upload: Path, operation: str, arguments: object) -> None:
        call = {"id": call_id, "operation": operation, "arguments": arguments}
        (upload / messages.CALL_FILE).write_text(json.dumps({"version": messages.VERSION, **call}))
        self._api.submit(call_id, f"exec tuner {messages.HEAD_COMMAND}", upload)

    def _reply(self, call_id: str, write: _Write) -> dict[str, Any]:
        """Return the call's reply. If the user stops waiting for it, stop its Ray job."""
        try:
            return self._read_reply(call_id, write)
        except (KeyboardInterrupt, BrokenPipeError):
            self._api.stop(call_id)
            raise

    def _read_reply(self, call_id: str, write: _Write) -> dict[str, Any]:
        """Pass on what the call prints, until its reply. Raise the error that it replies with."""
        start, marker = messages.start_marker(call_id), messages.reply_marker(call_id)
        lines: list[str] = []
        has_started = False
        for line in self._api.lines_of(call_id):
            text, found, content = line.partition(marker)
            if has_started and text:
                write(text)
            if found:
                reply: dict[str, Any] = json.loads(content)
                if "failure" in reply:
                    raise Failure(**reply["failure"]).as_error()
                return reply
            lines.append(line)
            has_started = has_started or line == start
        if has_started:
            cause = last_line("".join(lines))
            raise TrainingError(f"tuner ended on the head of {self._address}, after: {cause}")
        raise UserError(
            f"the head of {self._address} cannot run tuner:\n{''.join(lines).strip()}\nInstall "
            "this release there, and start Ray with `tuner` on the PATH."
        )


def _write_pages(packed: dict[str, str], out: Path) -> tuple[str, ...]:
    with _unpacked(packed) as draft:
        replace_our_files(draft, list(packed), out)
    return tuple(str(out / name) for name in packed)


@contextmanager
def _unpacked(packed: dict[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        messages.unpack_files(packed, Path(folder))
        yield Path(folder)


def _noting(progress: Progress) -> _Write:
    return lambda line: progress.note(line.removesuffix("\n"))


def _ignore(text: str) -> None:
    pass

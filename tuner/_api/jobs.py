"""The public functions for detached commands: `jobs`, `logs`, `wait`, `cancel` and `resume`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from search_spaces.errors import UserError
from tuner._api.arguments import optional, path, switch, text, word
from tuner._api.calls import public
from tuner._jobs.commands import AnyRequest, AnyResult, flags_of
from tuner._jobs.status import JobStatus
from tuner._progress import Progress, open_progress
from tuner._requests import is_jobs_address
from tuner._results import UnfinishedResult
from tuner._wording import typed
from tuner._workspace.workspace import Workspace

if TYPE_CHECKING:
    from tuner._jobs.local import LocalJobs
    from tuner._jobs.remote import RemoteJobs

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", covariant=True)


@dataclass(frozen=True)
class Job:
    """A submitted job. It knows where it runs, so it needs no `workspace` or `address`."""

    job: str
    """The job's id."""
    _workspace: Path | None = field(default=None, repr=False)
    _address: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.job


class _Detachable(Protocol[_Arguments, _Result]):
    @overload
    def __call__(self, *args: Any, detach: Literal[True], **kwargs: Any) -> Job: ...

    @overload
    def __call__(
        self, *args: Any, max_hours: float | None, **kwargs: Any
    ) -> _Result | UnfinishedResult: ...

    @overload
    def __call__(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result: ...


def detachable(
    function: Callable[_Arguments, _Result | UnfinishedResult | Job],
) -> _Detachable[_Arguments, _Result]:
    """Tell type checkers that a `Job` needs `detach=True`, and an unfinished result `max_hours`."""
    return cast(_Detachable[_Arguments, _Result], function)


@public
def jobs(*, address: str | None = None, workspace: str | Path | None = None) -> list[JobStatus]:
    """List the jobs of a workspace or a cluster, in the order in which they were queued."""
    _, queue = _locate("", address, workspace)
    return queue.statuses()


@public
def logs(
    job: Job | str,
    *,
    follow: bool = False,
    address: str | None = None,
    workspace: str | Path | None = None,
) -> str:
    """Return the job's output. With `follow`, also print it as it comes, until the job ends."""
    handle, queue = _locate(job, address, workspace)
    parts: list[str] = []

    def keep(part: str) -> None:
        parts.append(part)
        if follow:
            print(part, end="", flush=True)

    with leaving_it_running(handle):
        queue.copy_log(handle.job, switch("follow", follow), keep)
    return "".join(parts)


@public
def wait(
    job: Job | str,
    *,
    address: str | None = None,
    workspace: str | Path | None = None,
    quiet: bool = False,
) -> AnyResult:
    """Wait for the job to end, then return its command's result or raise its error."""
    handle, queue = _locate(job, address, workspace)
    with leaving_it_running(handle), open_progress(switch("quiet", quiet)) as progress:
        _, result = queue.wait(handle.job, progress)
    return result


@public
def cancel(
    job: Job | str, *, address: str | None = None, workspace: str | Path | None = None
) -> JobStatus:
    """Stop the job, keep its finished epochs, and return its status."""
    handle, queue = _locate(job, address, workspace)
    return queue.cancel(handle.job)


@public
def resume(
    job: Job | str, *, address: str | None = None, workspace: str | Path | None = None
) -> Job:
    """Queue a stopped job again, under the same id."""
    handle, queue = _locate(job, address, workspace)
    return Job(queue.resume(handle.job), handle._workspace, handle._address)


def submit(request: AnyRequest, progress: Progress) -> Job:
    flags = flags_of(request)
    address = flags.address if flags.is_remote else None
    workspace = Workspace.locate(flags.workspace)
    return Job(open_queue(address, workspace).submit(request, progress), workspace.root, address)


def run_on_cluster(request: AnyRequest, progress: Progress) -> AnyResult:
    """Submit the request through Ray's Jobs API, show its log and return its result."""
    handle, queue = _locate(submit(request, progress), None, None)
    with leaving_it_running(handle):
        queue.copy_log(handle.job, True, lambda line: progress.note(line.removesuffix("\n")))
        _, result = queue.wait(handle.job, progress)
    return result


def open_queue(address: str | None, workspace: Workspace) -> "LocalJobs | RemoteJobs":
    """Return the jobs of the cluster at `address`, or without one, those of the workspace."""
    if address is None:
        from tuner._jobs.local import LocalJobs

        return LocalJobs(workspace)
    return open_cluster(address, workspace)


def open_cluster(address: str, workspace: Workspace) -> "RemoteJobs":
    if not is_jobs_address(address):
        raise UserError(
            f"here --address takes a cluster's Jobs API, such as http://127.0.0.1:8265, not "
            f"{address}. On the cluster's head itself, leave the flag out."
        )
    from tuner._jobs.remote import RemoteJobs

    return RemoteJobs(address, workspace)


@contextmanager
def leaving_it_running(job: Job) -> Iterator[None]:
    """After Ctrl-C, tell the user that only the watching has stopped."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        cancelling = typed("cancel", job.job, *location_flags(job._address, job._workspace))
        interrupt.add_note(f"The job goes on. To stop it too:\n  {cancelling}")
        raise


def location_flags(address: str | None, workspace: Path | None) -> list[str]:
    """Return the flags by which a later command finds a job."""
    if address:
        return ["--address", address]
    return ["--workspace", str(workspace)] if workspace else []


def _locate(
    job: object, address: object, workspace: object
) -> tuple[Job, "LocalJobs | RemoteJobs"]:
    known = job if isinstance(job, Job) else Job(word("job", job))
    handle = Job(
        known.job,
        optional(path, "workspace", workspace) or known._workspace,
        optional(text, "address", address) or known._address,
    )
    return handle, open_queue(handle._address, Workspace.locate(handle._workspace))

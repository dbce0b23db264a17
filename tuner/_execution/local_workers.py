"""Runs jobs in forked processes on this machine's CPU, which start far sooner than Ray's."""

import os
import platform
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path

from trainables.worker.jobs import Job, StepResult
from tuner._execution.job_output import stall_warning, trial_name
from tuner._execution.resources import Resources
from tuner._execution.scheduler import Scheduler

_COMMAND = sys.executable, "-P", "-Wignore", "-m", "trainables.worker.local_process"
"""-P keeps the working folder off the import path, and -W keeps warnings out of the progress."""
_SECONDS_BETWEEN_POLLS = 0.1
_DEATH = StepResult(error=f"its worker on {platform.node()} died", fault="transient")


def run_on_local_workers(scheduler: Scheduler) -> None:
    """Run jobs until none is left, or until the rest are better left to Ray.

    That is so after a worker has died, and from the first job of a plug-in on. Ray's workers pass
    on what a plug-in prints, and explain a crash.
    """
    if scheduler.next_job.setup.runs_a_plugin:
        return
    with _started_workers(scheduler.pool.resources) as workers:
        _LocalRun(scheduler, workers).run()


class _LocalRun:
    def __init__(self, scheduler: Scheduler, workers: list[Connection]) -> None:
        self._scheduler = scheduler
        self._idle = list(workers)
        self._running: dict[Connection, Job] = {}
        self._takes_jobs = True

    def run(self) -> None:
        self._start_jobs()
        while self._running:
            self._scheduler.limits.check()
            for worker in wait(list(self._running), _SECONDS_BETWEEN_POLLS):
                assert isinstance(worker, Connection)
                self._receive(worker)
            self._start_jobs()

    def _start_jobs(self) -> None:
        scheduler = self._scheduler
        while self._takes_jobs and scheduler.can_start_job():
            if scheduler.next_job.setup.runs_a_plugin:
                self._takes_jobs = False
                return
            worker, job = self._idle.pop(), scheduler.start_job()
            self._running[worker] = job
            with suppress(ConnectionError):  # Receiving from a dead worker fails too.
                worker.send((job, scheduler.placement_of(job)))

    def _receive(self, worker: Connection) -> None:
        scheduler, job = self._scheduler, self._running[worker]
        try:
            message = worker.recv()
        except (EOFError, OSError):
            self._takes_jobs = False
            scheduler.add_result(job, _DEATH)
            message = None
        if isinstance(message, StepResult):
            scheduler.add_result(job, message)
        elif isinstance(message, str):
            scheduler.progress.note(stall_warning(trial_name(job), message))
        else:
            scheduler.finish_job(self._running.pop(worker))
            self._idle.append(worker)


@contextmanager
def _started_workers(resources: Resources) -> Iterator[list[Connection]]:
    """Yield a connection to a worker for each slot. All have ended when the block does."""
    with ExitStack() as stack:
        ours, theirs = zip(*(Pipe() for _ in range(resources.slots)), strict=True)
        for connection in (*ours, *theirs):
            stack.enter_context(connection)
        descriptors = [connection.fileno() for connection in theirs]
        process = subprocess.Popen(
            [*_COMMAND, *map(str, descriptors)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C must reach only the driver.
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(str(Path(each).absolute()) for each in sys.path),
                "OMP_NUM_THREADS": str(resources.threads),
            },
        )
        stack.callback(_end, process)
        for connection in theirs:
            connection.close()
        yield list(ours)


def _end(parent: subprocess.Popen[bytes]) -> None:
    """Have the workers' parent end them. If it was killed, they are still in its process group."""
    parent.communicate(b"\n")
    if parent.returncode < 0:
        with suppress(ProcessLookupError):
            os.killpg(parent.pid, signal.SIGKILL)

"""The commands for detached work: `jobs`, `logs`, `wait`, `cancel` and `resume`."""

import os
import sys
from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict

from tuner._api.jobs import (
    Job,
    cancel,
    jobs,
    leaving_it_running,
    location_flags,
    open_queue,
    resume,
)
from tuner._cli.command import Command, Flag, common, positional
from tuner._cli.flags import JOBS_ADDRESS
from tuner._cli.output import Output, encodable, paragraphs, table
from tuner._cli.training_text import describe_result
from tuner._jobs.status import JobStatus
from tuner._progress import open_progress
from tuner._wording import duration, typed
from tuner._workspace.workspace import Workspace


def run_jobs(arguments: Namespace) -> Output:
    statuses = jobs(address=arguments.address, workspace=arguments.workspace)
    content = {"jobs": list(map(asdict, statuses))}
    if not statuses:
        return content, "No jobs. Add --detach to sweep, study, auto or plan to submit one."
    rows = [("Job", "State", "Done", "Left", "Best so far", "Command"), *map(_row, statuses)]
    errors = [f"{each.id} failed: {each.error}" for each in statuses if each.error]
    return content, paragraphs(table(rows), errors)


def _row(status: JobStatus) -> tuple[str, ...]:
    left = "" if status.seconds_left is None else duration(status.seconds_left)
    done = f"{status.progress:.0%}"
    return status.id, status.state, done, left, status.leader or "", status.command


def run_logs(arguments: Namespace) -> Output:
    queue = open_queue(arguments.address, Workspace.locate(arguments.workspace))
    parts: list[str] = []
    with leaving_it_running(_handle(arguments)), suppress(BrokenPipeError):
        queue.copy_log(arguments.job, arguments.follow, parts.append if arguments.json else _print)
    return {"job": arguments.job, "log": "".join(parts)}, ""


def _print(text: str) -> None:
    """Raise `BrokenPipeError` once the reader has gone, so that `logs -f | head` ends."""
    stdout = os.fstat(1)
    print(encodable(text), end="", flush=True)
    # A stdout that has lost its reader is replaced with the null device.
    if not os.path.samestat(stdout, os.fstat(1)):
        raise BrokenPipeError


def run_wait(arguments: Namespace) -> Output:
    queue = open_queue(arguments.address, Workspace.locate(arguments.workspace))
    with leaving_it_running(_handle(arguments)), open_progress() as progress:
        request, result = queue.wait(arguments.job, progress)
    return asdict(result), describe_result(result, request)


def run_cancel(arguments: Namespace) -> Output:
    status = cancel(_handle(arguments))
    if status.state != "cancelled":
        return asdict(status), f"Job {status.id} had already stopped: it is {status.state}."
    resuming = typed("resume", status.id, *location_flags(arguments.address, arguments.workspace))
    text = f"Job {status.id} is cancelled. Finished epochs are kept. To go on:\n  {resuming}"
    return asdict(status), text


def run_resume(arguments: Namespace) -> Output:
    return submitted(resume(_handle(arguments)), arguments)


def submitted(job: Job, arguments: Namespace) -> Output:
    """Print what to do next on stderr, so that a script finds only the id on stdout."""
    if not arguments.json:
        flags = location_flags(job._address, arguments.workspace)
        steps = [
            (typed("jobs", *flags), "# its progress"),
            (typed("logs", job.job, "-f", *flags), "# its output"),
            (typed("wait", job.job, *flags), "# its result"),
        ]
        print("The job is queued. Next:", *table(steps), sep="\n", file=sys.stderr)
    return {"job": job.job}, job.job


def _handle(arguments: Namespace) -> Job:
    return Job(arguments.job, arguments.workspace, arguments.address)


_JOB = positional(
    Flag(
        "job", metavar="JOB", help="the job's id, as `tuner jobs` shows it, or the start of that id"
    )
)

JOBS = Command(
    "jobs",
    "list the jobs and their progress",
    "List the commands that were submitted with --detach, with their state, progress, best trial "
    "so far and time left.",
    {
        "List this workspace's jobs": "tuner jobs",
        "List a cluster's jobs, through a tunnel": "tuner jobs --address http://127.0.0.1:8265",
    },
    run_jobs,
    (common(JOBS_ADDRESS),),
)
LOGS = Command(
    "logs",
    "print a job's output",
    "Print what a job has written so far.",
    {"Watch a job; Ctrl-C leaves it running": "tuner logs JOB -f"},
    run_logs,
    (
        _JOB,
        common(
            Flag(
                "-f",
                "--follow",
                action="store_true",
                help="keep printing new output until the job ends",
            ),
            JOBS_ADDRESS,
        ),
    ),
)
WAIT = Command(
    "wait",
    "wait for a job, and print its result",
    "Wait until a job ends, then give the result and the exit status of its command.",
    {"Get a job's result for a script": "tuner wait JOB --json"},
    run_wait,
    (_JOB, common(JOBS_ADDRESS)),
)
CANCEL = Command(
    "cancel",
    "stop a job",
    "Stop a queued or running job. Its finished epochs are kept, and `tuner resume` continues it.",
    {"Stop a job": "tuner cancel JOB"},
    run_cancel,
    (_JOB, common(JOBS_ADDRESS)),
)
RESUME = Command(
    "resume",
    "queue a stopped job again",
    "Queue a stopped job again, under the same id. It reuses its finished epochs.",
    {"Continue a job that was cancelled or interrupted": "tuner resume JOB"},
    run_resume,
    (_JOB, common(JOBS_ADDRESS)),
)

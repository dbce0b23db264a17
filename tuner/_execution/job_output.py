"""Passes what a job's worker prints, and its report of a stall, on to the command's stderr."""

import time

from search_spaces.settings import assignments
from trainables.worker.jobs import Job, MeasureJob, Printed, TrainJob, Worker, WorkerOutput
from trainables.worker.output import MAX_FORWARDED_BYTES
from tuner._progress import Progress

_BYTES_PER_SECOND = 1_000
"""How much a job may print on average, after its first `MAX_FORWARDED_BYTES`."""


class JobOutput:
    """Labels each line with the trial. It drops what a flood of prints has in excess."""

    def __init__(self, job: Job, worker: Worker, progress: Progress) -> None:
        self.worker = worker
        self.offsets = dict(worker.output_offsets) if job.setup.runs_a_plugin else {}
        """How far each file has been read. Without a plug-in, there is nothing to pass on."""
        self.updated = time.monotonic()
        self._job = job
        self._progress = progress
        self._began = time.monotonic()
        self._bytes_shown = 0
        self._open_lines: dict[str, bytes] = {}
        self._has_dropped = False
        self._has_stalled = False

    def add(self, output: WorkerOutput) -> None:
        """Show what is new. The worker and a reader on its node may both send the same bytes."""
        self.updated = time.monotonic()
        for printed in output.printed:
            if printed.end > self.offsets[printed.path]:
                self._add_printed(printed)
        if output.stall and not self._has_stalled:
            self._has_stalled = True
            advice = "It is left running. Only --trial-timeout fails such a trial."
            subject = f"{trial_name(self._job)}, on {self.worker.device},"
            self._progress.note(f"{stall_warning(subject, output.stall)}\n{advice}")

    def close(self) -> None:
        """Show the last lines, if they lack their line ends."""
        for text in self._open_lines.values():
            self._show(text)

    def _add_printed(self, printed: Printed) -> None:
        offset = self.offsets[printed.path]
        self.offsets[printed.path] = printed.end
        allowed = MAX_FORWARDED_BYTES + int(_BYTES_PER_SECOND * (self.updated - self._began))
        new = printed.content[max(0, offset - printed.start) :][: allowed - self._bytes_shown]
        self._bytes_shown += len(new)
        lines, _, rest = (self._open_lines.pop(printed.path, b"") + new).rpartition(b"\n")
        self._show(lines)
        if offset + len(new) == printed.end:
            self._open_lines[printed.path] = rest
        elif not self._has_dropped:
            self._has_dropped = True
            self._show(b"It prints too much, so some of its output is left out.")

    def _show(self, text: bytes) -> None:
        if text:
            label = f"[{trial_name(self._job)}]"
            lines = text.decode(errors="replace").splitlines()
            self._progress.note("\n".join(f"{label} {line}" for line in lines))


def stall_warning(subject: str, stack: str) -> str:
    return f"Warning: {subject} has made no step for far longer than expected.\n{stack}"


def trial_name(job: Job) -> str:
    """Return text such as `focal gamma=2, seed 0`."""
    if isinstance(job, TrainJob):
        trials = [member.parameters for member in job.members]
    elif isinstance(job, MeasureJob):
        trials = list(job.parameters)
    else:
        trials = [job.parameters]
    name = job.setup.loss.name
    if trials[0]:
        name += f" {assignments(trials[0])}"
    if len(trials) > 1:
        name += f" and {len(trials) - 1} more in its pack"
    return f"{name}, seed {job.setup.recipe.seed}"

"""Times real epochs, to scale the estimates of `_planning.durations` to this machine."""

import time
from collections.abc import Sequence

from trainables.worker.jobs import Job, TrainJob
from tuner._planning.durations import JOB_SECONDS, epoch_seconds
from tuner._planning.plan import StagePlan


class EpochTimer:
    """Compares the time that epochs take with the time that was estimated for them."""

    def __init__(self, slots: int) -> None:
        self.epochs_timed = 0
        self._slots = slots
        self._workers_not_started = slots
        self._measured_seconds = 0.0
        self._estimated_seconds = 0.0
        self._estimates: dict[str, float] = {}
        """The estimated seconds for one epoch of each job, by the job's id."""
        self._current_epochs: dict[str, tuple[float, float | None]] = {}
        """When each running job's epoch began, and its estimate, which is None if not timed."""

    @property
    def ratio(self) -> float:
        """The real seconds that pass for each estimated second."""
        if not self._estimated_seconds:
            return 1.0
        return self._measured_seconds / self._estimated_seconds

    def workers_replaced(self) -> None:
        self._workers_not_started = self._slots

    def jobs_planned(self, stage: StagePlan, jobs: Sequence[Job]) -> None:
        if not jobs:
            return
        trials = {key: outcome.trial for outcome in stage.outcomes for key in outcome.trial.keys}
        for job in jobs:
            if isinstance(job, TrainJob):
                trial = trials[job.keys[-1]]
                self._estimates[job.id] = epoch_seconds(trial, job.first_epoch, len(job.members))

    def job_started(self, job: Job) -> None:
        if job.id not in self._estimates:
            return
        # A new worker's first epoch includes starting Python and torch, so it is not timed.
        is_timed = self._workers_not_started <= 0
        self._workers_not_started -= 1
        estimate = JOB_SECONDS + self._estimates[job.id] if is_timed else None
        self._current_epochs[job.id] = time.monotonic(), estimate

    def epoch_ended(self, job: Job) -> None:
        if job.id not in self._current_epochs:
            return
        began, estimate = self._current_epochs[job.id]
        now = time.monotonic()
        if estimate is not None:
            self._measured_seconds += now - began
            self._estimated_seconds += estimate
            self.epochs_timed += 1
        self._current_epochs[job.id] = now, self._estimates[job.id]

    def job_finished(self, job: Job) -> None:
        self._current_epochs.pop(job.id, None)
        self._estimates.pop(job.id, None)

"""Tracks which jobs wait and which run, and whether the cluster has room for another."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from trainables.worker.jobs import Job
from tuner._execution.devices import DeviceHealth
from tuner._execution.gpu_sharing import MAX_TRIALS_PER_GPU, GpuSharing
from tuner._execution.gpu_spreading import free_shares
from tuner._execution.resources import Resources
from tuner._execution.scheduled_sweep import ScheduledSweep


@dataclass(frozen=True)
class RunningJob:
    """A running job, its sweep, and the resources that it was started with."""

    job: Job
    sweep: ScheduledSweep
    resources: Resources
    device: str | None = None
    """Where Ray has put it, once that is known."""


class JobQueue:
    """Starts jobs in the order in which they were added."""

    def __init__(self, sharing: GpuSharing, health: DeviceHealth) -> None:
        self.running: dict[str, RunningJob] = {}
        """The jobs that have started and not finished, by their ids."""
        self.busy_keys: set[str] = set()
        """The segments of the running jobs."""
        self.started_keys: set[str] = set()
        """The segments of every job that this command has started."""
        self._sharing = sharing
        self._health = health
        self._waiting: deque[tuple[ScheduledSweep, Job]] = deque()

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def next_job(self) -> Job:
        _, job = self._waiting[0]
        return job

    @property
    def job_count(self) -> int:
        """The number of waiting and running jobs."""
        return len(self._waiting) + len(self.running)

    @property
    def needs_more_jobs(self) -> bool:
        """Whether the next job's share of a GPU depends on how many more jobs could start."""
        most = MAX_TRIALS_PER_GPU * self._health.usable_count
        return self._sharing.spreads and self.job_count < most

    @property
    def taken_keys(self) -> set[str]:
        """The segments of the running and the waiting jobs."""
        return self.busy_keys.union(*(job.keys for _, job in self._waiting))

    @property
    def is_full(self) -> bool:
        return bool(self.running) and self._free_share() <= 1e-6

    def add(self, sweep: ScheduledSweep, jobs: Iterable[Job]) -> None:
        """Queue the jobs. Those whose memory need is unknown give way to one measurement."""
        due = (self._sharing.measurement_for(job) or job for job in jobs)
        taken = self.taken_keys
        distinct = {job.id: job for job in due if job.id not in taken}
        self._waiting.extend((sweep, job) for job in distinct.values())

    def next_job_fits(self) -> bool:
        return not self.running or self._free_share() >= 1 / self._next_resources().slots

    def start_next(self) -> Job:
        resources = self._next_resources()
        sweep, job = self._waiting.popleft()
        self.running[job.id] = RunningJob(job, sweep, resources)
        self.busy_keys.update(job.keys)
        self.started_keys.update(job.keys)
        return job

    def set_device(self, job: Job, device: str) -> None:
        self.running[job.id] = replace(self.running[job.id], device=device)

    def finish(self, job: Job) -> None:
        del self.running[job.id]
        self.busy_keys.difference_update(job.keys)

    def has_running_job(self, sweep: ScheduledSweep) -> bool:
        return any(job.sweep is sweep for job in self.running.values())

    def _next_resources(self) -> Resources:
        job = self.next_job
        if not self._sharing.spreads:
            return self._sharing.resources_for(job)
        shares = [
            (running.device, running.resources.gpu_share)
            for running in self.running.values()
            if running.device not in self._health.out_of_use
        ]
        free = free_shares(self._health.usable_count, shares)
        return self._sharing.spread_resources_for(job, free, len(self._waiting))

    def _free_share(self) -> float:
        """Return the unused part of the cluster. A job of which n fit at once uses 1/n of it."""
        used = sum(1 / job.resources.slots for job in self.running.values())
        return self._health.usable_share + 1e-9 - used

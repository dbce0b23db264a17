"""Runs a scheduler's jobs to the end: on Ray Tune, on local workers, or in this process."""

import os

from trainables.io.allocator import keeping_freed_memory
from trainables.io.hardware import local_hardware
from trainables.io.streams import stdout_to_stderr
from trainables.worker.jobs import Job
from trainables.worker.watchdog import StallWatch
from tuner._execution.job_output import stall_warning, trial_name
from tuner._execution.local_workers import run_on_local_workers
from tuner._execution.ray.session import has_joined, ray_session
from tuner._execution.scheduler import Scheduler
from tuner._progress import Progress

ALWAYS_RAY = "TUNER_ALWAYS_RAY"
_SHORT_SECONDS = 300
"""Ray and its workers take about 10 s to start, which matters for work shorter than this."""


def run_jobs(scheduler: Scheduler) -> None:
    """Return when every sweep has ended, including those that are added meanwhile."""
    if not scheduler.pool.uses_ray:
        run_in_this_process(scheduler)
        return
    # Planning the first job builds its caches, so bad images or weights fail before workers start.
    if scheduler.has_job() and not needs_ray(scheduler):
        run_on_local_workers(scheduler)
        scheduler.timer.workers_replaced()
    if scheduler.has_job():
        _run_on_ray(scheduler)


def needs_ray(scheduler: Scheduler) -> bool:
    """Say whether the work is anything but a short run on this machine's CPU."""
    if os.environ.get(ALWAYS_RAY) == "1" or has_joined():
        return True
    if scheduler.pool.resources.gpu_share or scheduler.limits.trial_timeout:
        return True
    return scheduler.expected_seconds() > _SHORT_SECONDS


def run_in_this_process(scheduler: Scheduler) -> None:
    while scheduler.has_job():
        # Imported here, so that repeating a finished trial does not wait for torch.
        from trainables.worker.run import run_job

        job = scheduler.start_job()
        stalls = _stall_watch(job, scheduler.progress)
        with keeping_freed_memory(), stdout_to_stderr():
            for result in run_job(job, scheduler.placement_of(job), stalls):
                scheduler.add_result(job, result)
        scheduler.finish_job(job)


def _stall_watch(job: Job, progress: Progress) -> StallWatch:
    return StallWatch(lambda stack: progress.note(stall_warning(trial_name(job), stack)))


def _run_on_ray(scheduler: Scheduler) -> None:
    if scheduler.pool.cluster.remote:
        scheduler.caches.build_features_on_workers(scheduler.waiting_specs())
    hardware = local_hardware()
    with ray_session(hardware.cores, hardware.gpus) as scratch:
        from tuner._execution.ray.tune_runner import run_on_tune

        run_on_tune(scheduler, scratch)

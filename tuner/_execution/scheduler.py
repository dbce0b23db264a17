"""Decides which sweep's jobs run next, and applies their results. It knows nothing of Ray."""

import platform
import time
from collections.abc import Iterable
from dataclasses import replace

from trainables.worker.jobs import Job, MeasureJob, Placement, StepResult, TrainJob
from tuner._execution.background_caches import BackgroundCaches
from tuner._execution.caches import CacheBuilder
from tuner._execution.cleanup import CheckpointCleaner
from tuner._execution.devices import DeviceHealth
from tuner._execution.failure_log import FailureLog
from tuner._execution.gpu_sharing import GpuSharing
from tuner._execution.job_queue import JobQueue, RunningJob
from tuner._execution.limits import Limits
from tuner._execution.resources import ResourcePool, Resources
from tuner._execution.retries import RetryPolicy
from tuner._execution.scheduled_sweep import ScheduledSweep, WorkDone
from tuner._execution.sweep_locks import SweepLocks
from tuner._execution.timing import EpochTimer
from tuner._planning.durations import seconds_left
from tuner._planning.forecast import likeliest_winner, make_forecast
from tuner._planning.jobs import next_jobs
from tuner._planning.plan import StagePlan, SweepPlan
from tuner._planning.specs import TrialSpec
from tuner._progress import Progress
from tuner._results import TrainingError
from tuner._workspace.files_in_use import FilesInUse
from tuner._workspace.ledger import Ledger
from tuner._workspace.workspace import Workspace

_PLANNING_SHARE = 0.03
"""The largest part of the scheduler's time that goes to planning just to show progress."""
_SPARE_SWEEPS = 64
"""How many more sweeps than slots may be open at once. Each keeps a lock file open."""
_SECONDS_BETWEEN_LOCK_ATTEMPTS = 0.3


class Scheduler:
    """Hands out the jobs of one or many sweeps. Earlier sweeps go first.

    A runner calls `has_job` or `can_start_job`, then `start_job`. It passes each of the job's
    results to `add_result`, and ends with `finish_job`.
    """

    def __init__(
        self,
        workspace: Workspace,
        ledger: Ledger,
        pool: ResourcePool,
        caches: CacheBuilder,
        progress: Progress,
        limits: Limits,
    ) -> None:
        self.pool = pool
        self.caches = caches
        self.progress = progress
        self.limits = limits
        self.work = WorkDone()
        self.timer = EpochTimer(pool.resources.slots)
        self.files_in_use = FilesInUse(workspace)
        self._ledger = ledger
        self._sharing = GpuSharing(pool, progress)
        self._health = DeviceHealth(pool, progress)
        self._queue = JobQueue(self._sharing, self._health)
        self._retries = RetryPolicy(self._sharing, self._health)
        self._failures = FailureLog(workspace, progress)
        self._background = BackgroundCaches(caches, lambda: bool(self._queue.running), limits)
        self._locks = SweepLocks(workspace, ledger)
        self._cleaner = CheckpointCleaner(ledger, self._queue)
        self._unfinished: list[ScheduledSweep] = []
        self._started: set[ScheduledSweep] = set()
        self._ended_but_locked: list[ScheduledSweep] = []
        self._asked: set[ScheduledSweep] = set()
        """The sweeps that can have no further job until a running one finishes."""
        self._with_new_results: set[ScheduledSweep] = set()
        """The sweeps that have results which are not in the last plan that they were passed."""
        self._next_update = 0.0

    def add(self, sweep: ScheduledSweep) -> None:
        self._unfinished.append(sweep)
        trials = (outcome.trial for outcome in sweep.planner.first_outcomes())
        specs = {trial.spec.recipe: trial.spec for trial in trials}
        paths = (path for spec in specs.values() for path in spec.inputs().paths)
        self.files_in_use.add(sweep.id, (path.name for path in paths))

    def close(self) -> None:
        self._background.close()
        self._locks.close()
        self.files_in_use.close()

    def stop(self) -> bool:
        """Stop the sweeps, once no job runs any more. Return whether any is left unfinished."""
        # A worker may have stored an epoch just before it was ended.
        self._count_lost_results(self._queue.running.values())
        for sweep in [sweep for sweep in self._unfinished if sweep in self._started]:
            plan = sweep.planner.plan()
            if plan.current.waiting:
                sweep.on_stop(plan)
            else:
                self._end(sweep, plan)
        return bool(self._unfinished)

    def waiting_specs(self) -> list[TrialSpec]:
        """Return what the unfinished trials of every sweep's current stage train on."""
        stages = [sweep.planner.plan().current for sweep in self._unfinished]
        return [outcome.trial.spec for stage in stages for outcome in stage.waiting_outcomes]

    def expected_seconds(self) -> float:
        """Estimate how long the unfinished sweeps would take on a typical CPU."""
        forecasts = [make_forecast(sweep.planner, likeliest_winner) for sweep in self._unfinished]
        return seconds_left(forecasts, self.pool.resources.slots)

    def has_job(self) -> bool:
        """Say whether a job is ready. If none is queued, plan more and build their caches.

        With no job running, this blocks until a cache is built, or until another command gives up
        the locks of the remaining sweeps. It raises `TimeIsUp` only if there is work left.
        """
        while self._unfinished and not self._queue.has_waiting:
            self._unlock_ended_sweeps()
            self.files_in_use.publish()
            if self._background.collect_finished():
                self._asked.clear()
            if self._ask_next_sweep():
                continue
            if self._queue.running:
                break
            self.limits.check()
            if self._background.is_busy:
                self._background.wait_briefly()
            else:
                self.progress.waiting()
                time.sleep(_SECONDS_BETWEEN_LOCK_ATTEMPTS)
                self._asked.clear()
        return self._queue.has_waiting

    def can_start_job(self) -> bool:
        """Say whether a job is ready, and fits beside the running ones."""
        # Runners ask this all the time, so no result waits a whole epoch to be shown.
        self._update_if_due()
        if self._queue.is_full or not self.has_job():
            return False
        while self._queue.needs_more_jobs and self._ask_next_sweep():
            pass
        return self._queue.next_job_fits()

    @property
    def next_job(self) -> Job:
        """The job that `start_job` would return."""
        return self._queue.next_job

    def start_job(self) -> Job:
        job = self._queue.start_next()
        self.timer.job_started(job)
        return job

    def set_device(self, job: Job, device: str) -> None:
        self._queue.set_device(job, device)

    def resources_of(self, job: Job) -> Resources:
        return self._queue.running[job.id].resources

    def placement_of(self, job: Job) -> Placement:
        return replace(
            self.caches.placement,
            threads=self.resources_of(job).threads,
            devices_out_of_use=frozenset(self._health.out_of_use),
            max_seconds=self.limits.seconds_for(job, self._ledger),
        )

    def add_result(self, job: Job, result: StepResult, device: str = platform.node()) -> None:
        """Enter one step of a running job into the ledger, or handle its error.

        `device` names the GPU or the node that the job runs on.
        """
        sweep = self._queue.running[job.id].sweep
        if result.manifest:
            self._ledger.enter([result.manifest])
        self._ledger.checkpoints.update(result.saved)
        self._ledger.checkpoints.difference_update(result.discarded)
        for work in (self.work, sweep.work):
            work.trained.update(result.trained)
            work.replayed += len(result.replayed)
        if result.error:
            self._handle_error(sweep, job, result, device)
        elif isinstance(job, MeasureJob):
            self._sharing.set_measurement(job, result.memory)
        else:
            self._retries.step_finished(job, device)
            self.timer.epoch_ended(job)
        self._with_new_results.add(sweep)
        self._update_if_due()

    def finish_job(self, job: Job) -> None:
        self._queue.finish(job)
        self.timer.job_finished(job)
        self._asked.clear()

    def _ask_next_sweep(self) -> bool:
        """Advance the first sweep that may have a new job. Return False if there is none."""
        sweep = next((sweep for sweep in self._unfinished if sweep not in self._asked), None)
        if sweep:
            self._asked.add(sweep)
            self._advance(sweep)
        return sweep is not None

    def _advance(self, sweep: ScheduledSweep) -> None:
        """Start the sweep, queue its next jobs or end it, as far as the locks allow."""
        if sweep not in self._started:
            if not sweep.should_start():
                self._unfinished.remove(sweep)
                return
            if not self._start(sweep):
                return
        plan = self._locks.lock_current_stage(sweep)
        if plan is None:
            return
        self._update(sweep, plan)
        if plan.current.waiting:
            self._queue_jobs(sweep, plan)
        elif not self._queue.has_running_job(sweep):
            self._end(sweep, plan)

    def _start(self, sweep: ScheduledSweep) -> bool:
        open_sweeps = len(self._started) + len(self._ended_but_locked)
        has_room = open_sweeps < self.pool.resources.slots + _SPARE_SWEEPS
        # Sweeps that start during a build would mostly wait for the same cache, or build more.
        if self._background.is_busy:
            return False
        if not (has_room and self._locks.lock_sweep(sweep)):
            return False
        self._started.add(sweep)
        sweep.on_start()
        return True

    def _queue_jobs(self, sweep: ScheduledSweep, plan: SweepPlan) -> None:
        self.limits.check()
        caches_before = self.caches.count
        if not self._caches_are_ready(sweep, plan):
            return
        self._queue_stage(sweep, plan.current)
        if self.caches.count > caches_before:
            sweep.on_plan(plan)  # Otherwise the cache's progress bar would stay for a whole epoch.
        # Other sweeps fill idle workers better, and an autoscaler lets them go.
        if plan.ahead and len(self._unfinished) == 1 and not self.pool.cluster.elastic:
            idle = self.pool.resources.slots - self._queue.job_count
            if idle > 0 and (ahead := self._locks.lock_ahead(sweep, plan.ahead)):
                self._queue_stage(sweep, ahead, at_most=idle)

    def _queue_stage(
        self, sweep: ScheduledSweep, stage: StagePlan, at_most: int | None = None
    ) -> None:
        jobs = next_jobs(
            stage,
            self._ledger.has_checkpoint,
            self.caches.inputs_for,
            self._queue.taken_keys,
            self.pool.resources.slots,
            self._retries.unpacked_keys,
        )[:at_most]
        self.timer.jobs_planned(stage, jobs)
        self.files_in_use.add(sweep.id, {name for job in jobs for name in job.setup.inputs.sizes})
        self._queue.add(sweep, jobs)

    def _caches_are_ready(self, sweep: ScheduledSweep, plan: SweepPlan) -> bool:
        """Build the stage's caches in the background, unless there is no other work to stall."""
        specs = [*sweep.build_first, *(each.trial.spec for each in plan.current.waiting_outcomes)]
        if self._queue.running or self._queue.has_waiting or self._background.is_busy:
            return self._background.build(sweep, specs)
        for spec in specs:
            self.caches.inputs_for(spec)
        return True

    def _end(self, sweep: ScheduledSweep, plan: SweepPlan) -> None:
        self._unfinished.remove(sweep)
        self._started.remove(sweep)
        sweep.on_end(plan)
        self._ended_but_locked.append(sweep)
        # There may now be room for a sweep that could not start before.
        self._asked.intersection_update(self._started)

    def _unlock_ended_sweeps(self) -> None:
        for sweep in list(self._ended_but_locked):
            if not sweep.keeps_lock:
                self._ended_but_locked.remove(sweep)
                self._locks.unlock_sweep(sweep)

    def _update_if_due(self) -> None:
        began = time.monotonic()
        if self._with_new_results and began >= self._next_update:
            # Elapsed time would include waits for the recorder's thread, and delay the next update.
            cpu_began = time.thread_time()
            for sweep in list(self._with_new_results):
                self._update(sweep, sweep.planner.plan())
            self._next_update = began + max(1, (time.thread_time() - cpu_began) / _PLANNING_SHARE)

    def _update(self, sweep: ScheduledSweep, plan: SweepPlan) -> None:
        """Delete the checkpoints that the sweep no longer needs, and pass it its current plan."""
        self._with_new_results.discard(sweep)
        self._cleaner.clean(sweep, plan)
        sweep.on_plan(plan)

    def _handle_error(
        self, sweep: ScheduledSweep, job: Job, result: StepResult, device: str
    ) -> None:
        """A job that is to be retried needs no action, because the next plan contains it again."""
        log = self._failures.write(job, result, device)
        sweep.on_failed_attempt(log)
        try:
            error = self._retries.final_error(job, result, self.resources_of(job), device)
        except TrainingError:
            self._failures.announce("Training stopped", result, log)
            raise
        self._failures.announce("A trial failed" if error else "A job is tried again", result, log)
        self._count_lost_results([self._queue.running[job.id]])
        if result.fault == "storage":
            self.caches.check_again()
        if error is None:
            return
        if isinstance(job, MeasureJob):
            self._sharing.set_measurement(job, None)
        else:
            for key in job.keys:
                sweep.planner.errors.setdefault(key, error)

    def _count_lost_results(self, jobs: Iterable[RunningJob]) -> None:
        """Count an epoch whose worker wrote the manifest, but died before sending the result."""
        unknown = {
            key: running.sweep
            for running in jobs
            if isinstance(running.job, TrainJob)
            for key in running.job.keys
            if not self._ledger.segment(key)
        }
        self._ledger.catch_up()
        for key, sweep in unknown.items():
            if self._ledger.segment(key):
                self.work.trained.add(key)
                sweep.work.trained.add(key)

"""The one path by which `sweep`, `train`, `study`, `auto` and `plan` run their sweeps.

A command subclasses `SweepCommand`, opens an engine and calls `Engine.run`. Its sweeps then share
one scheduler, one Ray instance and one MLflow writer.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Generic, TypeVar

from tuner._execution.limits import TimeIsUp
from tuner._execution.runner import run_jobs
from tuner._execution.scheduler import Scheduler
from tuner._planning.forecast import Forecast, count_work
from tuner._planning.plan import SweepPlan
from tuner._progress import Overview
from tuner._results import EpochCounts, TrainingError, TrialCounts
from tuner._sweeps.builder import Sweep
from tuner._sweeps.context import CommandContext
from tuner._sweeps.progress_text import Leader, StageProgress, TimeLeft
from tuner._sweeps.run import SweepListener, SweepRun
from tuner._sweeps.sources import SourceCopier
from tuner._sweeps.unfinished import StoppedSweeps, best_so_far
from tuner._tracking.recorder import Recorder
from tuner._wording import duration, first_line
from tuner._workspace.locks import holding
from tuner._workspace.mirror import pushing_every_minute
from tuner._workspace.status import STOPPED, EntryWriter, SweepEntry, lock_name

_Result = TypeVar("_Result")


class SweepCommand(SweepListener, ABC, Generic[_Result]):
    """What differs between the commands: which sweeps they run, and the result they make."""

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine
        self._time_left = TimeLeft(engine.scheduler, self.forecasts)
        self._leaders: dict[SweepRun, Leader] = {}

    @abstractmethod
    def start(self) -> None:
        """Add the first sweeps to the engine. The hooks may add more later."""

    @abstractmethod
    def forecasts(self) -> Sequence[Forecast]:
        """Return the likeliest forecast of each sweep that has not ended."""

    @abstractmethod
    def finish(self) -> _Result:
        """Make the result, once every sweep has ended."""

    def training_stopped(self, cause: str) -> None:
        """Called when an error ends training for all sweeps."""

    def status_result(self, result: _Result) -> dict[str, Any] | None:
        """Return the scores that `tuner status` shows for the whole command, if any."""
        return None

    def name_of(self, run: SweepRun) -> str:
        """Return what tells the sweep from the command's others."""
        request = run.sweep.request
        return " ".join(filter(None, [request.dataset, request.method, request.variant]))

    def seconds_to_the_limit(self) -> float:
        """Return how much longer the command may train."""
        return math.inf

    def time_left(self) -> str:
        """Return text such as `about 3 min left`, or nothing until enough epochs are timed."""
        seconds = self._seconds_left()
        return f"about {duration(seconds)} left" if seconds else ""

    def sweep_advanced(self, run: SweepRun, stage: StageProgress) -> None:
        if stage.leader:
            self._leaders[run] = stage.leader
        leader = None
        if self._leaders:
            best = max(self._leaders, key=lambda each: self._leaders[each].outcome.score)
            leader = f"{best.sweep.request.method}: {self._leaders[best]}"
        trained = len(self.engine.scheduler.work.trained)
        share = trained / max(1, trained + self._time_left.epochs())
        self.engine.progress.overview(Overview(share, leader, self._seconds_left()))

    def _seconds_left(self) -> float | None:
        at_most = min(self.seconds_to_the_limit(), self.engine.context.limits.seconds_left)
        return self._time_left.seconds(at_most)


class Engine:
    """Trains a command's sweeps side by side, and keeps the command's status up to date."""

    def __init__(
        self,
        context: CommandContext,
        scheduler: Scheduler,
        recorder: Recorder,
        status: SweepEntry | None,
    ) -> None:
        self.context = context
        self.progress = context.progress
        self.scheduler = scheduler
        self.recorder = recorder
        self.sources = SourceCopier()
        self.record_warnings: list[str] = []
        """What went wrong the last time that the MLflow record was written."""
        self._status = EntryWriter(context.workspace, status) if status else None
        self._runs: list[SweepRun] = []

    def add(self, sweep: Sweep, listener: SweepListener) -> SweepRun:
        """Schedule a sweep. Later sweeps use the slots that earlier ones leave free."""
        sources = self.sources.of(sweep.search)
        run = SweepRun(sweep, self.context.workspace, self.recorder, listener, sources)
        self.scheduler.add(run)
        self._runs.append(run)
        return run

    def run(self, command: SweepCommand[_Result]) -> _Result:
        """Return the command's result, or raise `StoppedSweeps` at `--max-hours`."""
        command.start()
        self.update_status(progress="preparing")
        try:
            self._train(command)
            self._check_nothing_was_lost(command)
            result = command.finish()
        except Exception as error:
            self.update_status(state="failed", progress=first_line(str(error)))
            raise
        self.update_status(state="finished", progress="", result=command.status_result(result))
        return result

    def write_record(self) -> None:
        """Wait until everything is in MLflow, or has failed and left a warning."""
        self.record_warnings = self.recorder.flush(self.progress)

    def update_status(self, **changes: Any) -> None:
        if self._status:
            self._status.update(**changes)

    def count_work(self, plans: Sequence[SweepPlan]) -> tuple[TrialCounts, EpochCounts]:
        """Count the trials and epochs of these sweeps that this command trained or reused."""
        outcomes = [outcome for plan in plans for outcome in plan.trials()]
        return count_work(outcomes, self.scheduler.work.trained, self.scheduler.work.replayed)

    def _train(self, command: SweepCommand[_Result]) -> None:
        try:
            is_stopped = self._run_until_time_is_up()
            self.write_record()
        except Exception as error:
            command.training_stopped(first_line(str(error)))
            raise
        if is_stopped:
            done = sum(run.final_plan is not None for run in self._runs)
            progress = f"{STOPPED} {done}/{len(self._runs)} sweeps"
            self.update_status(state="interrupted", progress=progress)
            names = {run: command.name_of(run) for run in self._runs}
            raise StoppedSweeps(best_so_far(names, self.scheduler.work, self.record_warnings))

    def _check_nothing_was_lost(self, command: SweepCommand[_Result]) -> None:
        """Refuse to compare sweeps if the machine has cut one short, since it might have won."""
        for run in self._runs:
            if run.final_plan and run.final_plan.current.machine_failures:
                raise TrainingError(f"{command.name_of(run)}: {run.failure}")

    def _run_until_time_is_up(self) -> bool:
        """Run the jobs, and return whether the time limit has left a sweep unfinished."""
        try:
            run_jobs(self.scheduler)
        except TimeIsUp:
            return self.scheduler.stop()
        return False


@contextmanager
def open_engine(context: CommandContext, status: SweepEntry | None = None) -> Iterator[Engine]:
    """Yield an engine for one command.

    A command that has its own entry in `tuner status` gives it as `status`. It then waits for any
    other command with the same id to end.
    """
    workspace, progress = context.workspace, context.progress

    def on_wait() -> None:
        context.limits.check()
        progress.waiting()

    with ExitStack() as stack:
        if status:
            stack.enter_context(holding(workspace.locks, [lock_name(status.id)], on_wait))
        scheduler = stack.enter_context(closing(context.new_scheduler()))
        with (
            pushing_every_minute(
                workspace, context.storage, progress, scheduler.files_in_use.refresh
            ),
            Recorder(workspace, context.tracking_uri) as recorder,
        ):
            yield Engine(context, scheduler, recorder, status)
        # After an error or a stop the list stays, so that `gc` keeps the files for a resume.
        scheduler.files_in_use.remove()

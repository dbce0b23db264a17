"""Follows one sweep through the scheduler, and keeps its status, MLflow record and result."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from search_spaces.settings import assignments
from trainables.io.fingerprints import fingerprint
from tuner._execution.scheduled_sweep import ScheduledSweep
from tuner._planning.forecast import Forecast, likeliest_winner, make_forecast
from tuner._planning.plan import StagePlan, SweepPlan
from tuner._planning.search import Search
from tuner._results import SweepResult
from tuner._sweeps.builder import Sweep
from tuner._sweeps.progress_text import Leader, StageProgress, stage_progress
from tuner._sweeps.result import draw_plots, failure_of, status_scores, sweep_result, winner_of
from tuner._tracking.recorder import Recorder
from tuner._tracking.run_text import SweepProgress
from tuner._tracking.schema import SourcesJson, Version
from tuner._wording import first_line
from tuner._workspace.status import STOPPED, EntryWriter, SweepEntry, load_entry
from tuner._workspace.winners import Winner, save_winner
from tuner._workspace.workspace import Workspace

if TYPE_CHECKING:
    from tuner._tracking.sweep_runs import SweepRuns


class SweepListener:
    """The hooks by which a command follows its sweeps."""

    def admits(self, run: "SweepRun") -> bool:
        """Say whether to run the sweep when its turn comes."""
        return True

    def sweep_started(self, run: "SweepRun") -> None:
        """Called before the sweep's first job is planned."""

    def sweep_advanced(self, run: "SweepRun", stage: StageProgress) -> None:
        """Called with each new plan of the sweep, including its last."""

    def show_progress(self, run: "SweepRun", stage: StageProgress) -> None:
        """Called about once a second while the sweep trains."""

    def status_line(self, stage: StageProgress) -> str:
        """Return the sweep's progress as `tuner status` shows it."""
        return f"{stage.label}: {stage.detail}"

    def sweep_ended(self, run: "SweepRun", plan: SweepPlan) -> None:
        """Called once the sweep has a result or a failure."""


class SweepRun(ScheduledSweep):
    """One sweep of a running command. At its end, it has either a `result` or a `failure`."""

    def __init__(
        self,
        sweep: Sweep,
        workspace: Workspace,
        recorder: Recorder,
        listener: SweepListener,
        sources: SourcesJson,
    ) -> None:
        super().__init__(sweep.id, sweep.planner)
        self.sweep = sweep
        self.final_plan: SweepPlan | None = None
        self.result: SweepResult | None = None
        self.winner: Winner | None = None
        self.failure: str | None = None
        self._workspace = workspace
        self._recorder = recorder
        self._listener = listener
        self._sources = sources
        self._status = EntryWriter(workspace, _status_entry(sweep))
        self._mlflow_runs: SweepRuns | None = None
        self._plotted_stages = 0
        self._failure_logs: dict[Path, None] = {}
        self._needed_training = False

    def forecast(self) -> Forecast:
        return make_forecast(self.planner, likeliest_winner)

    def fail(self, cause: str) -> None:
        self.failure = cause
        self._status.update(state="failed", progress=first_line(cause))

    def should_start(self) -> bool:
        return self._listener.admits(self)

    def on_start(self) -> None:
        self._listener.sweep_started(self)
        if self.planner.plan().current.waiting:
            self._recorder.check(self.sweep.request.dataset)
            self._needed_training = True
            self._status.update(progress="preparing")

    def on_plan(self, plan: SweepPlan) -> None:
        stage = stage_progress(self.sweep.search, plan)
        self._listener.sweep_advanced(self, stage)
        if plan.current.waiting:
            self._recorder.submit(self.id, partial(self._record_progress, plan, stage))
            self._listener.show_progress(self, stage)
            self._status.update(progress=self._listener.status_line(stage))

    def on_failed_attempt(self, log: Path) -> None:
        self._failure_logs[log] = None
        logs = list(self._failure_logs)
        # Under the sweep's own id, the next write of its progress would replace this one.
        self._recorder.submit(f"{self.id}-logs", lambda: self._open_record().attach_failures(logs))

    def on_end(self, plan: SweepPlan) -> None:
        if not self._needed_training:
            self._recorder.check(self.sweep.request.dataset)
        earlier_status = load_entry(self._workspace, self.id)
        if failure := failure_of(plan):
            self.fail(failure)
        else:
            self._store_result(plan)
        # No other command may write this sweep's MLflow runs until the recorder has finished.
        self.keeps_lock = True
        self._recorder.submit(self.id, partial(self._finish_record, plan, earlier_status))
        self.final_plan = plan
        self._listener.sweep_ended(self, plan)

    def on_stop(self, plan: SweepPlan) -> None:
        self.on_plan(plan)
        stage = stage_progress(self.sweep.search, plan)
        self._status.update(
            state="interrupted", progress=f"{STOPPED} {stage.label}: {stage.detail}"
        )

    def _store_result(self, plan: SweepPlan) -> None:
        # `export` takes the latest winner, which should not be a study's variation of the sweep.
        if not self.sweep.request.variant:
            self.winner = winner_of(self.sweep, plan)
            save_winner(self._workspace, self.winner)
        self.result = sweep_result(self.sweep, plan, self.work)
        self._status.update(state="finished", progress="", result=status_scores(self.result))

    def _open_record(self) -> "SweepRuns":
        tree = self._recorder.tree(self.sweep.request.dataset, self.id)
        if self._mlflow_runs is None or self._mlflow_runs.tree is not tree:
            from tuner._tracking.sweep_runs import SweepRuns

            self._mlflow_runs = SweepRuns(tree, self.sweep.request, self.planner, self._sources)
        return self._mlflow_runs

    def _record_progress(self, plan: SweepPlan, stage: StageProgress) -> None:
        """Bring the MLflow runs up to date with the plan. This runs in the recorder's thread."""
        runs = self._open_record()
        runs.write_progress(plan, _sweep_progress(self.sweep.search, plan, stage))
        decided_stages = len(plan.stages) - 1
        if decided_stages > self._plotted_stages:
            runs.attach_plots(self._draw_plots(plan))
            self._plotted_stages = decided_stages

    def _finish_record(self, plan: SweepPlan, earlier_status: SweepEntry | None) -> None:
        """Draw the plots and complete the MLflow runs. This runs in the recorder's thread."""
        try:
            if self.result:
                self.result = replace(self.result, plots=tuple(map(str, self._draw_plots(plan))))
            # Not importing MLflow is most of what makes a finished sweep quick to repeat.
            recorded = earlier_status.recorded if earlier_status else None
            if self._needed_training or not recorded or recorded != self._record_state(plan):
                self._recorder.forget(self.id)  # Runs may have been deleted during training.
                self._open_record().write_result(plan, self.result)
                recorded = self._record_state(plan)
            self._status.update(recorded=recorded if self.result else None)
        finally:
            self._recorder.forget(self.id)
            self._mlflow_runs = None
            self.keeps_lock = False

    def _draw_plots(self, plan: SweepPlan) -> list[Path]:
        """Return the plot of each stage that has a winner."""
        request, search = self.sweep.request, self.sweep.search
        if request.command != "sweep" or request.ablation:
            return []
        name = f"{search.dataset}-{search.method.name}-{search.preset.name}-{self.id}"
        return draw_plots(search, plan, self._workspace.reports / name)

    def _record_state(self, plan: SweepPlan) -> str | None:
        """Hash the sweep's trials with its runs in the workspace's own store, if it uses that."""
        stored = self._recorder.stored_state(self.id)
        if stored is None:
            return None
        trials = [(outcome.trial.keys[-1], outcome.failure) for outcome in plan.trials()]
        return fingerprint(trials, stored, Version.ADDITIONS)


def _sweep_progress(search: Search, plan: SweepPlan, stage: StageProgress) -> SweepProgress:
    share = (len(plan.stages) - 1 + stage.share) / (len(search.stages) + 1)
    leader = stage.leader or _best_running_trial(plan.current)
    return SweepProgress(
        # Whole percents keep the metric's history short, and only a finished sweep has 100.
        share=min(round(share, 2), 0.99),
        text=f"{stage.label}: {stage.detail}",
        leader=str(leader or ""),
        val_map=leader.outcome.val_map if leader else None,
    )


def _best_running_trial(stage: StagePlan) -> Leader | None:
    """The first trial can take hours to finish, and until then the best epoch so far leads."""
    leaders = [
        Leader(outcome, assignments(candidate))
        for candidate, outcome in zip(stage.candidates, stage.outcomes, strict=True)
        if outcome.pending and len(outcome.curve) > outcome.trial.fork
    ]
    return max(leaders, key=lambda leader: leader.outcome.score, default=None)


def _status_entry(sweep: Sweep) -> SweepEntry:
    return SweepEntry(
        id=sweep.id,
        command=sweep.request.command_line(),
        dataset=sweep.search.dataset,
        method=sweep.search.method.name,
        preset=sweep.search.preset.name,
        kind="ablation" if sweep.request.ablation else "sweep",
    )

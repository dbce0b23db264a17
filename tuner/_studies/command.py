"""Runs the sweeps of `tuner study`, or estimates their cost."""

import shlex
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from trainables.io.fingerprints import fingerprint
from tuner._planning.forecast import Forecast
from tuner._planning.plan import SweepPlan
from tuner._progress import Progress
from tuner._requests import StudyRequest
from tuner._results import ArmResult, StudyResult, TrainingError
from tuner._studies.cost import StudyEstimate, estimate_study, likeliest_forecasts
from tuner._studies.factory import Point
from tuner._studies.points import Study, build_study
from tuner._sweeps.builder import Sweep, SweepBuilder, open_builder
from tuner._sweeps.engine import Engine, SweepCommand, open_engine
from tuner._sweeps.progress_text import StageProgress, announce_cost
from tuner._sweeps.run import SweepRun
from tuner._sweeps.sources import SourceCopier
from tuner._tracking.command_runs import StudyRun
from tuner._tracking.gallery import save_gallery
from tuner._tracking.schema import Artifact, SourcesJson, StudyFileJson, StudyJson, Version
from tuner._wording import comma_separated, first_line
from tuner._workspace.status import SweepEntry


def run_study(request: StudyRequest, progress: Progress) -> StudyResult:
    with open_builder(request.flags, progress=progress) as builder:
        study = build_study(request, builder)
        status = SweepEntry(
            id=_study_id(study),
            command=shlex.join(["tuner", *request.words()]),
            dataset=" ".join(request.datasets),
            method=study.name,
            preset="",
            kind="study",
        )
        with open_engine(builder.context, status) as engine:
            return engine.run(_StudyCommand(engine, builder, study, status))


def dry_run_study(request: StudyRequest) -> StudyEstimate:
    with open_builder(request.flags, dry_run=True) as builder:
        return estimate_study(builder, build_study(request, builder))


def _study_id(study: Study) -> str:
    arms = []
    for point in study.points:
        sweep = point.sweep or point.base
        arms.append((point.arm.study, point.arm.method, point.arm.factors, sweep and sweep.id))
    return fingerprint(study.name, arms)[:12]


def _sources_of(study: Study, copier: SourceCopier) -> SourcesJson:
    """Return the study's file, and the user's files that any of its sweeps runs with."""
    sources = SourcesJson(version=Version.SOURCES_JSON, plugins=[], files={})
    for sweep in filter(None, (point.sweep for point in study.points)):
        own = copier.of(sweep.search)
        sources["plugins"] += [each for each in own["plugins"] if each not in sources["plugins"]]
        sources["files"] |= own["files"]
    if file := study.file:
        sources["study_file"] = StudyFileJson(text=file.text, paths=file.paths)
        sources["files"] |= copier.files(file.paths.values())
    return sources


class _StudyCommand(SweepCommand[StudyResult]):
    """Starts with the points that depend on no winner, and adds the others as their bases end."""

    def __init__(
        self, engine: Engine, builder: SweepBuilder, study: Study, status: SweepEntry
    ) -> None:
        super().__init__(engine)
        self._builder = builder
        self._study = study
        self._record = StudyRun(engine.recorder, status.id, study.name, status.command)
        self._runs: dict[str, SweepRun] = {}
        """One run for each distinct sweep, by its id. Several points may share one."""
        self._run_of: dict[Point, SweepRun] = {}
        self._skipped = {point: point.skipped for point in study.points if point.skipped}
        self._final_plans: list[SweepPlan] = []
        self._warnings: list[str] = []
        self._sources = _sources_of(study, engine.sources)

    def start(self) -> None:
        estimate = estimate_study(self._builder, self._study)
        self._warnings += estimate.warnings
        if estimate.epochs.trained or estimate.epochs.replayed:
            subject = f"{self._study.name} on {', '.join(self._study.datasets)}"
            announce_cost(subject, estimate, self.engine.context)
        for point in self._study.points:
            if point.sweep:
                self._add(point, point.sweep)
        self._submit_record("RUNNING")

    def forecasts(self) -> list[Forecast]:
        return likeliest_forecasts(self._builder, self._study)

    def show_progress(self, run: SweepRun, stage: StageProgress) -> None:
        not_added = set(self._study.points).difference(self._run_of, self._skipped)
        done = len(self._final_plans)
        total = len(self._runs) + len(not_added)
        label = f"{self._study.name}: {done}/{total} sweeps"
        current = f"{self.name_of(run)}: {stage.label}"
        detail = comma_separated(self.time_left(), current, stage.detail)
        self.engine.progress.show(label, detail, done / total)
        self.engine.update_status(progress=f"{done}/{total} sweeps")
        self._record.submit_progress(done, total)

    def sweep_ended(self, run: SweepRun, plan: SweepPlan) -> None:
        self._final_plans.append(plan)
        name = self.name_of(run)
        problems = run.result.warnings if run.result else [first_line(run.failure or "")]
        self._warnings += [f"{name}: {problem}" for problem in problems]
        dependants = [each for each in self._study.points if each.base and each.base.id == run.id]
        for point in dependants:
            if run.result:
                self._add(point, point.sweep_from_winner(self._builder, plan))
            else:
                self._skipped[point] = f"it takes the winner of {name}, which failed."
        if dependants:
            self._submit_record("RUNNING")

    def finish(self) -> StudyResult:
        runs = self._runs.values()
        if len(self._final_plans) < len(runs) or not any(run.result for run in runs):
            cause = next((run.failure for run in runs if run.failure), "Ray stopped early.")
            raise TrainingError(f"the study has no result: {cause}")
        self._submit_record("FINISHED")
        self._record.submit_progress(len(runs), len(runs))
        self.engine.write_record()
        trials, epochs = self.engine.count_work(self._final_plans)
        return StudyResult(
            name=self._study.name,
            datasets=self._study.datasets,
            sweeps=tuple(map(self._arm_result, runs)),
            trials=trials,
            epochs=epochs,
            warnings=tuple(dict.fromkeys([*self._warnings, *self.engine.record_warnings])),
            metric=next(iter(runs)).sweep.search.metric,
        )

    def _add(self, point: Point, sweep: Sweep) -> None:
        if sweep.id not in self._runs:
            self._runs[sweep.id] = self.engine.add(sweep, self)
        self._run_of[point] = self._runs[sweep.id]

    def _submit_record(self, status: str) -> None:
        arms = [
            {
                "study": point.arm.study,
                "dataset": point.request.dataset,
                "method": point.arm.method,
                "preset": point.preset,
                "factors": point.arm.factors,
                "sweep": self._run_of[point].id if point in self._run_of else None,
                "skipped": self._skipped.get(point),
                "point": asdict(point.row) if point.row else None,
            }
            for point in self._study.points
        ]
        seeds = {sweep_id: run.sweep.search.seeds for sweep_id, run in self._runs.items()}
        content = StudyJson(version=Version.STUDY_JSON, arms=arms, seeds=seeds)
        if file := self._study.file:
            content["method_names"] = file.method_names
            content["setting_names"] = file.setting_names
        self._record.submit(content, self._sources, status, self._gallery_writers())

    def _gallery_writers(self) -> dict[str, Callable[[Path], None]]:
        """Return, by file name, functions that save the test images which the report shows."""
        writers: dict[str, Callable[[Path], None]] = {}
        for point in self._study.points:
            if point.sweep and point.arm.study == "cooccurrence":
                data = point.sweep.first_trial.spec.data
                if data.splits["test"].pictures:
                    name = Artifact.example_images(data.dataset_fingerprint)
                    writers[name] = partial(save_gallery, data.splits["test"])
        return writers

    def _arm_result(self, run: SweepRun) -> ArmResult:
        points = [point for point, its_run in self._run_of.items() if its_run is run]
        result = run.result
        return ArmResult(
            studies=tuple(dict.fromkeys(point.arm.study for point in points)),
            dataset=points[0].request.dataset,
            method=points[0].arm.method,
            preset=points[0].preset,
            factors=next((point.arm.factors for point in points if point.arm.factors), {}),
            best=result.best if result else None,
            val_map=result.val_map if result else None,
            test_map=result.test_map if result else None,
            failure=first_line(run.failure) if run.failure else None,
            test_metrics=result.test_metrics if result else {},
            point=next((each.row.name for each in points if each.row and each.row.name), None),
        )

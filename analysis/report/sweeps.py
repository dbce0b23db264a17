"""The section on each sweep: the scores of its stages, its learning curve and its AP by class."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from analysis.document import Block, Cell, Command, Plot, RunLink, Section, Table, slug
from analysis.plots.charts import Bars, Chart, Series, draw_bars, draw_chart
from analysis.plots.stages import curve_label, draw_scores
from analysis.records import StageRecord, SweepRecord, TrialRecord
from analysis.report.cells import (
    EMPTY_CELL,
    NO_SCORES,
    mean_and_std,
    mean_cell,
    points_table,
    value_cell,
)
from analysis.report.names import Names
from analysis.report.protocol import draws_text, skipped_classes_text
from analysis.report.scoring import Scoring
from search_spaces.metrics import LABELS

_MANY_SWEEPS, _LATEST_SHOWN = 50, 10
"""Figures are slow to draw, so of more than 50 sweeps only the latest 10 are shown by default."""
_MAX_BARS = 40
_INTRODUCTION = (
    "A sweep searches one method's parameters on validation data. Each stage varies some of them "
    "on seed 0, and keeps the earlier stages' winners. The last winner is trained on every seed, "
    "and only then is it scored on test."
)


def sweeps_section(
    titles: Mapping[SweepRecord, str],
    names: Names,
    scoring: Scoring,
    metrics: Sequence[str],
    show_all: bool,
) -> Section:
    """Give each sweep in `titles` a subsection, except the ablations, which search nothing."""
    searched = [sweep for sweep in titles if not sweep.ablation]
    shown = searched
    blocks: list[Block] = [_INTRODUCTION if searched else "Missing: no sweep has begun."]
    if not show_all and len(searched) > _MANY_SWEEPS:
        latest = sorted(searched, key=lambda sweep: -sweep.started)[:_LATEST_SHOWN]
        shown = [sweep for sweep in searched if sweep in latest]
        blocks.append(
            f"These are the latest {len(shown)} of {len(searched)} sweeps. Name a study, a "
            "dataset, a method or a sweep's id in the command, and it draws all of those."
        )
    for sweep in shown:
        blocks.append(_SweepSection(sweep, titles[sweep], names, scoring, metrics).build())
    return Section("Sweeps", blocks)


@dataclass(frozen=True)
class _SweepSection:
    sweep: SweepRecord
    title: str
    names: Names
    scoring: Scoring
    test_metrics: Sequence[str]

    def build(self) -> Section:
        sweep = self.sweep
        blocks: list[Block] = [Command(sweep.command), self._stage_table()]
        for stage in sweep.stages:
            if len(stage.trials) > 1 and stage.scores:
                blocks.append(self._stage_plot(stage))
        if sweep.scored_seeds:
            blocks += [self._learning_curve_plot(), *self._class_ap_blocks()]
        else:
            blocks.append("Missing: no seed of a winner has been scored.")
        return Section(self.title, [*blocks, self._trial_table()])

    @property
    def _prefix(self) -> str:
        return slug(self.sweep.dataset, self.sweep.method, self.sweep.id)

    @property
    def _score_name(self) -> str:
        return LABELS[self.sweep.metric]

    @property
    def _seed_links(self) -> list[RunLink]:
        return [RunLink(f"seed {s.parameters['seed']}", s.run) for s in self.sweep.scored_seeds]

    def _stage_plot(self, stage: StageRecord) -> Plot:
        sweep = self.sweep
        varied = "in Optuna's order" if stage.joint else f"against {self.names.stage(stage)}"
        caption = f"The best validation {self._score_name} of each trial of {self.title}, {varied}."
        if not stage.joint and len(stage.grids) > 1:
            caption += " Brighter is higher, and the winner is outlined."
            if len(stage.scores) < len(stage.trials):
                caption += " × marks a failed trial, · a pruned one and ? an unfinished one."
        elif sweep.seed_std:
            caption += " A trial inside the band is within seed noise of the winner."
        if stage.best and sweep.seed_std and stage.is_flat(sweep.seed_noise):
            caption += " Here every trial is within seed noise."
        links = [RunLink("stage", stage.run or sweep.run)]
        if stage.best:
            links.append(RunLink("winner", stage.best.run))
        words = ["optuna"] if stage.joint else list(stage.grids)
        if stage.refined:
            words.append("refined")
        return Plot(
            slug(self._prefix, *words),
            caption,
            partial(draw_scores, stage, sweep.seed_std, self.names.setting),
            runs=links,
            table=f"{self._prefix}-trials",
        )

    def _stage_table(self) -> Table:
        rows = []
        for stage in self.sweep.stages:
            finished = [trial for trial in stage.trials if trial.score is not None]
            ranked = sorted(finished, key=lambda trial: -(trial.score or 0))
            counts = f"{len(finished)} of {stage.planned}"
            if pruned := sum(trial.pruned for trial in stage.trials):
                counts += f", {pruned} pruned"
            best, winner = stage.best, Cell("missing")
            if best:
                winner = Cell(self.names.assignments(best.parameters), (best.run,))
            runner_up, worst = (ranked[1], ranked[-1]) if best and len(ranked) > 1 else (None, None)
            scores = map(_trial_cell, (best, runner_up, worst))
            rows.append(
                [Cell(self.names.stage(stage)), Cell(counts, (self.sweep.run,)), winner, *scores]
            )
        header = ["Stage", "Finished", "Winner", "Best", "Runner-up", "Worst"]
        caption = (
            f"The stages of {self.title}, with their trials' validation {self._score_name} (%)."
        )
        note = ""
        trials = sum(len(stage.trials) for stage in self.sweep.stages)
        if trials > self.sweep.configurations:
            note = (
                f"These {trials} trials are {self.sweep.configurations} distinct configurations, "
                "because a stage can repeat the previous stage's winner."
            )
        return Table(f"{self._prefix}-stages", caption, header, rows, note)

    def _trial_table(self) -> Table:
        stages = [(self.names.stage(stage), stage.trials) for stage in self.sweep.stages]
        rows = [
            [
                Cell(stage),
                Cell(self.names.assignments(trial.parameters)),
                _trial_cell(trial),
                value_cell(trial.best_epoch, (trial.run,)) if trial.best_epoch else EMPTY_CELL,
                *(self._test_cell(trial, metric) for metric in self.test_metrics),
            ]
            for stage, trials in (*stages, ("seeds", self.sweep.seeds))
            for trial in trials
        ]
        header = ["Stage", "Parameters", f"Validation {self._score_name}", "Best epoch"]
        header += [f"Test {LABELS[metric]}" for metric in self.test_metrics]
        caption = f"Every trial of {self.title}. {skipped_classes_text([self.sweep], self.scoring)}"
        name, links = f"{self._prefix}-trials", [RunLink("sweep", self.sweep.run)]
        return Table(name, caption.strip(), header, rows, data_only=True, runs=links)

    def _test_cell(self, trial: TrialRecord, metric: str) -> Cell:
        if trial.test_map is None:
            return EMPTY_CELL
        score = self.scoring.seed(trial, metric)
        return Cell(NO_SCORES, (trial.run,)) if score is None else mean_cell([score], (trial.run,))

    def _learning_curve_plot(self) -> Plot:
        sweep, reader = self.sweep, self.scoring.reader
        curves = [reader.curve(sweep, seed) for seed in sweep.scored_seeds]
        by_epoch = zip(*curves, strict=False)
        means, stds = zip(*map(mean_and_std, by_epoch), strict=True)
        series = [Series("winner, ± std over seeds", _epochs(means), means, stds, style="line")]
        caption = f"Validation {self._score_name} after each epoch, for the winner of {self.title}."
        fork = sweep.scored_seeds[0].fork
        if fork:
            caption += " The warm-up ends at the fork, and only later epochs can be selected."
        if fork and sweep.warmup_winner:
            curve = reader.curve(sweep, sweep.warmup_winner)
            series.append(Series("warm-up alone, seed 0", _epochs(curve), curve, style="faint"))
        lines = [("fork", fork)] if fork else []
        label = curve_label(sweep.metric)
        chart = Chart("epoch", label, series, vertical_lines=lines, integer_x=True)
        return Plot(
            f"{self._prefix}-curves",
            f"{caption} {draws_text([sweep])}",
            partial(draw_chart, chart),
            runs=self._seed_links,
            numbers=points_table(chart),
        )

    def _class_ap_blocks(self) -> Iterator[Block]:
        scores, name = self.scoring.classes(self.sweep), f"{self._prefix}-classes"
        if not scores:
            yield "Missing: the winner's AP by class, because its scores files cannot be read."
            return
        order = sorted(scores.aps, key=lambda each: -statistics.fmean(scores.aps[each]))
        caption = f"Test AP (%) by class for the winner of {self.title}, ± std over seeds."
        caption += f" {draws_text([self.sweep])}"
        if self.scoring.skip_empty_classes:
            caption += " Classes without a test positive are left out."
        shown, selection = [(each, *mean_and_std(scores.aps[each])) for each in order], ""
        if len(order) > _MAX_BARS + 1:
            half = _MAX_BARS // 2
            shown[half:-half] = [(f"({len(order) - _MAX_BARS} more)", math.nan, math.nan)]
            selection = f" It shows the best {half} and the worst {half} of {len(order)} classes."
        labels, means, stds = zip(*shown, strict=True)
        bars = Bars("test AP (%)", labels, [Series("", (), means, stds)])
        yield Plot(name, caption + selection, partial(draw_bars, bars), runs=self._seed_links)

        rows = [
            [
                Cell(each),
                value_cell(scores.positives[each]),
                mean_cell(scores.aps[each], scores.runs),
            ]
            for each in order
        ]
        yield Table(name, caption, ["Class", "Test positives", "AP"], rows, collapsed=True)


def _trial_cell(trial: TrialRecord | None) -> Cell:
    """Show a trial's validation score, or its state if it has not finished."""
    if trial is None:
        return EMPTY_CELL
    if trial.score is None:
        return Cell(trial.state, (trial.run,))
    return Cell(f"{trial.score:.2f}", (trial.run,), trial.score)


def _epochs(curve: Sequence[float]) -> range:
    return range(1, len(curve) + 1)

"""Chooses the commands that repeat a report: one for each study, and for each other sweep."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from analysis.records import PLUGIN, StudyRecord, SweepRecord
from analysis.report.groups import group_arms
from tuner._reporting.bundle.commands import portable_command
from tuner._reporting.bundle.inputs import Inputs
from tuner._tracking.reader import Reader


@dataclass(frozen=True)
class Reproduction:
    """The studies and sweeps behind a report, and their commands as a bundle gives them."""

    studies: Sequence[StudyRecord]
    """Without the runs of a study that later ones have replaced in the report."""
    sweeps: Sequence[SweepRecord]
    """Those of the studies and all others."""
    command_of: dict[str, str]
    """By the id of the MLflow run."""
    commands: Sequence[str]
    inputs: Inputs


def plan_reproduction(
    studies: Sequence[StudyRecord],
    loose: Sequence[SweepRecord],
    others: Sequence[SweepRecord],
    reader: Reader,
) -> Reproduction:
    """`loose` are the sweeps that the report compares, and `others` those that it only mentions."""
    shown = _shown_studies(studies, loose)
    runs = {run.info.run_id: run for run in (*reader.study_runs, *reader.sweep_runs)}
    inputs = Inputs()
    command_of = {}
    timed: list[tuple[float, str]] = []
    seeds_asked: dict[str, int | None] = {}
    started = 0
    for study in shown:
        own = _sweeps_of(study)
        datasets = dict.fromkeys(arm.dataset for arm in study.arms)
        has_plugin = any(PLUGIN in sweep.versions for sweep in own)
        sources = reader.sources(runs[study.run])
        command = portable_command(study.command, datasets, has_plugin, sources, inputs)
        command_of[study.run] = command
        started = max([started, *(sweep.started for sweep in own)])
        timed.append((started, command))
        asked = reader.seeds_asked(runs[study.run])
        seeds_asked |= {sweep.id: asked.get(sweep.id) for sweep in own}

    of_studies = (sweep for study in shown for sweep in _sweeps_of(study))
    sweeps = list(dict.fromkeys([*of_studies, *loose, *others]))
    for sweep in sweeps:
        sources, has_plugin = reader.sources(runs[sweep.run]), PLUGIN in sweep.versions
        command = portable_command(sweep.command, [sweep.dataset], has_plugin, sources, inputs)
        command_of[sweep.run] = command
        if sweep.id not in seeds_asked:
            timed.append((sweep.started, command))
        elif not sweep.ablation and seeds_asked[sweep.id] not in (None, sweep.planned_seeds):
            timed.append((math.inf, command))  # A later command gave it another number of seeds.
    # Where two sweeps fit one cell, a report shows the later, so the order is kept.
    commands = [command for _, command in sorted(timed, key=lambda each: each[0]) if command]
    return Reproduction(shown, sweeps, command_of, list(dict.fromkeys(commands)), inputs)


def _shown_studies(
    studies: Sequence[StudyRecord], loose: Sequence[SweepRecord]
) -> list[StudyRecord]:
    """Keep each study only on the datasets for which the report shows any of its arms."""
    shown_arms = {id(arm) for group in group_arms(studies, loose) for arm in group.arms}
    shown = []
    for study in studies:
        datasets = {arm.dataset for arm in study.arms if id(arm) in shown_arms}
        if arms := tuple(arm for arm in study.arms if arm.dataset in datasets):
            shown.append(replace(study, arms=arms))
    return shown


def _sweeps_of(study: StudyRecord) -> list[SweepRecord]:
    return [arm.sweep for arm in study.arms if arm.sweep]

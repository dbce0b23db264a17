"""Which sections a report has, in which order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from analysis.document import Block, Cell, Command, Plot, Section, Table
from analysis.records import Archive, ArmRecord, StudyRecord, SweepRecord
from analysis.report import ablations, annotation
from analysis.report.audit import (
    Finding,
    audit_code,
    audit_comparison,
    audit_completeness,
    audit_section,
    audit_sweep,
)
from analysis.report.cells import score_cell
from analysis.report.comparison import comparison_tables, single_validation_table
from analysis.report.cooccurrence import cooccurrence_blocks
from analysis.report.datasets import dataset_blocks
from analysis.report.gaps import gap_tables, gaps_of
from analysis.report.outputs import estimator_blocks, output_blocks
from analysis.report.panels import Panel, Setup, panels_of
from analysis.report.searches import search_section
from analysis.report.sweeps import sweep_section
from search_spaces.settings import assignments
from search_spaces.studies import PARTS, settings_among

_MANY_SWEEPS, _DRAWN_OF_MANY = 50, 10
_STUDIES = {
    "outputs": ("Outputs", output_blocks),
    "estimator": ("The estimator", estimator_blocks),
    "noisy_oracle": ("A noisy oracle", ablations.noisy_oracle),
    "sample_size": ("Sample size", ablations.sample_size),
    "k_max": ("A wrong k_max", ablations.k_max),
    "m": ("The window M", ablations.window),
    "annotation_cost": ("Labels at equal cost", annotation.equal_cost),
    "annotation_baselines": ("Single-positive baselines at equal cost", annotation.baselines),
    "annotation_noise": ("Labels with mistakes", annotation.noise),
    "cooccurrence": ("Co-occurrence", cooccurrence_blocks),
}


@dataclass(frozen=True)
class Subject:
    """What a report is about."""

    title: str
    command: str
    versions: Mapping[str, str]
    studies: Sequence[StudyRecord]
    """Oldest first, as are the sweeps."""
    loose: Sequence[SweepRecord]
    """Sweeps to compare, beside those of the studies."""
    rivals: Sequence[SweepRecord] = ()
    """Staged sweeps that an Optuna search may be set beside."""
    named: bool = True
    """The user chose these sweeps, so each gets its figures however many there are."""


def assemble(subject: Subject, archive: Archive) -> tuple[Section, list[Finding]]:
    panels = panels_of(subject.studies, subject.loose)
    by_study: dict[str, list[Panel]] = {study: [] for study in PARTS}
    for panel in panels:
        by_study.setdefault(panel.study, []).append(panel)
    shown = [arm.sweep for panel in panels for arm in panel.arms if arm.sweep]
    names = _names([*shown, *subject.loose], panels)

    findings = [finding for panel in panels for finding in audit_completeness(panel)]
    findings += audit_code(panels)
    study_of = {arm.sweep: study.arms for study in subject.studies for arm in study.arms}
    for sweep, name in names.items():
        findings += audit_sweep(sweep, name, study_of.get(sweep, ()))
    sections: list[Block] = []
    if compared := by_study.pop("comparison"):
        gaps = [gaps_of(panel, archive) for panel in compared]
        for panel, own in zip(compared, gaps, strict=True):
            findings += audit_comparison(panel, own)
        scores, *others = comparison_tables(compared)
        tables = gap_tables([gap for own in gaps for gap in own])
        sections.append(
            Section("Comparison", [scores, *tables, *others, *dataset_blocks(compared)])
        )
    if single := by_study.pop("single_validation"):
        sections.append(Section("Single-positive validation", [single_validation_table(single)]))
    for study, own_panels in by_study.items():
        title, blocks_of = _STUDIES.get(study, (study, ablations.own_study))
        blocks = [block for panel in own_panels for block in blocks_of(panel, archive)]
        if blocks:
            sections.append(Section(title, sorted(blocks, key=lambda b: not isinstance(b, Plot))))
    if searches := list(_searches(list(names), subject.rivals)):
        sections.append(Section("Optuna and the staged grid", searches))

    findings = list(dict.fromkeys(findings))
    blocks = [
        f"The audit below has {len(findings)} finding{'s' * (len(findings) != 1)}. "
        "Read it before you quote a number.",
        *sections,
        audit_section(findings),
        _sweeps(names, subject.named, archive),
        _provenance(subject, names),
    ]
    return Section(subject.title, blocks), findings


def _names(sweeps: Sequence[SweepRecord], panels: Sequence[Panel]) -> dict[SweepRecord, str]:
    factors = {arm.sweep: arm.factors for panel in panels for arm in panel.points}
    names: dict[SweepRecord, str] = {}
    taken = set()
    for sweep in dict.fromkeys(sweeps):
        varied = settings_among(factors.get(sweep, {}))
        setup = Setup.of(sweep)
        row = Panel("", setup, "", ()).row(ArmRecord.of(sweep, varied))
        name = f"{row}{f' {assignments(varied)}' if varied else ''} on {setup.label}"
        names[sweep] = f"{name}, sweep {sweep.id}" if name in taken else name
        taken.add(name)
    return names


def _searches(sweeps: Sequence[SweepRecord], rivals: Sequence[SweepRecord]) -> Iterator[Section]:
    def group(sweep: SweepRecord) -> tuple[object, ...]:
        return Setup.of(sweep), sweep.method, *sorted({**sweep.changed, **sweep.own}.items())

    for key, first in {group(s): s for s in sweeps if s.search == "optuna"}.items():
        alike = [s for s in (*rivals, *sweeps) if group(s) == key and s.search != "published"]
        latest = {
            sweep.search + ", pruned" * sweep.prune: sweep
            for sweep in sorted(alike, key=lambda sweep: (bool(sweep.scored), sweep.started))
            if not sweep.ablation
        }
        given = {**first.changed, **first.own}
        changes = f", {assignments(given)}" if given else ""
        name = f"{first.method} on {first.dataset} ({first.preset}{changes})"
        yield search_section(name, dict(sorted(latest.items(), reverse=True)))


def _sweeps(names: Mapping[SweepRecord, str], named: bool, archive: Archive) -> Section:
    searched = [sweep for sweep in names if not sweep.ablation]
    most = None if named or len(searched) <= _MANY_SWEEPS else _DRAWN_OF_MANY
    drawn = set(sorted(searched, key=lambda sweep: -sweep.started)[:most])
    blocks: list[Block] = [sweep_section(s, names[s], archive) for s in searched if s in drawn]
    if len(drawn) < len(searched):
        blocks.insert(
            0,
            f"These are the latest {len(drawn)} of {len(searched)} sweeps. Name a study, a "
            "dataset, a method or a sweep's id to `tuner report`, and it draws all of those.",
        )
    return Section("Sweeps", blocks or ["Missing: no sweep has begun."])


def _provenance(subject: Subject, names: Mapping[SweepRecord, str]) -> Section:
    def listed(versions: Mapping[str, str]) -> str:
        return ", ".join(f"{package} {version}" for package, version in sorted(versions.items()))

    runs = sum(
        1 + bool(s.seeds) + len(s.seeds) + sum(bool(t.trials) + len(t.trials) for t in s.stages)
        for s in names
    )
    blocks: list[Block] = [
        f"This report read {runs} runs of {len(names)} sweeps. It was made with "
        f"{listed(subject.versions)}, by:",
        Command(subject.command),
    ]
    for study in subject.studies:
        blocks += [f"The study {study.name} is run {study.run}, made by:", Command(study.command)]
    for versions in dict.fromkeys(listed(sweep.versions) for sweep in names):
        blocks.append(f"Sweeps were trained with {versions}.")
    for dataset, data in dict.fromkeys((sweep.dataset, sweep.data_fingerprint) for sweep in names):
        blocks.append(f"The data fingerprint of {dataset} is {data}.")
    rows = [
        [
            Cell(name, (sweep.run,)),
            *map(Cell, (sweep.id, sweep.state)),
            score_cell(ArmRecord.of(sweep)),
            *map(Cell, (sweep.data_fingerprint, listed(sweep.versions), sweep.command)),
        ]
        for sweep, name in names.items()
    ]
    header = ["Sweep", "Id", "State", "Test mAP", "Data fingerprint", "Versions", "Command"]
    return Section(
        "Provenance", [*blocks, Table("sweeps", "Every sweep.", header, rows, data_only=True)]
    )

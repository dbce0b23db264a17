"""Puts a report together: which sections it has, and in which order.

To add a section for a built-in study, add an entry to `STUDY_SECTIONS`. To add a section of any
other kind, write a function that returns a `Section`, and call it in the list in `assemble`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from analysis.document import Block, Cell, Command, Section, Table, plots_first
from analysis.records import ArmRecord, RunReader, StudyRecord, SweepRecord
from analysis.report import ablations, annotation, cooccurrence, outputs
from analysis.report.audit import Finding, audit, audit_section
from analysis.report.cells import score_cell
from analysis.report.comparison import comparison_section, single_validation_section
from analysis.report.gaps import measure_gaps
from analysis.report.groups import ArmGroup, Setup, group_arms
from analysis.report.names import Names
from analysis.report.searches import optuna_section
from analysis.report.sweeps import sweeps_section
from search_spaces.settings import assignments
from search_spaces.studies import PARTS, settings_among

BuildBlocks = Callable[[ArmGroup, RunReader], Iterable[Block]]
"""Makes a study's paragraphs, tables and figures for one dataset and setup."""

STUDY_SECTIONS: dict[str, tuple[str, BuildBlocks]] = {
    "outputs": ("Outputs", outputs.output_blocks),
    "estimator": ("The estimator", outputs.estimator_blocks),
    "noisy_oracle": ("A noisy oracle", ablations.noisy_oracle_blocks),
    "sample_size": ("Sample size", ablations.sample_size_blocks),
    "k_max": ("A wrong k_max", ablations.k_max_blocks),
    "m": ("The window M", ablations.window_blocks),
    "annotation_cost": ("Labels at equal cost", annotation.equal_cost_blocks),
    "annotation_baselines": ("Single-positive baselines at equal cost", annotation.baseline_blocks),
    "annotation_noise": ("Labels with mistakes", annotation.noise_blocks),
    "cooccurrence": ("Co-occurrence", cooccurrence.cooccurrence_blocks),
}
"""The heading and the content of each built-in study's section, by the study's name.

A study that is not listed, such as a user's study file, gets `ablations.study_file_blocks`.
"""


@dataclass(frozen=True)
class ReportInput:
    """The studies and sweeps that a report covers, and how the report was requested."""

    title: str
    command: str
    versions: Mapping[str, str]
    """The versions of the packages that make the report."""
    studies: Sequence[StudyRecord]
    """Oldest first. The sweeps below are in that order too."""
    loose: Sequence[SweepRecord]
    """Sweeps that get a row in the comparison, whether or not a study ran them."""
    optuna_baselines: Sequence[SweepRecord] = ()
    """Further sweeps, which are used only to compare an Optuna search with a staged one."""
    named: bool = True
    """Whether the user named what to report on. If so, every sweep gets its figures."""


def assemble(subject: ReportInput, reader: RunReader) -> tuple[Section, list[Finding]]:
    """Return the report as a document, and the findings of its audit."""
    groups = group_arms(subject.studies, subject.loose)
    names = _sweep_names(groups, subject.loose)
    by_study: dict[str, list[ArmGroup]] = {study: [] for study in PARTS}
    for group in groups:
        by_study.setdefault(group.study, []).append(group)
    # The tables of these two studies have a column for each group, so they take all at once.
    compared = by_study.pop("comparison")
    single_validation = by_study.pop("single_validation")
    gaps = [measure_gaps(group, reader) for group in compared]
    findings = audit(subject.studies, groups, names, zip(compared, gaps, strict=True))

    # The sections in the order of the report. One that has no blocks is left out.
    sections = [
        comparison_section(compared, [gap for of_group in gaps for gap in of_group]),
        single_validation_section(single_validation),
        *_study_sections(by_study, reader),
        optuna_section(list(names), subject.optuna_baselines),
        audit_section(findings),
        sweeps_section(names, reader, show_all=subject.named),
        _provenance_section(subject, names),
    ]
    count = "1 finding" if len(findings) == 1 else f"{len(findings)} findings"
    introduction = f"The audit below has {count}. Read it before you quote a number."
    shown = [section for section in sections if section.blocks]
    return Section(subject.title, [introduction, *shown]), findings


def _study_sections(
    by_study: Mapping[str, Sequence[ArmGroup]], reader: RunReader
) -> Iterator[Section]:
    for study, groups in by_study.items():
        title, build_blocks = STUDY_SECTIONS.get(study, (study, ablations.study_file_blocks))
        blocks = [block for group in groups for block in build_blocks(group, reader)]
        yield Section(title, plots_first(blocks))


def _sweep_names(
    groups: Sequence[ArmGroup], other_sweeps: Sequence[SweepRecord]
) -> dict[SweepRecord, str]:
    """Give every sweep in the report a unique name, such as `cs k_max=2 on coco (probe)`."""
    in_groups = [arm.sweep for group in groups for arm in group.arms if arm.sweep]
    factors = {arm.sweep: arm.factors for group in groups for arm in group.varied_arms}
    names: dict[SweepRecord, str] = {}
    taken = set()
    for sweep in dict.fromkeys([*in_groups, *other_sweeps]):
        varied = settings_among(factors.get(sweep, {}))
        setup = Setup.of(sweep)
        name = setup.row_label(ArmRecord.of(sweep, varied), Names())
        if varied:
            name += f" {assignments(varied)}"
        name += f" on {setup.label}"
        names[sweep] = f"{name}, sweep {sweep.id}" if name in taken else name
        taken.add(name)
    return names


def _provenance_section(subject: ReportInput, names: Mapping[SweepRecord, str]) -> Section:
    """List the commands, package versions and data fingerprints behind the report."""
    runs = sum(map(_count_runs, names))
    blocks: list[Block] = [
        f"This report read {runs} runs of {len(names)} sweeps. It was made with "
        f"{_versions_text(subject.versions)}, by:",
        Command(subject.command),
    ]
    for study in subject.studies:
        blocks += [f"The study {study.name} is run {study.run}, made by:", Command(study.command)]
    for versions in dict.fromkeys(_versions_text(sweep.versions) for sweep in names):
        blocks.append(f"Sweeps were trained with {versions}.")
    for dataset, data in dict.fromkeys((sweep.dataset, sweep.data_fingerprint) for sweep in names):
        blocks.append(f"The data fingerprint of {dataset} is {data}.")
    header = ["Sweep", "Id", "State", "Test mAP", "Data fingerprint", "Versions", "Command"]
    rows = [
        [
            Cell(name, (sweep.run,)),
            Cell(sweep.id),
            Cell(sweep.state),
            score_cell(ArmRecord.of(sweep)),
            Cell(sweep.data_fingerprint),
            Cell(_versions_text(sweep.versions)),
            Cell(sweep.command),
        ]
        for sweep, name in names.items()
    ]
    blocks.append(Table("sweeps", "Every sweep.", header, rows, data_only=True))
    return Section("Provenance", blocks)


def _count_runs(sweep: SweepRecord) -> int:
    """Count the sweep's MLflow runs: its own, and one for each started stage and each trial."""
    return 1 + sum(1 + len(trials) for _, trials in sweep.trials_by_stage if trials)


def _versions_text(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in sorted(versions.items()))

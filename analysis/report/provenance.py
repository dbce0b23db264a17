"""Where a report's numbers come from: each sweep's name, its links to MLflow, and its command."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from analysis.document import Block, Cell, Command, Exhibit, Plot, RunLink, Section, Table
from analysis.records import ArmRecord, StudyRecord, SweepRecord
from analysis.report.cells import score_cell
from analysis.report.groups import ArmGroup, Setup
from analysis.report.names import Names
from analysis.report.protocol import with_protocol
from analysis.report.scoring import Scoring
from search_spaces.metrics import LABELS
from search_spaces.studies import settings_among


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
    metrics: Sequence[str] = ()
    """The test metrics to show. By default, they are those that selected the winners."""
    skip_empty_classes: bool = False
    runs_address: str | None = None
    """The address of the MLflow page that shows the runs."""


class SweepTitles:
    """Gives every sweep of a report a unique title, such as `cs k_max=2 on coco (probe)`."""

    def __init__(
        self, groups: Sequence[ArmGroup], others: Sequence[SweepRecord], names: Names
    ) -> None:
        self.by_sweep: dict[SweepRecord, str] = {}
        self._short: dict[SweepRecord, str] = {}
        self._owners: dict[str, SweepRecord] = {}
        factors = {arm.sweep: arm.factors for group in groups for arm in group.varied_arms}
        taken = set()
        for sweep in dict.fromkeys([*(s for group in groups for s in group.sweeps), *others]):
            varied, setup = settings_among(factors.get(sweep, {})), Setup.of(sweep)
            short = setup.row_label(ArmRecord.of(sweep, varied), names)
            if varied:
                short += f" {names.assignments(varied)}"
            title = f"{short} on {setup.label(names)}"
            self._short[sweep] = short
            self.by_sweep[sweep] = f"{title}, sweep {sweep.id}" if title in taken else title
            taken.add(title)
            trials = (trial.run for _, trials in sweep.trials_by_stage for trial in trials)
            self._owners |= dict.fromkeys([sweep.run, *trials], sweep)

    def links(self, runs: Iterable[str]) -> list[RunLink]:
        """Link to the sweeps that these runs belong to, by the shortest names that differ."""
        sweeps = dict.fromkeys(self._owners[run] for run in runs if run in self._owners)
        are_distinct = len({self._short[sweep] for sweep in sweeps}) == len(sweeps)
        labels = self._short if are_distinct else self.by_sweep
        return [RunLink(labels[sweep], sweep.run) for sweep in sweeps]

    def linked(self, section: Section) -> Section:
        """Give each table that names no runs those of its cells, and each figure its table's."""
        tables = {block.name: block for block in section.walk() if isinstance(block, Table)}

        def link(block: Exhibit) -> Exhibit:
            table = tables.get(block.table or block.name) if isinstance(block, Plot) else block
            if block.runs or not table:
                return block
            of_cells = (run for row in table.rows for cell in row for run in cell.runs)
            return replace(block, runs=table.runs or self.links(of_cells))

        return section.with_exhibits(link)


def provenance_section(
    subject: ReportInput,
    titles: Mapping[SweepRecord, str],
    scoring: Scoring,
    metrics: Sequence[str],
) -> Section:
    """List the commands, package versions and data fingerprints behind the report."""
    runs = sum(map(_count_runs, titles))
    blocks: list[Block] = [
        f"This report read {runs} runs of {len(titles)} sweeps. It was made with "
        f"{_versions_text(subject.versions)}, by:",
        Command(subject.command),
    ]
    if subject.runs_address:
        blocks.append(
            f"Links to runs need MLflow's page at {subject.runs_address}. For a workspace's own "
            "record, the command “tuner ui” serves it."
        )
    for study in subject.studies:
        blocks += [f"The study {study.name} is run {study.run}, made by:", Command(study.command)]
    for versions in dict.fromkeys(_versions_text(sweep.versions) for sweep in titles):
        blocks.append(f"Sweeps were trained with {versions}.")
    for dataset, data in dict.fromkeys((sweep.dataset, sweep.data_fingerprint) for sweep in titles):
        blocks.append(f"The data fingerprint of {dataset} is {data}.")
    score_names = [f"Test {LABELS[metric]}" for metric in metrics]
    header = ["Sweep", "Id", "State", *score_names, "Data fingerprint", "Versions", "Command"]
    rows = [
        [
            Cell(name, (sweep.run,)),
            Cell(sweep.id),
            Cell(sweep.state),
            *(score_cell(ArmRecord.of(scoring.sweep(sweep, metric))) for metric in metrics),
            Cell(sweep.data_fingerprint),
            Cell(_versions_text(sweep.versions)),
            Cell(sweep.command),
        ]
        for sweep, name in titles.items()
    ]
    table = Table("sweeps", "Every sweep, with its command.", header, rows, data_only=True)
    blocks += with_protocol([table], list(titles), scoring, metrics[0])
    return Section("Provenance", blocks)


def _count_runs(sweep: SweepRecord) -> int:
    """Count the sweep's MLflow runs: its own, and one for each started stage and each trial."""
    return 1 + sum(1 + len(trials) for _, trials in sweep.trials_by_stage if trials)


def _versions_text(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in sorted(versions.items()))

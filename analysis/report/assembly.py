"""Puts a report together: which sections it has, and in which order.

To add a section for a built-in study, add an entry to `STUDY_SECTIONS`. To add a section of any
other kind, write a function that returns a `Section`, and call it in the list in `assemble`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from analysis.document import Block, Contents, Plot, Section, Table, plots_first, slug
from analysis.records import RunReader
from analysis.report import ablations, annotation, answers, comparison, cooccurrence, outputs
from analysis.report.audit import audit
from analysis.report.cells import listed
from analysis.report.datasets import dataset_blocks
from analysis.report.findings import Finding, audit_section
from analysis.report.gaps import Gap, measure_gaps
from analysis.report.groups import ArmGroup, group_arms
from analysis.report.method_key import key_section
from analysis.report.metric_tables import metric_blocks
from analysis.report.names import Names
from analysis.report.protocol import draws_text, skipped_classes_text, with_protocol
from analysis.report.provenance import ReportInput, SweepTitles, provenance_section
from analysis.report.scoring import Scoring
from analysis.report.searches import optuna_section
from analysis.report.sweeps import sweeps_section
from search_spaces.metrics import MAP
from search_spaces.settings import EACH_SEED
from search_spaces.studies import PARTS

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
_COMPARISON, _SINGLE_VALIDATION = "comparison", "single_validation"
"""The tables of these two studies have a column for each group, so they take all at once."""
_WITHOUT_TEST_SCORES = ("outputs", "estimator", "cooccurrence")
"""These studies' sections are the same for every metric."""
_MAX_OPENING_ANSWERS = 4
"""Each further answer opens its study's section instead."""
_MAX_DATASETS_IN_TITLE = 4


@dataclass(frozen=True, eq=False)
class _Result:
    """One group of arms, scored in one metric."""

    group: ArmGroup
    gaps: Sequence[Gap]
    answer: str | None


def assemble(subject: ReportInput, reader: RunReader) -> tuple[Section, list[Finding]]:
    """Return the report as a document, and the findings of its audit."""
    groups = group_arms(subject.studies, subject.loose)
    names = Names.of(subject.studies, subject.loose)
    titles = SweepTitles(groups, subject.loose, names)
    scoring = Scoring(reader, subject.skip_empty_classes)
    metrics = subject.metrics or _selection_metrics(groups)
    results = [_result(scoring.group(g, metric), scoring) for metric in metrics for g in groups]
    comparisons = [(r.group, r.gaps) for r in results if r.group.study == _COMPARISON]
    scored_groups = [result.group for result in results]
    findings = audit(subject.studies, scored_groups, titles.by_sweep, comparisons, scoring)

    opening = _opening_results(results)
    studies = _StudySections(results, opening, titles, scoring, metrics)
    compared = [group for group in groups if group.study == _COMPARISON]
    others = dict.fromkeys([*PARTS, *(group.study for group in groups)])
    # The sections in the order of the report. One that has no blocks is left out.
    sections = [
        studies.section(_COMPARISON),
        Section("More metrics", list(metric_blocks(compared, scoring))),
        Section("Parameters and cost", comparison.search_blocks(compared) if compared else []),
        Section("Data", dataset_blocks(compared)),
        *(studies.section(study) for study in others if study != _COMPARISON),
        optuna_section(list(titles.by_sweep), subject.optuna_baselines, names, scoring, metrics),
        audit_section(findings),
        sweeps_section(titles.by_sweep, names, scoring, metrics, show_all=subject.named),
        provenance_section(subject, titles.by_sweep, scoring, metrics),
    ]
    body = Section("", [titles.linked(section) for section in sections if section.blocks])
    front: list[Block] = [_summary(opening, findings, scoring), Contents()]
    if groups:
        front.append(key_section(groups, metrics, body))
    title = subject.title
    datasets = dict.fromkeys(group.setup.dataset for group in groups)
    if not subject.named and 0 < len(datasets) <= _MAX_DATASETS_IN_TITLE:
        title += f" on {listed(datasets)}"
    return Section(title, [*front, *body.blocks], subject.runs_address), findings


def _selection_metrics(groups: Sequence[ArmGroup]) -> list[str]:
    """Return the metrics that selected the winners, with mAP first if it is among them."""
    metrics = dict.fromkeys(sweep.metric for group in groups for sweep in group.sweeps)
    return sorted(metrics, key=lambda metric: metric != MAP) or [MAP]


def _result(group: ArmGroup, scoring: Scoring) -> _Result:
    if group.study == _COMPARISON:
        gaps = measure_gaps(group, scoring)
        return _Result(group, gaps, answers.comparison_answer(group, gaps))
    if group.study == _SINGLE_VALIDATION:
        return _Result(group, (), answers.single_validation_answer(group))
    if group.study in annotation.STUDIES:
        return _Result(group, (), annotation.annotation_answer(group))
    return _Result(group, (), answers.study_answer(group))


def _opening_results(results: Sequence[_Result]) -> list[_Result]:
    """Choose the answers that open the report: the comparison's, then those of users' studies."""

    def priority(result: _Result) -> tuple[bool, bool, bool]:
        group = result.group
        is_contest = sum(bool(arm.test_scores) for arm in group.arms) > 1
        return not is_contest, group.study != _COMPARISON, group.study in PARTS

    answered = [result for result in results if result.answer]
    relevant = [result for result in answered if result.group.study not in _WITHOUT_TEST_SCORES]
    return sorted(relevant or answered, key=priority)[:_MAX_OPENING_ANSWERS]


def _summary(opening: Sequence[_Result], findings: Sequence[Finding], scoring: Scoring) -> Section:
    sweeps = [sweep for result in opening for sweep in result.group.sweeps]
    caveats = [draws_text(sweeps)]
    draws = {sweep.label_seed for sweep in sweeps} - {None}
    if len(draws) == 1 and EACH_SEED not in draws:
        caveats.append(
            "The noise therefore does not show how the scores would vary if other labels were "
            f"observed. To include that, train with --set label_seed={EACH_SEED}."
        )
    caveats.append(skipped_classes_text(sweeps, scoring))
    if any(finding.kind == "missing" for finding in findings):
        caveats.append("Some results are missing.")
    if findings:
        count = "1 finding" if len(findings) == 1 else f"{len(findings)} findings"
        caveats.append(f"The audit has {count}. Read it before you quote a number.")
    else:
        caveats.append("The audit found nothing.")
    paragraphs = [result.answer for result in opening if result.answer]
    paragraphs = paragraphs or ["There are no test scores to compare yet."]
    return Section("Summary", [*paragraphs, " ".join(filter(None, caveats))])


@dataclass(frozen=True)
class _StudySections:
    results: Sequence[_Result]
    opening: Sequence[_Result]
    titles: SweepTitles
    scoring: Scoring
    metrics: Sequence[str]

    def section(self, study: str) -> Section:
        """Show the study in each metric. The first keeps the plain file names."""
        has_scores = study not in _WITHOUT_TEST_SCORES
        blocks: list[Block] = []
        for metric in self.metrics if has_scores else self.metrics[:1]:
            results = [
                r for r in self.results if (r.group.study, r.group.metric) == (study, metric)
            ]
            if has_scores:
                blocks += [r.answer for r in results if r.answer and r not in self.opening]
            suffix = "" if metric == self.metrics[0] else f"-{slug(metric)}"
            if results:
                blocks += (_renamed(block, suffix) for block in self._blocks(study, results))
        titles = {_COMPARISON: "Comparison", _SINGLE_VALIDATION: "Single-positive validation"}
        title = STUDY_SECTIONS[study][0] if study in STUDY_SECTIONS else titles.get(study, study)
        return Section(title, blocks)

    def _blocks(self, study: str, results: Sequence[_Result]) -> Iterable[Block]:
        groups = [result.group for result in results]
        if study == _COMPARISON:
            blocks = comparison.score_blocks(groups, [gap for r in results for gap in r.gaps])
        elif study == _SINGLE_VALIDATION:
            blocks = [comparison.validation_table(groups)]
        else:
            return plots_first(block for group in groups for block in self._group_blocks(group))
        sweeps = [sweep for group in groups for sweep in group.sweeps]
        return with_protocol(blocks, sweeps, self.scoring, groups[0].metric)

    def _group_blocks(self, group: ArmGroup) -> Iterator[Block]:
        _, build_blocks = STUDY_SECTIONS.get(group.study, ("", ablations.study_file_blocks))
        blocks = build_blocks(group, self.scoring.reader)
        if group.study not in _WITHOUT_TEST_SCORES:
            blocks = with_protocol(blocks, group.sweeps, self.scoring, group.metric)
        links = self.titles.links(sweep.run for sweep in group.sweeps)
        for block in blocks:
            if isinstance(block, Plot) and not block.runs:
                block = replace(block, runs=links)
            yield block


def _renamed(block: Block, suffix: str) -> Block:
    if isinstance(block, Plot) and block.table:
        block = replace(block, table=block.table + suffix)
    return replace(block, name=block.name + suffix) if isinstance(block, Table | Plot) else block

"""The audit: checks for anything that makes the reported results incomplete, unfair or noisy.

Each check yields `Finding`s. To add one, call it in `audit`, and give its kind a heading in
`findings.py`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from analysis.records import PLUGIN, StudyRecord, SweepRecord
from analysis.report.cells import why_no_score
from analysis.report.findings import Finding
from analysis.report.gaps import Gap
from analysis.report.groups import ArmGroup
from analysis.report.method_key import extra_information
from analysis.report.protocol import counts_empty_classes, empty_classes_text
from analysis.report.scoring import Scoring
from analysis.report.sensitivity import check_sensitivity
from analysis.report.sweep_checks import check_sweep
from analysis.stats.uncertainty import PairedDifferences
from search_spaces.metrics import LABELS
from search_spaces.settings import assignments
from search_spaces.studies import LOGISTIC_BASELINE

_SEEDS_FOR_A_SIGN_TEST = 6
"""With fewer seeds, even winning on all of them is not significant at 5% in a sign test."""

_T = TypeVar("_T")


def audit(
    studies: Sequence[StudyRecord],
    groups: Sequence[ArmGroup],
    names: Mapping[SweepRecord, str],
    comparisons: Iterable[tuple[ArmGroup, Sequence[Gap]]],
    scoring: Scoring,
) -> list[Finding]:
    """Run every check, and return the findings without duplicates.

    `groups` has every group once for each metric that is shown, and `names` has the name of every
    sweep. `comparisons` has each group of the comparison with the gaps between its rows.
    """
    findings: list[Finding] = []
    for group in groups:
        findings += _check_missing_results(group)
        findings += _check_empty_classes(group, scoring)
        findings += check_sensitivity(group)
    findings += _check_plugin_versions(groups)
    study_arms = {arm.sweep: study.arms for study in studies for arm in study.arms}
    for sweep, name in names.items():
        findings += check_sweep(sweep, name, study_arms.get(sweep, ()))
    for group, gaps in comparisons:
        findings += _check_fairness(group)
        findings += _check_gaps(group, gaps)
        findings += _check_logistic_baseline(group, gaps)
    return list(dict.fromkeys(findings))


def _check_missing_results(group: ArmGroup) -> Iterator[Finding]:
    missing, without_files = [], []
    for arm in group.arms:
        name = group.arm_label(arm)
        if len(arm.test_scores) < len(arm.test_maps):
            without_files.append(name)
        if arm.skipped:
            method = group.names.method(arm.method)
            text = f"{group.study} on {group.label} leaves out {method}: {arm.skipped}"
            yield Finding("missing", text)
        elif not arm.test_maps:
            missing.append(f"{name} (failed)" if why_no_score(arm) == "failed" else name)
        elif arm.sweep and len(arm.sweep.scored_seeds) < arm.sweep.planned_seeds:
            missing.append(f"some seeds of {name}")
    if missing:
        yield Finding(
            "missing",
            f"{group.study} on {group.label} is unfinished. Missing: {', '.join(missing)}. "
            "Run its command again to go on.",
        )
    if without_files:
        yield Finding(
            "missing",
            f"{group.study} on {group.label}: test {group.score_name} leaves out the seeds of "
            f"{', '.join(without_files)} whose stored scores are missing. Run its command again "
            "in the workspace that trained it.",
        )


def _check_empty_classes(group: ArmGroup, scoring: Scoring) -> Iterator[Finding]:
    if scoring.skip_empty_classes or not counts_empty_classes(group.metric):
        return
    if counts := empty_classes_text(group.sweeps, scoring):
        yield Finding(
            "labels",
            f"Classes without a test positive count as 0, which lowers every mean over classes: "
            f"{counts}. Leave them out with --skip-empty-classes",
        )


def _check_plugin_versions(groups: Sequence[ArmGroup]) -> Iterator[Finding]:
    """Find the sweeps of a plug-in method that ran other code than its latest sweep did."""
    by_method: dict[str, list[tuple[SweepRecord, str]]] = {}
    for group in groups:
        for arm in group.arms:
            if arm.sweep and PLUGIN in arm.sweep.versions:
                by_method.setdefault(arm.sweep.method, []).append((arm.sweep, group.label))
    for method, sweeps in by_method.items():
        latest = max((sweep for sweep, _ in sweeps), key=lambda sweep: sweep.started)
        for sweep, label in sweeps:
            if sweep.versions[PLUGIN] != latest.versions[PLUGIN]:
                yield Finding(
                    "code",
                    f"{method} on {label} ran code {sweep.versions[PLUGIN]}, and its latest sweep "
                    f"{latest.versions[PLUGIN]}, so its results mix two versions of the plug-in. "
                    "Run the earlier command again.",
                )


def _check_fairness(group: ArmGroup) -> Iterator[Finding]:
    """Find methods that differ in their number of trials, epochs, selection or information."""
    sweeps = {row: sweep for row, sweep in group.sweeps_by_row.items() if sweep.configurations}
    budgets = _rows_by_value({row: sweep.configurations for row, sweep in sweeps.items()})
    if len(budgets) > 1:
        listed = "; ".join(f"{count} for {rows}" for count, rows in sorted(budgets.items()))
        yield Finding(
            "fairness",
            f"{group.label}: the tuning budgets are unequal, which favours the methods with more. "
            f"Configurations tried: {listed}.",
        )
    epochs = _rows_by_value(
        {
            row: sweep.scored_seeds[0].epochs
            for row, sweep in sweeps.items()
            if sweep.scored_seeds and sweep.has_epochs
        }
    )
    if len(epochs) > 1:
        listed = "; ".join(f"{count} for {rows}" for count, rows in sorted(epochs.items()))
        yield Finding("fairness", f"{group.label}: the epochs of a trial are unequal: {listed}.")
    metrics = _rows_by_value({row: LABELS[sweep.metric] for row, sweep in sweeps.items()})
    if len(metrics) > 1:
        listed = "; ".join(f"{metric} for {rows}" for metric, rows in metrics.items())
        yield Finding("fairness", f"{group.label}: the metrics that selected differ: {listed}.")
    information = _rows_by_value({row: extra_information(sweep) for row, sweep in sweeps.items()})
    if len(information) > 1:
        listed = "; ".join(f"{rows} knew {known}" for known, rows in information.items())
        text = f"{group.label}: the information is unequal. Beside the observed labels, {listed}."
        yield Finding("fairness", text)


def _rows_by_value(by_row: Mapping[str, _T]) -> dict[_T, str]:
    """Map each value to the rows that have it, joined by commas."""
    rows: dict[_T, list[str]] = {}
    for row, value in by_row.items():
        rows.setdefault(value, []).append(row)
    return {value: ", ".join(labels) for value, labels in rows.items()}


def _check_gaps(group: ArmGroup, gaps: Sequence[Gap]) -> Iterator[Finding]:
    """Find the gaps that noise could explain, and say if there are too few seeds for a test."""
    doubtful = [gap for gap in gaps if gap.within_noise]
    for higher in dict.fromkeys(gap.higher for gap in doubtful):
        listed = _list_lower_rows(gap for gap in doubtful if gap.higher == higher)
        subject = f"{group.label}: in test {group.score_name}, {higher}"
        yield Finding("gap", f"{subject} is not shown to beat {listed}.")
    paired = (gap.over_seeds for gap in gaps if isinstance(gap.over_seeds, PairedDifferences))
    fewest = min((len(each.seeds) for each in paired), default=_SEEDS_FOR_A_SIGN_TEST)
    if fewest < _SEEDS_FOR_A_SIGN_TEST:
        yield Finding(
            "gap",
            f"{group.label}: no gap is called significant. A method that is no better comes out "
            f"ahead on {fewest} of {fewest} seeds one time in {2**fewest}.",
        )


def _check_logistic_baseline(group: ArmGroup, gaps: Sequence[Gap]) -> Iterator[Finding]:
    """Name the methods that lose to logistic regression, or ask for it if it was not run."""
    sweeps = group.sweeps_by_row
    baselines = [row for row, sweep in sweeps.items() if sweep.method == LOGISTIC_BASELINE]
    if sweeps and not baselines and group.setup.preset == "probe":
        flags = "".join(f" --set {assignments({key: value})}" for key, value in group.setup.changed)
        yield Finding(
            "baseline",
            f"{group.label}: there is no row for logistic regression, which often matches these "
            f"methods on frozen features. Sweep the method {LOGISTIC_BASELINE} with "
            f"--preset probe{flags}",
        )
    for row in baselines:
        if beaten := [gap for gap in gaps if gap.higher == row and gap.lower not in baselines]:
            subject = f"{group.label}: in test {group.score_name}, these"
            yield Finding("baseline", f"{subject} lose to {row}: {_list_lower_rows(beaten)}.")


def _list_lower_rows(gaps: Iterable[Gap]) -> str:
    return "; ".join(f"{gap.lower} ({gap.over_seeds.mean:.2f}, {gap.verdict})" for gap in gaps)

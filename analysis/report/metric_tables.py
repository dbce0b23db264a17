"""The section with the columns that multi-label papers print, and with each class's AP."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from analysis.document import Block, Cell, Table, slug
from analysis.records import ArmRecord, SweepRecord
from analysis.report.cells import (
    NO_SCORES,
    mean_cell,
    score_cell,
    seeds_remark,
    value_cell,
    with_best_in_bold,
)
from analysis.report.groups import ArmGroup, methods_by_row
from analysis.report.method_key import DECISION_RULES
from analysis.report.protocol import with_protocol
from analysis.report.scoring import Scoring
from search_spaces.metrics import AT_HALF, AUC, DECISION_METRICS, LABELS, MAP

_BOLD_NOTE = "Bold marks the highest mean among the methods trained on partial labels."
_METRICS_NOTE = (
    "CP, CR and CF1 are the means over classes of precision, recall and F1. OP, OR and OF1 are "
    "over all labels together. Harmonic CF1 is 2·CP·CR / (CP + CR), which many papers print as "
    f"CF1. Mean ± sample standard deviation over seeds. {_BOLD_NOTE}"
)


def metric_blocks(groups: Sequence[ArmGroup], scoring: Scoring) -> Iterator[Block]:
    """Give each group a table for each way to turn scores into labels, and one of its classes."""
    for group in groups:
        arms = {group.row_label(arm): arm for arm in group.arms if arm.test_maps}
        rows = {row: arms[row] for row in methods_by_row([group]) if row in arms}
        if not rows:
            continue
        tables = [
            _metrics_table(group, rows, scoring, ending, collapsed=len(groups) > 1 and bool(ending))
            for ending in DECISION_RULES
        ]
        blocks = [*tables, _class_table(group, rows, scoring)]
        yield from with_protocol(blocks, group.sweeps, scoring, MAP)


def _metrics_table(
    group: ArmGroup, rows: dict[str, ArmRecord], scoring: Scoring, ending: str, collapsed: bool
) -> Table:
    headings = {name + ending: label for name, label in DECISION_METRICS.items()}
    if ending == AT_HALF:
        headings = {MAP: LABELS[MAP], AUC: LABELS[AUC], **headings}
    columns = [
        [
            Cell(row + seeds_remark(arm.test_maps, arm.sweep))
            for row, arm in rows.items()
            if arm.sweep
        ]
    ]
    for metric in headings:
        cells = [_metric_cell(arm.sweep, metric, scoring) for arm in rows.values() if arm.sweep]
        columns.append(with_best_in_bold(cells, list(rows.values())))
    rule = DECISION_RULES[ending]
    return Table(
        slug("metrics", ending, group.label),
        f"Test metrics (%) on {group.label}, when a class is predicted if {rule}.",
        ["Method", *headings.values()],
        list(zip(*columns, strict=True)),
        _METRICS_NOTE,
        collapsed=collapsed,
    )


def _metric_cell(sweep: SweepRecord, metric: str, scoring: Scoring) -> Cell:
    """The row's name says if seeds have yet to train, so the cell counts only the trained ones."""
    trained = replace(scoring.sweep(sweep, metric), planned_seeds=len(sweep.scored_seeds))
    return score_cell(ArmRecord.of(trained), digits=1)


def _class_table(group: ArmGroup, rows: dict[str, ArmRecord], scoring: Scoring) -> Block:
    by_row = [scoring.classes(arm.sweep) for arm in rows.values() if arm.sweep]
    positives = next((scores.positives for scores in by_row if scores), None)
    if positives is None:
        return f"Missing: AP by class on {group.label}, because no scores file can be read."
    table_rows = []
    for name, count in positives.items():
        cells = [
            mean_cell(scores.aps[name], scores.runs, digits=1) if scores else Cell(NO_SCORES)
            for scores in by_row
        ]
        in_bold = with_best_in_bold(cells, list(rows.values()))
        table_rows.append([Cell(name), value_cell(count), *in_bold])
    return Table(
        slug("class-ap", group.label),
        f"Test AP (%) of each class on {group.label}.",
        ["Class", "Test positives", *rows],
        table_rows,
        f"Mean ± sample standard deviation over seeds. {_BOLD_NOTE}",
        collapsed=True,
    )

"""The tables that compare methods: Tables 1, 2 and 4 of the cardinality paper.

The tables have a column for each group of arms, and one for the published values if there are any.
"""

from collections.abc import Iterable, Sequence

from analysis.document import Block, Cell, Table
from analysis.records import CLASS_NAMES, SweepRecord
from analysis.report.cells import (
    DIFFERENCE_NOTE,
    EMPTY_CELL,
    difference_cell,
    score_cell,
    value_cell,
    with_best_in_bold,
)
from analysis.report.gaps import Gap, gap_tables
from analysis.report.groups import ArmGroup, methods_by_row
from analysis.report.method_key import extra_information
from analysis.report.papers import CARDINALITY_PAPER
from search_spaces.cardinality import cs_space, two_phase_space
from search_spaces.metrics import MAP
from search_spaces.papers.cardinality import SOURCE, published_score
from search_spaces.settings import Value
from search_spaces.stages import Scope

_STD_NOTE = "Mean ± sample standard deviation over seeds."

_Columns = dict[str, list[Cell]]
"""The columns of a table, by heading."""


def score_blocks(groups: Sequence[ArmGroup], gaps: Sequence[Gap]) -> list[Block]:
    """Show each method's test score, and the gaps between methods."""
    return [_score_table(groups), *gap_tables(gaps, groups[0].score_name)]


def search_blocks(groups: Sequence[ArmGroup]) -> list[Block]:
    """Show each method's chosen parameters, and what its search cost."""
    return [table for table in (_parameter_table(groups), _search_cost_table(groups)) if table.rows]


def _table(number: int, caption: str, columns: _Columns, note: str = "") -> Table:
    """`number` is that of the paper's table, by which the files are named.

    The caption names that table only if the paper has a number for one of these rows and datasets.
    """
    rows = list(zip(*columns.values(), strict=True))
    counterpart = f"Table {number} of {CARDINALITY_PAPER}" if _published_datasets(columns) else ""
    return Table(f"table{number}", caption, list(columns), rows, note, counterpart=counterpart)


def _score_table(groups: Sequence[ArmGroup]) -> Table:
    methods = methods_by_row(groups)
    columns = {"Method": [Cell(row) for row in methods]}
    for group in groups:
        arms = {group.row_label(arm): arm for arm in group.arms}
        in_order = [arms.get(row) for row in methods]
        columns[group.label] = with_best_in_bold(list(map(score_cell, in_order)), in_order)
        _add_published_scores(columns, group, list(methods.items()))
    note = (
        f"{_STD_NOTE} Bold marks the highest mean among the methods trained on partial labels. "
        "It does not mean that the lead is significant."
    )
    sweeps = {row: sweep for group in groups for row, sweep in group.sweeps_by_row.items()}
    if rows := [row for row, sweep in sweeps.items() if CLASS_NAMES in sweep.knows]:
        note += f" An image–text model read the class names for: {', '.join(rows)}."
    note += _published_note(groups, columns)
    caption = f"Test {groups[0].score_name} (%) of each method's winner. Higher is better."
    return _table(1, caption, columns, note)


def validation_table(groups: Sequence[ArmGroup]) -> Table:
    """Compare model selection on full validation labels with selection on single positives."""
    methods = list(dict.fromkeys(arm.method for group in groups for arm in group.arms))
    columns = {"Method": [Cell(groups[0].names.method(method)) for method in methods]}
    for group in groups:
        varied = {arm.method: arm for arm in group.varied_arms}
        full = [group.reference(method) for method in methods]
        single = [varied.get(method) for method in methods]
        columns[f"{group.label}, full"] = list(map(score_cell, full))
        columns[f"{group.label}, single"] = list(map(score_cell, single))
        columns[f"{group.label}, single − full"] = list(map(difference_cell, single, full))
        labels = [group.row_label(arm) if arm else "" for arm in full]
        for validation in ("full", "single"):
            rows = list(zip(labels, methods, strict=True))
            _add_published_scores(columns, group, rows, validation)
    caption = (
        f"Test {groups[0].score_name} (%) when models are selected on all validation labels "
        "(full), or on one positive for each validation image (single)."
    )
    note = f"{_STD_NOTE} {DIFFERENCE_NOTE}{_published_note(groups, columns)}"
    return _table(2, caption, columns, note)


def _add_published_scores(
    columns: _Columns, group: ArmGroup, rows: Sequence[tuple[str, str]], validation: str = ""
) -> None:
    """Add a column of the paper's scores, if it has any. `rows` are pairs of label and method."""
    if group.metric != MAP:
        return
    cells = []
    for label, method in rows:
        score, name = None, group.names.method(method)
        # A variant of a method, such as one with a fixed parameter, has no published score.
        if label in (name, f"{name} (published values)"):
            score = published_score(group.setup.dataset, method, validation == "single")
        if score:
            mean, std = score
            cells.append(Cell(f"{mean:.2f} ± {std:.2f}", (), mean, std))
        else:
            cells.append(EMPTY_CELL)
    _add_published_column(columns, group, cells, validation)


def _add_published_column(
    columns: _Columns, group: ArmGroup, cells: list[Cell], validation: str = ""
) -> None:
    if all(cell is EMPTY_CELL for cell in cells):
        return
    subject = f"{group.setup.dataset} {validation}," if validation else group.setup.dataset
    status = "not comparable" if group.why_not_comparable() else "comparable"
    heading = f"{subject} published ({status})"
    # If groups share this column, move it so that it follows the last of them.
    columns.pop(heading, None)
    columns[heading] = cells


def _published_datasets(headings: Iterable[str]) -> set[str]:
    """Return the datasets that have a column of published numbers."""
    return {heading.partition(" ")[0] for heading in headings if " published (" in heading}


def _published_note(groups: Sequence[ArmGroup], headings: Iterable[str]) -> str:
    """Cite the source of the published columns, and say why any are not comparable."""
    datasets = _published_datasets(headings)
    with_published = [group for group in groups if group.setup.dataset in datasets]
    if not with_published:
        return ""
    note = f" Published numbers are from {SOURCE} (2025)."
    for group in with_published:
        if reason := group.why_not_comparable():
            note += f" They are not comparable with {group.label}: {reason}."
    return note


def _parameter_table(groups: Sequence[ArmGroup]) -> Table:
    methods = methods_by_row(groups)
    names = groups[0].names
    sweeps_by_group = [group.sweeps_by_row for group in groups]
    keys: list[tuple[str, str]] = []
    for row in methods:
        chosen = (name for sweeps in sweeps_by_group if row in sweeps for name in sweeps[row].best)
        keys += [(row, name) for name in sorted(dict.fromkeys(chosen), key=names.setting_position)]
    columns = {
        "Method": [Cell(row) for row, _ in keys],
        "Parameter": [Cell(names.setting(name)) for _, name in keys],
    }
    for group, sweeps in zip(groups, sweeps_by_group, strict=True):
        columns[group.label] = [_chosen_value_cell(sweeps.get(row), name) for row, name in keys]
        values = [_published_value(group.setup.dataset, methods[row], name) for row, name in keys]
        cells = [EMPTY_CELL if value is None else value_cell(value) for value in values]
        _add_published_column(columns, group, cells)
    renamed = {names.setting(name): name for _, name in keys if names.setting(name) != name}
    meanings = ", ".join(f"{shown} is {name}" for shown, name in renamed.items())
    caption = "The parameters that each method's search chose on validation."
    return _table(4, caption, columns, f"In commands, {meanings}." if meanings else "")


def _chosen_value_cell(sweep: SweepRecord | None, name: str) -> Cell:
    if sweep and not sweep.best:
        return Cell("missing")
    if sweep is None or name not in sweep.best:
        return EMPTY_CELL
    text = sweep.best[name]
    try:
        return Cell(text, (sweep.run,), float(text))
    except ValueError:
        return Cell(text, (sweep.run,))


def _published_value(dataset: str, method: str, name: str) -> Value | None:
    if method not in ("cs", "cs_cd", "cs_ic"):
        return None
    scope = Scope(dataset, "paper")
    space = cs_space(scope) if method == "cs" else two_phase_space(method, scope)
    return (space.published or {}).get(name)


def _search_cost_table(groups: Sequence[ArmGroup]) -> Table:
    order = list(methods_by_row(groups))
    rows = []
    for group in groups:
        sweeps = group.sweeps_by_row
        for row in sorted(sweeps, key=order.index):
            sweep = sweeps[row]
            epochs = sum(trial.own_epochs for stage in sweep.stages for trial in stage.trials)
            seeds = len(sweep.scored_seeds)
            values: list[Value] = [sweep.configurations, epochs, seeds, extra_information(sweep)]
            cells = [value_cell(value, (sweep.run,)) for value in values]
            rows.append([Cell(group.label), Cell(row), *cells])
    caption = "What each method's search cost, and what it knew beside the observed labels."
    header = ["Data", "Method", "Configurations", "Distinct epochs", "Seeds", "Also knows"]
    note = (
        "A configuration counts once, although each stage may repeat the previous stage's winner. "
        "So does an epoch that several trials share."
    )
    return Table("budgets", caption, header, rows, note)

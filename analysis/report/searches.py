"""The section that compares an Optuna search with the staged grid search of the same method.

It shows the best score against the epochs spent, and the importance of each parameter.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from analysis.document import Block, Cell, Plot, RunLink, Section, Table, slug
from analysis.plots.charts import Bars, Chart, Series, draw_bars, draw_chart
from analysis.plots.stages import score_label
from analysis.records import ArmRecord, StageRecord, SweepRecord
from analysis.report.cells import EMPTY_CELL, points_table, score_cell, value_cell
from analysis.report.groups import Setup
from analysis.report.names import Names
from analysis.report.protocol import with_protocol
from analysis.report.scoring import Scoring
from search_spaces.metrics import LABELS
from search_spaces.settings import Value

_MIN_SCORES_FOR_FANOVA = 4

_Searches = Mapping[str, SweepRecord]
"""Sweeps of one method on one setup, by the kind of search, such as `optuna, pruned`."""


class BestSoFar(NamedTuple):
    """The best validation score that a search had found after some epochs, and its trial's run."""

    epochs: int
    score: float
    run: str


def optuna_section(
    sweeps: Sequence[SweepRecord],
    other_sweeps: Sequence[SweepRecord],
    names: Names,
    scoring: Scoring,
    metrics: Sequence[str],
) -> Section:
    """Compare each Optuna search in `sweeps` with the same method's searches in either list."""
    optuna_sweeps = {_search_key(sweep): sweep for sweep in sweeps if sweep.search == "optuna"}
    sections = []
    for key, sweep in optuna_sweeps.items():
        matching = [each for each in (*other_sweeps, *sweeps) if _search_key(each) == key]
        given = {**sweep.changed, **sweep.own}
        changes = f", {names.assignments(given)}" if given else ""
        if sweep.metric != names.usual_metric:
            changes += f", selected on {LABELS[sweep.metric]}"
        name = f"{names.method(sweep.method)} on {sweep.dataset} ({sweep.preset}{changes})"
        searches = _latest_of_each_kind(matching)
        summary = _summary_table(name, searches, scoring, metrics)
        blocks = [
            *with_protocol([summary], list(searches.values()), scoring, metrics[0]),
            *_progress_blocks(name, searches),
            *_importance_blocks(name, searches, names),
        ]
        if not any(kind.startswith("staged") for kind in searches):
            blocks.append(
                "Missing: a staged sweep to compare with. Run it without --search optuna."
            )
        sections.append(Section(name, blocks))
    return Section("Optuna and the staged grid", sections)


def _search_key(sweep: SweepRecord) -> tuple[object, ...]:
    """Return what two sweeps must share for their searches to be compared."""
    given = {**sweep.changed, **sweep.own}
    return Setup.of(sweep), sweep.method, sweep.metric, tuple(sorted(given.items()))


def _latest_of_each_kind(sweeps: Sequence[SweepRecord]) -> _Searches:
    """Keep the latest sweep of each kind, preferring one with a score. Staged ones come first."""
    latest = {}
    for sweep in sorted(sweeps, key=lambda sweep: (bool(sweep.scored_seeds), sweep.started)):
        if sweep.search != "published" and not sweep.ablation:
            kind = f"{sweep.search}, pruned" if sweep.prune else sweep.search
            latest[kind] = sweep
    return {kind: latest[kind] for kind in sorted(latest, reverse=True)}


def _links(searches: _Searches) -> list[RunLink]:
    return [RunLink(kind, sweep.run) for kind, sweep in searches.items()]


def _selection_metric(searches: _Searches) -> str:
    return next(iter(searches.values())).metric


def best_by_epochs(sweep: SweepRecord) -> list[BestSoFar]:
    """Return the best score so far after each trial, starting at the first trial that has one.

    For a two-phase method, a trial of the warm-up alone adds its epochs but not its score,
    because it cannot be the sweep's winner.
    """
    trials = [trial for stage in sweep.stages for trial in stage.trials]
    has_two_phases = any(trial.fork for trial in trials)
    points: list[BestSoFar] = []
    epochs = 0
    for trial in trials:
        epochs += trial.own_epochs
        score = None if has_two_phases and not trial.fork else trial.score
        if score is not None and (not points or score > points[-1].score):
            points.append(BestSoFar(epochs, score, trial.run))
        elif points:
            points.append(points[-1]._replace(epochs=epochs))
    return points


def _summary_table(
    name: str, searches: _Searches, scoring: Scoring, metrics: Sequence[str]
) -> Table:
    rows = []
    for kind, sweep in searches.items():
        progress = [EMPTY_CELL] * 3
        if points := best_by_epochs(sweep):
            best = points[-1]
            found_at = next(point.epochs for point in points if point.run == best.run)
            progress = [
                value_cell(best.epochs, (sweep.run,)),
                value_cell(found_at, (best.run,)),
                Cell(f"{best.score:.2f}", (best.run,), best.score),
            ]
        trials = value_cell(sweep.configurations, (sweep.run,))
        scores = (score_cell(ArmRecord.of(scoring.sweep(sweep, metric))) for metric in metrics)
        rows.append([Cell(kind), trials, *progress, *scores])
    validation = f"Validation {LABELS[_selection_metric(searches)]}"
    header = ["Search", "Trials", "Epochs", "Best found at", validation]
    header += [f"Test {LABELS[metric]}" for metric in metrics]
    caption = (
        f"The searches of {name}: their distinct trials and epochs, the epochs spent when each "
        "found its winner, and that winner's scores (%)."
    )
    return Table(slug("search", name), caption, header, rows, runs=_links(searches))


def _progress_blocks(name: str, searches: _Searches) -> Iterator[Block]:
    series = []
    for kind, sweep in searches.items():
        if points := best_by_epochs(sweep):
            epochs, scores = [point.epochs for point in points], [point.score for point in points]
            series.append(Series(kind, epochs, scores, style="steps"))
    if not series:
        return
    caption = (
        f"The best score so far for {name}, against the distinct epochs spent. A line that rises "
        "earlier belongs to a cheaper search."
    )
    if seed_std := max(sweep.seed_std or 0 for sweep in searches.values()):
        caption += f" Each is one search on seed 0; seeds vary by {seed_std:.2f} (std)."
    chart = Chart("epochs spent", score_label(_selection_metric(searches)), series)
    yield Plot(
        f"{slug('search', name)}-progress",
        caption,
        partial(draw_chart, chart),
        runs=_links(searches),
        numbers=points_table(chart),
    )


def _importance_blocks(name: str, searches: _Searches, names: Names) -> Iterator[Block]:
    by_kind = {kind: importances(sweep) for kind, sweep in searches.items()}
    parameters = list(dict.fromkeys(key for shares in by_kind.values() for key in shares))
    if not parameters:
        return
    series = [
        Series(kind, (), [shares.get(key, 0) for key in parameters])
        for kind, shares in by_kind.items()
        if shares
    ]
    bars = Bars("share of the variance (%)", list(map(names.setting, parameters)), series)
    subject = f"How much each parameter of {name} matters, as its share of the variance (%)."
    caption = (
        f"{subject} For the staged grid it is the variance along a parameter's own stage; for "
        "Optuna it is fANOVA's estimate. A pruned trial counts with the best score that it had "
        "reached."
    )
    file_name = f"{slug('search', name)}-importance"
    yield Plot(file_name, caption, partial(draw_bars, bars))
    rows = [
        [Cell(names.setting(key))]
        + [_importance_cell(by_kind[kind].get(key), sweep) for kind, sweep in searches.items()]
        for key in parameters
    ]
    header = ["Parameter", *searches]
    yield Table(file_name, subject, header, rows, collapsed=True, runs=_links(searches))


def _importance_cell(share: float | None, sweep: SweepRecord) -> Cell:
    return EMPTY_CELL if share is None else Cell(f"{share:.1f}", (sweep.run,), share)


def importances(sweep: SweepRecord) -> dict[str, float]:
    """Return each parameter's share, in percent, of the variance that single parameters explain."""
    variances: dict[str, float] = {}
    for stage in sweep.stages:
        variances |= _fanova_importances(stage) if stage.joint else _grid_variances(stage)
    total = sum(variances.values())
    return {name: 100 * each / total for name, each in variances.items()} if total else {}


def _parameters_and_scores(stage: StageRecord) -> list[tuple[Mapping[str, Value], float]]:
    """Include pruned trials, with their best score. Leaving them out would hide the bad values."""
    pairs = []
    for trial in stage.trials:
        score = trial.score_before_pruning if trial.pruned else trial.score
        if score is not None:
            pairs.append((trial.parameters, score))
    return pairs


def _grid_variances(stage: StageRecord) -> dict[str, float]:
    """For each parameter, return the variance of the mean score across its values."""
    trials = _parameters_and_scores(stage)
    if not trials:
        return {}
    variances = {}
    for name in stage.grids:
        by_value: dict[Value, list[float]] = {}
        for parameters, score in trials:
            by_value.setdefault(parameters[name], []).append(score)
        variances[name] = float(np.var([np.mean(scores) for scores in by_value.values()]))
    return variances


def _fanova_importances(stage: StageRecord) -> Mapping[str, float]:
    trials = _parameters_and_scores(stage)
    if len({score for _, score in trials}) < _MIN_SCORES_FOR_FANOVA:
        return {}
    import optuna

    from search_spaces.ranges import distributions_of

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space, study = distributions_of(stage.grids), optuna.create_study(direction="maximize")
    study.add_trials(
        optuna.trial.create_trial(params=dict(parameters), distributions=space, value=score)
        for parameters, score in trials
    )
    evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=32, seed=0)
    return optuna.importance.get_param_importances(study, evaluator=evaluator)

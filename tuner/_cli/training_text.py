"""The text that `sweep`, `train`, `auto`, `study` and `plan` print when they finish.

Most start with a blank line, which sets the result apart from the progress display above it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from search_spaces.metrics import AUC, LABELS, MAP, TUNED
from search_spaces.settings import EPOCH_TRAINING_SETTINGS, SUPERVISION, TRAINING, assignments
from search_spaces.strategies import MEANINGS
from search_spaces.studies import LOGISTIC_BASELINE, PARTS, settings_among
from tuner._api.jobs import location_flags
from tuner._cli.output import paragraphs, table, warning_lines
from tuner._jobs.commands import AnyRequest, AnyResult
from tuner._requests import AutoRequest, Request, StudyRequest, store_flags
from tuner._results import (
    ArmResult,
    AutoResult,
    EpochCounts,
    PlanResult,
    SeedScores,
    StudyResult,
    SweepResult,
    TrainResult,
    TrialCounts,
    UnfinishedResult,
)
from tuner._wording import counted, typed
from tuner._workspace.winners import Winner, comparable_winners
from tuner._workspace.workspace import Workspace

_WINNERS_SHOWN = 5
_LABEL_DESCRIPTIONS = {
    "full": "all labels",
    "given": "the labels given",
    "random": "randomly kept positives",
    "ipa": "all labels of some images",
}


def describe_result(result: AnyResult, request: AnyRequest) -> str:
    match result, request:
        case UnfinishedResult() as unfinished, _:
            return describe_unfinished(unfinished)
        case AutoResult() as auto, AutoRequest(flags=flags):
            return describe_auto(auto, flags)
        case SweepResult() as sweep, Request() as flags:
            return describe_sweep(sweep, flags)
        case StudyResult() as study, StudyRequest() as study_request:
            return describe_study(study, study_request)
    assert isinstance(result, PlanResult)
    return describe_plan(result)


def describe_sweep(result: SweepResult, request: Request) -> str:
    label = LABELS[result.metric]
    rows: list[tuple[object, ...]] = [("Stage", "Trials", "Winner", f"Val {label}", "Worst")]
    for stage in result.stages:
        # A job that an earlier release finished has no `val_score`.
        by_trial = [
            each.val_map if result.metric == MAP else each.val_score for each in stage.trials
        ]
        best = stage.val_map if result.metric == MAP else stage.val_score
        scores = f"{best:.2f}", f"{min(each for each in by_trial if each is not None):.2f}"
        rows.append((stage.name, len(stage.trials), assignments(stage.best), *scores))

    facts = [
        ("Chosen", assignments(result.best)),
        *_test_rows(result),
        *_work_rows(result.trials, result.epochs),
    ]
    if pruned := sum(trial.pruned for stage in result.stages for trial in stage.trials):
        facts.append(("Pruned", counted(pruned, "trial")))
    for index, plot in enumerate(result.plots):
        facts.append(("Plots" if index == 0 else "", _relative_to_cwd(plot)))

    winners = []
    if not request.is_remote:
        workspace = Workspace.locate(request.workspace)
        winners = comparable_winners(workspace, result.dataset, result.method, result.preset)
    return paragraphs(
        ["", f"{result.method} on {result.dataset}, preset {result.preset}"],
        table(rows),
        table(facts),
        warning_lines(result.warnings),
        _ranking(winners),
        ["Next:", *table(_next_steps(request, result, winners))],
    )


def describe_train(result: TrainResult) -> str:
    facts = [
        ("Parameters", assignments(result.parameters)),
        ("Best epoch", result.best_epoch),
        ("Val mAP", f"{result.val_map:.2f}"),
        ("Test mAP", f"{result.test_map:.2f}"),
        *_other_metrics_row(result.test_metrics),
        ("Epochs", _describe_epochs(result.epochs)),
    ]
    return paragraphs(table(facts), warning_lines(result.warnings))


def describe_auto(result: AutoResult, flags: Request) -> str:
    rows = [("Method", "Backbone", "Head", "Reads class names", "Val mAP", "Share of final model")]
    for row in result.leaderboard:
        names = "yes" if row.class_names else ""
        share = f"{row.weight:.0%}" if row.weight else ""
        rows.append((row.method, row.backbone, row.head, names, f"{row.val_map:.2f}", share))
    leaderboard = table(_without_empty_columns(rows))
    next_step = typed("export", result.dataset, "auto", *_location_flags(flags))
    members = [row for row in result.leaderboard if row.weight]
    if len(members) > 1:
        leaderboard.append("  The row `average` is the weighted average of the rows with a share.")
    if len(result.test_map.seeds) > 1:
        leaderboard.append("  Val mAP is the mean over the seeds.")
        next_step += "  # the model of the best seed on validation"

    if len(members) == 1:
        winner = f"{result.method}, with {assignments(result.best)}"
    else:
        winner = f"the weighted average of {len(members)} models"
    facts = [
        ("Winner", winner),
        *_test_rows(result),
        *_work_rows(result.trials, result.epochs),
    ]
    labels = _LABEL_DESCRIPTIONS.get(result.labels, f"one positive an image ({result.labels})")
    return paragraphs(
        ["", f"auto on {result.dataset}, from {labels}"],
        leaderboard,
        table(facts),
        warning_lines(result.warnings),
        ["Next:", f"  {next_step}"],
    )


def _without_empty_columns(rows: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    """Leave out each column that has nothing below its heading."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return list(zip(*columns, strict=True))


def describe_study(result: StudyResult, request: StudyRequest) -> str:
    metric = result.metric
    rows = [("Dataset", "Method", "Varied", f"Test {LABELS[metric]}")]
    for sweep, is_base in _with_each_base_once(result.sweeps):
        test = sweep.test_metrics.get(metric, sweep.test_map)
        if test is None:
            score = "failed"
        elif len(test.seeds) > 1:
            score = f"{test.mean:.2f} ± {test.std:.2f}"
        else:
            score = f"{test.mean:.2f}"
        varied = assignments(sweep.factors) if sweep.factors else ""
        if sweep.point:
            varied = f"{sweep.point} ({varied})" if varied else sweep.point
        if is_base:
            varied += " (base)"
        rows.append((sweep.dataset, sweep.method, varied, score))
    report = typed("report", result.name, *_record_flags(request.flags))
    return paragraphs(
        ["", result.name],
        table(_without_empty_columns(rows)),
        table(_work_rows(result.trials, result.epochs)),
        warning_lines(result.warnings),
        ["Next:", f"  {report}  # its tables and figures"],
    )


def _with_each_base_once(sweeps: Sequence[ArmResult]) -> Iterator[tuple[ArmResult, bool]]:
    """Leave out a search whose very scores a point repeats. Mark the point that repeats a base."""

    def outcome(sweep: ArmResult) -> tuple[object, ...]:
        return sweep.dataset, sweep.method, sweep.preset, sweep.val_map, sweep.test_map

    left_out, marked = set(), set()
    for index, base in enumerate(sweeps):
        if base.test_map and not settings_among(base.factors) and base.studies[0] not in PARTS:
            repeats = [
                other
                for other, sweep in enumerate(sweeps)
                if settings_among(sweep.factors)
                and sweep.point == base.point
                and outcome(sweep) == outcome(base)
            ]
            if len(repeats) == 1:
                left_out.add(index)
                marked.update([] if base.factors else repeats)
    return ((sweep, index in marked) for index, sweep in enumerate(sweeps) if index not in left_out)


def describe_plan(result: PlanResult) -> str:
    times = [("Mode", "Seconds", "Source")]
    for mode, time in result.seconds.items():
        times.append((mode, f"{time.seconds:.1f}", time.source))
    rows: list[tuple[object, ...]] = [("Strategy", "An image gets", "Images", "Test mAP", "")]
    for strategy in result.strategies:
        score = f"{strategy.test_map.mean:.2f} ± {strategy.test_map.std:.2f}"
        note = "extrapolated" if strategy.extrapolated else ""
        rows.append((strategy.name, MEANINGS[strategy.name], strategy.images, score, note))
    return paragraphs(
        ["", f"{result.budget_hours:g} hours of labelling on {result.dataset}"],
        table(times),
        table(rows),
        [result.advice, f"The curves are in {result.files[0]}"],
        warning_lines(result.warnings),
    )


def describe_unfinished(result: UnfinishedResult) -> str:
    rows = [("Sweep", "Progress", "Best so far", "Val mAP so far")]
    for sweep in result.sweeps:
        if sweep.val_map is not None or len(result.sweeps) == 1:
            best = assignments(sweep.best) if sweep.best else ""
            score = "none yet" if sweep.val_map is None else f"{sweep.val_map:.2f}"
            rows.append((sweep.name, sweep.progress, best, score))
    lines = table(rows) if len(rows) > 1 else []
    if not_shown := len(result.sweeps) - (len(rows) - 1):
        lines.append(f"  No score yet: {counted(not_shown, 'sweep')}")
    return paragraphs(
        ["", "Unfinished: it stopped at --max-hours. These are no final results."],
        lines,
        warning_lines(result.warnings),
        [
            f"Finished epochs are kept, and {result.epochs.trained} of them are new. To go on:",
            f"  {result.resume}",
        ],
    )


def _test_rows(result: SweepResult) -> list[tuple[str, str]]:
    rows = [("Test mAP", _describe_seeds(result.test_map))]
    if result.metric != MAP:
        selected = result.test_metrics[result.metric]
        rows.insert(0, (f"Test {LABELS[result.metric]}", _describe_seeds(selected)))
    means = {name: each.mean for name, each in result.test_metrics.items() if name != result.metric}
    return rows + _other_metrics_row(means)


def _other_metrics_row(scores: Mapping[str, float]) -> list[tuple[str, str]]:
    shown = [name for name in (AUC, f"cf1{TUNED}", f"of1{TUNED}") if name in scores]
    text = ", ".join(f"{LABELS[name]} {scores[name]:.2f}" for name in shown)
    return [("Also", f"{text}; --json has all")] if shown else []


def _describe_seeds(test: SeedScores) -> str:
    if test.seed_numbers == (0,):
        return f"{test.mean:.2f} (one seed)"
    if len(test.seeds) == 1:
        return f"{test.mean:.2f} (seed {test.seed_numbers[0]} alone)"
    scores = [f"{score:.2f}" for score in test.seeds]
    if test.seed_numbers != tuple(range(len(scores))):
        numbered = zip(scores, test.seed_numbers, strict=True)
        scores = [f"{score} on seed {number}" for score, number in numbered]
    seeds = ", ".join(scores)
    return f"{test.mean:.2f} ± {test.std:.2f} (mean of {len(test.seeds)} seeds: {seeds})"


def _work_rows(trials: TrialCounts, epochs: EpochCounts) -> list[tuple[str, str]]:
    return [
        ("Trials", f"{trials.trained} trained, {trials.reused} reused, {trials.failed} failed"),
        ("Epochs", _describe_epochs(epochs)),
    ]


def _describe_epochs(epochs: EpochCounts) -> str:
    saved = max(0, epochs.nominal - epochs.trained - epochs.replayed)
    replayed = f" and {epochs.replayed} replayed" if epochs.replayed else ""
    return (
        f"{epochs.trained} trained{replayed} of {epochs.nominal} nominal: "
        f"{saved} saved ({saved / epochs.nominal:.0%})"
    )


def _relative_to_cwd(path: str) -> str:
    """Shorten a path if it lies inside the current folder."""
    here = Path.cwd()
    return str(Path(path).relative_to(here)) if Path(path).is_relative_to(here) else path


def _ranking(winners: Sequence[Winner]) -> list[str]:
    """List the best sweeps on the same labels, if there is more than one."""
    if len(winners) < 2:
        return []
    rows = [
        (winner.request["method"], winner.preset, f"{winner.val_map:.2f}")
        for winner in winners[:_WINNERS_SHOWN]
    ]
    return ["The best on these labels, by mean validation mAP:", *table(rows)]


def _next_steps(
    request: Request, result: SweepResult, winners: Sequence[Winner]
) -> list[tuple[str, str]]:
    """Suggest commands to run after a sweep, each with a comment."""
    workspace_flag = _location_flags(request)
    steps = []
    if request.tracking_uri is None and not request.is_remote:
        steps.append((typed("ui", *workspace_flag), "# every run and its curves"))
    if baseline := _untried_baseline(request, result.preset, winners):
        steps.append((typed(*baseline.words()), "# to compare with"))
    steps.append((typed("report", *_record_flags(request)), "# tables, figures and an audit"))

    method, preset = result.method, result.preset
    if winners:
        method, preset = winners[0].request["method"], winners[0].preset
    export = typed("export", result.dataset, method, "--preset", preset, *workspace_flag)
    steps.append((export, "# the best model as one file"))
    return steps


def _location_flags(request: Request) -> list[str]:
    """Return the flags by which a later command finds the workspace that has the result."""
    return location_flags(request.address if request.is_remote else None, request.workspace)


def _record_flags(request: Request) -> list[str]:
    return [*store_flags(request.tracking_uri, None), *_location_flags(request)]


def _untried_baseline(request: Request, preset: str, winners: Sequence[Winner]) -> Request | None:
    """Return a sweep of the first baseline that has not run yet, with the same general settings."""
    tried = {winner.request["method"] for winner in winners if winner.preset == preset}
    tried.add(request.method)
    baselines = (LOGISTIC_BASELINE, "em") if preset == "probe" else ("an", "em")
    method = next((baseline for baseline in baselines if baseline not in tried), None)
    if method is None:
        return None
    shared = {setting.name for setting in (*TRAINING, *SUPERVISION)}
    if method == LOGISTIC_BASELINE:
        shared -= set(EPOCH_TRAINING_SETTINGS)
    return replace(
        request,
        method=method,
        settings={key: value for key, value in request.settings.items() if key in shared},
        grid={key: grid for key, grid in request.grid.items() if key in shared},
        search="staged",
        trials=None,
        plugins=(),
    )

"""Warnings about a sweep's data, settings and result. None of them stops the sweep."""

from collections.abc import Iterator
from dataclasses import replace

from search_spaces.metrics import AUC, MAP
from search_spaces.settings import (
    CARDINALITY,
    EPOCH_TRAINING_SETTINGS,
    FIRST_RELEASE_HEAD_INIT,
    format_value,
)
from trainables.methods.interface import CARDINALITY_KNOWLEDGE
from tuner._planning.plan import StagePlan, SweepPlan, version_warnings
from tuner._planning.requirements import unread_settings
from tuner._planning.search import Search
from tuner._planning.selection import without_repeats
from tuner._planning.trials import Trial
from tuner._sweeps.builder import Sweep, SweepBuilder
from tuner._wording import counted, first_line
from tuner._workspace.plugin_versions import first_middles

_CLASSES_NAMED = 5


def warnings_before_training(
    builder: SweepBuilder, sweep: Sweep, plan: SweepPlan, in_study: bool = False
) -> list[str]:
    """Return the warnings that the data and the settings call for.

    A study passes every setting to all of its methods, so with `in_study` it is no mistake that
    this method ignores some.
    """
    search = sweep.search
    trial = plan.stages[0].outcomes[0].trial
    warnings = list(_label_warnings(trial))
    if not in_study:
        warnings += _ignored_by_method(search, trial)
        if "label_seed" in _shared_settings(search) and not sweep.draws_labels:
            labels = trial.settings["labels"]
            warnings.append(
                f"labels={labels} involves no random draw, so label_seed has no effect."
            )
    warnings += _metric_warnings(sweep, plan)
    warnings += _ignored_by_labels(search, trial)
    warnings += [
        f"--grid {name} compares scores on different validation labels, so its winner means little."
        for name in ("subsample", "validation", "bought")
        if name in search.searched
    ]
    uses_published = sweep.request.search == "published" and search.method.parameters
    if uses_published and search.preset.name != "paper":
        warnings.append(
            f"the published values were tuned for the paper preset, not for {search.preset.name}."
        )
    warnings += _moved_middle_warnings(builder, sweep)
    return warnings + changed_default_warnings(builder, sweep)


def _moved_middle_warnings(builder: SweepBuilder, sweep: Sweep) -> Iterator[str]:
    """Explain why an edit to a plug-in's grid makes the stages before that grid train again."""
    search = sweep.search
    if not search.method.plugin:
        return
    later = {
        name for stage in search.stages[1:] for name in stage.grids
    } - sweep.request.grid.keys()
    middles = {name: search.base_values[name] for name in sorted(later)}
    code = search.method.plugin.version_without_grids
    first = first_middles(builder.context.workspace, code, search.method.name, middles)
    is_stored = all(outcome.curve for outcome in sweep.planner.first_outcomes())
    for name, middle in middles.items():
        if middle != first[name] and not is_stored:
            yield (
                f"the middle of the grid of {name} has moved from {format_value(first[name])} to "
                f"{format_value(middle)}, so the stages before it train with the new value. To "
                f"keep their results, restore the grid and extend it with --grid {name}=…"
            )


def changed_default_warnings(builder: SweepBuilder, sweep: Sweep) -> list[str]:
    """Explain why a command that the first release has finished in this workspace trains again.

    The warning ends once the sweep has trained an epoch under the current defaults.
    """
    request, search = sweep.request, sweep.search
    if "head_init" in search.base_values or search.is_released_recipe:
        return []
    if not search.method.has_epochs or not sweep.planner.ledger.has_segments():
        return []
    if _has_trained(sweep):
        return []
    as_released = replace(
        request, settings={**request.settings, "head_init": FIRST_RELEASE_HEAD_INIT}
    )
    if not _has_trained(builder.build(as_released)):
        return []
    return [
        "this trains although the workspace has results for it, because the default recipe has "
        "changed: heads are initialised differently, and rates and grids were chosen again to "
        f"match. Add --set head_init={FIRST_RELEASE_HEAD_INIT} for the earlier result."
    ]


def warnings_after_training(plan: SweepPlan) -> list[str]:
    """Return warnings about failed and repeated trials, and a second phase that did not help."""
    warnings = version_warnings([plan])
    for stage in plan.stages:
        warnings += failure_warnings(stage)
        trials = len(without_repeats(stage.outcomes))
        if trials < len(stage.outcomes):
            warnings.append(
                f"Optuna repeated itself, so its {len(stage.outcomes)} proposals made "
                f"{counted(trials, 'trial')}."
            )
    winner = plan.stages[-2].leader
    if warmup := winner.trial.method.warmup:
        leaders = (stage.leader for stage in plan.stages)
        warmup_scores = [leader.score for leader in leaders if leader.trial.method is warmup]
        before_fork = map(winner.score_at, winner.curve[: winner.trial.fork])
        to_beat = max([*warmup_scores[-1:], *before_fork])
        if winner.score <= to_beat:
            warnings.append(
                f"no epoch after the fork beat the warm-up, {warmup.name}, on validation "
                f"({winner.score:.2f} against {to_beat:.2f}): the second phase did not help here."
            )
    return warnings


def failure_warnings(stage: StagePlan) -> Iterator[str]:
    positions_by_cause: dict[str, list[int]] = {}
    for index, outcome in enumerate(without_repeats(stage.outcomes)):
        if outcome.failure:
            positions_by_cause.setdefault(first_line(outcome.failure), []).append(index)
    for cause, positions in positions_by_cause.items():
        warning = f"{counted(len(positions), 'trial')} of stage {stage.name} failed: {cause}"
        if stage.test_maps is not None:
            seeds = ", ".join(f"seed {stage.candidates[index]['seed']}" for index in positions)
            warning += f" (test mAP leaves out {seeds})"
        yield warning


def _shared_settings(search: Search) -> set[str]:
    """Return the names of the user's settings that are no parameters of the method."""
    return search.base_values.keys() - {parameter.name for parameter in search.method.parameters}


def _metric_warnings(sweep: Sweep, plan: SweepPlan) -> Iterator[str]:
    trial, metric = sweep.first_trial, sweep.search.metric
    is_partial = trial.single_validation or "val" in trial.spec.data.partial_splits
    if is_partial and metric not in (MAP, AUC):
        yield (
            f"the validation labels are partial, so --metric {metric} takes a correct prediction "
            "of an unlabelled class as wrong. Selecting on map or auc is safer."
        )
    unfinished = (outcome for outcome in plan.trials() if outcome.pending)
    next_keys = (outcome.trial.keys[len(outcome.curve)] for outcome in unfinished)
    # A trial that waits at a rung may have later epochs, which do have the metric.
    stored = filter(None, map(sweep.planner.ledger.segment, next_keys))
    if metric != MAP and any(not segment.other_scores for segment in stored):
        yield (
            f"an earlier release stored only mAP for some of these epochs, so --metric {metric} "
            "trains them again, once."
        )


def _label_warnings(trial: Trial) -> Iterator[str]:
    data = trial.spec.data
    labels = data.supervision
    val_labels = labels.val_single if trial.single_validation else labels.val
    for split, positive in (("validation", val_labels), ("test", labels.test)):
        if absent := labels.classes[~positive.any(axis=0)].tolist():
            names = ", ".join(absent[:_CLASSES_NAMED])
            if len(absent) > _CLASSES_NAMED:
                names += f" and {len(absent) - _CLASSES_NAMED} more"
            offer = (
                " `tuner report --skip-empty-classes` leaves them out." if split == "test" else ""
            )
            yield f"no {split} positive for {names}: each counts as AP 0 in {split} mAP.{offer}"
    if partial := [name for name in data.partial_splits if name != "train"]:
        selection = " It also selects the winner." if "val" in partial else ""
        yield (
            f"{' and '.join(partial)} labels are partial, so their mAP counts observed positives "
            "alone and takes every unknown label as negative. It is not comparable with a score "
            f"on full labels, which is usually higher.{selection}"
        )


def _ignored_by_method(search: Search, trial: Trial) -> Iterator[str]:
    method = search.method
    read = method.knows.intersection(CARDINALITY_KNOWLEDGE)
    if read and "counts" not in trial.spec.knowledge:
        read |= {"count_sample", "k_max"}  # An estimate from a sample of counts reads both.
    for setting in CARDINALITY:
        if setting.name in search.base_values and setting.name not in read:
            yield f"{method.name} does not read {setting.name}, so it has no effect."
    unread = unread_settings(method, trial.settings, is_table=False)
    if not method.has_epochs:
        unread.update(EPOCH_TRAINING_SETTINGS)
    unread -= {parameter.name for parameter in method.parameters}
    for name in sorted(unread & search.base_values.keys()):
        yield f"{method.name} does not read {name} here, so it has no effect."


def _ignored_by_labels(search: Search, trial: Trial) -> Iterator[str]:
    if "labels" in search.searched:
        return
    for name, labels in (("fraction", "ipa"), ("positives", "random")):
        if name in search.base_values and labels != trial.settings["labels"]:
            yield f"{name} is read only under labels={labels}, so it has no effect."


def _has_trained(sweep: Sweep) -> bool:
    return any(outcome.curve for outcome in sweep.planner.first_outcomes())

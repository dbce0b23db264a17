"""The audit's checks of one sweep: its labels, failures, grids, leads and length of training."""

from collections import Counter
from collections.abc import Iterator, Sequence

from analysis.records import ArmRecord, StageRecord, SweepRecord
from analysis.report.findings import Finding
from analysis.stats.grid_edges import grid_edge, values_beyond
from search_spaces.metrics import LABELS
from search_spaces.settings import SHARED, format_value


def check_sweep(
    sweep: SweepRecord, name: str, study_arms: Sequence[ArmRecord]
) -> Iterator[Finding]:
    """`study_arms` are all arms of the sweep's study. There are none if it has no study."""
    yield from _check_partial_labels(sweep)
    yield from _check_failures(sweep, name)
    if sweep.ablation:
        return
    refined = [stage.grids.keys() for stage in sweep.stages if stage.refined]
    for stage in sweep.stages:
        is_coarse = not stage.refined and stage.grids.keys() in refined
        if is_coarse or not stage.best:
            continue
        # If all scores are equal, the first trial wins only because it comes first.
        if stage.scores[0] > stage.scores[-1] or any(trial.pruned for trial in stage.trials):
            yield from _check_stage_edges(sweep, stage, name, study_arms)
    yield from _check_stage_leads(sweep, name)
    yield from _check_last_epoch(sweep, name)
    yield from _check_second_phase(sweep, name)


def _check_partial_labels(sweep: SweepRecord) -> Iterator[Finding]:
    if splits := [name for name in ("val", "test") if sweep.splits[name].partial]:
        yield Finding(
            "labels",
            f"{sweep.dataset}: its {' and '.join(splits)} labels are partial, so that mAP takes "
            "unknown labels as negative and is not comparable with a score on full labels.",
        )


def _check_failures(sweep: SweepRecord, name: str) -> Iterator[Finding]:
    for stage, trials in sweep.trials_by_stage:
        failures = (trial.failure for trial in trials if trial.state == "failed")
        first_lines = Counter(failure.strip().partition("\n")[0] for failure in failures)
        for cause, count in first_lines.items():
            text = f"{name}: {count} of {len(trials)} trials of stage {stage} failed: {cause}"
            yield Finding("failure", text)


def _check_stage_edges(
    sweep: SweepRecord, stage: StageRecord, name: str, study_arms: Sequence[ArmRecord]
) -> Iterator[Finding]:
    assert stage.best
    study_grids = [each.grids for arm in study_arms if arm.sweep for each in arm.sweep.stages]
    for key, grid in stage.grids.items():
        winner, limits = stage.best.parameters[key], dict(sweep.limits[key])
        if key == "warmup_epochs":
            if stage.joint:
                continue
            limits["at_most"] = stage.best.epochs - 1
        edge = grid_edge(key, grid, winner, stage.joint)
        new_values = values_beyond(grid, edge, limits) if edge else []
        if not new_values:
            continue
        # In a study, `--grid KEY=…` applies to every method that has this parameter. Name the
        # method, so that the flag does not replace another method's different grid.
        clashes = key not in SHARED and any(grids.get(key, grid) != grid for grids in study_grids)
        target = f"{sweep.method}.{key}" if clashes else key
        values = ",".join(map(format_value, sorted([*grid, *new_values])))
        advice = "Run its study again with" if study_arms else "Extend it with"
        yield Finding(
            "edge",
            f"{name}: {key}={format_value(winner)} is on the {edge} edge of its grid, so a "
            f"better value may lie beyond it. {advice} --grid {target}={values}",
        )


def _check_stage_leads(sweep: SweepRecord, name: str) -> Iterator[Finding]:
    """Find the stages whose winner beat the other trials by no more than the std over seeds."""
    stages, noise = sweep.contested_stages, sweep.seed_noise
    flat, close = [], []
    for stage in stages:
        best, runner_up, worst = stage.scores[0], stage.scores[1], stage.scores[-1]
        if stage.is_flat(noise):
            flat.append(f"{stage.name} ({best - worst:.2f})")
        elif best - runner_up <= noise:
            close.append(f"{stage.name} ({best - runner_up:.2f})")
    std_note = ""
    if sweep.seed_std is not None:
        score = f"validation {LABELS[sweep.metric]}"
        std_note = f" The winner's {score} has a std of {sweep.seed_std:.2f} over seeds."
    if flat:
        text = f"{name}: from its best trial to its worst, a stage made no difference for"
        yield Finding("flat", f"{text} {', '.join(flat)}.{std_note}")
    if close:
        text = f"{name}: the winner's lead over the runner-up is within seed noise for"
        yield Finding("lead", f"{text} {', '.join(close)}.{std_note}")
    if stages and sweep.seed_std is None and sweep.state == "finished":
        yield Finding("lead", f"{name}: one seed cannot tell a lead from noise. Add --seeds 3.")


def _check_last_epoch(sweep: SweepRecord, name: str) -> Iterator[Finding]:
    """Find training that was still improving at its end: on the search's seed, or on most seeds."""
    seeds = sweep.scored_seeds
    at_end = [seed for seed in seeds if seed.best_epoch == seed.epochs > 1]
    if not at_end or not (at_end[0] is seeds[0] or 2 * len(at_end) > len(seeds)):
        return
    epochs, fork = at_end[0].epochs, at_end[0].fork
    where = "every seed" if len(at_end) == len(seeds) else f"{len(at_end)} of {len(seeds)} seeds"
    problem = f"the last epoch, {epochs}, was the best on {where}"
    if fork and epochs == fork + 1:
        problem = f"the last epoch, {epochs}, is the only one after the fork, and so the best"
    elif fork:
        problem += f", {epochs - fork} epochs after the fork"
    advice = f"Longer training may score higher: try --set epochs={2 * epochs}"
    yield Finding("length", f"{name}: {problem}. {advice}")


def _check_second_phase(sweep: SweepRecord, name: str) -> Iterator[Finding]:
    seeds, warmup = sweep.scored_seeds, sweep.warmup_winner
    if seeds and seeds[0].fork and warmup:
        final = [stage.best for stage in sweep.stages if stage.best][-1]
        if (final.score or 0) <= (warmup.score or 0):
            yield Finding(
                "length",
                f"{name}: its warm-up alone validates at {warmup.score or 0:.2f}, and the second "
                f"phase at {final.score:.2f}, so that phase did not help here.",
            )

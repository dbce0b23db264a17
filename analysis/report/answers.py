"""The sentences that open a report: what won, by how much, and whether that is beyond noise.

They put methods in quotation marks, because names such as `an` and `full` are also words.
"""

from collections.abc import Iterator, Sequence

from analysis.records import ArmRecord, SweepRecord
from analysis.report.cells import listed, mean_and_std, mean_cell, seed_difference, signed
from analysis.report.gaps import Gap, ranked_rows
from analysis.report.groups import ArmGroup
from analysis.report.method_key import NOTHING_MORE, extra_information
from analysis.report.study_rows import repeats
from analysis.stats.uncertainty import SeedDifference, UnpairedDifference, contains_zero
from search_spaces.metrics import LABELS

_NOISE_SOURCES = {"seed": "the seeds", "test-image": "the test images"}
_MAX_NAMED_RIVALS = 4


def comparison_answer(group: ArmGroup, gaps: Sequence[Gap]) -> str | None:
    """Name the best method of a comparison. One that has all labels is only its upper bound."""
    sweeps = ranked_rows(group)
    if not sweeps:
        return None
    best, *rivals = [row for row, sweep in sweeps.items() if not sweep.has_all_labels] or sweeps
    bounds = [row for row in sweeps if row not in (best, *rivals)]
    score = f"test {group.score_name}"
    if rivals:
        among = " of the methods with partial labels" if bounds else ""
        sentences = [
            f"On {group.label}, “{best}” has the highest {score}{among}: {_score(sweeps[best])}.",
            *_lead_sentences(best, rivals, gaps),
        ]
        known = extra_information(sweeps[best])
        if known not in (NOTHING_MORE, extra_information(sweeps[rivals[0]])):
            sentences.append(f"Unlike “{rivals[0]}”, it knew {known}.")
    else:
        sentences = [
            f"On {group.label}, “{best}” reaches a {score} of {_score(sweeps[best])}.",
            *_search_sentences(sweeps[best], group),
        ]
    if bounds:
        mean = mean_and_std(sweeps[bounds[0]].test_scores.values())[0]
        sentences.append(f"With all labels, “{bounds[0]}” reaches {mean:.2f}.")
    return " ".join(sentences)


def _score(sweep: SweepRecord) -> str:
    scores = list(sweep.test_scores.values())
    seeds = f"over {len(scores)} seeds" if len(scores) > 1 else "on one seed"
    return f"{mean_cell(scores, ()).text} {seeds}"


def _lead_sentences(best: str, rivals: Sequence[str], gaps: Sequence[Gap]) -> Iterator[str]:
    leads = {gap.lower: gap for gap in gaps if gap.higher == best}
    runner_up, *others = rivals
    tied = [row for row in rivals if row in leads and _is_tie(leads[row].over_seeds.mean)]
    if runner_up not in leads:
        yield f"It does not lead “{runner_up}” on the seeds that both have."
    elif runner_up not in tied:
        gap = leads[runner_up]
        yield f"It leads “{runner_up}” by {_points(gap.over_seeds)}, {_against_both_noises(gap)}."
    if tied:
        yield f"It ties with {_named(tied)}."
    behind = [row for row in others if row in leads and row not in tied]
    beaten = [row for row in behind if leads[row].is_beyond_noise]
    level = [row for row in behind if leads[row].within_noise]
    for rows, verdict in ((beaten, "beyond"), (level, "within")):
        if rows:
            yield f"Its lead over {_named(rows)} is {verdict} noise."


def _named(rows: Sequence[str]) -> str:
    if len(rows) > _MAX_NAMED_RIVALS:
        return f"{len(rows)} other methods"
    return listed(f"“{row}”" for row in rows)


def _is_tie(difference: float) -> bool:
    """Say whether a difference of scores would be printed as 0.00."""
    return round(difference, 2) == 0


def _points(difference: SeedDifference) -> str:
    text = f"{abs(difference.mean):.2f} points"
    return f"{text} on other labels" if isinstance(difference, UnpairedDifference) else text


def _against_both_noises(gap: Gap) -> str:
    if gap.within_noise:
        sources = " and of ".join(_NOISE_SOURCES[kind] for kind in gap.within_noise)
        return f"which is within the noise of {sources}, so it is not shown to be better"
    if gap.is_beyond_noise and gap.over_images:
        return "which is beyond the noise of both the seeds and the test images"
    return _against_seed_noise(gap.over_seeds)


def _against_seed_noise(difference: SeedDifference) -> str:
    if difference.interval is None:
        return "but one seed cannot tell whether that is beyond noise"
    side = "within" if contains_zero(difference.interval) else "beyond"
    return f"which is {side} the noise of the seeds"


def _search_sentences(sweep: SweepRecord, group: ArmGroup) -> Iterator[str]:
    """With no other method to compare with, the contest was between configurations."""
    contested = sweep.contested_stages
    if not (contested and sweep.best):
        yield "No other method competes with it."
        return
    winner = group.names.assignments(sweep.best)
    yield f"The best of its {sweep.configurations} configurations has {winner}."
    best, runner_up = contested[-1].scores[:2]
    if _is_tie(best - runner_up):
        metric = LABELS[sweep.metric]
        yield f"In its last stage, that ties with the runner-up in validation {metric}."
        return
    lead = f"In its last stage, that leads by {best - runner_up:.2f} points of validation"
    verdict = "but one seed cannot tell whether that is beyond noise"
    if sweep.seed_std is not None:
        side = "within" if best - runner_up <= sweep.seed_noise else "beyond"
        verdict = f"which is {side} the standard deviation over seeds, {sweep.seed_std:.2f}"
    yield f"{lead} {LABELS[sweep.metric]}, {verdict}."


def study_answer(group: ArmGroup) -> str | None:
    """Name the best point of a study, and compare it with its base and with the lowest point."""
    arms = _competing_arms(group)
    if not arms:
        return None
    best, *others = arms
    assert best.sweep

    def label(arm: ArmRecord) -> str:
        if arm.point and arm.point.name:
            return group.arm_label(arm)
        name = f"“{group.arm_label(arm)}”"
        return f"the base of {name}" if group.varied_arms and not arm.factors else name

    claim = f"has the highest test {group.score_name}:"
    if not others:
        claim = f"reaches a test {group.score_name} of"
    opening = f"In the study {group.study} on {group.label}, {label(best)}"
    sentences = [f"{opening} {claim} {_score(best.sweep)}."]
    bases = [arm for arm in others if not arm.factors and arm.method == best.method]
    rival = next(iter(bases or others), None)
    for arm in [rival, *(lowest for lowest in others[-1:] if lowest is not rival)]:
        if not (arm and arm.sweep and (gap := seed_difference(best.sweep, arm.sweep))):
            continue
        if _is_tie(gap.mean):
            sentences.append(f"It ties with {label(arm)}.")
            continue
        name = label(arm) if arm is rival else f"the lowest, {label(arm)},"
        verb = "leads" if gap.mean >= 0 else "trails"  # It can, on the seeds that both have.
        sentences.append(f"It {verb} {name} by {_points(gap)}, {_against_seed_noise(gap)}.")
    return " ".join(sentences)


def _competing_arms(group: ArmGroup) -> list[ArmRecord]:
    """Return the varied arms and their bases that have a score, with the highest first."""
    methods = {arm.method for arm in group.varied_arms or group.arms}
    methods |= {arm.method for arm in group.arms if arm.point}
    bases = [arm for arm in group.arms if not arm.factors and (arm.point or arm.method in methods)]
    # A point with the base's own values repeats its scores, and is no rival to it.
    points = [arm for arm in group.varied_arms if not any(repeats(arm, base) for base in bases)]
    arms = [arm for arm in (*bases, *points) if arm.test_scores]
    return sorted(arms, key=lambda arm: -mean_and_std(arm.test_scores.values())[0])


def single_validation_answer(group: ArmGroup) -> str | None:
    """Say what it costs to select models on single-positive validation labels."""
    changes = {}
    for arm in group.varied_arms:
        full = group.reference(arm.method)
        if arm.sweep and full and full.sweep and (gap := seed_difference(arm.sweep, full.sweep)):
            changes[f"“{group.names.method(arm.method)}”"] = gap
    if not changes:
        return None
    means = sorted(gap.mean for gap in changes.values())
    span = " to ".join(dict.fromkeys([signed(means[0]), signed(means[-1])]))
    intervals = {method: gap.interval for method, gap in changes.items() if gap.interval}
    verdict = "One seed cannot tell whether that is beyond noise."
    if intervals:
        beyond = [method for method, interval in intervals.items() if not contains_zero(interval)]
        verdict = f"That is beyond the noise of the seeds for {listed(beyond or ['no method'])}."
    return (
        f"On {group.label}, selecting on one positive for each validation image changes test "
        f"{group.score_name} by {span} points. {verdict}"
    )

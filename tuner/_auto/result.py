"""Chooses the winner of `tuner auto` on validation: one candidate, or an average of several."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from trainables.evaluation.metrics import mean_average_precision, score_test_split
from trainables.models.backbones import NO_BACKBONE
from trainables.worker.segments import SegmentFolder
from tuner._auto.candidates import head_name
from tuner._planning.plan import SweepPlan
from tuner._results import (
    AutoResult,
    EpochCounts,
    LeaderboardRow,
    SweepResult,
    TrialCounts,
)
from tuner._sweeps.builder import Sweep
from tuner._sweeps.result import held_out_fields
from tuner._workspace.winners import SeedWinner, Winner

AVERAGE = "average"
"""The method of a winner that averages several models."""

_MAX_MEMBERS = 4
_MIN_GAIN = 0.1
"""The validation mAP that a further member must add, since it makes the model slower."""


@dataclass(frozen=True)
class Finalist:
    """A candidate that has finished on every seed."""

    sweep: Sweep
    result: SweepResult
    winner: Winner
    plan: SweepPlan

    def score_key(self, seed: int) -> str:
        """Name the stored logits of the winner on this seed."""
        outcome = self.plan.current.outcomes[seed]
        return outcome.trial.score_key(outcome.best.key)


def choose_winner(
    auto_id: str, finalists: Sequence[Finalist], trials: TrialCounts, epochs: EpochCounts
) -> tuple[AutoResult, Winner]:
    """Return the command's result, and the winner as `export` reads it."""
    folder = finalists[0].sweep.planner.ledger.folder
    # Under `label_seed=each` and `bought`, each seed has validation labels of its own.
    by_seed = [each.trial.spec.data.supervision for each in finalists[0].plan.current.outcomes]
    is_single = finalists[0].winner.settings["validation"] == "single"
    val_labels = np.stack([labels.val_single if is_single else labels.val for labels in by_seed])
    logits = [_logits(folder, [(1.0, each)], "val") for each in finalists]
    weights = choose_members(logits, val_labels)

    first = finalists[next(iter(weights))]
    members = [(weight, finalists[index].winner) for index, weight in weights.items()]
    rows = [_row(each, weights.get(index, 0.0)) for index, each in enumerate(finalists)]
    result = first.result
    seeds = first.winner.seeds
    if len(members) > 1:
        chosen = [(weight, finalists[index]) for index, weight in weights.items()]
        val = _logits(folder, chosen, "val")
        test = _logits(folder, chosen, "test")
        val_maps = list(map(mean_average_precision, val, val_labels))
        scores = [
            score_test_split(
                {"classes": labels.classes, "val_labels": labels.val, "test_labels": labels.test}
                | {"val_logits": val[seed], "test_logits": test[seed]}
            )
            for seed, labels in enumerate(by_seed)
        ]
        result = replace(result, **held_out_fields(scores, first_seed=0))
        test_maps = result.test_map.seeds
        seeds = [
            SeedWinner(seed, "", 0, val_maps[seed], test_maps[seed]) for seed in range(len(val))
        ]
        rows.append(_average_row([rows[index] for index in weights], statistics.fmean(val_maps)))
        result = replace(result, method=AVERAGE, best={}, best_epoch=0, stages=(), plots=())
    winner = replace(
        first.winner,
        sweep=auto_id,
        finished=datetime.now(UTC).isoformat(timespec="microseconds"),
        request={**first.winner.request, "command": "auto", "method": result.method},
        seeds=seeds,
        members=members,
    )
    val_map = winner.val_map
    result = replace(result, val_map=val_map, val_score=val_map, trials=trials, epochs=epochs)
    leaderboard = tuple(sorted(rows, key=lambda row: -row.val_map))
    return AutoResult(
        **vars(result), labels=str(winner.settings["labels"]), leaderboard=leaderboard
    ), winner


def _logits(
    folder: SegmentFolder, parts: Sequence[tuple[float, Finalist]], split: str
) -> np.ndarray:
    """Return the weighted sum of the models' logits, for each seed: `[seeds, N, C]`."""
    by_seed = []
    for seed in parts[0][1].winner.seeds:
        keys = [(weight, finalist.score_key(seed.seed)) for weight, finalist in parts]
        by_seed.append(folder.weighted_scores(keys, split)[f"{split}_logits"])
    return np.stack(by_seed)


def _row(finalist: Finalist, weight: float) -> LeaderboardRow:
    winner = finalist.winner
    return LeaderboardRow(
        method=winner.method,
        backbone=str(winner.settings.get("backbone", NO_BACKBONE)),
        head=head_name(finalist.sweep),
        val_map=winner.val_map,
        class_names=finalist.sweep.first_trial.spec.reads_class_names,
        weight=weight,
        best=finalist.result.best,
        command=finalist.sweep.request.command_line(),
    )


def _average_row(members: Sequence[LeaderboardRow], val_map: float) -> LeaderboardRow:
    backbones = "+".join(dict.fromkeys(member.backbone for member in members))
    heads = "+".join(dict.fromkeys(member.head for member in members))
    class_names = any(member.class_names for member in members)
    return LeaderboardRow(AVERAGE, backbones, heads, val_map, class_names, 0.0, {}, "")


def choose_members(logits: Sequence[np.ndarray], positive: np.ndarray) -> dict[int, float]:
    """Choose by forward selection (Caruana et al. 2004), and return the weights by position.

    The labels and each model's logits are `[seeds, N, C]`. Losses differ in the scale of their
    logits, so each member is weighted by the inverse of its standard deviation. The weights sum
    to 1.
    """
    scales = [1 / max(float(each.std(axis=1).mean()), 1e-12) for each in logits]
    chosen: list[int] = []
    total = np.zeros_like(logits[0])
    best = -np.inf
    while len(chosen) < min(_MAX_MEMBERS, len(logits)):
        scores = {
            index: mean_over_seeds(total + scales[index] * each, positive)
            for index, each in enumerate(logits)
            if index not in chosen
        }
        leader = max(scores, key=scores.__getitem__)
        if scores[leader] < best + _MIN_GAIN:
            break
        chosen.append(leader)
        total = total + scales[leader] * logits[leader]
        best = scores[leader]
    return {index: scales[index] / sum(scales[each] for each in chosen) for index in chosen}


def mean_over_seeds(logits: np.ndarray, positive: np.ndarray) -> float:
    positive = np.broadcast_to(positive, logits.shape)
    return statistics.fmean(map(mean_average_precision, logits, positive))

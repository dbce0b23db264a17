"""The plots that a finished sweep leaves."""

from pathlib import Path

from trainables.files import replacing
from trainables.fingerprints import fingerprint
from tuner._planning.plan import SweepPlan
from tuner._planning.search import Search


def draw_plots(search: Search, plan: SweepPlan, folder: Path) -> list[Path]:
    """A PNG for each stage of the search. One that shows the same records is not drawn again."""
    from analysis.records import StageRecord, TrialRecord

    paths = []
    for number, stage in enumerate(plan.stages[:-1], start=1):
        trials = tuple(
            TrialRecord(
                candidate,
                tuple(map(outcome.score_at, outcome.curve)),
                outcome.trial.fork,
                outcome.score if outcome.finished else None,
                outcome.pruned,
            )
            for candidate, outcome in zip(stage.candidates, stage.outcomes, strict=True)
        )
        title = f"{search.method.name} on {search.dataset} ({search.preset.name}), stage {number}"
        record = StageRecord(title, trials, stage.ranking[0], joint=bool(stage.round_size))
        name = "-".join([str(number), *(["optuna"] if record.joint else stage.candidates[0])])
        paths.append(path := folder / f"stage-{name}.png")
        drawn = folder / f".{fingerprint(repr(record))}"
        if not (path.exists() and drawn.exists()):
            from analysis.stage_plots import draw_stage

            with replacing(path) as scratch:
                draw_stage(record).savefig(scratch, dpi=150)
            drawn.touch()
    return paths

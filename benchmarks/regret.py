"""Compares the cheaper searches with the whole staged search, in epochs and in score.

Each search runs on several seeds, each with its own draw of the labels. Regret is the validation
mAP that a search loses against the staged one. All share the workspace's epochs.

python -m benchmarks.regret emotions corel5k --methods cs_cd em --workspace DIR
python -m benchmarks.regret voc --data DIR --preset probe --methods cs_cd --workspace DIR
"""

import argparse
import statistics
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from tuner._cli.flags import parse_assignments
from tuner._execution.runner import run_in_this_process
from tuner._execution.scheduled_sweep import ScheduledSweep
from tuner._requests import Request
from tuner._sweeps.builder import open_builder

SEARCHES = {"staged": {}, "pruned": {"prune": True}, "fast": {"search": "fast"}}
_FURTHER_SEEDS = 2


@dataclass(frozen=True)
class Found:
    """What one search found, and the epochs that it would train in an empty workspace."""

    epochs: int
    val_map: float
    test_map: float


def search(request: Request) -> Found:
    with open_builder(request) as builder, closing(builder.context.new_scheduler()) as scheduler:
        sweep = builder.build(request)
        scheduler.add(ScheduledSweep(sweep.id, sweep.planner))
        run_in_this_process(scheduler)
        plan = sweep.planner.plan()
    searched = {segment.key for outcome in plan.trials() for segment in outcome.curve}
    winner = plan.current.leader
    epochs = len(searched) + _FURTHER_SEEDS * len(winner.curve)
    return Found(epochs, winner.score, plan.current.test_maps[0])


def compare(request: Request, seeds: int) -> None:
    found = {name: [] for name in SEARCHES}
    for seed in range(seeds):
        on_seed = replace(request, seed=seed, settings={**request.settings, "label_seed": seed})
        for name, flags in SEARCHES.items():
            found[name].append(search(replace(on_seed, **flags)))
    for name, runs in found.items():
        regrets = [
            full.val_map - run.val_map for full, run in zip(found["staged"], runs, strict=True)
        ]
        scores = [run.test_map for run in runs]
        print(
            f"{request.dataset:10}{request.method:12}{name:8}"
            f"{statistics.mean(run.epochs for run in runs):6.0f}"
            f"{statistics.mean(regrets):8.2f}{max(regrets):8.2f}  "
            f"{statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--methods", nargs="+", default=["cs_cd"])
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--preset")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=3, help="at least 2")
    parser.add_argument("--workspace", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    print("Dataset   Method      Search  Epochs  Regret   Worst  Test mAP")
    for dataset in arguments.datasets:
        for method in arguments.methods:
            request = Request(
                "sweep",
                dataset,
                method,
                data=arguments.data,
                preset=arguments.preset,
                settings=parse_assignments("--set", arguments.set),
                seeds=1,
                workspace=arguments.workspace,
            )
            compare(request, arguments.seeds)


if __name__ == "__main__":
    main()

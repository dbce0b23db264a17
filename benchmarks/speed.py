"""Times the same search in tuner, in Ray Tune and in Optuna.

Each of these is called a side. The sides run one after another, each from an empty folder.

python -m benchmarks.speed quick
python -m benchmarks.speed coco --data DIR --keep FOLDER
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from search_spaces.cardinality import two_phase_space
from search_spaces.stages import Scope
from trainables.io.fingerprints import fingerprint

WARMUP_EPOCHS = 6
WORKLOADS = {
    "voc": {"dataset": "voc", "preset": "small"},
    "coco": {"dataset": "coco", "preset": "probe"},
    "quick": {
        "dataset": "digits",
        "preset": "tiny",
        "settings": {"subsample": 0.25},
        "grid": {
            "lambda": [0.1, 0.3],
            "a": [1, 2],
            "eta": [0.3, 0.5],
            "phi": [0.4, 0.6],
            "gamma": [1e-5, 1e-4],
        },
    },
}
SIDES = {
    "plain": "Ray Tune, plain",
    "expert": "Ray Tune, reuse_actors",
    "optuna": "Optuna, median pruner",
    "ours": "tuner",
    "on-ray": "tuner, TUNER_ALWAYS_RAY=1",
    "pruned": "tuner --prune",
    "fast": "tuner --search fast",
    "chosen": "tuner, e_w from the data",
}


def sweep_options(arguments: argparse.Namespace) -> dict:
    """Return the keyword arguments of `tuner.sweep` for the search that every side runs."""
    workload = WORKLOADS[arguments.work]
    settings = dict(workload.get("settings", {}))
    if arguments.only != "chosen":
        settings["warmup_epochs"] = WARMUP_EPOCHS
    if arguments.resolution:
        settings["resolution"] = arguments.resolution
    if arguments.subsample:
        settings["subsample"] = arguments.subsample
    # The peers initialise their heads as torch does, and all sides must train the same model.
    settings["head_init"] = "torch"
    return {**workload, "method": "cs_cd", "data": arguments.data, "settings": settings}


def peer_task(options: dict, workspace: Path):
    """Return the `Task` that gives the peers tuner's splits, labels, weights and precision.

    Under `probe` this also computes the features, and caches them in `workspace`.
    """
    from benchmarks.peers.training import Task
    from trainables.io.fingerprints import FileDigests
    from trainables.models.backbones import RANDOM
    from tuner._backbones.weights import fetch_weights
    from tuner._requests import Request
    from tuner._sweeps.builder import open_builder

    request = Request("sweep", **options, workspace=workspace)
    with open_builder(request) as builder:
        context = builder.context
        trial = builder.build(request).first_trial
        spec = trial.spec
        weights = None
        sources = {name: split.pictures for name, split in spec.data.splits.items()}
        if spec.recipe.frozen:
            sources = context.caches.inputs_for(spec).stores
        elif spec.weights.name != RANDOM:
            weights = fetch_weights(spec.weights, FileDigests(context.workspace.cache))
        autocast = context.pool.resources.bf16 and not spec.recipe.frozen
    return Task(
        spec.recipe,
        sources,
        spec.data.supervision,
        spec.knowledge,
        weights,
        int(trial.settings["epochs"]),
        WARMUP_EPOCHS,
        autocast,
    )


def run_side(side: str, options: dict, folder: Path) -> dict:
    """Run one side's search in this process. Return its winner, test mAPs and epochs trained."""
    import tuner
    from trainables.io.hardware import local_hardware
    from tuner._execution.ray.session import ray_session

    if side == "on-ray":
        os.environ["TUNER_ALWAYS_RAY"] = "1"
    if side in ("ours", "on-ray", "pruned", "fast", "chosen"):
        search = "fast" if side == "fast" else "staged"
        result = tuner.sweep(**options, search=search, prune=side == "pruned", workspace=folder)
        return {
            "best": result.best,
            "test_maps": result.test_map.seeds,
            "epochs": result.epochs.trained,
        }
    task = peer_task(options, folder)
    hardware = local_hardware()
    space = two_phase_space("cs_cd", Scope(options["dataset"], options["preset"]))
    overrides = options.get("grid", {})
    stages = [
        {name: tuple(map(float, overrides.get(name, grid))) for name, grid in stage.grids.items()}
        for stage in space.stages
    ]
    if side == "optuna":
        from benchmarks.peers import on_optuna

        return on_optuna.search(task, stages, folder, hardware.cores)
    with ray_session(hardware.cores, hardware.gpus):
        from benchmarks.peers import on_tune

        gpus = hardware.gpus / hardware.cores
        return on_tune.search(task, stages, folder, reuse_actors=side == "expert", gpus=gpus)


def time_side(side: str, root: Path) -> dict:
    """Time one side in a new process, including its imports. A result in `root` is reused."""
    folder = root / side
    saved = root / f"{side}.json"
    if not saved.exists():
        shutil.rmtree(folder, ignore_errors=True)
        if (root / "features").exists():
            shutil.copytree(root / "features" / "cache", folder / "cache")
        command = [sys.executable, "-m", "benchmarks.speed", *sys.argv[1:]]
        started = time.perf_counter()
        subprocess.run([*command, "--only", side, "--keep", root], check=True, stdout=sys.stderr)
        seconds = time.perf_counter() - started
        result = json.loads((folder / "result.json").read_text())
        saved.write_text(json.dumps({"seconds": seconds, **result}))
    return json.loads(saved.read_text())


def print_table(results: dict[str, dict]) -> None:
    print(f"{'Side':38}{'Seconds':>8}{'Speed-up':>10}{'Epochs':>8}  Test mAP")
    for side, result in results.items():
        ratio = ""
        if "plain" in results:
            ratio = f"{results['plain']['seconds'] / result['seconds']:.1f}×"
        scores = result["test_maps"]
        score = f"{statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f}"
        print(f"{SIDES[side]:38}{result['seconds']:8.0f}{ratio:>10}{result['epochs']:8}  {score}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work", choices=WORKLOADS)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder of VOC or COCO")
    parser.add_argument("--resolution", type=int, help="replaces the preset's, on every side")
    parser.add_argument("--subsample", type=float, help="the share of the images, on every side")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="save results, so that a second run resumes"
    )
    # `time_side` passes this to the process that runs one side.
    parser.add_argument("--only", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    options = sweep_options(arguments)
    with ExitStack() as stack:
        folder = arguments.keep or stack.enter_context(tempfile.TemporaryDirectory())
        root = Path(folder).resolve()
        if arguments.only:
            result = run_side(arguments.only, options, root / arguments.only)
            (root / arguments.only / "result.json").write_text(json.dumps(result))
            return
        # Results are reused only for the same options.
        root /= f"{arguments.work}-{fingerprint(str(options))[:8]}"
        root.mkdir(parents=True, exist_ok=True)
        if options["preset"] != "tiny":
            # Download the weights and compute the features now, so that no side is timed for it.
            prepared = "features" if options["preset"] == "probe" else "weights"
            peer_task(options, root / prepared)
        results = {side: time_side(side, root) for side in arguments.sides}
    print_table(results)


if __name__ == "__main__":
    main()

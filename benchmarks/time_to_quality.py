"""Times how long `tuner auto` takes to reach the mAP of scikit-learn's tuned logistic regression.

Both sides read the same cached features, and each is timed in a new process, imports included.
`auto` is stopped once a candidate has finished whose validation mAP is as high, less 0.05.

python -m benchmarks.time_to_quality coco --data DIR --keep FOLDER
"""

import argparse
import json
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.peers.on_sklearn import Fit, tuned_logistic_regression
from tuner._requests import Request
from tuner._sweeps.builder import open_builder

TOLERANCE = 0.05
"""Two solvers of the same problem stop at slightly different weights."""


def cached_features(arguments: argparse.Namespace, head: str = "linear"):
    """Return each split's file of features, and the labels. Missing features are computed."""
    settings = {"backbone": arguments.backbone, "head": head}
    options = {"data": arguments.data, "settings": settings, "workspace": arguments.keep}
    request = Request("sweep", arguments.dataset, "logistic", **options)
    with open_builder(request) as builder:
        spec = builder.build(request).first_trial.spec
        return builder.context.caches.inputs_for(spec).stores, spec.data.supervision


def on_sklearn(arguments: argparse.Namespace) -> Fit:
    stores, labels = cached_features(arguments)
    return tuned_logistic_regression({name: np.load(path) for name, path in stores.items()}, labels)


def first_result_of_auto(process: subprocess.Popen, workspace: Path, val_map: float) -> dict:
    """Wait for a candidate that reaches this score, and return its entry of `tuner status`."""
    while process.poll() is None:
        for file in workspace.glob("sweeps/*.json"):
            result = json.loads(file.read_text())["result"]
            if result and result["val_map"] >= val_map:
                return result
        time.sleep(0.1)
    raise SystemExit(f"auto ended without reaching a validation mAP of {val_map:.2f}.")


def print_row(side: str, started: float, val_map: float, test_map: float) -> None:
    print(f"{side:14}{time.perf_counter() - started:8.1f}{val_map:16.2f}{test_map:10.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("dataset")
    add("--data", type=Path, required=True, metavar="DIR")
    add("--backbone", default="dinov2_small")
    add("--keep", type=Path, required=True, metavar="FOLDER", help="a workspace for the features")
    arguments = parser.parse_args()
    for head in ("patch", "linear"):  # `auto` caches both before it trains.
        cached_features(arguments, head)

    print(f"{'Side':14}{'Seconds':>8}{'Validation mAP':>16}{'Test mAP':>10}")
    started = time.perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        fit = pool.submit(on_sklearn, arguments).result()
        print_row("scikit-learn", started, fit.val_map, fit.test_map)
    with tempfile.TemporaryDirectory() as workspace:
        shutil.copytree(arguments.keep / "cache", Path(workspace, "cache"))
        auto = [sys.executable, "-m", "tuner", "auto", arguments.dataset, "--data", arguments.data]
        flags = ["--set", f"backbone={arguments.backbone}", "--workspace", workspace]
        started = time.perf_counter()
        with subprocess.Popen([*auto, *flags], stderr=subprocess.DEVNULL) as process:
            result = first_result_of_auto(process, Path(workspace), fit.val_map - TOLERANCE)
            print_row("tuner auto", started, result["val_map"], result["test_map"]["mean"])
            process.terminate()


if __name__ == "__main__":
    main()

"""Times how long `tuner auto` takes to reach the mAP of scikit-learn's tuned logistic regression.

Both sides read the same cached features, and each is timed in a new process, imports included.

python -m benchmarks.time_to_quality coco --data DIR --keep FOLDER
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.peers.on_sklearn import tuned_logistic_regression
from tuner._requests import Request
from tuner._sweeps.builder import open_builder


def cached_features(arguments: argparse.Namespace, workspace: Path, head: str = "linear"):
    """Return each split's file of features, and the labels. Missing features are computed."""
    settings = {"backbone": arguments.backbone, "head": head}
    options = {"data": arguments.data, "settings": settings, "workspace": workspace}
    request = Request("sweep", arguments.dataset, "logistic", **options)
    with open_builder(request) as builder:
        spec = builder.build(request).first_trial.spec
        return builder.context.caches.inputs_for(spec).stores, spec.data.supervision


def on_sklearn(arguments: argparse.Namespace, workspace: Path) -> tuple[float, float]:
    stores, labels = cached_features(arguments, workspace)
    fit = tuned_logistic_regression({name: np.load(path) for name, path in stores.items()}, labels)
    return fit.val_map, fit.test_map


def on_tuner(arguments: argparse.Namespace, workspace: Path) -> tuple[float, float]:
    """With no time to speak of, `auto` runs only its first candidate."""
    import tuner

    result = tuner.auto(
        arguments.dataset,
        max_minutes=0.001,
        data=arguments.data,
        settings={"backbone": arguments.backbone},
        workspace=workspace,
        quiet=True,
    )
    return result.val_map, result.test_map.mean


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("dataset")
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--backbone", default="dinov2_small")
    parser.add_argument(
        "--keep", type=Path, required=True, metavar="FOLDER", help="a workspace for the features"
    )
    arguments = parser.parse_args()
    for head in ("patch", "linear"):  # `auto` caches both before it trains.
        cached_features(arguments, arguments.keep, head)
    print(f"{'Side':14}{'Seconds':>8}{'Validation mAP':>16}{'Test mAP':>10}")
    for name, side in {"scikit-learn": on_sklearn, "tuner auto": on_tuner}.items():
        with tempfile.TemporaryDirectory() as workspace:
            shutil.copytree(arguments.keep / "cache", Path(workspace, "cache"))
            started = time.perf_counter()
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                val_map, test_map = process.submit(side, arguments, Path(workspace)).result()
                seconds = time.perf_counter() - started
        print(f"{name:14}{seconds:8.1f}{val_map:16.2f}{test_map:10.2f}")


if __name__ == "__main__":
    main()

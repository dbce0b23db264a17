"""Times tuner's feature cache beside a plain timm loop, and scores the features of both.

python -m benchmarks.features voc --data DIR --backbone resnet50
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download

from benchmarks.peers.on_sklearn import tuned_logistic_regression
from trainables.io.fingerprints import FileDigests
from tuner._backbones.weights import fetch_weights
from tuner._requests import Request
from tuner._sweeps.builder import open_builder


def run_side(side: str, arguments: argparse.Namespace) -> tuple[float, int, float]:
    """Return the seconds from importing torch to the last feature, the images, and a test mAP."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder)
        settings = {"backbone": arguments.backbone, "precision": arguments.precision}
        options = {"data": arguments.data, "preset": "probe", "settings": settings}
        request = Request("sweep", arguments.dataset, "full", workspace=workspace, **options)
        with open_builder(request) as builder:
            spec = builder.build(request).first_trial.spec
            weights = fetch_weights(spec.weights, FileDigests(builder.context.workspace.cache))
            if arguments.backbone == "dinov2_small":
                files = ["config.json", "model.safetensors"]
                weights = Path(snapshot_download("facebook/dinov2-small", allow_patterns=files))
            started = time.perf_counter()
            if side == "tuner":
                stores = builder.context.caches.inputs_for(spec).stores
                features = {split: np.load(path) for split, path in stores.items()}
            else:
                from benchmarks.peers.on_timm import features_of

                pictures = {name: split.pictures for name, split in spec.data.splits.items()}
                features = features_of(pictures, spec.recipe, weights)
            seconds = time.perf_counter() - started
    score = tuned_logistic_regression(features, spec.data.supervision).test_map
    return seconds, sum(map(len, features.values())), score


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("dataset")
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--backbone", choices=("resnet50", "dinov2_small"), default="resnet50")
    parser.add_argument("--precision", default="auto", help="the same on both sides")
    arguments = parser.parse_args()
    print(f"{'Side':8}{'Seconds':>8}{'Images a second':>17}{'Test mAP':>10}")
    for side in ("timm", "tuner"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds, images, score = process.submit(run_side, side, arguments).result()
        print(f"{side:8}{seconds:8.1f}{images / seconds:17.1f}{score:10.2f}")


if __name__ == "__main__":
    main()

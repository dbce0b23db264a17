"""Score the suggestions of `tuner annotate --suggest names` against COCO's labels.

python benchmarks/suggestions.py COCO_FOLDER

The margin is chosen on images of the train split, and scored on those of the test split.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from trainables.data.benchmarks.catalogue import read_dataset
from trainables.data.dataset import Split
from tuner._annotate.suggesters import LOGIT_MARGIN, ZeroShot, likeliest
from tuner._datasets.projects.classes import Classes
from tuner._datasets.projects.project import Project
from tuner._progress import SILENT
from tuner._workspace.workspace import Workspace

MARGINS = 0, 1, 2, 3, 4, 5


def sample(model: ZeroShot, split: Split, images: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the logits and the labels of some random images."""
    rows = np.random.default_rng(0).permutation(len(split))[:images]
    logits = [model.logits(Path(str(split.pictures[row]))) for row in rows]
    return np.stack(logits), split.labels[rows]


def suggested(logits: np.ndarray, margin: float) -> np.ndarray:
    chosen = np.zeros(logits.shape, bool)
    for row, scores in enumerate(logits):
        chosen[row, likeliest(scores, margin)] = True
    return chosen


def describe(chosen: np.ndarray, labels: np.ndarray) -> str:
    right = (chosen & labels).sum()
    return (
        f"precision {right / chosen.sum():.0%}, recall {right / labels.sum():.0%}, "
        f"F1 {2 * right / (chosen.sum() + labels.sum()):.1%}, "
        f"whole answer right {(chosen == labels).all(axis=1).mean():.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--images", type=int, default=150, help="how many of each split")
    arguments = parser.parse_args()
    dataset = read_dataset("coco", arguments.coco)
    with TemporaryDirectory() as folder:
        classes = Classes(tuple(dataset.classes))
        project = Project(Workspace(Path(folder)), "coco", classes, arguments.coco, ())
        model = ZeroShot("siglip_base", project, SILENT)

    started = time.process_time()
    logits, labels = sample(model, dataset.official_train, arguments.images)
    print(f"{(time.process_time() - started) / len(labels):.2f} CPU seconds an image")
    for margin in MARGINS:
        print(f"train, margin {margin}: {describe(suggested(logits, margin), labels)}")
    commonest = np.arange(len(classes.names)) == labels.sum(axis=0).argmax()

    logits, labels = sample(model, dataset.test, arguments.images)
    for margin in MARGINS:
        default = " (the default)" if margin == LOGIT_MARGIN else ""
        print(f"test, margin {margin}{default}: {describe(suggested(logits, margin), labels)}")
    print(f"test, the commonest class: {describe(np.tile(commonest, (len(labels), 1)), labels)}")


if __name__ == "__main__":
    main()

"""Trains the heads whose scores the benchmark cuts, each from one positive for each image."""

import io
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tuner
from trainables.data.benchmarks.catalogue import load_dataset
from trainables.data.splits import observe_positives, split_dataset
from tuner._cli.main import main as run_command
from tuner._workspace.sharing import segments_of
from tuner._workspace.winners import all_winners
from tuner._workspace.workspace import Workspace

METHODS = "an", "wan", "em"
LARGEST = "coco-largest"
"""COCO, where an image's one label is its largest object. People do not tag at random either."""


@dataclass(frozen=True, eq=False)
class Head:
    """One trained head's logits `[N, C]`, and the full labels that it never saw."""

    val_logits: np.ndarray
    val_labels: np.ndarray
    val_single: np.ndarray
    test_logits: np.ndarray
    test_labels: np.ndarray

    def observed(self, dataset: str, draw: int) -> np.ndarray:
        """Return one positive for each validation image."""
        if dataset == LARGEST:
            return self.val_single
        return observe_positives(self.val_labels, seed=draw)


def head_of(dataset: str, method: str, data: Path, workspace: Path) -> Head:
    """Return the head's scores. They are stored in the workspace, so it is trained only once."""
    file = workspace / "threshold-benchmark" / f"{dataset}-{method}.npz"
    if not file.exists():
        arrays = _train(dataset, method, data, workspace)
        file.parent.mkdir(exist_ok=True)
        np.savez(file, **{name: arrays[name] for name in Head.__dataclass_fields__})
    with np.load(file) as arrays:
        return Head(**arrays)


def _train(dataset: str, method: str, data: Path, workspace: Path) -> dict[str, np.ndarray]:
    name = "coco" if dataset == LARGEST else dataset.lower()
    folder = data / name if name in ("coco", "voc") else None
    if folder is None:
        _add_mulan(name, next(data.glob(f"labels/mulan/{dataset}.xml*")), workspace)
    labels = "lpa-1" if dataset == LARGEST else "random"
    settings = {"labels": labels, "validation": "single", "precision": "fp32"}
    tuner.train(
        name,
        method,
        data=folder,
        preset="probe",
        settings=settings,
        workspace=workspace,
        quiet=True,
    )
    stored = Workspace.locate(workspace)
    keys = [(1.0, all_winners(stored)[-1].seeds[0].key)]
    segments = segments_of(stored)
    arrays = segments.weighted_scores(keys, "val") | segments.weighted_scores(keys, "test")
    if dataset == LARGEST:
        val = split_dataset(load_dataset(name, folder, stored.cache))["val"]
        largest = np.where(val.labels, val.box_areas, -1).argmax(axis=1)
        arrays["val_single"] = val.labels & np.eye(val.labels.shape[1], dtype=bool)[largest]
    return arrays


def _add_mulan(name: str, file: Path, workspace: Path) -> None:
    if not (workspace / "datasets" / f"{name}.npz").exists():
        with redirect_stdout(io.StringIO()):
            run_command(["data", "add", name, str(file), "--workspace", str(workspace)])

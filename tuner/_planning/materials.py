"""From settings to data, weights and their fingerprints. It reads files, each of them once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from search_spaces.errors import Unsuited, UserError
from search_spaces.settings import CARDINALITY, Value
from trainables.cardinality import knowledge_of
from trainables.data import stores
from trainables.data.dataset import NO_COUNT, Dataset, Split
from trainables.data.splits import dataset_fingerprint, input_fingerprint
from trainables.fingerprints import FileDigests, fingerprint
from trainables.models.backbones import BACKBONES, NO_BACKBONE
from trainables.models.weights import ONE_LABEL, RANDOM, Weights, identify_weights
from trainables.supervision import Labelling, Supervision, supervise
from trainables.training.jobs import OPTIONAL, Inputs, Recipe

_TABLE_SETTINGS: dict[str, Value] = {
    "backbone": NO_BACKBONE,
    "weights": RANDOM,
    "resolution": 0,
    "precision": "fp32",
    "cache_gb": 0,
    "augmentation": "flip",
}


@dataclass(frozen=True, eq=False)
class Data:
    """A dataset, split and supervised."""

    splits: Mapping[str, Split]
    supervision: Supervision
    inputs: Mapping[str, str]
    """The fingerprint of each split's images or feature rows."""
    dataset_fingerprint: str
    fingerprint: str

    @property
    def table(self) -> np.ndarray | None:
        """Its rows may be more than the train split's."""
        return self.splits["train"].features

    @cached_property
    def partial_splits(self) -> list[str]:
        return [name for name, split in self.splits.items() if split.is_partial]

    @cached_property
    def feature_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """A table's columns come in any units, so they are standardised by the train rows."""
        rows = self.splits["train"].own_features()
        mean, std = rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)
        return mean.astype(np.float32), np.where(std > 0, std, 1).astype(np.float32)

    @cached_property
    def labels_name(self) -> str:
        # Counts are in the keys of the losses that read them, and so not in `fingerprint`.
        return fingerprint(stores.VERSION, self.fingerprint, self.supervision.counts)


@dataclass(frozen=True, eq=False)
class Material:
    """What one trial trains on."""

    recipe: Recipe
    data: Data
    weights: Weights
    assumed: Mapping[str, Value]
    knowledge: Mapping[str, np.ndarray]
    cache: Path

    @property
    def width(self) -> int:
        """Of the features that the head reads."""
        table = self.data.table
        return BACKBONES[self.recipe.backbone].width if table is None else table.shape[1]

    def row_shape(self) -> tuple[int, ...]:
        side = self.recipe.resolution
        return (self.width,) if self.recipe.frozen else (side, side, 3)

    def inputs(self) -> Inputs:
        """Where the caches stand once they are built."""
        recipe = self.recipe
        made_by = [recipe.backbone, recipe.weights, recipe.precision] if recipe.frozen else []
        made_by += [] if self.data.table is None else [self.data.inputs["train"]]
        suffix = ".jpegs" if recipe.source == "jpeg" else ".npy"
        names = {
            split: fingerprint(stores.VERSION, content, recipe.resolution, made_by) + suffix
            for split, content in self.data.inputs.items()
        }
        return Inputs(
            {split: self.cache / f"{recipe.source}-{name}" for split, name in names.items()},
            self.cache / f"labels-{self.data.labels_name}.npz",
            weights=None,
        )


class Materials:
    def __init__(self, dataset: Dataset, digests: FileDigests, frozen: bool, bf16: bool) -> None:
        self.dataset, self.digests, self._frozen, self._bf16 = dataset, digests, frozen, bf16
        self._data: dict[Labelling, Data] = {}
        self._contents: dict[float, tuple[dict[str, Split], dict[str, str], str]] = {}
        self._weights: dict[tuple[str, str], Weights] = {}
        self._knowledge: dict[object, dict[str, np.ndarray]] = {}

    def of(self, settings: Mapping[str, Value], seed: int) -> Material:
        supervised = Labelling.of(settings, seed)
        if supervised not in self._data:
            self._data[supervised] = self._supervise(supervised)
        data = self._data[supervised]
        if data.table is not None:
            settings = {**settings, **_TABLE_SETTINGS}
        named = str(settings["backbone"]), str(settings["weights"])
        if named not in self._weights:
            self._weights[named] = identify_weights(*named, self.digests)

        resolution, precision = int(settings["resolution"]), str(settings["precision"])
        raw_bytes = sum(map(len, data.splits.values())) * 3 * resolution**2
        pixels = "raw" if raw_bytes <= 1e9 * float(settings["cache_gb"]) else "jpeg"
        recipe = Recipe(
            data=data.fingerprint,
            backbone=named[0],
            weights=self._weights[named].fingerprint if data.table is None else ONE_LABEL,
            source="features" if self._frozen else pixels,
            resolution=resolution,
            precision=("bf16" if self._bf16 else "fp32") if precision == "auto" else precision,
            lr=float(settings["lr"]),
            batch_size=int(settings["batch_size"]),
            seed=seed,
            **{name: settings[name] for name in OPTIONAL if name in settings},  # type: ignore[arg-type]
        )
        assumed = {s.name: settings[s.name] for s in CARDINALITY if s.name in settings}
        asked = supervised, tuple(assumed.items()), seed
        if asked not in self._knowledge:
            self._knowledge[asked] = _checked_knowledge(data.supervision, assumed, seed)
        weights, knowledge = self._weights[named], self._knowledge[asked]
        return Material(recipe, data, weights, assumed, knowledge, self.digests.folder)

    def _supervise(self, how: Labelling) -> Data:
        splits, supervision = supervise(self.dataset, how)
        if how.subsample not in self._contents:
            inputs = {name: input_fingerprint(each, self.digests) for name, each in splits.items()}
            dataset = dataset_fingerprint(self.dataset.classes, splits, inputs)
            self._contents[how.subsample] = splits, inputs, dataset
        splits, inputs, dataset = self._contents[how.subsample]
        bought = [supervision.rows, supervision.val] if supervision.rows else []
        supervised = fingerprint(dataset, supervision.train, supervision.val_single, *bought)
        return Data(splits, supervision, inputs, dataset, supervised)


def _checked_knowledge(
    supervision: Supervision, assumed: Mapping[str, Value], seed: int
) -> dict[str, np.ndarray]:
    counts, classes = supervision.counts, len(supervision.classes)
    counted = (counts != NO_COUNT).sum()
    if int(assumed.get("count_sample", 0)) > counted:
        raise Unsuited(
            f"count_sample={assumed['count_sample']}, but {counted} train images have a known "
            "label count. Lower it, or give more with `tuner data add --counts FILE`."
        )
    if float(assumed.get("k_mean", 0)) > classes:
        raise UserError(f"k_mean={assumed['k_mean']:g} exceeds the {classes} classes. Lower it.")
    known = knowledge_of(counts, classes, assumed, seed)
    if "k_max" in known and known.get("k_mean", 0) > known["k_max"]:
        raise UserError(
            f"k_mean ({known['k_mean']:g}) exceeds k_max ({known['k_max']}). --set both."
        )
    return known

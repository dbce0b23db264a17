"""What a trial trains on: its data, its backbone and weights, and any class names that it reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from search_spaces.settings import Value
from trainables.data import stores
from trainables.data.dataset import Split
from trainables.data.splits import dataset_fingerprint
from trainables.io.fingerprints import fingerprint
from trainables.methods.interface import COSINES
from trainables.models import class_names
from trainables.models.backbones import Backbone
from trainables.models.feature_cache import Extraction
from trainables.supervision.observed import Supervision
from trainables.training.recipe import Inputs, Recipe
from trainables.worker.segments import KnownDataset
from tuner._backbones.weights import Weights


@dataclass(frozen=True, eq=False)
class SupervisedData:
    """A dataset's three splits, with the labels that training may see."""

    splits: Mapping[str, Split]
    supervision: Supervision
    input_fingerprints: Mapping[str, str]
    """The fingerprint of each split's images or feature rows."""
    dataset_fingerprint: str
    """Covers the images and all of their labels."""
    fingerprint: str
    """Covers the dataset, and also which of its labels are observed."""

    @property
    def table(self) -> np.ndarray | None:
        """The dataset's feature table, or None for images. It may include other splits' rows."""
        return self.splits["train"].features

    @cached_property
    def partial_splits(self) -> list[str]:
        return [name for name, split in self.splits.items() if split.is_partial]

    @cached_property
    def feature_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of each column of the table, over the train rows."""
        rows = self.splits["train"].own_features()
        mean = rows.mean(axis=0, dtype=float)
        std = rows.std(axis=0, dtype=float)
        return mean.astype(np.float32), np.where(std > 0, std, 1).astype(np.float32)

    @cached_property
    def labels_name(self) -> str:
        """The hash in the name of the cached label file."""
        # `fingerprint` leaves the counts out, since only the losses that read them depend on them.
        return fingerprint(stores.VERSION, self.fingerprint, self.supervision.counts)

    @cached_property
    def known_dataset(self) -> KnownDataset:
        """The fingerprints by which a dataset with another test split finds this one's epochs."""
        splits = {name: self.splits[name] for name in ("train", "val")}
        inputs = {name: self.input_fingerprints[name] for name in splits}
        training = dataset_fingerprint(self.supervision.classes.tolist(), splits, inputs)
        return KnownDataset(training, self.dataset_fingerprint, len(self.splits["test"]))


@dataclass(frozen=True, eq=False)
class ClassTexts:
    """The classes' names or descriptions, and the image–text model that embeds them."""

    model: str
    """The model's name, as the user's setting gives it."""
    backbone: Backbone
    weights: Weights
    texts: tuple[tuple[str, ...], ...]

    @cached_property
    def identity(self) -> str:
        model = self.backbone.identity, self.weights.fingerprint
        return fingerprint(class_names.VERSION, *model, self.texts)

    @property
    def file_name(self) -> str:
        return f"texts-{self.identity}.npz"


@dataclass(frozen=True, eq=False)
class Teacher:
    """An image–text model that compares each train image with each class name."""

    texts: ClassTexts
    views: tuple[Extraction, ...]
    """How features are computed for the whole image, and then for its tiles if there are any."""
    images: str
    """The fingerprint of the train images."""

    @cached_property
    def identity(self) -> str:
        store_names = [view.store_name(self.images) for view in self.views]
        return fingerprint(self.texts.identity, store_names)

    @property
    def file_name(self) -> str:
        return f"cosines-{self.identity}.npy"


@dataclass(frozen=True, eq=False)
class TrialSpec:
    """Everything that one trial trains on, apart from its loss."""

    recipe: Recipe
    data: SupervisedData
    weights: Weights
    assumed: Mapping[str, Value]
    """The user's settings about label counts, such as `k_mean`."""
    knowledge: Mapping[str, np.ndarray]
    """Everything beyond the labels that a loss could be told."""
    cache: Path
    backbone: Backbone | None
    """None for a feature table."""
    texts: ClassTexts | None = None
    """The class names from which the head is initialised, under `head_init=text`."""
    teacher: Teacher | None = None
    new_test_set: str = ""
    """The dataset's fingerprint, if `recipe` names the dataset with an earlier test split."""

    @property
    def width(self) -> int:
        """The number of features that the head reads."""
        if self.backbone:
            return self.backbone.width(self.recipe.head)
        assert self.data.table is not None
        return int(self.data.table.shape[1])

    @property
    def feature_width(self) -> int:
        """The width of `Batch.features`. It differs from `width` under an ML-Decoder."""
        return self.backbone.feature_width(self.recipe.head) if self.backbone else self.width

    @property
    def reads_class_names(self) -> bool:
        return bool(self.texts or self.teacher)

    @property
    def extraction(self) -> Extraction | None:
        """How its features are computed, if it trains on the frozen features of images."""
        recipe = self.recipe
        if not (recipe.frozen and self.backbone):
            return None
        return Extraction(
            recipe.backbone,
            self.backbone,
            recipe.weights,
            recipe.resolution,
            recipe.precision,
            recipe.head == "patch",
        )

    @property
    def row_type(self) -> np.dtype[np.generic]:
        """The type and shape of one image in its cache, before any JPEG compression."""
        if self.extraction:
            return self.extraction.row_type
        if self.recipe.frozen:
            return np.dtype((np.float32, (self.width,)))
        return np.dtype((np.uint8, (self.recipe.resolution, self.recipe.resolution, 3)))

    def inputs(self) -> Inputs:
        """Return the paths that its caches have once they are built."""
        from_names = {}
        if self.texts:
            from_names["embeddings"] = self.cache / self.texts.file_name
        if self.teacher:
            from_names[COSINES] = self.cache / self.teacher.file_name
        return Inputs(
            stores={split: self.cache / self._store_name(split) for split in self.data.splits},
            supervision=self.cache / f"labels-{self.data.labels_name}.npz",
            weights=None,
            class_names=from_names,
            new_test_set=self.new_test_set,
        )

    def _store_name(self, split: str) -> str:
        recipe = self.recipe
        content = self.data.input_fingerprints[split]
        if self.extraction:
            return self.extraction.store_name(content)
        made_by = []
        if recipe.frozen:  # Every split of a table is standardised by the train rows.
            train = self.data.input_fingerprints["train"]
            made_by = [recipe.backbone, recipe.weights, recipe.precision, train]
        name = fingerprint(stores.VERSION, content, recipe.resolution, made_by)
        suffix = ".jpegs" if recipe.source == "jpeg" else ".npy"
        return f"{recipe.source}-{name}{suffix}"

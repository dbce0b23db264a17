"""From settings to data, weights and their fingerprints. It reads files, each of them once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from search_spaces.errors import Unsuited, UserError
from search_spaces.settings import (
    CARDINALITY,
    READ_BY_ADAM,
    RELEASED_START,
    USUAL_TEXT_MODEL,
    Value,
)
from trainables.cardinality import knowledge_of
from trainables.data import stores
from trainables.data.class_texts import texts_of
from trainables.data.dataset import NO_COUNT, Dataset, Split
from trainables.data.feature_cache import Extraction
from trainables.data.splits import dataset_fingerprint, input_fingerprint
from trainables.fingerprints import FileDigests, fingerprint
from trainables.methods.interface import COSINES, Method
from trainables.models.backbones import BACKBONES, NO_BACKBONE, Backbone
from trainables.models.catalogue import BackboneCatalogue
from trainables.models.weights import ONE_LABEL, RANDOM, Weights, usual_weights
from trainables.supervision import Labelling, Supervision, supervise
from trainables.training.jobs import OPTIONAL, Inputs, Recipe
from tuner._planning.class_names import ClassTexts, Teacher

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
    backbone: Backbone | None
    """None for a feature table."""
    texts: ClassTexts | None = None
    """What the head starts from, under `head_init=text`."""
    teacher: Teacher | None = None

    @property
    def width(self) -> int:
        """Of the features that the head reads."""
        if self.backbone:
            return self.backbone.width(self.recipe.head)
        assert self.data.table is not None
        return int(self.data.table.shape[1])

    @property
    def reads_class_names(self) -> bool:
        return bool(self.texts or self.teacher)

    @property
    def extraction(self) -> Extraction | None:
        """How its cached features are made, if it trains on those of images."""
        recipe = self.recipe
        if not (recipe.frozen and self.backbone):
            return None
        made_by = recipe.weights, recipe.resolution, recipe.precision
        return Extraction(recipe.backbone, self.backbone, *made_by, recipe.head == "patch")

    @property
    def row_type(self) -> np.dtype[np.generic]:
        """Of one image in its store, before any JPEG compression."""
        if self.extraction:
            return self.extraction.row_type
        if self.recipe.frozen:
            return np.dtype((np.float32, (self.width,)))
        return np.dtype((np.uint8, (self.recipe.resolution, self.recipe.resolution, 3)))

    def inputs(self) -> Inputs:
        """Where the caches stand once they are built."""
        class_names = {"embeddings": self.texts, COSINES: self.teacher}
        return Inputs(
            {split: self.cache / self._store_name(split) for split in self.data.inputs},
            self.cache / f"labels-{self.data.labels_name}.npz",
            weights=None,
            class_names={key: self.cache / x.file_name for key, x in class_names.items() if x},
        )

    def _store_name(self, split: str) -> str:
        recipe, content = self.recipe, self.data.inputs[split]
        if self.extraction:
            return self.extraction.store_name(content)
        made_by = []
        if recipe.frozen:  # A table's rows are standardised by its train rows.
            made_by = [recipe.backbone, recipe.weights, recipe.precision, self.data.inputs["train"]]
        name = fingerprint(stores.VERSION, content, recipe.resolution, made_by)
        return f"{recipe.source}-{name}{'.jpegs' if recipe.source == 'jpeg' else '.npy'}"


class Materials:
    def __init__(
        self,
        dataset: Dataset,
        digests: FileDigests,
        backbones: BackboneCatalogue,
        frozen: bool,
        bf16: bool,
    ) -> None:
        self.dataset, self.digests, self._frozen, self._bf16 = dataset, digests, frozen, bf16
        self._backbones = backbones
        self._data: dict[Labelling, Data] = {}
        self._contents: dict[float, tuple[dict[str, Split], dict[str, str], str]] = {}
        self._knowledge: dict[object, dict[str, np.ndarray]] = {}
        self._texts: dict[object, ClassTexts] = {}

    def of(self, method: Method, settings: Mapping[str, Value], seed: int) -> Material:
        # A plug-in's parameter may have the name of a setting that came later.
        own = {parameter.name for parameter in method.parameters}
        settings = {key: value for key, value in settings.items() if key not in own}
        supervised = Labelling.of(settings, seed)
        if supervised not in self._data:
            self._data[supervised] = self._supervise(supervised)
        data = self._data[supervised]
        assumed = {s.name: settings[s.name] for s in CARDINALITY if s.name in settings}
        asked = supervised, tuple(assumed.items()), seed
        if asked not in self._knowledge:
            self._knowledge[asked] = _checked_knowledge(data.supervision, assumed, seed)
        knowledge = self._knowledge[asked]

        if data.table is not None:
            settings = {**settings, **_TABLE_SETTINGS}
        if not method.has_epochs:
            settings, seed = _for_a_solver(method, settings), 0
        if (
            settings.get("head_init") == "random"
        ):  # Only its defaults differ from the released start.
            settings = {**settings, "head_init": RELEASED_START}
        name, resolution = str(settings["backbone"]), int(settings["resolution"])
        kind = self._backbones.describe(name, resolution) if data.table is None else None
        weights = self._backbones.weights(name, str(settings["weights"]))
        texts = None
        if settings.get("head_init") == "text":
            texts = self._class_texts(name, weights, settings.get("class_texts"))
        raw_bytes = sum(map(len, data.splits.values())) * 3 * resolution**2
        pixels = "raw" if raw_bytes <= 1e9 * float(settings["cache_gb"]) else "jpeg"
        precision = str(settings["precision"])
        recipe = Recipe(
            data=data.fingerprint,
            backbone=_name_in_keys(name, kind),
            weights=weights.fingerprint if kind else ONE_LABEL,
            source="features" if self._frozen else pixels,
            resolution=resolution,
            precision=("bf16" if self._bf16 else "fp32") if precision == "auto" else precision,
            lr=float(settings["lr"]),
            batch_size=int(settings["batch_size"]),
            seed=seed,
            **{name: settings[name] for name in OPTIONAL if name in settings},  # type: ignore[arg-type]
            texts=texts.identity if texts else "",
        )
        material = Material(
            recipe, data, weights, assumed, knowledge, self.digests.folder, kind, texts
        )
        return self._with_teacher(material, settings) if COSINES in method.knows else material

    def _class_texts(self, model: str, weights: Weights, file: Value | None) -> ClassTexts:
        if (asked := (model, weights, file)) not in self._texts:
            kind = self._backbones.describe(model)
            if not kind.reads_text or weights.name == RANDOM:
                lacks = "has random weights" if kind.reads_text else "is no image-text model"
                raise Unsuited(
                    f"{model} {lacks}, so it cannot read class names. Take siglip_base, or a "
                    "SigLIP or CLIP model as hf:REPO_OR_FOLDER."
                )
            texts = texts_of(self.dataset.classes, Path(str(file)).expanduser() if file else None)
            self._texts[asked] = ClassTexts(model, kind, weights, texts)
        return self._texts[asked]

    def _with_teacher(self, material: Material, settings: Mapping[str, Value]) -> Material:
        """The teacher is the backbone, as it was pretrained, if that reads text."""
        assert material.backbone
        recipe, name, weights = material.recipe, str(settings["backbone"]), material.weights
        resolution = recipe.resolution
        if settings.get("teacher", name) != name or not material.backbone.reads_text:
            name = str(settings.get("teacher", USUAL_TEXT_MODEL))
            weights = self._backbones.weights(name, usual_weights(name, ""))
            resolution = self._backbones.describe(name).resolution or resolution
        texts = self._class_texts(name, weights, settings.get("class_texts"))
        made_by = weights.fingerprint, resolution, recipe.precision
        views = tuple(
            Extraction(_name_in_keys(name, texts.kind), texts.kind, *made_by, tiles=tiles)
            for tiles in sorted({1, int(settings.get("tiles", 1))})
        )
        teacher = Teacher(texts, views, material.data.inputs["train"])
        # The cosines do not exist yet, so what determines them stands for them in the keys.
        knowledge = {**material.knowledge, COSINES: np.array(teacher.identity)}
        return replace(material, teacher=teacher, knowledge=knowledge)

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


def _name_in_keys(name: str, kind: Backbone | None) -> str:
    return name if kind is None or name in BACKBONES else kind.identity


def _for_a_solver(method: Method, settings: Mapping[str, Value]) -> dict[str, Value]:
    """With what only Adam reads at fixed values, so that all such trials share one fit."""
    from_text = "text" in (settings.get("head_init"), method.settings.get("head_init"))
    kept = {key: value for key, value in settings.items() if key not in READ_BY_ADAM}
    return kept | {"lr": 0, "batch_size": 0, "head_init": "text" if from_text else "prior"}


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

"""Turns a trial's settings into its data, its weights and their fingerprints."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from search_spaces.errors import UnsuitableMethodError, UserError
from search_spaces.settings import (
    CARDINALITY,
    DEFAULT_TEXT_MODEL,
    EPOCH_TRAINING_SETTINGS,
    FIRST_RELEASE_HEAD_INIT,
    Value,
)
from trainables.data.dataset import NO_COUNT, Dataset, Split
from trainables.data.splits import dataset_fingerprint, input_fingerprint
from trainables.io.fingerprints import FileDigests, fingerprint
from trainables.methods.interface import COSINES, Method
from trainables.models.backbones import BACKBONES, NO_BACKBONE, ONE_LABEL, RANDOM, Backbone
from trainables.models.feature_cache import Extraction
from trainables.supervision.cardinality import cardinality_knowledge
from trainables.supervision.observed import Labelling, Supervision, supervise
from trainables.training.recipe import OPTIONAL, Recipe
from tuner._backbones.catalogue import BackboneCatalogue
from tuner._backbones.weights import Weights, default_weights
from tuner._datasets.class_texts import read_class_texts
from tuner._planning.specs import ClassTexts, SupervisedData, Teacher, TrialSpec

_TABLE_SETTINGS: dict[str, Value] = {
    "backbone": NO_BACKBONE,
    "weights": RANDOM,
    "resolution": 0,
    "precision": "fp32",
    "cache_gb": 0,
    "augmentation": "flip",
}
"""The fixed values of the image settings for a feature table, which reads none of them."""


class SpecResolver:
    """Makes the `TrialSpec` of each trial on one dataset. It hashes each file only once."""

    def __init__(
        self,
        dataset: Dataset,
        digests: FileDigests,
        backbones: BackboneCatalogue,
        frozen: bool,
        auto_precision: str,
    ) -> None:
        """`frozen` says that the preset freezes the backbone.

        `auto_precision` is what `precision=auto` means on the devices that will train.
        """
        self.dataset = dataset
        self.digests = digests
        self._backbones = backbones
        self._frozen = frozen
        self._auto_precision = auto_precision
        self._data: dict[Labelling, SupervisedData] = {}
        self._by_subsample: dict[float, tuple[dict[str, Split], dict[str, str], str]] = {}
        self._knowledge: dict[object, dict[str, np.ndarray]] = {}
        self._texts: dict[object, ClassTexts] = {}

    def resolve(self, method: Method, settings: Mapping[str, Value], seed: int) -> TrialSpec:
        parts = method.parts.with_values(settings)
        # A plug-in's parameter may have the same name as a setting that was added later.
        parameters = {parameter.name for parameter in method.parameters}
        settings = {key: value for key, value in settings.items() if key not in parameters}
        labelling = Labelling.of(settings, seed)
        if labelling not in self._data:
            self._data[labelling] = self._supervise(labelling)
        data = self._data[labelling]
        assumed = {each.name: settings[each.name] for each in CARDINALITY if each.name in settings}
        knowledge_key = labelling, tuple(assumed.items()), seed
        if knowledge_key not in self._knowledge:
            self._knowledge[knowledge_key] = _checked_knowledge(data.supervision, assumed, seed)

        settings = _normalised(method, settings, is_table=data.table is not None)
        name = str(settings["backbone"])
        resolution = int(settings["resolution"])
        backbone = None
        if parts.backbone:
            backbone = self._backbones.describe_part(parts.backbone, resolution)
        elif data.table is None:
            backbone = self._backbones.describe(name, resolution)
        weights = self._backbones.weights(name, str(settings["weights"]))
        texts = None
        if settings.get("head_init") == "text":
            texts = self._class_texts(name, weights, settings.get("class_texts"))
        precision = str(settings["precision"])
        recipe = Recipe(
            data=data.fingerprint,
            backbone=_name_in_keys(name, backbone),
            weights=weights.fingerprint if backbone else ONE_LABEL,
            source=self._source(data, resolution, float(settings["cache_gb"])),
            resolution=resolution,
            precision=self._auto_precision if precision == "auto" else precision,
            lr=float(settings["lr"]),
            batch_size=int(settings["batch_size"]),
            seed=seed if method.has_epochs else 0,
            **{key: settings[key] for key in OPTIONAL if key in settings},  # type: ignore[arg-type]
            texts=texts.identity if texts else "",
            parts=parts.identity,
        )
        knowledge = self._knowledge[knowledge_key]
        cache = self.digests.folder
        spec = TrialSpec(recipe, data, weights, assumed, knowledge, cache, backbone, texts)
        return self._with_teacher(spec, settings) if COSINES in method.knows else spec

    def _source(self, data: SupervisedData, resolution: int, cache_gb: float) -> str:
        """Choose what is cached: features, raw pixels, or JPEGs if raw pixels are too large."""
        if self._frozen:
            return "features"
        raw_bytes = sum(map(len, data.splits.values())) * 3 * resolution**2
        return "raw" if raw_bytes <= 1e9 * cache_gb else "jpeg"

    def _class_texts(self, model: str, weights: Weights, file: Value | None) -> ClassTexts:
        key = model, weights, file
        if key not in self._texts:
            backbone = self._backbones.describe(model)
            if not backbone.reads_text or weights.name == RANDOM:
                reason = "has random weights" if backbone.reads_text else "is no image-text model"
                raise UnsuitableMethodError(
                    f"{model} {reason}, so it cannot read class names. Use siglip_base, or a "
                    "SigLIP or CLIP model as hf:REPO_OR_FOLDER."
                )
            texts = read_class_texts(
                self.dataset.classes, Path(str(file)).expanduser() if file else None
            )
            self._texts[key] = ClassTexts(model, backbone, weights, texts)
        return self._texts[key]

    def _with_teacher(self, spec: TrialSpec, settings: Mapping[str, Value]) -> TrialSpec:
        """Add the teacher. By default it is the pretrained backbone, if that can read text."""
        assert spec.backbone
        name = str(settings["backbone"])
        weights = spec.weights
        resolution = spec.recipe.resolution
        if settings.get("teacher", name) != name or not spec.backbone.reads_text:
            name = str(settings.get("teacher", DEFAULT_TEXT_MODEL))
            weights = self._backbones.weights(name, default_weights(name, ""))
            resolution = self._backbones.describe(name).resolution or resolution
        texts = self._class_texts(name, weights, settings.get("class_texts"))
        views = tuple(
            Extraction(
                _name_in_keys(name, texts.backbone),
                texts.backbone,
                weights.fingerprint,
                resolution,
                spec.recipe.precision,
                tiles=tiles,
            )
            for tiles in sorted({1, int(settings.get("tiles", 1))})
        )
        teacher = Teacher(texts, views, spec.data.input_fingerprints["train"])
        # The cosines are not computed yet, so the keys hash the teacher's identity instead.
        knowledge = {**spec.knowledge, COSINES: np.array(teacher.identity)}
        return replace(spec, teacher=teacher, knowledge=knowledge)

    def _supervise(self, labelling: Labelling) -> SupervisedData:
        splits, supervision = supervise(self.dataset, labelling)
        if labelling.subsample not in self._by_subsample:
            inputs = {name: input_fingerprint(each, self.digests) for name, each in splits.items()}
            dataset = dataset_fingerprint(self.dataset.classes, splits, inputs)
            self._by_subsample[labelling.subsample] = splits, inputs, dataset
        splits, inputs, dataset = self._by_subsample[labelling.subsample]
        bought = [supervision.rows, supervision.val] if supervision.rows else []
        supervised = fingerprint(dataset, supervision.train, supervision.val_single, *bought)
        return SupervisedData(splits, supervision, inputs, dataset, supervised)


def _normalised(method: Method, settings: Mapping[str, Value], is_table: bool) -> dict[str, Value]:
    """Give the settings that a trial ignores fixed values, so that they do not change its keys."""
    values = dict(settings)
    if is_table:
        values |= _TABLE_SETTINGS
    if not method.has_epochs:
        from_text = "text" in (values.get("head_init"), method.settings.get("head_init"))
        values = {key: value for key, value in values.items() if key not in EPOCH_TRAINING_SETTINGS}
        values |= {"lr": 0, "batch_size": 0, "head_init": "text" if from_text else "prior"}
    # These two initialise a head in the same way, and differ only in their default settings.
    if values.get("head_init") == "random":
        values["head_init"] = FIRST_RELEASE_HEAD_INIT
    return values


def _name_in_keys(name: str, backbone: Backbone | None) -> str:
    """A built-in backbone is hashed by its name. Any other name may be a path, which is not."""
    return name if backbone is None or name in BACKBONES else backbone.identity


def _checked_knowledge(
    supervision: Supervision, assumed: Mapping[str, Value], seed: int
) -> dict[str, np.ndarray]:
    """Return what is known of the label counts, or refuse settings that contradict the data."""
    classes = len(supervision.classes)
    counted = (supervision.counts != NO_COUNT).sum()
    if int(assumed.get("count_sample", 0)) > counted:
        raise UnsuitableMethodError(
            f"count_sample={assumed['count_sample']}, but {counted} train images have a known "
            "label count. Lower it, or give more with `tuner data add --counts FILE`."
        )
    if float(assumed.get("k_mean", 0)) > classes:
        raise UserError(f"k_mean={assumed['k_mean']:g} exceeds the {classes} classes. Lower it.")
    known = cardinality_knowledge(supervision.counts, classes, assumed, seed)
    if "k_max" in known and known.get("k_mean", 0) > known["k_max"]:
        raise UserError(
            f"k_mean ({known['k_mean']:g}) exceeds k_max ({known['k_max']}). --set both."
        )
    return known

"""Splits a dataset, and hides the labels that training may not see."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from search_spaces.annotation import EQUAL_COST, IPA_PRECISION, IPA_RECALL, LPA_NOISE
from search_spaces.errors import UserError
from search_spaces.settings import EACH_SEED, SINGLE_POSITIVE, Value
from trainables.data.dataset import NO_COUNT, Dataset, Split
from trainables.data.splits import observe_positives, split_dataset, train_and_val_rows
from trainables.io.checksums import seal
from trainables.io.files import replacing
from trainables.supervision import simulated

POSITIVE, UNKNOWN, NEGATIVE = 1, 0, -1
_LABEL_SEED = 1200
_VAL_SHARE = 0.2
"""The share of the images bought with a labelling budget that goes to validation."""


@dataclass(frozen=True)
class Labelling:
    """The settings that decide which labels are seen."""

    labels: str
    """`full`, `ipa` (some images are fully labelled), or a mode that keeps one positive each."""
    positives: int = 1
    """How many positives each image keeps under `labels=random`."""
    subsample: float = 1
    fraction: float = EQUAL_COST["lpa-1"]
    """The share of the train images that are labelled under `labels=ipa`."""
    noise: Value = 0
    """The rate of labelling mistakes, or `paper` for the annotation-cost paper's measured rates."""
    bought: int | None = None
    """How many train and validation images get any label, when a budget is simulated."""
    counted: int | None = None
    """How many of the bought train images also have a known number of labels."""
    seed: int = 0
    """The training seed, if it decides which images are bought."""
    label_seed: int = 0
    """The draw of the observed labels. Draw 0 is that of the benchmarks' reference code."""

    @classmethod
    def of(cls, settings: Mapping[str, Value], seed: int) -> Self:
        """Pick the labelling settings out of a trial's settings."""
        given = {f.name: settings[f.name] for f in fields(cls) if f.name in settings}
        if "bought" in given:
            given.setdefault("fraction", 1)
            # Each seed buys different images, so that the spread over seeds includes that choice.
            given["seed"] = seed
            if "count_sample" in settings:
                given["counted"] = settings["count_sample"]
        if given.get("label_seed") == EACH_SEED:
            given["label_seed"] = seed
        if not draws_labels(settings):  # Otherwise equal trials would get different keys.
            given.pop("label_seed", None)
        return cls(**given)  # type: ignore[arg-type]


def draws_labels(settings: Mapping[str, Value]) -> bool:
    """Say whether a trial trains or is validated on labels that `label_seed` changes."""
    is_simulated = settings["labels"] not in ("full", "given") or bool(settings.get("noise"))
    return is_simulated or settings.get("validation") == "single"


@dataclass(frozen=True, eq=False)
class Supervision:
    """All the labels that a worker gets. The train images' true labels are not among them."""

    train: np.ndarray
    """int8 `[N, C]` of POSITIVE, UNKNOWN and NEGATIVE."""
    counts: np.ndarray
    """Each train image's number of labels, or NO_COUNT, for the losses that declare it."""
    val: np.ndarray
    """bool `[images, C]`, like `val_single` and `test`."""
    val_single: np.ndarray
    """The validation labels with only one positive for each image."""
    test: np.ndarray
    val_ids: np.ndarray
    test_ids: np.ndarray
    train_ids: np.ndarray
    classes: np.ndarray
    train_rows: np.ndarray | None = None
    """The train images' rows in their split, or None if all of it is used. Likewise `val_rows`."""
    val_rows: np.ndarray | None = None

    @property
    def rows(self) -> dict[str, np.ndarray]:
        """The rows in use, for each split that is only partly used."""
        by_split = {"train": self.train_rows, "val": self.val_rows}
        return {split: rows for split, rows in by_split.items() if rows is not None}

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in arrays.items() if array is not None}

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            np.savez(scratch, allow_pickle=False, **self.arrays())
            seal(scratch)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)


def supervise(dataset: Dataset, how: Labelling) -> tuple[dict[str, Split], Supervision]:
    """Return the train, val and test splits, and the labels that `how` lets a trial see."""
    splits = split_dataset(dataset, how.subsample)
    for name, split in splits.items():
        if not len(split):
            way_out = "Raise subsample" if how.subsample < 1 and name != "test" else "Check --data"
            raise UserError(f"the {name} split has no labelled image. {way_out}.")
    train, val = train_and_val_rows(dataset, how.subsample)
    # Drawn before splitting, so that an image has the same labels whichever others are kept.
    single = observe_positives(dataset.official_train.labels, seed=_LABEL_SEED + how.label_seed)
    seen = _observed_labels(dataset, how, single)
    supervision = Supervision(
        train=seen[train],
        counts=splits["train"].known_counts(),
        val=splits["val"].labels,
        val_single=single[val],
        test=dataset.test.labels,
        classes=np.array(dataset.classes),
        **{f"{name}_ids": np.array(split.ids) for name, split in splits.items()},
    )
    if how.labels == "ipa":
        labelled = simulated.fully_labelled_rows(len(train), how.fraction, how.label_seed)
        supervision.train[np.setdiff1d(np.arange(len(train)), labelled)] = UNKNOWN
    if how.bought:
        supervision = _within_budget(supervision, seen[val] == POSITIVE, how)
    if not supervision.train.any():
        raise UserError("no train image has a label. Raise fraction or subsample.")
    return splits, supervision


def _observed_labels(dataset: Dataset, how: Labelling, single: np.ndarray) -> np.ndarray:
    """Simulate labelling the official train set, mistakes included: int8 `[N, C]`.

    `single` holds one random positive for each image.
    """
    official = dataset.official_train
    generator = np.random.RandomState([_LABEL_SEED + how.label_seed, how.seed])
    positive = official.labels
    if how.labels in SINGLE_POSITIVE:
        if how.labels != "random":
            positive = simulated.lpa_positives(dataset, how.labels, generator)
        elif how.positives == 1:
            positive = single
        else:
            positive = observe_positives(positive, how.positives, _LABEL_SEED + how.label_seed)
        if how.noise:
            rate = LPA_NOISE[how.labels] if how.noise == "paper" else float(how.noise)
            positive = simulated.with_wrong_positives(positive, official.labels, rate, generator)
        return np.where(positive, np.int8(POSITIVE), np.int8(UNKNOWN))
    if how.noise == "paper":
        positive = simulated.with_mistakes(positive, IPA_PRECISION, IPA_RECALL, generator)
    elif how.noise:
        right = 1 - float(how.noise)
        positive = simulated.with_mistakes(positive, right, right, generator)
    seen = np.where(positive, np.int8(POSITIVE), np.int8(NEGATIVE))
    if official.unknown is not None:
        seen[official.unknown] = UNKNOWN
    return seen


def _within_budget(whole: Supervision, val_seen: np.ndarray, how: Labelling) -> Supervision:
    """Keep the labels of only `how.bought` random images, divided between train and validation.

    The budget pays for validation too, so its labels become `val_seen`, which were simulated in the
    same way as the train labels.
    """
    assert how.bought
    train_size, val_size = len(whole.train), len(whole.val)
    available = train_size + val_size
    if how.bought > available:
        raise UserError(f"bought={how.bought}, but train and val have {available} images.")
    for_val = min(max(round(_VAL_SHARE * how.bought), how.bought - train_size), val_size)
    generator = np.random.RandomState([999, how.seed])
    train = generator.permutation(train_size)[: how.bought - for_val]
    val = np.sort(generator.permutation(val_size)[:for_val])
    labels = np.zeros_like(whole.train)
    labels[train] = whole.train[train]
    counted = train[: how.counted]
    counts = np.full_like(whole.counts, NO_COUNT)
    counts[counted] = whole.counts[counted]
    # Under `ipa` the unlabelled images stay, because pseudo-labelling learns from them for free.
    kept = np.arange(train_size) if how.labels == "ipa" else np.sort(train)
    single = val_seen if how.labels in SINGLE_POSITIVE else whole.val_single
    return replace(
        whole,
        train=labels[kept],
        counts=counts[kept],
        train_ids=whole.train_ids[kept],
        train_rows=kept,
        val=val_seen[val],
        val_single=single[val],
        val_ids=whole.val_ids[val],
        val_rows=val,
    )

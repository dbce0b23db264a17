"""What `--set` and `--grid` accept."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from search_spaces.errors import UserError, unknown_choice

Value = int | float | str


@dataclass(frozen=True)
class Setting:
    name: str
    kind: type[int] | type[float] | type[str]
    help: str = ""
    choices: tuple[str, ...] = ()
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    default: Value | None = None
    """For a method's parameter that has no grid."""
    word: str | None = None
    """Accepted beside the numbers. A loss reads it as 0."""
    forms: tuple[str, ...] = ()
    """Accepted beside the choices, such as `timm:NAME`: any text after that prefix."""

    def parse(self, given: object) -> Value:
        """Give each value one form, so that `2`, `2.0` and `2e0` name the same segment."""
        text = str(given).strip()
        prefix, _, rest = text.partition(":")
        has_form = rest and any(form.startswith(f"{prefix}:") for form in self.forms)
        if self.choices and text not in self.choices and not has_form:
            raise unknown_choice(f"{self.name} value", text, (*self.choices, *self.forms))
        value = text if self.kind is str or text == self.word else self._number(text)
        if value is None or value == "":
            raise UserError(f"{self.name} must be {self.accepts}, not {text!r}.")
        return value

    def parse_grid(self, given: Iterable[object]) -> tuple[Value, ...]:
        grid = tuple(dict.fromkeys(map(self.parse, given)))
        if not grid:
            raise UserError(f"the grid of {self.name} needs at least one value.")
        return grid

    @property
    def accepts(self) -> str:
        if self.kind is str:
            return ", ".join((*self.choices, *self.forms)) or "a name or a path"
        limits = {"above": self.above, "at least": self.at_least, "at most": self.at_most}
        bounds = [f"{word} {limit:g}" for word, limit in limits.items() if limit is not None]
        noun = "a whole number" if self.kind is int else "a number"
        numbers = f"{noun}, {' and '.join(bounds)}" if bounds else noun
        return f"{numbers}, or {self.word}" if self.word else numbers

    def _number(self, text: str) -> int | float | None:
        try:
            number = float(text)
        except ValueError:
            return None
        fits = (
            math.isfinite(number)
            and (self.kind is float or number.is_integer())
            and (self.above is None or number > self.above)
            and (self.at_least is None or number >= self.at_least)
            and (self.at_most is None or number <= self.at_most)
        )
        if not fits:
            return None
        return int(number) if self.kind is int else number


def in_order(value: Value) -> tuple[bool, Value]:
    """A sort key: numbers, then words."""
    return isinstance(value, str), value


def format_value(value: Value) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def assignments(values: Mapping[str, Value]) -> str:
    return " ".join(f"{key}={format_value(value)}" for key, value in values.items()) or "defaults"


_BACKBONES = (
    *("resnet50", "resnet18", "resnet50_mldecoder", "vit", "vit_clip", "dinov2_small"),
    *("dinov2_base", "siglip_base", "tiny", "tiny_mldecoder", "tiny_vit"),
)
TIMM_PREFIX, HUB_PREFIX = "timm:", "hf:"
_LIBRARY_MODELS = f"{TIMM_PREFIX}NAME", f"{HUB_PREFIX}REPO_OR_FOLDER"
USUAL_TEXT_MODEL = "siglip_base"
RELEASED_START = "torch"
"""The `head_init` that also brings back the first release's rates, grids and keys."""
SINGLE_POSITIVE = ("random", "lpa-1", "lpa-2", "lpa-3")

TRAINING = (
    Setting("backbone", str, "network", choices=_BACKBONES, forms=_LIBRARY_MODELS),
    Setting("weights", str, "initial weights: a name such as a1_in1k, random, or a file"),
    Setting("head", str, "patch takes each class's best patch", choices=("linear", "patch")),
    Setting(
        "head_init",
        str,
        "prior: zero weights and the loss's best bias; text: from the class names; "
        "torch: random, with the first release's rates and grids",
        choices=("prior", "text", "random", RELEASED_START),
    ),
    Setting("resolution", int, "side of the square input, in pixels", at_least=16, at_most=2048),
    Setting("epochs", int, "epochs of a trial, warm-up included", at_least=1, at_most=10_000),
    Setting("lr", float, "Adam's learning rate", above=0),
    Setting("batch_size", int, "images a step", at_least=1),
    Setting("precision", str, "the backbone's arithmetic", choices=("auto", "bf16", "fp32")),
    Setting("subsample", float, "share of train and val images kept", above=0, at_most=1),
    Setting("cache_gb", float, "largest raw image cache; past it, JPEGs", at_least=0),
    Setting("weight_decay", float, "above 0, Adam becomes AdamW", at_least=0),
    Setting("schedule", str, "of the learning rate", choices=("constant", "one-cycle")),
    Setting("augmentation", str, "strong adds RandAugment and Cutout", choices=("flip", "strong")),
    Setting("ema", float, "decay of the averaged model", at_least=0, at_most=0.99999, word="auto"),
    Setting(
        "epoch_size",
        str,
        "all repeats the labelled images to the size of the train split",
        choices=("labelled", "all"),
    ),
)
READ_BY_ADAM = ("epochs", "lr", "batch_size", "weight_decay", "schedule", "ema", "epoch_size")
"""They mean nothing to a method whose head is fitted at once."""

SUPERVISION = (
    Setting(
        "labels", str, "what training sees", choices=("full", *SINGLE_POSITIVE, "ipa", "given")
    ),
    Setting("positives", int, "observed positives an image, under labels=random", at_least=1),
    Setting("fraction", float, "share of images labelled, under labels=ipa", above=0, at_most=1),
    Setting(
        "noise", float, "share of labels that are wrong", at_least=0, at_most=0.5, word="paper"
    ),
    Setting("bought", int, "train and val images that get any label", at_least=5),
    Setting("validation", str, "labels that select the winner", choices=("full", "single")),
)

CARDINALITY = (
    Setting("k_max", int, "most labels on an image (default: measured)", at_least=1, at_most=1e5),
    Setting("k_mean", float, "mean labels an image (default: measured)", above=0),
    Setting("count_sample", int, "know the label counts of this many images alone", at_least=1),
)

CLASS_NAMES = (
    Setting("class_texts", str, "a file of descriptions, read in place of the class names"),
    Setting(
        "teacher",
        str,
        "the image-text model that gives vlpl and gpr their pseudo-labels",
        choices=(USUAL_TEXT_MODEL,),
        forms=_LIBRARY_MODELS[1:],
    ),
    Setting(
        "tiles", int, "gpr's teacher also scores this many crops a side", at_least=1, at_most=8
    ),
)

SHARED = {each.name: each for each in (*TRAINING, *SUPERVISION, *CARDINALITY, *CLASS_NAMES)}
"""What every method accepts."""
ADDED_LATER = frozenset({"head", "head_init", *(each.name for each in CLASS_NAMES)})
"""The settings that the first release did not have."""

WARMUP_EPOCHS = Setting(
    "warmup_epochs",
    int,
    "e_w (default: the warm-up's best epoch; set under APL and PL)",
    at_least=1,
)

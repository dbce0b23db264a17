"""The settings that `--set` and `--grid` accept, and how their values are parsed and printed."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from search_spaces.errors import UserError, unknown_choice

Value = int | float | str
"""The value of a setting. A bool counts as an int."""
_TRUTH_VALUES = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


@dataclass(frozen=True)
class Setting:
    """A named hyperparameter or option, with its type and the values that it allows.

    `above` is an exclusive lower limit. `at_least` and `at_most` are inclusive limits.
    """

    name: str
    kind: type[int] | type[float] | type[bool] | type[str]
    help: str = ""
    """The description that `tuner list` shows."""
    choices: tuple[str, ...] = ()
    """The words that a setting of kind `str` allows."""
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    default: Value | None = None
    """The value of a method's parameter if no grid searches it."""
    word: str | None = None
    """A word, such as `auto`, that is accepted as well as numbers. A loss receives it as 0."""
    forms: tuple[str, ...] = ()
    """Patterns accepted as well as `choices`. `timm:NAME` allows any text after `timm:`."""

    def parse(self, given: object) -> Value:
        """Convert a value to the setting's type, or raise a UserError if it is not allowed.

        `2`, `2.0` and `2e0` all give the same value, and therefore the same segment key.
        """
        text = str(given).strip()
        prefix, _, rest = text.partition(":")
        has_form = rest and any(form.startswith(f"{prefix}:") for form in self.forms)
        if self.choices and text not in self.choices and not has_form:
            raise unknown_choice(f"{self.name} value", text, (*self.choices, *self.forms))
        value: Value | None
        if self.kind is bool:
            value = _TRUTH_VALUES.get(text.lower())
        else:
            value = text if self.kind is str or text == self.word else self._number(text)
        if value is None or value == "":
            raise UserError(f"{self.name} must be {self.accepts}, not {text!r}.")
        return value

    def parse_grid(self, given: Iterable[object]) -> tuple[Value, ...]:
        """Parse each value of a grid, and drop the duplicates."""
        grid = tuple(dict.fromkeys(map(self.parse, given)))
        if not grid:
            raise UserError(f"the grid of {self.name} needs at least one value.")
        return grid

    @property
    def options(self) -> tuple[Value, ...]:
        """All the values of a bool or of a choice. It is empty for a number."""
        if self.kind is bool:
            return False, True
        return tuple(self.choices) if self.kind is str else ()

    @property
    def accepts(self) -> str:
        """A description of the allowed values, such as "a number, above 0"."""
        if self.kind is bool:
            return "true or false"
        if self.kind is str:
            return ", ".join((*self.choices, *self.forms)) or "a name or a path"
        limits = {"above": self.above, "at least": self.at_least, "at most": self.at_most}
        bounds = [f"{word} {limit:g}" for word, limit in limits.items() if limit is not None]
        noun = "a whole number" if self.kind is int else "a number"
        numbers = f"{noun}, {' and '.join(bounds)}" if bounds else noun
        return f"{numbers}, or {self.word}" if self.word else numbers

    def _number(self, text: str) -> int | float | None:
        """Return the number in `text`, or None if it is not a number that the setting allows."""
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


def value_sort_key(value: Value) -> tuple[bool, Value]:
    """Return a sort key that puts numbers before words."""
    return isinstance(value, str), value


def format_value(value: Value) -> str:
    """Format a value for display. A float gets at most 12 significant digits."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def assignments(values: Mapping[str, Value]) -> str:
    """Format values as `lr=0.001 epochs=10`, or as `defaults` if there are none."""
    return " ".join(f"{key}={format_value(value)}" for key, value in values.items()) or "defaults"


_BACKBONES = (
    "resnet50", "resnet18", "resnet50_mldecoder", "vit", "vit_clip", "dinov2_small",
    "dinov2_base", "siglip_base", "tiny", "tiny_mldecoder", "tiny_vit",
)  # fmt: skip
"""The names in `trainables.models.backbones.BACKBONES`, which this package cannot import."""
TIMM_PREFIX = "timm:"
HUB_PREFIX = "hf:"
_TIMM_MODEL = f"{TIMM_PREFIX}NAME"
_HUB_MODEL = f"{HUB_PREFIX}REPO_OR_FOLDER"
DEFAULT_TEXT_MODEL = "siglip_base"
"""The default image–text model."""
FIRST_RELEASE_HEAD_INIT = "torch"
"""The `head_init` that also selects the first release's learning rates, grids and segment keys."""
SINGLE_POSITIVE = ("random", "lpa-1", "lpa-2", "lpa-3")
"""The values of `labels` that simulate one observed positive label for each image."""
EACH_SEED = "each"
"""The `label_seed` that gives each training seed its own draw of the labels."""
LARGEST_SEED = 10**9

TRAINING = (
    Setting(
        "backbone",
        str,
        "the network that computes image features",
        choices=_BACKBONES,
        forms=(_TIMM_MODEL, _HUB_MODEL),
    ),
    Setting(
        "weights",
        str,
        "the backbone's initial weights: the name of pretrained ones such as a1_in1k, the path of "
        "a file, or random",
    ),
    Setting(
        "head",
        str,
        "the classifier on top of the backbone: linear scores the whole image, and patch scores "
        "each region and keeps each class's best",
        choices=("linear", "patch"),
    ),
    Setting(
        "head_init",
        str,
        "the head's initial weights: prior is zero weights with the bias that minimises the loss; "
        "text is prior plus the embeddings of the class names; random is PyTorch's usual random "
        "weights, which a network trained from scratch needs; torch is random, with the learning "
        "rates and grids of tuner's first release",
        choices=("prior", "text", "random", FIRST_RELEASE_HEAD_INIT),
    ),
    Setting(
        "resolution",
        int,
        "side in pixels of the square that images are resized to",
        at_least=16,
        at_most=2048,
    ),
    Setting(
        "epochs",
        int,
        "epochs that each trial trains for, including the warm-up if the method has one",
        at_least=1,
        at_most=10_000,
    ),
    Setting("lr", float, "learning rate of the optimiser, Adam", above=0),
    Setting("batch_size", int, "images per training step", at_least=1),
    Setting(
        "precision",
        str,
        "the backbone's floating-point type; auto is bf16 if the hardware has it, fp16 on an "
        "older GPU such as a T4, and otherwise fp32",
        choices=("auto", "bf16", "fp16", "fp32"),
    ),
    Setting(
        "subsample",
        float,
        "share of the train and validation images to use, for a quicker run",
        above=0,
        at_most=1,
    ),
    Setting(
        "cache_gb",
        float,
        "size limit in GB of the cache of decoded images; a larger dataset is cached as resized "
        "JPEGs instead",
        at_least=0,
    ),
    Setting(
        "weight_decay",
        float,
        "strength of the weight decay; if it is above 0, the optimiser is AdamW in place of Adam",
        at_least=0,
    ),
    Setting(
        "schedule",
        str,
        "how the learning rate changes: constant keeps it, and one-cycle raises it to lr and then "
        "lowers it",
        choices=("constant", "one-cycle"),
    ),
    Setting(
        "augmentation",
        str,
        "random changes to the train images: flip mirrors them, and strong adds RandAugment and "
        "Cutout",
        choices=("flip", "strong"),
    ),
    Setting(
        "ema",
        float,
        "decay of an exponential moving average of the weights, which is then the model that is "
        "scored and exported; 0 turns it off, and auto averages over about 0.65 epochs",
        at_least=0,
        at_most=0.99999,
        word="auto",
    ),
    Setting(
        "epoch_size",
        str,
        "the images in one epoch: labelled is each labelled image once, and all repeats them "
        "until there are as many as in the whole train split",
        choices=("labelled", "all"),
    ),
)
EPOCH_TRAINING_SETTINGS = (
    "epochs",
    "lr",
    "batch_size",
    "weight_decay",
    "schedule",
    "ema",
    "epoch_size",
)
"""The settings that have no effect on a method that is not trained in epochs, like `logistic`."""

SUPERVISION = (
    Setting(
        "labels",
        str,
        "the train labels that the model sees: full is all of them; given is those of a partly "
        "labelled dataset; random keeps one random positive for each image; lpa-1, lpa-2 and "
        "lpa-3 keep the one that a person would choose in that labelling mode; ipa keeps all "
        "labels of some images",
        choices=("full", *SINGLE_POSITIVE, "ipa", "given"),
    ),
    Setting(
        "positives",
        int,
        "positive labels that each train image keeps, with labels=random",
        at_least=1,
    ),
    Setting(
        "fraction",
        float,
        "share of the train images that keep their labels, with labels=ipa",
        above=0,
        at_most=1,
    ),
    Setting(
        "noise",
        float,
        "share of the train labels that are made wrong, to simulate mistakes; paper uses the "
        "rates of the annotation-cost paper",
        at_least=0,
        at_most=0.5,
        word="paper",
    ),
    Setting(
        "bought",
        int,
        "number of train and validation images that get labels, to simulate a labelling budget",
        at_least=5,
    ),
    Setting(
        "label_seed",
        int,
        "seed of the random choice of which labels are observed (default: 0); with the value "
        "each, every training seed gets a different choice",
        at_least=0,
        at_most=LARGEST_SEED,
        word=EACH_SEED,
    ),
    Setting(
        "validation",
        str,
        "the validation labels that choose the winner: full is all of them, and single is one "
        "positive for each image",
        choices=("full", "single"),
    ),
)

CARDINALITY = (
    Setting(
        "k_max",
        int,
        "largest number of true labels on an image, for the methods that use label counts "
        "(default: measured on the train split)",
        at_least=1,
        at_most=1e5,
    ),
    Setting(
        "k_mean",
        float,
        "mean number of true labels per image, for the methods that use label counts (default: "
        "measured on the train split)",
        above=0,
    ),
    Setting(
        "count_sample",
        int,
        "estimate the statistics of the label counts from a random sample of this many train "
        "images",
        at_least=1,
    ),
)

CLASS_NAMES = (
    Setting(
        "class_texts",
        str,
        "a file of class descriptions, which an image-text model reads in place of the class names",
    ),
    Setting(
        "teacher",
        str,
        "the image-text model, such as CLIP, whose predictions the methods vlpl and gpr use as "
        "pseudo-labels",
        choices=(DEFAULT_TEXT_MODEL,),
        forms=(_HUB_MODEL,),
    ),
    Setting(
        "tiles",
        int,
        "with tiles=N, the teacher of the method gpr also scores each image as an N by N grid of "
        "crops",
        at_least=1,
        at_most=8,
    ),
)

SHARED = {
    setting.name: setting for setting in (*TRAINING, *SUPERVISION, *CARDINALITY, *CLASS_NAMES)
}
"""The settings that every method accepts, by name."""
ADDED_LATER = frozenset(
    {"head", "head_init", "label_seed", *(setting.name for setting in CLASS_NAMES)}
)
"""The settings that the first release did not have."""

WARMUP_EPOCHS = Setting(
    "warmup_epochs",
    int,
    "epochs of the warm-up, which trains with a simpler loss before the method's own (default: the "
    "warm-up's best epoch on validation, or a fixed number for the pseudo-labelling methods, such "
    "as em_apl and lpa_pl)",
    at_least=1,
)

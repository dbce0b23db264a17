"""Refuses settings that do not work together, and methods that the data cannot support."""

from collections.abc import Mapping

from search_spaces.errors import UnsuitableMethodError, UserError
from search_spaces.presets import Preset
from search_spaces.settings import CLASS_NAMES, Value
from search_spaces.stages import Grids
from trainables.data.dataset import NO_COUNT
from trainables.methods.interface import CARDINALITY_KNOWLEDGE, COSINES, Method
from trainables.models.backbones import Backbone, PluginBackbone
from tuner._backbones.catalogue import BackboneCatalogue
from tuner._planning.specs import TrialSpec

IMAGE_SETTINGS = (
    "backbone",
    "weights",
    "resolution",
    "precision",
    "cache_gb",
    "augmentation",
    "head",
    *(setting.name for setting in CLASS_NAMES),
)
_NAMES_NEED_IMAGES = "compares images with class names, and this dataset is a feature table."


def unread_settings(method: Method, values: Mapping[str, Value], is_table: bool) -> set[str]:
    """Return the image and class-name settings that have no effect on this trial."""
    unread = set(IMAGE_SETTINGS) if is_table else set()
    if not method.reads_tiles:
        unread.add("tiles")
    if COSINES not in method.knows:
        unread.add("teacher")
        if values["head_init"] != "text":
            unread.add("class_texts")
    return unread


def check_dataset_kind(method: Method, preset: Preset, given: set[str], is_table: bool) -> None:
    """Refuse what needs images when only features exist. `given` are the --set and --grid keys."""
    reason = method.why_it_needs_images
    given = given - {parameter.name for parameter in method.parameters}
    if is_table and (COSINES in method.knows or method.settings.get("head_init") == "text"):
        raise UnsuitableMethodError(f"{method.name} {_NAMES_NEED_IMAGES}")
    if not (method.has_epochs or preset.frozen):
        raise UnsuitableMethodError(
            f"{method.name} fits a head on frozen features. Use --preset probe."
        )
    if is_table and reason:
        raise UnsuitableMethodError(f"{method.name} cannot run on a feature table: {reason}.")
    if is_table and (method.parts.backbone or method.settings.get("head") == "patch"):
        needed = "runs a backbone on images" if method.parts.backbone else "reads image regions"
        raise UnsuitableMethodError(f"{method.name} {needed}, and this dataset is a feature table.")
    if is_table and not preset.frozen:
        raise UserError(
            f"{preset.name} fine-tunes on images, and this dataset is a feature table. "
            "Leave out --preset."
        )
    image_settings = given.intersection(IMAGE_SETTINGS) - {"precision"}
    if is_table and image_settings:
        raise UserError(
            f"{min(image_settings)} is about images, and this dataset is a feature table. "
            "Leave it out."
        )
    if preset.frozen and reason:
        raise UnsuitableMethodError(
            f"{method.name} cannot run under {preset.name}, which keeps only frozen features: "
            f"{reason}. Use --preset small."
        )


def check_parts(method: Method, given: Grids) -> None:
    """Refuse the values of --set and --grid that choose a part which the method brings itself."""
    parameters = {parameter.name for parameter in method.parameters}
    for kind, part in method.parts:
        for value in given.get(kind, ()):
            if kind not in parameters and value != method.settings[kind]:
                raise UnsuitableMethodError(
                    f"{method.name} has its own {kind}, {part.name}. Leave out {kind}={value}."
                )
    head_inits = given.get("head_init", [method.settings.get("head_init")])
    if "text" in head_inits and (method.parts.head or method.parts.backbone):
        raise UnsuitableMethodError(
            "head_init=text needs the built-in head on an image-text model, and "
            f"{method.name} brings its own {'head' if method.parts.head else 'backbone'}."
        )


def check_combination(
    method: Method,
    preset: Preset,
    values: Mapping[str, Value],
    partial: bool,
    backbones: BackboneCatalogue,
) -> None:
    """Refuse a trial whose settings contradict each other, its method or its preset."""
    epochs = int(values["epochs"])
    warmup_epochs = max(1, int(values.get("warmup_epochs", 1)))
    if method.warmup and warmup_epochs >= epochs:
        remedy = "Raise epochs, or lower warmup_epochs" if warmup_epochs > 1 else "Raise epochs"
        raise UserError(
            f"{method.name} needs an epoch after its warm-up of {warmup_epochs}, but "
            f"epochs={epochs}. {remedy}."
        )
    _check_labels(method, values, partial)
    if "backbone" in values:
        backbone = backbones.of_method(method, values, int(values["resolution"]))
        _check_backbone(method, preset, values, backbone)
    elif values["head_init"] == "text":
        raise UnsuitableMethodError(f"head_init=text {_NAMES_NEED_IMAGES}")


def _check_labels(method: Method, values: Mapping[str, Value], partial: bool) -> None:
    labels = values["labels"]
    needs_all = method.labels == "full"
    simulates_labelling = labels not in ("given", "random")
    if partial and (needs_all or simulates_labelling or values.get("noise")):
        setting = f"labels={labels}" if simulates_labelling else "noise"
        raise UnsuitableMethodError(
            f"{method.name if needs_all else setting} needs all labels, and this dataset's are "
            "partial. Use the method `an`, which takes unknown labels as absent. If they really "
            "are absent, add the data again with --full."
        )
    if needs_all and labels not in ("full", "given"):
        other = "ipa_asl" if labels == "ipa" else "an"
        raise UnsuitableMethodError(
            f"{method.name} trains on all labels. For labels={labels}, use `{other}`."
        )


def _check_backbone(
    method: Method, preset: Preset, values: Mapping[str, Value], backbone: Backbone
) -> None:
    name = str(values["backbone"])
    if backbone.decoder and method.parts.head:
        raise UnsuitableMethodError(
            f"{name} and {method.name} each have a head of their own. Use another backbone."
        )
    has_one_token = backbone.grid_side(int(values["resolution"])) == 1
    if isinstance(backbone, PluginBackbone) and has_one_token and values["head"] == "patch":
        raise UnsuitableMethodError(
            f"{name} gives one vector for each image, and the head reads regions. Return a "
            "feature map from the backbone, or use another head."
        )
    if backbone.decoder and values["head"] == "patch":
        raise UnsuitableMethodError(
            f"{name} has a head of its own that reads the patches. Leave out head=patch."
        )
    if int(values["resolution"]) < backbone.min_resolution:
        raise UserError(
            f"{name} needs a resolution of at least {backbone.min_resolution}, not "
            f"{values['resolution']}. Add --set resolution=64, or more."
        )
    if preset.frozen and (backbone.decoder or values.get("augmentation") == "strong"):
        subject = name if backbone.decoder else "augmentation=strong"
        raise UnsuitableMethodError(
            f"{subject} cannot run under {preset.name}, which keeps only frozen features. "
            "Use --preset small."
        )
    boosts = any(loss.boost_parameter for loss in method.losses)
    if boosts and not (backbone.pools_a_map or values["head"] == "patch"):
        raise UnsuitableMethodError(
            f"{method.name} boosts a map of class scores before pooling, and {name} pools no "
            "such map. Use another backbone, or head=patch."
        )


def check_spec(method: Method, spec: TrialSpec) -> None:
    """Refuse a method that needs labels or label counts which the data does not have."""
    if method.labels == "ipa" and not spec.data.supervision.train.all(axis=1).any():
        raise UnsuitableMethodError(
            f"{method.name} needs fully labelled train images, and there are none here. "
            "For one label on each image, use the method `lpa_an` or `lpa_pl`."
        )
    missing = method.knows.intersection(CARDINALITY_KNOWLEDGE) - spec.knowledge.keys()
    counts = spec.data.supervision.counts
    if "counts" in missing:
        known = spec.assumed.get("count_sample", (counts != NO_COUNT).sum())
        raise UnsuitableMethodError(
            f"{method.name} needs each train image's label count, and {known} of {len(counts)} "
            "are known. The method `cs_cd` estimates them. Or add the data again with a count "
            "column."
        )
    if missing:
        names = ["k_mean"] if missing == {"k_mean"} else ["k_mean", "k_max"]
        flags = " ".join(f"--set {name}=…" for name in names if name not in spec.assumed)
        raise UnsuitableMethodError(
            f"{method.name} needs to know how many labels an image really has, which partial "
            f"labels do not tell. Guess with {flags} (k_mean is the mean and k_max the most), or "
            "count them in some images: `tuner data add --counts FILE`, or `tuner annotate "
            "--mode count`. The method `em` needs no counts."
        )

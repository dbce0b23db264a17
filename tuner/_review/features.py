"""Chooses the frozen backbone of a review, and gets its features from the workspace's cache."""

from collections.abc import Mapping
from dataclasses import replace

from search_spaces import auto
from search_spaces.errors import UserError, nearest_hint
from search_spaces.presets import PRESETS
from trainables.data.dataset import Dataset
from trainables.data.splits import image_hashes
from trainables.io.fingerprints import FileDigests
from trainables.methods.parts import PLUGIN_PREFIX
from trainables.models.backbones import BACKBONES, RANDOM
from trainables.models.feature_cache import cached_images
from tuner._planning.resolver import SpecResolver
from tuner._planning.search import resolve_search
from tuner._planning.specs import TrialSpec
from tuner._requests import Request
from tuner._sweeps.builder import SweepBuilder
from tuner._workspace.winners import Winner, all_winners, best_on_validation

PRESET = "probe"
METHOD = "logistic"
"""A method that needs only frozen features. Its trial names the caches, and is never trained."""
_BACKBONE_SETTINGS = ("backbone", "weights", "resolution", "precision")
_SIMULATION_SETTINGS = ("labels", "positives", "fraction", "noise", "label_seed")
_SETTINGS = (*_BACKBONE_SETTINGS, *_SIMULATION_SETTINGS, "subsample")


def check_settings(settings: Mapping[str, object]) -> None:
    """Refuse a `--set` that a review does not read."""
    for key in settings:
        if key not in _SETTINGS:
            raise UserError(
                f"review does not take the setting {key}.{nearest_hint(key, _SETTINGS)} "
                f"It takes: {', '.join(_SETTINGS)}."
            )
    # A review hides no label unless it is told to, whereas a sweep does so by default.
    labels = settings.get("labels", "given")
    for key, needed in (("positives", "random"), ("fraction", "ipa")):
        if key in settings and labels != needed:
            raise UserError(f"{key} is read only under labels={needed}. Add --set labels={needed}.")
    if "label_seed" in settings and settings.keys().isdisjoint({"labels", "noise"}):
        raise UserError("label_seed has no labels to draw. Add --set labels=random, or noise.")


def is_simulation(settings: Mapping[str, object]) -> bool:
    """Say whether the settings hide labels or make them wrong, as in a sweep on full labels."""
    return any(key in settings for key in _SIMULATION_SETTINGS)


def choose_features(
    builder: SweepBuilder, request: Request, dataset: Dataset
) -> tuple[TrialSpec, str | None]:
    """Return the trial whose features and labels to use, and its backbone's name.

    Unless `--set` names one, the backbone is that of the dataset's best winner, or else one whose
    features are cached, or else the preset's.
    """
    context = builder.context
    digests = FileDigests(context.workspace.cache)
    precision = context.pool.resources.auto_precision
    resolver = SpecResolver(dataset, digests, builder.backbones, True, precision)

    def resolve(defaults: Mapping[str, object]) -> tuple[TrialSpec, str | None]:
        merged = replace(request, settings={"labels": "given", **defaults, **request.settings})
        search = resolve_search(merged, dataset, builder.backbones)
        settings = search.settings(search.method, {})
        name = None if search.is_table else str(settings["backbone"])
        return resolver.resolve(search.method, settings, seed=0), name

    if dataset.test.features is not None or "backbone" in request.settings:
        return resolve({})
    winners = [
        winner
        for winner in all_winners(context.workspace)
        if winner.request["dataset"] == request.dataset and _backbone_of(winner)
    ]
    if winners:
        return resolve(_backbone_of(best_on_validation(winners)))
    if "weights" in request.settings:
        return resolve({})

    def cached_count(choice: tuple[TrialSpec, str | None]) -> int:
        spec, _ = choice
        assert spec.extraction
        cached = cached_images(context.workspace.cache, spec.extraction)
        return len(cached.intersection(image_hashes(spec.data.splits["train"], digests)))

    names = PRESETS[PRESET].settings["backbone"], *auto.BACKBONES
    return max((resolve({"backbone": name}) for name in names), key=cached_count)


def _backbone_of(winner: Winner) -> dict[str, object]:
    """Return the settings of the winner's frozen backbone, or none if it has no useful one.

    Fine-tuned weights have seen the labels, so such a winner gives its pretrained ones.
    """
    _, model = max(winner.parts, key=lambda part: part[0])
    name = model.settings.get("backbone")
    if name is None or name.startswith(PLUGIN_PREFIX):  # A review loads no plug-in.
        return {}
    settings = {"backbone": name, "weights": model.weights}
    if PRESETS[model.preset].frozen:
        return settings | {key: model.recipe[key] for key in ("resolution", "precision")}
    has_decoder = name in BACKBONES and BACKBONES[name].decoder
    return {} if has_decoder or model.weights == RANDOM else settings

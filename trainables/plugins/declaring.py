"""Implements `tuner.plugin.method`: checks a user's declaration, and builds a `Method`."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from search_spaces.errors import UserError, unknown_choice
from search_spaces.settings import (
    ADDED_LATER,
    EPOCH_TRAINING_SETTINGS,
    SHARED,
    WARMUP_EPOCHS,
    Setting,
    Value,
)
from search_spaces.stages import Scope, SearchSpace, Stage
from trainables.methods.catalogue import METHODS, RESERVED_NAMES
from trainables.methods.interface import CARDINALITY_KNOWLEDGE, SCHEDULE_KNOWLEDGE, Loss, Method
from trainables.methods.parts import PLUGIN_PREFIX, Part, Parts
from trainables.models.backbones import RANDOM

GivenGrids = Sequence[Mapping[str, Iterable[object]]]

# Names go into file names, commands and MLflow's keys.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
# Settings added after the first release are not reserved, so that they break no older plug-in.
_RESERVED_PARAMETER_NAMES = {
    *(SHARED.keys() - ADDED_LATER),
    WARMUP_EPOCHS.name,
    *("seed", "source", "dataset", "method", "preset", "stage"),
}
_SEARCHABLE = {name: SHARED[name] for name in EPOCH_TRAINING_SETTINGS if name != "epochs"}
"""The shared settings that `stages` may search."""
_ARGUMENTS = {"head": ("features", "classes"), "optimizer": ("groups",)}
"""The positional arguments with which a part is built."""
_OFFERED = {"backbone": "resolution", "augmentation": "resolution", "optimizer": "lr"}
"""The shared setting that a part is given if its signature names it."""


@functools.cache
def built_in_loss(name: str) -> type[Loss]:
    """Return a built-in method's loss, as a subclass that remembers which method that is."""
    if name not in METHODS:
        raise unknown_choice("built-in method", name, METHODS)
    loss = METHODS[name].loss
    return type(loss.__name__, (loss,), {"based_on": name, "__module__": loss.__module__})


def declare_method(
    name: str,
    loss: type[Loss],
    grids: GivenGrids,
    summary: str,
    warmup: str | None,
    builders: Mapping[str, Callable[..., Any] | None],
    settings: Sequence[Setting],
) -> Method:
    """Return the method, or raise `UserError` for the first mistake in its declaration."""
    _check_name("a method", name, taken=RESERVED_NAMES)
    if not (isinstance(loss, type) and issubclass(loss, Loss)) or inspect.isabstract(loss):
        raise UserError(
            f"{loss!r} must be a subclass of tuner.plugin.Loss that defines compute, or "
            'a built-in loss such as tuner.plugin.built_in("an").'
        )
    origin = METHODS[loss.based_on] if loss.based_on else None
    method = origin or Method(name, summary, loss)
    if warmup is not None:
        first = _warmup_method(warmup)
        recipe = first.annotation_recipe
        method = replace(method, warmup=first, labels=first.labels, annotation_recipe=recipe)
    is_unchanged = origin and loss is built_in_loss(origin.name)
    if not is_unchanged:
        method = replace(method, loss=loss)
        _check_loss(method, origin)
    parts = _parts(builders, settings, method)
    method = replace(
        method,
        name=name,
        summary=summary or "a plug-in",
        parts=parts,
        warmup=replace(method.warmup, parts=parts) if method.warmup else None,
        settings={**method.settings, **_settings_fixed_by(parts)},
    )
    return replace(method, space=_search_space(method, origin, grids))


def _warmup_method(name: str) -> Method:
    """Return the built-in method of this name. It must have epochs, and no warm-up of its own."""
    choices = {key: each for key, each in METHODS.items() if each.has_epochs and not each.warmup}
    if name not in choices:
        raise unknown_choice("warm-up", name, choices)
    return choices[name]


def _check_name(kind: str, name: str, taken: Iterable[str]) -> None:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise UserError(
            f"{kind}'s name must be a letter followed by up to 63 letters, digits, _ or -, "
            f"not {name!r}."
        )
    if name in taken:
        raise UserError(f"tuner already uses the name {name!r}. Give {kind} another name.")


def _check_list(what: str, values: object, kind: type) -> None:
    if not (isinstance(values, tuple | list) and all(isinstance(each, kind) for each in values)):
        raise UserError(f"{what} must be a list of {kind.__name__}.")


def _check_setting(setting: Setting, taken: Iterable[str]) -> None:
    _check_name("a parameter", setting.name, taken)
    _check_list(f"the choices of {setting.name}", setting.choices, str)
    if setting.kind not in (int, float) and not setting.options:
        raise UserError(f"{setting.name} must be an int, a float, a bool, or a str with `choices`.")
    if setting.default is not None:
        setting.parse(setting.default)


def _check_loss(method: Method, origin: Method | None) -> None:
    loss = method.loss
    _check_list(f"{loss.__name__}.parameters", loss.parameters, Setting)
    _check_list(f"{loss.__name__}.knows", loss.knows, str)
    for setting in loss.parameters:
        _check_setting(setting, _RESERVED_PARAMETER_NAMES)
    knowable = [*CARDINALITY_KNOWLEDGE, *SCHEDULE_KNOWLEDGE]
    if not method.warmup:
        knowable.remove(WARMUP_EPOCHS.name)
    for name in loss.knows:
        if name not in knowable and not (origin and name in origin.loss.knows):
            raise unknown_choice(f"entry in {loss.__name__}.knows,", name, knowable)
    if loss.reads_features and not method.has_epochs:
        raise UserError(f"{loss.__name__} is not trained in epochs, so it cannot read features.")


def _parts(
    builders: Mapping[str, Callable[..., Any] | None], settings: Sequence[Setting], method: Method
) -> Parts:
    """Give each part the settings that its signature names."""
    _check_list("`settings`", settings, Setting)
    of_losses = {each.name for each in method.parameters if each not in settings}
    for setting in settings:
        _check_setting(setting, {*_RESERVED_PARAMETER_NAMES, *SHARED, *of_losses})
    given = {kind: build for kind, build in builders.items() if build is not None}
    parts = Parts(**{kind: _part(kind, build, settings) for kind, build in given.items()})
    for setting in settings:
        if setting not in parts.settings:
            raise UserError(
                f"no head, backbone, augmentation or optimizer has an argument {setting.name}. "
                "Add one, or move the setting to the `parameters` of the loss."
            )
    if not method.has_epochs and parts.identity:
        raise UserError(
            f"{method.loss.name} is not trained in epochs, so it can only be given a backbone."
        )
    if parts.head and any(loss.boost_parameter for loss in method.losses):
        raise UserError("a loss that boosts the map of class scores needs the built-in head.")
    return parts


def _part(kind: str, build: Callable[..., Any], settings: Sequence[Setting]) -> Part:
    positional = _ARGUMENTS.get(kind, ())
    is_function = inspect.isroutine(build) or isinstance(build, functools.partial)
    if not (inspect.isclass(build) or is_function):
        raise UserError(
            f"`{kind}` must be a class or a function that builds one for each trial, not an "
            f"object of the class {type(build).__name__}."
        )
    signature = inspect.signature(build)
    part = Part(build, tuple(each for each in settings if each.name in signature.parameters))
    offered = part.keywords(**{_OFFERED[kind]: 0}) if kind in _OFFERED else {}
    keywords = [*offered, *(each.name for each in part.settings)]
    try:
        signature.bind(*positional, **dict.fromkeys(keywords))
    except TypeError as error:
        arguments = ", ".join([*positional, *(f"{name}=…" for name in keywords)])
        raise UserError(
            f"the {kind} is built as {part.name}({arguments}), which fails: {error}. Any other "
            "argument needs a default, or a Setting of its name in `settings`."
        ) from None
    return part


def _settings_fixed_by(parts: Parts) -> dict[str, Value]:
    fixed: dict[str, Value] = {}
    if parts.head:
        fixed["head"] = "patch" if getattr(parts.head.build, "reads_tokens", False) else "linear"
    if parts.backbone:
        fixed |= {"backbone": PLUGIN_PREFIX + parts.backbone.name, "weights": RANDOM}
    if parts.augmentation:
        fixed["augmentation"] = "flip"
    return fixed


def _search_space(
    method: Method, origin: Method | None, grids: GivenGrids
) -> Callable[[Scope], SearchSpace]:
    """Join the stages of the built-in methods that it builds on with those of its own."""
    warmup = method.warmup
    keeps_warmup = origin and origin.warmup and warmup and origin.warmup.name == warmup.name
    own = _stages(method, origin, grids)
    names = {*SHARED, *(each.name for each in method.parameters)}
    inheritable = names - {name for stage in own for name in stage.grids}

    def space(scope: Scope) -> SearchSpace:
        of_origin = origin.space(scope) if origin else SearchSpace()
        inherited = [stage for stage in of_origin.stages if keeps_warmup or not stage.warmup]
        if warmup and not keeps_warmup:
            inherited[:0] = [replace(each, warmup=True) for each in warmup.space(scope).stages]
        stages, unsearched = [], set(inheritable)
        for stage in inherited:
            kept = {name: grid for name, grid in stage.grids.items() if name in unsearched}
            unsearched -= kept.keys()
            stages.append(replace(stage, grids=kept))
        return SearchSpace((*stages, *own), warmup_epochs=of_origin.warmup_epochs)

    return space


def _stages(method: Method, origin: Method | None, grids: GivenGrids) -> list[Stage]:
    """Make a stage of each grid. One that the warm-up reads in full trains only the warm-up."""
    if isinstance(grids, Mapping):
        raise UserError("`stages` must be a list, with a dict of grids for each stage.")
    of_warmup = {each.name for each in method.warmup.parameters} if method.warmup else set()
    parameters = {each.name: each for each in method.parameters if each is not WARMUP_EPOCHS}
    unsearched = parameters | _SEARCHABLE
    stages = []
    for grid in grids:
        if unknown := [name for name in grid if name not in unsearched]:
            raise unknown_choice("or repeated parameter", unknown[0], unsearched)
        is_warmup = bool(method.warmup) and grid.keys() <= {*of_warmup, *_SEARCHABLE}
        parsed = {name: unsearched.pop(name).parse_grid(grid[name]) for name in grid}
        stages.append(Stage(parsed, is_warmup))
    built_in_losses = [each.loss for each in (origin, method.warmup) if each]
    inherited = {each.name for loss in built_in_losses for each in loss.parameters}
    for name, setting in parameters.items():
        if name in unsearched and name not in inherited and setting.default is None:
            raise UserError(f"{name} needs a grid in `stages`, or a default.")
    return stages

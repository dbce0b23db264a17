"""Checks a request's settings and grids, and resolves them into its search."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from search_spaces.coarse_to_fine import coarse_to_fine
from search_spaces.errors import UnsuitableMethodError, UserError, unknown_choice
from search_spaces.metrics import MAP, parse_metric
from search_spaces.presets import FEW_IMAGES, PRESETS, Preset, default_preset, follows_first_release
from search_spaces.settings import LARGEST_SEED, SHARED, Setting, Value
from search_spaces.stages import Grids, Scope, Stage, value_before_tuning
from trainables.data.dataset import Dataset
from trainables.data.splits import train_and_val_rows
from trainables.methods.catalogue import METHODS, RESERVED_NAMES
from trainables.methods.interface import Method
from trainables.plugins.discovery import all_methods
from tuner._backbones.catalogue import BackboneCatalogue
from tuner._backbones.weights import default_weights
from tuner._planning.grids import check_each_combination, check_size, configuration_count
from tuner._planning.requirements import (
    check_combination,
    check_dataset_kind,
    check_parts,
    unread_settings,
)
from tuner._planning.selection import PRUNE, RACE, Rung
from tuner._planning.stage_layout import lay_out_stages, parameter_names
from tuner._requests import Request

SEARCHES = ("staged", "fast", "optuna", "published")
_MAX_TRIALS = 2000
_MODEL_SETTINGS = ("backbone", "head", "head_init")
_MIN_EPOCHS_AFTER_WARMUP = 3
"""With fewer, the later stages would rank their candidates on little more than noise."""


@dataclass(frozen=True)
class Search:
    """A checked request: the method, the stages, and the values of everything not searched."""

    dataset: str
    method: Method
    preset: Preset
    base_values: Mapping[str, Value]
    """The user's settings, and the value that each searched setting has until its stage."""
    stages: tuple[Stage, ...]
    seeds: int
    backbones: BackboneCatalogue
    default_warmup: int | None = None
    """The method's own number of warm-up epochs, if it has one."""
    partial: bool = False
    """Whether the train labels are the user's own partial labels."""
    table_width: int = 0
    """The number of columns, if the dataset is a feature table."""
    prune: bool = False
    joint_trials: int | None = None
    """How many proposals Optuna makes, if it searches. Those that repeat one are no trials."""
    train_images: int = 0
    """The size of the whole train split, before `subsample`. It sets the default learning rate."""
    metric: str = MAP
    """The validation metric that selects epochs and trials."""
    first_seed: int = 0
    """The seed on which the stages are searched. Only `train --seed` changes it."""
    fast: bool = False
    """Whether large stages go from coarse to fine, and trials race, as under `--search fast`."""

    def rungs(self, forked: bool) -> tuple[Rung, ...]:
        """Return where a stage is pruned. `forked` says that its trials go on from a warm-up."""
        # Near the initial weights, the eventual winner is often behind, so a race would lose it.
        if self.fast and forked:
            return RACE
        return PRUNE if self.prune or self.fast else ()

    @property
    def seed_numbers(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)

    @property
    def is_table(self) -> bool:
        return self.table_width > 0

    @property
    def is_released_recipe(self) -> bool:
        """Whether the defaults are those of the first release."""
        return follows_first_release(self.preset, self.base_values)

    @property
    def forks_at_best_epoch(self) -> bool:
        """Whether the warm-up's length is set to the best epoch of its winning trial."""
        return not self.default_warmup and "warmup_epochs" not in self.base_values

    @property
    def grids(self) -> dict[str, tuple[Value, ...]]:
        """The grids of all stages together."""
        return {name: grid for stage in self.stages for name, grid in stage.grids.items()}

    @property
    def searched(self) -> list[str]:
        return list(self.grids)

    @property
    def chosen_names(self) -> list[str]:
        """The names of the method's parameters, followed by any other searched settings."""
        parameters = (parameter.name for parameter in self.method.parameters)
        return list(dict.fromkeys([*parameters, *self.searched]))

    def chosen_values(self, winner_settings: Mapping[str, Value]) -> dict[str, Value]:
        """Return the winner's parameters, and the searched settings that it reads."""
        names = (name for name in self.chosen_names if name in winner_settings)
        return {name: winner_settings[name] for name in names}

    def settings(self, method: Method, chosen: Mapping[str, Value]) -> dict[str, Value]:
        """Return every setting of a trial. `method` is this search's method, or its warm-up."""
        given = {**self.method.settings, **self.base_values, **chosen}
        preset = self.preset.recipe_for(given.get("head_init"))
        values = preset.defaults(self.dataset, self.method.annotation_recipe)
        values["epochs"] = int(values["epochs"]) * method.length
        values["labels"] = "given" if self.partial else self.method.labels
        for parameter in method.parameters:
            if parameter.default is not None:
                values[parameter.name] = parameter.parse(parameter.default)
        values |= self._model_defaults(preset, values | given) | given
        if self.default_warmup:
            longest = self.longest_warmup(int(values["epochs"]))
            values.setdefault("warmup_epochs", min(self.default_warmup, longest))
        values.setdefault("weights", default_weights(str(values["backbone"]), preset.pretrained))
        unread = parameter_names(self.method) | unread_settings(method, values, self.is_table)
        unread -= parameter_names(method)
        return {key: value for key, value in values.items() if key not in unread}

    def preset_settings(self) -> dict[str, Value]:
        """Return the settings that the preset gives, to show which of them the user has changed.

        Defaults that depend on the backbone or the head follow the ones that the user chose.
        """
        names = (*_MODEL_SETTINGS, *(setting.name for setting in self.method.parts.settings))
        model = {key: self.base_values[key] for key in names if key in self.base_values}
        settings = replace(self, base_values={}).settings(self.method, model)
        defaults = self.preset.defaults(self.dataset)
        return settings | {
            "backbone": defaults["backbone"],
            "head": defaults["head"],
            "head_init": self.method.settings.get("head_init", defaults["head_init"]),
        }

    def longest_warmup(self, epochs: int) -> int:
        """Return the limit on the warm-up's length when the user has not set one."""
        after_warmup = 1 if self.is_released_recipe else _MIN_EPOCHS_AFTER_WARMUP
        return max(1, epochs - after_warmup)

    def _model_defaults(self, preset: Preset, values: Mapping[str, Value]) -> dict[str, Value]:
        """Return the defaults that depend on the backbone, the head or the train split's size."""
        name = str(values["backbone"])
        head = str(values["head"])
        defaults = dict(preset.by_backbone.get(name, {}))
        width = self.table_width
        if not self.is_table:
            backbone = self.backbones.of_method(self.method, values)
            width = backbone.width(head)
            if backbone.resolution:
                defaults["resolution"] = backbone.resolution
        if preset.rate:
            defaults["lr"] = preset.rate(width, self.train_images, head)
        if self.train_images < FEW_IMAGES:
            defaults |= preset.for_few_images
        return defaults


def resolve_search(
    request: Request, own_dataset: Dataset | None, backbones: BackboneCatalogue
) -> Search:
    """Check the request and return its search. `own_dataset` is None for a benchmark."""
    table_width, partial = _table_width_and_partial(own_dataset)
    method = find_method(request.method, request.plugins)
    needs_frozen = table_width > 0 or not method.has_epochs
    preset_name = request.preset or default_preset(request.dataset, needs_frozen)
    if preset_name not in PRESETS:
        raise unknown_choice("preset", preset_name, PRESETS)
    preset = PRESETS[preset_name]
    _check_search_flags(request)
    fixed, grids = _parse_settings(request, method)
    named = {*fixed, *grids}
    if fixed.get("head") == "linear":  # A feature table has a linear head, so this is allowed.
        named.remove("head")
    check_dataset_kind(method, preset, named, is_table=table_width > 0)
    check_parts(method, {**{key: (value,) for key, value in fixed.items()}, **grids})

    space = method.space(Scope(request.dataset, preset_name, follows_first_release(preset, fixed)))
    if request.search == "published":
        if space.published is None:
            raise UnsuitableMethodError(
                f"the paper has no winner for {method.name} on {request.dataset}. "
                "Use --search staged, or --set each parameter."
            )
        fixed = {key: value for key, value in space.published.items() if key not in grids} | fixed
    base_values = {
        key: value_before_tuning(grid, space.grids.get(key))
        for key, grid in {**space.grids, **grids}.items()
    }
    base_values |= fixed
    if request.command == "train":
        fixed = base_values
    search = Search(
        dataset=request.dataset,
        method=method,
        preset=preset,
        base_values=base_values,
        stages=lay_out_stages(method, space, fixed, grids),
        seeds=request.seeds,
        backbones=backbones,
        default_warmup=space.warmup_epochs,
        partial=partial,
        table_width=table_width,
        prune=request.prune and request.search != "fast",
        fast=request.search == "fast",
        metric=parse_metric(request.metric),
        first_seed=request.seed,
    )
    if search.fast:
        search = replace(search, stages=tuple(coarse_to_fine(search.stages, base_values)))
    if request.trials is None:
        check_size(search.stages)

    def check(chosen: Mapping[str, Value]) -> None:
        check_combination(method, preset, search.settings(method, chosen), partial, backbones)

    check_each_combination(search.grids, check)
    return _as_optuna_search(search, request.trials) if request.search == "optuna" else search


def find_method(name: str, plugins: Iterable[str]) -> Method:
    """Return the built-in, installed or `--plugin` method of that name."""
    methods = all_methods(plugins, installed=name not in RESERVED_NAMES)
    if name not in methods:
        error = unknown_choice("method", name, methods)
        raise UserError(f"{error} A method of your own needs --plugin FILE.")
    return methods[name]


def setting_for(methods: Sequence[Method], key: str, also: Sequence[str] = ()) -> Setting:
    """Return the parameter of the first method that has `key`, or else the shared setting.

    If there is neither, the error suggests similar names, including those in `also`.
    """
    parameters = {each.name: each for method in reversed(methods) for each in method.parameters}
    known = parameters | {name: each for name, each in SHARED.items() if name not in parameters}
    if key in known:
        return known[key]
    owners = [method.name for method in METHODS.values() if key in parameter_names(method)]
    if owners:
        names = ", ".join(method.name for method in methods)
        pronoun = "its" if len(methods) == 1 else "their"
        raise UserError(
            f"{key} belongs to {', '.join(owners)}, not to {names} "
            f"({pronoun} parameters: {', '.join(parameters) or 'none'})."
        )
    raise unknown_choice("setting", key, [*also, *known])


def _table_width_and_partial(own_dataset: Dataset | None) -> tuple[int, bool]:
    if own_dataset is None:
        return 0, False
    features = own_dataset.test.features
    train_rows, _ = train_and_val_rows(own_dataset)
    partial = own_dataset.official_train.take(train_rows).is_partial
    return (0 if features is None else features.shape[1]), partial


def _check_search_flags(request: Request) -> None:
    if request.search not in SEARCHES:
        raise unknown_choice("search", request.search, SEARCHES)
    if not 1 <= request.seeds <= 1000:
        raise UserError(f"--seeds must be from 1 to 1000, not {request.seeds}.")
    if not 0 <= request.seed <= LARGEST_SEED:
        raise UserError(f"--seed must be from 0 to {LARGEST_SEED:,}, not {request.seed}.")
    if request.trials is not None and request.search != "optuna":
        raise UserError("--trials is for --search optuna. A staged search's size is its --grid.")
    if request.trials is not None and not 1 <= request.trials <= _MAX_TRIALS:
        raise UserError(f"--trials must be from 1 to {_MAX_TRIALS}, not {request.trials}.")


def _parse_settings(request: Request, method: Method) -> tuple[dict[str, Value], Grids]:
    """Return the parsed values of `--set`, and those of `--grid`."""
    fixed = {key: setting_for([method], key).parse(text) for key, text in request.settings.items()}
    grids = {key: setting_for([method], key).parse_grid(grid) for key, grid in request.grid.items()}
    if both := sorted(fixed.keys() & grids.keys()):
        raise UserError(f"{both[0]} has both --set and --grid. Keep one.")
    if "label_seed" in grids.keys() - parameter_names(method):
        raise UserError(
            "--grid label_seed would choose the luckiest labels. To give each seed its own draw, "
            "use --set label_seed=each."
        )
    return fixed, grids


def _as_optuna_search(search: Search, trials: int | None) -> Search:
    """Join all grids into one stage, by default with as many trials as the stages had."""
    grids = search.grids
    if search.method.warmup and search.forks_at_best_epoch:
        lengths = grids.get("epochs", [search.settings(search.method, {})["epochs"]])
        warmup_length = search.settings(search.method.warmup, {})["epochs"]
        longest = min(int(warmup_length), search.longest_warmup(min(map(int, lengths))))
        grids["warmup_epochs"] = tuple(range(1, longest + 1))
    if all(len(grid) == 1 for grid in grids.values()):
        return search
    trials = trials or configuration_count(search.stages)
    return replace(search, stages=(Stage(grids),), joint_trials=trials)

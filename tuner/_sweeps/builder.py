"""Turns a request into a sweep that is ready to run. Every check of the request happens here."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version

from search_spaces.metrics import MAP
from search_spaces.settings import ADDED_LATER, EACH_SEED, Value
from trainables.data.benchmarks.catalogue import DATASETS
from trainables.data.splits import train_and_val_rows
from trainables.io.fingerprints import FileDigests, UnreadFiles, fingerprint
from trainables.models.backbones import BACKBONES
from trainables.supervision.observed import draws_labels
from trainables.training.recipe import OPTIONAL
from tuner._backbones.catalogue import BackboneCatalogue
from tuner._datasets.registry import DatasetLoader
from tuner._planning.grids import check_each_combination
from tuner._planning.plan import Planner, first_candidate_wins
from tuner._planning.requirements import check_spec
from tuner._planning.resolver import SpecResolver
from tuner._planning.search import Search, resolve_search
from tuner._planning.trials import Trial
from tuner._progress import SILENT, Progress
from tuner._requests import Request
from tuner._sweeps.context import CommandContext

_DRAWN_FOR_EACH_SEED = ("bought", "count_sample")
"""Under these settings, each seed has other labels or other label counts."""


@dataclass(frozen=True)
class Sweep:
    """A checked request, with the planner that says what is left to train for it."""

    request: Request
    planner: Planner

    @property
    def search(self) -> Search:
        return self.planner.search

    @cached_property
    def first_trial(self) -> Trial:
        return self.planner.first_outcomes()[0].trial

    @property
    def draws_labels(self) -> bool:
        """Whether `label_seed` makes a difference to any of its trials."""
        grids = self.search.grids
        searches_labels = not grids.keys().isdisjoint({"labels", "noise", "validation"})
        return searches_labels or draws_labels(self.first_trial.settings)

    @cached_property
    def id(self) -> str:
        """A hash that stays the same when the sweep is resumed or gets more seeds."""
        search = self.search
        return fingerprint(
            (self.request.command, self.request.ablation, search.prune, search.joint_trials),
            version("optuna") if search.joint_trials else None,
            (search.dataset, search.preset.name, search.method.name, search.method.loss.version),
            [list(stage.grids.items()) for stage in search.stages],
            self._settings_in_id(),
            [outcome.trial.keys[-1] for outcome in self.planner.first_outcomes()],
            *([] if search.metric == MAP else [search.metric]),
            *(["fast"] if search.fast else []),
        )[:12]

    def _settings_in_id(self) -> dict[str, Value]:
        settings = self.search.settings(self.search.method, {})
        # These may be paths. The trials' keys already cover the content of their files.
        for name in ("weights", "class_texts", "teacher"):
            settings.pop(name, None)
        if settings.get("backbone") not in BACKBONES:
            settings.pop("backbone", None)
        if not settings.get("label_seed") or not self.draws_labels:
            settings.pop("label_seed", None)
        # Leaving out newer settings that are switched off keeps the ids of the first release.
        return {
            name: value
            for name, value in settings.items()
            if name not in ADDED_LATER or OPTIONAL.get(name) != value
        }


class SweepBuilder:
    """Builds the sweeps of one command. They share the datasets that it loads."""

    def __init__(self, context: CommandContext, hashes_images: bool = True) -> None:
        """Without `hashes_images`, the sweeps are only fit to be checked: their keys are wrong."""
        self.context = context
        self._digests_type = FileDigests if hashes_images else UnreadFiles
        self.datasets = DatasetLoader(context.workspace, context.dry_run, context.progress)
        self._errors: dict[str, str] = {}
        self._resolvers: dict[tuple[str, bool], SpecResolver] = {}

    @cached_property
    def backbones(self) -> BackboneCatalogue:
        workspace = self.context.workspace
        digests = FileDigests(workspace.cache, workspace.exists or not self.context.dry_run)
        return BackboneCatalogue(workspace.backbones, digests, self.context.progress.transfer)

    def search(self, request: Request) -> Search:
        """Check the request's flags, and lay out its stages."""
        # A benchmark is slow to load and always fully labelled, so its flags are checked first.
        is_benchmark = request.dataset in DATASETS
        own_dataset = None if is_benchmark else self.datasets.load(request.dataset, request.data)
        return resolve_search(request, own_dataset, self.backbones)

    def build(self, request: Request) -> Sweep:
        search = self.search(request)
        resolver = self._resolver(request, search.preset.frozen)
        train_rows, _ = train_and_val_rows(resolver.dataset)
        search = replace(search, train_images=len(train_rows))
        method = search.method
        check_each_combination(search.grids, partial(_check_against_data, search, resolver))
        ledger = self.context.ledger
        planner = Planner(search, resolver, ledger, self._errors, request.needs_weights)
        if method.plugin:
            from tuner._sweeps.plugin_check import check_plugin

            plan = planner.plan(guess=first_candidate_wins)
            # The check wraps the loss, which can change its version and so the trials' keys.
            search = check_plugin(search, plan.current.outcomes[0].trial, self.context)
            planner = Planner(search, resolver, ledger, self._errors, request.needs_weights)
        return Sweep(request, planner)

    def _resolver(self, request: Request, frozen: bool) -> SpecResolver:
        key = request.dataset, frozen
        if key not in self._resolvers:
            workspace = self.context.workspace
            precision = self.context.pool.resources.auto_precision
            dataset = self.datasets.load(request.dataset, request.data)
            if not self.context.dry_run:
                workspace.create()
            digests = self._digests_type(workspace.cache, remember=workspace.exists)
            self._resolvers[key] = SpecResolver(dataset, digests, self.backbones, frozen, precision)
        return self._resolvers[key]


def _check_against_data(
    search: Search, resolver: SpecResolver, chosen: Mapping[str, Value]
) -> None:
    """Refuse settings for which the labels, the weights or the class names do not suffice."""
    method = search.method
    settings = search.settings(method, chosen)
    seeds_differ = any(name in settings for name in _DRAWN_FOR_EACH_SEED)
    seeds_differ |= settings.get("label_seed") == EACH_SEED
    for seed in search.seed_numbers if seeds_differ else [search.first_seed]:
        check_spec(method, resolver.resolve(method, settings, seed))


@contextmanager
def open_builder(
    request: Request, dry_run: bool = False, progress: Progress = SILENT, hashes_images: bool = True
) -> Iterator[SweepBuilder]:
    """Yield a builder for the workspace and the cluster that the request names."""
    with closing(CommandContext(request, dry_run, progress)) as context:
        yield SweepBuilder(context, hashes_images)

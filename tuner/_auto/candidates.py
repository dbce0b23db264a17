"""Builds the sweeps that `tuner auto` may run, cheapest first, and checks all before any trains."""

import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from search_spaces import auto
from search_spaces.errors import UnsuitableMethodError, UserError
from search_spaces.settings import SHARED, Value
from trainables.data.benchmarks.catalogue import DATASETS
from trainables.data.splits import image_hashes
from trainables.io.files import nearest_existing
from trainables.methods.catalogue import METHODS
from trainables.methods.interface import COSINES
from trainables.methods.parts import PLUGIN_PREFIX
from trainables.models.feature_cache import cached_images
from trainables.plugins.discovery import all_methods
from tuner._planning.forecast import CPU_MACS_A_SECOND, missing_stores
from tuner._planning.search import setting_for
from tuner._requests import AutoRequest, Request
from tuner._sweeps.builder import Sweep, SweepBuilder
from tuner._wording import duration, size

_FEATURE_TIME_FACTOR = 2
"""Further backbones are used while all their features take at most this many times the limit."""
_NEARLY_CACHED = 0.1
"""A backbone whose missing features take at most this share of the limit is always used."""
_GPU_MACS_A_SECOND = 1e13
_MAX_DISK_SHARE = 0.5


@dataclass(frozen=True)
class Candidates:
    """The candidates' sweeps, in the order in which they run."""

    sweeps: tuple[Sweep, ...]
    feature_seconds: float
    """The estimated time to compute the features that are not cached yet."""
    warnings: tuple[str, ...]


class _FeatureSeconds(NamedTuple):
    all_images: float
    uncached_images: float


def build_candidates(request: AutoRequest, builder: SweepBuilder) -> Candidates:
    if not (math.isfinite(request.max_minutes) and request.max_minutes > 0):
        raise UserError(f"--max-minutes must be above 0, not {request.max_minutes:g}.")
    flags = _with_defaults(request.flags, builder)
    loaded = all_methods(flags.plugins, installed=False)
    plugins = {name: method for name, method in loaded.items() if method.plugin}
    # This sweep is built only to find out what the data and its labels are like.
    plain = builder.build(_with_only(replace(flags, method="an"), parameters=set()))
    spec = plain.first_trial.spec
    has_all_labels = bool(spec.data.supervision.train.all())
    listed = [
        *auto.candidates_for(has_all_labels, spec.extraction is not None),
        *(auto.Candidate(name) for name in plugins),
    ]
    methods = {**METHODS, **plugins}
    for key in flags.settings:
        setting_for([methods[candidate.method] for candidate in listed], key)
    backbones, seconds, warnings = _choose_backbones(request, flags, plain, builder)
    sweeps: dict[str, Sweep] = {}
    for candidate in listed:
        method = methods[candidate.method]
        if COSINES in method.knows and not _has_teacher(flags, backbones, builder):
            continue
        own_flags = _with_only(flags, {parameter.name for parameter in method.parameters})
        for backbone in [{}] if method.parts.backbone else backbones:
            if sweep := _build_candidate(candidate, own_flags, backbone, builder):
                sweeps.setdefault(sweep.id, sweep)
    fitting = []
    for sweep in sweeps.values():
        if problem := _disk_problem(sweep):
            warnings.append(problem)
        else:
            fitting.append(sweep)
    if not fitting:
        raise UserError(f"no candidate can run with these settings. {' '.join(warnings)}".strip())
    return Candidates(tuple(fitting), seconds, tuple(dict.fromkeys(warnings)))


def candidate_name(sweep: Sweep) -> str:
    trial = sweep.first_trial
    method = sweep.request.method
    if not trial.spec.backbone:
        return method
    names = ", with class names" if trial.spec.reads_class_names else ""
    return f"{method} on {trial.settings['backbone']}, {head_name(sweep)} head{names}"


def head_name(sweep: Sweep) -> str:
    own = sweep.search.method.parts.head
    return PLUGIN_PREFIX + own.name if own else sweep.first_trial.spec.recipe.head


def _with_defaults(flags: Request, builder: SweepBuilder) -> Request:
    """Hide labels on a benchmark, as a sweep does, but use all labels of the user's own data."""
    search = builder.search(replace(flags, method="an", settings={}))
    preset = flags.preset or flags.quick_preset
    hides_labels = flags.dataset in DATASETS or {"labels", "positives"} & flags.settings.keys()
    labels = {} if hides_labels or search.partial else {"labels": "full"}
    return replace(flags, preset=preset, settings={**labels, **flags.settings})


def _with_only(flags: Request, parameters: set[str]) -> Request:
    """Keep the shared settings and these parameters, and drop those of other methods."""
    kept = {*SHARED, *parameters}
    settings = {key: value for key, value in flags.settings.items() if key in kept}
    return replace(flags, settings=settings)


def _choose_backbones(
    request: AutoRequest, flags: Request, plain: Sweep, builder: SweepBuilder
) -> tuple[list[dict[str, Value]], float, list[str]]:
    """Return the settings that select each backbone, the time for their features, and warnings."""
    user_chose = {"backbone", "weights"} & flags.settings.keys()
    if plain.first_trial.spec.extraction is None or user_chose:
        return [{}], _feature_seconds(plain, builder).uncached_images, []
    limit = 60 * request.max_minutes
    chosen: list[dict[str, Value]] = []
    warnings = []
    total_seconds = uncached_seconds = 0.0
    for name in auto.BACKBONES:
        settings = {**plain.request.settings, "backbone": name}
        try:
            sweep = builder.build(replace(plain.request, settings=settings))
        except (
            UnsuitableMethodError
        ):  # For example, head_init=text with a backbone that reads no text.
            continue
        seconds = _feature_seconds(sweep, builder)
        # Cached features count too. Otherwise each rerun would add one more backbone.
        total_seconds += seconds.all_images
        is_too_slow = total_seconds > _FEATURE_TIME_FACTOR * limit
        if chosen and is_too_slow and seconds.uncached_images > _NEARLY_CACHED * limit:
            minutes = math.ceil(total_seconds / _FEATURE_TIME_FACTOR / 60)
            warnings.append(
                f"{name} is left out, since its features would take about "
                f"{duration(seconds.uncached_images)} here. --max-minutes {minutes} brings it in."
            )
        else:
            chosen.append({"backbone": name})
            uncached_seconds += seconds.uncached_images
    return chosen, uncached_seconds, warnings


def _feature_seconds(sweep: Sweep, builder: SweepBuilder) -> _FeatureSeconds:
    spec = sweep.first_trial.spec
    extraction = spec.extraction
    if not extraction:
        return _FeatureSeconds(0, 0)
    cached = cached_images(spec.cache, extraction)
    digests = sweep.planner.resolver.digests
    images = [each for split in spec.data.splits.values() for each in image_hashes(split, digests)]
    resources = builder.context.pool.resources
    rate = _GPU_MACS_A_SECOND if resources.gpu_share else CPU_MACS_A_SECOND * resources.cores
    image_seconds = extraction.kind.macs_per_pixel * extraction.resolution**2 / rate
    uncached = sum(image not in cached for image in images)
    return _FeatureSeconds(image_seconds * len(images), image_seconds * uncached)


def _has_teacher(
    flags: Request, backbones: Sequence[Mapping[str, Value]], builder: SweepBuilder
) -> bool:
    """Say whether the user has named a teacher, or one of the backbones can read text."""
    if "teacher" in flags.settings:
        return True
    names = (str({**backbone, **flags.settings}.get("backbone", "")) for backbone in backbones)
    return any(builder.backbones.describe(name).reads_text for name in names if name)


def _build_candidate(
    candidate: auto.Candidate, flags: Request, backbone: Mapping[str, Value], builder: SweepBuilder
) -> Sweep | None:
    """Return the candidate's sweep, or None if it cannot run. The user's settings override its."""
    settings = {**backbone, **candidate.settings, **flags.settings}
    grids = {key: grid for key, grid in candidate.grids.items() if key not in flags.settings}
    try:
        return builder.build(replace(flags, method=candidate.method, settings=settings, grid=grids))
    except UnsuitableMethodError:
        if candidate.method not in METHODS:  # It is a plug-in, which the user asked for.
            raise
        return None


def _disk_problem(sweep: Sweep) -> str | None:
    """Return a warning if the candidate's patch tokens would take too much of the free disk."""
    spec = sweep.first_trial.spec
    if spec.recipe.head != "patch" or not spec.extraction:
        return None
    needed = sum(missing_stores(spec).values())
    if needed <= _MAX_DISK_SHARE * shutil.disk_usage(nearest_existing(spec.cache)).free:
        return None
    return (
        f"patch heads on {spec.recipe.backbone} are left out, since their cache of "
        f"{size(needed)} would take over half of the free disk."
    )

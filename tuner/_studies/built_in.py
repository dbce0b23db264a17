"""Lists the points of the built-in studies."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from search_spaces.errors import UnsuitableMethodError, UserError
from search_spaces.papers.annotation import annotation_arms
from search_spaces.papers.cardinality import Counts, cardinality_arms
from search_spaces.presets import Preset
from search_spaces.studies import FROZEN_SUBSTITUTES, LOGISTIC_BASELINE, PAPERS, TABLE_1, Arm
from trainables.data.dataset import NO_COUNT
from tuner._studies.factory import Point, PointFactory


def built_in_points(factory: PointFactory, dataset: str) -> Iterator[Point]:
    """Yield the points of a built-in study, or of every study of a paper."""
    name = factory.request.name
    takes_methods = name in ("comparison", "single_validation", "cardinality_paper")
    if factory.request.methods and not takes_methods:
        raise UserError(f"--methods is for comparison and single_validation, not for {name}.")
    search = factory.builder.search(factory.applicable(factory.request.sweep(dataset, "an")))
    preset = search.preset
    counts = cache(lambda: _counts(factory, dataset))
    for study in PAPERS.get(name, [name]):
        hides_labels = study in PAPERS["annotation_paper"]
        if hides_labels and search.partial:
            raise UserError(f"{name} hides labels, so it needs a fully labelled dataset.")
        try:
            if hides_labels:
                arms = annotation_arms(study, preset, set(factory.flag_keys))
            else:
                arms = cardinality_arms(study, _compared_methods(factory, preset), counts)
        except UnsuitableMethodError as reason:
            request = factory.request.sweep(dataset, "cs")
            yield Point(Arm(study, "cs"), request, preset.name, skipped=str(reason))
            continue
        factors = {key for arm in arms for key in arm.factors}
        if search.partial:
            # Partial labels do not give k_max, so the study varies the user's guess of it.
            factors.discard("k_max")
        factory.refuse_flags_for(factors)
        for arm in arms:
            yield _built_in_point(factory, arm, dataset, preset)
        factory.warnings += [
            f"{substitute} stands in for {method}, which cannot run under {preset.name}."
            for method, substitute in FROZEN_SUBSTITUTES.items()
            if not factory.request.methods and any(arm.method == substitute for arm in arms)
        ]


def _compared_methods(factory: PointFactory, preset: Preset) -> list[str]:
    methods = list(factory.request.methods or TABLE_1)
    if preset.frozen and not factory.request.methods:
        methods = [FROZEN_SUBSTITUTES.get(method, method) for method in methods]
    if preset.frozen and LOGISTIC_BASELINE not in methods:
        methods.append(LOGISTIC_BASELINE)
    return methods


def _built_in_point(factory: PointFactory, arm: Arm, dataset: str, preset: Preset) -> Point:
    """Return the arm's point. It is skipped if it cannot run, unless the user asked for it."""
    base = factory.request.sweep(dataset, arm.holds or arm.method)
    if arm.method == LOGISTIC_BASELINE and base.search == "published":
        base = replace(base, search="staged")
    try:
        return factory.point(arm, base)
    except UnsuitableMethodError as reason:
        if arm.method in factory.request.methods:
            raise
        return Point(arm, replace(base, method=arm.method), preset.name, skipped=str(reason))


def _counts(factory: PointFactory, dataset: str) -> Counts:
    """Return the statistics of the label counts, from which some ablations take their range."""
    sweep = factory.sweep(factory.applicable(factory.request.sweep(dataset, "cs")))
    spec = sweep.first_trial.spec
    shares = spec.knowledge["distribution"]
    counts = np.arange(len(shares))
    std = np.sqrt(shares @ (counts - shares @ counts) ** 2)
    counted = int((spec.data.supervision.counts != NO_COUNT).sum())
    k_mean = float(spec.knowledge["k_mean"])
    return Counts(max(1, counted), k_mean, float(std), int(spec.knowledge["k_max"]))

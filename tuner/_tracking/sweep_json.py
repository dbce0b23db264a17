"""Makes the artifact `sweep.json`, which tells a report what the runs of a sweep do not."""

import numpy as np

from analysis.records import CLASS_NAMES
from search_spaces.settings import SHARED, Value, format_value
from trainables.methods.interface import COSINES
from tuner._planning.search import Search, setting_for
from tuner._planning.trials import Trial
from tuner._requests import Request
from tuner._tracking.schema import SplitJson, StageJson, SweepJson, Version


def sweep_json(request: Request, search: Search, trial: Trial) -> SweepJson:
    """Describe the sweep for reports. `trial` may be any trial with seed 0."""
    spec = trial.spec
    knows = (search.method.knows & spec.knowledge.keys()) - {COSINES}
    if spec.reads_class_names:
        knows.add(CLASS_NAMES)
    # If no grid has more than one value, `--search optuna` runs as a staged search.
    algorithm = "optuna" if search.joint_trials else request.search.replace("optuna", "staged")
    shown_parameters = {*search.base_values, "warmup_epochs"}
    return SweepJson(
        version=Version.SWEEP_JSON,
        search=algorithm,
        prune=search.prune,
        metric=search.metric,
        summary=search.method.summary,
        has_epochs=search.method.has_epochs,
        seeds=search.seeds,
        ablation=request.ablation,
        stages=[
            StageJson(
                trials=search.joint_trials or stage.size,
                grids=stage.grids,
                refined=bool(stage.refined_size),
            )
            for stage in search.stages
        ],
        parameters=[name for name in search.chosen_names if name in shown_parameters],
        limits={name: _allowed_range(search, name) for name in search.searched},
        knows=sorted(knows),
        knowledge={
            name: float(spec.knowledge[name])
            for name in ("k_mean", "k_max")
            if name in spec.knowledge
        },
        changed=_changed_settings(search),
        own={} if request.ablation else _user_choices(request, search),
        classes=spec.data.supervision.classes.tolist(),
        splits={
            name: SplitJson(
                partial=name in spec.data.partial_splits,
                histogram=np.bincount(split.labels.sum(axis=1)).tolist(),
            )
            for name, split in spec.data.splits.items()
        },
    )


def _allowed_range(search: Search, name: str) -> dict[str, float | None]:
    setting = setting_for([search.method], name)
    return {"above": setting.above, "at_least": setting.at_least, "at_most": setting.at_most}


def _changed_settings(search: Search) -> dict[str, Value]:
    """Return the shared settings that are not searched and that differ from the preset's.

    What a plug-in's parts set belongs to the method, which a report then compares with the others.
    """
    method = search.method
    of_parts = {kind: method.settings[kind] for kind, _ in method.parts if kind in method.settings}
    preset = {**search.preset_settings(), **of_parts, "label_seed": 0}
    return {
        key: value
        for key, value in search.settings(search.method, {}).items()
        if key in SHARED and key not in search.searched and value != preset.get(key)
    }


def _user_choices(request: Request, search: Search) -> dict[str, Value]:
    """Return the parameters that the user fixed, any own backbone, and shared settings' grids."""
    choices = {key: search.base_values[key] for key in request.settings if key not in SHARED}
    if search.method.parts.backbone:
        choices["backbone"] = search.method.settings["backbone"]
    for stage in search.stages:
        for key, grid in stage.grids.items():
            if key in SHARED:
                choices[key] = ",".join(map(format_value, grid))
    return choices

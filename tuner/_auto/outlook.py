"""What `auto --dry-run` prints."""

from contextlib import closing
from dataclasses import dataclass

from tuner._auto.candidates import lay_out_candidates, material_of
from tuner._auto.request import AutoRequest
from tuner._driver.outlook import Cost, cost_of
from tuner._driver.setting_up import Bench, Sweep
from tuner._planning.forecast import course_of, likeliest


@dataclass(frozen=True)
class AutoOutlook(Cost):
    """The cost is that of all candidates, whether or not they fit in the time limit."""

    dataset: str
    candidates: tuple[str, ...]
    feature_seconds: float


def outlook_of_auto(request: AutoRequest) -> AutoOutlook:
    with closing(Bench(request.flags, dry_run=True)) as bench:
        candidates = lay_out_candidates(request, bench)
        courses = [course_of(sweep.planner, likeliest) for sweep in candidates.sweeps]
        return AutoOutlook(
            **vars(cost_of(bench, [courses], candidates.warnings)),
            dataset=request.flags.dataset,
            candidates=tuple(map(name_of, candidates.sweeps)),
            feature_seconds=candidates.feature_seconds,
        )


def name_of(sweep: Sweep) -> str:
    material, method = material_of(sweep), sweep.request.method
    if not material.backbone:
        return method
    backbone = sweep.planner.first_outcomes()[0].trial.settings["backbone"]
    names = ", with class names" if material.reads_class_names else ""
    return f"{method} on {backbone}, {material.recipe.head} head{names}"

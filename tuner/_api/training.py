"""The public functions that train: `sweep`, `auto`, `train`, `study` and `plan`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from tuner._api.arguments import (
    gpu_share,
    grids,
    location,
    mapping,
    number,
    optional,
    path,
    several,
    switch,
    text,
    whole_number,
    word,
)
from tuner._api.calls import public
from tuner._api.jobs import Job, detachable, run_on_cluster, submit
from tuner._jobs.commands import AnyRequest, AnyResult, flags_of, run_command
from tuner._progress import open_progress
from tuner._requests import DEFAULT_MINUTES, AutoRequest, BudgetRequest, Request, StudyRequest
from tuner._results import (
    AutoResult,
    PlanResult,
    StudyResult,
    SweepResult,
    TrainResult,
    UnfinishedResult,
)
from tuner._wording import typed


@detachable
@public
def sweep(
    dataset: str,
    method: str,
    *,
    data: str | Path | None = None,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    grid: Mapping[str, Iterable[object]] | None = None,
    seeds: int = 3,
    search: str = "staged",
    trials: int | None = None,
    prune: bool = False,
    metric: str = "map",
    gpus_per_trial: float | str | None = None,
    max_hours: float | None = None,
    trial_timeout: float | None = None,
    address: str | None = None,
    storage: str | Path | None = None,
    plugins: Iterable[str | Path] = (),
    tracking_uri: str | None = None,
    workspace: str | Path | None = None,
    quiet: bool = False,
    detach: bool = False,
) -> SweepResult | UnfinishedResult | Job:
    """Search a method's parameters stage by stage, then score the winner on several seeds.

    `settings` fixes values, as in `{"epochs": 5}`, and `grid` gives the values to try, as in
    `{"lambda": [0.1, 0.3]}`. Raises `TrainingError` if a stage ends without a winner.
    """
    request = Request(
        "sweep",
        text("dataset", dataset),
        text("method", method),
        data=optional(path, "data", data),
        **_setting_fields(preset, settings, plugins),
        seeds=whole_number("seeds", seeds),
        **_search_fields(grid, search, trials, prune, metric),
        **_cluster_fields(gpus_per_trial, address),
        **_limit_fields(max_hours, trial_timeout),
        **_store_fields(storage, tracking_uri, workspace),
    )
    return cast(SweepResult | UnfinishedResult | Job, run(request, quiet, detach))


@detachable
@public
def auto(
    dataset: str,
    *,
    max_minutes: float = DEFAULT_MINUTES,
    data: str | Path | None = None,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    seeds: int = 3,
    gpus_per_trial: float | str | None = None,
    max_hours: float | None = None,
    trial_timeout: float | None = None,
    address: str | None = None,
    storage: str | Path | None = None,
    plugins: Iterable[str | Path] = (),
    tracking_uri: str | None = None,
    workspace: str | Path | None = None,
    quiet: bool = False,
    detach: bool = False,
) -> AutoResult | UnfinishedResult | Job:
    """Choose the backbone, head, method and parameters on validation, within `max_minutes`.

    `export(dataset, "auto")` then writes the winner, which may be an average of several models.
    """
    flags = Request(
        "sweep",
        text("dataset", dataset),
        "",
        data=optional(path, "data", data),
        **_setting_fields(preset, settings, plugins),
        seeds=whole_number("seeds", seeds),
        **_cluster_fields(gpus_per_trial, address),
        **_limit_fields(max_hours, trial_timeout),
        **_store_fields(storage, tracking_uri, workspace),
    )
    request = AutoRequest(number("max_minutes", max_minutes), flags)
    return cast(AutoResult | UnfinishedResult | Job, run(request, quiet, detach))


@public
def train(
    dataset: str,
    method: str,
    *,
    data: str | Path | None = None,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    storage: str | Path | None = None,
    plugins: Iterable[str | Path] = (),
    tracking_uri: str | None = None,
    workspace: str | Path | None = None,
    quiet: bool = False,
) -> TrainResult:
    """Train one trial in this process, without Ray.

    A parameter that `settings` does not give takes the middle value of its grid.
    """
    request = Request(
        "train",
        text("dataset", dataset),
        text("method", method),
        data=optional(path, "data", data),
        **_setting_fields(preset, settings, plugins),
        seeds=1,
        seed=whole_number("seed", seed),
        **_store_fields(storage, tracking_uri, workspace),
    )
    return TrainResult._of(cast(SweepResult, run(request, quiet)))


@detachable
@public
def study(
    name: str | Path,
    datasets: str | Iterable[str],
    *,
    data: Mapping[str, str | Path] | None = None,
    methods: Iterable[str] = (),
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    grid: Mapping[str, Iterable[object]] | None = None,
    seeds: int | None = None,
    search: str = "staged",
    trials: int | None = None,
    prune: bool = False,
    metric: str | None = None,
    gpus_per_trial: float | str | None = None,
    max_hours: float | None = None,
    trial_timeout: float | None = None,
    address: str | None = None,
    storage: str | Path | None = None,
    plugins: Iterable[str | Path] = (),
    tracking_uri: str | None = None,
    workspace: str | Path | None = None,
    quiet: bool = False,
    detach: bool = False,
) -> StudyResult | UnfinishedResult | Job:
    """Run all the sweeps of a built-in study or of a study file.

    `data` gives each benchmark's folder, as in `{"coco": "data/coco"}`.
    """
    flags = Request(
        "sweep",
        "",
        "",
        **_setting_fields(preset, settings, plugins),
        **_search_fields(grid, search, trials, prune, metric="map"),
        **_cluster_fields(gpus_per_trial, address),
        **_limit_fields(max_hours, trial_timeout),
        **_store_fields(storage, tracking_uri, workspace),
    )
    folders = mapping("data", data, '{"voc": "VOC_FOLDER"}')
    request = StudyRequest(
        word("name", name),
        _names("datasets", datasets),
        {dataset: path(f"data[{dataset!r}]", folder) for dataset, folder in folders.items()},
        _names("methods", methods),
        optional(whole_number, "seeds", seeds),
        flags,
        optional(text, "metric", metric),
    )
    return cast(StudyResult | UnfinishedResult | Job, run(request, quiet, detach))


@detachable
@public
def plan(
    dataset: str,
    budget: float,
    *,
    data: str | Path | None = None,
    seconds: Mapping[str, float | str] | None = None,
    annotations: str | None = None,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    seeds: int = 3,
    out: str | Path | None = None,
    gpus_per_trial: float | str | None = None,
    max_hours: float | None = None,
    trial_timeout: float | None = None,
    address: str | None = None,
    storage: str | Path | None = None,
    tracking_uri: str | None = None,
    workspace: str | Path | None = None,
    quiet: bool = False,
    detach: bool = False,
) -> PlanResult | UnfinishedResult | Job:
    """Simulate each way to spend `budget` hours of labelling, on a fully labelled pilot dataset.

    `seconds` gives the time that one image takes in a labelling mode, as in `{"ipa": 25}`.
    """
    flags = Request(
        "sweep",
        text("dataset", dataset),
        "",
        data=optional(path, "data", data),
        **_setting_fields(preset, settings, plugins=()),
        seeds=whole_number("seeds", seeds),
        **_cluster_fields(gpus_per_trial, address),
        **_limit_fields(max_hours, trial_timeout),
        **_store_fields(storage, tracking_uri, workspace),
    )
    request = BudgetRequest(
        number("budget", budget),
        mapping("seconds", seconds, '{"ipa": 25}'),
        optional(text, "annotations", annotations),
        optional(path, "out", out),
        flags,
    )
    return cast(PlanResult | UnfinishedResult | Job, run(request, quiet, detach))


def run(request: AnyRequest, quiet: bool = False, detach: bool = False) -> AnyResult | Job:
    """Run a command here or on the cluster that it names, or with `detach`, submit it as a job."""
    with open_progress(switch("quiet", quiet)) as progress:
        if switch("detach", detach):
            return submit(request, progress)
        if flags_of(request).is_remote:
            return run_on_cluster(request, progress)
        try:
            return run_command(request, progress)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"Finished epochs are kept. To go on:\n  {typed(*request.words())}")
            raise


def _setting_fields(preset: object, settings: object, plugins: object) -> dict[str, Any]:
    """Return the fields of a `Request` that say what to train."""
    return {
        "preset": optional(text, "preset", preset),
        "settings": mapping("settings", settings, '{"lr": 1e-3}'),
        "plugins": several(location, "plugins", plugins),
    }


def _search_fields(
    grid: object, search: object, trials: object, prune: object, metric: object
) -> dict[str, Any]:
    return {
        "grid": grids("grid", grid),
        "search": text("search", search),
        "trials": optional(whole_number, "trials", trials),
        "prune": switch("prune", prune),
        "metric": text("metric", metric),
    }


def _cluster_fields(gpus_per_trial: object, address: object) -> dict[str, Any]:
    return {
        "gpus_per_trial": gpu_share("gpus_per_trial", gpus_per_trial),
        "address": optional(text, "address", address),
    }


def _limit_fields(max_hours: object, trial_timeout: object) -> dict[str, Any]:
    return {
        "max_hours": optional(number, "max_hours", max_hours),
        "trial_timeout": optional(number, "trial_timeout", trial_timeout),
    }


def _store_fields(storage: object, tracking_uri: object, workspace: object) -> dict[str, Any]:
    return {
        "storage": optional(location, "storage", storage) or None,
        "tracking_uri": optional(text, "tracking_uri", tracking_uri),
        "workspace": optional(path, "workspace", workspace),
    }


def _names(name: str, given: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(several(word, name, given)))

"""The commands that train: `sweep`, `train`, `auto`, `study` and `plan`."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from dataclasses import asdict
from pathlib import Path
from typing import cast

from search_spaces.errors import UserError
from search_spaces.studies import SUMMARIES
from tuner._api.jobs import Job
from tuner._api.training import run
from tuner._cli import dry_run_text, flags, training_text
from tuner._cli.jobs import submitted
from tuner._cli.output import Output, table
from tuner._jobs.commands import AnyRequest
from tuner._requests import DEFAULT_MINUTES, AutoRequest, BudgetRequest, Request, StudyRequest
from tuner._results import SweepResult, TrainResult


def add_sweep_flags(parser: ArgumentParser) -> None:
    _add_method_flags(parser)
    flags.add_search_flags(parser)


def run_sweep(arguments: Namespace) -> Output:
    from tuner._sweeps.command import dry_run_sweep

    search = flags.search_of(arguments)
    if arguments.seeds is not None:
        search["seeds"] = arguments.seeds
    request = flags.request_of(
        arguments, "sweep", arguments.dataset, arguments.method, data=arguments.data, **search
    )
    if arguments.dry_run:
        estimate = dry_run_sweep(request)
        return asdict(estimate), dry_run_text.describe_sweep(estimate)
    return _run(request, arguments)


def add_train_flags(parser: ArgumentParser) -> None:
    _add_method_flags(parser)
    text = "the seed of the initial weights and the batch order (default: 0)"
    parser.add_argument("--seed", type=int, default=0, metavar="N", help=text)


def _add_method_flags(parser: ArgumentParser) -> None:
    flags.add_dataset_flags(parser)
    parser.add_argument("method", metavar="METHOD", help="one of the methods in `tuner list`")
    flags.add_settings_flags(parser)
    flags.add_plugin_flag(parser)


def run_train(arguments: Namespace) -> Output:
    request = flags.request_of(
        arguments,
        "train",
        arguments.dataset,
        arguments.method,
        data=arguments.data,
        seeds=1,
        seed=arguments.seed,
        storage=arguments.storage,
    )
    result = TrainResult._of(cast(SweepResult, run(request)))
    return asdict(result), training_text.describe_train(result)


def add_auto_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    flags.add_dataset_flags(parser)
    text = f"the time limit for training, without computing features (default: {DEFAULT_MINUTES:g})"
    add("--max-minutes", type=float, default=DEFAULT_MINUTES, metavar="N", help=text)
    flags.add_settings_flags(parser, default_preset="probe")
    flags.add_plugin_flag(parser)
    text = "how many seeds score each candidate (default: 3)"
    add("--seeds", type=int, default=3, metavar="N", help=text)
    flags.add_placement_flags(parser)
    text = "print the candidates and their cost, and train nothing"
    add("--dry-run", action="store_true", help=text)


def run_auto(arguments: Namespace) -> Output:
    from tuner._auto.command import dry_run_auto

    request = AutoRequest(arguments.max_minutes, _sweep_flags(arguments))
    if arguments.dry_run:
        estimate = dry_run_auto(request)
        return asdict(estimate), dry_run_text.describe_auto(estimate)
    return _run(request, arguments)


def add_study_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME|FILE", help="one of the studies listed below, or a YAML file")
    add("datasets", metavar="DATASET", nargs="+", help="the datasets to run it on")
    text = "a dataset's folder; repeatable"
    add("--data", action="append", default=[], metavar="NAME=DIR", help=text)
    text = "the methods to compare (default: those of the paper)"
    add("--methods", default="", metavar="A,B", help=text)
    flags.add_settings_flags(parser)
    flags.add_plugin_flag(parser)
    flags.add_search_flags(parser)
    parser.set_defaults(metric=None)
    parser.epilog = "\n".join(["studies:", *table(SUMMARIES.items())])
    parser.formatter_class = RawDescriptionHelpFormatter


def run_study(arguments: Namespace) -> Output:
    datasets = tuple(dict.fromkeys(arguments.datasets))
    search = flags.search_of(arguments)
    metric = search.pop("metric")
    request = StudyRequest(
        arguments.name,
        datasets,
        _parse_data_folders(arguments.data, datasets),
        tuple(dict.fromkeys(flags.parse_list(arguments.methods))),
        arguments.seeds,
        flags.request_of(arguments, "sweep", dataset="", method="", **search),
        metric,
    )
    if arguments.dry_run:
        from tuner._studies.command import dry_run_study

        estimate = dry_run_study(request)
        return asdict(estimate), dry_run_text.describe_study(estimate)
    return _run(request, arguments)


def _parse_data_folders(given: list[str], datasets: tuple[str, ...]) -> dict[str, Path]:
    """Parse each `--data NAME=DIR`. `DIR` alone is enough if it can mean only one dataset."""
    folders: dict[str, Path] = {}
    for text in given:
        name, equals, folder = text.partition("=")
        # A folder's own name may contain an equals sign.
        lacks_name = name not in datasets and (not equals or Path(text).expanduser().exists())
        if lacks_name:
            if len(datasets) > 1:
                raise UserError(
                    f"say which dataset that folder is for, as in --data {datasets[0]}={text}"
                )
            name, folder = datasets[0], text
        elif not equals:
            folder = text  # The folder is named after its dataset.
        if folders.setdefault(name, Path(folder)) != Path(folder):
            raise UserError(f"--data gives {name} twice. Keep one.")
    return folders


def add_plan_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="a fully labelled pilot dataset to simulate on")
    add("--budget", type=float, required=True, metavar="HOURS", help="the total time for labelling")
    text = "the time to label one image in lpa-1, lpa-2, lpa-3, ipa or count; repeatable"
    add("--seconds", action="append", default=[], metavar="MODE=S", help=text)
    text = "take the times from this project of `tuner annotate` (default: from all of them)"
    add("--annotations", metavar="NAME", help=text)
    flags.add_data_flag(parser)
    text = "how many random samples of the images to simulate (default: 3)"
    add("--seeds", type=int, default=3, metavar="N", help=text)
    text = "where to write the curves (default: under reports in the workspace)"
    add("--out", type=Path, metavar="DIR", help=text)
    flags.add_settings_flags(parser, default_preset="probe")
    flags.add_placement_flags(parser)
    parser.set_defaults(plugin=())


def run_plan(arguments: Namespace) -> Output:
    seconds = flags.parse_assignments("--seconds", arguments.seconds)
    request = BudgetRequest(
        arguments.budget, seconds, arguments.annotations, arguments.out, _sweep_flags(arguments)
    )
    return _run(request, arguments)


def _sweep_flags(arguments: Namespace) -> Request:
    """Return the flags that `auto` and `plan` give to each of their sweeps."""
    return flags.request_of(
        arguments,
        "sweep",
        arguments.dataset,
        method="",
        data=arguments.data,
        seeds=arguments.seeds,
        **flags.placement_of(arguments),
    )


def _run(request: AnyRequest, arguments: Namespace) -> Output:
    result = run(request, detach=arguments.detach)
    if isinstance(result, Job):
        return submitted(result, arguments)
    return asdict(result), training_text.describe_result(result, request)

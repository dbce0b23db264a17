"""The commands that train: `sweep`, `train`, `auto`, `study` and `plan`."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import cast

from search_spaces.errors import UserError
from search_spaces.studies import SUMMARIES
from tuner._api.jobs import Job
from tuner._api.training import run
from tuner._cli import dry_run_text, flags, training_text
from tuner._cli.command import Command, Flag, common, further, positional
from tuner._cli.jobs import submitted
from tuner._cli.output import Output
from tuner._jobs.commands import AnyRequest
from tuner._requests import DEFAULT_MINUTES, AutoRequest, BudgetRequest, Request, StudyRequest
from tuner._results import SweepResult, TrainResult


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


def run_auto(arguments: Namespace) -> Output:
    from tuner._auto.command import dry_run_auto

    request = AutoRequest(arguments.max_minutes, _sweep_flags(arguments))
    if arguments.dry_run:
        estimate = dry_run_auto(request)
        return asdict(estimate), dry_run_text.describe_auto(estimate)
    return _run(request, arguments)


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


_PROBE_PRESET = flags.preset_flag("probe; tiny for digits")

AUTO = Command(
    "auto",
    "find the best model for a dataset, within a time limit",
    "Try backbones, heads and methods on frozen features, and choose the best on validation. It "
    "ends with a leaderboard, the winner's test score and the command that exports the winner.",
    {
        "Find the best model for a dataset that you have added": "tuner auto pets",
        "See what it would try in ten minutes": "tuner auto pets --max-minutes 10 --dry-run",
    },
    run_auto,
    (
        positional(flags.DATASET),
        common(
            Flag(
                "--max-minutes",
                type=float,
                default=DEFAULT_MINUTES,
                metavar="N",
                help="start no candidate that would end after this many minutes of training; "
                f"computing the features takes extra time (default: {DEFAULT_MINUTES:g})",
            ),
            flags.dry_run_flag("the candidates, with the time and disk space for their features"),
            flags.DATA,
            flags.SET,
        ),
        further(
            _PROBE_PRESET,
            flags.seeds_flag("how many seeds score each candidate"),
            flags.PLUGIN,
            flags.TRACKING_URI,
        ),
        flags.PLACEMENT,
    ),
)
SWEEP = Command(
    "sweep",
    "search one method's hyperparameters, and score the best",
    "Search a method's hyperparameters on validation, then score the winner on the test split "
    "with several seeds. Finished epochs are kept, so run the command again to resume it, to "
    "extend a grid or to add seeds.",
    {
        "Try it on built-in data, with no download": "tuner sweep digits cs_cd",
        "Search on frozen features of your own images, with your own grid": (
            "tuner sweep pets em --preset probe --grid alpha=0.1,0.3,1"
        ),
    },
    run_sweep,
    (
        positional(flags.DATASET, flags.METHOD),
        common(
            flags.DATA,
            flags.PRESET,
            flags.SET,
            flags.seeds_flag("how many seeds score the winner", default=None),
            flags.dry_run_flag("the stages, the epochs and the disk space needed"),
        ),
        flags.SEARCH,
        flags.PLACEMENT,
        further(flags.PLUGIN, flags.TRACKING_URI),
    ),
)
TRAIN = Command(
    "train",
    "train one trial, without a search",
    "Train one trial in this process, without Ray, so that a debugger can reach it. A "
    "hyperparameter that you do not set takes the middle value of its grid.",
    {"Train with one value of lambda": "tuner train digits cs --set lambda=0.2"},
    run_train,
    (
        positional(flags.DATASET, flags.METHOD),
        common(
            flags.DATA,
            flags.PRESET,
            flags.SET,
            Flag(
                "--seed",
                type=int,
                default=0,
                metavar="N",
                help="the seed of the initial weights and the batch order (default: 0)",
            ),
        ),
        further(flags.PLUGIN, flags.TRACKING_URI),
    ),
)
STUDY = Command(
    "study",
    "compare methods, or run an ablation",
    "Run all the sweeps that answer one question: a built-in study such as `comparison`, or an "
    "ablation that you describe in a YAML file. The built-in studies are the experiments of two "
    "papers, on label cardinality (Gharib et al. 2025) and on the cost of annotation. "
    "`tuner report` then writes a study's tables and figures.",
    {
        "Compare three methods on built-in data": (
            "tuner study comparison digits --methods an,em,cs"
        ),
        "See what a comparison on COCO would cost on frozen features": (
            "tuner study comparison coco --data data/coco --preset probe --dry-run"
        ),
    },
    run_study,
    (
        positional(
            Flag("name", metavar="NAME|FILE", help="a built-in study, or a YAML file of your own"),
            Flag("datasets", metavar="DATASET", nargs="+", help="the datasets to run it on"),
        ),
        common(
            Flag(
                "--data",
                **flags.repeatable("NAME=DIR"),
                help="a benchmark's folder, such as coco=data/coco; with one dataset, the folder "
                "alone is enough; repeatable",
            ),
            Flag(
                "--methods",
                default="",
                metavar="A,B",
                help="the methods to compare (default: those of the paper)",
            ),
            flags.PRESET,
            flags.SET,
            flags.seeds_flag("how many seeds score each winner", default=None),
            flags.dry_run_flag("the sweeps, the epochs and the disk space needed"),
        ),
        flags.SEARCH,
        flags.PLACEMENT,
        further(flags.PLUGIN, flags.TRACKING_URI),
    ),
    # A study file may name its own metric.
    defaults={"metric": None},
    choices=SUMMARIES,
)
PLAN = Command(
    "plan",
    "find the best way to spend a labelling budget",
    "Simulate ways to spend your labelling time, such as one label on many images or all labels "
    "on few, and recommend the one that gives the best model.",
    {
        "Plan 40 hours, with the times that `tuner annotate` measured": (
            "tuner plan pilot --budget 40"
        ),
        "Say that all the labels of one image take 25 seconds": (
            "tuner plan pilot --budget 40 --seconds ipa=25"
        ),
    },
    run_plan,
    (
        positional(
            Flag("dataset", metavar="DATASET", help="a fully labelled pilot dataset to simulate on")
        ),
        common(
            Flag(
                "--budget",
                type=float,
                required=True,
                metavar="HOURS",
                help="the total time that you can spend on labelling; required",
            ),
            Flag(
                "--seconds",
                **flags.repeatable("MODE=S"),
                help="the seconds that one image takes in a mode of `tuner annotate`: lpa-1, "
                "lpa-2, lpa-3, ipa or count; repeatable",
            ),
            Flag(
                "--annotations",
                metavar="NAME",
                help="take the times from this project of `tuner annotate` "
                "(default: from all the workspace's projects)",
            ),
            Flag(
                "--out",
                type=Path,
                metavar="DIR",
                help="the folder for the page, its tables and its figure "
                "(default: under reports in the workspace)",
            ),
        ),
        further(
            flags.DATA,
            _PROBE_PRESET,
            flags.SET,
            flags.seeds_flag("how many random samples of the images to simulate, at least 2"),
            flags.TRACKING_URI,
        ),
        flags.PLACEMENT,
    ),
    defaults={"plugin": ()},
)

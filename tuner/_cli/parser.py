"""Lists the commands, builds the argument parser, and suggests a correction for a typo."""

import argparse
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from search_spaces.errors import UserError, nearest_hint, unknown_choice
from tuner._cli import annotate, data, evaluate, jobs, results, review, training, workspace
from tuner._cli.flags import add_jobs_address_flag, add_plugin_flag
from tuner._cli.output import Output


@dataclass(frozen=True)
class _Command:
    name: str
    help: str
    add_flags: Callable[[argparse.ArgumentParser], None] | None
    run: Callable[[argparse.Namespace], Output]


_COMMANDS = (
    _Command(
        "auto",
        "find the best model for a dataset, within a time limit",
        training.add_auto_flags,
        training.run_auto,
    ),
    _Command(
        "sweep",
        "search a method's parameters, then score the winner on several seeds",
        training.add_sweep_flags,
        training.run_sweep,
    ),
    _Command(
        "train",
        "train one trial in this process, without Ray",
        training.add_train_flags,
        training.run_train,
    ),
    _Command(
        "study",
        "run an experiment from the papers, or an ablation of your own",
        training.add_study_flags,
        training.run_study,
    ),
    _Command(
        "jobs",
        "list the commands that were submitted with --detach",
        add_jobs_address_flag,
        jobs.run_jobs,
    ),
    _Command("logs", "print a job's output", jobs.add_logs_flags, jobs.run_logs),
    _Command("wait", "wait for a job, and print its result", jobs.add_job_flags, jobs.run_wait),
    _Command("cancel", "stop a job, and keep its epochs", jobs.add_job_flags, jobs.run_cancel),
    _Command("resume", "queue a stopped job again", jobs.add_job_flags, jobs.run_resume),
    _Command(
        "report",
        "write tables, figures and an audit from the runs in MLflow",
        results.add_report_flags,
        results.run_report,
    ),
    _Command(
        "export",
        "write a sweep's winner as one model file",
        results.add_export_flags,
        results.run_export,
    ),
    _Command(
        "evaluate",
        "score an exported model on labelled images, and show its worst mistakes",
        evaluate.add_evaluate_flags,
        evaluate.run_evaluate,
    ),
    _Command(
        "predict",
        "label images with an exported model",
        results.add_predict_flags,
        results.run_predict,
    ),
    _Command(
        "plan",
        "find the best way to spend a labelling budget",
        training.add_plan_flags,
        training.run_plan,
    ),
    _Command(
        "annotate",
        "label images in a web page, and make a dataset of the answers",
        annotate.add_annotate_flags,
        annotate.run_annotate,
    ),
    _Command(
        "review",
        "find labels that are probably wrong or missing, and the images to label next",
        review.add_review_flags,
        review.run_review,
    ),
    _Command(
        "status",
        "show the workspace's sweeps and studies",
        None,
        workspace.run_status,
    ),
    _Command(
        "list",
        "show the datasets, methods, presets, settings and studies",
        add_plugin_flag,
        workspace.run_list,
    ),
    _Command(
        "ui",
        "open MLflow's web interface on the workspace's runs",
        workspace.add_ui_flags,
        workspace.run_ui,
    ),
    _Command(
        "gc",
        "delete old checkpoints to free disk space",
        workspace.add_gc_flags,
        workspace.run_gc,
    ),
    _Command(
        "doctor",
        "check this machine, a Ray cluster, or a cluster's YAML file",
        workspace.add_doctor_flags,
        workspace.run_doctor,
    ),
)
_DATA_COMMANDS = (
    _Command(
        "check",
        "count the labels of a label file or a dataset, and look for problems",
        data.add_data_check_flags,
        data.run_data_check,
    ),
    _Command(
        "add",
        "add a label file to the workspace as a dataset",
        data.add_data_add_flags,
        data.run_data_add,
    ),
    _Command(
        "fetch",
        "download a benchmark from its official host",
        data.add_data_fetch_flags,
        data.run_data_fetch,
    ),
)


class _Parser(argparse.ArgumentParser):
    """Raises `UserError` where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parse a command line. The result's `run` is the function that runs the command."""
    try:
        arguments, unknown = build_parser().parse_known_args(argv)
    except UserError:
        _check_command_names(argv)
        raise
    if unknown:
        raise _unknown_argument(arguments.parser, unknown[0])
    if getattr(arguments, "detach", False) and getattr(arguments, "dry_run", False):
        raise UserError("--dry-run trains nothing, so there is no job to detach. Keep one flag.")
    return arguments


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tuner",
        description="Staged hyperparameter search for learning from partial labels.",
        epilog="Start with: tuner sweep digits cs_cd",
        allow_abbrev=False,
    )
    _add_global_flags(parser)
    parser.set_defaults(workspace=None, storage=None, json=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_commands(commands, _COMMANDS)

    text = "check, add or fetch a dataset"
    data_parser = commands.add_parser("data", help=text, description=text, allow_abbrev=False)
    _add_global_flags(data_parser)
    actions = data_parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    _add_commands(actions, _DATA_COMMANDS)
    return parser


def _add_commands(subparsers: Any, commands: Iterable[_Command]) -> None:
    for command in commands:
        parser = subparsers.add_parser(
            command.name, help=command.help, description=command.help, allow_abbrev=False
        )
        if command.add_flags:
            command.add_flags(parser)
        _add_global_flags(parser)
        parser.set_defaults(run=command.run, parser=parser)


def _add_global_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that may come before or after the command's name."""
    # They have no defaults, since a subcommand's default would overwrite a flag given before it.
    parser.add_argument(
        "--workspace",
        type=Path,
        metavar="DIR",
        default=argparse.SUPPRESS,
        help="the folder for checkpoints, results and caches "
        "(default: $TUNER_WORKSPACE, or ./tuner-workspace)",
    )
    parser.add_argument(
        "--storage",
        metavar="DIR|S3",
        default=argparse.SUPPRESS,
        help="a folder or S3 address that a cluster's nodes share "
        "(default: $TUNER_STORAGE, or the last one given)",
    )
    parser.add_argument(
        "--json", action="store_true", default=argparse.SUPPRESS, help="print the result as JSON"
    )


def _check_command_names(argv: Sequence[str] | None) -> None:
    """If the command's name is misspelt, raise an error that suggests the nearest one."""
    words = _skip_global_flags("tuner", argv)
    _check_first_word("command", words, [*(command.name for command in _COMMANDS), "data"])
    if words[:1] == ["data"]:
        words = _skip_global_flags("tuner data", words[1:])
        _check_first_word("action", words, [command.name for command in _DATA_COMMANDS])


def _skip_global_flags(program: str, argv: Sequence[str] | None) -> list[str]:
    parser = _Parser(prog=program, add_help=False, allow_abbrev=False)
    _add_global_flags(parser)
    parser.add_argument("words", nargs=argparse.REMAINDER)
    arguments, _ = parser.parse_known_args(argv)
    return arguments.words


def _check_first_word(kind: str, words: Sequence[str], names: Sequence[str]) -> None:
    if words and words[0] not in names:
        raise unknown_choice(kind, words[0], names) from None


def _unknown_argument(parser: argparse.ArgumentParser, word: str) -> UserError:
    if word.startswith("-"):
        flags = ["-h", "--help", *re.findall(r"--[a-z-]+", parser.format_usage())]
        hint = nearest_hint(word.partition("=")[0], flags)
    elif "=" in word:
        hint = f" Did you mean --set {word}?"
    else:
        hint = ""
    return UserError(f"{parser.prog} does not take {word}.{hint} See `{parser.prog} --help`.")

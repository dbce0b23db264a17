"""The commands and their flags."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from search_spaces.errors import UserError, nearest_hint, unknown_choice
from tuner._cli import (
    annotate,
    auto,
    doctor,
    export,
    gc,
    listing,
    plan,
    predict,
    report,
    status,
    study,
    sweep,
    train,
    ui,
)
from tuner._cli.data import add, check, fetch

_COMMANDS = {
    "auto": (auto, "find the best model that the labels allow, within a time limit"),
    "sweep": (sweep, "search a method's parameters, then score the winner on several seeds"),
    "train": (train, "train one trial in this process"),
    "study": (study, "run an experiment of either paper, or an ablation of your own"),
    "report": (report, "turn the record into tables, figures and an audit"),
    "export": (export, "write a sweep's winner as one model file"),
    "predict": (predict, "label images with an exported model"),
    "plan": (plan, "find the best way to spend a labelling budget"),
    "annotate": (annotate, "label images in a web page, and make a dataset of the answers"),
    "status": (status, "show the workspace's sweeps"),
    "list": (listing, "show the datasets, methods, presets, settings and studies"),
    "ui": (ui, "open MLflow on the workspace"),
    "gc": (gc, "free the disk that old checkpoints take"),
    "doctor": (doctor, "check this machine, a cluster, or a cluster's file"),
}
_DATA_COMMANDS = {
    "check": (check, "count and check a label file, or a dataset by name"),
    "add": (add, "make a label file a dataset of the workspace"),
    "fetch": (fetch, "download a benchmark from its official host"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")

    def _check_value(self, action: argparse.Action, value: str) -> None:
        if action.choices is not None and value not in action.choices:
            raise unknown_choice(action.dest, value, action.choices)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    arguments, unknown = build_parser().parse_known_args(argv)
    if unknown:
        command, word = arguments.parser, unknown[0]
        hint = nearest_hint(word.partition("=")[0], command._option_string_actions)
        if not word.startswith("-"):
            hint = f" Did you mean --set {word}?" if "=" in word else ""
        raise UserError(f"{command.prog} does not take {word}.{hint} See `{command.prog} --help`.")
    return arguments


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tuner",
        description="Staged hyperparameter search for learning from partial labels.",
        epilog="Start with: tuner sweep digits cs_cd",
        allow_abbrev=False,
    )
    _add_shared(parser)
    parser.set_defaults(workspace=None, storage=None, json=False)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_commands(subparsers, _COMMANDS)
    text = "check, add or fetch a dataset"
    data = subparsers.add_parser("data", help=text, description=text, allow_abbrev=False)
    _add_shared(data)
    _add_commands(
        data.add_subparsers(dest="action", required=True, metavar="ACTION"), _DATA_COMMANDS
    )
    return parser


def _add_commands(subparsers: Any, commands: Mapping[str, tuple[ModuleType, str]]) -> None:
    for name, (module, text) in commands.items():
        parser = subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        module.add_arguments(parser)
        _add_shared(parser)
        parser.set_defaults(run=module.run, parser=parser)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    # No defaults here: a subcommand's would hide a flag that was given before it.
    parser.add_argument(
        "--workspace",
        type=Path,
        metavar="DIR",
        default=argparse.SUPPRESS,
        help="default: $TUNER_WORKSPACE, or ./tuner-workspace",
    )
    parser.add_argument(
        "--storage",
        metavar="DIR|S3",
        default=argparse.SUPPRESS,
        help="what a cluster's nodes share (default: $TUNER_STORAGE, or the last one given)",
    )
    parser.add_argument(
        "--json", action="store_true", default=argparse.SUPPRESS, help="print the result as JSON"
    )

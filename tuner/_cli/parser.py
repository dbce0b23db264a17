"""The commands and their flags."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from search_spaces.errors import UserError, nearest_hint, unknown_choice
from tuner._cli import annotate, doctor, export, gc, plan, predict, report, study
from tuner._cli.data import add, check, fetch
from tuner._cli.flags import add_plugin, add_search, add_settings

_COMMANDS = {
    "sweep": "search a method's parameters, then score the winner on several seeds",
    "train": "train one trial in this process",
    "study": "run an experiment of either paper, or an ablation of your own",
    "report": "turn the record into tables, figures and an audit",
    "export": "write a sweep's winner as one model file",
    "predict": "label images with an exported model",
    "plan": "find the best way to spend a labelling budget",
    "annotate": "label images in a web page, and make a dataset of the answers",
    "status": "show the workspace's sweeps",
    "list": "show the datasets, methods, presets, settings and studies",
    "ui": "open MLflow on the workspace",
    "gc": "free the disk that old checkpoints take",
    "doctor": "check this machine, a cluster, or a cluster's file",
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
    parser = _Parser(
        prog="tuner",
        description="Staged hyperparameter search for learning from partial labels.",
        epilog="Start with: tuner sweep digits cs_cd",
        allow_abbrev=False,
    )
    _add_shared(parser)
    parser.set_defaults(workspace=None, storage=None, json=False)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in _COMMANDS.items()
    }
    _add_trial(commands["sweep"])
    add_search(commands["sweep"])
    _add_trial(commands["train"])
    add_plugin(commands["list"])
    _attach(commands["study"], study)
    _attach(commands["report"], report)
    _attach(commands["plan"], plan)
    _attach(commands["gc"], gc)
    _attach(commands["doctor"], doctor)
    _attach(commands["export"], export)
    _attach(commands["predict"], predict)
    _attach(commands["annotate"], annotate)
    commands["ui"].add_argument("--port", type=int, help="default: 5000, or else any free port")
    text = "check, add or fetch a dataset"
    data = subparsers.add_parser("data", help=text, description=text, allow_abbrev=False)
    _add_shared(data)
    actions = data.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, (module, text) in _DATA_COMMANDS.items():
        commands[name] = actions.add_parser(name, help=text, description=text, allow_abbrev=False)
        _attach(commands[name], module)
    for command in commands.values():
        _add_shared(command)

    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        command, word = commands[getattr(arguments, "action", arguments.command)], unknown[0]
        hint = nearest_hint(word.partition("=")[0], command._option_string_actions)
        if not word.startswith("-"):
            hint = f" Did you mean --set {word}?" if "=" in word else ""
        raise UserError(f"{command.prog} does not take {word}.{hint} See `{command.prog} --help`.")
    return arguments


def _attach(parser: argparse.ArgumentParser, command: ModuleType) -> None:
    command.add_arguments(parser)
    parser.set_defaults(run=command.run)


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


def _add_trial(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="coco, voc, nus, cub, digits, or an added name")
    add("method", metavar="METHOD", help="see `tuner list`")
    add("--data", type=Path, metavar="DIR", help="the dataset, in its official layout")
    add_settings(parser)
    add_plugin(parser)

"""Lists the commands, builds the argument parser, and suggests a correction for a typo."""

import argparse
import os
import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from search_spaces.errors import UserError, nearest_hint, unknown_choice
from tuner._cli import annotate, data, evaluate, jobs, results, review, training, workspace
from tuner._cli.command import Command, Flag, Group, add_groups
from tuner._cli.flags import GLOBAL
from tuner._cli.output import paragraphs

COMMANDS_BY_TASK = {
    "Prepare data": (
        data.ADD,
        data.CHECK,
        data.FETCH,
        annotate.ANNOTATE,
        review.REVIEW,
        training.PLAN,
    ),
    "Train": (training.AUTO, training.SWEEP, training.STUDY, training.TRAIN),
    "Use the results": (results.REPORT, results.EXPORT, evaluate.EVALUATE, results.PREDICT),
    "Follow background jobs": (jobs.JOBS, jobs.LOGS, jobs.WAIT, jobs.CANCEL, jobs.RESUME),
    "Inspect and maintain": (
        workspace.STATUS,
        workspace.LIST,
        workspace.UI,
        workspace.GC,
        workspace.DOCTOR,
    ),
}
COMMANDS = tuple(command for commands in COMMANDS_BY_TASK.values() for command in commands)

_INTRODUCTION = """\
Train multi-label image classifiers from partial labels, and compare methods.

Start with a search on built-in data, which needs no download:
  tuner sweep digits cs_cd
  tuner report

Or get the best model for your own images and a spreadsheet of their tags:
  tuner data add pets labels.csv
  tuner auto pets"""
_MORE_HELP = "`tuner COMMAND --help` shows a command's options, with examples."
_HELP = Flag("-h", "--help", action="help", help="show this help")
_WIDEST_TEXT = 100


class _Formatter(argparse.RawDescriptionHelpFormatter):
    """Keeps the line breaks of the examples, and keeps lines short in a wide terminal."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=_text_width())


class _Parser(argparse.ArgumentParser):
    """Raises `UserError` where argparse would print its usage and exit."""

    def __init__(self, **options: Any) -> None:
        super().__init__(add_help=False, allow_abbrev=False, formatter_class=_Formatter, **options)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parse a command line. The result's `run` is the function that runs the command."""
    parser = build_parser()
    # The shell sets this variable when it calls the program to complete a word.
    if "_ARGCOMPLETE" in os.environ:
        from tuner._cli.completion import complete_and_exit

        complete_and_exit(parser)
    try:
        arguments, unknown = parser.parse_known_args(argv)
    except UserError:
        _check_command_names(argv)
        raise
    if unknown:
        raise _unknown_argument(arguments.declared, unknown[0])
    if getattr(arguments, "detach", False) and getattr(arguments, "dry_run", False):
        raise UserError("--dry-run trains nothing, so there is no job to detach. Keep one flag.")
    return arguments


def build_parser() -> argparse.ArgumentParser:
    tasks = (_command_lines(task, commands) for task, commands in COMMANDS_BY_TASK.items())
    parser = _Parser(
        prog="tuner",
        usage="tuner COMMAND [options]",
        description=paragraphs([_INTRODUCTION], *tasks, [_MORE_HELP]),
    )
    _add_flags(parser, ())
    parser.set_defaults(workspace=None, storage=None, json=False)
    commands = _add_subcommands(parser, "command")

    data_commands = [command for command in COMMANDS if command.name.startswith("data ")]
    data_parser = commands.add_parser(
        "data",
        help="add, check or download a dataset",
        usage="tuner data ACTION [options]",
        description=paragraphs(_command_lines("Commands", data_commands), [_MORE_HELP]),
    )
    _add_flags(data_parser, ())
    actions = _add_subcommands(data_parser, "action")
    for command in COMMANDS:
        _add_command(actions if command in data_commands else commands, command)
    return parser


def _add_subcommands(parser: argparse.ArgumentParser, name: str) -> Any:
    # The parser's description lists them by task, so argparse's own list is hidden.
    return parser.add_subparsers(
        dest=name, required=True, metavar=name.upper(), prog=parser.prog, help=argparse.SUPPRESS
    )


def _add_command(subparsers: Any, command: Command) -> None:
    examples = ["examples:"]
    for purpose, line in command.examples.items():
        examples += [f"  # {purpose}", f"  {line}"]
    choices = ["built in:", *_columns(command.choices)] if command.choices else []
    parser = subparsers.add_parser(
        command.name.split()[-1],
        help=command.summary,
        usage=command.usage,
        description=paragraphs(textwrap.wrap(command.description, _text_width()), examples),
        epilog=paragraphs(choices),
    )
    _add_flags(parser, command.groups)
    parser.set_defaults(run=command.run, declared=command, **command.defaults)


def _add_flags(parser: argparse.ArgumentParser, groups: Iterable[Group]) -> None:
    add_groups(parser, [*groups, Group(GLOBAL.title, (*GLOBAL.flags, _HELP))])


def _command_lines(title: str, commands: Iterable[Command]) -> list[str]:
    width = max(len(command.name) for command in COMMANDS)
    return [f"{title}:", *_columns({each.name.ljust(width): each.summary for each in commands})]


def _columns(descriptions: Mapping[str, str]) -> list[str]:
    """Lay out names beside their descriptions, which wrap within their own column."""
    width = max(map(len, descriptions))
    lines: list[str] = []
    for name, text in descriptions.items():
        start = f"  {name:{width}}  "
        lines += textwrap.wrap(
            text, _text_width(), initial_indent=start, subsequent_indent=" " * len(start)
        )
    return lines


def _text_width() -> int:
    return max(40, min(shutil.get_terminal_size().columns - 2, _WIDEST_TEXT))


def _check_command_names(argv: Sequence[str] | None) -> None:
    """If the command's name is misspelt, raise an error that suggests the nearest one."""
    names = [command.name.split() for command in COMMANDS]
    words = _skip_global_flags("tuner", argv)
    _check_first_word("command", words, list(dict.fromkeys(name[0] for name in names)))
    if words[:1] == ["data"]:
        words = _skip_global_flags("tuner data", words[1:])
        _check_first_word("action", words, [name[1] for name in names if name[0] == "data"])


def _skip_global_flags(program: str, argv: Sequence[str] | None) -> list[str]:
    parser = _Parser(prog=program)
    add_groups(parser, [GLOBAL])
    parser.add_argument("words", nargs=argparse.REMAINDER)
    arguments, _ = parser.parse_known_args(argv)
    return arguments.words


def _check_first_word(kind: str, words: Sequence[str], names: Sequence[str]) -> None:
    if words and words[0] not in names:
        raise unknown_choice(kind, words[0], names) from None


def _unknown_argument(command: Command, word: str) -> UserError:
    if word.startswith("-"):
        known = (*command.flags, _HELP, *GLOBAL.flags)
        flags = [name for flag in known if not flag.is_positional for name in flag.names]
        hint = nearest_hint(word.partition("=")[0], flags)
    elif "=" in word:
        hint = f" Did you mean --set {word}?"
    else:
        hint = ""
    program = f"tuner {command.name}"
    return UserError(f"{program} does not take {word}.{hint} See `{program} --help`.")

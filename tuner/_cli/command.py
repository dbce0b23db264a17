"""How a command declares its flags and examples. `--help` and the manual's reference show them."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tuner._cli.output import Output


class Flag:
    """A flag or a positional argument. It takes the arguments of argparse's `add_argument`.

    The user may give only one of a group's flags that have the same `either`.
    """

    def __init__(self, *names: str, help: str, either: str = "", **options: Any) -> None:
        self.names = names
        self.help = help
        self.either = either
        self.options = options

    @property
    def is_positional(self) -> bool:
        return not self.names[0].startswith("-")

    @property
    def spelling(self) -> str:
        """How it is typed, such as `--seeds N` or `[METHOD]`."""
        value = self.options.get("metavar", "")
        if self.is_positional:
            forms = {None: value, "?": f"[{value}]", "+": f"{value}..."}
            return forms[self.options.get("nargs")]
        return f"{', '.join(self.names)} {value}".strip()


@dataclass(frozen=True)
class Group:
    """Flags that `--help` shows under one title."""

    title: str
    flags: Sequence[Flag]


@dataclass(frozen=True)
class Command:
    """A subcommand of `tuner`."""

    name: str
    """The words after `tuner`, such as `sweep` or `data add`."""
    summary: str
    """Its line in `tuner --help`."""
    description: str
    examples: Mapping[str, str]
    """One or two command lines, each under a description of what it does."""
    run: Callable[[Namespace], Output]
    groups: Sequence[Group] = ()
    """Its positional arguments and flags, with the most used first."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """Values that `run` gets if no flag gives them. They replace the flags' own defaults."""
    choices: Mapping[str, str] = field(default_factory=dict)
    """The built-in values of its first argument, each with a description."""

    @property
    def flags(self) -> Iterator[Flag]:
        return (flag for group in self.groups for flag in group.flags)

    @property
    def usage(self) -> str:
        needed = (each for each in self.flags if each.is_positional or each.options.get("required"))
        return " ".join(["tuner", self.name, *(each.spelling for each in needed), "[options]"])


def positional(*flags: Flag) -> Group:
    return Group("arguments", flags)


def common(*flags: Flag) -> Group:
    return Group("common options", flags)


def further(*flags: Flag) -> Group:
    return Group("further options", flags)


def add_groups(parser: ArgumentParser, groups: Iterable[Group]) -> None:
    for group in groups:
        section = parser.add_argument_group(group.title)
        exclusive = dict.fromkeys(flag.either for flag in group.flags if flag.either)
        homes = {name: section.add_mutually_exclusive_group() for name in exclusive}
        for flag in group.flags:
            # argparse reads % as the start of a format.
            text = flag.help.replace("%", "%%")
            homes.get(flag.either, section).add_argument(*flag.names, help=text, **flag.options)

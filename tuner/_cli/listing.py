"""`tuner list`."""

from argparse import ArgumentParser, Namespace

from tuner._cli.flags import add_plugin
from tuner._workspace.workspace import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    add_plugin(parser)


def run(arguments: Namespace) -> tuple[dict[str, object], str]:
    from tuner._cli.catalogue import catalogue, describe_catalogue

    content = catalogue(Workspace.locate(arguments.workspace), arguments.plugin)
    return content, describe_catalogue(content)

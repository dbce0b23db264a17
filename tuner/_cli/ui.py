"""`tuner ui`."""

from argparse import ArgumentParser, Namespace
from typing import NoReturn

from tuner._cli.output import print_result
from tuner._workspace.workspace import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, help="default: 5000, or else any free port")


def run(arguments: Namespace) -> NoReturn:
    from tuner._cli.browser import open_if_watched
    from tuner._tracking.ui import serving

    with serving(Workspace.locate(arguments.workspace), arguments.port) as (url, server):
        print_result(arguments, {"url": url}, f"MLflow is at {url}. Ctrl-C stops it.")
        open_if_watched(f"{url}/#/experiments")
        raise ChildProcessError(f"MLflow ended with status {server.wait()}")

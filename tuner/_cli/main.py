"""The entry point. It runs one command, and turns its errors into a message and an exit status."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from trainables.io.streams import surviving_closed_streams
from tuner._api.calls import check_operating_system
from tuner._cli.output import print_result
from tuner._cli.parser import parse_arguments
from tuner._exits import FAILED, STOPPED, failure_of, treat_signals_like_ctrl_c
from tuner._jobs.messages import HEAD_COMMAND
from tuner._requests import is_jobs_address
from tuner._workspace.sharing import attach_storage, syncing_with_storage
from tuner._workspace.workspace import Workspace


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Return 0 for success, 1 for a failure, 2 for bad input or 130 for Ctrl-C."""
    with surviving_closed_streams():
        return _run(argv)


def _run(argv: Sequence[str] | None) -> int:
    try:
        check_operating_system()
        treat_signals_like_ctrl_c()
        if argv is None and sys.argv[1:] == [HEAD_COMMAND]:
            from tuner._jobs.head import answer_call

            return answer_call()
        arguments = parse_arguments(argv)
        with _using_storage(arguments):
            content, text = arguments.run(arguments)
            print_result(arguments, content, text)
        found_problems = arguments.command == "doctor" and not content["ok"]
        return FAILED if found_problems else 0
    except Exception as error:
        failure = failure_of(error)
        if failure is None:
            raise
        print(f"tuner: {failure.message}", file=sys.stderr)
        return failure.status
    except KeyboardInterrupt as interrupt:
        print("\nStopped.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return STOPPED


def _using_storage(arguments: Namespace) -> AbstractContextManager[None]:
    """Connect the workspace to `--storage` before the command runs."""
    # `doctor` only tests the storage, and `predict` has no workspace.
    if arguments.command in ("doctor", "predict"):
        return nullcontext()
    # A dry run only looks at the storage, and with a cluster's Jobs API, it is the head's.
    if getattr(arguments, "dry_run", False) or is_jobs_address(getattr(arguments, "address", None)):
        return nullcontext()
    workspace = Workspace.locate(arguments.workspace)
    # The other commands upload their changes themselves, since Python calls them too.
    if arguments.command in ("data", "annotate", "review"):
        return syncing_with_storage(workspace, arguments.storage)
    attach_storage(workspace, arguments.storage)
    return nullcontext()

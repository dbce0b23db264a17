"""Running a command: its output, its errors and its exit status."""

import json
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict

from search_spaces.errors import UserError
from trainables.files import is_disk_full
from tuner._cli.flags import request_of, search_of
from tuner._cli.parser import parse_arguments
from tuner._request import Request
from tuner._results import TrainingError, TrainResult
from tuner._wording import first_line
from tuner._workspace.sharing import attach_storage, shared_storage
from tuner._workspace.workspace import Workspace


def main(argv: Sequence[str] | None = None) -> int:
    # Ray and MLflow run in processes of their own, so every way out must pass their clean-up.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    try:
        arguments = parse_arguments(argv)
        commands = {"sweep": _sweep, "train": _train, "status": _status, "list": _list, "ui": _ui}
        with _in_storage(arguments):
            if arguments.command in commands:
                commands[arguments.command](arguments)
            else:
                content, text = arguments.run(arguments)
                _print(arguments, content, text)
                return 1 if arguments.command == "doctor" and not content["ok"] else 0
    except UserError as error:
        print(f"tuner: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if is_disk_full(error):
            way_out = "Make room, perhaps with `tuner gc --all`, and run the same command again."
            print(f"tuner: out of space: {first_line(str(error))}\n{way_out}", file=sys.stderr)
        elif isinstance(error, TrainingError | OSError):
            print(f"tuner: {error}", file=sys.stderr)
        else:
            raise
        return 1
    except KeyboardInterrupt as interrupt:
        print("\nStopped.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return 130
    return 0


@contextmanager
def _in_storage(arguments: Namespace) -> Iterator[None]:
    """Commands that train keep the storage up to date themselves, and `doctor` examines it."""
    if arguments.command in ("doctor", "predict"):
        yield
        return
    workspace = Workspace.locate(arguments.workspace)
    attach_storage(workspace, arguments.storage)
    try:
        yield
    finally:
        writes = arguments.command in ("data", "annotate", "export", "report")
        if writes and (storage := shared_storage(workspace)):
            from tuner._workspace.mirror import push

            push(workspace, storage)


def _print(arguments: Namespace, content: Mapping[str, object], text: str) -> None:
    # A terminal that lacks ± or × should not cost the user a finished sweep's summary.
    encoding = sys.stdout.encoding or "utf-8"
    output = json.dumps(content, indent=2) if arguments.json else text
    print(output.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _request(arguments: Namespace, **more: object) -> Request:
    dataset, method, data = arguments.dataset, arguments.method, arguments.data
    return request_of(arguments, arguments.command, dataset, method, data=data, **more)


def _sweep(arguments: Namespace) -> None:
    from tuner._api import run
    from tuner._cli.summaries import describe_outlook, describe_sweep
    from tuner._driver.outlook import outlook_of
    from tuner._driver.setting_up import set_up

    seeds = {} if arguments.seeds is None else {"seeds": arguments.seeds}
    request = _request(arguments, **seeds, **search_of(arguments))
    if arguments.dry_run:
        with set_up(request, dry_run=True) as sweep:
            outlook = outlook_of(sweep)
        _print(arguments, asdict(outlook), describe_outlook(outlook))
    else:
        result = run(request)
        _print(arguments, asdict(result), describe_sweep(result, request))


def _train(arguments: Namespace) -> None:
    from tuner._api import run
    from tuner._cli.summaries import describe_train

    result = TrainResult._of(run(_request(arguments, seeds=1)))
    _print(arguments, asdict(result), describe_train(result))


def _status(arguments: Namespace) -> None:
    from tuner._cli.status import describe_status, status_of

    status = status_of(Workspace.locate(arguments.workspace))
    _print(arguments, status, describe_status(status))


def _list(arguments: Namespace) -> None:
    from tuner._cli.listing import catalogue, describe_catalogue

    content = catalogue(Workspace.locate(arguments.workspace), arguments.plugin)
    _print(arguments, content, describe_catalogue(content))


def _ui(arguments: Namespace) -> None:
    import webbrowser

    from tuner._tracking.ui import serving

    with serving(Workspace.locate(arguments.workspace), arguments.port) as (url, server):
        _print(arguments, {"url": url}, f"MLflow is at {url}. Ctrl-C stops it.")
        has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
        if sys.stdout.isatty() and has_screen:
            webbrowser.open(f"{url}/#/experiments")
        raise ChildProcessError(f"MLflow ended with status {server.wait()}")

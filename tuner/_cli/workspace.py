"""The commands that show or maintain a workspace: `status`, `list`, `ui`, `gc` and `doctor`."""

import sys
import textwrap
from argparse import Namespace
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from search_spaces.errors import UserError
from search_spaces.metrics import LABELS, MAP
from search_spaces.presets import PRESETS
from search_spaces.settings import assignments
from tuner._cli.command import Command, Flag, common, positional
from tuner._cli.flags import PLUGIN, parse_assignments, repeatable
from tuner._cli.output import Output, open_in_browser, paragraphs, print_result, table
from tuner._environment import switch_off_telemetry
from tuner._wording import counted, size
from tuner._workspace.workspace import Workspace

if TYPE_CHECKING:
    from tuner._workspace.garbage import FileGroup, Garbage

_PRESET_SETTINGS_SHOWN = ("lr", "batch_size", "epochs")
_LIST_COLUMN_WIDTHS = 70, 45
"""`tuner list` wraps its second and third columns at these numbers of characters."""


def run_status(arguments: Namespace) -> Output:
    from tuner._workspace.command import workspace_status

    status = workspace_status(Workspace.locate(arguments.workspace))
    return status, _describe_status(status)


def _describe_status(status: dict[str, Any]) -> str:
    entries = status["sweeps"] + status["studies"]
    if not entries:
        return f"No sweeps in {status['workspace']}. Start with: tuner sweep digits cs_cd"
    disk = ", ".join(f"{name} {size(count)}" for name, count in status["disk_bytes"].items())
    heading = [f"{status['workspace']}: {disk}"]
    if status["storage"]:
        heading.append(f"Checkpoints and results are in {status['storage']}")
    return paragraphs(heading, *map(_describe_status_entry, entries))


def _describe_status_entry(entry: dict[str, Any]) -> list[str]:
    facts = [(entry["state"], entry["progress"] or entry["updated"])]
    if result := entry.get("result"):
        facts.append(("chosen", assignments(result["best"])))
        if (metric := result.get("metric", MAP)) != MAP:
            facts += _score_rows(metric, result["val_score"], result["test_score"])
        facts += _score_rows(MAP, result["val_map"], result["test_map"])
    return [entry["command"], *table(facts)]


def _score_rows(metric: str, val: float, test: dict[str, Any]) -> list[tuple[str, str]]:
    spread = f" ± {test['std']:.2f}" if len(test["seeds"]) > 1 else ""
    label = LABELS[metric]
    return [(f"val {label}", f"{val:.2f}"), (f"test {label}", f"{test['mean']:.2f}{spread}")]


def run_list(arguments: Namespace) -> Output:
    from tuner._planning.list_command import list_choices

    sections = list_choices(Workspace.locate(arguments.workspace), arguments.plugin)
    blocks = [_describe_list_section(section, entries) for section, entries in sections.items()]
    return sections, paragraphs(*blocks)


def _describe_list_section(section: str, entries: dict[str, Any]) -> list[str]:
    heading = "Settings, for --set and --grid" if section == "settings" else section.title()
    rows: list[tuple[str, ...]] = []
    for name, entry in entries.items():
        texts = entry["summary"], _list_detail(section, name, entry)
        columns = (
            textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
            for text, width in zip(texts, _LIST_COLUMN_WIDTHS, strict=True)
        )
        rows += zip_longest([name], *columns, fillvalue="")
    return [heading, *table(rows)]


def _list_detail(section: str, name: str, entry: dict[str, Any]) -> str:
    """Return the third column of `tuner list`."""
    if section == "methods":
        return " ".join(entry["parameters"])
    if section == "presets":
        shown = {key: entry["settings"][key] for key in _PRESET_SETTINGS_SHOWN}
        if PRESETS[name].rate is None:
            return assignments(shown)
        del shown["lr"]
        return f"{assignments(shown)}; lr is computed from the numbers of features and train images"
    if section == "settings":
        return entry["accepts"]
    return ""


def run_ui(arguments: Namespace) -> NoReturn:
    from tuner._tracking.ui import serving

    with serving(Workspace.locate(arguments.workspace), arguments.port) as (url, server):
        print_result(arguments, {"url": url}, f"MLflow is at {url}. Ctrl-C stops it.")
        open_in_browser(url)
        raise ChildProcessError(f"MLflow ended with status {server.wait()}")


def run_gc(arguments: Namespace) -> Output:
    from tuner._workspace.command import collect_garbage
    from tuner._workspace.preview import preview
    from tuner._workspace.sharing import requested_storage

    def only_shows() -> bool:
        return arguments.dry_run or not (arguments.yes or sys.stdin.isatty())

    def confirm(garbage: "Garbage") -> bool:
        if only_shows():
            return False
        print(*_garbage_table(garbage), "", sep="\n", file=sys.stderr)
        return arguments.yes or _ask("Remove it?")

    workspace = Workspace.locate(arguments.workspace)
    with ExitStack() as stack:
        if arguments.dry_run and requested_storage(workspace, arguments.storage):
            workspace = stack.enter_context(preview(workspace, arguments.storage))
        garbage, freed = collect_garbage(workspace, arguments.all, confirm)
    if freed is not None:
        text = f"Freed {size(freed)}."
    elif not garbage.remove:
        text = paragraphs(_garbage_table(garbage), ["Nothing to remove."])
    elif only_shows():
        text = paragraphs(_garbage_table(garbage), ["Nothing was removed. Add --yes to remove it."])
    else:
        text = "Nothing was removed."
    content = {
        "remove": _totals_by_kind(garbage.remove),
        "keep": _totals_by_kind(garbage.keep),
        "freed_bytes": freed or 0,
    }
    return content, text


def _ask(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _totals_by_kind(groups: Mapping[str, "FileGroup"]) -> dict[str, dict[str, int]]:
    return {kind: {"files": len(each.sizes), "bytes": each.bytes} for kind, each in groups.items()}


def _garbage_table(garbage: "Garbage") -> list[str]:
    rows = [
        (action, kind, f"{len(files.sizes):,}", size(files.bytes))
        for action, groups in (("remove", garbage.remove), ("keep", garbage.keep))
        for kind, files in sorted(groups.items())
    ]
    return table([("", "", "Files", "Size"), *rows]) if rows else []


def run_doctor(arguments: Namespace) -> Output:
    switch_off_telemetry()
    if arguments.file and (arguments.address or arguments.data):
        raise UserError("a cluster's file is checked offline. Leave out --address and --data.")
    from tuner._doctor.command import run_checks

    folders = parse_assignments("--data", arguments.data)
    checks = run_checks(
        arguments.file,
        arguments.workspace,
        arguments.storage,
        {name: Path(folder) for name, folder in folders.items()},
        arguments.address,
    )
    problems = [check for check in checks if check.state == "problem"]
    warnings = [check for check in checks if check.state == "warning"]
    content = {
        "ok": not problems,
        "checks": [asdict(check) for check in checks],
        "warnings": [f"{check.name}: {check.detail}" for check in warnings],
    }
    rows = [(check.state, check.name, check.detail) for check in checks]
    totals = f"{counted(len(problems), 'problem')}, {counted(len(warnings), 'warning')}."
    return content, paragraphs(table(rows), [totals])


STATUS = Command(
    "status",
    "show the sweeps, the studies and the disk in use",
    "Show the state and result of each sweep and study in the workspace, and the disk in use.",
    {"See what has run": "tuner status"},
    run_status,
)
LIST = Command(
    "list",
    "show the datasets, methods, presets and settings",
    "Show the datasets, methods, presets, studies, metrics and settings that commands can name.",
    {
        "See what is built in": "tuner list",
        "Include a method of your own": "tuner list --plugin examples/focal.py",
    },
    run_list,
    (common(PLUGIN),),
)
UI = Command(
    "ui",
    "browse the runs in MLflow",
    "Serve MLflow's web interface on 127.0.0.1, open on the workspace's sweeps. Ctrl-C stops it.",
    {"Browse the sweeps and their curves": "tuner ui"},
    run_ui,
    (
        common(
            Flag(
                "--port",
                type=int,
                metavar="N",
                help="the port to listen on (default: 5000, or any free port if that is taken)",
            )
        ),
    ),
)
GC = Command(
    "gc",
    "free disk space",
    "Delete the checkpoints that belong to no winner, after asking. Results, winners and datasets "
    "are kept. Without a terminal, it deletes only with --yes.",
    {
        "See what would be deleted": "tuner gc --dry-run",
        "Delete it, and the caches too, without asking": "tuner gc --all --yes",
    },
    run_gc,
    (
        common(
            Flag(
                "--dry-run",
                action="store_true",
                either="asking",
                help="only show what would be deleted",
            ),
            Flag("--yes", action="store_true", either="asking", help="delete without asking"),
            Flag(
                "--all",
                action="store_true",
                help="also delete the caches, and the checkpoints of unfinished commands",
            ),
        ),
    ),
)
DOCTOR = Command(
    "doctor",
    "check this machine, a cluster or a cluster file",
    "Check that this machine or a Ray cluster is ready to train, or that a cluster's YAML file is "
    "ready to launch. The exit status is 1 if it finds a problem.",
    {
        "Check this machine, and a benchmark's folder": "tuner doctor --data coco=data/coco",
        "Check a cluster file before you launch it": "tuner doctor cluster.yaml",
    },
    run_doctor,
    (
        positional(
            Flag(
                "file",
                type=Path,
                nargs="?",
                metavar="FILE",
                help="a cluster's YAML file, to check without connecting to anything",
            )
        ),
        common(
            Flag(
                "--data",
                **repeatable("NAME=DIR"),
                help="also check this dataset in this folder; repeatable",
            ),
            Flag(
                "--address",
                metavar="ADDRESS",
                help="also check every running node of this Ray cluster: `auto`, or HOST:PORT",
            ),
        ),
    ),
)

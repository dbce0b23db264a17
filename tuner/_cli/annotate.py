"""The `annotate` command, which serves the labelling page or summarises its answers."""

import json
import os
from argparse import ArgumentParser, Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tuner._cli.flags import add_reading_flags, one_of, read_options_of
from tuner._cli.output import (
    Output,
    open_in_browser,
    paragraphs,
    printable_errors,
    table,
    warning_lines,
)
from tuner._datasets.projects.classes import MODES
from tuner._wording import printable

if TYPE_CHECKING:
    from tuner._annotate.access import Access
    from tuner._annotate.command import ProjectStatus
    from tuner._annotate.task_queue import TaskQueue


def add_annotate_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    text = "the folder of images to label, including its sub-folders"
    add("images", type=Path, metavar="IMAGES", nargs="?", help=text)
    text = (
        "the classes: one name on each line, a `class,super-class` CSV, a YAML or JSON mapping "
        "of super-classes to classes, or COCO JSON"
    )
    add("--classes", type=Path, metavar="FILE", help=text)
    modes = "; ".join(f"{mode}: {question}" for mode, question in MODES.items())
    add("--mode", **one_of("mode", MODES), help=f"what to ask about each image. {modes}")
    add("--name", help="the name of the project and its dataset (default: from the folder's name)")
    text = "print and plot the time and quality of the answers, without serving the page"
    add("--summary", action="store_true", help=text)
    text = "a file of full labels to score the answers against"
    add("--truth", type=Path, metavar="LABEL_FILE", help=text)
    text = (
        "suggest answers, to accept with Space: from a model that `tuner export` wrote, from the "
        "class names with `names`, or from them with another image-text model as hf:REPO_OR_FOLDER"
    )
    add("--suggest", metavar="MODEL", help=text)
    text = "keep the answers of images whose files have changed, as after resizing them"
    add("--keep-replaced", action="store_true", help=text)
    add_serving_flags(parser)
    title = "how to read an ambiguous --truth file (--encoding also applies to --classes)"
    add_reading_flags(parser, title, with_classes=False)


def add_serving_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("where the page is served").add_argument
    text = "the port to listen on (default: 8765, or any free port if that is taken)"
    add("--port", type=int, help=text)
    text = "the IP address to listen on (default: 127.0.0.1); any but loopback needs a token"
    add("--host", metavar="ADDRESS", default="127.0.0.1", help=text)
    text = "another host name by which browsers reach this machine; repeatable"
    add("--allow-host", metavar="NAME", action="append", default=[], help=text)
    text = "the page's access token (default: $TUNER_ANNOTATE_TOKEN, or a random one if needed)"
    add("--token", help=text)


def access_of(arguments: Namespace) -> "Access":
    """Check `--host`, `--allow-host` and `--token`."""
    from tuner._annotate.access import access_for

    token = arguments.token or os.environ.get("TUNER_ANNOTATE_TOKEN") or None
    return access_for(arguments.host, arguments.allow_host, token)


@printable_errors()
def run_annotate(arguments: Namespace) -> Output:
    from tuner._annotate.command import AnnotateRequest, serve_project, summarise_project

    request = AnnotateRequest(
        name=arguments.name,
        images=arguments.images,
        classes=arguments.classes,
        encoding=arguments.encoding,
        mode=arguments.mode,
        truth=arguments.truth,
        # Here --classes lists the project's classes, not those of the label file.
        truth_options=replace(read_options_of(arguments), classes=None),
        suggest=arguments.suggest,
        keep_replaced=arguments.keep_replaced,
        workspace=arguments.workspace,
    )
    if not arguments.summary:
        on_start = _print_start_as_json if arguments.json else _print_start
        serve_project(request, access_of(arguments), arguments.port, on_start, _describe_status)

    status, figures = summarise_project(request)
    content = {
        "name": status.name,
        "images": status.images,
        "labelled": status.labelled,
        **asdict(status.summary),
        "files": [str(file) for file in figures],
        "next": status.next_steps,
    }
    text = _describe_status(status)
    if figures:
        text += f"\n\nFigures are in {figures[0].parent}"
    return content, text


def _print_start(tasks: "TaskQueue", url: str) -> None:
    work, classes = tasks.worklist, tasks.worklist.classes
    super_classes = len(set(classes.super_classes or ()))
    grouping = f" in {super_classes} super-classes" if super_classes else ""
    print(
        f"{work.name}: {len(classes.names):,} classes{grouping}. "
        f"{tasks.answered:,} of {len(work.items):,} images are labelled in {tasks.mode}.\n"
        f"The page is at {url}\nCtrl-C stops it.",
        flush=True,
    )
    open_in_browser(url)


def _print_start_as_json(tasks: "TaskQueue", url: str) -> None:
    work = tasks.worklist
    content = {
        "url": url,
        "name": work.name,
        "mode": tasks.mode,
        "images": len(work.items),
        "labelled": tasks.answered,
        "classes": work.classes.names,
        "super_classes": work.classes.super_classes,
    }
    # One line, so that a script can read it while the server keeps running.
    print(json.dumps(content), flush=True)


def _describe_status(status: "ProjectStatus") -> str:
    from tuner._annotate.summary import summary_table
    from tuner._datasets.projects.merging import ROUND

    if status.next_steps:
        advice = ["Next:", *(f"  {step}" for step in status.next_steps)]
    else:
        advice = [f"A sweep needs at least {len(ROUND)} images that show a class. Label more."]
    blocks = [
        [f"{status.name}: {status.labelled:,} of {status.images:,} images are labelled."],
        table(summary_table(status.summary)),
        warning_lines(status.summary.warnings),
        advice,
    ]
    return paragraphs(*([printable(line) for line in block] for block in blocks))

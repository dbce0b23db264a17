"""The `annotate` command, which serves the labelling page or summarises its answers."""

import json
import os
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tuner._cli.command import Command, Flag, Group, common, further, positional
from tuner._cli.flags import READING, one_of, read_options_of, repeatable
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


SERVING = Group(
    "options for serving the page",
    (
        Flag(
            "--port",
            type=int,
            metavar="N",
            help="the port to listen on (default: 8765, or any free port if that is taken)",
        ),
        Flag(
            "--host",
            metavar="ADDRESS",
            default="127.0.0.1",
            help="the IP address to listen on; beyond this machine, the page needs a token "
            "(default: 127.0.0.1)",
        ),
        Flag(
            "--allow-host",
            **repeatable("NAME"),
            help="another host name by which browsers reach this machine; repeatable",
        ),
        Flag(
            "--token",
            metavar="TOKEN",
            help="the page's access token, of 16 or more letters, digits, hyphens or underscores "
            "(default: $TUNER_ANNOTATE_TOKEN, or else a random one if one is needed)",
        ),
    ),
)
_QUESTIONS = "; ".join(f"`{mode}` asks for {question}" for mode, question in MODES.items())
ANNOTATE = Command(
    "annotate",
    "label images in a web page",
    "Serve a page in which people label a folder of images, and time their answers. The answers "
    "become a dataset that you can train on. Ctrl-C stops the page, and the same command "
    "continues where you left off.",
    {
        "Give each photo its most prominent class": (
            "tuner annotate photos --classes classes.txt --mode lpa-1"
        ),
        "Show the time that it took, and check the answers against full labels": (
            "tuner annotate photos --summary --truth labels.csv"
        ),
    },
    run_annotate,
    (
        positional(
            Flag(
                "images",
                type=Path,
                metavar="IMAGES",
                nargs="?",
                help="the folder of images, with its sub-folders; an existing project remembers it",
            )
        ),
        common(
            Flag(
                "--classes",
                type=Path,
                metavar="FILE",
                help="the classes to choose from: one name on each line, a `class,super-class` "
                "CSV, a YAML or JSON mapping of super-classes to classes, or COCO JSON; an "
                "existing project remembers them",
            ),
            Flag(
                "--mode",
                **one_of("mode", MODES) | {"metavar": "MODE"},
                help=f"what the page asks about each image, needed to serve it: {_QUESTIONS}",
            ),
            Flag(
                "--name",
                metavar="NAME",
                help="the name of the project and its dataset (default: from the folder's name)",
            ),
            Flag(
                "--suggest",
                metavar="MODEL",
                help="suggest answers, which Space accepts; MODEL is a file from `tuner export`, "
                "or `names` to match the images to the class names, or hf:REPO_OR_FOLDER to do "
                "that with another image-text model",
            ),
        ),
        further(
            Flag(
                "--summary",
                action="store_true",
                help="print and plot the time and quality of the answers, and serve no page",
            ),
            Flag(
                "--truth",
                type=Path,
                metavar="LABEL_FILE",
                help="a file of full labels to score the answers against; the options for an "
                "ambiguous label file apply to it, and --encoding also to --classes",
            ),
            Flag(
                "--keep-replaced",
                action="store_true",
                help="keep the answers for images whose files have changed, as after resizing",
            ),
        ),
        SERVING,
        READING,
    ),
)

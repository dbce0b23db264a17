"""`tuner annotate`: serves a project's labelling page, or summarises the answers so far."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from search_spaces.errors import UserError
from trainables.data.dataset import NO_COUNT
from tuner._annotate.access import Access
from tuner._annotate.opening import build_project, locked_project, project_name
from tuner._annotate.quality import Truth, read_truth
from tuner._annotate.server import create_app, serve
from tuner._annotate.summary import Summary, summarise
from tuner._annotate.task_queue import TaskQueue
from tuner._datasets.formats.content import ReadOptions
from tuner._datasets.own_dataset import TRAIN, OwnDataset, bare_splits
from tuner._datasets.projects.classes import MODES
from tuner._datasets.projects.dataset import dataset_of_answers, unanswered
from tuner._datasets.projects.journal import History
from tuner._datasets.projects.project import Project, load_project
from tuner._ports import listen
from tuner._requests import store_flags
from tuner._wording import printable, typed
from tuner._workspace.workspace import Workspace

_DEFAULT_PORT = 8765


@dataclass(frozen=True)
class AnnotateRequest:
    """The arguments of `tuner annotate`. Most fields are the flags of the same name."""

    name: str | None
    images: Path | None
    classes: Path | None
    encoding: str | None
    mode: str | None
    truth: Path | None
    truth_options: ReadOptions
    workspace: Path | None


@dataclass(frozen=True)
class ProjectStatus:
    """How far the labelling of a project has come."""

    name: str
    images: int
    labelled: int
    summary: Summary
    next_steps: list[str]
    """The sweep commands that suit the answers. It is empty while there are too few answers."""


def serve_project(
    request: AnnotateRequest,
    access: Access,
    port: int | None,
    on_start: Callable[[TaskQueue, str], None],
    describe: Callable[[ProjectStatus], str],
) -> NoReturn:
    """Serve the page until Ctrl-C.

    `on_start` gets the task queue and the page's URL. The text from `describe` is added to the
    `KeyboardInterrupt` as a note.
    """
    workspace = Workspace.locate(request.workspace)
    name = project_name(request.name, request.images)
    if request.mode is None:
        raise UserError(f"give a --mode: {', '.join(MODES)}. See `tuner annotate --help`.")
    project = build_project(
        workspace, name, request.mode, request.images, request.classes, request.encoding
    )
    truth = _read_truth(request, project)
    with (
        listen(str(access.address), _DEFAULT_PORT, port) as listener,
        locked_project(project),
    ):
        tasks = TaskQueue(project, request.mode, _warn_of_unreadable)
        try:
            on_start(tasks, access.url(listener.getsockname()[1]))
            serve(create_app(tasks, truth, access), listener)
            raise ChildProcessError("the web server stopped unexpectedly")
        except KeyboardInterrupt as interrupt:
            status = _status(request, project, tasks.history(), truth)
            interrupt.add_note(f"Every answer is saved.\n\n{describe(status)}")
            raise


def summarise_project(request: AnnotateRequest) -> tuple[ProjectStatus, list[Path]]:
    """Summarise a project's answers and draw them. Return the status and the figures' files."""
    from tuner._annotate.figures import write_figures  # Serving the page needs no matplotlib.

    workspace = Workspace.locate(request.workspace)
    project = load_project(workspace, project_name(request.name, request.images))
    if request.images is not None and not project.image_folder.is_dir():
        project = replace(project, image_folder=request.images.expanduser().resolve())
    status = _status(request, project, project.history(), _read_truth(request, project))
    return status, write_figures(status.summary, workspace.reports / f"{project.name}-labelling")


def suited_methods(dataset: OwnDataset) -> list[str]:
    """Return the methods that can train on these answers with no further flag, best first.

    There are none while train, val or test has no positive label.
    """
    if bare_splits(dataset):
        return []
    if unanswered(dataset).any():
        return ["ipa_pl"]
    if dataset.whole.all():
        return ["full"]
    train = dataset.parts == TRAIN
    if dataset.counts is not None:
        has_count = (dataset.counts != NO_COUNT) & ~dataset.whole
        if (has_count | dataset.whole)[train].all():
            return ["cs_ic", "cs_cd"]
        if has_count[train].any():
            return ["cs_cd"]
    return ["em"]


def _read_truth(request: AnnotateRequest, project: Project) -> Truth | None:
    return read_truth(request.truth, project, request.truth_options) if request.truth else None


def _warn_of_unreadable(image: str) -> None:
    print(f"Warning: {printable(image)} is missing or corrupt, and is left out.", file=sys.stderr)


def _status(
    request: AnnotateRequest, project: Project, history: History, truth: Truth | None
) -> ProjectStatus:
    flags = ["--preset", "probe", *store_flags(None, request.workspace)]
    methods = suited_methods(dataset_of_answers(project, history))
    return ProjectStatus(
        name=project.name,
        images=len(project.images),
        labelled=len({answer.image for answer in history.answers()}),
        summary=summarise(history, truth),
        next_steps=[typed("sweep", project.name, method, *flags) for method in methods],
    )

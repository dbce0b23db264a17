"""`tuner annotate`: serves a project's labelling page, or summarises the answers so far."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from search_spaces.errors import UserError
from trainables.data.dataset import NO_COUNT
from tuner._annotate.access import Access
from tuner._annotate.opening import build_project, locked_project, project_name
from tuner._annotate.quality import Truth, read_truth
from tuner._annotate.server import DEFAULT_PORT, create_app, serve, warn, warn_of_unreadable
from tuner._annotate.suggestions import Suggester, Suggestions
from tuner._annotate.summary import Summary, summarise
from tuner._annotate.task_queue import TaskQueue
from tuner._annotate.worklist import project_worklist
from tuner._datasets.formats.content import ReadOptions
from tuner._datasets.own_dataset import TRAIN, OwnDataset, bare_splits
from tuner._datasets.projects.classes import MODES, MODES_WITH_SUPER_CLASSES
from tuner._datasets.projects.content import match_files
from tuner._datasets.projects.merging import dataset_of_answers
from tuner._datasets.projects.project import Project, load_project
from tuner._ports import listen
from tuner._progress import open_progress
from tuner._requests import store_flags
from tuner._wording import typed
from tuner._workspace.workspace import Workspace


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
    suggest: str | None
    keep_replaced: bool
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
    mode, keep = request.mode, request.keep_replaced
    if request.suggest and mode in MODES_WITH_SUPER_CLASSES:
        raise UserError(
            f"--mode {mode} takes the first class in a random order, which a suggestion would "
            "bypass. Leave out --suggest, or use lpa-1, ipa or count."
        )
    sources = request.images, request.classes, request.encoding
    project = build_project(workspace, name, mode, *sources, keep)
    truth = _read_truth(request, project)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(str(access.address), DEFAULT_PORT, port))
        suggester = _load_suggester(request.suggest, project) if request.suggest else None
        stack.enter_context(locked_project(project, mode, keep))
        tasks = TaskQueue(project_worklist(project, mode), warn_of_unreadable)
        for warning in (*tasks.worklist.warnings, *(suggester.warnings if suggester else ())):
            warn(warning)
        suggestions = None
        if suggester:
            suggestions = Suggestions(suggester, tasks.is_assigned, warn)
            stack.callback(suggestions.close)
        try:
            on_start(tasks, access.url(listener.getsockname()[1]))
            serve(create_app(tasks, access, truth, suggestions), listener)
        except KeyboardInterrupt as interrupt:
            status = _status(request, project, truth)
            interrupt.add_note(f"Every answer is saved.\n\n{describe(status)}")
            raise


def _load_suggester(source: str, project: Project) -> Suggester:
    with open_progress() as progress:
        progress.show("Loading the model for suggestions")
        from tuner._annotate.suggesters import load_suggester  # It imports torch.

        return load_suggester(source, project, progress)


def summarise_project(request: AnnotateRequest) -> tuple[ProjectStatus, list[Path]]:
    """Summarise a project's answers and draw them. Return the status and the figures' files."""
    from tuner._annotate.figures import write_figures  # Serving the page needs no matplotlib.

    if request.suggest or request.keep_replaced:
        raise UserError("--suggest and --keep-replaced are for serving the page, not --summary.")
    workspace = Workspace.locate(request.workspace)
    project = load_project(workspace, project_name(request.name, request.images))
    if request.images is not None and not project.image_folder.is_dir():
        project = replace(project, image_folder=request.images.expanduser().resolve())
    project = match_files(project).project  # The truth names the files as they are now.
    status = _status(request, project, _read_truth(request, project))
    return status, write_figures(status.summary, workspace.reports / f"{project.name}-labelling")


def suited_methods(dataset: OwnDataset) -> list[str]:
    """Return the methods that can train on these answers with no further flag, best first.

    There are none while train, val or test has no positive label.
    """
    if bare_splits(dataset):
        return []
    unlabelled = dataset.unlabelled()
    # ipa_pl has no use for an answer that is older than some class.
    if unlabelled.any() and (dataset.whole | unlabelled).all():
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


def _status(request: AnnotateRequest, project: Project, truth: Truth | None) -> ProjectStatus:
    matched = match_files(project)
    project, history = matched.project, matched.history
    flags = ["--preset", "probe", *store_flags(None, request.workspace)]
    methods = suited_methods(dataset_of_answers(project, history))
    return ProjectStatus(
        name=project.name,
        images=len(project.images),
        labelled=len({answer.image for answer in history.final_answers()}),
        summary=summarise(history, project.classes, truth, matched.warnings()),
        next_steps=[typed("sweep", project.name, method, *flags) for method in methods],
    )

"""Serves a ranked queue of labels to check and images to label, in the labelling page."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from filelock import FileLock, Timeout

from search_spaces.errors import UserError
from trainables.io.fingerprints import sha256_of
from tuner._annotate.access import Access
from tuner._annotate.server import DEFAULT_PORT, create_app, serve, warn_of_unreadable
from tuner._annotate.task_queue import TaskQueue
from tuner._annotate.worklist import Item, Worklist
from tuner._datasets.projects.classes import Classes
from tuner._datasets.projects.journal import FILE, REVIEW, read_history
from tuner._ports import listen


def serve_queue(
    name: str,
    classes: Classes,
    items: Sequence[Item],
    folder: Path,
    access: Access,
    port: int | None,
    on_start: Callable[[str], None],
) -> NoReturn:
    """Serve the items in their order until Ctrl-C. `on_start` gets the page's URL.

    The answers go to a journal in `folder`, which `read_queue_answers` reads. An item that has an
    answer there is not asked again.
    """
    with listen(str(access.address), DEFAULT_PORT, port) as listener, _locked(name, folder):
        tasks = TaskQueue(review_worklist(name, classes, items, folder), warn_of_unreadable)
        on_start(access.url(listener.getsockname()[1]))
        serve(create_app(tasks, access), listener)


def review_worklist(name: str, classes: Classes, items: Sequence[Item], folder: Path) -> Worklist:
    """Read the folder's journal. An item whose file has been replaced is to be asked again."""
    history = read_history(folder / FILE)
    paths = {item.image: item.path for item in items}
    for answer in history.answers():
        with suppress(KeyError, UserError):
            if answer.sha256 and answer.sha256 != sha256_of(paths[answer.image]):
                history.outdated.add(answer.id)
    return Worklist(name, REVIEW, classes, items, folder, history)


@contextmanager
def _locked(name: str, folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "serving.lock", blocking=False))
        except Timeout as error:
            raise UserError(
                f"another command is serving the review of {name}. Several people can share its "
                "address; to serve a new queue, stop it first."
            ) from error
        yield

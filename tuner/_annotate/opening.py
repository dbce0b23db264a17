"""Opens a labelling project: reads its classes, checks it against its answers, and locks it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from search_spaces.errors import UserError, nearest_hint
from trainables.data.benchmarks.catalogue import DATASETS
from tuner._datasets.formats import limits
from tuner._datasets.formats.class_file import read_class_file, super_classes_of
from tuner._datasets.formats.class_forms import FORMS_HINT, ClassEntry
from tuner._datasets.formats.collector import fold, some, tidy
from tuner._datasets.names import NAME, slug_of
from tuner._datasets.projects.class_lists import ClassLists, record_of
from tuner._datasets.projects.classes import MODES, MODES_WITH_SUPER_CLASSES, Classes
from tuner._datasets.projects.content import match_files
from tuner._datasets.projects.dataset import was_added
from tuner._datasets.projects.journal import History, append
from tuner._datasets.projects.project import Project, images_in, load_project, project_names
from tuner._datasets.unlabelled import find_inputs
from tuner._workspace.locks import SharedLocks
from tuner._workspace.workspace import Workspace


def project_name(given: str | None, images: Path | None) -> str:
    """Check `--name`, or make a name from the image folder if none is given."""
    if given is None:
        if images is None:
            raise UserError("give the folder of the images, or a project's --name.")
        return _slug(images.expanduser().resolve().name)
    if given in DATASETS or not NAME.fullmatch(given):
        raise UserError(
            f"--name {given!r} cannot name a dataset. Use up to 64 lower-case letters, digits, - "
            f"and _, and not the name of a built-in dataset. Try {_slug(given)}."
        )
    return given


def _slug(text: str) -> str:
    """Turn any text into a valid name that no built-in dataset has."""
    slug = slug_of(text)
    return f"my-{slug}" if slug in DATASETS else slug


def build_project(
    workspace: Workspace,
    name: str,
    mode: str,
    images: Path | None,
    classes_file: Path | None,
    encoding: str | None,
    keep_replaced: bool = False,
) -> Project:
    """Build a project from the flags, without changing what is stored.

    If the project exists already, it keeps the classes and image folder that the flags leave out.
    """
    if was_added(workspace, name):
        raise UserError(f"{name} names a dataset from `tuner data add`. Choose another --name.")
    earlier = load_project(workspace, name) if name in project_names(workspace) else None
    if classes_file is not None:
        classes = read_classes(classes_file.expanduser(), encoding)
    elif earlier is not None:
        classes = earlier.classes
    else:
        raise UserError(f"{name} is a new project. Give its classes with --classes FILE.")
    if mode in MODES_WITH_SUPER_CLASSES and classes.super_classes is None:
        usable = ", ".join(each for each in MODES if each not in MODES_WITH_SUPER_CLASSES)
        raise UserError(
            f"--mode {mode} needs two or more super-classes, which {classes_file or name} lacks. "
            f"It can be used with: {usable}. Or write `class,super-class` on each line."
        )
    if images is not None:
        folder = images.expanduser()
    elif earlier is not None:
        folder = earlier.image_folder
    else:
        raise UserError(f"{name} is a new project. Give the folder of its images.")
    project = Project(workspace, name, classes, folder.resolve(), _images_in(folder, workspace))
    history = project.history()
    if history.answers():
        _check_no_class_is_lost(project, earlier.classes if earlier else None, history)
        if earlier is None or earlier.image_folder != project.image_folder:
            _check_same_images(project, keep_replaced)
    return project


def _images_in(folder: Path, workspace: Workspace) -> tuple[str, ...]:
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give the folder of the images.")
    if not folder.exists():
        folders = (str(each) for each in folder.parent.glob("*") if each.is_dir())
        raise UserError(
            f"there is no folder {folder}.{nearest_hint(str(folder), folders)} Give the path of "
            "the folder that holds the images to label."
        )
    if names := images_in(folder.resolve(), workspace):
        return names
    find_inputs([folder], images=True)  # It explains a folder that has no image at all.
    raise UserError(f"{folder} holds no image outside the workspace. Give another folder.")


def _check_no_class_is_lost(project: Project, earlier: Classes | None, history: History) -> None:
    """Classes may be added. One that an answer had to choose from may not go."""
    answers = history.answers()
    used = {label for answer in answers for label in answer.labels}
    if earlier is not None:
        lists = ClassLists(history, earlier)
        used = used.union(*{lists.offered(answer) for answer in answers})
    if lost := used - set(project.classes.names):
        raise UserError(
            f"{project.name} has answers for other classes than these: they differ in "
            f"{some(sorted(lost))}. Classes can be added, but not removed or renamed. Put them "
            "back, leave out --classes, or choose another --name."
        )


def _check_same_images(project: Project, keep_replaced: bool) -> None:
    """Reject a new image folder, unless it holds an image that has an answer."""
    matched = match_files(project)
    found = {answer.image for answer in matched.history.final_answers()} - set(matched.missing)
    if not found and not (keep_replaced and matched.replaced):
        copies = " If they are edited copies, add --keep-replaced." if matched.replaced else ""
        raise UserError(
            f"{project.name} has answers for other images than those in {project.image_folder}. "
            f"Give that folder a project of its own with --name.{copies}"
        )


@contextmanager
def locked_project(project: Project, mode: str, keep_replaced: bool = False) -> Iterator[None]:
    """Save the project, and lock it so that no second server writes to its journal."""
    project.workspace.create()
    locks = SharedLocks(project.workspace.locks)
    if not locks.hold(project.name, {f"annotate-{project.name}"}):
        raise UserError(
            f"another `tuner annotate` is serving {project.name}. Several people can share its "
            "address; to change the mode, stop it first."
        )
    try:
        if project.name in project_names(project.workspace):
            earlier = load_project(project.workspace, project.name).classes
            if earlier.identity != project.classes.identity:
                append(project.journal, record_of(earlier, mode))
        project.save()
        if keep_replaced:
            for record in match_files(project).keep_records(mode):
                append(project.journal, record)
        yield
    finally:
        locks.close()


def read_classes(path: Path, encoding: str | None = None) -> Classes:
    """Return the file's distinct classes, with their super-classes if there are two or more."""
    try:
        entries = _distinct_entries(path, read_class_file(path, encoding))
    except (OSError, EOFError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"cannot read --classes {path}: {cause}. Check the path.") from error
    if len(entries) < 2:
        raise UserError(f"{path} names fewer than two classes. {FORMS_HINT}")
    limits.check_limit(path, len(entries), limits.MAX_CLASSES, "classes")
    return Classes(tuple(entry.name for entry in entries), super_classes_of(entries))


def _distinct_entries(path: Path, entries: list[ClassEntry]) -> list[ClassEntry]:
    """Drop empty and repeated names. A class under two super-classes is an error."""
    distinct: dict[str, ClassEntry] = {}
    for entry in entries:
        name = tidy(entry.name)
        if not name:
            continue
        parent = tidy(entry.parent)
        first = distinct.setdefault(fold(name), ClassEntry(name, parent))
        if fold(first.parent) != fold(parent):
            where = f"{path}, line {entry.line}" if entry.line else path
            raise UserError(
                f"{where}: {name!r} is under both {first.parent!r} and {parent!r}. Keep one, or "
                "give the two classes different names."
            )
    return list(distinct.values())

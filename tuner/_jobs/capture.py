"""Copies a job's plug-ins, study file and class texts, so that later edits do not reach it.

Each copy lies at its original's absolute path, below one folder. Relative paths between the files
therefore still hold. A captured request names the copies relative to that folder.
"""

import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from search_spaces.errors import UserError
from search_spaces.settings import HUB_PREFIX
from search_spaces.studies import SUMMARIES
from tuner._jobs.commands import AnyRequest, flags_of, with_flags
from tuner._requests import StudyRequest

_TEXTS = "class_texts"


@dataclass(frozen=True)
class Captured:
    """Where the copies are, by the name that the request gives each original."""

    copies: Mapping[str, str]
    plugin_hashes: Mapping[str, str]
    """For each copy of a plug-in, a hash of its code and of the files that it read."""
    import_paths: Sequence[str] = ()
    """`sys.path` at submission, by which a plug-in finds the user's packages."""

    def applied_to(self, request: AnyRequest, folder: Path) -> AnyRequest:
        """Return the request with the copies in `folder` in place of the originals."""

        def copy_of(name: object) -> str:
            return str(folder / self.copies[str(name)] if str(name) in self.copies else name)

        return _with_files(request, copy_of)

    def prepare_plugins(self, folder: Path) -> None:
        """Set this process's import paths, and refuse a plug-in whose uncaptured file changed."""
        sys.path.extend(path for path in self.import_paths if path not in sys.path)
        for copy, submitted in self.plugin_hashes.items():
            plugin = folder / copy
            # Python could otherwise find the originals of the modules beside it first.
            sys.path.insert(0, str(plugin.parent))
            if _load(plugin)[0] != submitted:
                raise UserError(
                    f"the plug-in /{copy} reads a file that has changed since the job was "
                    "submitted. Submit it again. A file that it opens relative to `__file__` is "
                    "captured with the job."
                )


def capture(request: AnyRequest, folder: Path, is_for_this_machine: bool) -> Captured:
    """Copy the request's files into `folder`. Data and weights are too large, and stay in place."""
    copies, plugin_hashes = {}, {}
    flags = flags_of(request)
    for name in flags.plugins:
        if plugin := _own_plugin(name, is_for_this_machine):
            copies[name] = _copy(plugin, folder)
            plugin_hashes[copies[name]], files = _load(plugin)
            for file in files:
                _copy(file, folder)
    for texts in (flags.settings.get(_TEXTS), *flags.grid.get(_TEXTS, ())):
        if texts and (file := Path(str(texts)).expanduser()).is_file():
            copies[str(texts)] = _copy(file, folder)
    if isinstance(request, StudyRequest) and (study := _study_file(request)):
        copies[request.name] = _copy(study, folder)
        for key, path in _paths_in_study(study, flags.plugins):
            if key == _TEXTS:
                _copy(path, folder)
            elif is_for_this_machine:
                _link(path, folder)
    uses_paths = is_for_this_machine and flags.plugins
    import_paths = [str(Path(path).absolute()) for path in sys.path] if uses_paths else []
    return Captured(copies, plugin_hashes, import_paths)


def _with_files(request: AnyRequest, rename: Callable[[object], str]) -> AnyRequest:
    flags = flags_of(request)
    settings, grid = dict(flags.settings), dict(flags.grid)
    if _TEXTS in settings:
        settings[_TEXTS] = rename(settings[_TEXTS])
    if _TEXTS in grid:
        grid[_TEXTS] = list(map(rename, grid[_TEXTS]))
    plugins = tuple(map(rename, flags.plugins))
    renamed = with_flags(request, plugins=plugins, settings=settings, grid=grid)
    if isinstance(renamed, StudyRequest):
        return replace(renamed, name=rename(renamed.name))
    return renamed


def _own_plugin(name: str, is_for_this_machine: bool) -> Path | None:
    """Return the plug-in's file, or None if it is an installed module."""
    from trainables.plugins.discovery import locate_plugin
    from trainables.plugins.file_reads import INSTALL_FOLDERS

    try:
        path = locate_plugin(name)
    except UserError:
        is_module = all(part.isidentifier() for part in name.split(".")) and name[-3:] != ".py"
        if is_module and not is_for_this_machine:
            return None  # It may be installed on the cluster.
        raise
    return None if INSTALL_FOLDERS & set(path.parts) else path


def _load(plugin: Path) -> tuple[str, list[Path]]:
    """Execute a plug-in. Return a hash of all that it was made from, and the paths of that."""
    from trainables.io.fingerprints import fingerprint
    from trainables.plugins.loading import run_plugin

    loaded = run_plugin(plugin)
    content = fingerprint(list(loaded.sources.values()), list(loaded.file_digests.values()))
    return content, loaded.files


def _study_file(request: StudyRequest) -> Path | None:
    path = Path(request.name).expanduser()
    return path if request.name not in SUMMARIES and path.is_file() else None


def _paths_in_study(path: Path, plugins: Iterable[str]) -> list[tuple[str, Path]]:
    """Return the settings whose values the study file finds in its own folder."""
    from tuner._studies.file import read_study_file

    study = read_study_file(path.absolute(), tuple(plugins))
    paths = ((key, Path(value.removeprefix(HUB_PREFIX))) for key, value in study.paths.values())
    return [(key, each) for key, each in paths if each.is_absolute() and each.exists()]


def _place_of(original: Path, folder: Path) -> Path:
    place = folder.joinpath(*original.absolute().parts[1:])
    place.parent.mkdir(parents=True, exist_ok=True)
    return place.parent.resolve() / place.name


def _copy(original: Path, folder: Path) -> str:
    """Copy a file, and return the copy's path relative to `folder`."""
    copy = _place_of(original, folder)
    shutil.copyfile(original, copy)
    return str(copy.relative_to(folder.resolve()))


def _link(original: Path, folder: Path) -> None:
    link = _place_of(original, folder)
    if not link.exists():
        link.symlink_to(original)

"""Copies the user's files that a sweep runs with, so that a later bundle has them as they were."""

import base64
import os
from collections.abc import Iterable
from importlib.util import decode_source
from pathlib import Path

from search_spaces.settings import HUB_PREFIX, Value
from trainables.methods.interface import PluginCode
from trainables.plugins.discovery import plugin_files
from tuner._planning.search import Search
from tuner._tracking.schema import PATH_SETTINGS, PluginJson, SourcesJson, Version

_MAX_BYTES = 5 * 10**6


class SourceCopier:
    """Reads each plug-in and each file once for a command, before the first sweep that uses it."""

    def __init__(self) -> None:
        self._plugins: dict[Path, tuple[PluginJson, dict[str, str | None]]] = {}
        self._files: dict[str, str | None] = {}

    def of(self, search: Search) -> SourcesJson:
        given = list(search.base_values.items())
        given += [(key, value) for key, grid in search.grids.items() for value in grid]
        sources = SourcesJson(version=Version.SOURCES_JSON, plugins=[], files=self.files(given))
        if code := search.method.plugin:
            if code.path not in self._plugins:
                self._plugins[code.path] = _copy_plugin(code)
            plugin, other_files = self._plugins[code.path]
            sources["plugins"].append(plugin)
            sources["files"].update(other_files)
        return sources

    def files(self, settings: Iterable[tuple[str, Value]]) -> dict[str, str | None]:
        """Return the local paths among these values. Of their files, only class texts are kept."""
        files = {}
        for key, value in settings:
            is_model = str(value).startswith(HUB_PREFIX)
            if key not in PATH_SETTINGS or not (is_model or key in ("weights", "class_texts")):
                continue
            name = str(value).removeprefix(HUB_PREFIX)
            path = Path(name).expanduser()
            if name not in self._files and (path.is_dir() if is_model else path.is_file()):
                self._files[name] = _content(path) if key == "class_texts" else None
            if name in self._files:
                files[name] = self._files[name]
        return files


def _copy_plugin(plugin: PluginCode) -> tuple[PluginJson, dict[str, str | None]]:
    """Return the files in the plug-in's folder, and the others that it reads, by their names."""
    paths = plugin_files(str(plugin.path))
    modules = [each for each in paths if each.suffix == ".py"] or paths[:1]
    folder = Path(os.path.commonpath([module.parent for module in modules]))
    if folder / "__init__.py" in paths:  # The code may import its package by name.
        folder = folder.parent
    code = b"".join(module.read_bytes() for module in modules)
    beside, others = {}, {}
    for file in paths:
        from_here = os.path.relpath(file)
        # Code that never looks at its own place opens a relative path from the working folder.
        is_opened_from_here = b"__file__" not in code and os.fsencode(from_here) in code
        if file not in modules and os.fsencode(file) in code:
            others[str(file)] = _content(file)
        elif file not in modules and is_opened_from_here:
            others[from_here] = _content(file)
        elif file.is_relative_to(folder):
            executed = plugin.sources.get(str(file))
            # The file may have been edited while the command was reading its dataset.
            if executed is not None and executed != decode_source(file.read_bytes()):
                content: str | None = base64.b64encode(executed.encode()).decode()
            else:
                content = _content(file)
            beside[file.relative_to(folder).as_posix()] = content
        else:
            others[str(file)] = _content(file)
    return PluginJson(entry=paths[0].relative_to(folder).as_posix(), files=beside), others


def _content(path: Path) -> str | None:
    """Return the file in base64, or None if it is too large to keep with every sweep."""
    if path.stat().st_size > _MAX_BYTES:
        return None
    return base64.b64encode(path.read_bytes()).decode()

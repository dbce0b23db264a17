"""Finds users' methods in files, in modules and through the `tuner.methods` entry points."""

import importlib.util
import inspect
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from search_spaces.errors import UserError, nearest_hint
from trainables.io.fingerprints import fingerprint
from trainables.methods.catalogue import METHODS
from trainables.methods.interface import Loss, Method, PluginCode
from trainables.methods.parts import Part, Parts
from trainables.plugins import versions
from trainables.plugins.loading import LoadedPlugin, run_plugin

ENTRY_POINTS = "tuner.methods"


def all_methods(plugins: Iterable[str], installed: bool) -> dict[str, Method]:
    """Return the built-in methods and those that `plugins` declare, by name.

    With `installed`, also load the plug-ins that installed packages list as entry points.
    """
    names = list(plugins)
    if installed:
        from importlib.metadata import entry_points

        names += sorted(point.module for point in entry_points(group=ENTRY_POINTS))
    methods = dict(METHODS)
    origins: dict[str, Path] = {}
    for path in dict.fromkeys(map(locate_plugin, names)):
        for method in _methods_in(path):
            if origins.setdefault(method.name, path) != path:
                raise UserError(
                    f"{origins[method.name]} and {path} both declare {method.name}. Rename one."
                )
            methods[method.name] = method
    return methods


def locate_plugin(name: str) -> Path:
    """Return the file that `--plugin` names, as a path or as a module."""
    path = Path(name).expanduser()
    if path.is_file():
        return path.resolve()
    if (path / "__init__.py").is_file():
        return (path / "__init__.py").resolve()
    if all(part.isidentifier() for part in name.split(".")) and path.suffix != ".py":
        nearby = Path(*name.split(".")).with_suffix(".py")
        if nearby.is_file():
            return nearby.resolve()
        try:
            spec = importlib.util.find_spec(name)
        except ImportError:
            spec = None
        if spec and spec.origin and spec.origin.endswith(".py"):
            return Path(spec.origin).resolve()
    hint = nearest_hint(name, map(str, path.parent.glob("*.py")))
    raise UserError(f"--plugin {name} is neither a file nor an installed module.{hint}")


def plugin_files(name: str) -> list[Path]:
    """Return the files of the plug-in that `--plugin` names. This executes it.

    Its own file is first. Then come the modules of its package and those beside it that it
    imports, and the files that it reads. Copied with their relative paths, they load as it does.
    """
    return run_plugin(locate_plugin(name)).files


def reloaded(loss: type[Loss]) -> type[Loss]:
    """Execute a plug-in again, and return the same loss with unused globals."""
    assert loss.plugin
    return next(method.loss for method in _methods_in(loss.plugin) if method.name == loss.name)


def _methods_in(path: Path) -> list[Method]:
    plugin = run_plugin(path)
    found = [value for value in vars(plugin.module).values() if isinstance(value, Method)]
    if not found:
        raise UserError(
            f"the plug-in {path} declares no method. "
            'Add a line like: MINE = tuner.plugin.method("mine", MyLoss)'
        )
    return [_versioned(each, plugin, path) for each in found]


def _versioned(method: Method, plugin: LoadedPlugin, path: Path) -> Method:
    """Return the method with hashes of its code, and of the files that it read, as its versions."""
    files = dict(plugin.sources)
    sources = list(files.values())
    # The loss may inherit from one in an installed module, whose code then counts too.
    for base in method.loss.__mro__:
        is_imported_loss = base.__module__ in sys.modules and issubclass(base, Loss)
        if is_imported_loss and not base.__module__.startswith("trainables."):
            sources.append(inspect.getsource(sys.modules[base.__module__]))
            files[inspect.getfile(base)] = sources[-1]
    digests = list(plugin.file_digests.values())
    beside_code = [method.loss.version, *digests, *versions.built_in_versions(sources)]
    without_grids = fingerprint(versions.code_without_grids(sources), *beside_code)

    def versioned_part(part: Part) -> Part:
        code = versions.code_of_part(plugin.sources.values(), part.build)
        made_from = [part.name, code, *digests] if code else [method.name, without_grids]
        return replace(part, version=fingerprint(made_from))

    parts = Parts(**{kind: versioned_part(part) for kind, part in method.parts})
    loss = method.loss
    if all(loss is not each.loss for each in METHODS.values()):
        attributes = {
            "name": method.name,
            "version": fingerprint(versions.whole_code(sources), *beside_code),
            "forkable": False,
            "plugin": path,
            "plugin_sources": files,
            "__module__": loss.__module__,
        }
        loss = type(loss.__name__, (loss,), attributes)
    return replace(
        method,
        loss=loss,
        parts=parts,
        warmup=replace(method.warmup, parts=parts) if method.warmup else None,
        plugin=PluginCode(path, files, without_grids),
    )

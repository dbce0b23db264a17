"""Imports a plug-in's own modules: its package, and the files and packages beside it.

They get private names, and are in `sys.modules` only while the plug-in loads. Ray therefore pickles
their classes and functions by value, and the workers need no copy of the files.
"""

import ast
import builtins
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from trainables.io.fingerprints import fingerprint
from trainables.plugins.file_reads import INSTALL_FOLDERS, PRIVATE_PREFIX, packages_around

_TUNERS_PACKAGES = ("tuner", "trainables", "search_spaces", "analysis")
_Import = ast.Import | ast.ImportFrom


class PluginModule(ModuleType):
    """A module that is pickled by value, even if it and its package refer to each other."""

    def __reduce__(self) -> tuple[Any, ...]:
        content = {name: value for name, value in vars(self).items() if name != "__builtins__"}
        return PluginModule, (self.__name__,), content


class Importer:
    """Executes one plug-in, and each of its own modules once."""

    def __init__(self, plugin: Path) -> None:
        self.sources: dict[str, str] = {}
        """The source of each file that was executed, by its path. The plug-in's own is first."""
        self._plugin = plugin
        self._packages = packages_around(plugin)
        self._modules: dict[Path, ModuleType] = {}
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._deferred: list[tuple[ModuleType, _Import, dict[str, Any]]] = []

    def run(self) -> ModuleType:
        """Execute the plug-in, and return its module."""
        try:
            statements = _imports_in(ast.parse(self._read(self._plugin), self._plugin))
            if any(map(self._imports_its_package, statements)):
                for package in self._packages:
                    self._load(package / "__init__.py")
            module = self._load(self._plugin)
            self._run_deferred_imports()
            return module
        finally:
            # From now on, an import does here what it would do on a worker.
            self._builtins["__import__"] = builtins.__import__
            for each in self._modules.values():
                del sys.modules[each.__name__]

    def _read(self, file: Path) -> str:
        if str(file) not in self.sources:
            self.sources[str(file)] = SourceFileLoader("", str(file)).get_source("") or ""
        return self.sources[str(file)]

    def _load(self, path: Path) -> ModuleType:
        """Return the module of a `.py` file, or of a folder that has no `__init__.py`."""
        if path in self._modules:
            return self._modules[path]
        module = PluginModule(PRIVATE_PREFIX + fingerprint(str(path)))
        # `@dataclass` looks the module up while it is executed.
        self._modules[path] = sys.modules[module.__name__] = module
        folder = path if path.is_dir() else path.parent
        module.__package__ = ".".join(each.name for each in packages_around(folder / "module.py"))
        if path.is_dir() or path.name == "__init__.py":
            module.__path__ = [str(folder)]
        if path.is_dir():
            return module
        vars(module).update(__file__=str(path), __builtins__=self._builtins)
        try:
            tree = ast.parse(self._read(path), path)
            self._defer_imports_in_functions(tree, module)
            exec(compile(tree, path, "exec"), vars(module))
        except BaseException:  # The plug-in may catch it, and try the import again.
            del self._modules[path], sys.modules[module.__name__]
            raise
        return module

    def _import(
        self,
        name: str,
        importing: Mapping[str, Any] | None = None,
        local_names: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """Stand in for `__import__` in the plug-in's own modules."""
        parts = name.split(".") if name else []
        start: Path | None
        if level and importing:
            folder = Path(importing["__file__"]).parents[level - 1]
            start = folder / "__init__.py" if (folder / "__init__.py").is_file() else folder
        else:
            start = self._own_module(parts.pop(0))
        if start is None:
            return builtins.__import__(name, importing, local_names, fromlist or (), level)
        first = module = self._load(start)
        for part in parts:
            module = self._submodule(module, part)
        for entry in fromlist or ():
            for each in getattr(module, "__all__", ()) if entry == "*" else [entry]:
                if hasattr(module, "__path__") and not hasattr(module, each):
                    setattr(module, each, self._submodule(module, each))
        return module if fromlist else first

    def _submodule(self, package: ModuleType, name: str) -> ModuleType:
        folders = getattr(package, "__path__", None)
        path = _module_at(Path(folders[0], name)) if folders else None
        if path is None:
            if not (folders and any(Path(folders[0]).glob(f"{name}.*.so"))):
                place = folders[0] if folders else package.__file__
                raise ModuleNotFoundError(f"{place} has no module or name {name!r}")
            # A compiled module cannot be sent, so it must be installed on every node.
            return importlib.import_module(f"{package.__package__}.{name}")
        is_new = path not in self._modules
        module = self._load(path)
        # A package may have replaced its submodule by a function of the same name.
        if is_new or name not in vars(package):
            setattr(package, name, module)
        return module

    def _own_module(self, name: str) -> Path | None:
        """Return what `import name` loads, or None if that is no module of the plug-in's own."""
        folder = self._plugin.parent
        if self._packages and name == self._packages[0].name:
            path = self._packages[0] / "__init__.py"
        elif INSTALL_FOLDERS & set(folder.parts) or not (found := _module_at(folder / name)):
            return None
        else:
            path = found
            is_package = path != folder / f"{name}.py"
            # `pip install --target` puts libraries beside a plug-in.
            if is_package and any(folder.glob("*.dist-info")):
                return None
            if _is_installed_elsewhere(name, path):
                return None
        is_tuners = name in _TUNERS_PACKAGES and not _is_installed_elsewhere(name, path)
        return None if is_tuners else path

    def _imports_its_package(self, statement: _Import) -> bool:
        names = {package.name for package in self._packages[:1]}
        return bool(getattr(statement, "level", 0) or names & _top_level_names(statement))

    def _defer_imports_in_functions(self, tree: ast.Module, module: ModuleType) -> None:
        """Make each function take its imports of the plug-in's packages from a global dict.

        A worker could not run such an import, but it is sent the globals of the function.
        """
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        replacements: dict[_Import, ast.If] = {}
        for statement in dict.fromkeys(each for node in functions for each in _imports_in(node)):
            paths = filter(None, map(self._own_module, _top_level_names(statement)))
            names_a_package = any(path.is_dir() or path.name == "__init__.py" for path in paths)
            if getattr(statement, "level", 0) or names_a_package:
                name = f"__imported_{len(replacements)}__"
                self._deferred.append((module, statement, vars(module).setdefault(name, {})))
                replacements[statement] = _unless_imported(statement, name)
        _Replacer(replacements).visit(tree)

    def _run_deferred_imports(self) -> None:
        while self._deferred:
            module, statement, imported = self._deferred.pop(0)
            code = compile(ast.Module([statement], []), str(module.__file__), "exec")
            # A function that training never calls may need a library that is not installed.
            with suppress(ImportError):
                names: dict[str, Any] = {}
                exec(code, vars(module), names)
                imported.update(names)


class _Replacer(ast.NodeTransformer):
    def __init__(self, replacements: Mapping[_Import, ast.If]) -> None:
        self._replacements = replacements

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, _Import):
            return self._replacements.get(node, node)
        return self.generic_visit(node)


def _unless_imported(statement: _Import, imported: str) -> ast.If:
    """Return code that reads the statement's names from the dict `imported`, once it is filled."""
    names = (alias.asname or alias.name.partition(".")[0] for alias in statement.names)
    assignments = "; ".join(f"{name} = {imported}[{name!r}]" for name in names)
    (replacement,) = ast.parse(f"if {imported}: {assignments}").body
    assert isinstance(replacement, ast.If)
    for node in ast.walk(replacement):
        ast.copy_location(node, statement)
    replacement.orelse = [statement]
    return replacement


def _imports_in(tree: ast.AST) -> list[_Import]:
    return [node for node in ast.walk(tree) if isinstance(node, _Import)]


def _top_level_names(statement: _Import) -> set[str]:
    """Return `a` for `import a.b` and for `from a.b import c`. A relative import has none."""
    if isinstance(statement, ast.Import):
        return {alias.name.partition(".")[0] for alias in statement.names}
    return set() if statement.level else {str(statement.module).partition(".")[0]}


def _module_at(location: Path) -> Path | None:
    """Return the package, the file or the plain folder that Python would import from there."""
    files = location / "__init__.py", location.with_name(f"{location.name}.py")
    return next(filter(Path.is_file, files), location if location.is_dir() else None)


def _is_installed_elsewhere(name: str, path: Path) -> bool:
    """Say whether Python would import something other than `path` under this name."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return False
    if spec is None:
        return False
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or ()
    return path.resolve() not in [Path(place).resolve() for place in places]

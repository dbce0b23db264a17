"""Executes a plug-in, and records the modules and the other files that it is made from."""

import os
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from search_spaces.errors import UserError
from trainables.io.fingerprints import sha256_of
from trainables.io.streams import stdout_to_stderr
from trainables.plugins.file_reads import FileRead, lines_in_plugin, reporting_reads
from trainables.plugins.importer import Importer
from trainables.plugins.source import PluginSource

_NATIVE_SUFFIXES = (".safetensors", ".parquet", ".feather", ".arrow", ".h5", ".hdf5", ".onnx")
"""The files that libraries open in compiled code, which raises no audit event."""


@dataclass(frozen=True)
class LoadedPlugin:
    """A plug-in's module, and everything that it was made from."""

    module: ModuleType
    sources: dict[str, str]
    """The source of each file that was executed, by its path."""
    file_digests: dict[Path, str]
    """The SHA-256 of each other file that it read."""
    opened: list[Path]
    """The paths by which it opened those files."""

    @property
    def files(self) -> list[Path]:
        """The plug-in's own file, then its other modules, then the files that it read."""
        return list(dict.fromkeys([*map(Path, self.sources), *self.opened]))


def run_plugin(path: Path) -> LoadedPlugin:
    """Execute the plug-in. Raise `UserError` if it fails or exits."""
    importer = Importer(path)
    digests: dict[Path, str] = {}
    opened: list[Path] = []

    def note_read(read: FileRead) -> None:
        if str(read.path) not in importer.sources and os.access(read.path, os.R_OK):
            digests.setdefault(read.path, sha256_of(read.path))
            opened.append(read.as_opened)

    try:
        with stdout_to_stderr(), reporting_reads(path, note_read):
            module = importer.run()
    except (Exception, SystemExit) as error:
        raise UserError(f"cannot load the plug-in {describe_failure(error, path)}") from error
    for name in PluginSource(importer.sources).file_names(_NATIVE_SUFFIXES):
        folders = dict.fromkeys(Path(source).parent for source in importer.sources)
        for file in (*(folder / name for folder in folders), Path(name).expanduser()):
            if os.path.isfile(file):  # noqa: PTH113  `is_file` fails on a very long string.
                note_read(FileRead(file.resolve(), str(path), file.absolute()))
    return LoadedPlugin(module, importer.sources, digests, opened)


def describe_failure(error: BaseException, otherwise: Path | str) -> str:
    """Describe an error by its innermost line in a plug-in, or else by the place `otherwise`."""
    lines = lines_in_plugin(error)
    if isinstance(error, SyntaxError):
        lines.append(f"{error.filename}, line {error.lineno}")
    place = lines[-1] if lines else str(otherwise)
    if isinstance(error, SystemExit):
        return (
            f"{place}: it calls sys.exit({error.code!r}), which would end tuner. Raise an error "
            'instead, or put a script\'s code under `if __name__ == "__main__":`.'
        )
    kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
    message = f"{place}: {kind}{error}"
    # A file beside the plug-in is only loaded if an import at the top level names it.
    folder = Path(place).parent
    if isinstance(error, ModuleNotFoundError) and (folder / f"{error.name}.py").exists():
        return f"{message}. Import it at the top of the file."
    return message

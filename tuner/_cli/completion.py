"""Completes commands, flags, and the names of built-in things when the user presses Tab."""

from argparse import Action, ArgumentParser, Namespace

import argcomplete
from argcomplete.completers import FilesCompleter

from search_spaces.presets import PRESETS
from search_spaces.settings import SHARED
from trainables.data.benchmarks.catalogue import DATASETS
from trainables.methods.catalogue import METHODS
from tuner._datasets.names import own_datasets
from tuner._datasets.projects.project import project_names
from tuner._workspace.workspace import Workspace


def complete_and_exit(parser: ArgumentParser) -> None:
    """Answer the shell's request, which argcomplete reads from the environment."""
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=_values)  # type: ignore[arg-type]


def _values(prefix: str, action: Action, parsed_args: Namespace, **more: object) -> list[str]:
    """Return the words that an argument without fixed choices may take."""
    if action.dest in ("dataset", "datasets"):
        workspace = Workspace.locate(parsed_args.workspace)
        return [*DATASETS, *own_datasets(workspace.datasets), *project_names(workspace)]
    if action.dest == "method":
        return list(METHODS)
    if action.dest == "preset":
        return list(PRESETS)
    if action.dest in ("set", "grid"):
        method = METHODS.get(getattr(parsed_args, "method", None) or "")
        parameters = [each.name for each in method.parameters] if method else []
        return [f"{name}=" for name in (*SHARED, *parameters)]
    studies = parsed_args.declared.choices if action.dest == "name" else ()
    return [*studies, *FilesCompleter()(prefix, **more)]

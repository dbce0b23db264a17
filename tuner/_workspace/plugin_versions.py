"""Remembers how a plug-in first looked, so that its results are kept when only its grids change.

The version in a segment's key is a hash of the whole plug-in, as it has been since the first
release. So a workspace stores which version it first saw for the code without the grids.
"""

from collections.abc import Mapping
from typing import Any

from search_spaces.settings import Value
from trainables.io.files import read_json, write_json
from tuner._workspace.workspace import Workspace

VERSION = 1


def first_version(workspace: Workspace, code_without_grids: str, version: str) -> str:
    """Return the version that this code first had in the workspace, or else store `version`."""
    return str(_first_seen(workspace, code_without_grids, {"loss": version})["loss"])


def first_middles(
    workspace: Workspace, code_without_grids: str, method: str, middles: Mapping[str, Value]
) -> dict[str, Value]:
    """Return the middle value that each of these grids first had in the workspace."""
    stored = _first_seen(workspace, f"{code_without_grids}-{method}", {"middles": middles})
    return {name: stored["middles"].get(name, value) for name, value in middles.items()}


def _first_seen(workspace: Workspace, name: str, content: dict[str, Any]) -> dict[str, Any]:
    path = workspace.plugins / f"{name}.json"
    stored = read_json(path, VERSION)
    if stored and stored.keys() == content.keys():
        return stored
    if workspace.exists:
        write_json(path, content, VERSION)
    return content

"""Lets a plug-in's loss keep its version, and so its results, when only its grids are edited.

The version in a segment's key is a hash of the whole plug-in, as it has been since the first
release. So a workspace remembers which version it first saw for the code without the grids.
"""

from trainables.io.files import read_json, write_json
from tuner._workspace.workspace import Workspace

VERSION = 1


def first_version(workspace: Workspace, code_without_grids: str, version: str) -> str:
    """Return the version that this code first had in the workspace, or else store `version`."""
    path = workspace.plugins / f"{code_without_grids}.json"
    stored = (read_json(path, VERSION) or {}).get("loss")
    if isinstance(stored, str):
        return stored
    if workspace.exists:
        write_json(path, {"loss": version}, VERSION)
    return version

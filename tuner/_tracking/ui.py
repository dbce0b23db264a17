"""Runs MLflow's web UI on the workspace's store, for `tuner ui`."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from search_spaces.errors import UserError
from tuner._environment import switch_off_telemetry
from tuner._ports import listen
from tuner._tracking.store import database_uri
from tuner._workspace.locks import MLFLOW_LOCK, holding
from tuner._workspace.mlflow_database import (
    artifact_root,
    database_path,
    refuse_if_damaged,
    update_artifact_paths,
)
from tuner._workspace.workspace import Workspace

_HOST = "127.0.0.1"
_DEFAULT_PORT = 5000
DEFAULT_ADDRESS = f"http://{_HOST}:{_DEFAULT_PORT}"
_SECONDS_TO_START = 180


@contextmanager
def serving(
    workspace: Workspace, port: int | None
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Start the server, and yield its URL and its process once it responds. Stop it afterwards."""
    if not database_path(workspace).exists():
        raise UserError(
            f"{workspace.root} has no MLflow record. Run `tuner sweep digits cs_cd` first, "
            "or name another --workspace."
        )
    if not workspace.is_writable:
        raise UserError(
            f"{workspace.root} is read-only, and MLflow's UI writes to its database. Use a copy of "
            "the workspace, or `tuner report --out DIR`."
        )
    with listen(_HOST, _DEFAULT_PORT, port) as probe:
        port = int(probe.getsockname()[1])
    switch_off_telemetry()
    with holding(workspace.locks, [MLFLOW_LOCK]):
        refuse_if_damaged(workspace, database_path(workspace))
        update_artifact_paths(workspace, database_path(workspace))
    command = [
        *(sys.executable, "-P", "-m", "uvicorn", "--factory", "tuner._tracking.ui_app:create_app"),
        # By default uvicorn imports from the current folder, where a file may hide a package.
        *("--app-dir", str(Path(__file__).parents[2])),
        *("--host", _HOST, "--port", str(port), "--workers", "1"),
    ]
    environment = {
        **os.environ,
        # These are how `mlflow server` passes its flags to the application.
        "_MLFLOW_SERVER_FILE_STORE": database_uri(workspace),
        "_MLFLOW_SERVER_REGISTRY_STORE": database_uri(workspace),
        "_MLFLOW_SERVER_ARTIFACT_ROOT": artifact_root(workspace),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    log = workspace.mlflow / "ui.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + _SECONDS_TO_START
        while not _is_healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise ChildProcessError(f"MLflow did not start; see {log}")
            time.sleep(0.2)
        yield f"http://{_HOST}:{port}", server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _is_healthy(port: int) -> bool:
    connection = HTTPConnection(_HOST, port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()

"""Real servers on loopback, each a process of its own."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.tuner.disturbance import wait_until

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_TOKEN": "test-token",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def serving(port, *module):
    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-m", *map(str, module), "--host", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: answers() or server.poll() is not None)
        assert server.poll() is None
        yield server
    finally:
        kill_tree(server.pid)
        server.wait()


def mlflow_server(port, folder):
    store = "--backend-store-uri", f"sqlite:///{folder}/server.db"
    return serving(
        port, "mlflow", "server", *store, "--artifacts-destination", folder, "--workers", 1
    )


@contextmanager
def ray_cluster(workers, head=None, **environment):
    """Its head offers no CPU. Yields `address`, `folder`, `pid` and the `raylets`' pids."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        process = subprocess.Popen(
            [
                sys.executable,
                Path(__file__).with_name("nodes.py"),
                json.dumps([folder, head or {}, workers]),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={
                **os.environ,
                "TUNER_NODE_CACHE": f"{folder}/cache",
                "RAY_TMPDIR": folder,
                **environment,
            },
        )
        try:
            line = next(line for line in process.stdout if line.startswith('{"address"'))
            yield {**json.loads(line), "folder": Path(folder), "pid": process.pid}
        finally:
            kill_tree(process.pid)
            process.wait()

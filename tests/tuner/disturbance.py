"""One small sweep, for the tests that disturb it with real faults."""

import time

import psutil
from mlflow import MlflowClient

from tests.support import QUICK, flags
from tuner._tracking.store import database_uri
from tuner._workspace.workspace import Workspace

SETTINGS = {**QUICK, "subsample": 0.5, "warmup_epochs": 2}
SWEEP = ("sweep", "digits", "cs_cd", *flags(SETTINGS), "--json")
ON_CPU = (*SWEEP, "--gpus-per-trial", "0")
DISTINCT_EPOCHS = 2 * 4 + 3 * 2 + 2 * 4
RUNS = 1 + 5 + 10


def wait_until(condition, process=None):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert process is None or process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def epochs_in(folder):
    return [each.key for name in folder.manifests() for each in folder.read_manifest(name)[0]]


def statuses(store):
    """`store` is a workspace or an address."""
    client = MlflowClient(store if isinstance(store, str) else database_uri(Workspace(store)))
    experiment = client.get_experiment_by_name("digits").experiment_id
    return [run.info.status for run in client.search_runs([experiment])]

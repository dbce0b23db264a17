"""Real commands, stopped and run side by side."""

import ipaddress
import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import QUICK, flags, result_of, segments_in, start_tuner
from tests.tuner.disturbance import (
    DISTINCT_EPOCHS,
    ON_CPU,
    RUNS,
    epochs_in,
    is_alive,
    statuses,
    wait_until,
)
from tuner._execution.runner import ALWAYS_RAY

pytestmark = pytest.mark.end_to_end


def assert_goes_on(workspace, undisturbed):
    folder = segments_in(workspace)
    done = len(epochs_in(folder))
    result = result_of(start_tuner(*ON_CPU, "--workspace", workspace))
    assert 0 < done < DISTINCT_EPOCHS
    assert (result["epochs"]["trained"], result["epochs"]["replayed"]) == (
        DISTINCT_EPOCHS - done,
        0,
    )
    assert len(epochs_in(folder)) == DISTINCT_EPOCHS
    assert result["test_map"]["seeds"] == undisturbed[:3]
    assert statuses(workspace) == ["FINISHED"] * RUNS


@pytest.mark.parametrize("on_ray", ["1", "0"], ids=["ray", "local"])
@pytest.mark.parametrize(
    "ending",
    [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)],
    ids=lambda s: s.name,
)
def test_a_stopped_sweep_leaves_no_process_and_goes_on(workspace, undisturbed, ending, on_ray):
    environment = {**os.environ, ALWAYS_RAY: on_ray}
    process = start_tuner(*ON_CPU, "--workspace", workspace, env=environment)
    wait_until(lambda: len(segments_in(workspace).manifests()) >= 9, process)
    family = psutil.Process(process.pid).children(recursive=True)
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if ending == signal.SIGINT else os.kill)(process.pid, ending)
    err = process.communicate(timeout=120)[1]
    wait_until(lambda: not any(map(is_alive, family)))
    assert process.returncode == 130
    assert "To go on:\n  tuner sweep digits cs_cd" in err and "Traceback" not in err
    assert "RUNNING" not in statuses(workspace)
    if ending == signal.SIGINT:
        assert_goes_on(workspace.rename(workspace.with_name("renamed é")), undisturbed)


@pytest.mark.slow
@pytest.mark.parametrize("on_ray", ["1", "0"], ids=["ray", "local"])
def test_a_driver_that_is_killed_at_random_moments_goes_on(
    workspace, undisturbed, monkeypatch, on_ray
):
    monkeypatch.setenv(ALWAYS_RAY, on_ray)
    generator, folder, orphans = random.Random(6), segments_in(workspace), []
    moments = [lambda: any(workspace.glob("mlflow/*.db"))]  # While MLflow creates its tables.
    for count in sorted(generator.sample(range(1, 15), 2)):
        moments.append(lambda count=count: len(folder.manifests()) >= count)
    for reached in moments:
        process = start_tuner(*ON_CPU, "--workspace", workspace)
        wait_until(reached, process)
        time.sleep(generator.uniform(0, 0.3))
        orphans += psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.wait()
    # A worker that outlives its driver may still finish the epoch that it is in.
    seen = None
    while seen != (seen := folder.manifests()):
        time.sleep(3)
    (sweep,) = result_of(start_tuner("status", "--workspace", workspace, "--json"))["sweeps"]
    assert sweep["state"] == "interrupted"
    assert_goes_on(workspace, undisturbed)
    wait_until(lambda: not any(map(is_alive, orphans)))


def test_a_full_disk_stops_the_sweep_and_fails_no_trial(workspace, tmp_path, undisturbed):
    (small := tmp_path / "small").mkdir()
    place, kept = shlex.quote(str(small)), shlex.quote(str(workspace))
    mount = f"mount -t tmpfs -o size=7m tmpfs {place}"
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "-rm", "sh", "-c", mount]).returncode
    ):
        pytest.skip("cannot mount a small file system")
    sweep = shlex.join([sys.executable, "-m", "tuner", *ON_CPU, "--workspace", str(small)])
    script = f"{mount}; {sweep}; echo $?; cp -a {place} {kept}"
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script], capture_output=True, text=True)
    assert json.loads(done.stdout) == 1
    assert "out of space" in done.stderr and "tuner gc" in done.stderr
    assert "Traceback" not in done.stderr
    assert_goes_on(workspace, undisturbed)


def test_two_commands_on_a_new_workspace_train_their_shared_epochs_once(workspace, undisturbed):
    sibling = [word.replace("cs_cd", "cs_ic") for word in ON_CPU]
    processes = [start_tuner(*words, "--workspace", workspace) for words in (ON_CPU, sibling)]
    first, second = map(result_of, processes)
    assert first["test_map"]["seeds"] == undisturbed[:3]
    assert first["epochs"]["trained"] + second["epochs"]["trained"] == DISTINCT_EPOCHS + 5 * 2
    assert statuses(workspace) == ["FINISHED"] * 2 * RUNS


def test_a_sweep_stays_on_loopback_and_out_of_the_home_folder(workspace, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("no strace on PATH")
    trace, home = tmp_path / "trace", tmp_path / "home"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-o", trace]
    command = [sys.executable, "-m", "tuner", "sweep", "digits", "an", *flags(QUICK, {})]
    # The command has to switch telemetry off by itself.
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "TUNER_WORKSPACE": str(workspace)}
    environment[ALWAYS_RAY] = "1"
    done = subprocess.run([*strace, *command], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', trace.read_text()))
    assert found
    assert all(ipaddress.ip_address(text.removeprefix("::ffff:")).is_loopback for text in found)
    assert not (home / ".ray").exists()
    assert "ray" not in done.stderr.lower()

"""The small sweep that every launched cluster runs, and the steps that the tests share."""

import fnmatch
import json
import os
import shlex

from tests.support import flags
from tests.tuner.disturbance import SETTINGS
from tests.tuner.launch.machines import wait_for

SWEEP = shlex.join(["sweep", "digits", "cs_cd", *flags(SETTINGS)])
JOBS_API = "http://127.0.0.1:8265"


def tuner_json(machine, command):
    return json.loads(machine.run(f"tuner {command} --json"))


def ray_up(file):
    """Return the command. Ray gives its agents 15 s to start, which a busy machine can exceed."""
    return " || ".join([f"ray up --yes {file}"] * 3)


def http_status(machine, url):
    """Return the status of a request without a token, or 0 if nothing answers."""
    return int(machine.run(f"curl -s -m 20 -o /dev/null -w '%{{http_code}}' {url} || true"))


def open_tunnel(laptop, file, head):
    """Forward the Jobs API, after which it must need a token, and be closed to the network."""
    tunnel = laptop.start(f"ray dashboard {file}")
    assert wait_for(lambda: http_status(laptop, f"{JOBS_API}/api/jobs/"), tunnel) == 401
    assert http_status(laptop, f"http://{head.name}:8265") == 0
    assert_every_open_port_needs_the_token(laptop, head)
    log = max(head.folder.glob("tmp/ray/session_2*/logs/dashboard.log"))
    wait_for(lambda: "Usage reporting is" in log.read_text())
    assert "Usage reporting is disabled" in log.read_text()


def assert_every_open_port_needs_the_token(laptop, machine):
    """Ray serves metrics over HTTP on several ports. Its other ports do not speak HTTP/1."""
    addresses = [line.split()[3] for line in machine.run("ss -Hltn").splitlines()]
    ports = {
        each.rpartition(":")[2] for each in addresses if not each.startswith(("127.", "[::1]"))
    }
    statuses = {
        port: http_status(laptop, f"http://{machine.name}:{port}/metrics") for port in ports
    }
    assert set(statuses.values()) == {0, 401}, statuses


def copies_of_the_images(machine):
    """Count the caches of the images on a machine's own disk. Each has a file for each split."""
    folders = (files for path, _, files in os.walk(machine.folder) if not path.endswith("/locks"))
    return sum(len(fnmatch.filter(files, "raw-*.npy")) for files in folders) / 3


def assert_reported(machine, where, result):
    machine.run(f"tuner report {where} --out ~/report")
    assert f"{result['test_map']['mean']:.2f}" in (machine.home / "report/report.md").read_text()

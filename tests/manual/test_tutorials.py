"""Each tutorial's `tested` blocks, in order and in one folder, from the installed wheel."""

import csv
import re
import subprocess
import sys
import tempfile

import pytest

from tests.manual.pages import ROOT, blocks_of
from tests.tuner.cluster.services import free_port, kill_tree

pytestmark = pytest.mark.end_to_end

PHOTOS = ROOT / "docs/tutorial-photos.md"
NEW_LOSS = ROOT / "docs/tutorial-new-loss.md"
COMPARED = ["full", "an", "wan", "focal"]
SHORT_SEARCH = "--set subsample=0.05 --set epochs=1 --grid weight=0.3 --grid focus=1"
SHRINKING = {
    r"sample_photos.py data/voc": "sample_photos.py digits --images 60",
    r"--set backbone=dinov2_small": (
        "--set backbone=tiny --set resolution=32 --set epochs=1 --seeds 1"
    ),
    r"tuner (sweep|study comparison) digits": rf"\g<0> {SHORT_SEARCH} --seeds 1",
}


def blocks_to_run(page):
    return [(kind[0], code) for kind, code in blocks_of(page) if "tested" in kind]


@pytest.fixture
def follow(user_environment, tmp_path):
    """A function that runs blocks on little data, and returns what each one printed."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def run(language, code):
        for pattern, replacement in SHRINKING.items():
            code = re.sub(pattern, replacement, code)
        program = ["python"] if language == "python" else ["sh", "-e"]
        options = {"cwd": tmp_path, "env": user_environment, "capture_output": True, "text": True}
        done = subprocess.run([*program, "-c", code], timeout=900, check=False, **options)
        assert done.returncode == 0, f"{code}\n{done.stderr}"
        return done.stdout

    return lambda blocks: [run(*block) for block in blocks]


@pytest.fixture
def head(user_environment, tmp_path_factory):
    """The address of a Ray head on loopback, which runs the installed wheel too."""
    home, port = tmp_path_factory.mktemp("head"), free_port()
    # Without this file, the dashboard would ask the cloud metadata address where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    user_environment["RAY_AUTH_TOKEN"] = "0123456789abcdef" * 4
    environment = {
        **user_environment,
        "HOME": str(home),
        "RAY_AUTH_MODE": "token",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as sockets:
        command = ["python", "-P", ROOT / "tests/tuner/jobs/head_node.py", str(port), sockets]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, cwd=home, text=True, **pipes) as process:
            try:
                assert "ready\n" in iter(process.stdout.readline, "")
                yield f"http://127.0.0.1:{port}"
            finally:
                kill_tree(process.pid)


def rows_of(file):
    with file.open(newline="") as lines:
        return list(csv.DictReader(lines))


def methods_in(table):
    return re.findall(r"(?m)^(\w+) & .*\d\.\d\d", table.read_text().partition(r"\midrule")[2])


def test_photos_become_a_model_that_runs_without_tuner(follow, tmp_path):
    *_, deployed = follow(blocks_to_run(PHOTOS))
    assert (tmp_path / "evaluation/evaluation.html").exists()
    by_tuner = [
        set(row["labels"].split(";")) - {""} for row in rows_of(tmp_path / "predictions.csv")
    ]
    by_onnx = [set(re.findall(r"'(\w+)'", line)) for line in deployed.splitlines()]
    assert len(by_onnx) == 3 and by_onnx == by_tuner


def test_a_new_loss_gets_a_table(follow, tmp_path):
    """CI has time only for the study, which includes the sweep, and for its report."""
    blocks = blocks_to_run(NEW_LOSS)
    follow((kind, code) for kind, code in blocks if "comparison" in code and "--detach" not in code)
    assert methods_in(tmp_path / "paper/tables/table1.tex") == COMPARED


@pytest.mark.slow
def test_every_step_of_a_new_loss_runs_up_to_a_job_on_a_cluster(follow, head, tmp_path):
    *_, here, there = follow(
        (kind, code.replace("http://127.0.0.1:8265", head))
        for kind, code in blocks_to_run(NEW_LOSS)
    )
    assert "Test mAP" in here and "Test mAP" in there
    assert methods_in(tmp_path / "paper-cluster/tables/table1.tex") == COMPARED


def test_the_loss_that_is_shown_is_the_one_that_runs():
    assert (["python"], (ROOT / "examples/focal.py").read_text()) in blocks_of(NEW_LOSS)


def test_the_readmes_commands_for_a_comparison_are_the_tutorials():
    tested = "".join(code for _, code in blocks_to_run(NEW_LOSS))
    (shown,) = (code for _, code in blocks_of(ROOT / "README.md") if "tuner study" in code)
    assert set(shown.splitlines()) <= set(tested.splitlines())


def test_a_sample_of_voc_is_written_and_replaces_nothing(real_data, tmp_path):
    command = sys.executable, ROOT / "examples/sample_photos.py", real_data / "voc", "--images", "8"
    subprocess.run(command, cwd=tmp_path, check=True)
    labelled, checked = rows_of(tmp_path / "labels.csv"), rows_of(tmp_path / "checked.csv")
    assert (len(labelled), len(checked)) == (6, 2)
    assert all((tmp_path / row["image"]).exists() for row in labelled + checked)
    assert not any(";" in row["tags"] for row in labelled)
    again = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert again.returncode == 2 and "photos exists already" in again.stderr

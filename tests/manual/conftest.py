"""The wheel, installed in an environment of its own."""

import os
import site
import subprocess
import sys
import venv

import pytest

from tests.manual.pages import ROOT


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    out = tmp_path_factory.mktemp("dist")
    build = sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", out
    subprocess.run(build, cwd=ROOT, check=True)
    return next(out.iterdir())


@pytest.fixture(scope="session")
def programs(wheel, tmp_path_factory):
    """It borrows the libraries, but not the checkout: a .pth file does not load others."""
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=True)
    pip = sys.executable, "-m", "pip", "--python", home / "bin/python"
    subprocess.run([*pip, "install", "--no-deps", "--no-index", wheel], check=True)
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    return home / "bin"


@pytest.fixture
def user_environment(programs):
    """The environment variables of a user who has activated that environment."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TUNER_", "PYTHONPATH"))}
    return {**inherited, "PATH": f"{programs}:{os.defpath}"}

"""The wheel in an environment of its own, used from a user's folder as the manual says."""

import csv
import json
import re
import subprocess
import sys
import tomllib
import zipfile
from contextlib import closing
from importlib.metadata import metadata
from urllib.request import urlopen

import pytest
from packaging.requirements import Requirement

from search_spaces.errors import UserError
from tests.manual.pages import PAGES, ROOT, blocks_of
from tests.support import write_picture
from trainables.io.fingerprints import FileDigests
from trainables.io.storage_address import BOTO3
from tuner._backbones.weights import fetch_weights, identify_weights
from tuner._cli.main import main

pytestmark = pytest.mark.end_to_end

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
_ON_FEW_IMAGES = r"\g<0> --set subsample=0.1 --set epochs=3"
EXAMPLES = [
    pytest.param(
        kind[0],
        code,
        id=f"{page.stem}-{number}",
        marks=[pytest.mark.slow] if "--preset probe" in code else [],
    )
    for page in PAGES
    if not page.name.startswith("tutorial-")  # test_tutorials.py runs these, each as a whole.
    for number, (kind, code) in enumerate(blocks_of(page))
    if "tested" in kind
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Données d'été ")
    (folder / "examples").symlink_to(ROOT / "examples")
    with (folder / "labels.csv").open("w", newline="") as file:
        tagged = [(f"n° {index}.jpg", ("cat", "dog", "ball")[index % 3]) for index in range(30)]
        csv.writer(file).writerows([("image", "tag"), *tagged])
    for index, (name, _) in enumerate(tagged):
        write_picture(folder / "photos" / name, index)
    write_picture(folder / "new-photos/new.jpg", 99)
    (folder / "classes.txt").write_text("cat\ndog\nball\n")
    # Ray would put this folder first on its workers' path.
    (folder / "torchvision.py").write_text("raise ImportError('a file of the user')")
    return folder


@pytest.fixture
def start(user_environment, folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return lambda *words, cwd=folder: subprocess.Popen(
        words, cwd=cwd, env=user_environment, **pipes
    )


def test_it_holds_every_file_of_the_packages_and_nothing_else(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    files = (path for package in PACKAGES for path in (ROOT / package).rglob("*.*"))
    sources = {str(path.relative_to(ROOT)) for path in files if path.suffix != ".pyc"}
    assert {name for name in names if ".dist-info/" not in name} == sources
    assert {f"{package}/py.typed" for package in PACKAGES} <= names
    assert any(name.endswith("/LICENSE") for name in names)


def test_the_tested_versions_are_within_its_bounds():
    for requirement in map(Requirement, PROJECT["project"]["dependencies"]):
        assert {each.operator for each in requirement.specifier} == {">=", "<"}
        assert metadata(requirement.name)["Version"] in requirement.specifier


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_an_example_runs(language, code, start, tmp_path):
    if "--preset probe" in code:
        digests = FileDigests(tmp_path)
        try:
            fetch_weights(identify_weights("resnet50", "a1_in1k", digests), digests)
        except UserError as error:
            pytest.skip(str(error))
    # On all of digits, one sweep can take a tenth of the whole suite's time.
    code = re.sub(r"(?m)^tuner (sweep|study \S+) digits\b(?!.*--dry-run).*", _ON_FEW_IMAGES, code)
    (script := tmp_path / "example").write_text(code)
    process = start(*(["python"] if language == "python" else ["sh", "-e"]), script)
    out, err = process.communicate(timeout=900)
    assert process.returncode == 0 and out, err


def test_the_labelling_page_is_served(start):
    words = "annotate", "photos", "--classes", "classes.txt", "--mode", "ipa", "--port", "0"
    server = start("tuner", *words, "--json")
    try:
        url = json.loads(server.stdout.readline())["url"]
        with closing(urlopen(f"{url}static/page.js")) as script:
            assert script.read() == (ROOT / "tuner/_annotate/static/page.js").read_bytes()
    finally:
        server.kill()
        server.communicate()


def test_a_module_that_hides_one_of_ours_is_named(start, tmp_path):
    (tmp_path / "analysis.py").write_text("import tuner")
    _, err = start("python", "analysis.py", cwd=tmp_path).communicate()
    assert f"{tmp_path / 'analysis.py'} hides tuner's own package analysis" in err


@pytest.mark.parametrize(
    "words", [["status", "--storage", "s3://bucket/a"], ["doctor", str(ROOT / "cluster.yaml")]]
)
def test_an_absent_extra_gives_its_install_line(words, monkeypatch, capsys, workspace):
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert main([*words, "--workspace", str(workspace)]) == 2
    assert f"-m pip install '{BOTO3}'" in capsys.readouterr().err
    assert PROJECT["project"]["optional-dependencies"]["aws"] == [BOTO3]

"""A logged MLflow model takes images in a request, and runs where tuner is not installed."""

import ast
import base64
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, Request, build_opener

import mlflow.pyfunc
import numpy as np
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations

import tuner
from tests.random_models import identity_model, member, model_of
from tests.support import write_picture
from tuner._export.mlflow_model import _PACKAGES, _REQUIREMENTS, _save_pyfunc

pytestmark = pytest.mark.end_to_end


@pytest.fixture(autouse=True)
def import_path_is_restored(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """The model's folder, two images in base64, and their scores for one class."""
    folder = tmp_path_factory.mktemp("serving")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in ("uv.lock", "pyproject.toml"):
            (folder / name).write_text("")
        saved = _save_pyfunc(model_of(member("resnet18", 33)), folder)
    paths = [folder / "a.png", folder / "b.jpg"]
    for seed, path in enumerate(paths):
        write_picture(path, seed)
    encoded = [base64.b64encode(path.read_bytes()).decode() for path in paths]
    return saved, encoded, tuner.predict(folder / "model.safetensors", paths).score_cat.tolist()


def answer(model, body, content_type="application/json"):
    text = body if isinstance(body, str) else json.dumps(body)
    return json.loads(invocations(text, content_type, model, None).response)["predictions"]


def test_every_form_of_request_takes_images(logged):
    folder, encoded, expected = logged
    model = mlflow.pyfunc.load_model(folder)
    records = [{"image": each} for each in encoded]
    wrapped = base64.encodebytes(base64.b64decode(encoded[0])).decode()
    for body in (
        {"inputs": encoded},
        {"inputs": {"image": encoded}},
        {"inputs": records},
        {"inputs": [wrapped, f"data:image/jpeg;base64,{encoded[1]}"]},
        {"inputs": [str(folder.parent / "a.png"), encoded[1]]},
        {"instances": [{"b64": each} for each in encoded]},
        {"dataframe_records": records},
        {"dataframe_split": {"columns": ["image"], "data": [[each] for each in encoded]}},
    ):
        assert [row["score_cat"] for row in answer(model, body)] == pytest.approx(expected)
    assert len(answer(model, "\n".join(["image", *encoded]), "text/csv")) == 2
    assert model.predict(list(map(base64.b64decode, encoded))).score_cat.tolist() == expected

    for wrong in (encoded[0][:200], encoded[0][:-1] + "!", "missing.png", 3):
        with pytest.raises(MlflowException) as error:
            answer(model, {"inputs": [wrong]})
        assert error.value.get_http_status_code() == 400
        assert isinstance(error.value, tuner.UserError)


def test_a_model_of_a_table_takes_rows(tmp_path):
    model = mlflow.pyfunc.load_model(_save_pyfunc(identity_model(), tmp_path))
    rows = [[2, -1, -1], [-1, 1, -3]]
    for body in (
        {"inputs": rows},
        {"inputs": {"features": rows}},
        {"instances": [dict(zip("abc", row, strict=True)) for row in rows]},
        {"dataframe_split": {"data": rows}},
    ):
        assert [row["labels"] for row in answer(model, body)] == [["cat"], ["sea lion"]]
    assert "timm" not in (tmp_path / "model/requirements.txt").read_text()


def test_the_requirements_name_neither_tuner_nor_the_users_project(logged):
    requirements = (logged[0] / "requirements.txt").read_text()
    assert "torchvision==" in requirements
    assert "tuner" not in requirements and "ray" not in requirements
    assert not (logged[0] / "uv.lock").exists()


def test_loading_a_model_imports_only_its_requirements():
    """This follows the imports at the top of each module. The slow test below runs them."""
    waiting, followed, libraries = ["tuner", "tuner._export.mlflow_serving"], set(), set()
    while waiting:
        name = waiting.pop()
        package = name.partition(".")[0]
        if package not in _PACKAGES:
            libraries.add("pillow" if package == "PIL" else package.replace("_", "-"))
        elif name not in followed:
            followed.add(name)
            for node in ast.parse(Path(find_spec(name).origin).read_text()).body:
                if isinstance(node, ast.Import):
                    waiting += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom):
                    waiting.append(node.module)
                    is_ours = node.module.startswith(_PACKAGES)
                    if is_ours and find_spec(node.module).submodule_search_locations:
                        modules = (f"{node.module}.{alias.name}" for alias in node.names)
                        waiting += filter(find_spec, modules)
    standard = {name.replace("_", "-") for name in sys.stdlib_module_names}
    assert {"torch", "pillow"} < libraries - standard <= set(_REQUIREMENTS)


@pytest.mark.slow
def test_it_is_served_from_an_environment_of_its_own_requirements(logged, tmp_path):
    folder, encoded, expected = logged
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    tools = Path(sys.executable).parent
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"MLFLOW_ENV_ROOT": str(tmp_path / "envs"), "UV_PYTHON_DOWNLOADS": "never"}
    environment["PATH"] = f"{tools}:{environment['PATH']}"
    words = f"models serve --env-manager uv --host 127.0.0.1 --port {port} -m".split()
    body = json.dumps({"inputs": encoded}).encode()
    headers = {"Content-Type": "application/json"}
    request = Request(f"http://127.0.0.1:{port}/invocations", body, headers)
    server = subprocess.Popen(
        [tools / "mlflow", *words, folder], cwd=tmp_path, env=environment, start_new_session=True
    )
    try:
        deadline, reply = time.monotonic() + 1200, None
        while reply is None:
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(1)
            try:
                reply = json.load(build_opener(ProxyHandler({})).open(request))
            except URLError as error:
                if not isinstance(error.reason, ConnectionRefusedError):
                    raise
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()
    found = [row["score_cat"] for row in reply["predictions"]]
    assert np.allclose(found, expected, atol=1e-5)
    (packages,) = (tmp_path / "envs").glob("**/lib/python*/site-packages")
    assert not [*packages.glob("*tuner*"), *packages.glob("ray")]

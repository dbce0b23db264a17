"""A command that lacks an optional package names it, with the line that installs it."""

import shlex
import socket
import sys
import tomllib
from types import SimpleNamespace

import pytest

from search_spaces.errors import UserError
from tests.manual.pages import ROOT
from trainables.io.fingerprints import FileDigests
from tuner._backbones import catalogue
from tuner._cli.main import main

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.fixture
def address(monkeypatch):
    """A port of the test's own, on which nothing listens. It also stands for the S3 server."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield url


@pytest.mark.parametrize(
    ("extra", "module", "line"),
    [
        ("onnx", "onnx", "export digits --out new.onnx"),
        ("onnx", "onnxscript", "export digits --out new.onnx"),
        ("onnx", "onnxruntime", "predict model.onnx ."),
        ("onnx", "onnxruntime", "evaluate model.onnx digits"),
        ("cluster", "aiohttp_cors", "sweep digits an --address URL"),
        ("cluster", "aiohttp_cors", "jobs --address URL"),
        ("cluster", "aiohttp_cors", "report --address URL"),
        ("cluster", "aiohttp_cors", "export digits --address URL"),
        ("aws", "boto3", "sweep digits an --storage s3://bucket/folder"),
    ],
)
def test_a_command_names_the_extra(extra, module, line, address, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / "model.onnx").write_bytes(b"\x08" + bytes(20))
    assert main([*line.replace("URL", address).split(), "--workspace", "workspace"]) == 2
    *message, install = capsys.readouterr().err.splitlines()
    assert f"extra `{extra}`" in message[-1]
    assert install.endswith(f"pip install {shlex.join(EXTRAS[extra])}")


CONVERTING = r"(?s)needs tokenizer.json.*save_pretrained.*pip install sentencepiece protobuf"


def backbones(folder):
    return catalogue.BackboneCatalogue(folder, FileDigests(folder))


def test_a_folder_with_only_a_sentencepiece_tokenizer(tmp_path):
    for name in ("spiece.model", "tokenizer_config.json"):
        (tmp_path / name).touch()
    with pytest.raises(UserError, match=CONVERTING):
        backbones(tmp_path).tokenizer_folder(f"hf:{tmp_path}")


def test_a_hub_model_with_only_a_sentencepiece_tokenizer(tmp_path, monkeypatch):
    from huggingface_hub.errors import RemoteEntryNotFoundError

    def not_found(*_):
        raise RemoteEntryNotFoundError.__new__(RemoteEntryNotFoundError)

    weights = SimpleNamespace(hub_repository="someone/siglip", hub_revision="0" * 40)
    monkeypatch.setattr(catalogue.BackboneCatalogue, "weights", lambda *_: weights)
    monkeypatch.setattr(catalogue, "download_from_hub", not_found)
    with pytest.raises(UserError, match=CONVERTING):
        backbones(tmp_path).tokenizer_folder("hf:someone/siglip")

"""An ONNX file, read with ONNX Runtime alone, scores as torch does."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from search_spaces.errors import UserError
from tests.random_models import CLASSES, member, model_of
from trainables.models import onnx_export, onnx_file
from trainables.models.backbones import BACKBONES
from trainables.models.onnx_export import save_onnx
from trainables.models.scorer import open_scorer
from trainables.models.traced import trace

onnxruntime = pytest.importorskip("onnxruntime", reason="needs the extra `onnx`")
ROOT = Path(__file__).parents[3]


def assert_equal_to_torch(model, path):
    session = onnxruntime.InferenceSession(path)
    generator = np.random.default_rng(1)
    for count in (1, 5):
        feed = {
            each.name: generator.integers(256, size=(count, *each.shape[1:]), dtype=np.uint8)
            for each in session.get_inputs()
        }
        by_side = {pixels.shape[1]: pixels for pixels in feed.values()}
        expected = model.scores(by_side)
        scores, labels = session.run(["scores", "labels"], feed)
        assert np.abs(scores - expected).max() < 1e-4
        assert (labels == (expected > model.thresholds)).all()
    assert np.ptp(expected) > 1e-2
    assert np.abs(open_scorer(path).scores(by_side) - expected).max() < 1e-4


@pytest.fixture(scope="module")
def average(tmp_path_factory):
    """One conversion takes seconds, so this model has every kind of head."""
    model = model_of(
        member(resolution=40),
        member(resolution=40, head="patch", backbone_of=0),
        member(resolution=40, boost=5, backbone_of=0),
        member("tiny_mldecoder", resolution=16),
    )
    path = tmp_path_factory.mktemp("onnx") / "average.onnx"
    save_onnx(model, path)
    return model, path


@pytest.mark.end_to_end
def test_an_average_of_every_kind_of_head(average):
    assert_equal_to_torch(*average)


@pytest.mark.end_to_end
def test_the_file_describes_itself_and_not_the_machine(average):
    model, path = average
    session = onnxruntime.InferenceSession(path)
    metadata = session.get_modelmeta().custom_metadata_map
    assert (metadata["format"], metadata["version"]) == ("tuner-onnx", "1")
    assert json.loads(metadata["classes"]) == CLASSES
    assert json.loads(metadata["thresholds"]) == model.thresholds
    assert {each.name: each.shape for each in session.get_inputs()} == {
        f"pixels_{side}": ["batch", side, side, 3] for side in (16, 40)
    }
    assert list(path.parent.iterdir()) == [path]
    assert b"site-packages" not in path.read_bytes() and bytes(ROOT) not in path.read_bytes()


@pytest.mark.end_to_end
def test_a_damaged_foreign_or_later_file_is_refused(average, tmp_path):
    whole, path = average[1].read_bytes(), tmp_path / "m.onnx"
    for content, message in (
        (whole[: len(whole) // 2], "ONNX Runtime cannot load it"),
        (whole.replace(b"tuner-onnx", b"other-tool"), "it has no class names"),
        (whole.replace(b"version\x12\x011", b"version\x12\x019"), "Upgrade tuner"),
    ):
        path.write_bytes(content)
        with pytest.raises(UserError, match=message):
            open_scorer(path)
    with pytest.raises(UserError, match="runs an ONNX file on the CPU"):
        open_scorer(average[1], "cuda")


@pytest.mark.end_to_end
def test_a_conversion_that_scores_differently_is_not_written(average, tmp_path, monkeypatch):
    model, path = average
    monkeypatch.setattr(onnx_export, "_convert", lambda graph, model: path.read_bytes())
    other = replace(model, members=[replace(model.members[0], boost=3), *model.members[1:]])
    with pytest.raises(UserError, match="scores differ from torch's"):
        save_onnx(other, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.end_to_end
def test_edited_metadata_must_fit_the_scores(average, tmp_path):
    import onnx

    for edit in ({"classes": '["a", "b"]'}, {"thresholds": "[0.5, 0.5]"}):
        content = onnx.load(average[1])
        onnx.helper.set_model_props(content, onnx_file.metadata_of(average[0]) | edit)
        onnx.save(content, tmp_path / "m.onnx")
        with pytest.raises(UserError, match="must list 3 classes and thresholds"):
            open_scorer(tmp_path / "m.onnx")


def test_safetensors_that_an_earlier_release_named_onnx_still_load(tmp_path):
    model_of(member()).save(tmp_path / "m.onnx")
    assert open_scorer(tmp_path / "m.onnx").model.members


def test_a_missing_extra_names_itself(monkeypatch):
    monkeypatch.setattr(onnx_file, "find_spec", lambda name: name == "onnxruntime")
    onnx_file.require_onnx("m.onnx", to_write=False)
    with pytest.raises(UserError, match=r"extra `onnx`. Install it:\n.* 'onnxscript>="):
        onnx_file.require_onnx("m.onnx", to_write=True)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert extras["optional-dependencies"]["onnx"] == list(onnx_file.REQUIREMENTS)


def library_backbone(name):
    from tests.small_models import CONFIGS

    library, trunk = name.split(":")
    config, features, width = {
        "test_vit": ({"model_args": {}, "img_size": 32}, 128, 64),
        "test_convnext": ({"model_args": {}}, 64, 64),
        "siglip": (CONFIGS["siglip"], 16, 16),
        "clip": (CONFIGS["clip"], 8, 8),
        "vit": (CONFIGS["vit"], 32, 16),
        "resnet": (CONFIGS["resnet"], 12, 12),
    }[trunk]
    sizes = {"features": features, "token_width": width, "stride": 16}
    described = {"library": library, "config": config, "reads_text": trunk in ("siglip", "clip")}
    return replace(BACKBONES["tiny"], trunk=trunk, **sizes, **described)


@pytest.mark.end_to_end
@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "resnet18",
        "tiny_vit",
        "timm:test_vit",
        "timm:test_convnext",
        *(f"transformers:{trunk}" for trunk in ("siglip", "clip", "vit", "resnet")),
    ],
)
def test_every_family_of_backbones(name, tmp_path):
    kind = BACKBONES.get(name) or library_backbone(name)
    side = 32 if name == "timm:test_vit" else 48
    patch = member(name, side, "patch", backbone_of=0, kind=kind)
    model = model_of(member(name, side, kind=kind), patch)
    save_onnx(model, tmp_path / "m.onnx")
    assert_equal_to_torch(model, tmp_path / "m.onnx")


@pytest.mark.end_to_end
@pytest.mark.slow
def test_a_plugins_traced_backbone_and_head(tmp_path):
    built_in = member()
    parts = {
        "backbone": (nn.Sequential(nn.Conv2d(3, 64, 4, 4), nn.GELU()), (2, 3, 32, 32)),
        "decoder": (nn.Sequential(nn.Linear(64, 8), nn.Tanh(), nn.Linear(8, 3)), (2, 64)),
    }
    graphs, tensors = {}, {"head.bias": torch.zeros(3)}
    for part, (network, shape) in parts.items():
        graphs[part], own = trace(network, torch.randn(shape))
        tensors |= {f"{part}.{name}": tensor for name, tensor in own.items()}
    model = model_of(replace(built_in, tensors=tensors, graphs=graphs))
    save_onnx(model, tmp_path / "m.onnx")
    assert_equal_to_torch(model, tmp_path / "m.onnx")

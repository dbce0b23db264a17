"""A model with a plug-in's head and backbone is exported, and predicts without the plug-in."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import tuner
from tests.support import segments_in
from trainables.data.benchmarks.digits import make_digits
from trainables.data.pictures import decode_chunks
from trainables.evaluation.thresholds import probabilities
from trainables.models.exported import ExportedModel
from trainables.models.traced import TracedNetwork
from tuner._workspace.winners import all_winners
from tuner._workspace.workspace import Workspace

PLUGIN = """
import torch
from torch import nn
from tuner.plugin import Setting, built_in, method

def network(width):
    return nn.Sequential(nn.Conv2d(3, width, 5, stride=8), nn.BatchNorm2d(width), nn.ReLU(True))

class Attention(nn.Module):
    reads_tokens = True

    def __init__(self, features, classes):
        super().__init__()
        self.scores = nn.Linear(features, classes)
        self.temperature = torch.tensor(2.0)

    def forward(self, tokens):
        scores = self.scores(tokens.reshape(tokens.shape[0], -1, tokens.shape[-1]))
        prior = torch.ones(scores.shape[-1], device=tokens.device)
        return prior * (scores * (self.temperature * scores).softmax(dim=1)).sum(dim=1)

WIDTH = Setting("width", int, default=6)
MINE = method("mine", built_in("an"), head=Attention, backbone=network, settings=[WIDTH])
"""
SETTINGS = {"subsample": 0.05, "epochs": 2, "precision": "fp32", "resolution": 32}


@pytest.mark.end_to_end
@pytest.mark.parametrize("preset", ["probe", pytest.param("tiny", marks=pytest.mark.slow)])
def test_it_scores_as_in_training_without_the_plugin(preset, tmp_path, workspace):
    plugin, out = tmp_path / "mine.py", tmp_path / "model.safetensors"
    plugin.write_text(PLUGIN)
    options = {"workspace": workspace, "quiet": True}
    tuner.train("digits", "mine", preset=preset, settings=SETTINGS, plugins=plugin, **options)
    plugin.write_text(PLUGIN.replace("2.0", "3.0"))
    with pytest.raises(tuner.UserError, match=r"have changed since its sweep. Restore mine.py"):
        tuner.export("digits", "mine", out=out, **options)
    plugin.write_text(PLUGIN)
    tuner.export("digits", "mine", out=out, **options)
    plugin.unlink()

    (winner,) = all_winners(Workspace(workspace))
    stored = segments_in(workspace).stored_scores(winner.seeds[0].key, ("test",))
    pixels = next(iter(decode_chunks(make_digits().test.pictures[:17], 32, 1)))
    scores = ExportedModel.load(out).scores({32: pixels})
    # A cache holds tokens in fp16.
    np.testing.assert_allclose(scores, probabilities(stored["test_logits"][:17]), atol=1e-3)
    assert scores.std(axis=0).max() > 1e-2 and str(tmp_path).encode() not in out.read_bytes()


def test_a_stored_model_with_graphs_still_gives_its_scores():
    folder = Path(__file__).parents[2] / "stored" / "traced"
    pixels = next(iter(decode_chunks(make_digits().test.pictures[:2], 32, 1)))
    scores = ExportedModel.load(folder / "model.safetensors").scores({32: pixels})
    np.testing.assert_allclose(scores, json.loads((folder / "scores.json").read_text()), atol=1e-5)


@pytest.mark.parametrize("name", ["aten.from_file.default", "aten.save.default", "os.system.call"])
def test_a_graph_may_only_compute(name):
    step = {"name": "_a", "op": "aten.relu.default", "args": [{"value": "input"}]}
    graph = json.loads(json.dumps([{**step, "kwargs": {}, "frees": ["input"]}]))
    assert TracedNetwork(graph, {})(torch.tensor([-1.0, 2.0])).tolist() == [0, 2]
    with pytest.raises(ValueError, match="may not use the operator"):
        TracedNetwork([{**graph[0], "op": name}], {})

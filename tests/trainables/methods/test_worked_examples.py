"""Hill, VLPL and GPR on two images and three classes, against values computed from the formulas."""

import pytest
import torch

from tests.support import batch_of
from trainables.methods.catalogue import METHODS
from trainables.methods.interface import Context
from trainables.methods.vision_language import damp_labels

LOGITS = torch.tensor([[[2, -0.5, 0.5], [-1.5, 1, -2]]])
OBSERVED = [[1, 0, 0], [0, 1, 0]]
# The teacher's softmax gives about half to each of classes 0 and 2, and then all to class 0.
COSINES = torch.tensor([[[0.3, 0.0, 0.3]], [[0.3, 0.0, 0.0]]])


def loss_of(method, given, **knowledge):
    kind = METHODS[method].loss
    values = {p.name: torch.tensor([given.get(p.name, p.default)]) for p in kind.parameters}
    known = {name: torch.as_tensor(value) for name, value in knowledge.items()}
    return kind(Context(values, known, torch.tensor(OBSERVED, dtype=torch.int8), trials=1))


def test_hill():
    loss = loss_of("hill", {"margin": 1.0})
    assert loss(LOGITS, batch_of(OBSERVED)).item() == pytest.approx(0.759413, abs=2e-6)


def test_vlpl():
    loss = loss_of("vlpl", {"alpha": 0.2, "theta": 0.3}, cosines=COSINES)
    assert loss(LOGITS, batch_of(OBSERVED)).item() == pytest.approx(0.281233, abs=2e-6)


def test_gpr():
    given = {"w_end": 2.0, "b_end": -2.0, "q3": 1.0, "weight_low": 0.4, "omega": 0.05}
    loss = loss_of("gpr", given | {"theta": 0.3, "r": 0.0}, cosines=COSINES, k_mean=1.0, epochs=8)
    assert loss.pseudo_labels.tolist() == [[[1, 0, 1], [1, 0, 0]]]
    loss.pseudo_labels[0, 1, 1:] = -1
    assert loss(LOGITS, batch_of(OBSERVED, epoch=8)).item() == pytest.approx(0.314183, abs=2e-6)


def test_a_class_that_one_tile_shows_becomes_positive_and_the_lowest_negative():
    whole, tiles = [0.7, 0.1, 0.15, 0.05], [[0.1, 0.8, 0.05, 0.05], [0.7, 0.1, 0.15, 0.05]]
    positive = torch.tensor([[True, False, False, False]])
    rule = {"eta": 0.3, "theta": 0.4, "top_k": 3}
    assert damp_labels(torch.tensor([[whole, *tiles]]), positive, rule, 1).tolist() == [
        [1, 1, 0, -1]
    ]

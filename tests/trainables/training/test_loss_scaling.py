import numpy as np
import pytest
import torch

from tests.support import QUICK, TINY_PROBE, segments_in, setups_of
from trainables.training import loss_scaling
from trainables.training.loop import Pack
from trainables.training.loss_scaling import LossScaler
from trainables.training.optimizer import Optimizer, ParameterGroup
from trainables.training.state import member_state, restore_member
from trainables.worker.checkpoints import load_checkpoint, save_checkpoint

CPU = torch.device("cpu")
# A CPU convolves fp16 very slowly, so the images are few and small.
FP16 = {"subsample": 0.03, "batch_size": 4, "resolution": 16, "precision": "fp16"}


def scaled_weight():
    weight = torch.ones(3, requires_grad=True)
    return weight, LossScaler(Optimizer([ParameterGroup([weight], 0.1)]), CPU)


def through_fp16(weight, gradient):
    """Return a loss whose gradient has this value, and passes through fp16."""
    return (weight.half().float() * gradient).sum()


@pytest.mark.parametrize("apple", [False, True])
def test_scaling_matches_torch_through_overflows_and_growth(monkeypatch, apple):
    monkeypatch.setattr(loss_scaling, "_STEPS_BEFORE_GROWTH", 3)
    monkeypatch.setattr(loss_scaling, "is_apple", lambda device: apple)
    ours, scaler = scaled_weight()
    theirs = torch.ones(3, requires_grad=True)
    adam = torch.optim.Adam([theirs], 0.1, fused=True)
    reference = torch.amp.GradScaler("cpu", growth_interval=3)
    scales = []
    for gradient in (5, 5, 5, 5, -1e-8, 2, 7, 0.5, 100, 1):
        scaler.step(through_fp16(ours, gradient), retry=False)
        adam.zero_grad()
        reference.scale(through_fp16(theirs, gradient)).backward()
        reference.step(adam)
        reference.update()
        assert torch.equal(ours, theirs) and scaler.state["scale"] == reference.get_scale()
        scales.append(reference.get_scale())
    assert set(np.sign(np.diff(scales))) == {-1, 0, 1}


def test_a_gradient_too_small_for_fp16_still_moves_the_weight():
    weight, scaler = scaled_weight()
    assert not torch.autograd.grad(through_fp16(weight, 1e-8), weight)[0].any()
    scaler.step(through_fp16(weight, 1e-8), retry=False)
    assert weight.tolist() == pytest.approx([0.95] * 3, abs=1e-3)  # Adam's epsilon is 1e-8 too.


def test_a_retried_step_finds_the_largest_scale_that_fits_and_is_not_lost():
    weight, scaler = scaled_weight()
    scaler.step(through_fp16(weight, 100), retry=True)
    assert scaler.state["scale"] == 512 and weight.tolist() == pytest.approx([0.9] * 3)


def test_a_gradient_that_no_scale_makes_finite_diverges_as_in_fp32():
    weight, scaler = scaled_weight()
    scaler.step((weight - 1).abs().sqrt().sum(), retry=True)
    assert weight.isnan().all()


def test_a_fork_equals_the_uninterrupted_run(workspace, monkeypatch):
    monkeypatch.setattr(loss_scaling, "_STEPS_BEFORE_GROWTH", 4)
    ((setup, phase),) = setups_of(workspace, "lpa_an", settings=QUICK | FP16)
    whole, fork = (Pack(setup, [phase.parameters], CPU) for _ in range(2))
    whole.train_epoch(1)
    save_checkpoint(segments_in(workspace), "key", member_state(whole, 0))
    saved = load_checkpoint(segments_in(workspace), "key")
    assert saved["scaler.scale"] != 2**16 and saved["scaler.good_steps"] > 0
    restore_member(fork, 0, saved)
    assert np.isfinite(whole.train_epoch(2)) and np.isfinite(fork.train_epoch(2))
    torch.testing.assert_close(member_state(fork, 0), member_state(whole, 0), rtol=0, atol=0)


def test_heads_on_fp16_features_are_not_scaled(workspace):
    """One head's overflow would otherwise skip a step of every head in its pack."""
    ((setup, _),) = setups_of(workspace, "an", preset="probe", settings=TINY_PROBE | FP16)
    assert Pack(setup, [{}, {}], CPU).scaler is None

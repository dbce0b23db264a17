"""What every method that Adam trains must do. test_baselines.py covers the other two."""

from functools import cache

import numpy as np
import pytest
import torch

from tests.small_models import save_model
from tests.support import QUICK, TINY_PROBE, setups_of
from trainables.methods.catalogue import METHODS
from trainables.methods.interface import COSINES, Batch
from trainables.supervision.observed import Supervision
from trainables.training.loop import Pack
from trainables.training.state import member_state, restore_member
from tuner._sweeps.plugin_contract import check_contract

CPU = torch.device("cpu")
SMALL = {"subsample": 0.05}
"""40 train images: two full batches and a short one."""
RECIPES = {"fine-tuned": ("tiny", QUICK | SMALL), "probe": ("probe", TINY_PROBE | SMALL)}
each_method = pytest.mark.parametrize("method", [m.name for m in METHODS.values() if m.has_epochs])


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


def knows_cosines(method):
    return COSINES in METHODS[method].knows


@cache
def phases_of(workspace, method, recipe, **settings):
    if recipe == "probe" and METHODS[method].why_it_needs_images:
        pytest.skip("the method needs images")
    if knows_cosines(method):
        settings["teacher"] = save_model(workspace / "teacher")
    preset, usual = RECIPES[recipe]
    return setups_of(workspace, method, preset=preset, settings=usual | settings)


@pytest.mark.end_to_end
@each_method
def test_keeps_the_rules_that_plugins_are_checked_against(method, workspace):
    settings = {"teacher": save_model(workspace / "teacher")} if knows_cosines(method) else {}
    kept = check_contract(method, (), settings, workspace)
    assert len(kept) == (4 if METHODS[method].why_it_needs_images else 6)


def gradient_at_zero(workspace, method, **settings):
    """Return a batch of 8 labelled images, and the loss's gradient where every output is 0.5."""
    setup, phase = phases_of(workspace, method, "fine-tuned", **settings)[-1]
    pack = Pack(setup, [phase.parameters], CPU)
    pack.loss.before_epoch(lambda: pack.train_predictions(3))
    logits, labels = torch.zeros(1, 8, 10, requires_grad=True), pack.loss.context.labels
    batch = Batch.of(labels.any(dim=1).nonzero()[:8, 0], labels, 3, strong=logits)
    pack.loss(logits, batch).backward()
    return batch, logits.grad[0] * logits.numel()


@each_method
def test_pushes_known_negatives_down(method, workspace):
    batch, gradient = gradient_at_zero(workspace, method, labels="full")
    assert gradient[batch.negative].min() > 0.3 and gradient[batch.positive].max() < -0.3


@each_method
def test_pulls_up_each_of_several_observed_positives(method, workspace):
    batch, gradient = gradient_at_zero(workspace, method, positives=2)
    assert batch.positive.sum(dim=1).max() >= 2
    assert gradient[batch.positive].max() < -0.3


@each_method
def test_sees_only_the_labels_of_its_setting(method, workspace):
    labels = Supervision.load(phases_of(workspace, method, "fine-tuned")[-1][0].inputs.supervision)
    seen = {"random": 1, "full": labels.counts, "ipa": labels.counts * labels.train.all(axis=1)}
    np.testing.assert_equal((labels.train == 1).sum(axis=1), seen[METHODS[method].labels])
    assert ("counts" in METHODS[method].knows) == method.endswith(("_ic", "_oracle"))


@pytest.mark.parametrize("method", [m.name for m in METHODS.values() if m.warmup])
def test_a_fork_carries_over_all_of_its_warm_up(method, workspace):
    """The uninterrupted run keeps one model and one optimizer, and swaps only the loss."""
    (first, warmup), (second, phase) = phases_of(workspace, method, "fine-tuned")
    whole = Pack(first, [warmup.parameters], CPU)
    whole.train_epoch(1)
    fork = Pack(second, [phase.parameters], CPU, restoring=True)
    restore_member(fork, 0, member_state(whole, 0))
    carried = whole.loss.state
    whole.loss = Pack(second, [phase.parameters], CPU, restoring=True).loss
    whole.loss.state.update(carried)
    for pack in (whole, fork):
        pack.train_epoch(phase.epochs[0])
    torch.testing.assert_close(member_state(fork, 0), member_state(whole, 0), rtol=0, atol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("recipe", RECIPES)
@each_method
def test_cuda_agrees_with_the_cpu(method, recipe, workspace):
    setup, phase = phases_of(workspace, method, recipe)[-1]
    on_cpu, on_gpu, resumed = (
        Pack(setup, [phase.parameters], torch.device(name)) for name in ("cpu", "cuda", "cuda")
    )
    np.testing.assert_allclose(on_gpu.train_epoch(1), on_cpu.train_epoch(1), rtol=0.05)
    restore_member(resumed, 0, {name: t.cpu() for name, t in member_state(on_gpu, 0).items()})
    np.testing.assert_allclose(resumed.train_epoch(2), on_gpu.train_epoch(2), rtol=0.05)

"""The parts that the annotation-cost paper adds to the loop."""

import numpy as np
import pytest
import torch

from search_spaces.annotation import RECIPE
from tests.support import QUICK, setups_of, trial_of
from trainables.training.loop import Pack
from trainables.training.state import member_state, restore_member

CPU = torch.device("cpu")
PAPER = {**RECIPE, **QUICK, "lr": 1e-2, "ema": 0.5, "epoch_size": "labelled", "batch_size": 16}


def pack_of(workspace, method, phase=-1, **settings):
    setup, phase = setups_of(workspace, method, settings=QUICK | settings)[phase]
    return Pack(setup, [phase.parameters], CPU)


def test_the_paper_preset_gives_each_method_its_own_papers_settings(workspace):
    def settings(method):
        return trial_of(workspace, method, preset="paper", settings={}).settings

    assert settings("ipa_pl").items() >= {**RECIPE, "warmup_epochs": 12, "labels": "ipa"}.items()
    assert settings("lpa_pl").items() >= {**RECIPE, "warmup_epochs": 7}.items()
    assert settings("an")["lr"] == 1e-5 and "ema" not in settings("an")


def test_a_cycles_length_is_in_its_keys(workspace):
    def keys(method, **settings):
        return set(trial_of(workspace, method, settings=QUICK | settings).keys)

    assert len(keys("lpa_an") & keys("lpa_an", epochs=6) & keys("lpa_pl", epochs=5)) == 2
    assert not keys("lpa_an", **PAPER) & keys("lpa_an", **PAPER | {"epochs": 6})
    off = {"ema": 0, "weight_decay": 0, "schedule": "constant"}
    assert keys("an", head_init="torch") == keys("an", head_init="torch", **off)


@pytest.mark.parametrize("backbone", ["tiny", "tiny_mldecoder", "tiny_vit"])
@pytest.mark.end_to_end
def test_the_whole_recipe_resumes_bit_for_bit_and_restarts_at_the_fork(workspace, backbone):
    warmup, whole, fork = (
        pack_of(workspace, "ipa_pl", phase, **PAPER, backbone=backbone, warmup_epochs=2)
        for phase in (0, 1, 1)
    )
    warmup.train_epoch(1)
    warmup.train_epoch(2)
    assert warmup.optimizer.inner.param_groups[0]["lr"] / warmup.recipe.lr == pytest.approx(4e-6)
    restore_member(whole, 0, member_state(warmup, 0))
    whole.train_epoch(3)
    state = member_state(whole, 0)
    assert state["adam.weight.step"] == 8  # 120 images in batches of 16.
    assert not torch.equal(state["model.weight"], state["student.weight"])
    restore_member(fork, 0, state)
    assert whole.train_epoch(4) == fork.train_epoch(4)
    torch.testing.assert_close(member_state(fork, 0), member_state(whole, 0), rtol=0, atol=0)


def test_the_average_is_what_is_evaluated(workspace):
    pack = pack_of(workspace, "lpa_an", ema=0.99999)
    before = pack.logits("val")
    pack.train_epoch(1)
    np.testing.assert_allclose(pack.logits("val"), before, atol=0.01)
    pack.average = None
    assert abs(pack.logits("val") - before).max() > 0.3


@pytest.mark.parametrize(("epoch_size", "times"), [("labelled", 1), ("all", 5)])
def test_ipa_asl_sees_the_labelled_images_alone(workspace, epoch_size, times):
    pack, shown = pack_of(workspace, "ipa_asl", epoch_size=epoch_size), []
    compute = pack.loss.compute

    def noting_rows(logits, batch):
        shown.extend(batch.rows)
        return compute(logits, batch)

    pack.loss.compute = noting_rows
    pack.train_epoch(1)
    counts = np.bincount(shown, minlength=120)
    np.testing.assert_equal(counts, times * pack.supervision.train.all(axis=1))


@pytest.mark.parametrize("method", ["lpa_pl", "ipa_pl"])
def test_a_class_with_no_labelled_positive_gets_no_pseudo_positive(workspace, method):
    pack = pack_of(workspace, method)
    labels = pack.loss.context.labels
    labels[labels[:, 0] == 1, 0] = -1
    pack.eval_model.bias.data += 9
    pack.loss.before_epoch(lambda: pack.train_predictions(1))
    pseudo = pack.loss.state["pseudo"][0]
    assert pseudo[:, 1:].any() and not pseudo[:, 0].any()


def test_strong_augmentation_and_weight_decay_change_training(workspace):
    plain, strong, decayed = (
        pack_of(workspace, "an", **settings)
        for settings in ({}, {"augmentation": "strong"}, {"weight_decay": 20})
    )
    losses = [pack.train_epoch(1) for pack in (plain, strong, decayed)]
    assert losses[0] != losses[1]
    assert decayed.model.weight.norm() < 0.7 * plain.model.weight.norm()

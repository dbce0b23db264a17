"""Selecting on another metric, and drawing the observed labels again."""

import numpy as np
import pytest

import tuner
from search_spaces.metrics import LABELS
from tests.support import QUICK, TINY_PROBE, sweep_of, train_here, trial_of
from trainables.worker import run
from tuner._auto.result import Finalist, choose_winner
from tuner._cli.workspace import _describe_status_entry
from tuner._sweeps.result import status_scores, sweep_result, winner_of
from tuner._workspace.winners import best_on_validation

PROBE = {"preset": "probe", "settings": TINY_PROBE, "grid": {"lr": [0.003, 0.3]}, "seeds": 1}


def observed(workspace, method, seed=0, **settings):
    trial = trial_of(workspace, method, seed, settings={**QUICK, **settings})
    return trial.spec.data.supervision


@pytest.mark.end_to_end
def test_another_metric_selects_from_the_same_epochs(workspace):
    by_map, _ = train_here(workspace, "an", **PROBE)
    winners = set()
    for metric in ("cr", "op_top3"):
        plan, work = train_here(workspace, "an", metric=metric, **PROBE)
        assert not work.trained
        epochs = [segment for each in by_map.stages[0].outcomes for segment in each.curve]
        best = max(epochs, key=lambda segment: segment.score(metric, single=False))
        assert plan.stages[0].leader.best.key == best.key
        winners.add(best.key)
        with sweep_of(workspace, "an", metric=metric, **PROBE) as sweep:
            result = sweep_result(sweep, plan, work)
        assert (result.val_map, result.val_score) == (best.val_map, best.score(metric, False))
        assert result.test_metrics.keys() == LABELS.keys()
        assert result.test_map.seeds == plan.current.test_maps
        assert np.mean(list(result.test_class_ap.values())) == pytest.approx(result.test_map.mean)
    entry = {"command": "", "state": "finished", "progress": "-", "result": status_scores(result)}
    shown = [line.split() for line in _describe_status_entry(entry)]
    assert ["test", "OP", "(top", "3)", f"{result.test_metrics['op_top3'].mean:.2f}"] in shown
    assert winners != {by_map.stages[0].leader.best.key}


@pytest.mark.end_to_end
def test_epochs_that_have_only_map_are_trained_again_once_for_another_metric(
    workspace, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(run, "BESIDES_MAP", ())
        earlier, _ = train_here(workspace, "an", **PROBE)
    assert not train_here(workspace, "an", **PROBE)[1].trained
    assert len(train_here(workspace, "an", metric="of1", **PROBE)[1].trained) == 8
    assert not train_here(workspace, "an", metric="auc", **PROBE)[1].trained
    assert train_here(workspace, "an", **PROBE)[0].current.test_maps == earlier.current.test_maps


def test_the_metric_and_the_draw_tell_sweeps_apart(workspace):
    def id_of(method="an", metric="map", **settings):
        with sweep_of(workspace, method, metric=metric, settings={**QUICK, **settings}) as sweep:
            return sweep.id

    assert len({id_of(), id_of(metric="auc"), id_of(label_seed=1), id_of(label_seed="each")}) == 4
    assert id_of(label_seed=0) == id_of(metric="mAP") == id_of()
    assert id_of("full", label_seed="each") == id_of("full")


@pytest.mark.parametrize(
    ("method", "settings"),
    [("an", {}), ("an", {"positives": 2}), ("ipa_asl", {}), ("full", {"noise": 0.1})],
)
def test_each_seed_can_have_its_own_draw_of_the_labels(workspace, method, settings):
    usual = observed(workspace, method, **settings)
    assert np.array_equal(observed(workspace, method, 2, **settings).train, usual.train)
    first, third = (observed(workspace, method, n, label_seed="each", **settings) for n in (0, 2))
    assert np.array_equal(first.train, usual.train)
    assert np.array_equal(third.train, observed(workspace, method, label_seed=2, **settings).train)
    assert not np.array_equal(third.train, usual.train)
    assert np.array_equal(third.train_ids, usual.train_ids) and np.array_equal(third.val, usual.val)


def test_all_methods_share_a_draw_so_that_gaps_can_be_paired(workspace):
    first, second = (observed(workspace, name, 1, label_seed="each") for name in ("an", "cs_cd"))
    assert np.array_equal(first.train, second.train)


@pytest.mark.end_to_end
def test_train_with_a_seed_is_that_seed_of_a_sweep(workspace):
    settings = {**TINY_PROBE, "label_seed": "each"}
    plan, _ = train_here(workspace, "an", preset="probe", settings=settings)
    result = tuner.train(
        "digits", "an", preset="probe", settings=settings, seed=2, workspace=workspace
    )
    assert result.epochs.trained == 0
    assert result.test_map == result.test_metrics["map"] == plan.current.test_maps[2]
    assert len(set(plan.current.test_maps)) == 3
    exported = tuner.export("digits", "an", workspace / "m.safetensors", workspace=workspace)
    assert (exported.seed, exported.test_map) == (2, result.test_map)

    tuner.train("digits", "an", preset="probe", settings=settings, seed=1, workspace=workspace)
    earlier = tuner.export("digits", "an", workspace / "m.safetensors", seed=2, workspace=workspace)
    assert earlier.test_map == result.test_map


def finalist_of(workspace, seeds, **settings):
    request = {"preset": "probe", "settings": {**TINY_PROBE, "epochs": 1, **settings}}
    plan, work = train_here(workspace, "an", seeds=seeds, **request)
    with sweep_of(workspace, "an", seeds=seeds, **request) as sweep:
        return Finalist(sweep, sweep_result(sweep, plan, work), winner_of(sweep, plan), plan)


@pytest.mark.end_to_end
@pytest.mark.parametrize(
    "settings", [{"label_seed": "each", "validation": "single"}, {"bought": 80}]
)
def test_an_average_is_scored_on_each_seeds_own_labels(workspace, monkeypatch, settings):
    monkeypatch.setattr("tuner._auto.result.choose_members", lambda *_: {0: 0.5, 1: 0.5})
    one = finalist_of(workspace, 2, **settings)
    average, _ = choose_winner("auto", [one, one], one.result.trials, one.result.epochs)
    assert average.val_map == pytest.approx(one.winner.val_map)


@pytest.mark.end_to_end
def test_winners_that_were_validated_on_other_draws_are_not_compared(workspace):
    first, second = (
        finalist_of(workspace, 1, validation="single", label_seed=draw).winner for draw in (0, 1)
    )
    assert first.val_map != second.val_map
    assert best_on_validation([first, second]) is second
    assert best_on_validation([second, first]) is first

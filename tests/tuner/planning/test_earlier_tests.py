"""A change of the test split alone trains nothing, and scores the winners on the new split."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.support import TINY_PROBE, scheduled, segments_in
from trainables.data.benchmarks.digits import make_digits
from tuner._auto.result import Finalist, choose_winner
from tuner._execution.runner import run_in_this_process
from tuner._sweeps.result import sweep_result, winner_of
from tuner._workspace.garbage import find_garbage
from tuner._workspace.winners import comparable_winners, save_winner
from tuner._workspace.workspace import Workspace

pytestmark = pytest.mark.end_to_end

SETTINGS = {"epochs": 2, "precision": "fp32", "lr": 0.01}


@pytest.fixture(scope="module")
def digits():
    return make_digits()


@pytest.fixture
def run(digits, monkeypatch):
    """Return a function that runs a sweep on digits with the given rows of train and test."""

    def run(root, test, method="an", train=range(60), **request):
        dataset = replace(
            digits,
            official_train=digits.official_train.take(np.array(train)),
            test=digits.test.take(np.array(test)),
        )
        monkeypatch.setattr("tuner._datasets.registry.load_dataset", lambda *_: dataset)
        request = {"settings": SETTINGS, "seeds": 2, **request}
        with scheduled(root, method, **request) as (sweep, scheduler):
            run_in_this_process(scheduler)
            plan = sweep.planner.plan()
            save_winner(Workspace(root), winner := winner_of(sweep, plan))
            return Finalist(sweep, sweep_result(sweep, plan, scheduler.work), winner, plan)

    return run


def epochs_of(finalist):
    return finalist.result.epochs.trained + finalist.result.epochs.replayed


@pytest.mark.parametrize(
    "settings",
    [{}, {"bought": 30}, {"cache_gb": 85 * 3 * 32**2 / 1e9, "resolution": 32}],
    ids=["plain", "a sample of the labels", "past cache_gb"],
)
def test_only_the_winners_are_scored_again(run, tmp_path, settings):
    request = {"settings": {**SETTINGS, **settings}}
    before = run(tmp_path / "grown", range(20), **request)
    after = run(tmp_path / "grown", range(30), **request)
    fresh_request = {"settings": {**request["settings"], "cache_gb": 1}}
    fresh = run(tmp_path / "fresh", range(30), **fresh_request)
    assert epochs_of(after) == 0
    assert after.result.test_map == fresh.result.test_map != before.result.test_map
    assert after.sweep.id != before.sweep.id
    back = run(tmp_path / "grown", range(20), **request)
    assert (epochs_of(back), back.result.test_map) == (0, before.result.test_map)


def test_a_change_of_the_train_split_trains_anew(run, tmp_path):
    before = run(tmp_path, range(20))
    assert epochs_of(run(tmp_path, range(30), train=range(1, 61))) == epochs_of(before)


def test_epochs_from_before_any_record_of_the_dataset_are_found(run, tmp_path):
    run(tmp_path, range(0, 40, 2))
    (tmp_path / "ledger.sqlite").unlink()
    for path in tmp_path.glob("segments/manifest-*"):
        if "datasets" in json.loads(path.read_text()):
            path.unlink()
    other = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-other"))
    assert epochs_of(run(tmp_path, range(40))) == 0
    assert epochs_of(run(other, range(40), train=range(1, 61))) == 4


def test_a_winner_that_has_only_the_new_test_score_can_be_exported(run, tmp_path):
    run(tmp_path, range(20))
    longer = {"settings": {**SETTINGS, "epochs": 4}}
    after = run(tmp_path, range(30), **longer)
    assert after.result.epochs.trained == 4
    assert max(seed.epoch for seed in after.winner.seeds) > 2
    kept = {name for _, name in find_garbage(Workspace(tmp_path), True).keep["winners"].sizes}
    for seed in after.winner.seeds:
        assert segments_in(tmp_path).has_winner(seed.key)
        assert f"{seed.key}.safetensors" in kept
    back = run(tmp_path, range(20), **longer)
    assert epochs_of(back) == 0
    assert back.result.test_map == run(tmp_path / "fresh", range(20), **longer).result.test_map


def test_an_average_and_a_ranking_use_no_old_test_score(run, tmp_path, monkeypatch):
    monkeypatch.setattr("tuner._auto.result.choose_members", lambda *_: {0: 0.5, 1: 0.5})
    request = {"preset": "probe", "settings": {**TINY_PROBE, **SETTINGS, "subsample": 1}}

    def average(root, test):
        finalists = [run(root, test, method, **request) for method in ("an", "wan")]
        counts = finalists[0].result.trials, finalists[0].result.epochs
        return choose_winner("auto", finalists, *counts)[0].test_map

    before = average(tmp_path / "grown", range(20))
    run(tmp_path / "grown", range(30), **request)
    ranked = comparable_winners(Workspace(tmp_path / "grown"), "digits", "an", "probe")
    assert [winner.method for winner in ranked] == ["an"]
    after = average(tmp_path / "grown", range(30))
    assert after == average(tmp_path / "fresh", range(30)) != before

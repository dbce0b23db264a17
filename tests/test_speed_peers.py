"""The scripts that the speed benchmark compares with must keep training tuner's own models."""

import pytest

from benchmarks.peers.training import Trial
from benchmarks.speed import peer_task
from tests.support import QUICK, TINY_PROBE

pytestmark = pytest.mark.end_to_end


@pytest.mark.parametrize(("preset", "settings"), [("tiny", QUICK), ("probe", TINY_PROBE)])
def test_a_peers_trial_trains_and_is_scored(tmp_path, preset, settings):
    options = {"dataset": "digits", "method": "cs", "preset": preset, "settings": settings}
    trial = Trial(peer_task(options, tmp_path), {"lambda": 0.3})
    assert [epoch for epoch, _ in trial.epochs()] == [1, 2, 3, 4]
    assert 0 < trial.test_map() <= 100

"""Short work on a CPU, which runs in forked processes and not on Ray."""

import shutil
from pathlib import Path

import psutil
import pytest

from tests.support import QUICK, SHORT_GRID, scheduled, train_here
from tests.tuner.disturbance import is_alive, wait_until
from tuner._execution import runner
from tuner._execution.limits import Limits, TimeIsUp
from tuner._execution.local_workers import run_on_local_workers

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def handed_over(monkeypatch):
    """The epochs that had been trained each time that Ray was asked to go on."""
    counts = []

    def in_place_of_ray(scheduler):
        counts.append(len(scheduler.work.trained))
        runner.run_in_this_process(scheduler)

    monkeypatch.setattr(runner, "_run_on_ray", in_place_of_ray)
    return counts


def after_the_first_result(scheduler, action):
    add_result = scheduler.add_result

    def once(*arguments):
        scheduler.add_result = add_result
        add_result(*arguments)
        action()

    scheduler.add_result = once


def local_processes():
    children = psutil.Process().children(recursive=True)
    running = (each for each in children if each.status() != psutil.STATUS_ZOMBIE)
    return [each for each in running if "trainables.worker.local_process" in each.cmdline()]


@pytest.mark.parametrize(
    ("options", "variable", "expected"),
    [
        ({"settings": {}}, "", False),
        ({"settings": {"epochs": 200}}, "", True),
        ({"trial_timeout": 60}, "", True),
        ({}, "1", True),
        ({}, "0", False),
    ],
)
def test_only_short_work_does_without_ray(workspace, monkeypatch, options, variable, expected):
    monkeypatch.setenv(runner.ALWAYS_RAY, variable)
    with scheduled(workspace, gpus_per_trial=0, **options) as (_, scheduler):
        assert runner.needs_ray(scheduler) == expected


@pytest.mark.end_to_end
def test_the_scores_are_those_of_one_process(workspace, tmp_path, handed_over, monkeypatch):
    # A user's file in the working folder must not hide a library from the workers.
    (tmp_path / "torch.py").write_text("raise ImportError")
    monkeypatch.chdir(tmp_path)
    options = {"grid": SHORT_GRID, "gpus_per_trial": 0}
    with scheduled(workspace, **options) as (sweep, scheduler):
        runner.run_jobs(scheduler)
        plan = sweep.planner.plan()
    expected, work = train_here(tmp_path / "expected", **options)
    assert not handed_over and not local_processes()
    assert plan.current.test_maps == expected.current.test_maps
    assert scheduler.work.trained == work.trained


@pytest.mark.end_to_end
def test_ray_goes_on_after_a_worker_has_died(workspace, tmp_path, handed_over):
    def kill_workers():
        for process in local_processes():
            if process.ppid() != psutil.Process().pid:
                process.kill()

    options = {"settings": {**QUICK, "epochs": 20}, "gpus_per_trial": 0}
    with scheduled(workspace, "an", **options) as (sweep, scheduler):
        after_the_first_result(scheduler, kill_workers)
        runner.run_jobs(scheduler)
        plan = sweep.planner.plan()
    expected, _ = train_here(tmp_path / "undisturbed", "an", **options)
    (done_before,) = handed_over
    assert 0 < done_before < len(scheduler.work.trained) == 60
    assert plan.current.test_maps == expected.current.test_maps


@pytest.mark.end_to_end
@pytest.mark.parametrize("their_parent_dies", [False, True])
def test_the_time_limit_ends_the_workers_within_their_jobs(workspace, their_parent_dies):
    family = []

    def run_out_of_time():
        family.extend(local_processes())
        scheduler.limits = Limits(1e-12)
        if their_parent_dies:
            family[0].kill()

    options = {"settings": {**QUICK, "epochs": 1000}, "gpus_per_trial": 0}
    with scheduled(workspace, "an", **options) as (_, scheduler):
        after_the_first_result(scheduler, run_out_of_time)
        assert scheduler.has_job()
        with pytest.raises(TimeIsUp):
            run_on_local_workers(scheduler)
        assert len(family) > 1
        wait_until(lambda: not any(map(is_alive, family)))
        assert scheduler.stop() and len(scheduler.work.trained) < 1000


@pytest.mark.end_to_end
def test_a_plugin_is_left_to_ray(workspace, tmp_path, handed_over):
    plugin = Path(shutil.copy(EXAMPLES / "focal.py", tmp_path))
    options = {"plugins": (plugin,), "settings": {**QUICK, "epochs": 1}, "seeds": 1}
    with scheduled(workspace, "focal", gpus_per_trial=0, **options) as (_, scheduler):
        runner.run_jobs(scheduler)
    assert handed_over == [0]

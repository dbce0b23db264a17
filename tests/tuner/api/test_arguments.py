"""The public functions refuse a wrong type by the argument's name, and take any fitting type."""

import inspect
import itertools
from fractions import Fraction
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

import tuner
from tuner._requests import Request

REQUIRED = {
    tuner.sweep: {"dataset": "digits", "method": "an"},
    tuner.train: {"dataset": "digits", "method": "an"},
    tuner.auto: {"dataset": "digits"},
    tuner.study: {"name": "comparison", "datasets": ["digits"]},
    tuner.plan: {"dataset": "digits", "budget": 1},
    tuner.report: {},
    tuner.trials: {},
    tuner.export: {"dataset": "digits"},
    tuner.predict: {"model": "model.safetensors", "inputs": "images"},
    tuner.add_dataset: {"name": "pets", "labels": "labels.csv"},
    tuner.review: {"dataset": "digits"},
    tuner.load: {"model": "model.safetensors"},
    tuner.evaluate: {"model": "model.safetensors", "labels": "digits"},
    tuner.jobs: {},
    **{each: {"job": "a1"} for each in (tuner.logs, tuner.wait, tuner.cancel, tuner.resume)},
}


@pytest.fixture(autouse=True)
def commands_return_their_requests(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TUNER_WORKSPACE", raising=False)
    for command in (
        "_sweeps.command.run_sweep",
        "_auto.command.run_auto",
        "_studies.command.run_study",
        "_budget.command.run_budget",
        "_export.run.export_winner",
    ):
        monkeypatch.setattr(f"tuner.{command}", lambda request, progress: request)


def test_every_public_function_is_covered():
    members = (getattr(tuner, name) for name in tuner.__all__)
    assert set(filter(inspect.isfunction, members)) == set(REQUIRED)


@pytest.mark.parametrize("function", REQUIRED, ids=lambda function: function.__name__)
def test_every_argument_refuses_a_wrong_type_by_its_name(function, tmp_path):
    for name in inspect.signature(function).parameters:
        for wrong in (object(), b"bytes", [[None]], np.zeros((2, 2)), 1j):
            with pytest.raises(tuner.UserError, match=rf"^(each of )?{name} must be"):
                function(**{**REQUIRED[function], name: wrong})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (tuner.sweep, {"seeds": "3"}, "seeds must be a whole number, not the str '3'."),
        (tuner.sweep, {"seeds": [0, 1]}, "seeds must be a whole number, not the list [0, 1]."),
        (tuner.sweep, {"seeds": 2.5}, "seeds must be a whole number"),
        (tuner.sweep, {"seeds": True}, "seeds must be a whole number"),
        (tuner.sweep, {"seeds": None}, "seeds must be a whole number, not None."),
        (tuner.sweep, {"trials": float("inf")}, "trials must be a whole number"),
        (tuner.sweep, {"method": None}, "method must be a string, not None."),
        (tuner.sweep, {"prune": "no"}, "prune must be True or False"),
        (tuner.sweep, {"settings": ["lr=1"]}, 'settings must be a dict such as {"lr": 1e-3}'),
        (tuner.sweep, {"settings": {1: 2}}, "each key of settings must be a string"),
        (tuner.sweep, {"grid": "lr=1,2"}, "grid must be a dict"),
        (tuner.sweep, {"grid": {"lr": itertools.count(1)}}, "grid['lr'] has more than 10,000"),
        (tuner.sweep, {"workspace": "a\0b"}, "workspace must not contain a null character"),
        (tuner.auto, {"max_minutes": "5"}, "max_minutes must be a number"),
        (tuner.study, {"data": "folder"}, 'data must be a dict such as {"voc": "VOC_FOLDER"}'),
        (tuner.study, {"data": {"voc": None}}, "data['voc'] must be a string or a Path"),
        (tuner.plan, {"seconds": 25}, "seconds must be a dict"),
        (tuner.export, {"seed": "0"}, "seed must be a whole number"),
    ],
)
def test_the_message_says_what_is_expected(function, arguments, expected):
    with pytest.raises(tuner.UserError) as error:
        function(**{**REQUIRED[function], **arguments})
    assert str(error.value).startswith(expected)


def test_numpy_values_tuples_ranges_and_paths_become_a_plain_request():
    request = tuner.sweep(
        np.str_("digits"),
        "cs_cd",
        settings=MappingProxyType({"epochs": np.int64(4)}),
        grid={
            "a": range(1, 3),
            "eta": np.array([0.25, 0.5]),
            "phi": pd.Series([0.5]),
            "lambda": (value for value in (0.1, 0.2)),
            "gamma": np.array(0.5),
            "head": "linear",
        },
        seeds=np.int32(2),
        search="optuna",
        trials=8.0,
        prune=np.True_,
        gpus_per_trial=np.float32(0.25),
        plugins=Path("mine.py"),
        storage="s3://bucket/folder",
        workspace=Path("here"),
        quiet=1,
    )
    assert request.command_line() == (
        "tuner sweep digits cs_cd --plugin mine.py --set epochs=4 --grid a=1,2 --grid eta=0.25,0.5 "
        "--grid phi=0.5 --grid lambda=0.1,0.2 --grid gamma=0.5 --grid head=linear --seeds 2 "
        "--search optuna --trials 8 --gpus-per-trial 0.25 --storage s3://bucket/folder --prune "
        "--workspace here"
    )
    assert [type(each) for each in (request.seeds, request.trials, request.prune)] == [
        int,
        int,
        bool,
    ]


def test_empty_values_stand_for_the_defaults():
    request = tuner.sweep(
        "digits", "an", settings=[], grid=(), storage="", address=False, prune=None
    )
    assert request == Request("sweep", "digits", "an")


def test_the_other_functions_take_fitting_types_too():
    study = tuner.study(Path("a.yaml"), np.array(["voc", "voc"]), data={"voc": "dir"}, methods="an")
    assert study.words() == ["study", "a.yaml", "voc", "--data", "voc=dir", "--methods", "an"]
    assert tuner.auto("digits", max_minutes=np.float32(0.5)).max_minutes == 0.5
    assert tuner.plan("digits", Fraction(3, 2), gpus_per_trial="auto").hours == 1.5
    exported = tuner.export("digits", "an", Path("a.safetensors"), seed=np.int64(0), k_mean=2)
    assert (exported.out, exported.seed, exported.k_mean) == (Path("a.safetensors"), 0, 2)

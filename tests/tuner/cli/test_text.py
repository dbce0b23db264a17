"""What the commands print: each number says what it is, and no column is left empty."""

import re
from argparse import Namespace
from dataclasses import replace

import pytest

from search_spaces.errors import UserError
from search_spaces.settings import SHARED
from tuner._cli import jobs, results
from tuner._cli.main import main
from tuner._cli.training_text import describe_auto, describe_study
from tuner._datasets.unlabelled import find_inputs
from tuner._requests import Request
from tuner._results import (
    ArmResult,
    AutoResult,
    EpochCounts,
    ExportResult,
    LeaderboardRow,
    SeedScores,
    StudyResult,
    TrialCounts,
)

SCORES = SeedScores(75.0, 5.0, (80.0, 70.0, 75.0), (0, 1, 2))
WORK = {
    "trials": TrialCounts(total=3, trained=3, reused=0, failed=0),
    "epochs": EpochCounts(nominal=30, trained=30, replayed=0),
    "warnings": (),
}
FLAGS = Request("sweep", "pets", "em")


def cells(text):
    return [re.split(r" {2,}", line.strip()) for line in text.splitlines()]


def test_list_shows_no_fixed_rate_for_a_preset_that_computes_it(capsys):
    assert main(["list"]) == 0
    text = capsys.readouterr().out
    details = {row[0]: row[-1] for row in cells(text.partition("Presets")[2])}
    assert details["small"] == "lr=0.0003 batch_size=16 epochs=10"
    assert details["probe"].startswith("batch_size=16 epochs=10; lr is computed")
    assert max(map(len, text.splitlines())) <= 150


@pytest.mark.parametrize("name", sorted(SHARED.keys() - {"backbone", "teacher", "precision"}))
def test_a_settings_help_explains_each_of_its_words(name):
    setting = SHARED[name]
    for word in filter(None, (*setting.choices, setting.word)):
        assert re.search(rf"\b{word}\b", setting.help)


@pytest.mark.parametrize("reads_names", [False, True])
def test_auto_explains_its_columns_and_its_means(reads_names):
    row = LeaderboardRow("em", "vit", "patch", 71.4, reads_names, 1.0, {}, "")
    fields = {"stages": (), "plots": (), "labels": "given", "leaderboard": (row,), **WORK}
    text = describe_auto(AutoResult("pets", "em", "probe", {}, 71.4, 3, SCORES, **fields), FLAGS)
    table = dict(zip(*cells(text)[3:5], strict=True))
    assert table["Share of final model"] == "100%"
    assert table.get("Reads class names") == ("yes" if reads_names else None)
    assert "Val mAP is the mean over the seeds." in text
    assert "75.00 ± 5.00 (mean of 3 seeds: 80.00, 70.00, 75.00)" in text


@pytest.mark.parametrize("seed_given", [False, True])
def test_export_says_that_its_scores_are_one_seeds(seed_given):
    result = ExportResult("a.onnx", "pets", "em", "probe", 0, 72, 80, "validation", {}, None, ())
    text = results._describe_export(result, [], seed_given)
    assert "80.00 on test (this seed alone, not a mean over seeds)" in text
    assert ("seed 0 (the best seed on validation)" in text) != seed_given


def test_a_study_has_the_column_varied_only_if_something_is_varied():
    base = ArmResult(("mine",), "pets", "em", "probe", {}, {}, 70.0, SCORES, None)

    def heading(*sweeps):
        result = StudyResult("mine", ("pets",), sweeps, **WORK)
        return cells(describe_study(result, Namespace(flags=FLAGS)))[3]

    assert heading(base) == ["Dataset", "Method", "Test mAP"]
    varied = replace(base, factors={"lr": 0.1}, val_map=60.0)
    assert heading(base, varied) == ["Dataset", "Method", "Varied", "Test mAP"]


def test_jobs_shows_the_best_trial_so_far(monkeypatch):
    status = Namespace(
        id="a2", state="running", progress=0.4, seconds_left=12, leader="em", command="c", error=""
    )
    monkeypatch.setattr(jobs, "jobs", lambda **_: [status])
    monkeypatch.setattr(jobs, "asdict", vars)
    _, text = jobs.run_jobs(Namespace(address=None, workspace=None))
    assert dict(zip(*cells(text), strict=True))["Best so far"] == "em"


@pytest.mark.parametrize(
    ("name", "images", "message"),
    [
        ("absent", True, "no file or folder .*absent. Give an image or a folder of images."),
        ("absent", False, "no file or folder .*absent. Give a feature table"),
        (".", True, "the folder .* holds no image. Give a folder with files that end in"),
    ],
)
def test_a_missing_input_is_named_with_the_way_out(tmp_path, name, images, message):
    with pytest.raises(UserError, match=message):
        find_inputs([tmp_path / name], images)

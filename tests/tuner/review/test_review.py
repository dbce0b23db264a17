"""What `tuner review` finds, and which labels and features it uses."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.tuner.review.conftest import TINY
from trainables.data.benchmarks import catalogue
from trainables.data.splits import observe_positives
from tuner._cli.main import main
from tuner._progress import SILENT
from tuner._review.result import ReviewRequest
from tuner._review.rows import gather_rows
from tuner._workspace.winners import all_winners, save_winner
from tuner._workspace.workspace import Workspace

SPLITS = np.array(["train", "val", "train", "test", "train"] * 120)


def table():
    """Return features that show six classes clearly, and the true labels."""
    generator = np.random.default_rng(0)
    truth = generator.random((600, 6)) < 0.3
    features = truth @ generator.normal(size=(6, 20)) + generator.normal(0, 0.5, (600, 20))
    return features, truth


def add_table(features, labels, **keywords):
    ids = [f"{row:03}" for row in range(600)]
    np.savez("table.npz", features=features, labels=labels, ids=ids, split=SPLITS)
    tuner.add_dataset("table", "table.npz", replace=True, **keywords)


def entries(result):
    return [(int(each.image), int(each.class_name)) for each in result.suspects]


def test_flipped_labels_come_first_and_the_command_prints_them(capsys):
    features, labels = table()
    flipped = [(row, row % 6) for row in (0, 11, 22, 34, 45, 56, 67, 79)]
    for entry in flipped:
        labels[entry] ^= True
    add_table(features, labels)
    assert main(["review", "table", "--top", "8", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert {(int(s["image"]), int(s["class"])): s["label"] for s in found["suspects"]} == {
        entry: "present" if labels[entry] else "absent" for entry in flipped
    }
    scores = [suspect["score"] for suspect in found["suspects"]]
    assert scores == sorted(scores, reverse=True)
    assert 50 < scores[-1] <= scores[0] <= 100
    assert (found["next"], found["warnings"]) == ([], [])
    assert tuner.review("table", 8).to_frame().to_dict("records") == found["suspects"]
    assert main(["review", "table"]) == 0
    assert "100 labels to check" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["single positives", "a third is known"])
def test_missing_labels_are_found_in_partial_data(kind):
    features, truth = table()
    labels = observe_positives(truth)
    if kind == "a third is known":
        labels = np.where(np.random.default_rng(1).random(truth.shape) < 1 / 3, truth, np.nan)
    add_table(features, labels, partial=True)
    result = tuner.review("table", 30)
    assert {each.label for each in result.suspects} == {"unknown"}
    assert sum(truth[entry] for entry in entries(result)) >= 28
    assert len(set(result.next)) == 30
    assert "test" not in SPLITS[list(map(int, result.next))]


def test_images_with_no_label_come_before_those_with_some():
    features, truth = table()
    labels = observe_positives(truth)
    labels[:10] = False
    add_table(features, labels, partial=True)
    unlabelled = np.flatnonzero(~labels.any(axis=1) & (SPLITS != "test"))
    offered = list(map(int, tuner.review("table", len(unlabelled) + 5).next))
    assert sorted(offered[:-5]) == unlabelled.tolist()
    assert labels[offered[-5:]].any(axis=1).all()


def test_test_labels_are_listed_only_on_request_and_never_fitted():
    features, labels = table()
    add_table(features, labels)
    before = tuner.review("table")
    labels[3] = ~labels[3]
    add_table(features, labels)
    assert tuner.review("table") == before
    assert "test" not in {each.split for each in before.suspects}
    with_test = tuner.review("table", 6, include_test=True)
    assert {(each.image, each.split) for each in with_test.suspects} == {("003", "test")}
    assert with_test.out_of_fold_map == pytest.approx(before.out_of_fold_map, abs=1)
    assert "raises the test scores" in with_test.warnings[0]


@pytest.mark.parametrize("link", ["copies", "groups"])
def test_rows_that_belong_together_do_not_vouch_for_each_other(link):
    """The labels are random, so only a row's twins could predict them."""
    generator = np.random.default_rng(0)
    features = generator.normal(size=(60, 200)).repeat(4, axis=0)
    labels = (generator.random((60, 4)) < 0.5).repeat(4, axis=0)
    if link == "groups":
        features += generator.normal(0, 0.01, features.shape)
    ids = [f"{row // 4}-{row}" for row in range(240)]
    np.savez("table.npz", features=features, labels=labels, ids=ids)
    tuner.add_dataset("table", "table.npz", group_pattern=r"^\d+" if link == "groups" else None)
    result = tuner.review("table")
    assert result.out_of_fold_map < 65
    assert "little better than chance" in result.warnings[0]


def test_a_simulation_shows_the_same_whatever_its_hidden_labels_are(monkeypatch):
    digits = catalogue.make_digits()
    single = observe_positives(digits.official_train.labels)
    without_hidden = replace(digits, official_train=replace(digits.official_train, labels=single))
    results = []
    for dataset in (digits, without_hidden):
        monkeypatch.setattr(catalogue, "make_digits", lambda dataset=dataset: dataset)
        settings = {**TINY, "labels": "random", "subsample": 0.1}
        results.append(tuner.review("digits", settings=settings, quiet=True))
    assert results[0] == results[1]
    assert len(results[0].suspects) == 100


@pytest.mark.end_to_end
def test_the_winners_backbone_and_its_cached_features_are_used(truth):
    tuner.add_dataset("colours", truth, images="photos")
    tuner.train("colours", "logistic", settings=TINY, quiet=True)
    cached = sorted(Path("tuner-workspace/cache").glob("features-*"))
    assert tuner.review("colours").backbone == "tiny"
    assert sorted(Path("tuner-workspace/cache").glob("features-*")) == cached

    workspace = Workspace.locate(None)
    (winner,) = all_winners(workspace)
    of_plugin = {**winner.settings, "backbone": "plugin:Own"}
    save_winner(workspace, replace(winner, sweep="other", finished="9999", settings=of_plugin))
    assert tuner.review("colours").backbone == "tiny"


def test_identical_images_are_one_unit(truth):
    shutil.copy("photos/00.png", "photos/07.png")
    tuner.add_dataset("colours", truth, images="photos")
    rows = gather_rows(ReviewRequest("colours", settings=TINY, include_test=True), SILENT)
    assert rows.units[rows.ids.index("00.png")] == rows.units[rows.ids.index("07.png")]
    assert len(set(rows.units)) == 69


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("table --top 0", "--top must be from 1"),
        ("tabel", "Did you mean 'table'?"),
        ("table --set lr=1", "review does not take the setting lr"),
        ("table --set backbone=tiny", "this dataset is a feature table"),
        ("table --set labels=random --include-test", "Leave out --include-test"),
        ("table --set subsample=0.006", "review needs 5 labelled images"),
        ("table --set positives=2", "Add --set labels=random"),
        ("table --set labels=random --set fraction=0.5", "Add --set labels=ipa"),
        ("table --set label_seed=1", "no labels to draw"),
        ("table --port 9000", "Add --serve"),
        ("table --serve", "has no images to show"),
        ("table --serve --set noise=0.1", "simulates other labels"),
        ("digits --serve", "stay as published"),
    ],
)
def test_bad_input_is_named(words, message, capsys):
    add_table(*table())
    assert main(["review", *words.split()]) == 2
    assert message in capsys.readouterr().err

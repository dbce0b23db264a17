"""Review answers correct a dataset's labels, and change nothing else."""

import json
import shutil
import signal
import urllib.request
import uuid
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.support import start_tuner
from tests.tuner.review.conftest import COLOURS, TINY
from trainables.data.splits import split_dataset
from trainables.io.fingerprints import sha256_of
from tuner._cli.main import main
from tuner._datasets.projects.classes import Classes
from tuner._datasets.projects.journal import FILE, REVIEW, Entry, append
from tuner._datasets.projects.project import Project
from tuner._datasets.registry import DatasetLoader
from tuner._progress import SILENT
from tuner._workspace.workspace import Workspace

ANSWERS = Path("tuner-workspace/annotations/colours/review")


def write_entry(folder, mode, image, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    now, digest = datetime.now(UTC).isoformat(), sha256_of(Path("photos", image))
    entry = Entry(uuid.uuid4().hex, "answer", "script", mode, image, now, sha256=digest, **fields)
    append(folder / FILE, entry)
    return entry


def answer(image, question=None, present=(), absent=()):
    return write_entry(ANSWERS, REVIEW, image, question=question, labels=present, absent=absent)


def loaded():
    """Return each image's split and labels as a sweep gets them: 1, 0, or None for unknown."""
    dataset = DatasetLoader(Workspace.locate(None), False, SILENT).load("colours", None)
    found = {}
    for name, split in split_dataset(dataset).items():
        labels = split.labels.astype(int).astype(object)
        if split.unknown is not None:
            labels[split.unknown] = None
        found |= {image: (name, *row) for image, row in zip(split.ids, labels, strict=True)}
    return found


def add(labels, **keywords):
    splits = (["train"] * 7 + ["val", "test", "train"]) * 7
    labels.assign(split=splits[: len(labels)]).to_csv("labels.csv")
    return tuner.add_dataset("colours", "labels.csv", images="photos", replace=True, **keywords)


@pytest.fixture
def check(capsys):
    def run():
        assert main(["data", "check", "colours", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_answers_change_labels_and_nothing_else(truth, check):
    original = add(truth)
    before, file = loaded(), Path("labels.csv").read_bytes()
    answer("00.png", "red", absent=("red",))
    answer("00.png", "blue", present=("blue",))
    answer("01.png", "green", present=("green",))
    answer("02.png", "red")
    assert loaded() == before | {"00.png": ("train", 0, 0, 1)}
    assert Path("labels.csv").read_bytes() == file
    found = check()
    assert (found["corrected"], found["assumed"], found["warnings"]) == (2, "full", [])
    assert found["fingerprint"] != original.fingerprint

    truth.loc["00.png"] = 0, 0, 1
    fixed_in_the_file = add(truth)
    assert (fixed_in_the_file.corrected, fixed_in_the_file.fingerprint) == (0, found["fingerprint"])


def test_an_undo_brings_the_label_back(truth, check):
    original = add(truth)
    given = answer("00.png", "red", absent=("red",))
    append(ANSWERS / FILE, Entry("u", "undo", "script", REVIEW, "00.png", "", undoes=given.id))
    assert check()["fingerprint"] == original.fingerprint


def test_answers_follow_the_content_through_replace(truth):
    add(truth)
    for image in ("00.png", "01.png", "02.png"):
        answer(image, "blue", present=("blue",))
    answer("03.png", "red", present=("red",))
    Path("photos/00.png").rename("photos/renamed.png")
    shutil.copy("photos/69.png", "photos/01.png")
    replaced = add(truth.rename(index={"00.png": "renamed.png"}, columns={"red": "crimson"}))
    labels = loaded()
    assert [labels[image][3] for image in ("renamed.png", "01.png", "02.png")] == [1, 0, 1]
    assert replaced.corrected == 2
    unused = [warning for warning in replaced.warnings if "kept but not used" in warning]
    assert [warning.rpartition(": ")[2] for warning in unused] == ["'01.png'.", "'red'."]


def test_an_answer_outlives_a_later_one_about_another_file_of_its_name(truth):
    add(truth)
    answer("00.png", "blue", present=("blue",))
    Path("photos/00.png").rename("photos/moved.png")
    Path("photos/01.png").rename("photos/00.png")
    add(truth.rename(index={"00.png": "moved.png", "01.png": "00.png"}))
    answer("00.png", "red", present=("red",))
    labels = loaded()
    assert (labels["moved.png"][1:], labels["00.png"][1:]) == ((1, 0, 1), (1, 1, 0))


def test_dont_know_about_a_copy_takes_no_answer_back(truth):
    shutil.copy("photos/00.png", "photos/14.png")
    add(truth)
    answer("00.png", "blue", present=("blue",))
    answer("14.png", "blue")
    labels = loaded()
    assert labels["00.png"] == labels["14.png"] == ("train", 1, 0, 1)


def test_a_whole_image_answer_completes_a_partial_row_and_its_count(truth):
    add(truth.assign(count=truth.sum(axis=1)), partial=True)
    answer("00.png", present=("red", "green"), absent=("blue",))
    answer("01.png", "red", absent=("red",))
    answer("03.png", "red", present=("red",))
    labels = loaded()
    assert labels["00.png"] == ("train", 1, 1, 0)
    assert labels["01.png"] == ("train", 0, 1, None)
    dataset = DatasetLoader(Workspace.locate(None), False, SILENT).load("colours", None)
    assert dataset.official_train.known_counts()[:4].tolist() == [2, 1, 2, 2]


def test_a_changed_test_label_is_a_warning(truth, check):
    add(truth)
    answer("08.png", "red", present=("red",))
    assert "test labels were changed in `tuner review` (1)" in check()["warnings"][0]


def test_what_was_asked_is_not_listed_again(truth):
    truth.loc["00.png", "blue"] = truth.loc["01.png", "red"] = 1
    add(truth)
    first = tuner.review("colours", 2, settings=TINY, quiet=True)
    assert {(each.image, each.class_name) for each in first.suspects} == {
        ("00.png", "blue"),
        ("01.png", "red"),
    }
    answer("00.png", "blue", present=("blue",))
    answer("01.png", "red")
    second = tuner.review("colours", 2, settings=TINY, quiet=True)
    assert not set(second.suspects) & set(first.suspects)


@pytest.mark.parametrize("mode", ["lpa-1", "ipa"])
def test_a_projects_unlabelled_images_are_offered_and_stay_in_train(truth, check, mode):
    workspace = Workspace.locate(None)
    workspace.create()
    photos = Path("photos").resolve()
    project = Project(workspace, "colours", Classes(tuple(COLOURS)), photos, tuple(truth.index))
    project.save()

    def annotate(images):
        for image in images:
            present = tuple(truth.columns[truth.loc[image] == 1])
            write_entry(project.folder, mode, image, labels=present[: 1 if mode != "ipa" else 3])

    annotate(truth.index[:30])
    before = loaded()
    held_out = next(image for image, (split, *_) in before.items() if split == "test")
    shutil.copy(photos / held_out, photos / "69.png")
    offered = tuner.review("colours", settings=TINY, quiet=True).next
    assert set(offered) >= set(truth.index[30:69])
    assert "69.png" not in offered

    new = list(truth.index[30:40])
    for image in new:
        answer(image, present=("red",), absent=("green", "blue"))
    before.pop("69.png", None)
    assert loaded() == before | dict.fromkeys(new, ("train", 1, 0, 0))
    assert check()["corrected"] == 30
    (photos / new[0]).rename(photos / "moved.png")
    assert loaded()["moved.png"] == ("train", 1, 0, 0)
    (photos / "moved.png").rename(photos / new[0])
    annotate(new)
    assert {split for image, (split, *_) in loaded().items() if image in new} == {"train"}


@pytest.mark.end_to_end
def test_answers_given_to_the_served_queue_reach_the_dataset(truth):
    labels = truth.astype(float)
    labels.loc["00.png", "blue"] = 1
    labels.loc["06.png"] = np.nan
    add(labels)
    words = "colours --top 1 --serve --port 0 --json --set backbone=tiny --set resolution=16"
    server = start_tuner("review", *words.split())
    try:
        url = json.loads(server.stdout.readline())["url"]

        def post(route, **fields):
            body = {"project": "colours", "mode": "review", "person": "script", **fields}
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(
                f"{url}api/{route}", json.dumps(body).encode(), headers
            )
            with urllib.request.urlopen(request) as reply:
                return json.load(reply)["task"]

        task = post("turn")
        assert (task["name"], task["question"]) == ("00.png", "blue")
        task = post("answer", id="1", image=task["key"], seconds=1, labels=[])
        assert (task["name"], task["question"]) == ("06.png", None)
        assert post("answer", id="2", image=task["key"], seconds=1, labels=COLOURS) is None
    finally:
        server.send_signal(signal.SIGINT)
        _, errors = server.communicate(timeout=60)
    assert server.returncode == 130
    assert "add or change 4 labels of colours" in errors
    assert {image: row[1:] for image, row in loaded().items()} == {
        image: tuple(row) for image, row in truth.iterrows()
    }

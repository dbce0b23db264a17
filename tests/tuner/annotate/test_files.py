"""Image files that are moved, replaced or in HEIC, and projects of an earlier release."""

import tarfile
from pathlib import Path

import pytest
from PIL import Image

from tests.support import write_picture
from tests.tuner.annotate.pages import item_of
from tuner._annotate.assignments import Seat
from tuner._annotate.messages import Reply
from tuner._annotate.opening import build_project, locked_project
from tuner._annotate.task_queue import TaskQueue
from tuner._annotate.worklist import project_worklist
from tuner._workspace.workspace import Workspace

LABELS = {"00.png": "cat", "01.png": "dog", "02.png": "fox", "03.png": "bus", "04.png": "car"}


@pytest.fixture
def labelled(open_queue, answer, stored):
    """Labels five images. Returns a function that gives each image's class and split."""
    tasks = open_queue("lpa-1")
    for image, label in LABELS.items():
        answer(tasks, label, image=image)

    def read():
        dataset = stored()
        rows, columns = dataset.positives().nonzero()
        assert len(rows) == len(dataset.ids)
        pairs = zip(rows, columns, strict=True)
        return {dataset.ids[r]: (dataset.classes[c], dataset.parts[r]) for r, c in pairs}

    return read


def test_labels_and_splits_follow_files_that_move_or_swap(labelled, photos, open_queue, capsys):
    expected = labelled()
    (photos / "sorted").mkdir()
    moves = [("00.png", "sorted/a.png"), ("01.png", "b.png"), ("04.png", "01.png")]
    for old, new in [*moves, ("b.png", "04.png")]:
        (photos / old).rename(photos / new)
        expected[new] = expected.pop(old)
    assert expected["01.png"][1] != expected["04.png"][1]
    assert labelled() == expected and not capsys.readouterr().err
    tasks = open_queue("lpa-1")
    assert {row.name for row in tasks.history_rows("first", "mine")} == expected.keys()
    tasks.undo(Seat("first"), "undo")
    assert tasks.turn(Seat("first")).task.name == "01.png" and open_queue("lpa-1").answered == 4


def test_a_replaced_file_is_reported_and_asked_again(labelled, photos, open_queue, answer, capsys):
    before, original = labelled(), (photos / "03.png").read_bytes()
    write_picture(photos / "03.png", seed=99)
    assert labelled().keys() == before.keys() - {"03.png"}
    assert "changed since they were labelled (1): 03.png" in capsys.readouterr().err
    tasks = open_queue("lpa-1")
    assert "03.png" in tasks.worklist.warnings[0] and tasks.answered == 4
    assert "03.png" in [answer(tasks, "oak") for _ in range(8)]
    assert labelled()["03.png"] == ("oak", before["03.png"][1]) and not capsys.readouterr().err
    (photos / "03.png").write_bytes(original)
    assert labelled()["03.png"] == before["03.png"]


def test_resized_files_can_keep_their_answers(labelled, photos, open_queue, capsys):
    before = labelled()
    for side in (20, 10):
        for name in LABELS:
            with Image.open(photos / name) as image:
                image.resize((side, side)).save(photos / name)
        assert open_queue("lpa-1").answered == 0
        assert open_queue("lpa-1", keep=True).answered == 5
    (photos / "00.png").rename(photos / "moved.png")
    before["moved.png"] = before.pop("00.png")
    assert labelled() == before and not capsys.readouterr().err


def test_a_deleted_file_is_reported_by_the_page_and_the_summary(
    labelled, photos, open_queue, tuner
):
    (photos / "02.png").unlink()
    (warning,) = open_queue("lpa-1").worklist.warnings
    assert "(1): 02.png" in warning
    assert tuner("annotate", "--name", "photos", "--summary")["warnings"] == [warning]


def test_an_answer_is_about_the_file_that_was_shown(open_queue, photos, stored):
    tasks, seat = open_queue("lpa-1"), Seat("first")
    shown = tasks.turn(seat).task
    (photos / shown.name).rename(photos / "moved.png")
    write_picture(photos / shown.name, seed=99)
    reply = Reply("1", 1, ("cat",), sha256=shown.sha256)
    assert "was replaced" in tasks.answer(seat, item_of(tasks, shown.name), reply)
    again = tasks.turn(seat).task
    assert (again.name, again.earlier) == (shown.name, []) and stored().ids == ("moved.png",)


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_released_project_goes_on_with_an_edit_and_a_new_class(release, tmp_path, answer):
    with tarfile.open(Path(__file__).parents[2] / "stored" / release / "workspace.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    workspace = Workspace(tmp_path / "tuner-workspace")
    journal = workspace.annotations / "answers/journal.jsonl"
    released = journal.read_bytes()

    def open_with(classes):
        project = build_project(workspace, "answers", "lpa-1", None, classes, None)
        with locked_project(project, "lpa-1"):
            return TaskQueue(project_worklist(project, "lpa-1"), pytest.fail)

    tasks = open_with(None)
    assert (tasks.answered, tasks.worklist.warnings, journal.read_bytes()) == (20, [], released)
    with (tmp_path / "classes.txt").open("a") as file:
        file.write("letter\n")
    tasks = open_with(tmp_path / "classes.txt")
    row, *_ = tasks.history_rows("script", "mine")
    answer(tasks, "letter", person="script", image=row.name, replaces=(row.answers[0].id,))
    assert tasks.answered == 20 and len(tasks.history_rows("script", "incomplete")) == 19
    assert journal.read_bytes().startswith(released)

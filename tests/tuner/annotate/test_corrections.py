"""Editing an answer, adding a class, and what happens when two people meet."""

import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from search_spaces.errors import UserError
from tests.tuner.annotate.conftest import CLASSES
from tests.tuner.annotate.pages import item_of
from tuner._annotate.assignments import Seat
from tuner._annotate.command import suited_methods
from tuner._annotate.messages import Reply
from tuner._datasets.formats.content import ABSENT, PRESENT
from tuner._datasets.projects.project import measured_seconds
from tuner._workspace.workspace import Workspace

FIRST, SECOND = Seat("first"), Seat("second")


def labels_of(dataset, image):
    """Return a letter for each class: + for present, - for absent, ? for unknown."""
    row = dataset.ids.index(image)
    unmentioned = "-" if dataset.whole[row] else "?"
    letters = {PRESENT: "+", ABSENT: "-", 0: unmentioned}
    return "".join(letters[mark] for mark in dataset.marks.toarray()[row])


def test_an_edit_changes_one_answer_and_can_be_undone(open_queue, answer, answers, stored):
    tasks = open_queue("ipa")
    images = [answer(tasks, "cat", tab="monday", seconds=2) for _ in range(6)]
    before = stored()
    tasks, seat = open_queue("ipa"), Seat("first", "tuesday")
    task = tasks.task_to_edit(seat, item_of(tasks, images[1]))
    assert (task.earlier[0].labels, task.seconds) == (("cat",), 2)
    answer(tasks, "dog", tab="tuesday", image=images[1], replaces=(task.earlier[0].id,))

    rows = tasks.history_rows("first", "mine")
    assert [row.name for row in rows] == images[::-1]
    assert [row.answers[0].labels[0] for row in rows] == ["cat"] * 4 + ["dog", "cat"]
    assert len(answers()) == tasks.turn(seat).yours == 6 and not answers()[-1].assisted
    assert labels_of(stored(), images[1]) == "-+-----" and (stored().parts == before.parts).all()
    assert "keeps an answer by first" in tasks.undo(seat, "undo")
    assert labels_of(stored(), images[1]) == "+------"


def test_an_added_class_is_unknown_in_earlier_answers(open_queue, answer, stored, classes, tuner):
    tasks = open_queue("ipa")
    early = [answer(tasks, "cat") for _ in range(5)]
    empty, on_screen = answer(tasks), tasks.turn(FIRST).task
    splits = stored().parts
    classes.write_text(CLASSES.replace("[cat,", "[ant, cat,"))

    tasks = open_queue("ipa")
    # This answer was given before the restart, and arrives after it.
    answer(tasks, "dog", image=on_screen.name, class_list=on_screen.class_list)
    late = answer(tasks, "dog")
    dataset = stored()
    found = [labels_of(dataset, image) for image in (early[0], empty, on_screen.name, late)]
    assert found == ["?+------", "?-------", "?-+-----", "--+-----"]
    rows = [dataset.ids.index(image) for image in early]
    assert (dataset.parts[rows] == splits[rows]).all() and suited_methods(dataset) == ["em"]
    assert tuner("data", "check", "photos")["unknown"] == 7 + 4 * 8

    first, *others = tasks.history_rows("first", "incomplete")
    assert (first.added, len(others)) == (["ant"], 6)
    answer(tasks, "ant", "cat", image=first.name, replaces=(first.answers[0].id,))
    assert labels_of(stored(), first.name) == "++------"
    assert len(tasks.history_rows("first", "incomplete")) == 6


def test_a_class_can_be_removed_only_until_it_has_been_offered(open_queue, answer, classes):
    answer(open_queue("ipa"), "cat")
    for extra in ("misspelt: [flwoer]", "more: [flower]"):
        classes.write_text(CLASSES + extra)
        tasks = open_queue("ipa")
    answer(tasks, "cat")
    classes.write_text(CLASSES)
    with pytest.raises(UserError, match="differ in 'flower'"):
        open_queue("ipa")


def test_none_of_these_counts_as_labelled(open_queue, answer, tuner):
    tasks = open_queue("ipa")
    for labels in [("cat",)] * 5 + [()] * 5:
        answer(tasks, *labels)
    found = tuner("data", "check", "photos")
    assert [split["unlabelled"] for split in found["splits"].values()] == [2, 0, 0]
    assert "unlabelled images (2 of 12" in " ".join(found["warnings"])
    assert tuner("annotate", "--name", "photos", "--summary")["labelled"] == 10


@pytest.mark.parametrize("has_answered", [False, True])
def test_an_undone_skip_does_not_take_an_image_back(open_queue, answer, has_answered):
    tasks = open_queue("lpa-1")
    image = tasks.turn(FIRST).task.name
    tasks.skip(FIRST, item_of(tasks, image), Reply("skip", 1))
    assert tasks.turn(FIRST).task.name != image == tasks.turn(SECOND).task.name
    if has_answered:
        answer(tasks, "cat", person="second")
    assert "second" in tasks.undo(FIRST, "undo")
    assert tasks.turn(FIRST).task.name != image


def test_images_stay_with_their_people_over_a_restart(open_queue):
    tasks = open_queue("lpa-1")
    shown = [tasks.turn(seat).task.name for seat in (FIRST, SECOND)]
    tasks = open_queue("lpa-1")
    assert tasks.turn(Seat("third")).task.name not in shown
    assert [tasks.turn(seat).task.name for seat in (SECOND, FIRST)] == shown[::-1]


def test_two_people_with_one_name_have_their_own_images_and_undo(open_queue, answer, answers):
    tasks, here, there = open_queue("lpa-1"), Seat("first", "here"), Seat("first", "there")
    assert tasks.turn(here).task.name != tasks.turn(there).task.name
    answer(tasks, "cat", tab="here")
    answer(tasks, "dog", tab="there")
    for number in range(2):
        tasks.undo(here, f"undo {number}")
    assert [each.labels for each in answers()] == [("dog",)]


@pytest.mark.parametrize("other", ["second", "first"])
def test_a_disagreement_is_shown_until_it_is_settled(
    open_queue, answer, tuner, stored, capsys, other
):
    tasks = open_queue("ipa")
    for image, labels in {"00.png": ("dog",), "01.png": ("cat",)}.items():
        answer(tasks, "cat", image=image, tab="here")
        answer(tasks, *labels, image=image, person=other, tab="there")
    summary = tuner("annotate", "--name", "photos", "--summary")
    (found,) = summary["disagreements"]
    assert [each["labels"] for each in found["answers"]] == [["cat"], ["dog"]]
    assert f"00.png (first: cat; {other}: dog)" in summary["warnings"][0]
    assert labels_of(stored(), "00.png") == "++-----" and "disagree" in capsys.readouterr().err

    (row,) = tasks.history_rows("third", "disputed")
    ids = tuple(each.id for each in row.answers)
    answer(tasks, "dog", image="00.png", person="third", replaces=ids, seconds=50)
    assert labels_of(stored(), "00.png") == "-+-----" and not capsys.readouterr().err
    assert tasks.turn(FIRST).disagreements == 0
    assert measured_seconds(Workspace(tasks.worklist.folder.parents[1])) == {"ipa": (1, 4)}


def test_two_corrections_of_one_answer_are_both_assisted(open_queue, answer, answers):
    tasks = open_queue("ipa")
    image = answer(tasks, "cat", seconds=9)
    seen = (answers()[0].id,)
    for person, label in {"second": "dog", "third": "fox"}.items():
        answer(tasks, label, person=person, image=image, replaces=seen)
    assert tasks.turn(FIRST).disagreements == 1
    assert measured_seconds(Workspace(tasks.worklist.folder.parents[1])) == {"ipa": (9, 1)}


SEATS = FIRST, SECOND, Seat("first", "another tab")
STEPS = st.tuples(st.sampled_from(SEATS), st.sampled_from(["answer", "skip", "undo", "restart"]))


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(STEPS, min_size=12, max_size=24))
def test_no_image_is_ever_on_two_screens_or_answered_twice(open_queue, workspace, answers, steps):
    shutil.rmtree(workspace, ignore_errors=True)
    tasks = open_queue("lpa-1")
    screens = {seat: tasks.turn(seat).task for seat in SEATS}
    for number, (seat, action) in enumerate(steps):
        if action == "restart":
            tasks = open_queue("lpa-1")
        elif action == "undo":
            tasks.undo(seat, str(number))
        elif task := screens[seat]:
            getattr(tasks, action)(seat, tasks.item(task.key), Reply(str(number), 1))
        screens[seat] = tasks.turn(seat).task
        images = [task.name for task in screens.values() if task]
        images += [each.image for each in answers()]
        assert len(images) == len(set(images))

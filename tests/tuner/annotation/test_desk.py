import os

import pytest

from search_spaces.errors import UserError
from tuner._annotation.desk import LEASE_SECONDS
from tuner._annotation.timing import measured_seconds
from tuner._workspace.workspace import Workspace


def test_people_get_different_images_down_to_the_last(open_desk, answer):
    desk, people = open_desk("lpa-1"), ["first", "second", "third"]
    shown = []
    for _ in range(4):
        shown += [desk.turn(person).task.name for person in people]
        for person in people:
            answer(desk, "cat", person=person)
    assert len(set(shown)) == 12 and desk.turn("first").task is None


def test_an_abandoned_image_is_handed_on_and_a_late_answer_is_kept(open_desk, answer):
    now = [0]
    desk = open_desk("lpa-1", clock=lambda: now[0])
    abandoned = desk.turn("first").task.name
    for _ in range(11):
        answer(desk, "cat", person="second")
    assert (desk.turn("second").task, desk.turn("second").with_others) == (None, 1)
    now[0] = LEASE_SECONDS + 1
    assert answer(desk, "cat", person="second") == abandoned
    answer(desk, "dog", image=abandoned)
    assert len(desk.project.history().answers()) == 13 and desk.answered == 12


def test_undo_is_per_person_and_outlasts_a_restart(open_desk, answer):
    desk = open_desk("lpa-3")
    shown = desk.turn("first").task
    answer(desk, "cat", seconds=4)
    kept = answer(desk, "bus", person="second")
    desk = open_desk("lpa-3")
    desk.undo("undo", "first")
    again = desk.turn("first").task
    assert (again.name, again.groups, again.seconds) == (shown.name, shown.groups, 4)
    assert [each.image for each in desk.project.history().answers()] == [kept]


def test_a_skipped_image_goes_to_others_and_comes_back_on_request(open_desk, answer):
    desk = open_desk("lpa-1")
    skipped = desk.turn("first").task.name
    desk.skip("skip", "first", skipped, 1)
    assert skipped not in [answer(desk, "cat") for _ in range(11)]
    assert (desk.turn("first").task, desk.turn("first").skipped) == (None, 1)
    assert desk.turn("first", with_skipped=True).task.name == skipped
    assert open_desk("lpa-1").turn("second").task.name == skipped


def test_a_request_sent_twice_counts_once(open_desk, answer):
    desk = open_desk("lpa-1")
    answer(desk, "cat")
    for _ in range(2):
        desk.answer("same", "first", "03.png", 1, ("dog",))
    for _ in range(2):
        open_desk("lpa-1").undo("same undo", "first")
    assert [each.labels for each in desk.project.history().answers()] == [("cat",)]


def test_another_mode_offers_new_images_first(open_desk, answer):
    earlier = answer(open_desk("lpa-1"), "cat")
    desk = open_desk("ipa")
    assert [answer(desk, "cat") for _ in range(12)][-1] == earlier


def test_a_corrupt_image_is_reported_and_never_offered(open_desk, answer, photos):
    (photos / "05.png").write_text("not an image")
    reported = []
    desk = open_desk("lpa-1", on_unreadable=reported.append)
    assert "05.png" not in [answer(desk, "cat") for _ in range(11)]
    assert (desk.turn("first").total, reported) == (11, ["05.png"])


def test_an_answer_is_synced_and_a_torn_line_loses_nothing_else(open_desk, answer, monkeypatch):
    desk, synced = open_desk("lpa-1"), []
    journal = desk.project.journal
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)))
    answer(desk, "cat")
    assert (synced[0].st_ino, synced[0].st_size) == (journal.stat().st_ino, journal.stat().st_size)
    answer(desk, "dog")
    journal.write_bytes(journal.read_bytes()[:-30])
    answer(open_desk("lpa-1"), "fox")
    history = desk.project.history()
    assert [each.labels for each in history.answers()] == [("cat",), ("fox",)]
    assert history.damaged_lines == [2]


def test_a_newer_journal_is_refused(open_desk):
    project = open_desk("lpa-1").project
    project.journal.write_text('{"version": 2}\n')
    with pytest.raises(UserError, match="Upgrade tuner"):
        project.history()


def test_measured_seconds(open_desk, answer, workspace):
    workspace = Workspace.locate(workspace)
    assert measured_seconds(workspace) == {}
    desk = open_desk("lpa-1")
    for seconds in (1, 3, 50):
        answer(desk, "cat", seconds=seconds)
    desk.undo("undo", "first")
    desk.skip("skip", "first", "00.png", 70)
    answer(open_desk("lpa-1", "other"), "cat", seconds=8)
    answer(open_desk("ipa", "other"), "cat", "dog", seconds=9)
    assert measured_seconds(workspace, "photos") == {"lpa-1": (2, 2)}
    assert measured_seconds(workspace) == {"lpa-1": (4, 3), "ipa": (9, 1)}
    with pytest.raises(UserError, match="Did you mean 'photos'"):
        measured_seconds(workspace, "fotos")

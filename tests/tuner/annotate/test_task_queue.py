import os

import pytest

from search_spaces.errors import UserError
from tests.tuner.annotate.pages import item_of
from tuner._annotate.assignments import LEASE_SECONDS, Seat
from tuner._annotate.messages import Reply
from tuner._datasets.projects.journal import read_history
from tuner._datasets.projects.project import measured_seconds
from tuner._workspace.workspace import Workspace


def test_people_get_different_images_down_to_the_last(open_queue, answer):
    tasks, people = open_queue("lpa-1"), ["first", "second", "third"]
    shown = []
    for _ in range(4):
        shown += [tasks.turn(Seat(person)).task.name for person in people]
        for person in people:
            answer(tasks, "cat", person=person)
    assert len(set(shown)) == 12 and tasks.turn(Seat("first")).task is None


def test_an_abandoned_image_is_reassigned_and_a_late_answer_is_kept(open_queue, answer):
    now = [0]
    tasks = open_queue("lpa-1", clock=lambda: now[0])
    abandoned = tasks.turn(Seat("first")).task.name
    for _ in range(11):
        answer(tasks, "cat", person="second")
    assert (tasks.turn(Seat("second")).task, tasks.turn(Seat("second")).with_others) == (None, 1)
    now[0] = LEASE_SECONDS + 1
    assert answer(tasks, "cat", person="second") == abandoned
    answer(tasks, "dog", image=abandoned)
    assert len(read_history(tasks.worklist.journal).answers()) == 13 and tasks.answered == 12


def test_undo_is_per_person_and_outlasts_a_restart(open_queue, answer):
    tasks = open_queue("lpa-3")
    shown = tasks.turn(Seat("first")).task
    answer(tasks, "cat", seconds=4)
    kept = answer(tasks, "bus", person="second")
    tasks = open_queue("lpa-3")
    tasks.undo(Seat("first"), "undo")
    again = tasks.turn(Seat("first")).task
    assert (again.name, again.groups, again.seconds) == (shown.name, shown.groups, 4)
    assert [each.image for each in read_history(tasks.worklist.journal).answers()] == [kept]


def test_a_skipped_image_goes_to_others_and_comes_back_on_request(open_queue, answer):
    tasks = open_queue("lpa-1")
    skipped = tasks.turn(Seat("first")).task.name
    tasks.skip(Seat("first"), item_of(tasks, skipped), Reply("skip", 1))
    assert skipped not in [answer(tasks, "cat") for _ in range(11)]
    assert (tasks.turn(Seat("first")).task, tasks.turn(Seat("first")).skipped) == (None, 1)
    assert tasks.turn(Seat("first"), with_skipped=True).task.name == skipped
    tasks.leave(Seat("first"))
    assert open_queue("lpa-1").turn(Seat("second")).task.name == skipped


def test_a_request_sent_twice_counts_once(open_queue, answer):
    tasks = open_queue("lpa-1")
    answer(tasks, "cat")
    for _ in range(2):
        tasks.answer(Seat("first"), item_of(tasks, "03.png"), Reply("same", 1, ("dog",)))
    for _ in range(2):
        open_queue("lpa-1").undo(Seat("first"), "same undo")
    assert [each.labels for each in read_history(tasks.worklist.journal).answers()] == [("cat",)]


def test_another_mode_offers_new_images_first(open_queue, answer):
    earlier = answer(open_queue("lpa-1"), "cat")
    tasks = open_queue("ipa")
    assert [answer(tasks, "cat") for _ in range(12)][-1] == earlier


def test_a_corrupt_image_is_reported_and_never_offered(open_queue, answer, photos):
    (photos / "05.png").write_text("not an image")
    reported = []
    tasks = open_queue("lpa-1", on_unreadable=reported.append)
    assert "05.png" not in [answer(tasks, "cat") for _ in range(11)]
    assert (tasks.turn(Seat("first")).total, reported) == (11, ["05.png"])


def test_an_answer_is_synced_and_a_truncated_line_loses_nothing_else(
    open_queue, answer, monkeypatch
):
    tasks, synced = open_queue("lpa-1"), []
    journal = tasks.worklist.journal
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)))
    answer(tasks, "cat")
    assert (synced[0].st_ino, synced[0].st_size) == (journal.stat().st_ino, journal.stat().st_size)
    answer(tasks, "dog")
    journal.write_bytes(journal.read_bytes()[:-30])
    answer(open_queue("lpa-1"), "fox")
    history = read_history(tasks.worklist.journal)
    assert [each.labels for each in history.answers()] == [("cat",), ("fox",)]
    assert history.damaged_lines == [2]


def test_a_newer_journal_is_refused(open_queue):
    journal = open_queue("lpa-1").worklist.journal
    journal.write_text('{"version": 3}\n')
    with pytest.raises(UserError, match="Upgrade tuner"):
        read_history(journal)


def test_measured_seconds(open_queue, answer, workspace):
    workspace = Workspace.locate(workspace)
    assert measured_seconds(workspace) == {}
    tasks = open_queue("lpa-1")
    for seconds in (1, 3, 50):
        answer(tasks, "cat", seconds=seconds)
    tasks.undo(Seat("first"), "undo")
    tasks.skip(Seat("first"), item_of(tasks, "00.png"), Reply("skip", 70))
    answer(open_queue("lpa-1", "other"), "cat", seconds=8)
    answer(open_queue("ipa", "other"), "cat", "dog", seconds=9)
    assert measured_seconds(workspace, "photos") == {"lpa-1": (2, 2)}
    assert measured_seconds(workspace) == {"lpa-1": (4, 3), "ipa": (9, 1)}
    with pytest.raises(UserError, match="Did you mean 'photos'"):
        measured_seconds(workspace, "fotos")

import shutil
from collections import Counter

import pytest
import torch

from tests.support import setups_of
from tests.tuner.annotate.pages import item_of
from trainables.supervision.cardinality import cardinality_knowledge
from trainables.training.loop import Pack
from tuner import UserError, sweep
from tuner._annotate.assignments import Seat
from tuner._annotate.command import suited_methods
from tuner._annotate.messages import Reply
from tuner._datasets.own_dataset import SPLITS
from tuner._datasets.storage import write_own


def splits_of(dataset):
    return {image: SPLITS[part] for image, part in zip(dataset.ids, dataset.parts, strict=True)}


def test_what_each_answer_makes_known(open_queue, answer, stored):
    single, full, counted = map(open_queue, ("lpa-2", "ipa", "count"))
    answer(single, "cat", image="00.png")
    answer(single, image="01.png")
    answer(full, "cat", "bus", image="02.png")
    answer(counted, "dog", image="03.png", count=3)
    answer(counted, image="04.png", count=0)
    # Someone saw a class that another answer missed.
    answer(single, "fox", image="02.png")
    answer(full, image="00.png")
    dataset = stored()
    assert dataset.ids == ("00.png", "01.png", "02.png", "03.png", "04.png")
    assert dataset.positives().sum(axis=1).tolist() == [1, 0, 3, 1, 0]
    assert dataset.unknown_counts().tolist() == [6, 0, 0, 6, 0]
    assert dataset.counts.tolist() == [-1, -1, -1, 3, 0]
    assert dataset.super_classes[2:4] == ("animal", "vehicle")


def test_none_of_these_does_not_count_towards_the_cardinality_estimate(
    open_queue, answer, stored, photos
):
    tasks = open_queue("lpa-1")
    for labels in [()] + [("cat",)] * 5:
        answer(tasks, *labels)
    own = stored()
    counts = own.for_training([photos / image for image in own.ids]).official_train.known_counts()
    assert 0 in counts and cardinality_knowledge(counts, 7, {}, seed=0) == {}
    guessed = cardinality_knowledge(counts, 7, {"k_mean": 2, "k_max": 3}, seed=0)["distribution"]
    assert guessed @ range(4) == pytest.approx(2)


def test_an_image_keeps_its_split_when_answers_are_added_or_undone(open_queue, answer, stored):
    tasks = open_queue("lpa-1")
    images = [answer(tasks, label) for label in ("cat", "cat", "dog", "cat", "dog")]
    early = splits_of(stored())
    assert Counter(early.values()) == {"train": 3, "val": 1, "test": 1}
    undone = answer(tasks, "dog", person="second")
    images += [answer(tasks, "cat") for _ in range(4)]
    later = splits_of(stored())
    tasks.undo(Seat("second"), "undo")
    assert early.items() <= later.items()
    assert splits_of(stored()) == {image: later[image] for image in images} != later
    assert undone in later


def test_unlabelled_images_are_kept_only_while_every_answer_is_ipa(open_queue, answer, stored):
    tasks = open_queue("ipa")
    for _ in range(5):
        answer(tasks, "cat", "bus")
    dataset = stored()
    rows = Counter(zip(splits_of(dataset).values(), dataset.unknown_counts().tolist(), strict=True))
    assert rows == {("train", 0): 3, ("val", 0): 1, ("test", 0): 1, ("train", 7): 7}
    assert suited_methods(dataset) == ["ipa_pl"]
    answer(open_queue("lpa-1"), "cat")
    assert len(stored().ids) == 6 and suited_methods(stored()) == ["em"]


def test_a_half_labelled_project_trains_on_pseudo_labels(open_queue, answer, workspace):
    tasks = open_queue("ipa")
    for _ in range(5):
        answer(tasks, "cat", "bus")
    options = {"dataset": "photos", "preset": "tiny", "settings": {"epochs": 2}}
    setup, phase = setups_of(workspace, "ipa_pl", **options)[-1]
    pack = Pack(setup, [phase.parameters], torch.device("cpu"))
    pack.train_epoch(2)
    assert pack.loss.state["pseudo"][0].sum(dim=0).tolist() == [7, 0, 0, 7, 0, 0, 0]


def test_identical_images_share_a_split(open_queue, answer, stored, photos):
    for copy in ("copy.png", "unlabelled copy.png"):
        shutil.copy(photos / "02.png", photos / copy)
    tasks = open_queue("ipa")
    for image in ("00.png", "01.png", "02.png", "copy.png"):
        answer(tasks, "cat", image=image)
    parts = splits_of(stored())
    assert parts["copy.png"] == parts["02.png"] == "test" and "unlabelled copy.png" not in parts


def test_the_dataset_is_written_again_only_when_it_has_to_be(open_queue, answer, stored, workspace):
    tasks, path = open_queue("lpa-1"), workspace / "datasets/photos.npz"
    answer(tasks, "cat")
    stored()
    written = path.stat().st_mtime_ns
    tasks.skip(Seat("first"), item_of(tasks, tasks.turn(Seat("first")).task.name), Reply("skip", 1))
    assert len(stored().ids) == 1 and path.stat().st_mtime_ns == written
    path.write_text("damaged")
    assert len(stored().ids) == 1


def test_commands_read_the_journal(open_queue, answer, tuner):
    tasks = open_queue("lpa-1")
    assert "photos" in tuner("list")["datasets"]
    assert "no answer yet" in tuner("data", "check", "photos", status=2)
    answer(tasks, "cat")
    assert tuner("data", "check", "photos")["positives"] == 1
    assert "no labelled image yet for val or test" in tuner("train", "photos", "an", status=2)
    answer(tasks, "dog")
    assert tuner("data", "check", "photos")["class_counts"]["dog"] == 1


def test_deleted_images_are_left_out_and_moved_ones_are_found_with_data(
    open_queue, answer, tuner, photos, stored, capsys
):
    tasks = open_queue("lpa-1")
    gone, *kept = (answer(tasks, "cat") for _ in range(3))
    (photos / gone).unlink()
    assert stored().ids == tuple(sorted(kept)) and f"{gone}: missing" in capsys.readouterr().err
    moved = photos.rename(photos.with_name("moved"))
    assert "give their folder with --data" in tuner("data", "check", "photos", status=2)
    assert tuner("data", "check", "photos", "--data", moved)["images"] == 2


def test_an_added_dataset_and_a_project_cannot_share_a_name(open_queue, tuner, photos, classes):
    labels = photos / "labels.csv"
    labels.write_text("image,tags\n" + "".join(f"{n:02}.png,cat dog\n" for n in range(12)))
    added = tuner("data", "add", "taken", labels)["fingerprint"]
    flags = "--classes", classes, "--mode", "ipa", "--name", "taken"
    assert "Choose another --name" in tuner("annotate", photos, *flags, status=2)
    assert tuner("data", "check", "taken")["fingerprint"] == added
    open_queue("ipa")
    assert "names a project" in tuner("data", "add", "photos", labels, "--replace", status=2)


def test_checking_the_images_shows_progress_unless_quiet(
    open_queue, answer, workspace, photos, capsys, monkeypatch
):
    monkeypatch.setattr("tuner._progress._SILENT_UP_TO", 0)
    tasks = open_queue("ipa")
    for quiet in (True, False):
        for _ in range(6):
            answer(tasks, "cat")
        with pytest.raises(UserError, match="unknown method"):
            sweep("photos", "nonsense", workspace=workspace, quiet=quiet)
        assert ("Checking images" in capsys.readouterr().err) != quiet


@pytest.mark.parametrize("is_old", [False, True])
def test_a_damaged_line_of_the_journal_moves_no_other_image(
    open_queue, answer, stored, workspace, photos, is_old
):
    tasks = open_queue("lpa-1")
    lost, *_ = (answer(tasks, "cat") for _ in range(10))
    dataset = stored()
    if is_old:
        write_own(workspace / "datasets", "photos", dataset, "", photos)
    journal = workspace / "annotations/photos/journal.jsonl"
    journal.write_bytes(journal.read_bytes()[1:])
    expected = splits_of(dataset)
    del expected[lost]
    assert splits_of(stored()) == expected


def test_a_test_image_is_not_trained_on_after_an_undo_or_a_rename(
    open_queue, answer, stored, photos
):
    tasks = open_queue("ipa")
    for number in range(5):
        answer(tasks, "cat", person=f"for {number:02}.png", image=f"{number:02}.png")
    before = splits_of(stored())
    undone, renamed = (image for image in before if before[image] != "train")
    tasks.undo(Seat(f"for {undone}"), "undo")
    (photos / renamed).rename(photos / "new.png")
    tasks = open_queue("ipa")
    assert splits_of(stored()).keys() == before.keys() - {undone, renamed} | {"new.png"}
    for image in (undone, "new.png"):
        answer(tasks, "dog", image=image)
    after = splits_of(stored())
    assert (after[undone], after["new.png"]) == (before[undone], before[renamed])

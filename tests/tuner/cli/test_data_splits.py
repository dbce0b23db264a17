"""Tests that `data add` keeps splits when a dataset changes, and keeps groups in one split."""

import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tuner._datasets.own_dataset import SPLITS
from tuner._datasets.storage import load_own, read_own, write_own

DATASETS = Path("tuner-workspace/datasets")
TAGS = ["cat", "dog", "cat fox", "dog fox", "fox"]


@pytest.fixture(autouse=True)
def project(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TUNER_WORKSPACE", raising=False)


@pytest.fixture
def add(data):
    """A function that adds or replaces `pets`, and returns the warnings as one text."""

    def run(rows, flags=""):
        write(rows)
        return " ".join(data(f"add pets labels.csv --replace {flags}")["warnings"])

    return run


def row(number, folder="photos", size=4, **columns):
    """Write an image that is filled with its number, and return its row of the label file."""
    columns = {"image": f"{folder}/{number:03}.png", "tags": TAGS[number % 5], **columns}
    Path(columns["image"]).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (size, size), number).save(columns["image"])
    return columns


def write(rows, path="labels.csv"):
    lines = [rows[0], *(map(str, each.values()) for each in rows)]
    Path(path).write_text("".join(",".join(line) + "\n" for line in lines))


def splits():
    """Return each stored image's split, by the number that its pixels hold."""
    stored = read_own(DATASETS, "pets")
    found = {}
    for path, split in zip(stored.locate(None)[1], stored.dataset.parts, strict=True):
        with Image.open(path) as image:
            found[image.getpixel((0, 0))] = SPLITS[split]
    return found


def divided(group_of):
    found = defaultdict(set)
    for number, split in splits().items():
        found[group_of(number)].add(split)
    return [group for group, where in found.items() if len(where) > 1]


def store_as_an_earlier_release():
    stored = read_own(DATASETS, "pets")
    write_own(DATASETS, "pets", stored.dataset, stored.fingerprint, stored.folder())


def training_data():
    dataset = load_own(DATASETS, "pets", None)
    seen = dataset.official_train
    unknown = None if seen.unknown is None else seen.unknown.tolist()
    return dataset.classes, seen.ids, seen.labels.tolist(), unknown, dataset.val_rows.tolist()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("flags", ["", "--group-column patient"])
@pytest.mark.end_to_end
def test_no_series_of_edits_moves_an_image(add, data, seed, flags):
    random = np.random.default_rng(seed)
    rows = {number: row(number, patient=number % 23) for number in range(40)}
    removed, ever = {}, {}

    def some():
        return random.choice(list(rows), 6, replace=False).tolist()

    def grow():
        first = max(ever) + 1
        rows.update({n: row(n, f"batch{first}", patient=n % 23) for n in range(first, first + 9)})

    def remove():
        removed.update({number: rows.pop(number) for number in some()})

    def restore():
        rows.update(removed)
        removed.clear()

    def relabel():
        for number in some():
            rows[number]["tags"] = random.choice(TAGS)

    def move():
        for number in some():
            target = Path(f"moved/{random.integers(10**9)}.png")
            target.parent.mkdir(exist_ok=True)
            rows[number]["image"] = Path(rows[number]["image"]).rename(target)

    def swap_names():
        first, second = (rows[number] for number in some()[:2])
        contents = [Path(each["image"]).read_bytes() for each in (first, second)]
        first["image"], second["image"] = second["image"], first["image"]
        for each, content in zip((first, second), contents, strict=True):
            Path(each["image"]).write_bytes(content)

    def resize():
        for number in some():
            size = random.integers(5, 30)
            Image.new("L", (size, size), number).save(rows[number]["image"])

    edits = [grow, grow, remove, restore, relabel, move, swap_names, resize]
    for edit in (restore, *random.permutation(edits), restore):
        edit()
        warnings = add(random.permutation(list(rows.values())), flags)
        now = splits()
        assert now.keys() == rows.keys() and "changed their split" not in warnings
        assert now == {number: ever.setdefault(number, split) for number, split in now.items()}
        assert not (flags and divided(lambda number: number % 23))
    assert data(f"add pets labels.csv {flags}")["outcome"] == "unchanged"


def test_images_that_are_converted_into_another_folder_keep_their_splits(add):
    add([row(n, image=f"old/{n % 3}/{n // 3}.png") for n in range(30)])
    before = splits()
    shutil.rmtree("old")
    rows = [row(n, image=f"new/a/{n % 3}/{n // 3}.bmp") for n in range(30)]
    add([*rows, *(row(n, "new/b") for n in range(30, 40))])
    assert before.items() < splits().items()


def test_feature_rows_keep_their_splits_when_their_row_numbers_change(data):
    def splits_after(numbers):
        features = np.array(numbers, np.float32)[:, None] + np.zeros(3, np.float32)
        np.savez("table.npz", features=features, labels=np.ones((len(numbers), 2), bool))
        data("add pets table.npz --replace")
        dataset = read_own(DATASETS, "pets").dataset
        return dict(zip(dataset.features[:, 0].tolist(), dataset.parts.tolist(), strict=True))

    assert splits_after(range(30)).items() < splits_after(range(49, -1, -1)).items()


@pytest.mark.parametrize("flags", ["", "--seed 3"])
def test_a_dataset_from_an_earlier_release_keeps_its_splits(add, flags):
    rows = [row(number) for number in range(30)]
    add(rows, flags)
    store_as_an_earlier_release()
    before = splits()
    # Copies under other names, while the first files are still there.
    copies = [row(n, image=f"copies/{99 - n}.png") for n in range(45)]
    assert "split" not in add(copies, flags)
    assert before.items() < splits().items()


def test_an_earlier_releases_images_are_found_by_name_or_reported(add):
    add([row(number) for number in range(30)])
    store_as_an_earlier_release()
    before = splits()
    shutil.rmtree("photos")
    rows = [row(n, "all/first") for n in range(28)] + [row(28, image="all/renamed.png")]
    assert "not found again (2)" in add(rows)
    assert all(splits()[number] == before[number] for number in range(28))


@pytest.mark.parametrize("is_old", [False, True])
def test_only_a_new_seed_draws_the_splits_again(add, data, is_old):
    rows = [row(number) for number in range(30)]
    add(rows, "--seed 3")
    before = splits()
    assert (add(rows), splits()) == ("", before)
    if is_old:
        store_as_an_earlier_release()
    warnings = add(rows, "--seed 4")
    moved = sum(before[number] != split for number, split in splits().items())
    assert f"split ({moved}) because --seed 4 is a new seed" in warnings
    assert data("check pets")["fingerprint"] == data("check labels.csv --seed 4")["fingerprint"]


def test_the_files_splits_win_over_earlier_ones_with_a_warning(add):
    add([row(number) for number in range(30)])
    before = splits()
    warnings = add([row(n, split="test" if n < 5 else "train") for n in range(30)])
    after = splits()
    assert [number for number in after if after[number] == "test"] == list(range(5))
    moved = [number for number in after if after[number] != before[number]]
    assert all("test" in (before[number], after[number]) for number in moved)
    assert f"split ({len(moved)}) because the label file says so" in warnings


def test_keeping_splits_that_leaves_one_empty_names_the_way_out(add, data):
    add([row(number) for number in range(30)])
    write([row(number) for number, split in splits().items() if split == "train"])
    assert "draw them again with --seed 1" in data("add pets labels.csv --replace", 2)
    assert data("add pets labels.csv --replace --seed 1")["splits"]["test"]["images"] == 4


def test_a_damaged_dataset_keeps_its_splits_if_they_can_still_be_read(add):
    add([row(number) for number in range(30)])
    before, path = splits(), DATASETS / "pets.npz"
    path.write_bytes(path.read_bytes().replace(b'"classes"', b'"clasces"'))
    rows = [row(number) for number in range(45)]
    assert add(rows) == "" and before.items() < splits().items()
    path.write_text("damaged")
    assert "may have changed their split" in add(rows)


@pytest.mark.parametrize("folder", ["photos", "elsewhere", "photos/more"])
@pytest.mark.parametrize("is_old", [False, True])
def test_adding_test_images_changes_nothing_that_is_trained_on(add, data, folder, is_old):
    def single(number):
        return row(number, tags=TAGS[number % 2], split="train" if number < 24 else "test")

    rows = [single(number) for number in range(30)]
    add(rows)
    if is_old:
        store_as_an_earlier_release()
    before = training_data()
    add([*(row(n, folder, tags="cat dog", split="test") for n in range(30, 40)), *rows])
    assert training_data() == before
    assert Counter(splits().values())["test"] == 16
    assert data("add pets labels.csv")["outcome"] == "unchanged"
    assert not any("images" in warning for warning in data("check pets")["warnings"])


def test_test_images_beside_a_linked_folder_are_found(add):
    Path("far/away").mkdir(parents=True)
    Path("photos").symlink_to("far/away")
    rows = [row(n, split="train" if n < 24 else "test") for n in range(30)]
    add(rows)
    before = training_data()
    add([*rows, row(30, "more", split="test")])
    assert training_data() == before and splits()[30] == "test"


def test_a_class_that_appears_in_the_test_file_keeps_its_column(data):
    rows = [row(number, "set") for number in range(30)]
    rows = [{**each, "image": Path(each["image"]).name} for each in rows]
    write(rows[:20], "set/train.csv")
    write(rows[23:25], "set/test.csv")
    data("add pets set")
    before = training_data()
    write(rows[20:], "set/test.csv")
    data("add pets set --replace")
    assert training_data() == before
    Path("classes.txt").write_text("fox\ncat\ndog\n")
    assert data("add pets set --replace --classes classes.txt")["classes"] == ["fox", "cat", "dog"]


@pytest.mark.parametrize(
    "flags", ["--group-column patient", r"--group-pattern '/(p\d+)/'", r"--group-pattern 'p\d+'"]
)
def test_groups_stay_whole_as_data_is_added_even_without_the_flag(add, data, flags):
    rows = [row(n, f"scans/p{n % 15}", patient=n % 15) for n in range(60)]
    write(rows[:30])
    checked = data(f"check labels.csv {flags}")
    add(rows[:30], flags)
    before = splits()
    assert checked["groups"] == data("check pets")["groups"] == 15
    assert checked["fingerprint"] == data("check pets")["fingerprint"]
    assert Counter(before.values()) == {"train": 18, "val": 6, "test": 6}
    # Every image is new, and only its patient is known.
    add(rows[30:])
    assert splits() == {number + 30: split for number, split in before.items()}


def test_a_pattern_also_reads_the_path_of_an_image_that_the_file_names_without_it(add):
    rows = [row(n, f"videos/v{n % 10}") for n in range(30)]
    add([{**each, "image": Path(each["image"]).stem} for each in rows], r"--group-pattern 'v\d'")
    assert not divided(lambda number: number % 10)


def test_following_the_warning_about_a_leak_mends_it(add):
    rows = [row(number, patient_id=number % 10) for number in range(50)]
    warnings = add(rows)
    leaks = len(divided(lambda number: number % 10))
    assert f"{leaks} of its 10 values are in more than one split" in warnings
    warnings = add(rows, warnings.rpartition("give ")[2].rstrip("."))
    assert "because their groups stay together" in warnings and "looks like" not in warnings
    assert not divided(lambda number: number % 10)
    assert Counter(splits().values()) == {"train": 30, "val": 10, "test": 10}


def test_an_image_that_joins_another_group_moves_alone(add):
    rows = [row(number, patient=number % 10) for number in range(30)]
    add(rows, "--group-column patient")
    before = splits()
    tested, trained = (min(n for n in before if before[n] == each) for each in ("test", "train"))
    rows[tested]["patient"] = trained
    assert "1 from test to train" in add(rows)
    assert splits() == {**before, tested: "train"}


def test_a_file_whose_own_splits_divide_a_group_is_refused(data):
    write([row(n, patient=f"p{n // 3}", split="train" if n < 23 else "test") for n in range(30)])
    flags = "labels.csv --group-column patient"
    assert "p7 (train and test)" in data(f"add pets {flags}", 2)
    assert not DATASETS.exists()
    assert "p7 (train and test)" in " ".join(data(f"check {flags}")["warnings"])


def test_groups_can_be_given_up(add, data):
    add([row(number, patient=number % 10) for number in range(30)], "--group-column patient")
    before = splits()
    write([row(number) for number in range(40)])
    assert "give --group-column ''" in data("add pets labels.csv --replace", 2)
    assert data("add pets labels.csv --replace --group-column ''")["groups"] is None
    assert before.items() < splits().items()


@pytest.mark.parametrize(
    ("flags", "status", "expected"),
    [
        ("--group-pattern '('", 2, "is not a regular expression"),
        ("--group-pattern video", 2, "finds no group in any image's name, such as 'photos/000"),
        ("--group-pattern photos", 2, "the images of a group count once"),
        ("--group-pattern a --group-column b", 2, "not allowed with"),
        ("--group-column blank", 2, "is blank for every image"),
        ("--group-pattern '00.'", 0, "puts in no group (10)"),
        ("--group-pattern '.+'", 0, "a group of its own"),
    ],
)
def test_groups_that_cannot_work_are_named(data, flags, status, expected):
    write([row(number, blank="") for number in range(20)])
    assert expected in str(data(f"add pets labels.csv {flags}", status))

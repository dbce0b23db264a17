import json
import shlex
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from search_spaces.errors import UserError
from trainables.data.benchmarks.catalogue import read_dataset
from trainables.data.splits import dataset_fingerprint, input_fingerprint, split_dataset
from trainables.io.fingerprints import FileDigests
from tuner._cli.main import main
from tuner._datasets.storage import load_own

DATASETS = Path("tuner-workspace/datasets")
TAGS = ["cat", "dog", "cat fox", "dog fox", "fox"]
ROWS = [f"{index:03}.png,{TAGS[index % 5]}" for index in range(30)]
SINGLE = [row.split()[0] for row in ROWS]


def write(rows, path="labels.csv", header="image,tags"):
    Path(path).write_text("\n".join([header, *rows]) + "\n")


@pytest.fixture(autouse=True)
def project(monkeypatch, tmp_path):
    (tmp_path / "project/photos").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.delenv("TUNER_WORKSPACE", raising=False)
    for index in range(30):
        Image.new("L", (4, 4), index).save(f"photos/{index:03}.png")
    write(ROWS)


def fingerprint_in_a_sweep(dataset):
    splits, digests = split_dataset(dataset), FileDigests(Path("none"), remember=False)
    inputs = {name: input_fingerprint(split, digests) for name, split in splits.items()}
    return dataset_fingerprint(dataset.classes, splits, inputs)


def test_check_counts_and_writes_nothing(data):
    before = sorted(Path().rglob("*"))
    found = data("check labels.csv")
    assert sorted(Path().rglob("*")) == before
    assert (found["images"], found["positives"], found["negatives"]) == (30, 42, 48)
    assert found["class_counts"] == {"cat": 12, "dog": 12, "fox": 18}
    assert [split["images"] for split in found["splits"].values()] == [18, 6, 6]
    assert sum(s["images"] * s["k_mean"] for s in found["splits"].values()) == pytest.approx(42)
    assert (found["splits"]["train"]["k_max"], found["warnings"]) == (2, [])


def test_the_file_the_name_and_the_sweep_share_a_fingerprint(data):
    expected = data("check labels.csv")["fingerprint"]
    assert data("check labels.csv --seed 1")["fingerprint"] != expected
    assert data("add pets labels.csv")["fingerprint"] == expected
    Path("labels.csv").unlink()
    assert data("check pets")["fingerprint"] == expected
    dataset = load_own(DATASETS, "pets", None)
    assert fingerprint_in_a_sweep(dataset) == expected
    for path, labels in zip(dataset.test.pictures, dataset.test.labels, strict=True):
        assert " ".join(np.array(dataset.classes)[labels]) == TAGS[int(path.stem) % 5]
    Image.new("L", (4, 4), 99).save("photos/000.png")
    assert "have changed" in data("check pets")["warnings"][0]


def test_a_built_in_has_its_sweeps_fingerprint(data):
    expected = fingerprint_in_a_sweep(read_dataset("digits", None))
    assert data("check digits")["fingerprint"] == expected


@pytest.mark.parametrize("images_are_there", [True, False])
def test_saving_the_file_another_way_changes_nothing(data, images_are_there):
    if not images_are_there:
        shutil.rmtree("photos")
    text = "\r\n".join(["image,tags", *ROWS[::-1]]).replace(",", ";")
    Path("other.csv").write_text(text, "utf-16")
    assert data("check other.csv") == data("check labels.csv")


def test_how_the_file_spells_its_images_changes_nothing(data):
    write([f"C:\\Photos\\{row.replace('png', 'PNG')}" for row in ROWS], "other.csv")
    assert data("check other.csv")["fingerprint"] == data("check labels.csv")["fingerprint"]


@pytest.mark.parametrize(
    ("rows", "flags", "assumed", "method"),
    [
        (ROWS, "", "full", "full --preset probe"),
        (ROWS, "--partial", "partial", "cs --preset probe --set k_mean=1.9 --set k_max=3"),
        (SINGLE, "", "partial", "cs --preset probe --set k_mean=1.5 --set k_max=3"),
        (SINGLE, "--full", "full", "full --preset probe"),
        (SINGLE, "--counts k.csv", "partial", "cs_cd --preset probe"),
    ],
)
def test_what_add_assumes_and_suggests(data, rows, flags, assumed, method):
    write(rows)
    write([f"{index:03}.png,2" for index in range(15)], "k.csv", "image,count")
    added = data(f"add pets labels.csv {flags}")
    assert added["assumed"] == assumed
    without_guesses = ["tuner sweep pets em --preset probe"] if "k_mean" in method else []
    assert added["next"] == ["tuner auto pets", *without_guesses, f"tuner sweep pets {method}"]
    assert load_own(DATASETS, "pets", None).test.is_partial == (assumed == "partial")


def test_bad_images_are_listed_together_or_skipped(data):
    Path("photos/003.png").unlink()
    Path("photos/004.png").write_text("<html>")
    error = data("add pets labels.csv", 2)
    assert "003.png: missing\n  004.png: corrupt" in error
    assert "--skip-bad" in error
    assert not Path("tuner-workspace").exists()
    assert data("check labels.csv")["images"] == 30
    added = data("add pets labels.csv --skip-bad")
    assert added["images"] == 28
    assert "(2) are left out" in added["warnings"][0]
    assert added["fingerprint"] == data("check labels.csv --skip-bad")["fingerprint"]


def test_a_long_list_of_bad_images_is_written_to_a_file(data):
    shutil.rmtree("photos")
    assert "pets-bad-images.txt" in data("add pets labels.csv --skip-bad", 2)
    assert Path("tuner-workspace/reports/pets-bad-images.txt").read_text().count("missing") == 30


def test_identical_images_share_a_split(data):
    for index in range(10):
        shutil.copy(f"photos/{index:03}.png", f"photos/{index + 10:03}.png")
    data("add pets labels.csv")
    for split in split_dataset(load_own(DATASETS, "pets", None)).values():
        numbers = {int(path.stem) for path in split.pictures}
        assert {n + 10 for n in numbers if n < 10} == numbers & set(range(10, 20))


def test_other_content_needs_replace(data):
    assert [data("add pets labels.csv")["outcome"] for _ in range(2)] == ["added", "unchanged"]
    kept = (DATASETS / "pets.npz").read_bytes()
    write(["000.png,1"], "k.csv", "image,count")
    for flags in ("--seed 1", "--partial", "--counts k.csv"):
        assert "--replace" in data(f"add pets labels.csv {flags}", 2)
    data("add pets labels.csv --replace --images tuner-workspace", 2)
    assert (DATASETS / "pets.npz").read_bytes() == kept
    assert data("add pets labels.csv --partial --replace")["outcome"] == "replaced"


def test_the_workspace_and_the_images_can_move(data, tmp_path, monkeypatch):
    expected = data("add pets labels.csv")["fingerprint"]
    shutil.copytree("tuner-workspace", tmp_path / "alone")
    assert fingerprint_in_a_sweep(load_own(tmp_path / "alone/datasets", "pets", None)) == expected
    monkeypatch.chdir((tmp_path / "project").rename(tmp_path / "moved"))
    assert fingerprint_in_a_sweep(load_own(DATASETS, "pets", None)) == expected
    Path("photos").rename("pictures")
    with pytest.raises(UserError, match=r"(?s)missing images \(30\).*--data"):
        load_own(DATASETS, "pets", None)
    assert "--data" in data("check pets")["warnings"][0]
    for folder in ("pictures", "."):
        assert fingerprint_in_a_sweep(load_own(DATASETS, "pets", Path(folder))) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("add coco labels.csv", "built-in"),
        ("add '../My Pets' labels.csv", "such as my-pets"),
        ("add pets labels.csv --partial --full", "not allowed with"),
        ("add pets labels.csv --complete test", "split column"),
        ("add pets labels.csv --seed -1", "--seed must be"),
        ("add pets labels.csv --images nowhere", "--images nowhere is not a folder"),
        ("add pets labels.csv --counts nothing", "cannot read --counts"),
        ("check label.csv", "Did you mean 'labels.csv'?"),
        ("check labels.csv --data photos", "--images"),
        ("check digits --seed 0", "--seed is for a label file"),
    ],
)
def test_bad_input_is_named(data, command, expected):
    assert expected in data(command, 2)


def test_too_few_and_too_many_labels_are_refused(data, monkeypatch):
    write(ROWS[2:4], "two.csv")
    assert "leaves val without a labelled image" in data("add pets two.csv", 2)
    monkeypatch.setattr("tuner._datasets.summary.MAX_ENTRIES", 89)
    assert "30 images × 3 classes is past the limit" in data("add pets labels.csv", 2)


def test_control_characters_never_reach_the_terminal(capsys):
    write([*ROWS, "\x1b[2J.png,\x1b[31mred"])
    for command in ("check labels.csv", "add pets labels.csv"):
        main(["data", *command.split()])
        shown = "".join(capsys.readouterr())
        assert "\x1b" not in shown
        assert "\\x1b[2J.png" in shown


@pytest.mark.end_to_end
def test_real_files_have_the_expected_counts(data, real_data):
    folder = real_data / "user-files"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        path = folder / name
        if name.endswith(".tar.gz"):
            with tarfile.open(path) as archive:
                archive.extractall(path := Path("unpacked"), filter="data")
        found = data(f"check {shlex.quote(str(path))}")
        assert found["class_counts"] == expected["per_class"], name
        assert (found["images"], found["positives"]) == (expected["images"], expected["positives"])
        k_max = max(split["k_max"] for split in found["splits"].values())
        assert k_max == expected["max_labels_per_image"]
        assert "missing" in found["warnings"][0]

"""`tuner evaluate` on label files, with models whose scores the tests choose."""

import json

import numpy as np
import pandas as pd
import pytest

import tuner
from tests.random_models import CLASSES, identity_model, member, model_of
from tests.support import browser_page, write_picture
from tuner._cli.main import main

LOGITS = np.array([[2, -2, -2], [2, 2, -2], [-2, 2, 2], [-2, -1, -2]], np.float32)
TRUTH = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TUNER_WORKSPACE", raising=False)
    identity_model(["cat", "sea lion", "dog"]).save(tmp_path / "table.safetensors")
    return tmp_path


def evaluate(labels=TRUTH, classes=("cat", "sea lion", "dog"), features=LOGITS, more=(), **flags):
    np.savez("labels.npz", features=features, labels=labels, classes=list(classes), **dict(more))
    return tuner.evaluate("table.safetensors", "labels.npz", quiet=True, **flags)


def test_the_json_has_each_class_and_the_baseline(folder, capsys):
    evaluate()
    assert main(["evaluate", "table.safetensors", "labels.npz", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["micro_f1"] == pytest.approx(100 * 8 / 11)
    assert found["macro_f1"] == pytest.approx((100 + 80 + 0) / 3)
    assert found["baseline"]["micro_f1"] == pytest.approx(100 * 10 / 14)
    expected = {"precision": 100, "recall": 200 / 3, "f1": 80, "ap": 100, "support": 3}
    assert {key: found["classes"]["sea lion"][key] for key in expected} == pytest.approx(expected)
    assert any("micro-F1 is not clearly above" in each for each in found["warnings"])
    assert (found["partial"], found["trust"], found["seen_in_training"]) == (False, {}, None)
    assert main(["evaluate", "table.safetensors", "labels.npz"]) == 0
    assert "Constant answer" in capsys.readouterr().out
    assert not (folder / "tuner-workspace").exists()


def test_classes_are_matched_by_name_and_not_by_position():
    assert evaluate(TRUTH[:, ::-1], ["Dog", "sea_lion", "cat"]).classes == evaluate().classes


def test_classes_that_one_side_lacks_are_left_out_and_named():
    result = evaluate(classes=["cat", "sea lion", "bird"])
    assert list(result.classes) == ["cat", "sea lion"] and result.precision == 100
    assert "1 positives: bird" in result.warnings[-2]
    assert "1 predictions: dog" in result.warnings[-1]
    full = evaluate(classes=["cat", "sea lion", "bird"], full=True)
    assert (full.precision, full.macro_f1, full.classes["dog"].support) == (80, 90, 0)
    with pytest.raises(tuner.UserError, match="has a class of this model"):
        evaluate(classes="xyz")


def test_a_file_with_splits_is_scored_on_its_test_rows():
    result = evaluate(more={"split": ["train", "val", "test", "test"]})
    assert (result.images, result.data) == (2, "the test rows of labels.npz")
    assert evaluate(more={"split": ["test"] * 4}).classes == evaluate().classes


def test_partial_labels_say_what_can_be_trusted():
    one_each = np.eye(3, dtype=int)[[0, 1, 1, 2]]
    result = evaluate(one_each)
    assert result.partial and result.precision == 60 and result.classes["cat"].unknown == 3
    assert "lower bound" in result.trust["precision"] and "up to 100.0" in result.trust["precision"]
    assert "310 fully labelled images" in result.warnings[0]
    assert not evaluate(one_each, full=True).partial


def test_one_row_is_enough():
    result = evaluate(TRUTH[1:2], features=LOGITS[1:2])
    assert result.micro_f1 == 100 and result.intervals["recall"][0] < 50


@pytest.fixture
def photos(folder):
    model_of(member()).save(folder / "images.safetensors")
    names = [f"{row}<i>&.png" for row in range(12)]
    for seed, name in enumerate(names):
        write_picture(folder / "photos" / name, seed)
    frame = pd.DataFrame(np.tile(TRUTH, (3, 1)), columns=CLASSES)
    frame.insert(0, "image", names)
    frame.to_csv(folder / "photos/labels.csv", index=False)
    return frame


def test_a_data_frame_and_a_loaded_model_give_the_same_as_files(photos):
    from_files = tuner.evaluate("images.safetensors", "photos/labels.csv")
    in_memory = tuner.evaluate(tuner.load("images.safetensors"), photos, images="photos")
    assert in_memory.to_frame().equals(from_files.to_frame())


def test_bad_input_is_refused_and_nothing_is_overwritten(photos, folder):
    evaluate()
    (folder / "mine").mkdir()
    (folder / "mine/evaluation.html").write_text("mine")
    (folder / "photos" / photos.image[0]).write_text("not an image")
    for model, labels, flags, message in (
        ("images", "labels.npz", {}, "this model reads images"),
        ("table", "digits", {}, "this model reads rows of features"),
        ("table", "digits", {"full": True}, "names a dataset"),
        ("table", "labels.np", {}, "Did you mean"),
        ("table", "labels.npz", {"data": "photos"}, "--data is for a dataset"),
        ("table", "labels.npz", {"out": "labels.npz"}, "not a folder"),
        ("table", "labels.npz", {"out": "mine"}, "tuner did not write"),
        ("images", "photos/labels.csv", {}, "--skip-bad"),
    ):
        with pytest.raises(tuner.UserError, match=message):
            tuner.evaluate(f"{model}.safetensors", labels, **flags)
    assert tuner.evaluate("images.safetensors", "photos/labels.csv", skip_bad=True).images == 11


@pytest.mark.end_to_end
def test_the_page_needs_no_other_file_and_fits_a_phone(photos, folder):
    evaluate(out="out")
    result = tuner.evaluate("images.safetensors", "photos/labels.csv", out="out")
    with browser_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.set_viewport_size({"width": 360, "height": 700})
        page.emulate_media(color_scheme="dark")
        page.goto((folder / result.page).as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 23, 26)"
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert widths and set(widths) == {40}
        assert page.locator("svg").count() == 3 and not page.locator("i").count()
        assert set(page.locator("tbody th").all_inner_texts()) == set(CLASSES)


def test_only_the_test_rows_need_their_images(folder, photos):
    photos["split"] = ["train"] * 2 + ["test"] * 10
    photos.loc[0, "image"] = "gone.png"
    result = tuner.evaluate("images.safetensors", photos, images="photos", quiet=True)
    assert result.images == 10 and result.classes["cat"].support == 4

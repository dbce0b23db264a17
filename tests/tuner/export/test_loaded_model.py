"""`tuner.load` gives an image the same scores in every form."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import tuner
from tests.random_models import CLASSES, identity_model, member, model_of
from tests.support import write_picture

PIXELS = np.zeros((8, 8, 3), np.uint8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its file is deleted, so it cannot be read again."""
    path = tmp_path_factory.mktemp("loaded") / "m.safetensors"
    model_of(member(), member(resolution=16)).save(path)
    loaded = tuner.load(path)
    path.unlink()
    return loaded


def scores_of(frame):
    return frame.filter(like="score_").to_numpy()


def test_every_form_of_an_image_scores_as_its_file_does(model, tmp_path):
    paths = [tmp_path / "a.png", tmp_path / "b.png"]
    for seed, path in enumerate(paths):
        write_picture(path, seed)
    expected = scores_of(model.predict(tmp_path))
    assert np.abs(expected[0] - expected[1]).max() > 1e-5
    images = list(map(Image.open, paths))
    arrays = np.stack(images)
    for inputs in (
        images,
        iter(images),
        arrays,
        arrays / 255,
        arrays.astype(np.float32),
        arrays.astype(np.int64),
        arrays.astype(np.uint16) * 257,
        torch.tensor(arrays / 255, requires_grad=True).permute(0, 3, 1, 2),
        torch.tensor(arrays, dtype=torch.bfloat16),
        [path.read_bytes() for path in paths],
        [str(paths[0]), images[1].convert("RGBA")],
        pd.Series(paths),
        pd.DataFrame({"note": ["x", "y"], "image": paths}),
    ):
        assert scores_of(model.predict(inputs)) == pytest.approx(expected, abs=1e-7)
    upload = io.BytesIO(paths[0].read_bytes())
    for one in (paths[0], images[0], arrays[0], paths[0].read_bytes(), upload):
        assert scores_of(model(one)) == pytest.approx(expected[:1], abs=1e-6)
    assert model.predict([paths[0], arrays[1]]).image.tolist() == [str(paths[0]), "1"]
    assert model.classes == CLASSES and model.thresholds["sea lion"] == 0.45


def test_a_photo_is_turned_upright_in_memory_too(model, tmp_path):
    write_picture(tmp_path / "a.png", 0)
    upright, file, exif = Image.open(tmp_path / "a.png"), io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(file, "PNG", exif=exif)
    first, *others = scores_of(model.predict([upright, Image.open(file), file.getvalue()]))
    assert np.array(others) == pytest.approx(np.array([first, first]), abs=1e-7)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "nothing to label"),
        (None, "inputs must be a path"),
        ([PIXELS, 3], "input 1 must be a path"),
        ([PIXELS, b"text"], "input 1 is not a readable image"),
        (np.zeros((5, 8, 8)), r"has shape \[5, 8, 8\]"),
        (np.zeros((0, 8, 3)), r"has shape \[0, 8, 3\]"),
        (PIXELS - 2.0, "Do not normalise"),
        (PIXELS * np.nan, "values from nan"),
    ],
)
def test_what_is_no_image_is_refused(model, inputs, message):
    with pytest.raises(tuner.UserError, match=message):
        model.predict(inputs)


def test_an_image_that_was_closed_unread_is_refused(model, tmp_path):
    write_picture(tmp_path / "a.png", 0)
    with Image.open(tmp_path / "a.png") as unread, Image.open(tmp_path / "a.png") as loaded:
        loaded.load()
    assert len(model.predict(loaded)) == 1
    with pytest.raises(tuner.UserError, match="input 1 was closed"):
        model.predict([loaded, unread])


def test_skip_bad_keeps_the_positions_of_the_others(model):
    assert model.predict([b"text", PIXELS], skip_bad=True).image.tolist() == ["1"]


def test_a_model_of_a_table_takes_rows_in_any_container(tmp_path):
    identity_model().save(tmp_path / "m")
    model, rows = tuner.load(tmp_path / "m"), np.array([[2.0, -1, -1], [-1, 1, 3]])
    np.save(tmp_path / "rows.npy", rows)
    for inputs in (rows, rows.tolist(), pd.DataFrame(rows), tmp_path / "rows.npy"):
        assert model.predict(inputs).labels.tolist() == [["cat"], CLASSES[:0:-1]]
    assert model.predict([2, -1, -1]).labels.tolist() == [["cat"]]
    for wrong in (Image.fromarray(PIXELS), [[1, 2, 3], [1]], np.zeros((0, 3))):
        with pytest.raises(tuner.UserError):
            model.predict(wrong)

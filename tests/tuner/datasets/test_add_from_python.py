"""`tuner.add_dataset` reads a DataFrame as `tuner data add` reads the same labels from a file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tuner

NAMES = [f"photos/{number:02}.png" for number in range(15)]
TAGS = [["cat"], ["dog"], ["cat", "fox, red"], ["dog", "fox, red"], []] * 3
CLASSES = ["cat", "dog", "fox, red"]
FLAGS = pd.DataFrame([[name in tags for name in CLASSES] for tags in TAGS], NAMES, CLASSES)
LISTS = pd.DataFrame({"image": NAMES, "tags": TAGS})
LONG = LISTS.explode("tags").rename(columns={"tags": "label"})


@pytest.fixture(autouse=True)
def photos(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TUNER_WORKSPACE", raising=False)
    Path("photos").mkdir()
    for number, name in enumerate(NAMES):
        Image.new("L", (4, 4), number).save(name)


FRAMES = {
    "lists": lambda: LISTS,
    "tuples": lambda: LISTS.assign(tags=LISTS.tags.map(tuple)),
    "sets": lambda: LISTS.assign(tags=LISTS.tags.map(set)),
    "arrays": lambda: LISTS.assign(tags=LISTS.tags.map(np.array)),
    "NaN for no tag": lambda: LISTS.assign(tags=[tags or np.nan for tags in TAGS]),
    "one tag without a list": lambda: LISTS.assign(tags=[t[0] if len(t) == 1 else t for t in TAGS]),
    "text": lambda: LISTS.assign(tags=LISTS.tags.map("|".join).astype("category")),
    "absolute paths": lambda: LISTS.assign(image=[Path(name).resolve() for name in NAMES]),
    "shuffled": lambda: LISTS.sample(frac=1, random_state=0),
    "no headings": lambda: pd.DataFrame(zip(NAMES, TAGS, strict=True)),
    "a named index": lambda: LISTS.set_index("image"),
    "an index that is also a column": lambda: LISTS.set_index("image", drop=False),
    "a Series": lambda: pd.Series(TAGS, map(Path, NAMES)),
    "booleans": lambda: FLAGS,
    "integers": lambda: FLAGS.astype("int8").reset_index(),
    "floats": lambda: FLAGS.astype("float32"),
    "nullable booleans": lambda: FLAGS.astype("boolean"),
    "two levels of headings": lambda: pd.concat({"labels": FLAGS}, axis=1),
    "a row for each label": lambda: LONG,
}


@pytest.mark.parametrize("form", FRAMES)
def test_each_form_of_frame_gives_the_dataset_of_the_file(form):
    FLAGS.astype(int).to_csv("labels.csv", index_label="image")
    from_file = tuner.add_dataset("pets", "labels.csv")
    from_frame = tuner.add_dataset("pets", FRAMES[form]())
    assert from_frame.class_counts == {"cat": 6, "dog": 6, "fox, red": 6}
    assert (from_frame.outcome, from_frame.fingerprint) == ("unchanged", from_file.fingerprint)


@pytest.mark.parametrize("dtype", ["float64", "Int64", "boolean", "object"])
def test_a_missing_value_in_a_class_column_is_unknown(dtype):
    frame = FLAGS.astype(dtype)
    frame.iloc[1, 0] = None
    added = tuner.add_dataset("pets", frame)
    assert (added.positives, added.negatives, added.unknown) == (18, 26, 1)
    assert tuner.add_dataset("pets", frame, blank="negative", replace=True).unknown == 0


def test_class_numbers_keep_their_names_beside_a_missing_value():
    frame = pd.DataFrame({"image": NAMES, "label": [3, 7, 12, 3, None] * 3})
    assert tuner.add_dataset("pets", frame).classes == ("3", "7", "12")


def test_the_flags_are_keywords():
    frame = pd.DataFrame(
        {
            "shot": [Path(name).stem for name in NAMES],
            "seen": TAGS,
            "split": ["train"] * 10 + ["test"] * 5,
            "owner": np.arange(15) // 5 * 10 + np.arange(15) % 3,
        }
    )
    keywords = {"images": "photos", "id_column": "shot", "label_columns": ["seen"]}
    added = tuner.add_dataset("pets", frame, **keywords, complete="test", group_column="owner")
    assert added.groups == 9
    assert [split.partial for split in added.splits.values()] == [True, True, False]
    with pytest.raises(tuner.UserError, match="--replace"):
        tuner.add_dataset("pets", frame, **keywords, full=True)
    assert tuner.add_dataset("pets", frame, **keywords, full=True, replace=True).unknown == 0


@pytest.mark.parametrize(
    ("frame", "keywords", "message"),
    [
        (LISTS[:0], {}, "the DataFrame is empty"),
        (LISTS.assign(image=[*NAMES[:-1], None]), {}, "the DataFrame, position 14: no image"),
        (FLAGS.assign(dog=[0, 1] * 7 + [0.5]), {}, "position 14: column 'dog' holds '0.5'"),
        (LISTS, {"id_column": "imag"}, "no column 'imag'. Did you mean 'image'"),
        (LISTS, {"partial": True, "full": True}, "Keep one"),
        (LISTS, {"blank": "absent"}, "--blank"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(frame, keywords, message):
    with pytest.raises(tuner.UserError, match=message):
        tuner.add_dataset("pets", frame, **keywords)
    assert not Path("tuner-workspace").exists()

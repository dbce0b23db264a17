import json

import pytest

from search_spaces.errors import UserError
from tuner._annotate.opening import read_classes
from tuner._datasets.projects.classes import Classes

NAMES, PARENTS = ("cat", "no", "café car"), ("animal", "animal", "vehicle")
TABLE = "cat,animal\nno,animal\ncafé car,vehicle\n"
COCO = [{"id": 1, "name": n, "supercategory": p} for n, p in zip(NAMES, PARENTS, strict=True)]


def read(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return read_classes(folder / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", TABLE),
        ("c.csv", TABLE.replace("\n", ",a note\n")),
        ("c.csv", "My classes\r\n\r\nClass;Super-class;\r\n" + TABLE.replace(",", ";")),
        ("c.csv", "animal, cat\nAnimal, no\nvehicle, café car\n"),
        ("c.csv", "category,subcategory\nanimal,cat\nanimal,no\nvehicle,café car\n"),
        ("c.tsv", "id\tname\tgroup\n1\tcat\tanimal\n2\tno\tanimal\n3\tcafé car\tvehicle\n"),
        ("c.txt", "animal: cat, no\nvehicle: café car\n"),
        ("c.txt", "animal\n  cat\n  no\nvehicle\n  café car\n"),
        ("c.txt", "animal:\n  - cat\n  - no\nvehicle:\n  - café car\n"),
        ("c.txt", "1 animal\n  1 cat\n  2 no\n2 vehicle\n  3 café car\n"),
        ("c.txt", "animal\n  1 cat\n  2 no\nvehicle\n  1 café car\n"),
        ("c.yaml", "animal: [cat]\nanimal: [no]\nvehicle: café car\n"),
        ("c.yaml", "cat: animal\nno: animal\ncafé car: vehicle\n"),
        ("c.yaml", "classes:\n- animal: [cat, no]\n- vehicle: [café car]\n"),
        ("c.json", '// mine\n{"animal": ["cat", "no",],\n\t"vehicle": ["café car"]}'),
        ("c.json", json.dumps({"images": [], "annotations": [], "categories": COCO})),
        ("c.json", json.dumps(COCO)),
    ],
)
def test_super_classes_in_any_usual_form(tmp_path, name, text):
    assert read(tmp_path, name, text) == Classes(NAMES, PARENTS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "cat\n\n no \ncafé car\nCat\n"),
        ("c.txt", "cat, no, café car"),
        ("c.txt", "# mine\n1. cat\n2. no\n3. café car\n"),
        ("c.txt", "0 cat\n1 no\n3 café car\n"),
        ("c.csv", 'class\n"cat"\n"no"\n"café car"\n'),
        ("c.csv", "0,cat\n1,no\n2,café car\n"),
        ("c.csv", "label,name\n0,cat\n1,no\n2,café car\n"),
        ("c.yaml", "path: data\ntrain: [a, b]\nnames:\n  0: cat\n  1: no\n  2: café car\n"),
        ("c.json", '{"cat": 0, "no": 1, "café car": 2}'),
        ("c.json", '["cat", "no", "café car"]'),
    ],
)
def test_plain_lists_in_any_usual_form(tmp_path, name, text):
    assert read(tmp_path, name, text) == Classes(NAMES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_of_spreadsheets(tmp_path, encoding):
    assert read(tmp_path, "c.csv", TABLE, encoding) == Classes(NAMES, PARENTS)


@pytest.mark.parametrize(
    "names",
    [
        ("10 cent", "20 cent", "1 euro"),
        ("1 euro", "2 euro"),
        ("1 star", "2 stars", "3 stars"),
        ("1 euro", "50 cent"),
        ("2 wheels", "4 doors"),
    ],
)
def test_a_number_that_is_part_of_a_name_stays(tmp_path, names):
    assert read(tmp_path, "c.txt", "\n".join(names)).names == names
    assert read(tmp_path, "c.txt", "".join(f"- {name}\n" for name in names)).names == names
    outline = "first\n" + "".join(f"  {name}\n" for name in names) + "second\n  coin\n"
    assert read(tmp_path, "c.txt", outline).names == (*names, "coin")


def test_names_that_look_like_syntax_stay_names(tmp_path):
    assert read(tmp_path, "c.txt", "cat\nsalt, coarse\n#1 fan\n").names[1:] == (
        "salt, coarse",
        "#1 fan",
    )
    assert read(tmp_path, "c.yaml", "tags: [price]\nfood: [egg]").names == ("price", "egg")
    assert read(tmp_path, "c.csv", "label,paper\nbill,paper\negg,food").names[0] == "label"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.txt", "cat\n", "fewer than two classes"),
        ("c.csv", "bat,animal\ncat,animal\ndog,animal\nbat,sport\n", "line 4: 'bat' is under both"),
        ("c.csv", "cat,animal\nperson\ndog,animal\n", "line 2: expected `class,super-class`"),
        ("c.yaml", "animal: [cat]\nvehicle: ]bus\n", "line 2: not valid YAML"),
        ("c.yaml", "cat: animal\nbus: vehicle\n", "either could be the class"),
        ("c.json", '[{"id": 7, "supercategory": "animal"}]', "id 7 has no `name`"),
        ("c.xlsx", "PK\x03\x04", "Save the classes as CSV"),
    ],
)
def test_an_error_names_the_file_and_the_cause(tmp_path, name, text, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(tmp_path, name, text)


def test_coco(real_data):
    classes = read_classes(real_data / "coco/annotations/instances_val2014.json")
    assert (len(classes.names), len(set(classes.super_classes))) == (80, 12)


@pytest.mark.parametrize(
    ("mode", "group_orders", "class_orders"),
    [("lpa-1", 1, 1), ("lpa-2", 2, 1), ("lpa-3", 2, 2), ("ipa", 1, 1), ("count", 1, 1)],
)
def test_what_each_mode_shuffles(mode, group_orders, class_orders):
    offers = [Classes(NAMES, PARENTS).offered(mode, str(seed)) for seed in range(30)]
    animals = [group for offer in offers for group in offer if group.name == "animal"]
    assert len({tuple(group.name for group in offer) for offer in offers}) == group_orders
    assert len({tuple(group.classes) for group in animals}) == class_orders

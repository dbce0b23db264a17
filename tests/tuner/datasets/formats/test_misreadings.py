"""Tables that look like other tables: CelebA, AutoML, CheXpert, predictions and non-labels."""

from types import SimpleNamespace

import numpy as np
import pytest

from search_spaces.errors import UserError
from tuner._datasets.formats.reading import read_label_file
from tuner._export.prediction import Predictions
from tuner._export.spreadsheets import as_csv, write_workbook

CELEBA = "3\n5_o_Clock Bald \na.jpg  1 -1\nb.jpg -1  1\nc.jpg  1  1\n"
AUTOML = "TRAIN,gs://b/a.jpg,cat,dog\nVALIDATION,gs://b/b.jpg,dog\nTEST,gs://b/c.jpg,cat\n"


@pytest.mark.parametrize(
    "text",
    [
        CELEBA,
        CELEBA.replace(" \n", "\n"),
        CELEBA.replace("\n", " \r\n"),
        CELEBA.removeprefix("3\n"),
        CELEBA.replace("  ", " ").replace(" ", "\t"),
        CELEBA.replace("  ", " ").replace(" ", ","),
    ],
)
def test_celeba(read, labels_as_text, text):
    file = read(text, "list_attr.txt")
    assert labels_as_text(file) == {
        "a.jpg": "5_o_Clock,-Bald",
        "b.jpg": "-5_o_Clock,Bald",
        "c.jpg": "5_o_Clock,Bald",
    }
    assert not file.warnings


def test_celeba_with_one_attribute_or_too_few_rows(read):
    assert read("2\nBald\na.jpg 1\nb.jpg -1\n").classes == ("Bald",)
    assert "counts 30 images, but 3" in read(CELEBA.replace("3", "30")).warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        AUTOML,
        AUTOML.replace("gs://b/", ""),
        AUTOML.replace(".jpg", ""),
        AUTOML.replace(",", ";").replace("TRAIN", "training"),
        AUTOML.replace("TRAIN", "UNASSIGNED"),
        AUTOML.replace("TRAIN", ""),
        AUTOML.replace("TRAIN,", ""),
        AUTOML.replace("cat,dog", '"cat,dog"'),
        AUTOML.replace("cat,dog", "cat\nTRAIN,gs://b/a.jpg,dog"),
        AUTOML.replace("jpg,dog", "jpg,dog,").replace("cat\n", "cat,\n"),
        "Pets\n" + AUTOML,
        "ml_use,gcs_file_path,labels\n" + AUTOML,
    ],
)
def test_automl(read, labels_as_text, text):
    file = read(text)
    assert list(labels_as_text(file).values()) == ["cat,dog", "dog", "cat"]
    assert file.splits.tolist() == ["train", "val", "test"]


def test_automl_boxes(read):
    file = read(
        "UNASSIGNED,gs://b/a.jpg,Baked goods,0,0.5,,,0.5,1,,\n"
        "UNASSIGNED,gs://b/a.jpg,cat,0,0,1,0,1,0.5,0,0.5\n"
        "UNASSIGNED,gs://b/b.jpg,,,,,,,,,\n"
    )
    assert (file.classes, file.splits) == (("Baked goods", "cat"), None)
    assert file.box_areas.toarray().tolist() == [[0.25, 0.5], [0, 0]]


def test_automl_tells_no_class_from_no_label(read, labels_as_text):
    file = read(AUTOML + "TEST,gs://b/d.jpg,None_of_the_above\nTEST,gs://b/e.jpg\n")
    assert list(labels_as_text(file).values()) == ["cat,dog", "dog", "cat", ""]
    assert "'gs://b/e.jpg'" in file.warnings[0]
    with pytest.raises(UserError, match=r"line 3: .*'TSET', not train, val or test"):
        read(AUTOML.replace("TEST", "TSET"))


def test_a_split_before_class_columns_is_not_the_image(read, labels_as_text):
    file = read("train,gs://b/a,1,0\ntest,gs://b/b,0,1\n")
    assert labels_as_text(file) == {"gs://b/a": "0", "gs://b/b": "1"}


CHEXPERT = "Path,Sex,Age,Edema,Fracture\na.jpg,Male,60,1.0,\nb.jpg,Female,41,-1.0,0.0\n"


def test_chexperts_blanks_can_be_negative(read, labels_as_text):
    with pytest.raises(UserError, match=r"--minus-one unknown.*--blank negative"):
        read(CHEXPERT)
    by_default = read(CHEXPERT, minus_one="unknown")
    assert labels_as_text(by_default)["a.jpg"] == "Edema,?Fracture"
    assert "Blank cells (1)" in by_default.warnings[-1]
    file = read(CHEXPERT, minus_one="unknown", blank="negative")
    assert labels_as_text(file) == {"a.jpg": "Edema,-Fracture", "b.jpg": "?Edema,-Fracture"}
    assert "--blank" not in " ".join(file.warnings)


@pytest.mark.parametrize(("blank", "expected"), [("negative", "cat,-dog"), ("unknown", "cat,?dog")])
@pytest.mark.parametrize(
    "text", ["image,cat,dog\na,x,\nb,,x\n", "image,label,present\na,cat,1\na,dog,\n"]
)
def test_the_blank_flag_holds_in_any_table(read, labels_as_text, text, blank, expected):
    assert labels_as_text(read(text, blank=blank))["a"] == expected


def rows(header, values):
    return header + "".join(f"\n{number}.jpg,{value}" for number, value in enumerate(values))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (rows("image,mask", ["0_mask.png", "1_mask.png"]), "file names"),
        (rows("image,source", ["https://example.org/1", "https://example.org/2"]), "file names"),
        ("class,a.jpg,b.jpg\ncat,1,0\ndog,0,1", "file names"),
        (rows("", ["train,cat,dog", "test,dog", "train,cat"]), "the names of splits"),
        (rows("image,label", ["train", "test", "train"]), "the names of splits"),
        (rows("image,cat,train,test", ["1,1,0", "0,0,1"]), "the names of splits"),
        (rows("", ["train", "train"]), "the names of splits"),
        (rows("image,age", [31, 45, 31]), "numbers"),
        (rows("image,patient", ["p7", "p8", "p7"]), "groups of images"),
        (rows("image_id,partition", [0, 1, 2, 2, 2]), "numbers"),
        (rows("image,target", [0.25, 0.5, 0.25]), "numbers"),
        (rows("image,labels", ['"[0.1, 0.9]"', '"[0.8, 0.3]"']), "numbers"),
        (rows("image,labels", ["1 -1 -1", "-1 1 1"]), "numbers"),
        (rows("", ["10,20,30,40,3", "11,22,33,44,5"]), "numbers"),
        (rows("", ["cat,10,20,30,40", "dog,11,22,33,44,cat,5,6,7,8"]), "numbers"),
        (rows("image,md5", [f"f{number}e" for number in range(30)]), "a different value"),
        (rows("image,tags", ["\"{'cat': 1, 'dog': 0}\"", "\"{'cat': 0, 'dog': 1}\""]), "an object"),
        (rows("image,tags", ['pets: {"cat": 1}', 'pets: {"dog": 1}']), "pieces of JSON"),
        (rows("file_name,text", ["a cat on a mat", "the dog in the park"]), "captions"),
    ],
)
def test_classes_that_are_no_classes_stop_the_reading(read, text, kind):
    with pytest.raises(UserError, match=f"labels.csv.*{kind}"):
        read(text)


def test_python_dicts_give_their_names(read):
    cells = ["\"[{'id': 16, 'name': 'War'}, {'id': 3, 'name': 'Drama'}]\"", "[]"]
    assert read(rows("image,genres", cells)).classes == ("Drama", "War")


def test_the_stop_says_what_was_understood_and_a_flag_overrides_it(read, write):
    text = rows("image,age", [31, 45, 31])
    with pytest.raises(UserError) as stop:
        read(text)
    for part in ("'0.jpg'", "the values of 'age'", "'31', '45'", "--label-columns"):
        assert part in str(stop.value)
    assert read(text, label_columns=("age",)).classes == ("31", "45")
    assert read(text, classes=write("ages.txt", "31\n45\n")).classes == ("31", "45")


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        (rows("", [3, 17, 3]), ("3", "17")),
        (rows("", ["3,17,5,8", "3", "5,8"]), ("3", "5", "8", "17")),
        (rows("image,species_id", [3, 17]), ("3", "17")),
        (rows("image,label", range(30)), tuple(map(str, range(30)))),
        (rows("image,label", [-1, 0, 1]), ("0", "1", "-1")),
        (rows("image,labels", ["250.01;401.9", "401.9"]), ("250.01", "401.9")),
        (rows("image,0,1", ["1,0", "0,1"]), ("0", "1")),
        (rows("image,label", ["train", "bus"]), ("bus", "train")),
        (rows("image,label", ["valid", "invalid"]), ("invalid", "valid")),
        (rows("image,tags", ["cat;dog;a.jpg", "cat"]), ("a.jpg", "cat", "dog")),
        (rows("image,label", ['"12"" pizza"', "pie [hot]"]), ('12" pizza', "pie [hot]")),
        ("train,a.jpg\nbus,b.jpg\ncar,c.jpg", ("bus", "car", "train")),
    ],
)
def test_unusual_classes_are_still_read(read, text, classes):
    assert read(text).classes == classes


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "classes",
    [
        ("a;b", "a", "b"),
        ("é;", 'say "x"', "c|d"),
        ("-ve", "Smith, J", "sea lion"),
        ("0", "1", "[2]"),
    ],
)
def test_predictions_read_back(tmp_path, classes, suffix):
    scores = np.array([[0.9, 0.1, 0.1], [0.1, 0.9, 0.8], [0.1, 0.1, 0.1], [0.9, 0.8, 0.1]])
    model = SimpleNamespace(classes=classes, thresholds=[0.5] * 3)
    predictions = Predictions(model, ["-a.jpg", "b.jpg", "c.jpg", "d.jpg"], scores)
    path = tmp_path / f"predictions.{suffix}"
    if suffix == "csv":
        path.write_text(as_csv(predictions))
    else:
        write_workbook(predictions, path)
    file = read_label_file(path)
    assert file.ids == tuple(predictions.ids)
    columns = [file.classes.index(name) for name in classes]
    assert (file.marks.toarray()[:, columns] == (scores > 0.5)).all()


def test_predictions_that_are_older_or_edited_read_back(read):
    header = "image,labels,score_a;b,score_c\n"
    assert read(header + "1.jpg,c;a;b,0.8,0.9\n2.jpg,a;b,0.7,0.2\n").classes == ("a;b", "c")
    edited = read(header + '1.jpg,"[""a;b"", ""new""]",0.8,0.2\n2.jpg,c,0.2,0.7\n')
    assert edited.classes == ("a;b", "c", "new")


def test_a_short_first_row_of_automl_is_no_title(read, labels_as_text):
    file = read("TRAIN,a.jpg,cat\nTRAIN,b.jpg,cat,dog,owl\nTEST,c.jpg,dog,owl,cat\n")
    assert labels_as_text(file)["a.jpg"] == "cat"
    assert not file.warnings


def test_no_break_spaces_separate_columns_as_spaces_do(read, labels_as_text):
    copied = read(CELEBA.replace(" ", "\xa0"), "copied.txt")
    assert labels_as_text(copied) == labels_as_text(read(CELEBA, "list_attr.txt"))

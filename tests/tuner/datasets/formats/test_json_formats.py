"""SageMaker, Vertex AI, MMPretrain and other JSON with an object for each image."""

import gzip
import json

import pytest

from search_spaces.errors import UserError

PETS = {"a.jpg": "cat,dog", "b.jpg": "dog", "c.jpg": "cat"}
NUMBERS = {"a.jpg": [0, 1], "b.jpg": [1], "c.jpg": [0]}
NAMES = {image: tags.split(",") for image, tags in PETS.items()}
CLASS_MAP = {"0": "cat", "1": "dog"}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def job(name, answer, kind, **metadata):
    metadata = {key.replace("_", "-"): value for key, value in metadata.items()}
    return {name: answer, f"{name}-metadata": {"type": f"groundtruth/{kind}", **metadata}}


def multi_label(numbers):
    return job("pets", numbers, "image-classification-multilabel", class_map=CLASS_MAP)


def boxes(numbers, name="boxes", **metadata):
    drawn = [{"class_id": number, "width": 2, "height": number + 1} for number in numbers]
    return job(name, {"annotations": drawn}, "object-detection", class_map=CLASS_MAP, **metadata)


def a_job_for_each_label(numbers):
    record = {"cl-metadata": {"is_labeled": True}}
    for place, number in enumerate(numbers):
        record |= job(f"label{place}", 1, "image-classification", class_name=CLASS_MAP[str(number)])
    return record


def adjusted(numbers):
    return boxes([0, 1]) | boxes(numbers, "better", adjustment_status="adjusted")


def verified(numbers):
    return boxes(numbers) | job("check", "0", "label-verification", class_name="good")


def manifest(jobs_of):
    return [{"source-ref": image, **jobs_of(numbers)} for image, numbers in NUMBERS.items()]


@pytest.mark.parametrize("jobs_of", [multi_label, boxes, a_job_for_each_label, adjusted, verified])
def test_each_kind_of_ground_truth_job(read, labels_as_text, jobs_of):
    assert labels_as_text(read(lines(manifest(jobs_of)), "output.manifest")) == PETS


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.json", lines),
        ("a.json", json.dumps),
        ("a.txt", lines),
        ("output", lambda records: lines(records).encode("utf-16")),
        ("a.txt.gz", lambda records: gzip.compress(lines(records).encode())),
        ("a.jsonl", lambda records: lines(records).replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("a.ndjson", lambda records: "\n".join(json.dumps(each, indent=2) for each in records)),
    ],
)
def test_json_lines_are_known_by_their_content(read, labels_as_text, name, save):
    assert labels_as_text(read(save(manifest(multi_label)), name)) == PETS


def test_images_that_ground_truth_did_not_label_are_not_negatives(read, labels_as_text):
    failed = {"source-ref": "d.jpg", "pets-metadata": {"failure-reason": "Expired"}}
    empty = {"source-ref": "f.jpg", **multi_label([])}
    file = read(
        lines([*manifest(multi_label), failed, {"source-ref": "e.jpg"}, empty]), "a.manifest"
    )
    assert labels_as_text(file) == {**PETS, "f.jpg": ""}
    assert "'d.jpg', 'e.jpg'" in file.warnings[0]


def test_several_jobs_are_joined_or_chosen(read, labels_as_text):
    def jobs_of(numbers):
        answer = "Yes" if len(numbers) > 1 else "No"
        return boxes(numbers) | job("crowded", 0, "image-classification", class_name=answer)

    file = read(lines(manifest(jobs_of)), "a.manifest")
    assert list(labels_as_text(file).values()) == [
        "cat,crowded,dog",
        "-crowded,dog",
        "cat,-crowded",
    ]
    assert "Joined the labels of 'boxes', 'crowded'" in file.warnings[0]
    chosen = read(lines(manifest(jobs_of)), "a.manifest", label_columns=("boxes",))
    assert labels_as_text(chosen) == PETS
    assert chosen.box_areas.toarray().tolist() == [[2, 4], [0, 4], [2, 0]]
    with pytest.raises(UserError, match="Did you mean 'boxes'"):
        read(lines(manifest(jobs_of)), "a.manifest", label_columns=("boxs",))


def vertex(image, split, **annotations):
    labels = {"aiplatform.googleapis.com/ml_use": split}
    return {"imageGcsUri": f"gs://b/{image}", "dataItemResourceLabels": labels, **annotations}


def test_vertex_classes_and_splits(read, labels_as_text):
    cat, dog, nothing = ({"displayName": name} for name in ("cat", "dog", "None_of_the_above"))
    records = [
        vertex("a", "training", classificationAnnotations=[cat, dog]),
        vertex("b", "validation", classificationAnnotation=dog),
        vertex("c", "test", classificationAnnotations=[nothing]),
        vertex("d", "test"),
    ]
    file = read(lines(records), "a.jsonl")
    assert labels_as_text(file) == {"gs://b/a": "cat,dog", "gs://b/b": "dog", "gs://b/c": ""}
    assert file.splits.tolist() == ["train", "val", "test"]
    assert "'gs://b/d'" in file.warnings[0]


def test_vertex_boxes(read):
    box = {"displayName": "cat", "xMax": "0.5", "yMin": 0.5, "yMax": 1}
    records = [vertex("a", "", boundingBoxAnnotations=[box]), vertex("b", "")]
    assert read(lines(records), "a.jsonl").box_areas.toarray().tolist() == [[0.25], [0]]


def mmpretrain(labels, classes=("dog", "cat", "owl"), key="gt_label"):
    entries = [{"img_path": image, key: label} for image, label in zip(PETS, labels, strict=True)]
    return json.dumps({"metainfo": {"classes": classes}, "data_list": entries})


@pytest.mark.parametrize(
    "text",
    [
        mmpretrain([[1, 0], [0], [1]]),
        mmpretrain([["1", "0"], 0, 1]),
        mmpretrain([["cat", "dog"], "dog", ["cat"]]),
        mmpretrain([[1, 1, 0], [1, 0, 0], [0, 1, 0]]),
        mmpretrain(
            [[{"bbox_label": n} for n in row] for row in ([1, 0], [0], [1])], key="instances"
        ),
    ],
    ids=["numbers", "single", "names", "vectors", "boxes"],
)
def test_mmpretrain(read, labels_as_text, text):
    file = read(text, "train.json")
    assert (labels_as_text(file), file.classes) == (PETS, ("dog", "cat", "owl"))


def test_mmpretrain_without_names_or_with_an_unlabelled_image(read, labels_as_text):
    file = read(mmpretrain([[0, 10], None, []], classes=None), "train.json")
    assert labels_as_text(file) == {"a.jpg": "0,10", "c.jpg": ""}
    assert "'b.jpg'" in file.warnings[0]


@pytest.mark.parametrize(
    "fields_of",
    [
        lambda tags: {"labels": tags, "text": "a photo of some pets"},
        lambda tags: {"text": ", ".join(tags)},
        lambda tags: {"cat": "cat" in tags, "dog": int("dog" in tags)},
        lambda tags: {"labels": dict.fromkeys(tags, True)},
        lambda tags: {"objects": {"bbox": [[0, 0, 1, 1]] * len(tags), "categories": tags}},
        lambda tags: {"objects": [{"bbox": [0, 0, 1, 1], "category": tag} for tag in tags]},
    ],
)
def test_hugging_face_metadata(read, labels_as_text, fields_of):
    records = [{"file_name": image, **fields_of(tags)} for image, tags in NAMES.items()]
    assert labels_as_text(read(lines(records), "metadata.jsonl")) == PETS


def test_a_json_list_is_a_table_too(read, labels_as_text):
    records = [{"file": image, "labels": tags, "by": {"id": 7}} for image, tags in NUMBERS.items()]
    assert list(labels_as_text(read(json.dumps(records), "a.json")).values()) == ["0,1", "1", "0"]
    assert read(json.dumps(records), "a.json", group_column="id").groups == ("7", "7", "7")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines(manifest(multi_label))[:-9], "line 3: not valid JSON"),
        (lines(manifest(multi_label)) + "\n3", "line 5 is not an object"),
        (lines(manifest(lambda numbers: multi_label([2]))), "line 1: .* not name the class 2"),
        (lines(manifest(lambda _: job("m", "", "semantic-segmentation"))), "'m' do not say which"),
        (lines(manifest(lambda _: {})), "only names images"),
        (lines([vertex("a", "soon", classificationAnnotation={"displayName": "cat"})]), "'soon'"),
        (lines([vertex("a", "test", classificationAnnotation={"id": 1})]), "line 1: .*displayname"),
        (mmpretrain([[0], [3], [1]]), "entry 2: .* class 3, but `classes` ends at 2"),
        (mmpretrain([[0], [-1], [1]]), "entry 2: .* not a class number"),
        (mmpretrain([{"sex": 0}] * 3), "the tasks 'sex'"),
    ],
    ids=range(10),
)
def test_bad_json_names_the_cause(read, text, message):
    with pytest.raises(UserError, match=f"a.jsonl.*{message}"):
        read(text, "a.jsonl")


def test_a_class_map_takes_whole_floats_and_no_null_name(read, labels_as_text):
    def record(name):
        metadata = {"class-map": {"0": name}}
        return {"source-ref": "a.jpg", "pets": [0.0], "pets-metadata": metadata}

    assert labels_as_text(read(lines([record("cat")]), "a.manifest")) == {"a.jpg": "cat"}
    with pytest.raises(UserError, match=r"line 1: .*does not name the class"):
        read(lines([record(None)]), "a.manifest")


def test_mmpretrain_does_not_take_a_missing_value_for_a_class_silently(read):
    assert "'n/a'" in read(mmpretrain([["n/a"], [0], [1]]), "train.json").warnings[0]
    for value in (None, float("nan"), float("inf")):
        with pytest.raises(UserError, match=r"entry 1: .*is not a class number"):
            read(mmpretrain([[value], [0], [1]]), "train.json")

"""From `data add` to `predict`, on digit mosaics saved as a user's files."""

import csv
import io
import json
import re
import shutil
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook
from PIL import Image
from safetensors import safe_open

import tuner
from trainables.data.benchmarks.digits import make_digits
from trainables.data.splits import observe_positives
from trainables.evaluation.metrics import mean_average_precision
from tuner._cli.main import main
from tuner._jobs.head import _Head
from tuner._jobs.remote import RemoteJobs
from tuner._workspace.workspace import Workspace

pytestmark = pytest.mark.end_to_end

CLASSES = ["=1+1", "image", "NA", 'a "b", c', "é", "5", "6x", "7x", "8x", "9x"]
TINY = {"epochs": 3, "backbone": "tiny", "resolution": 32}
GUESS = {"k_mean": 2.3, "k_max": 4}


def command(*words):
    with redirect_stdout(io.StringIO()) as out:
        assert main([*map(str, words), "--json"]) == 0
    return json.loads(out.getvalue())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`tags` has one tag an image, `counted` also a count column, and `table` is feature rows."""
    folder = tmp_path_factory.mktemp("own") / "mes données"
    (folder / "images").mkdir(parents=True)
    split = make_digits().official_train.take(np.arange(300))
    rows = []
    for row, column in np.argwhere(observe_positives(split.labels)):
        Image.fromarray(split.pictures[row]).save(folder / "images" / f"{row:03}.png")
        rows.append([f"{row:03}.png", CLASSES[column], split.labels[row].sum()])
    for name, width in (("tags", 2), ("counted", 3)):
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            lines = [["image", "label", "count"], *rows]
            csv.writer(file).writerows(line[:width] for line in lines)
        separator = "--tag-separator", "|"
        command("data", "add", name, file.name, *separator, "--workspace", folder / "ws")
    generator = np.random.default_rng(0)
    features = 1000 + 50 * (split.labels + generator.normal(0, 0.3, split.labels.shape))
    np.savez(folder / "table.npz", features=features, labels=split.labels, ids=split.ids)
    command("data", "add", "table", folder / "table.npz", "--workspace", folder / "ws")
    return folder


def train(folder, dataset, method, preset="tiny", **settings):
    settings = settings if dataset == "table" else TINY | settings
    return tuner.train(dataset, method, preset=preset, settings=settings, workspace=folder / "ws")


def recorded_scores(workspace, model):
    with safe_open(model, "np") as file:
        key = json.loads(file.metadata()["provenance"])["key"]
    return np.load(workspace / "segments" / f"{key}.scores.npz")


@pytest.mark.parametrize(
    ("dataset", "method", "settings", "message"),
    [
        ("tags", "cs", {}, "--set k_mean=… --set k_max=…"),
        ("tags", "cs_cd", {"k_max": 4}, r"Guess with --set k_mean=… \("),
        ("tags", "cs_ic", GUESS, "0 of 180 are known"),
        ("tags", "cs", {"count_sample": 5}, "0 train images have a known"),
        ("tags", "full", {}, "this dataset's are partial"),
        ("tags", "an", {"labels": "full"}, "this dataset's are partial"),
        ("tag", "an", {}, "Did you mean 'tags'"),
        ("table", "an", {}, "this dataset is a feature table"),
        ("table", "plc", {}, "cannot run on a feature table"),
    ],
)
def test_a_request_that_the_dataset_cannot_support_is_refused(
    folder, dataset, method, settings, message
):
    with pytest.raises(tuner.UserError, match=message):
        train(folder, dataset, method, **settings)


def test_cs_ic_trains_from_a_count_column(folder):
    assert train(folder, "counted", "cs_ic", warmup_epochs=1).best_epoch > 1


def test_own_data_gets_the_wide_gamma_grid_under_the_paper_preset(folder):
    plan = command("sweep", "counted", "cs_cd", "--dry-run", "--workspace", folder / "ws")
    assert plan["preset"] == "paper"
    assert plan["stages"][3]["grids"]["gamma"] == [1e-6, 1e-5, 1e-4, 1e-3, 1e-2]


@pytest.mark.parametrize(
    ("method", "preset", "settings", "rule"),
    [
        ("cs_cd", "tiny", GUESS, "cardinality"),
        ("ll_r_boostlu", "tiny", {}, "calibrated"),
        ("role", "probe", GUESS, "calibrated"),
    ],
)
def test_an_export_reproduces_the_recorded_test_map(
    folder, tmp_path, method, preset, settings, rule
):
    result, model = train(folder, "tags", method, preset, **settings), tmp_path / "m.safetensors"
    assert any("not comparable" in warning for warning in result.warnings)
    flags = ["--workspace", folder / "ws"] + (
        [] if rule == "calibrated" else ["--thresholds", rule]
    )
    exported = command("export", "tags", method, "--out", model, *flags)
    assert (exported["threshold_rule"], exported["test_map"]) == (rule, result.test_map)

    stored = recorded_scores(folder / "ws", model)
    rows = command("predict", model, folder / "images")["predictions"]
    by_name = {Path(row["image"]).name: row for row in rows}
    assert sorted(rows[0]["scores"]) == sorted(CLASSES) and len(rows) == 300
    scores = np.array([list(by_name[name]["scores"].values()) for name in stored["test_ids"]])
    assert mean_average_precision(scores, stored["test_labels"]) == pytest.approx(result.test_map)
    for row in rows:
        above = {name for name, p in row["scores"].items() if p > exported["thresholds"][name]}
        assert set(row["labels"]) == above
    if rule == "cardinality":
        counts = [len(by_name[name]["labels"]) for name in stored["val_ids"]]
        assert np.mean(counts) == pytest.approx(2.3)
    else:
        assert exported["labels_per_image"]["source"] == ("the sweep" if settings else "the scores")


@pytest.fixture(scope="module")
def exported(folder):
    train(folder, "tags", "an")
    return tuner.export("tags", "an", folder / "an.safetensors", workspace=folder / "ws", k_mean=10)


def test_csv_keeps_names_as_text_and_needs_no_workspace(folder, exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(folder / "images" / "000.png", "=cmd.png")
    command("predict", exported.file, ".", "--out", "out.csv")
    header, row = csv.reader(io.StringIO(Path("out.csv").read_text("utf-8")))
    assert header == ["image", "labels", *(f"score_{name}" for name in exported.thresholds)]
    assert row[0] == "'=cmd.png" and not row[1].startswith("=")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["=cmd.png", "out.csv"]


def test_a_workbook_keeps_names_as_text_and_scores_as_numbers(
    folder, exported, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("=été.png", "bell\a.png"):
        shutil.copy(folder / "images" / "000.png", name)
    found = command("predict", exported.file, ".", "--out", "out.xlsx")["predictions"][0]
    header, first, second = load_workbook("out.xlsx").active.rows
    assert [cell.value for cell in header[2:]] == [f"score_{name}" for name in found["scores"]]
    assert (first[0].value, first[0].data_type, second[0].value) == (
        "=été.png",
        "s",
        r"bell\x07.png",
    )
    assert [cell.value for cell in first[2:]] == pytest.approx(list(found["scores"].values()))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".json"])
def test_predicting_over_a_label_file_keeps_a_copy_of_it(folder, exported, tmp_path, suffix):
    out, image = tmp_path / f"labels{suffix}", next((folder / "images").rglob("*.*"))

    def backups_after_predicting():
        warnings = command("predict", exported.file, image, "--out", out)["warnings"]
        return [name for warning in warnings for name in re.findall(r"backup-\d", warning)]

    for number in (1, 2):
        if suffix == ".xlsx":
            pd.DataFrame({"image": ["a.jpg"], "labels": [number]}).to_excel(out)
        else:
            out.write_text(f'"image","labels"\n"a.jpg",{number}\n')
        labels = out.read_bytes()
        assert backups_after_predicting() == [f"backup-{number}"]
        assert (tmp_path / f"labels.backup-{number}{suffix}").read_bytes() == labels
        assert out.read_bytes() != labels and not backups_after_predicting()
    assert len(list(tmp_path.iterdir())) == 3


def test_many_inputs_without_a_label_give_a_warning(folder, exported, tmp_path):
    assert not command("predict", exported.file, folder / "images")["warnings"]
    strict = tuner.export("tags", "an", tmp_path / "m", workspace=folder / "ws", k_mean=0.1)
    (warning,) = command("predict", strict.file, folder / "images")["warnings"]
    assert "of 300 inputs got no label" in warning


def test_a_sweep_ranks_the_methods_so_far_and_suggests_exporting_the_best(folder, tmp_path, capsys):
    workspace = shutil.copytree(folder / "ws", tmp_path / "ws")

    def output_of(method, *flags):
        words = "sweep", "table", method, "--seeds", "1", *flags, "--workspace", str(workspace)
        assert main(words) == 0
        return capsys.readouterr().out

    first = output_of("em", "--set", "alpha=0.1")
    assert "sweep table logistic" in first and "The best on these labels" not in first
    second = output_of("logistic", "--set", "c=1")
    ranking = re.search(r"validation mAP:\n +(\w+) +probe +(\S+)\n +(\w+) +probe +(\S+)", second)
    assert {ranking[1], ranking[3]} == {"em", "logistic"} and float(ranking[2]) > float(ranking[4])
    assert f"export table {ranking[1]}" in second and "to compare with" not in second


def test_unreadable_images_are_listed_or_skipped(folder, exported, tmp_path):
    shutil.copy(folder / "images" / "000.png", tmp_path / "good.PNG")
    for name in ("bad.jpg", "worse.png", "._good.png", "notes.txt"):
        (tmp_path / name).write_text("not an image")
    with pytest.raises(tuner.UserError, match=r"(?s)unreadable images \(2\).*bad.*worse"):
        tuner.predict(exported.file, tmp_path)
    frame = tuner.predict(exported.file, tmp_path, skip_bad=True)
    assert frame.image.tolist() == [str(tmp_path / "good.PNG")]


def test_a_symlink_to_a_parent_folder_adds_no_images(folder, exported, tmp_path):
    for name in ("inner", "beside"):
        (tmp_path / name).mkdir()
        shutil.copy(folder / "images" / "000.png", tmp_path / name)
    (tmp_path / "inner" / "up").symlink_to(tmp_path)
    assert len(tuner.predict(exported.file, tmp_path / "inner")) == 1


def test_a_requested_threshold_rule_is_used_or_refused(folder, tmp_path):
    train(folder, "tags", "wan", **GUESS)
    export = partial(tuner.export, "tags", "wan", tmp_path / "m", workspace=folder / "ws")
    assert export(thresholds="observed").threshold_rule == "observed"
    with pytest.raises(tuner.UserError, match="validated on full labels"):
        export(thresholds="validation")
    assert export(k_mean=2).labels_per_image.mean == 2
    precise, complete = export(target_precision=0.6), export(target_recall=95)
    assert (precise.target, complete.target) == ({"precision": 60}, {"recall": 95})
    assert all(precise.thresholds[name] > cut for name, cut in complete.thresholds.items())
    assert "precision is only an estimate" in precise.warnings[0]
    for flags, message in (
        ({"thresholds": "calibrated", "k_mean": 0.5}, "of at least 1"),
        ({"thresholds": "observed", "target_recall": 90}, "works only with"),
        ({"target_recall": 90, "target_precision": 90}, "Keep one"),
        ({"target_recall": 0}, "above 0"),
    ):
        with pytest.raises(tuner.UserError, match=message):
            export(**flags)


def test_weak_scores_ask_for_the_number_of_labels(folder, exported, tmp_path):
    result = tuner.export("tags", "an", tmp_path / "m", workspace=folder / "ws")
    count = result.labels_per_image
    assert count.interval[0] < count.mean < count.interval[1]
    assert (
        f"--k-mean K. Counting all the classes of {count.images_to_settle} " in result.warnings[0]
    )


@pytest.mark.parametrize("name", ["m.pt", "m.onnx.gz", "m.tflite"])
def test_an_ending_that_is_not_written_is_refused(tmp_path, name):
    with pytest.raises(tuner.UserError, match=r"in \.safetensors or \.onnx"):
        tuner.export("tags", "an", tmp_path / name, workspace=tmp_path / "ws")
    assert not list(tmp_path.iterdir())


def test_evaluate_scores_the_test_split_and_finds_training_images_by_content(
    folder, exported, tmp_path
):
    evaluate = partial(tuner.evaluate, exported.file, workspace=folder / "ws")
    result = evaluate("tags")
    assert result.map == pytest.approx(exported.test_map)
    assert (result.images, result.seen_in_training, result.partial) == (60, 0, True)
    stored = recorded_scores(folder / "ws", exported.file)
    for index, split in enumerate(("train", "val", "test")):
        shutil.copy(folder / "images" / stored[f"{split}_ids"][0], tmp_path / f"{index:03}.png")
    (tmp_path / "new.csv").write_text("image,label\n000.png,6x\n001.png,7x\n002.png,8x\n")
    result = evaluate(tmp_path / "new.csv")
    assert result.seen_in_training == 2 and "On the other images (1)" in result.warnings[0]


def test_python_exports_from_a_storage_into_a_new_workspace(folder, exported, tmp_path):
    first, storage = shutil.copytree(folder / "ws", tmp_path / "first"), tmp_path / "storage"
    for workspace in (first, tmp_path / "second"):
        again = tuner.export("tags", "an", tmp_path / "m", workspace=workspace, storage=storage)
        assert again.test_map == exported.test_map


def test_the_winner_loads_as_an_mlflow_model(folder, exported):
    import mlflow.pyfunc

    paths = [str(folder / "images" / name) for name in ("004.png", "002.png")]
    frame = mlflow.pyfunc.load_model(exported.mlflow_model).predict(paths)
    assert frame.equals(tuner.predict(exported.file, paths))


@pytest.mark.parametrize("suffix", [".safetensors", ".scores.npz"])
def test_export_retrains_a_winner_whose_files_are_damaged(folder, exported, tmp_path, suffix):
    workspace = shutil.copytree(folder / "ws", tmp_path / "ws")
    for path in workspace.glob(f"segments/*{suffix}"):
        path.write_bytes(path.read_bytes()[:50])
    again = tuner.export("tags", "an", tmp_path / "m", workspace=workspace, k_mean=10)
    assert tuner.predict(again.file, folder / "images").equals(
        tuner.predict(exported.file, folder / "images")
    )


def test_a_model_file_that_is_damaged_or_of_a_later_format_is_refused(folder, exported, tmp_path):
    whole, path = Path(exported.file).read_bytes(), tmp_path / "m"
    for content, message in (
        (whole[:-9], "not a complete exported model"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "does not match its checksum"),
        (whole.replace(b'"version":"1"', b'"version":"9"'), "Upgrade tuner"),
        (next(folder.glob("ws/segments/*.safetensors")).read_bytes(), "no class names"),
    ):
        path.write_bytes(content)
        with pytest.raises(tuner.UserError, match=message):
            tuner.predict(path, folder / "images")


def test_a_feature_table_in_any_units_goes_from_training_to_predictions(folder, tmp_path):
    result = train(folder, "table", "full", preset=None, lr=0.02)
    assert result.test_map > 85 and not any("comparable" in each for each in result.warnings)
    exported = tuner.export("table", "full", tmp_path / "m", workspace=folder / "ws")
    stored = recorded_scores(folder / "ws", exported.file)
    frame = tuner.predict(exported.file, folder / "table.npz").set_index("image")
    scores = frame.loc[stored["test_ids"]].drop(columns="labels").to_numpy()
    assert mean_average_precision(scores, stored["test_labels"]) == pytest.approx(result.test_map)
    assert exported.threshold_rule == "validation"
    np.save(tmp_path / "narrow.npy", np.zeros((2, 3)))
    with pytest.raises(tuner.UserError, match=r"this model takes \[rows, 10\]"):
        tuner.predict(exported.file, tmp_path / "narrow.npy")


def test_a_clusters_head_sends_back_onnx_that_meets_a_target(folder, tmp_path, monkeypatch):
    """Only Ray's Jobs API is left out: each call goes straight to the head's code, as JSON."""
    monkeypatch.setenv("TUNER_WORKSPACE", str(folder / "ws"))
    head = _Head(Workspace(folder / "ws"), tmp_path)

    def call(self, operation, write, **arguments):
        return json.loads(json.dumps(head.operations[operation](**arguments)))

    monkeypatch.setattr("tuner._jobs.remote.JobsApi", lambda address: None)
    monkeypatch.setattr(RemoteJobs, "_call", call)
    result = train(folder, "table", "full", preset=None, lr=0.02)
    export = partial(tuner.export, "table", "full", target_recall=90)
    here = export(tmp_path / "m", workspace=folder / "ws")
    sent = export(tmp_path / "m.onnx", address="http://127.0.0.1:8265", workspace=tmp_path / "ws")
    assert (sent.format, sent.target, sent.thresholds) == ("onnx", {"recall": 90}, here.thresholds)
    ours, theirs = (tuner.predict(each.file, folder / "table.npz") for each in (here, sent))
    assert (ours.iloc[:, 2:] - theirs.iloc[:, 2:]).abs().max(axis=None) < 1e-4
    evaluated = tuner.evaluate(sent.file, "table", workspace=folder / "ws")
    assert evaluated.map == pytest.approx(result.test_map) and 80 < evaluated.recall < 97


def test_head_init_torch_on_a_table_starts_at_one_label_per_row(folder, tmp_path):
    train(folder, "table", "wan", None, lr=1e-9, epochs=1, head_init="torch")
    tuner.export("table", "wan", tmp_path / "m", workspace=folder / "ws")
    scores = tuner.predict(tmp_path / "m", folder / "table.npz").filter(like="score_")
    assert scores.sum(axis=1).mean() == pytest.approx(1, abs=0.3)

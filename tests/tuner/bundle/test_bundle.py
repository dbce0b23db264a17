"""Bundles and `tuner.trials`, from the record of a real study."""

import csv
import io
import json
import re
import shlex
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

import pandas as pd
import pytest

import tuner
from tests.tuner.bundle.private import HOST, SECRET, USER
from tuner._cli.main import main
from tuner._jobs.head import _Head
from tuner._workspace.workspace import Workspace

pytestmark = pytest.mark.end_to_end

TESTS = Path(__file__).parents[2]


@pytest.fixture(scope="module", autouse=True)
def only_the_studys_figures():
    """Drawing takes most of a report's time."""
    from analysis.formats import files

    def save(draw, folder, name, save_figure=files.save_figure):
        if name.startswith("mine"):
            save_figure(draw, folder, name)
        else:
            for kind in ("png", "pdf"):
                (folder / f"{name}.{kind}").write_text(name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "save_figure", save)
        patch.setattr(files, "_PLOTS_PER_PROCESS", 10**6)
        yield


@pytest.fixture(scope="module")
def bundled(studied, tmp_path_factory):
    """The report's result and the bundle's files, made after the user's own files are gone."""
    folder, moved = studied.folder, tmp_path_factory.mktemp("moved")
    for name in ("code", "mine.yaml", "scale.txt", "texts.txt"):
        shutil.move(folder / name, moved)
    result = tuner.report(
        "mine", bundle=moved / "b.zip", workspace=folder / "workspace", quiet=True
    )
    for name in ("code", "mine.yaml", "scale.txt", "texts.txt"):
        shutil.move(moved / name, folder)
    return result, members_of(result.bundle)


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def table_in(text):
    """Leave out the run ids, which no two workspaces share."""
    rows = csv.DictReader(text.splitlines())
    return [{key: row[key] for key in row if not key.endswith("run ids")} for row in rows]


def assert_nothing_private(members, *more):
    words = (USER, HOST.partition(".")[0], SECRET, "10.1.2.3", "127.0.0.1", "pytest-of", *more)
    for name, content in members.items():
        streams = re.findall(rb"stream\n(x.*?)\nendstream", content, re.DOTALL)
        unpacked = map(zlib.decompress, streams if name.endswith(".pdf") else [])
        for text in (name.encode(), content, *unpacked):
            assert not [word for word in words if word.encode() in text], name


def reproduce(members, folder, monkeypatch):
    """Unpack the bundle, and run the commands of its script there."""
    for name, content in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    monkeypatch.chdir(folder)
    lines = members["reproduce.sh"].decode().splitlines()
    commands = [line for line in lines if line.startswith("tuner ")]
    assert "\n".join(commands) in members["README.md"].decode()
    for command in commands:
        assert main(shlex.split(command)[1:]) == 0


def test_the_study_names_its_points_and_selects_on_its_metric(studied):
    result = studied.result
    assert [arm.point for arm in result.sweeps] == ["ours", "=AN $1$", "without negatives"]
    assert result.metric == "auc" and set(result.to_frame().point) >= {"ours", "=AN $1$"}


def test_it_has_the_sources_as_they_ran_and_every_trial(studied, bundled):
    result, members = bundled
    assert members["plugins/scaling.py"] == (studied.folder / "code/scaling.py").read_bytes()
    assert b'Path("files/scale.txt")' in members["plugins/weak.py"]
    assert members["files/texts.txt"] == (studied.folder / "texts.txt").read_bytes()
    assert b'weights: "files/start.pt"' in members["studies/mine.yaml"]
    manifest = json.loads(members["bundle.json"])
    assert list(manifest["missing"]) == ["files/start.pt"]
    assert any("lacks files/start.pt" in warning for warning in result.warnings)
    for sweep in manifest["sweeps"]:
        assert sweep["data_fingerprint"] and sweep["versions"]["torch"]
        assert len(sweep["weights_fingerprints"]["tiny files/start.pt"]) == 64
    trials, curves = (pd.read_csv(io.BytesIO(members[f"{n}.csv"])) for n in ("trials", "curves"))
    assert sorted(trials.run) == sorted(tuner.trials(workspace=studied.folder / "workspace").run)
    assert len(curves) == trials.last_epoch.sum() and "'=AN $1$" in set(trials.point)
    (failure,) = trials.failure.dropna()
    assert "NAME cannot open PATH/x.npy on NAME (ADDRESS)" in failure


def test_no_member_has_anything_private(bundled):
    result, members = bundled
    assert any(content.startswith(b"%PDF") for content in members.values())
    assert_nothing_private(members, str(Path.home()) + "/", str(TESTS.parent))
    assert SECRET in Path(result.files[0]).read_text()


def test_its_commands_give_the_same_tables_in_an_empty_workspace(
    studied, bundled, tmp_path, monkeypatch
):
    result, members = bundled
    weights = (studied.folder / "start.pt").read_bytes()
    reproduce({**members, "files/start.pt": weights}, tmp_path, monkeypatch)
    (name,) = (name for name in members if re.fullmatch(r"tables/mine.*\.csv", name))
    table = table_in(members[name].decode())
    assert table == table_in((tmp_path / "reproduced" / name).read_text())
    (private,) = (Path(file) for file in result.files if re.search(r"tables/mine.*\.csv", file))
    assert table == table_in(private.read_text())
    assert [(row["Variant"], row["Method"], row["w"]) for row in table] == [
        ("'=AN $1$", "an", "–"),
        ("without negatives", "Weak & co", "–"),
        ("ours (base)", "Weak & co", "✓"),
    ]
    assert all(float(row["Test AUC"]) > 0 for row in table)


def test_new_names_train_nothing_and_other_sweeps_get_their_own_commands(
    studied, workspace, tmp_path
):
    flags = {**studied.flags, "workspace": workspace}
    text = (studied.folder / "mine.yaml").read_text()
    text = text.replace("  without negatives: {weight: 0}\n", "").replace("ours", "Ours")
    (studied.folder / "renamed.yaml").write_text(f"name: mine\n{text}")
    assert tuner.study(studied.folder / "renamed.yaml", "digits", **flags).epochs.trained == 0
    store = f"sqlite:///{workspace}/mlflow/mlflow.db"
    tuner.sweep("digits", "full", seeds=1, tracking_uri=store, **flags)
    result = tuner.report(bundle=tmp_path / "all.zip", workspace=workspace, quiet=True)
    members = members_of(result.bundle)
    assert_nothing_private(members)
    *_, study, sweep, report = json.loads(members["bundle.json"])["commands"]
    assert study.startswith("tuner study studies/renamed.yaml digits --plugin plugins/weak.py")
    assert sweep.startswith("tuner sweep digits full --set") and "studies/mine.yaml" not in members
    assert report == "tuner report --out reproduced" and b"Ours (base)" in members["report.html"]


def test_a_bundle_replaces_only_a_bundle(bundled, workspace, tmp_path):
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("a.jpg", "mine")
    for name, message in (("photos.zip", "is not a bundle"), ("bundle.tar", "a .zip file")):
        with pytest.raises(tuner.UserError, match=message):
            tuner.report(bundle=tmp_path / name, workspace=workspace)
    assert members_of(tmp_path / "photos.zip") == {"a.jpg": b"mine"}


def test_a_bundle_comes_back_from_a_clusters_head(workspace, tmp_path, monkeypatch):
    """The call and its reply travel as JSON, as they do through Ray's Jobs API."""

    def call(self, operation, write, **arguments):
        head = _Head(Workspace(workspace), tmp_path)
        reply = head.operations[operation](**json.loads(json.dumps(arguments)))
        return json.loads(json.dumps(reply))

    monkeypatch.setattr("tuner._jobs.remote.JobsApi", lambda address: None)
    monkeypatch.setattr("tuner._jobs.remote.RemoteJobs._call", call)
    monkeypatch.setenv("TUNER_WORKSPACE", str(workspace))
    monkeypatch.chdir(tmp_path)
    result = tuner.report("an", bundle="b.zip", address="http://127.0.0.1:1", quiet=True)
    assert result.bundle == str(tmp_path / "b.zip")
    members = members_of(result.bundle)
    assert b"\ntuner sweep digits an --set weights=files/start.pt" in members["reproduce.sh"]
    assert_nothing_private(members)


def test_the_trials_have_the_results_scores_and_their_curves(studied):
    trials = tuner.trials("mine", workspace=studied.folder / "workspace")
    ours = studied.result.sweeps[0]
    search, seeds = (rows for _, rows in trials[trials.point == "ours"].groupby("stage"))
    assert (list(search.weight), list(seeds.stage_name)) == ([0.1, 1], ["seeds"] * 2)
    assert list(search[search.winner].weight) == [ours.best["weight"]]
    assert tuple(seeds.test_auc) == ours.test_metrics["auc"].seeds
    for trial in trials[trials.state == "finished"].itertuples():
        assert trial.val_score == max(trial.val_score_curve) != trial.val_map
        assert trial.val_map == trial.val_map_curve[trial.best_epoch - 1]
    epochs = tuner.trials("mine", per_epoch=True, workspace=studied.folder / "workspace")
    first = epochs[epochs.run == trials.run[0]]
    assert (list(first.epoch), list(first.loss)) == ([1, 2], trials.loss_curve[0])


def test_the_trials_can_be_filtered(workspace):
    settings = {"subsample": 0.08, "epochs": 1}
    tuner.train("digits", "em", settings=settings, seed=5, workspace=workspace, quiet=True)

    def found(*names, **filters):
        trials = tuner.trials(*names, workspace=workspace, **filters)
        return set(zip(trials.method, trials.seed, strict=True))

    assert found("em") == found("digits", "em") == {("em", 5)}
    assert found(study="mine", method=["an", "em"]) == {("an", 0), ("an", 1)}
    assert found(state="failed", preset="tiny") == {("weak", 1)}
    assert tuner.trials(study="mine", method="em", per_epoch=True, workspace=workspace).empty
    with pytest.raises(tuner.UserError, match="Did you mean 'digits'"):
        found(dataset="digit")


def test_another_store_gives_the_same_trials(studied, monkeypatch):
    direct = tuner.trials(workspace=studied.folder / "workspace")
    monkeypatch.setattr("tuner._tracking.trial_runs.sqlite_file", lambda client: None)
    pd.testing.assert_frame_equal(direct, tuner.trials(workspace=studied.folder / "workspace"))


def test_the_first_releases_record_has_trials_and_says_what_its_bundle_lacks(tmp_path):
    with tarfile.open(TESTS / "stored/format-1/workspace.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    workspace = tmp_path / "tuner-workspace"
    trials = tuner.trials("cs_cd", workspace=workspace)
    assert list(trials.stage_name.unique()) == ["lambda", "a", "seeds"]
    assert trials.test_map.count() == 2 and set(trials.val_map_curve.map(len)) == {3}
    result = tuner.report("rates", bundle=tmp_path / "b.zip", workspace=workspace, quiet=True)
    members = members_of(result.bundle)
    readme = members["README.md"].decode()
    assert "`studies/study.yaml`: It is the study file. Its record is from an earlier" in readme
    assert "tuner data add mosaics" in readme and "studies/study.yaml" in result.warnings[-1]
    assert_nothing_private(members, "/tmp/stored")

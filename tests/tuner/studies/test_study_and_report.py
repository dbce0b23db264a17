"""Studies on real Ray and MLflow, and the reports made from their record."""

import csv
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient

import tuner
from tests.support import QUICK, flags, result_of, start_tuner
from tuner._execution.ray.session import ray_session
from tuner._execution.scheduler import Scheduler
from tuner._tracking.run_index import RunIndex
from tuner._tracking.store import database_uri
from tuner._workspace.ledger import Ledger
from tuner._workspace.winners import all_winners
from tuner._workspace.workspace import Workspace

pytestmark = pytest.mark.end_to_end

SETTINGS = {**QUICK, "subsample": 0.08, "epochs": 3, "a": 2, "eta": 0.3, "phi": 0.4}
GRID = {"lambda": [0.15, 0.3], "gamma": [1e-4, 1e-2]}
REQUEST = {"settings": SETTINGS, "grid": GRID, "seeds": 2, "quiet": True}


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("studied")
    words = "study", "cardinality_paper", "digits", "--methods", "an,cs", *flags(SETTINGS, GRID)
    return workspace, result_of(
        start_tuner(*words, "--seeds", 2, "--workspace", workspace, "--json")
    )


@pytest.fixture
def workspace(studied, tmp_path):
    return shutil.copytree(studied[0], tmp_path / "copy")


@pytest.fixture(scope="module")
def ray():
    with ray_session(cores=2, gpus=0):
        yield


def rows_of(report, name):
    (path,) = (Path(file) for file in report.files if file.endswith(f"/{name}.csv"))
    return list(csv.DictReader(path.read_text().splitlines()))


def test_each_distinct_epoch_of_all_the_sweeps_is_trained_once(studied):
    workspace, result = studied
    folder = Ledger(Workspace(workspace)).folder
    keys = [s.key for name in folder.manifests() for s in folder.read_manifest(name)[0]]
    assert result["epochs"]["trained"] == len(keys) == len(set(keys)) < result["epochs"]["nominal"]
    assert (result["epochs"]["replayed"], result["trials"]["failed"]) == (0, 0)


def test_points_hold_their_winner_and_the_usual_value_reproduces_it(studied):
    by = {(s["method"], *s["factors"].items()): s for s in studied[1]["sweeps"]}
    assert by["cs_ic", ("m", 2)]["test_map"] == by["cs_ic",]["test_map"]
    assert by["cs_ic", ("m", 1)]["test_map"] != by["cs_ic",]["test_map"]
    assert by["cs_oracle", ("sigma", 0)]["best"] == {**by["cs_cd",]["best"], "sigma": 0}


def test_a_study_and_its_sweeps_train_nothing_again(workspace):
    again = tuner.study("noisy_oracle", "digits", workspace=workspace, **REQUEST)
    assert again.epochs.trained == 0 and len(again.to_frame()) == 11 * 2
    assert tuner.sweep("digits", "cs_cd", workspace=workspace, **REQUEST).epochs.trained == 0


def test_export_and_status_are_not_given_the_variations(studied):
    winners = all_winners(Workspace(studied[0]))
    methods = sorted(winner.request["method"] for winner in winners)
    assert methods == ["an", "cs", "cs_cd", "cs_ic", "em", "full"]
    status = result_of(start_tuner("status", "--workspace", studied[0], "--json"))
    assert [(each["name"], each["state"]) for each in status["studies"]] == [
        ("cardinality_paper", "finished")
    ]
    assert len(status["sweeps"]) == 6 + 2


def test_the_report_needs_no_torch_and_its_cells_trace_to_runs(studied, workspace, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = start_tuner("report", "cardinality_paper", "--workspace", workspace, "--json")
    report = tuner.ReportResult(**result_of(process, imports := []))
    assert "mlflow" in imports and not {"torch", "ray"} & set(imports)
    assert all(Path(file).stat().st_size for file in report.files) and not report.warnings
    figures = {Path(file).name.partition("-")[0] for file in report.files}
    assert {f"figure{number}" for number in range(2, 10)} <= figures
    assert not [finding for finding in report.findings if "Missing" in finding]

    client = MlflowClient(database_uri(Workspace(workspace)))
    plain = {s["method"]: s["test_map"]["mean"] for s in studied[1]["sweeps"] if not s["factors"]}
    rows = rows_of(report, "table1")
    assert [row["Method"] for row in rows] == ["an", "cs"]
    for row in rows:
        _, mean, _, runs = row.values()
        recorded = [client.get_run(run).data.metrics["test_map"] for run in runs.split()]
        assert float(mean) == pytest.approx(statistics.mean(recorded))
        assert float(mean) == pytest.approx(plain[row["Method"]])
    (oracle,) = (Path(f).stem for f in report.files if "noisy-oracle" in f and f.endswith("csv"))
    rhos = [float(row["ρ"]) for row in rows_of(report, oracle) if row["Method"] == "cs_oracle"]
    assert rhos[0] == pytest.approx(1) and rhos[-1] < 0.5
    experiment = client.get_experiment_by_name("tuner studies").experiment_id
    (run,) = client.search_runs([experiment])
    logged = client.list_artifacts(run.info.run_id, "report-cardinality-paper")
    assert "report-cardinality-paper/report.html" in [each.path for each in logged]


def test_sqlite_is_read_as_mlflow_reads_it(workspace, monkeypatch):
    client = MlflowClient(database_uri(Workspace(workspace)))
    experiment = client.get_experiment_by_name("digits").experiment_id
    (trial,) = client.search_runs([experiment], "tags.`tuner.kind` = 'trial'", max_results=1)
    client.delete_run(trial.info.run_id)
    run_index, asked = RunIndex(client), (experiment, trial.data.tags["tuner.sweep"])
    expected = run_index.through_client(*asked)
    monkeypatch.delattr(RunIndex, "through_client")
    assert run_index.of(*asked) == expected
    assert expected and trial.info.run_id not in expected


def test_a_study_over_methods_hides_no_sweep_from_other_reports(workspace, tmp_path):
    (file := tmp_path / "mine.yaml").write_text("factors: {method: [an, cs]}")
    settings = {key: SETTINGS[key] for key in QUICK}
    tuner.study(
        file,
        "digits",
        settings=settings,
        grid={"lambda": GRID["lambda"]},
        seeds=2,
        workspace=workspace,
    )
    report = tuner.report("an", workspace=workspace, quiet=True)
    assert [row["Method"] for row in rows_of(report, "table1")] == ["an"]


def test_a_new_report_replaces_the_old_one_and_nothing_else(workspace, tmp_path):
    (tmp_path / "out" / "tables").mkdir(parents=True)
    (mine := tmp_path / "out" / "tables" / "mine.csv").write_text("kept")
    for name in ("k_max", "an"):
        report = tuner.report(name, out=tmp_path / "out", workspace=workspace, quiet=True)
    assert set((tmp_path / "out").rglob("[!.]*.*")) == {mine, *map(Path, report.files)}
    with pytest.raises(tuner.UserError, match="Did you mean 'k_max'"):
        tuner.report("kmax", workspace=workspace)


def test_a_stopped_study_reports_what_it_has_and_then_goes_on(
    ray, workspace, tmp_path, monkeypatch
):
    file = tmp_path / "mine.yaml"
    file.write_text("name: my <ablation>\nbase: {method: cs}\nfactors: {lr: [5e-3, 1e-3, 1e-4]}")
    request = {**REQUEST, "settings": {"subsample": 0.08, "epochs": 3, "precision": "fp32"}}
    request |= {"grid": {"lambda": GRID["lambda"]}, "workspace": workspace}
    take, at_once = Scheduler.start_job, []

    def watched(scheduler):
        job = take(scheduler)
        at_once.append(len({each.sweep for each in scheduler._queue.running.values()}))
        return job

    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tuner._execution.ray.tune_runner.run_on_tune", interrupted)
        tuner.study(file, "digits", **request)
    half = tuner.report(file, workspace=workspace, quiet=True)
    (table,) = {Path(f).stem for f in half.files if "tables/my-ablation" in f}
    scores = [row["Test mAP"] for row in rows_of(half, table)]
    assert scores[0] != "missing" and scores[1:] == ["missing"] * 2
    assert any("Missing: cs lr=0.001, cs lr=0.0001" in finding for finding in half.findings)

    monkeypatch.setattr(Scheduler, "start_job", watched)
    assert tuner.study(file, "digits", **request).epochs.trained == 2 * 2 * 3
    assert max(at_once) == 2
    whole = tuner.report("my <ablation>", workspace=workspace, quiet=True)
    assert np.isfinite([float(row["Test mAP"]) for row in rows_of(whole, table)]).all()


def test_a_failed_sweep_costs_the_study_only_its_dependants(ray, workspace, tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("base: {lambda: 1e39}\nfactors: {method: [an, cs], positives: [1]}\nseeds: 1")
    settings = {"subsample": 0.08, "epochs": 3, "precision": "fp32"}
    result = tuner.study(file, "digits", settings=settings, workspace=workspace, quiet=True)
    assert [(arm.method, bool(arm.failure)) for arm in result.sweeps] == [
        ("an", False),
        ("cs", True),
        ("an", False),
    ]
    findings = "\n".join(tuner.report(file, workspace=workspace, quiet=True).findings)
    assert "diverged in epoch 1" in findings and "which failed" in findings


def test_optuna_is_reported_beside_the_staged_grid(ray, workspace):
    request = {**REQUEST, "search": "optuna", "trials": 12, "prune": True, "workspace": workspace}
    result = tuner.sweep("digits", "cs_cd", **request)
    assert 0 < result.to_frame().pruned.sum() < 12
    report = tuner.report("cs_cd", workspace=workspace, quiet=True)
    names = [Path(file).stem for file in report.files if "figures/search" in file]
    assert sorted({name.rpartition("-")[2] for name in names}) == ["importance", "progress"]
    rows = rows_of(report, names[0].rpartition("-")[0])
    assert [(row["Search"], row["Trials"]) for row in rows] == [
        ("staged", "4"),
        ("optuna, pruned", "12"),
    ]
    assert float(rows[1]["Validation mAP"]) == result.val_map

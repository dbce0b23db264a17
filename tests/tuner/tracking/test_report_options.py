"""`tuner report --metric` and `--skip-empty-classes` on real records, new and old."""

import csv
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import tuner
from tests.support import SHORT_GRID, TINY_PROBE, train_here
from tests.tuner.tracking.recorded import report_of
from tuner._cli.main import main
from tuner._jobs.commands import from_json, to_json
from tuner._reporting.run import ReportRequest, runs_address

FIRST_RELEASE = Path(__file__).parents[2] / "stored/format-1/workspace.tar.xz"


def rows_of(out, name):
    return list(csv.DictReader((out / f"tables/{name}.csv").read_text().splitlines()))


def recorded_sweep(workspace, method, settings, **options):
    request = {"preset": "probe", "settings": TINY_PROBE | settings, "seeds": 2, **options}
    train_here(workspace, method, **request)
    return tuner.sweep("digits", method, workspace=workspace, quiet=True, **request)


@pytest.mark.end_to_end
def test_a_record_gives_its_metrics_draws_and_distinct_configurations(
    workspace, tmp_path, blank_figures, monkeypatch
):
    monkeypatch.setattr("tuner._sweeps.run.draw_plots", lambda *_: [])
    each = {"label_seed": "each"}
    recorded_sweep(workspace, "full", each)
    cs_cd = recorded_sweep(workspace, "cs_cd", each, grid=SHORT_GRID, metric="auc")
    report_of(workspace, tmp_path / "out", metric="cf1_tuned")

    column = next(name for name in rows_of(tmp_path / "out", "table1")[0] if "digits" in name)
    rows = {row["Method"]: row[column] for row in rows_of(tmp_path / "out", "table1")}
    assert "label_seed=each" in column and list(rows) == ["full", "cs_cd (selected on AUC)"]
    expected = cs_cd.test_metrics["cf1_tuned"].mean
    assert float(rows["cs_cd (selected on AUC)"]) == pytest.approx(expected)
    # Of the 7 trials, two repeat the previous stage's winner.
    assert sum(len(stage.trials) for stage in cs_cd.stages) == 7
    assert rows_of(tmp_path / "out", "budgets")[1]["Configurations"] == "5"


@pytest.mark.end_to_end
def test_an_old_record_gets_new_metrics_where_it_has_scores(
    tmp_path, blank_figures, monkeypatch, capsys
):
    with tarfile.open(FIRST_RELEASE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    out, artifacts = tmp_path / "out", tmp_path / "tuner-workspace/mlflow"
    expected = json.loads(FIRST_RELEASE.with_name("expected.json").read_text())["tables"]
    an, cs_cd = (
        [*row.values()][-1].split() for row in csv.DictReader(expected["table1.csv"].splitlines())
    )
    shutil.rmtree(next(artifacts.rglob(an[0])))
    flags = "--metric AUC,map --skip-empty-classes --workspace tuner-workspace --out out"
    assert main(["report", *flags.split()]) == 0
    assert "cannot read" in capsys.readouterr().out

    aucs = []
    for run in cs_cd:
        with np.load(next(artifacts.rglob(f"{run}/**/*.npz"))) as stored:
            aucs.append(100 * roc_auc_score(stored["test_labels"], stored["test_logits"]))
    without_file, with_files = ([*row.values()][1] for row in rows_of(out, "table1"))
    assert without_file == "no scores" and float(with_files) == pytest.approx(np.mean(aucs))
    assert "--metric auc,map --skip-empty-classes" in (out / "report.md").read_text()


def test_a_misspelt_metric_is_refused_before_anything_is_read(tmp_path):
    with pytest.raises(tuner.UserError, match="Did you mean 'of1_tuned'"):
        tuner.report(metric=["map", "of1_tunde"], workspace=tmp_path)


def test_the_options_reach_a_clusters_head():
    request = ReportRequest(None, None, None, None, None, ("of1", "auc"), skip_empty_classes=True)
    assert from_json(ReportRequest, json.loads(json.dumps(to_json(request)))) == request


@pytest.mark.parametrize(
    ("tracking_uri", "expected"),
    [
        (None, "http://127.0.0.1:5000"),
        ("postgresql://me:secret@db.example/runs", "http://127.0.0.1:5000"),
        ("https://me:sec@ret@lab.example:8443/mlflow/", "https://lab.example:8443/mlflow"),
        ("http://secret@[::1]:5000/a(b)?token=secret", "http://[::1]:5000/a%28b%29"),
    ],
)
def test_links_to_runs_hold_no_password(tracking_uri, expected):
    assert runs_address(tracking_uri) == expected

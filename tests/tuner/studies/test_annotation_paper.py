"""The annotation-cost paper's studies and `plan`, on real Ray and MLflow."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.support import QUICK, TINY_PROBE, flags, write_voc
from trainables.data.benchmarks.digits import make_digits
from trainables.data.pictures import decode
from trainables.evaluation.metrics import mean_average_precision
from trainables.models.exported import ExportedModel
from tuner._cli.main import main
from tuner._execution.ray.session import ray_session

pytestmark = pytest.mark.end_to_end

SETTINGS = {**TINY_PROBE, "subsample": 0.1, "epochs": 3}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with ray_session(cores=2, gpus=0):
        yield tmp_path_factory.mktemp("workspace")


def table(result, prefix):
    (path,) = (
        Path(file) for file in result.files if f"/tables/{prefix}" in file and file.endswith(".csv")
    )
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_paper_runs_and_its_report_holds_its_scores(shared):
    options = {"preset": "probe", "settings": SETTINGS | {"tau": 0.8}, "grid": {"delta": [0.2]}}
    study = tuner.study("annotation_paper", "digits", seeds=1, workspace=shared, **options)
    scores = {(s.method, *sorted(s.factors.items())): s.test_map.mean for s in study.sweeps}
    assert len(scores) == 15 + 3 + 6 and "leaves out plc" in " ".join(study.warnings)

    report = tuner.report("annotation_paper", workspace=shared)
    first = {row["Method"]: row for row in table(report, "annotation-table1")}
    assert float(first["lpa_pl"]["Mode II"]) == scores["lpa_pl", ("labels", "lpa-2")]
    assert float(first["ipa_asl"]["Mode III"]) == scores["ipa_asl", ("fraction", 0.55)]
    assert float(first["supervised"]["Mode I"]) == scores["supervised",]
    lead = float(table(report, "annotation-cost-leads")[1]["Mode I"])
    assert lead == scores["ipa_pl", ("fraction", 0.2)] - scores["lpa_pl", ("labels", "lpa-1")]
    assert [row["Mode I"] for row in table(report, "annotation-table2")][1] == "cannot run"
    noisy = table(report, "annotation-table3")[3]
    assert float(noisy["Mode II"]) == scores["ipa_pl", ("fraction", 0.42), ("noise", "paper")]
    assert len(table(report, "cooccurrence")) == 4 and len(table(report, "gallery")) == 6
    assert sum("/figures/matrix" in file and file.endswith(".pdf") for file in report.files) == 3


def test_a_plan_charges_every_image_and_marks_what_it_extrapolates(shared, capsys, monkeypatch):
    monkeypatch.setattr("tuner._budget.simulations._SHARES", (1 / 2, 1))
    command = ["plan", "digits", "--budget", "0.25", "--seconds", "ipa=15", "--preset", "probe"]
    command += [*flags(SETTINGS, {}), "--seeds", "2", "--workspace", str(shared), "--json"]
    assert main(command) == 0
    plan = json.loads(capsys.readouterr().out)
    by = {each["name"]: each for each in plan["strategies"]}
    bought = {name: (each["images"], each["extrapolated"]) for name, each in by.items()}
    assert bought == {
        "lpa-1": (300, True),
        "lpa-2": (142, True),
        "lpa-3": (109, True),
        "ipa": (60, False),
        "count": (100, False),
    }
    assert [(p["images"], p["hours"]) for p in by["ipa"]["points"]] == [(30, 0.125), (60, 0.25)]
    assert by["ipa"]["test_map"] == by["ipa"]["points"][-1]["test_map"]
    assert plan["leaders"][0] == max(by, key=lambda name: by[name]["test_map"]["mean"])
    assert "lpa-1, lpa-2, lpa-3, count is not measured" in plan["warnings"][0]
    assert "extrapolated past the pilot" in Path(plan["files"][0]).read_text()
    assert json.loads(Path(plan["files"][-1]).read_text()) == {"version": 1, **plan}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("plan digits --budget 0", "--budget must be hours"),
        ("plan digits --budget 0.01", "buys under 20 images"),
        ("plan digits --budget 1 --seeds 1", "at least --seeds 2"),
        ("plan digits --budget 1 --set labels=ipa", "plan chooses labels itself"),
        ("plan digits --budget 1 --seconds ipa=fast", "--seconds ipa must be a number"),
        (
            "train voc lpa_an --data DATA --preset tiny --set labels=lpa-1",
            "It can use: random, ipa, full",
        ),
        ("train digits ipa_pl --set labels=lpa-1", "needs fully labelled train images"),
        ("train digits supervised --set labels=ipa", "use `ipa_asl`"),
        (
            "train digits an --preset probe --set backbone=tiny_mldecoder",
            "keeps only frozen features",
        ),
        ("train digits ll_r_boostlu --set backbone=tiny_vit", "pools no such map"),
    ],
)
def test_what_cannot_run_is_refused_with_the_way_out(words, expected, tmp_path, workspace, capsys):
    write_voc(tmp_path)
    assert main([*words.replace("DATA", str(tmp_path)).split(), "--workspace", str(workspace)]) == 2
    assert expected in capsys.readouterr().err


@pytest.mark.parametrize("backbone", ["tiny_mldecoder", "tiny_vit"])
def test_an_exported_average_scores_as_it_did_in_training(backbone, workspace, tmp_path):
    settings = {**QUICK, "epochs": 1, "backbone": backbone}
    trained = tuner.train("digits", "supervised", settings=settings, workspace=workspace)
    model = ExportedModel.load(
        Path(tuner.export("digits", "supervised", tmp_path / "m", workspace=workspace).file)
    )
    test = make_digits().test
    scores = model.scores({32: np.stack([decode(picture, 32) for picture in test.pictures])})
    assert mean_average_precision(scores, test.labels) == pytest.approx(trained.test_map, abs=0.01)

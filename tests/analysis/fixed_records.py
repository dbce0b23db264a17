"""Builds made-up records for the tests of reports. They are the same on every machine."""

from dataclasses import replace

import numpy as np

from analysis.document import Table
from analysis.records import (
    PLUGIN,
    ArmRecord,
    SplitRecord,
    StageRecord,
    StudyRecord,
    SweepRecord,
    TrialRecord,
)
from analysis.report.assembly import assemble
from analysis.report.provenance import ReportInput
from trainables.evaluation.metrics import score_test_split

CLASSES = ["a_b & 50%", "<script>alert(1)</script>", "=SUM(1)", r"[$\x{#}^~|`*] é 猫", "-1"]
LABELS = np.arange(40)[:, None] % np.arange(2, 7) == 0
COUNTS = np.array([1, 1, 1, 1, 2, 2, 3, 4])


def stage(grid, scores, fork=0):
    """Build a stage that searches one parameter. A string in `scores` is a failure's message."""
    ((name, values),) = grid.items()
    trials = tuple(
        TrialRecord({name: value}, (), fork, None, failure=score, run=f"{name}-{value}")
        if isinstance(score, str)
        else TrialRecord({name: value}, (), fork, score, run=f"{name}-{value}", own_epochs=4 - fork)
        for value, score in zip(values, scores, strict=True)
    )
    winner = max(range(len(trials)), key=lambda index: trials[index].score or 0)
    return StageRecord("", trials, winner, grids=grid, planned=len(trials))


def sweep(method, test_maps, *stages, name=None, knows=(), val_maps=(60, 60.2, 60.4), **changes):
    """Build a sweep on COCO with one seed for each of `test_maps`. `changes` override fields."""
    name = name or method
    fork = stages[-1].trials[0].fork if stages else 0
    only = TrialRecord({}, (), 0, 60.0, run=f"{name}-only", own_epochs=4)
    stages = stages or (StageRecord("", (only,), 0, planned=1),)
    seeds = tuple(
        TrialRecord(
            {"seed": n}, (), fork, val, run=f"{name}-{n}", epochs=4, best_epoch=3, test_map=t
        )
        for n, (t, val) in enumerate(zip(test_maps, val_maps, strict=False))
    )
    best = {key: str(value) for each in stages for key, value in each.best.parameters.items()}
    record = SweepRecord(
        id=name,
        run=f"{name}-run",
        dataset="coco",
        method=method,
        preset="probe",
        state="finished",
        started=1,
        command=f"tuner sweep coco {method} --data 'a`b``` & c'",
        versions={"torch": "2"},
        data_fingerprint="f00d",
        search="staged",
        prune=False,
        ablation=False,
        settings={"labels": "full" if method == "full" else "random", "positives": "1"},
        changed={},
        own={},
        best=best,
        limits={key: {"at_least": 0} for key in best},
        knows=knows,
        knowledge={"k_mean": 1.875, "k_max": 4},
        classes=CLASSES,
        splits={split: SplitRecord([0, 4, 2, 1, 1], False) for split in ("train", "val", "test")},
        stages=stages,
        seeds=seeds,
        planned_seeds=3,
        label_seed=None if method == "full" else changes.get("changed", {}).get("label_seed", 0),
    )
    return replace(record, **changes)


class FakeReader:
    """A `RunReader` that makes up curves and arrays instead of reading them from MLflow."""

    def curve(self, sweep, trial):
        return (50.0, 55.0, trial.score, 57.0)

    def scores(self, seed):
        """The higher the seed's test mAP, the better its logits separate the classes."""
        noise = np.sin(np.arange(LABELS.size) * 1.7 + seed.parameters["seed"]).reshape(LABELS.shape)
        logits = noise + LABELS * (seed.test_map - 50) / 10
        estimated = np.roll(COUNTS, 1) if "sigma" not in seed.run else COUNTS
        return {
            "test_logits": logits,
            "test_labels": LABELS,
            "classes": np.array(CLASSES),
            "val_thresholds": np.full(len(CLASSES), 0.6),
            "val_logits": logits,
            "val_single": LABELS & (LABELS.cumsum(axis=1) == 1),
            "train_cardinalities": COUNTS,
            "estimated_cardinalities": estimated,
            "distribution": np.array([0, 0.25, 0.25, 0.25, 0.25]),
        }

    def test_metrics(self, seed, skip_empty_classes):
        scores = self.scores(seed)
        return score_test_split(scores, skip_empty_classes).by_name if scores else {}


def arm(study, record, **factors):
    return ArmRecord(study, record.dataset, record.method, record.preset, factors, record)


def ablation_arm(study, method, test_maps, **factors):
    name = "-".join(f"{key}{value}" for key, value in factors.items())
    return arm(study, sweep(method, test_maps, name=name, ablation=True), **factors)


def paper_study():
    """Build a half-finished run of the cardinality paper's studies, and of a user's study."""
    warmup = stage({"lambda": [0.1, 0.2, 0.3]}, [58.0, 59.0, 60.0])
    gamma = stage({"gamma": [1e-5, 1e-4, 1e-3]}, [60.9, 61.0, "diverged in epoch 3"], fork=2)
    full, an = sweep("full", [68.0, 68.5, 69.0]), sweep("an", [54.0, 54.1, 54.5])
    cs = sweep("cs", [60.0, 60.4, 60.2], warmup, knows=["k_max", "k_mean"])
    cs_cd = sweep("cs_cd", [60.5, 60.3, 60.7], warmup, gamma, knows=["distribution", "k_max"])
    steepness = stage({"a": [1.0, 2.0, 3.0]}, [61.0, 62.0, 61.9], fork=2)
    cs_ic = sweep("cs_ic", [63.0, 63.2], warmup, steepness, knows=["counts"], state="unfinished")
    single = sweep("an", [53.0, 53.6, 53.5], name="single", changed={"validation": "single"})
    arms = [
        *(arm("comparison", each) for each in (full, an, cs, cs_cd, cs_ic)),
        ArmRecord("comparison", "coco", "role", "probe", {}, None),
        ArmRecord("comparison", "coco", "ll_r_boostlu", "probe", {}, None, "it needs images."),
        arm("single_validation", an),
        arm("single_validation", single, validation="single"),
        *(arm("outputs", each) for each in (an, cs)),
        ArmRecord("outputs", "coco", "em", "probe", {}, None),
        arm("estimator", cs_cd),
        *(arm("noisy_oracle", each) for each in (cs_cd, cs, full)),
        ablation_arm("noisy_oracle", "cs_oracle", [62.0, 62.5, 62.1], sigma=0.0),
        *(arm("sample_size", each) for each in (cs_cd, cs)),
        ablation_arm("sample_size", "cs_cd", [60.1, 60.2, 60.6], count_sample=10),
        arm("k_max", cs),
        ablation_arm("k_max", "cs", [59.0, 59.5, 59.1], k_max=2),
        ablation_arm("k_max", "cs", [60.0, 60.3, 60.3], k_max=10),
        arm("m", cs_ic),
        ablation_arm("m", "cs_ic", [62.0, 62.0, 62.6], m=1.0),
        ablation_arm("m", "cs_ic", [63.0, 63.1, 63.5], m="k_max"),
        ArmRecord("m", "coco", "cs_ic", "probe", {"m": 3.0}, None),
        arm("mine <b>", cs),
        ablation_arm("mine <b>", "cs", [59.0, 59.2, 59.7], weights="@a$b$.pt"),
    ]
    return StudyRecord("cardinality_paper", "study-run", "tuner study …", tuple(arms))


def build_report(studies=(), loose=(), reader=None, **options):
    """Return the document and the text of each finding."""
    options = {"runs_address": "http://127.0.0.1:5000", **options}
    subject = ReportInput(
        "Report", "tuner report", {"mlflow": "3"}, studies, loose, loose, **options
    )
    document, findings = assemble(subject, reader or FakeReader())
    return document, [finding.text for finding in findings]


def tables_in(document):
    return [block for block in document.walk() if isinstance(block, Table)]


def table_of(name, *sweeps, **options):
    """Return the table called `name` in a report on `sweeps`."""
    document, _ = build_report(loose=sweeps, **options)
    return next(table for table in tables_in(document) if table.name == name)


def findings_text(*sweeps):
    """Return the findings of a report on `sweeps`, one on each line."""
    _, findings = build_report(loose=sweeps)
    return "\n".join(findings)


def study_of(*arms):
    return StudyRecord("study", "run", "", arms)


def plugin_sweep(dataset, code, started, score=60):
    """Build a sweep of the plug-in method `aaa`, whose source has the hash `code`."""
    changes = {"dataset": dataset, "versions": {PLUGIN: code}, "started": started}
    return sweep("aaa", [score] * 3, name=f"{dataset}-{code}", **changes)

"""Reports in other metrics, without empty classes, and on other draws of the labels."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score

from analysis.document import Plot, Table
from tests.analysis.fixed_records import (
    CLASSES,
    LABELS,
    FakeReader,
    arm,
    build_report,
    paper_study,
    study_of,
    sweep,
    table_of,
    tables_in,
)

AN, WAN = sweep("an", [54, 55, 56]), sweep("wan", [60, 61, 62])


def mean_over_seeds(record, score, reader=None):
    arrays = map((reader or FakeReader()).scores, record.seeds)
    return 100 * np.mean([score(each["test_labels"], each["test_logits"]) for each in arrays])


def micro_f1(labels, logits):
    return f1_score(labels, logits > 0, average="micro")


def test_each_metric_gets_its_tables_gaps_and_answer():
    document, _ = build_report(loose=[AN, WAN], metrics=["of1", "map"])
    tables = {table.name: table for table in tables_in(document)}
    an, wan = mean_over_seeds(AN, micro_f1), mean_over_seeds(WAN, micro_f1)
    assert [row[1].number for row in tables["table1"].rows] == pytest.approx([an, wan])
    assert tables["table1"].header == ["Method", "coco (probe)"]  # The paper published only mAP.
    assert [row[1].number for row in tables["table1-map"].rows] == [55, 61]
    assert tables["gaps"].rows[0][3].number == pytest.approx(wan - an)
    assert f"“wan” has the highest test OF1: {wan:.2f}" in document.blocks[0].blocks[0]
    usual = tables["metrics-coco-probe"]
    assert usual.rows[0][usual.header.index("OF1")].number == pytest.approx(an)


def test_nothing_says_map_when_another_metric_selected():
    study = paper_study()

    def on_auc(record):
        stages = tuple(replace(stage, metric="auc") for stage in record.stages)
        return replace(record, metric="auc", stages=stages)

    copies = {each.sweep: on_auc(each.sweep) for each in study.arms if each.sweep}
    arms = tuple(replace(each, sweep=copies.get(each.sweep)) for each in study.arms)
    document, findings = build_report([replace(study, arms=arms)])
    texts = list(findings)
    for block in document.walk():
        if isinstance(block, Plot):
            texts += [block.caption, getattr(block.draw.args[0], "y_label", "")]
        elif isinstance(block, Table) and not block.name.startswith("metrics-"):
            texts += [block.caption, block.note, *block.header]
        elif isinstance(block, str):
            texts.append(block)
    assert not [text for text in texts if "mAP" in text]
    assert {"validation AUC (%)", "test AUC (%)", "Validation AUC", "Test AUC"} <= set(texts)


def test_sweeps_that_selected_on_different_metrics_have_rows_of_their_own():
    on_f1 = sweep("an", [50, 51, 52], name="f1", metric="of1", started=2)
    document, findings = build_report(loose=[AN, on_f1])
    tables = {table.name: table for table in tables_in(document)}
    rows = [(row[0].text, row[1].number) for row in tables["table1"].rows]
    assert rows == [("an", 55), ("an (selected on OF1)", 51)] and "table1-of1" in tables
    assert "selected on different validation metrics: mAP and OF1" in tables["table1"].note
    assert any("the metrics that selected differ" in finding for finding in findings)
    alone = table_of("table1", on_f1)
    assert alone.rows[0][0].text == "an" and "Test OF1" in alone.caption


class WithAnEmptyClass(FakeReader):
    def scores(self, seed):
        return super().scores(seed) | {"test_labels": LABELS & (np.arange(len(CLASSES)) > 0)}


def test_empty_classes_are_counted_or_left_out_and_the_tables_say_which():
    reader = WithAnEmptyClass()
    document, findings = build_report(loose=[AN], reader=reader)
    assert "count as 0 in a mean over classes: 1 of 5 on coco" in tables_in(document)[0].note
    assert any("--skip-empty-classes" in finding for finding in findings)

    document, findings = build_report(loose=[AN], reader=reader, skip_empty_classes=True)
    tables = {table.name: table for table in tables_in(document)}
    expected = mean_over_seeds(AN, lambda y, z: average_precision_score(y[:, 1:], z[:, 1:]), reader)
    assert tables["table1"].rows[0][1].number == pytest.approx(expected)
    assert "leave out the classes without a test positive: 1 of 5" in tables["table1"].caption
    by_class = tables["class-ap-coco-probe"].rows
    assert [row[0].text for row in by_class] == CLASSES[1:]
    assert np.mean([row[2].number for row in by_class]) == pytest.approx(expected)
    assert not any("--skip-empty-classes" in finding for finding in findings)


class WithoutSomeFiles(FakeReader):
    def scores(self, seed):
        return None if seed.run.startswith("an-") or seed.run == "wan-0" else super().scores(seed)


def test_a_metric_that_is_neither_recorded_nor_stored_is_a_marked_blank():
    seeds = tuple(replace(seed, test_metrics={"auc": 70.0}) for seed in AN.seeds)
    recorded = replace(AN, method="em", id="em", seeds=seeds)
    document, findings = build_report([], [AN, recorded, WAN], WithoutSomeFiles(), metrics=["auc"])
    table = tables_in(document)[0]
    an, em, wan = (row[1] for row in table.rows)
    assert (an.text, an.number, em.number) == ("no scores", None, 70)
    assert wan.text.endswith("(2 of 3 seeds)") and wan.runs == ("wan-1", "wan-2")
    assert "“no scores” means" in table.note
    assert any("test AUC leaves out the seeds of an, wan" in finding for finding in findings)


def drawn(method, scores, draw):
    return sweep(method, scores, name=f"{method}-{draw}", changed={"label_seed": draw})


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (3, "All seeds share one draw of the observed labels, draw 3."),
        ("each", "Each seed has its own draw of the observed labels"),
    ],
)
def test_tables_say_which_draws_were_used(draw, expected):
    for name in ("table1", "gaps"):
        assert expected in table_of(name, drawn("an", [1, 2], draw), drawn("em", [3, 5], draw)).note


def test_other_draws_get_a_column_in_which_all_labels_are_the_bound_too():
    full, each = sweep("full", [70] * 3), drawn("an", [50, 51, 52], "each")
    as_studies = [study_of(arm("comparison", full), arm("comparison", an)) for an in (AN, each)]
    for request in ({"loose": [full, AN, each]}, {"studies": as_studies}):
        table, gaps, *_ = tables_in(build_report(**request)[0])
        columns = dict(zip(table.header, zip(*table.rows, strict=True), strict=True))
        assert [cell.number for cell in columns["coco (probe)"]] == [70, 55]
        assert [cell.number for cell in columns["coco (probe, label_seed=each)"]] == [70, 51]
        assert "The draws of the observed labels differ" in table.note
        assert [(row[1].text, row[3].number) for row in gaps.rows] == [("full", 15), ("full", 19)]


def test_a_difference_between_draws_is_not_paired():
    # Seed by seed, the difference is exactly 1, and its interval would be that alone.
    other = replace(drawn("an", [55, 56, 57], 1), ablation=True)
    study = study_of(arm("mine", AN), arm("mine", other, label_seed=1))
    document, _ = build_report([study])
    table = tables_in(document)[0]
    assert table.rows[1][-1].text == "+1.00 [−1.27, +3.27] unpaired" and "Welch" in table.note
    assert "1.00 points on other labels, which is within the noise" in document.blocks[0].blocks[0]

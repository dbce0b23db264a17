from dataclasses import replace

import pytest

from analysis.records import ArmRecord
from analysis.report.names import Names
from tests.analysis.fixed_records import (
    arm,
    build_report,
    plugin_sweep,
    study_of,
    sweep,
    table_of,
    tables_in,
)


def test_other_settings_and_data_get_columns_and_the_latest_scored_sweep_is_shown():
    table = table_of(
        "table1",
        sweep("wan", [90], name="older and better"),
        sweep("wan", [55], name="newer", started=2),
        sweep("wan", [], name="newest, unfinished", started=3),
        sweep("wan", [56], name="lr", changed={"lr": 0.1}),
        sweep("wan", [57], name="data", data_fingerprint="beef"),
    )
    assert list(table.header[1:]) == [
        "coco (probe), data f00d",
        "coco (probe, lr=0.1)",
        "coco (probe), data beef",
    ]
    assert [cell.number for cell in table.rows[0][1:]] == [55, 56, 57]


@pytest.mark.parametrize("own", [{"lambda": 5.0}, {"positives": "1,3"}])
def test_a_fixed_parameter_or_a_searched_setting_makes_a_row_of_its_own(own):
    tuned, other = sweep("cs", [60]), sweep("cs", [40], name="other", own=own, started=2)
    first, second = table_of("table1", tuned, other).rows
    assert [cell.text for cell in first] == ["cs", "60.00 (1 of 3 seeds)", "71.35 ± 0.10"]
    assert next(iter(own)) in second[0].text and second[2].number is None


def tables_of(*studies):
    document, _ = build_report(studies)
    return tables_in(document)


def test_a_study_that_stopped_before_its_first_record_leaves_no_column():
    stopped = study_of(ArmRecord("comparison", "coco", "wan", "probe", {}, None))
    assert tables_of(stopped)[0].rows[0][1].text == "missing"
    table = tables_of(stopped, study_of(arm("comparison", sweep("wan", [55]))))[0]
    assert table.header == ["Method", "coco (probe)"]


def test_the_latest_study_is_shown_even_if_it_reuses_an_older_sweep():
    first, edited = plugin_sweep("t", "01", 1), plugin_sweep("t", "02", 2, score=70)
    rival = sweep("wan", [50] * 3, dataset="t")
    studies = [
        study_of(arm("comparison", own), arm("comparison", rival)) for own in (edited, first)
    ]
    table = tables_of(*studies)[0]
    assert [(row[0].text, row[1].number) for row in table.rows] == [("wan", 50), ("aaa", 60)]
    assert "Published" not in table.note


def test_a_fast_search_does_not_replace_the_staged_one():
    fast = sweep("cs", [59], name="fast", search="fast", started=2)
    rows = table_of("table1", sweep("cs", [60]), fast).rows
    assert [(row[0].text, row[1].number) for row in rows] == [("cs", 60), ("cs (fast)", 59)]


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        ([{"cs": "Ours"}, {"wan": "Ours"}], {"Ours (cs)": 60, "Ours (wan)": 50}),
        ([{"cs": "wan"}, {}], {"wan (cs)": 60, "wan": 50}),
    ],
)
def test_two_methods_with_one_display_name_keep_their_own_rows(names, rows):
    sweeps = sweep("cs", [60] * 3), sweep("wan", [50] * 3)
    studies = [
        replace(study_of(arm("comparison", each)), method_names=own)
        for each, own in zip(sweeps, names, strict=True)
    ]
    assert {row[0].text: row[1].number for row in tables_of(*studies)[0].rows} == rows


def test_two_settings_with_one_display_name_are_both_printed():
    names = Names(settings={"eta": "weight", "phi": "weight"})
    assert names.assignments({"eta": 1, "phi": 2}) == "weight=1 weight=2"

"""The tables and figures of a study file, from made-up records."""

import math
from dataclasses import replace

import pytest

from analysis.document import Plot, Table
from analysis.formats.files import save_figure
from analysis.records import PointRecord
from analysis.report.ablations import k_max_blocks, study_file_blocks
from analysis.report.groups import group_arms
from tests.analysis.fixed_records import FakeReader, arm, study_of, sweep

BASE_SETTINGS = {"lr": "0.01", "ema": "0", "lambda": "0.3", "augmentation": "strong"}
AWKWARD = r"_$\frac{$ 50% & <b>"


def varied(score, method="cs", point=None, study="mine", **factors):
    """An arm whose seeds score 1 below, at and 1 above `score`."""
    settings = {**BASE_SETTINGS, **{key: str(value) for key, value in factors.items()}}
    if method == "an":
        del settings["lambda"]
    is_held = bool(factors.keys() - {"method"})
    scores = [score - 1, score, score + 1]
    record = sweep(method, scores, name=f"{method}{factors}", settings=settings, ablation=is_held)
    return replace(arm(study, record), factors=factors, point=point)


def named(position, name, score, ticks=(), **changes):
    point = PointRecord(name, position, tuple(changes), ticks)
    method = changes.pop("method", "cs")
    result = varied(score, method, point, **changes)
    return replace(result, factors={"method": method, **changes}) if method != "cs" else result


def of_method(method, score, **factors):
    return replace(varied(score, method, **factors), factors={"method": method, **factors})


def report_of(*arms, blocks=study_file_blocks, **names):
    """Return the table as rows of text, its note, and the data of each figure."""
    (group,) = group_arms([replace(study_of(*arms), **names)], [])
    made = list(blocks(group, FakeReader()))
    (table,) = (block for block in made if isinstance(block, Table))
    rows = [[cell.text.partition(" [")[0] for cell in row] for row in table.rows]
    plots = [block for block in made if isinstance(block, Plot)]
    return [list(table.header), *rows], table.note, plots


def data_of(plot):
    return plot.draw.args[0]


def test_a_tick_marks_what_each_variant_keeps():
    rows, note, (plot,) = report_of(
        named(4, "ours", 60),
        named(0, "AN", 50, method="an"),
        named(1, "no term", 55, **{"lambda": 0.0}),
        named(2, "flips", 58, augmentation="flip"),
        named(3, "+ EMA", 61, ema=0.99),
        method_names={"cs": "CS"},
        setting_names={"ema": "EMA", "augmentation": "Strong"},
    )
    assert rows == [
        ["Variant", "Method", "EMA", "Strong", "λ", "Test mAP", "Against the base"],
        ["AN", "an", "–", "✓", "–", "50.00 ± 1.00", "−10.00"],
        ["no term", "CS", "–", "✓", "–", "55.00 ± 1.00", "−5.00"],
        ["flips", "CS", "–", "flip", "✓", "58.00 ± 1.00", "−2.00"],
        ["+ EMA", "CS", "✓", "✓", "✓", "61.00 ± 1.00", "+1.00"],
        ["ours (base)", "CS", "–", "✓", "✓", "60.00 ± 1.00", "–"],
    ]
    assert "EMA=0.99, Strong=strong, lambda=0.3" in note and "search of their own: AN." in note
    assert (data_of(plot).means, data_of(plot).base) == ((50, 55, 58, 61, 60), 60)


def test_the_files_own_ticks_replace_those_of_the_settings():
    rows, _, _ = report_of(named(1, "both", 60, ("A", "B")), named(0, "A", 55, ("A",), ema=0.9))
    assert [row[:3] for row in rows] == [
        ["Variant", "A", "B"],
        ["A", "✓", "–"],
        ["both (base)", "✓", "✓"],
    ]


def test_a_point_with_the_bases_values_stands_for_it():
    rows, _, _ = report_of(named(0, "", 60), named(1, "ours", 60, lr=0.01), named(2, "x", 5, lr=1))
    assert [(row[0], row[-1]) for row in rows[1:]] == [("ours (base)", "–"), ("x", "−55.00")]
    k_max = [varied(60, study="k_max", **each) for each in ({}, {"k_max": 2}, {"k_max": 4})]
    rows, _, _ = report_of(*k_max, blocks=k_max_blocks)
    assert [row[:2] for row in rows[1:]] == [["cs", "k_max=2"], ["cs (base)", "k_max=4"]]


def test_one_factor_gives_a_line_and_lists_the_base_once():
    rows, _, (plot,) = report_of(varied(60), varied(60, lr=0.01), varied(60, lr=0.001))
    assert [row[:2] for row in rows] == [["Method", "lr"], ["cs (base)", "0.01"], ["cs", "0.001"]]
    lines = data_of(plot)
    assert (lines.values, lines.series[0].y_std, lines.levels) == ([0.001, 0.01], (1, 1), [])


def test_a_base_that_no_point_repeats_keeps_its_row_and_gets_a_level():
    rows, note, (plot,) = report_of(varied(60), varied(50, lr=1.0), varied(55, lr=0.1))
    assert [row[0] for row in rows[1:]] == ["cs (base)", "cs", "cs"] and "has lr=0.01" in note
    lines = data_of(plot)
    assert (lines.series[0].y, lines.levels[0].value) == ((55, 50), 60)


def test_two_factors_give_a_heat_map_in_the_order_of_the_names():
    cells = {(0.01, 0.0): 60, (0.01, 0.9): 61, (0.1, 0.0): 50}
    arms = [varied(score, lr=lr, ema=ema) for (lr, ema), score in cells.items()]
    unfinished = replace(varied(0, lr=0.1, ema=0.9), sweep=None)
    arms[0] = replace(arms[0], sweep=varied(60, lr=0.01).sweep)
    rows, _, (plot,) = report_of(varied(60), *arms, unfinished, setting_names={"ema": "EMA"})
    heat_map = data_of(plot)
    assert rows[0][:3] == ["Method", "EMA", "lr"] and rows[-1][3] == "missing"
    assert (heat_map.y_label, heat_map.columns, heat_map.base) == ("EMA", ["0.01", "0.1"], (0, 0))
    assert heat_map.scores == [[60, 50], [61, pytest.approx(math.nan, nan_ok=True)]]


def test_methods_come_in_their_order_and_one_without_the_factor_is_a_level():
    arms = [varied(60), *(of_method("cs", 55, **{"lambda": each}) for each in (1.0, 2.0))]
    rows, _, plots = report_of(*arms, of_method("an", 50), method_names={"an": "AN"})
    assert [row[0] for row in rows[1:]] == ["AN", "cs (base)", "cs", "cs"]
    assert [(level.label, level.value) for level in data_of(plots[0]).levels] == [
        ("AN", 50),
        ("base", 60),
    ]


def test_a_name_is_never_read_as_mathtext(tmp_path):
    names = {"method_names": {"cs": AWKWARD}, "setting_names": {"lr": AWKWARD, "method": AWKWARD}}
    crossed = [of_method(method, 50, lr=lr) for method in ("cs", "em") for lr in (0.1, 1.0)]
    lines, heat_map = report_of(*crossed, **names)[2]
    (dots,) = report_of(named(0, AWKWARD, 60))[2]
    for plot in (lines, heat_map, dots):
        figure = plot.draw()
        save_figure(lambda figure=figure: figure, tmp_path, "figure")
        texts = [text.get_text() for text in figure.findobj(lambda each: hasattr(each, "get_text"))]
        assert any(r"_\$\frac{\$" in text for text in texts)

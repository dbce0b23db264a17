from dataclasses import replace

import pytest

from tests.analysis.fixed_records import (
    ablation_arm,
    arm,
    build_report,
    findings_text,
    plugin_sweep,
    stage,
    study_of,
    sweep,
)


def test_a_clear_winner_inside_its_grid_gives_no_finding():
    inner = stage({"lambda": [0.1, 0.2, 0.3]}, [50, 60, 55])
    assert not findings_text(sweep("cs", [60, 61, 62], inner, preset="small"))


def test_a_method_that_loses_to_logistic_regression_is_named():
    rivals = sweep("an", [57, 58, 59]), sweep("em", [63, 64, 65])
    assert "there is no row for logistic regression" in findings_text(*rivals)
    text = findings_text(*rivals, sweep("logistic", [60, 60, 60]))
    (finding,) = (
        line for line in text.splitlines() if "logistic regression" in line or "lose to" in line
    )
    assert "these lose to logistic: an (2.00" in finding and "em (" not in finding


@pytest.mark.parametrize(
    ("scores", "expected", "unexpected"),
    [
        ([50, 55, 60], "Extend it with --grid lambda=0.1,0.2,0.3,0.4,0.5", "noise"),
        ([50, 60, 59.9], "within seed noise for λ (0.10)", "edge"),
        ([59.9, 60, 59.9], "made no difference for λ (0.10)", "runner-up"),
        ([60, 60, 60], "made no difference", "edge"),
        ([50, 60, "diverged\ntrace"], "1 of 3 trials of stage λ failed: diverged", "trace"),
    ],
)
def test_a_stage_is_audited(scores, expected, unexpected):
    text = findings_text(sweep("cs", [60, 61, 62], stage({"lambda": [0.1, 0.2, 0.3]}, scores)))
    assert expected in text and unexpected not in text


def test_unequal_budgets_and_information_are_named():
    wide = stage({"a": list(range(79))}, range(79))
    text = findings_text(sweep("an", [55]), sweep("cs_ic", [58], wide, knows=["counts"]))
    assert "Configurations tried: 1 for an; 79 for cs_ic" in text
    assert "cs_ic knew each image's label count" in text
    assert "unequal" not in findings_text(sweep("an", [55]), sweep("wan", [56]))


def test_a_row_that_mixes_two_versions_of_a_plug_in_is_named():
    old, new, newer = (
        plugin_sweep("voc", "01", 1),
        plugin_sweep("t", "02", 2),
        plugin_sweep("voc", "02", 3),
    )
    assert "aaa on voc (probe) ran code 01, and its latest sweep 02" in findings_text(old, new)
    assert "ran code" not in findings_text(old, new, newer)


def test_the_grid_flag_names_the_method_if_another_has_a_different_grid():
    def searched(method, key, least=1.0):
        return sweep(method, [60] * 3, stage({key: [least, 2.0]}, [50, 60]))

    sweeps = searched("em", "alpha", 0.5), searched("mine", "alpha"), searched("cs", "lambda")
    study = study_of(*(arm("comparison", each) for each in sweeps))
    said = "\n".join(build_report([study])[1])
    assert "again with --grid mine.alpha=1,2,4,8" in said and "with --grid lambda=1," in said


@pytest.mark.parametrize(
    ("fork", "best_epochs", "expected"),
    [
        (0, [4, 4, 4], "the last epoch, 4, was the best on every seed."),
        (2, [4, 3, 3], "the last epoch, 4, was the best on 1 of 3 seeds, 2 epochs after the fork."),
        (2, [3, 4, 4], "was the best on 2 of 3 seeds"),
        (3, [4, 4, 4], "the last epoch, 4, is the only one after the fork"),
        (2, [3, 3, 4], None),
    ],
)
def test_a_best_epoch_that_is_the_last_is_named(fork, best_epochs, expected):
    record = sweep("cs_cd", [60] * 3, stage({"a": [1, 2]}, [50, 60], fork))
    seeds = zip(record.seeds, best_epochs, strict=True)
    text = findings_text(replace(record, seeds=tuple(replace(s, best_epoch=e) for s, e in seeds)))
    assert expected in text if expected else "last epoch" not in text


@pytest.mark.parametrize(
    ("last_point", "expected"),
    [
        ([60.0, 61.2, 62.4], "Its 3 points span 0.20, and the std over seeds is 1.07."),
        ([60.5, 61.5, 62.5], None),  # It leads by as much on each seed.
        ([64.0, 62.0, 62.0], "the 95% interval of the gap between any two holds 0."),
        ([63.0, 64.0, 65.0], None),
    ],
)
def test_a_sensitivity_curve_within_noise_is_named(last_point, expected):
    points = {0.1: [60, 61, 62], 0.2: [61, 60, 62], 0.3: last_point}
    study = study_of(*(ablation_arm("mine", "cs", points[lr], lr=lr) for lr in points))
    found = [text for text in build_report([study])[1] if "whole curve" in text]
    assert len(found) == bool(expected)
    for text in found:
        assert "test mAP against lr is within seed noise for cs" in text and expected in text


def test_a_fast_search_is_checked_against_its_whole_grid():
    coarse = stage({"lambda": [0.2, 0.4, 0.7]}, [50, 55, 60])
    whole = {"lambda": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]}
    for scores, is_on_edge in (([50, 60, 55], False), ([50, 60, 65], True)):
        fine = replace(stage({"lambda": [0.6, 0.7, 0.8]}, scores), grids=whole, refined=True)
        record = sweep("cs", [60, 61, 62], coarse, fine, search="fast")
        assert ("on the high edge" in findings_text(record)) == is_on_edge
    assert [each.name for each in record.stages] == ["λ", "λ, refined"]

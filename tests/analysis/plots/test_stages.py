import io
from dataclasses import replace

import numpy as np

from analysis.plots.stages import colour_floor, draw_scores, draw_stage, score_grid
from analysis.records import StageRecord, TrialRecord


def stage_of(*trials, winner=0):
    return StageRecord("", tuple(TrialRecord(p, (1.0, 2.0), 1, s) for p, s in trials), winner)


def test_rows_and_columns_are_sorted_by_value():
    cells = [((0.5, 0.3), 1.0), ((0.5, 0.1), None), ((0.2, 0.3), 9.0), ((0.2, 0.1), 4.0)]
    grid = score_grid(stage_of(*(({"eta": e, "phi": p}, s) for (e, p), s in cells), winner=2))
    assert (grid.row_name, grid.rows) == ("η", ["0.2", "0.5"])
    assert (grid.column_name, grid.columns) == ("φ", ["0.1", "0.3"])
    np.testing.assert_array_equal(grid.scores, [[4, 9], [np.nan, 1]])
    assert grid.winner == (0, 1)


def test_a_file_name_stays_text_and_a_failure_is_marked():
    figure = draw_stage(stage_of(({"weights": r"a$\x$.pt"}, 3.0), ({"weights": "b"}, None)))
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in figure.axes[0].texts] == ["failed"]


def test_a_very_low_score_does_not_stretch_the_colour_scale():
    even = np.linspace(70, 74, 9)
    assert colour_floor(even) is None
    assert colour_floor(np.array([26, *even[1:], np.nan])) == 68


def test_every_axis_names_the_metric_that_selected():
    line = stage_of(({"a": 1}, 3.0), ({"a": 2}, 4.0))
    heat_map = stage_of(({"a": 1, "b": 1}, 3.0), ({"a": 2, "b": 1}, 4.0))
    for stage in (replace(each, metric="of1") for each in (line, heat_map)):
        figures = draw_stage(stage), draw_scores(stage, None)
        labels = [axes.get_ylabel() for figure in figures for axes in figure.axes]
        assert sorted(label for label in labels if label != "a") == [
            "best validation OF1 (%)",
            "best validation OF1 (%)",
            "validation OF1 (%)",
        ]

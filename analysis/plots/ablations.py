"""Draws the figures of a study file: lines with bands, a heat map, or a dot for each row.

Every label may be a user's own text, so none is read as Matplotlib's mathtext.
"""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.plots.charts import (
    BLUE,
    COLOURS,
    GREY,
    HorizontalLine,
    Series,
    add_legend,
    column_figure,
    plain,
    set_ticks,
    tick_positions,
)
from search_spaces.settings import Value, format_value

_MARKERS = "os^Dv<>"
_LOGARITHMIC_RATIO = 20
"""Values whose ends are at least this many times apart get a logarithmic axis."""
_CHARACTERS_PER_AXIS = 38
_MAX_PRINTED_COLUMNS = 8
_MAX_PRINTED_ROWS = 12


@dataclass(frozen=True)
class Lines:
    """A score against one factor. The `x` of a series holds indices into `values`."""

    x_label: str
    y_label: str
    values: Sequence[Value]
    series: Sequence[Series]
    levels: Sequence[HorizontalLine] = ()


@dataclass(frozen=True)
class HeatMap:
    """A score against two factors. A missing score is NaN."""

    x_label: str
    y_label: str
    score_label: str
    columns: Sequence[str]
    rows: Sequence[str]
    scores: Sequence[Sequence[float]]
    base: tuple[int, int] | None = None
    """The row and the column of the base, which gets a frame."""


@dataclass(frozen=True)
class Dots:
    """A mean and a standard deviation for each name."""

    score_label: str
    names: Sequence[str]
    means: Sequence[float]
    stds: Sequence[float]
    base: float | None = None


def draw_lines(lines: Lines) -> Figure:
    figure, axes = column_figure(2.3)
    positions = _lay_out_axis(axes, lines.values)
    for index, series in enumerate(lines.series):
        x, y, std = positions[list(map(int, series.x))], np.array(series.y), np.array(series.y_std)
        colour, marker = COLOURS[index % len(COLOURS)], _MARKERS[index % len(_MARKERS)]
        axes.plot(x, y, marker=marker, color=colour, ms=3.5, lw=1.2, label=_entry(series.label))
        if len(x) > 1:
            axes.fill_between(x, y - std, y + std, color=colour, alpha=0.2, linewidth=0)
        else:
            axes.errorbar(x, y, std, color=colour, lw=1, capsize=2)
    for index, level in enumerate(lines.levels, start=len(lines.series)):
        colour = COLOURS[index % len(COLOURS)]
        axes.axhline(level.value, color=colour, linestyle="--", lw=1, label=_entry(level.label))
        low, high = level.value - level.std, level.value + level.std
        axes.axhspan(low, high, color=colour, alpha=0.12, linewidth=0)
    axes.set(xlabel=_wrapped(lines.x_label, 48), ylabel=_wrapped(lines.y_label, 32))
    axes.ticklabel_format(axis="y", useOffset=False)
    add_legend(figure, axes)
    return figure


def _lay_out_axis(axes: Axes, values: Sequence[Value]) -> np.ndarray:
    """Put a tick at each value, and return their positions. Numbers are to scale if they fit."""
    names = [plain(format_value(value)) for value in values]
    if len(values) > 1 and not any(isinstance(value, str | bool) for value in values):
        numbers = np.array(values, dtype=float)
        is_logarithmic = numbers.min() > 0 and numbers.max() >= _LOGARITHMIC_RATIO * numbers.min()
        scaled = np.log10(numbers) if is_logarithmic else numbers
        shown = list(tick_positions(len(values)))
        widths = np.array([len(names[index]) for index in shown])
        gaps = np.diff(scaled[shown]) / np.ptp(scaled) * _CHARACTERS_PER_AXIS
        if (gaps >= (widths[1:] + widths[:-1]) / 2).all():
            axes.set_xticks(scaled[shown], [names[index] for index in shown])
            return scaled
    set_ticks(axes, names)
    axes.set_xlim(-0.4, len(values) - 0.6)
    return np.arange(len(values))


def draw_heat_map(heat_map: HeatMap) -> Figure:
    scores = np.array(heat_map.scores)
    rows, columns = scores.shape
    figure, axes = column_figure(min(3.4, 1.2 + 0.35 * rows))
    image = axes.imshow(scores, cmap="viridis", origin="lower", aspect="auto")
    bar = figure.colorbar(image, label=_wrapped(heat_map.score_label, 24))
    bar.ax.ticklabel_format(useOffset=False)
    if columns <= _MAX_PRINTED_COLUMNS and rows <= _MAX_PRINTED_ROWS:
        size = 7 if columns <= 5 else 5
        is_bright = scores > np.nanmin(scores) + 0.55 * (np.nanmax(scores) - np.nanmin(scores))
        for (row, column), score in np.ndenumerate(scores):
            is_missing = math.isnan(score)
            colour = "black" if is_missing or is_bright[row, column] else "white"
            text = "–" if is_missing else f"{score:.2f}"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)
    if heat_map.base:
        row, column = heat_map.base
        frame: dict[str, Any] = {
            "fill": False,
            "edgecolor": "red",
            "linewidth": 1.2,
            "clip_on": False,
        }
        axes.fill(
            column + np.array([-1, 1, 1, -1]) / 2, row + np.array([-1, -1, 1, 1]) / 2, **frame
        )
    set_ticks(axes, list(map(plain, heat_map.columns)))
    shown = tick_positions(rows)
    axes.set_yticks(shown, [plain(heat_map.rows[row]) for row in shown])
    axes.set(xlabel=_wrapped(heat_map.x_label, 36), ylabel=_wrapped(heat_map.y_label, 24))
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(-0.5, rows - 0.5))
    return figure


def draw_dots(dots: Dots) -> Figure:
    labels = [_wrapped(name, 22) for name in dots.names]
    row_inches = 0.1 + 0.12 * max(label.count("\n") + 1 for label in labels)
    figure, axes = column_figure(0.6 + row_inches * len(labels))
    rows = range(len(labels))
    if dots.base is not None:
        axes.axvline(dots.base, color=GREY, linestyle="--", linewidth=0.9)
    axes.errorbar(dots.means, rows, xerr=dots.stds, fmt="o", color=BLUE, ms=3.5, lw=1, capsize=2)
    axes.set_yticks(rows, labels)
    axes.set(xlabel=_wrapped(dots.score_label, 32), ylim=(len(labels) - 0.4, -0.6))
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.tick_params(axis="y", length=0)
    return figure


def _wrapped(text: str, width: int) -> str:
    """Wrap a label onto at most three lines, and escape its dollar signs."""
    return textwrap.fill(text, width, max_lines=3, placeholder="…").replace("$", r"\$")


def _entry(label: str) -> str:
    """Matplotlib leaves a label that starts with an underscore out of the legend."""
    text = _wrapped(label, 48)
    return f" {text}" if text.startswith("_") else text

"""Draws one stage of a sweep: the score of each trial, and the learning curves."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from analysis.plots.charts import (
    BLUE,
    GREY,
    VERMILION,
    add_legend,
    column_figure,
    plain,
    set_ticks,
    tick_positions,
)
from analysis.records import StageRecord, symbol
from search_spaces.metrics import LABELS
from search_spaces.settings import Value, format_value, value_sort_key

_STATE_MARKS = {"failed": "×", "pruned": "·", "unfinished": "?"}
_MAX_STATE_MARKS = 400
_CHARACTERS_PER_LABEL = 32
_MAX_PRINTED_COLUMNS, _MAX_PRINTED_ROWS = 6, 12
"""A larger heat map has no room to print the score in each cell."""


@dataclass(frozen=True)
class ScoreGrid:
    """A stage's scores as a matrix.

    The last parameter gives the columns, and each combination of the others gives a row.
    """

    row_name: str
    column_name: str
    rows: list[str]
    columns: list[str]
    scores: np.ndarray
    """NaN where a trial has not finished."""
    states: Mapping[tuple[int, int], str]
    """The state of each trial that has no score, by row and column."""
    winner: tuple[int, int] | None
    """The winner's row and column."""


def score_label(metric: str) -> str:
    """Name the axis of trials' scores."""
    return f"best {curve_label(metric)}"


def curve_label(metric: str) -> str:
    """Name the axis of a learning curve."""
    return f"validation {LABELS[metric]} (%)"


def score_grid(stage: StageRecord, name_of: Callable[[str], str] = symbol) -> ScoreGrid:
    names = [plain(name_of(name)) for name in stage.trials[0].parameters]
    values = [tuple(trial.parameters.values()) for trial in stage.trials]
    rows = _sorted_indices({each[:-1] for each in values})
    columns = _sorted_indices({each[-1:] for each in values})
    cells = [(rows[each[:-1]], columns[each[-1:]]) for each in values]
    states = {}
    scores = np.full((len(rows), len(columns)), np.nan)
    for cell, trial in zip(cells, stage.trials, strict=True):
        scores[cell] = np.nan if trial.score is None else trial.score
        if trial.score is None:
            states[cell] = trial.state
    return ScoreGrid(
        row_name=", ".join(names[:-1]),
        column_name=names[-1] if names else "",
        rows=list(map(_label, rows)),
        columns=list(map(_label, columns)),
        scores=scores,
        states=states,
        winner=None if stage.winner is None else cells[stage.winner],
    )


def _sorted_indices(values: set[tuple[Value, ...]]) -> dict[tuple[Value, ...], int]:
    ordered = sorted(values, key=lambda each: list(map(value_sort_key, each)))
    return {each: index for index, each in enumerate(ordered)}


def _label(values: tuple[Value, ...]) -> str:
    return plain(", ".join(map(format_value, values)))


def draw_stage(stage: StageRecord) -> Figure:
    """Draw the scores beside the learning curves, as `tuner sweep` saves them for each stage."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(stage.title)
    shows_scores = len(stage.trials) > 1
    panels = figure.subplots(1, 2 if shows_scores else 1, squeeze=False)[0]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    if shows_scores:
        _draw_scores(panels[0], stage, None, symbol)
    _draw_curves(panels[-1], stage)
    return figure


def draw_scores(
    stage: StageRecord, seed_std: float | None, name_of: Callable[[str], str] = symbol
) -> Figure:
    """Draw the scores alone, for a report.

    `seed_std` is the winner's std over seeds, and `name_of` gives a parameter's name on an axis.
    """
    figure, axes = column_figure(2.3 if stage.joint or len(stage.grids) == 1 else 2.7)
    _draw_scores(axes, stage, seed_std, name_of)
    add_legend(figure, axes)
    return figure


def _draw_scores(
    axes: Axes, stage: StageRecord, seed_std: float | None, name_of: Callable[[str], str]
) -> None:
    label = textwrap.fill(score_label(stage.metric), _CHARACTERS_PER_LABEL)
    axes.set_ylabel(label)
    if stage.joint:
        scores = np.array([trial.score for trial in stage.trials], float)
        _draw_points(axes, np.arange(1, len(scores) + 1), scores, stage.winner, seed_std, "o")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("trial")
        return
    grid = score_grid(stage, name_of)
    if len(grid.rows) > 1:
        _draw_heat_map(axes, grid, seed_std, label)
    else:
        winner = grid.winner[1] if grid.winner else None
        _draw_points(axes, np.arange(len(grid.columns)), grid.scores[0], winner, seed_std, "o-")
        for (_, column), state in list(grid.states.items())[:_MAX_STATE_MARKS]:
            style = {"ha": "center", "rotation": 90, "transform": axes.get_xaxis_transform()}
            axes.text(column, 0.03, state, style)
        axes.set_xlim(-0.5, len(grid.columns) - 0.5)
    set_ticks(axes, grid.columns)
    axes.set_xlabel(grid.column_name)


def _draw_points(
    axes: Axes, x: np.ndarray, y: np.ndarray, winner: int | None, seed_std: float | None, style: str
) -> None:
    axes.plot(x, y, style, color=BLUE, markersize=4, linewidth=1)
    if winner is not None:
        axes.plot(x[winner], y[winner], "D", color=VERMILION, markersize=6, label="winner")
    if winner is not None and seed_std:
        band = y[winner] - seed_std, y[winner] + seed_std
        axes.axhspan(*band, color=VERMILION, alpha=0.12, linewidth=0, label="± std over seeds")
    axes.ticklabel_format(axis="y", useOffset=False)


def colour_floor(scores: np.ndarray) -> float | None:
    """Return the lower end of the colour scale, or None to cover all scores.

    Without it, a few very low scores would give all the other trials nearly the same colour.
    """
    finished = scores[np.isfinite(scores)]
    if not finished.size:
        return None
    best, quartile = finished.max(), np.percentile(finished, 25)
    floor = float(best - 2 * (best - quartile))
    return floor if finished.min() < floor < best else None


def _draw_heat_map(axes: Axes, grid: ScoreGrid, seed_std: float | None, label: str) -> None:
    floor = colour_floor(grid.scores)
    image = axes.imshow(grid.scores, cmap="viridis", origin="lower", aspect="auto", vmin=floor)
    if seed_std:
        label += f"\nstd over seeds: {seed_std:.2f}"
    bar = axes.figure.colorbar(image, ax=axes, label=label, extend="min" if floor else "neither")
    bar.formatter.set_useOffset(False)  # type: ignore[attr-defined]
    if len(grid.columns) <= _MAX_PRINTED_COLUMNS and len(grid.rows) <= _MAX_PRINTED_ROWS:
        for row, column in np.argwhere(np.isfinite(grid.scores)):
            score = grid.scores[row, column]
            colour = "black" if score > np.mean(image.get_clim()) else "white"
            axes.text(column, row, f"{score:.1f}", ha="center", va="center", color=colour, size=7)
    if grid.winner:
        row, column = grid.winner
        outline = Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, clip_on=False)
        outline.set(edgecolor=VERMILION, linewidth=2.5, zorder=3)
        axes.add_patch(outline)
    if grid.scores.size <= _MAX_STATE_MARKS:
        for (row, column), state in grid.states.items():
            axes.text(column, row, _STATE_MARKS[state], ha="center", va="center")
    shown = tick_positions(len(grid.rows))
    axes.set_yticks(shown, [grid.rows[row] for row in shown])
    axes.set_ylabel(grid.row_name)


def _draw_curves(axes: Axes, stage: StageRecord) -> None:
    for trial in stage.trials:
        axes.plot(range(1, len(trial.curve) + 1), trial.curve, color=GREY, linewidth=0.7)
    if winner := stage.best:
        epochs = range(1, len(winner.curve) + 1)
        axes.plot(epochs, winner.curve, ".-", color=VERMILION, linewidth=2, label="winner")
        if winner.fork:
            axes.axvline(winner.fork, color="black", linestyle=":", label="fork")
        axes.legend(frameon=False)
    axes.set(xlabel="epoch", ylabel=curve_label(stage.metric))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))

"""The figures of a study file: lines for one factor, heat maps for more, and dots for none."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from analysis.document import Block, Plot, slug
from analysis.plots.ablations import Dots, HeatMap, Lines, draw_dots, draw_heat_map, draw_lines
from analysis.plots.charts import HorizontalLine, Series
from analysis.report.cells import mean_and_std
from analysis.report.groups import ArmGroup
from analysis.report.study_rows import Row, factor_values, point_name
from search_spaces.settings import Value, format_value, value_sort_key

_MAX_LINES = 7
_MAX_HEAT_MAPS = 12
_MAX_DOTS = 40
_Axes = Mapping[str, Sequence[Value]]
"""The values of each factor that a figure has on an axis."""


def study_figures(group: ArmGroup, rows: Sequence[Row]) -> Iterator[Block]:
    scored = [row for row in rows if row.arm.test_scores]
    values = factor_values(group, rows)
    axes = {name: _in_axis_order(each) for name, each in values.items() if name != "method"}
    # A factor with a single value is only worth an axis if no other has more.
    axes = {name: each for name, each in axes.items() if len(each) > 1} or axes
    figures: list[Plot] = []
    if len(axes) > 1:
        longest = sorted(axes, key=lambda name: -len(axes[name]))[:2]
        figures += _heat_maps(group, scored, {name: axes[name] for name in axes if name in longest})
    elif axes:
        figures += _lines(group, scored, *next(iter(axes.items())))
        if len(values.get("method", ())) > 1:
            from_the_top = {"method": values["method"][::-1], **axes}
            figures += _heat_maps(group, scored, from_the_top, "heat map")
    elif scored:
        figures.append(_dots(group, scored))
    yield from figures
    if not figures:
        yield f"Missing: {group.study} on {group.label}, which has no finished point."


def _in_axis_order(values: Sequence[Value]) -> list[Value]:
    """Sort numbers. Words stay as the file lists them."""
    if all(isinstance(value, str) for value in values):
        return list(values)
    return sorted(values, key=value_sort_key)


def _lines(
    group: ArmGroup, rows: Sequence[Row], factor: str, values: Sequence[Value]
) -> Iterator[Plot]:
    """Draw a line for each method or point, and a level for a row that lacks the factor."""
    series = []
    on_lines = _by_label(group, [row for row in rows if factor in row.factors], [factor])
    for label, members in on_lines.items():
        points = sorted((values.index(row.factors[factor]), *_score(row)) for row in members)
        x, y, std = zip(*points, strict=True)
        series.append(Series(label, x, y, std))
    if not series:
        return
    levels = []
    for row in rows:
        label = _label(group, row, [factor])
        has_a_line = row.is_base or label in on_lines
        # With several lines, their bases would only crowd the figure.
        if factor not in row.factors and (len(series) == 1 or not has_a_line):
            name = label or group.names.method(row.arm.method)
            levels.append(HorizontalLine("base" if has_a_line else name, *_score(row)))
    name = group.names.setting(factor)
    caption = (
        f"Test {group.score_name} on {group.label} against {name}. Each marker is the mean over "
        "seeds, and each band is ± one standard deviation."
    )
    if len(series) + len(levels) > _MAX_LINES:
        caption += f" It shows the first {_MAX_LINES} of {len(series) + len(levels)} lines."
    shown_levels = levels[: max(0, _MAX_LINES - len(series))]
    lines = Lines(name, score_label(group), values, series[:_MAX_LINES], shown_levels)
    yield Plot(slug(group.study, group.label), caption, partial(draw_lines, lines))


def _heat_maps(group: ArmGroup, rows: Sequence[Row], axes: _Axes, kind: str = "") -> Iterator[Plot]:
    """Draw the first factor upwards and the second across, once for each method or point."""
    (y, y_values), (x, x_values) = axes.items()
    panels = _by_label(group, [row for row in rows if row.factors.keys() >= {x, y}], [x, y])
    table = slug(group.study, group.label)
    for label, members in list(panels.items())[:_MAX_HEAT_MAPS]:
        scores = [[math.nan] * len(x_values) for _ in y_values]
        base = None
        for row in members:
            cell = y_values.index(row.factors[y]), x_values.index(row.factors[x])
            scores[cell[0]][cell[1]], _ = _score(row)
            if row.is_base and y != "method":
                base = cell
        x_name, y_name = group.names.setting(x), group.names.setting(y)
        subject = f" of {label}" if label else ""
        caption = (
            f"Test {group.score_name}{subject} on {group.label} for each {y_name} and {x_name}. "
            "Each cell is the mean over seeds, and the table has the spread."
        )
        if base:
            caption += " The frame marks the base."
        if len(panels) > _MAX_HEAT_MAPS:
            caption += f" Only the first {_MAX_HEAT_MAPS} of {len(panels)} such maps are drawn."
        columns, row_names = _tick_names(group, x, x_values), _tick_names(group, y, y_values)
        heat_map = HeatMap(x_name, y_name, score_label(group), columns, row_names, scores, base)
        name = slug(group.study, kind, label, group.label)
        yield Plot(name, caption, partial(draw_heat_map, heat_map), table=table)


def _dots(group: ArmGroup, rows: Sequence[Row]) -> Plot:
    caption = (
        f"Test {group.score_name} on {group.label}. Each dot is the mean over seeds, and each bar "
        "is ± one standard deviation."
    )
    bases = [_score(row)[0] for row in rows if row.is_base]
    if bases:
        caption += " The dashed line marks the base."
    if len(rows) > _MAX_DOTS:
        caption += f" It shows the first {_MAX_DOTS} of {len(rows)} rows."
    shown = rows[:_MAX_DOTS]
    names = [_label(group, row, []) or group.names.method(row.arm.method) for row in shown]
    means, stds = zip(*map(_score, shown), strict=True)
    dots = Dots(score_label(group), names, means, stds, bases[0] if bases else None)
    return Plot(slug(group.study, group.label), caption, partial(draw_dots, dots))


def _by_label(group: ArmGroup, rows: Sequence[Row], axes: Sequence[str]) -> dict[str, list[Row]]:
    by_label: dict[str, list[Row]] = {}
    for row in rows:
        by_label.setdefault(_label(group, row, axes), []).append(row)
    return by_label


def _label(group: ArmGroup, row: Row, axes: Sequence[str]) -> str:
    """Say what sets the row apart, other than the factors on the figure's axes."""
    others = {name: value for name, value in row.factors.items() if name not in axes}
    words = [point_name(row)] if row.arm.point else []
    if others.pop("method", None):
        words.append(group.names.method(row.arm.method))
    if others:
        words.append(group.names.assignments(others))
    return ", ".join(words)


def _tick_names(group: ArmGroup, factor: str, values: Sequence[Value]) -> list[str]:
    names = map(format_value, values)
    return list(map(group.names.method, names) if factor == "method" else names)


def _score(row: Row) -> tuple[float, float]:
    return mean_and_std(row.arm.test_scores.values())


def score_label(group: ArmGroup) -> str:
    """Return the label of an axis of test scores."""
    return f"test {group.score_name} (%)"

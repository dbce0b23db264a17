"""The document that `tuner plan` writes: which labelling strategy makes the most of a budget."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from analysis.document import Block, BulletList, Cell, Command, Plot, Section, Table
from analysis.plots.charts import Chart, Series, draw_chart
from analysis.report.cells import mean_and_std, mean_cell, value_cell
from analysis.stats.budget import Advice, Curve
from search_spaces.strategies import MEANINGS


def budget_document(
    dataset: str,
    hours: float,
    curves: Sequence[Curve],
    advice: Advice,
    seconds: Mapping[str, tuple[float, str]],
    notes: Sequence[str],
    command: str,
) -> Section:
    """Show the advice, and the simulations that it is based on.

    `seconds` maps each labelling mode to its time per image and the source of that time.
    """
    blocks: list[Block] = [
        advice.text,
        _budget_plot(dataset, hours, curves),
        _strategy_table(hours, curves, advice),
        _time_table(seconds),
        _simulation_table(curves),
    ]
    if notes:
        blocks.append(BulletList(notes))
    blocks.append(Command(command))
    return Section(f"How to spend {hours:g} hours on {dataset}", blocks)


def _budget_plot(dataset: str, hours: float, curves: Sequence[Curve]) -> Plot:
    series = [_series(curve, hours) for curve in curves]
    lines = [("budget", hours)]
    chart = Chart("hours of labelling", "test mAP (%)", series, vertical_lines=lines, log_x=True)
    caption = (
        f"What each strategy reaches on {dataset}, ± std over seeds. The seed also decides which "
        "images are labelled."
    )
    if any(curve.extrapolated for curve in curves):
        caption += " Dotted lines and hollow points are extrapolated past the pilot."
    return Plot("budget", caption, partial(draw_chart, chart), table="simulations")


def _series(curve: Curve, hours: float) -> Series:
    x = [purchase.hours for purchase in curve.purchases]
    means, stds = zip(*(mean_and_std(each.test_maps) for each in curve.purchases), strict=True)
    extrapolated = (hours, *mean_and_std(curve.at_budget)) if curve.extrapolated else None
    return Series(curve.strategy, x, means, stds, extrapolated=extrapolated)


def _strategy_table(hours: float, curves: Sequence[Curve], advice: Advice) -> Table:
    rows = [
        [
            Cell(curve.strategy),
            value_cell(curve.images),
            replace(mean_cell(curve.at_budget, ()), bold=curve.strategy in advice.leaders),
            Cell("extrapolated" if curve.extrapolated else "simulated"),
        ]
        for curve in curves
    ]
    meanings = [f"{curve.strategy} gives an image {MEANINGS[curve.strategy]}." for curve in curves]
    note = (
        "A fifth of the labelled images are used for validation. Bold marks the strategies that "
        f"may be the best. {' '.join(meanings)}"
    )
    header = ["Strategy", "Images", "Test mAP", "How"]
    return Table("budget", f"Test mAP (%) for {hours:g} hours.", header, rows, note)


def _time_table(seconds: Mapping[str, tuple[float, str]]) -> Table:
    rows = [
        [Cell(mode), mean_cell([time], (), digits=1), Cell(source)]
        for mode, (time, source) in seconds.items()
    ]
    return Table("seconds", "The time to label one image.", ["Mode", "Seconds", "Source"], rows)


def _simulation_table(curves: Sequence[Curve]) -> Table:
    rows = [
        [
            Cell(curve.strategy),
            mean_cell([purchase.hours], ()),
            value_cell(purchase.images),
            mean_cell(purchase.test_maps, ()),
            Cell(" ".join(purchase.methods)),
            Cell(" ".join(purchase.sweeps)),
        ]
        for curve in curves
        for purchase in curve.purchases
    ]
    caption = "Every simulation. Each seed chose its method on its own validation labels."
    header = ["Strategy", "Hours", "Images", "Test mAP", "Methods", "Sweeps"]
    return Table("simulations", caption, header, rows, collapsed=True)

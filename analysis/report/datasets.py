"""The section on the datasets: Table 3 and Figure 2 of the cardinality paper."""

from collections.abc import Mapping, Sequence
from functools import partial

from analysis.document import Block, Cell, Plot, RunLink, Table, slug
from analysis.plots.charts import draw_histogram
from analysis.records import SweepRecord
from analysis.report.cells import EMPTY_CELL, value_cell
from analysis.report.groups import ArmGroup
from analysis.report.papers import CARDINALITY_PAPER
from search_spaces.papers.cardinality import published_split


def dataset_blocks(groups: Sequence[ArmGroup]) -> list[Block]:
    """Show the size and the label counts of each dataset."""
    by_fingerprint: dict[str, SweepRecord] = {}
    for group in groups:
        if sweep := group.any_sweep:
            by_fingerprint.setdefault(sweep.data_fingerprint, sweep)
    if not by_fingerprint:
        return []
    names = [sweep.dataset for sweep in by_fingerprint.values()]
    labels = {}
    for fingerprint, sweep in by_fingerprint.items():
        labels[sweep] = sweep.dataset
        if names.count(sweep.dataset) > 1:
            labels[sweep] += f", data {fingerprint[:6]}"
    header = ["Dataset", "k", "Train images"]
    rows = [
        [Cell(label), value_cell(k), value_cell(images, (sweep.run,))]
        for sweep, label in labels.items()
        for k, images in enumerate(sweep.splits["train"].histogram)
    ]
    caption = "The number of train images with each number of known positives, k."
    return [
        _dataset_table(labels),
        *(_label_count_plot(sweep, label) for sweep, label in labels.items()),
        Table("figure2", caption, header, rows, data_only=True),
    ]


def _is_in_the_paper(sweep: SweepRecord) -> bool:
    return published_split(sweep.dataset, "test") is not None


def _dataset_table(labels: Mapping[SweepRecord, str]) -> Table:
    """`labels` has one sweep on each dataset, and the name to show for that dataset."""
    header = ["Dataset", "Split", "Classes", "Images", "k_e", "k_max"]
    note = "k_e is the mean and k_max the largest number of known positives on an image."
    counterpart = ""
    if any(map(_is_in_the_paper, labels)):
        counterpart = f"Table 3 of {CARDINALITY_PAPER}"
        header += ["Published images", "Published k_e", "Published k_max"]
        note += " Published figures are those of the whole benchmark."
    rows = []
    for sweep, label in labels.items():
        runs = (sweep.run,)
        for name, split in sweep.splits.items():
            row = [
                Cell(label),
                Cell(f"{name} (partial labels)" if split.partial else name),
                value_cell(len(sweep.classes), runs),
                value_cell(split.images, runs),
                Cell(f"{split.k_mean:.2f}", runs, split.k_mean),
                value_cell(split.k_max, runs),
            ]
            if published := published_split(sweep.dataset, name):
                row += map(value_cell, published.values())
            rows.append(row + [EMPTY_CELL] * (len(header) - len(row)))
    caption = "The size of each dataset's splits, and how many labels their images have."
    return Table("table3", caption, header, rows, note, counterpart=counterpart)


def _label_count_plot(sweep: SweepRecord, label: str) -> Plot:
    split = sweep.splits["train"]
    kind = "observed positives" if split.partial else "labels"
    draw = partial(draw_histogram, split.histogram, split.k_mean)
    return Plot(
        slug("figure2", label),
        f"How many {kind} the train images of {label} have. The lines mark the mean and the most.",
        draw,
        counterpart=f"Figure 2 of {CARDINALITY_PAPER}" if _is_in_the_paper(sweep) else "",
        runs=[RunLink(label, sweep.run)],
        table="figure2",
    )

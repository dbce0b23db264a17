"""The sections that compare two ways of labelling: Tables 1 to 3 of the annotation-cost paper.

LPA gives every image one label, and IPA gives all labels to some of the images. Each mode of LPA
is compared with IPA on the fraction of the images that costs the same.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from analysis.document import Block, Cell, Plot, Table, slug
from analysis.plots.charts import Chart, HorizontalLine, Series, draw_chart
from analysis.records import ArmRecord, RunReader
from analysis.report.cells import (
    DIFFERENCE_NOTE,
    EMPTY_CELL,
    difference_cell,
    mean_and_std,
    score_cell,
    seed_difference,
    signed,
)
from analysis.report.groups import ArmGroup
from analysis.report.papers import ANNOTATION_PAPER
from analysis.stats.uncertainty import SeedDifference, contains_zero
from search_spaces.annotation import EQUAL_COST, SOURCE
from search_spaces.metrics import MAP
from search_spaces.papers.annotation import TABLE_1

STUDIES = ("annotation_cost", "annotation_baselines", "annotation_noise")
_MODES = {"lpa-1": "Mode I", "lpa-2": "Mode II", "lpa-3": "Mode III", "random": "Random"}
_MODE_OF_FRACTION = {fraction: mode for mode, fraction in EQUAL_COST.items()}
_NOTE = (
    "Mean ± sample standard deviation over seeds. In modes I, II and III, LPA gives every train "
    "image one label, and IPA gives all labels to "
    f"{', '.join(f'{share:.0%}' for share in EQUAL_COST.values())} of them. Validation labels "
    "are clean, the same for both, and not counted in the cost."
)

_Rows = Mapping[tuple[str, str], Mapping[str, ArmRecord]]
"""The arms of each row, by mode. A row's key is its other factors as text, and its method."""


def equal_cost_blocks(group: ArmGroup, reader: RunReader) -> Iterator[Block]:
    """Table 1: the LPA and IPA methods at equal cost. On COCO, the published table follows."""
    yield from _equal_cost_plots(group)
    yield _score_table(1, group, "at equal labelling cost")
    yield from _ipa_lead_blocks(group)
    if group.setup.dataset == "coco" and group.metric == MAP:
        yield _published_table(group)


def baseline_blocks(group: ArmGroup, reader: RunReader) -> Iterator[Block]:
    """Table 2: `ipa_pl` against other single-positive methods."""
    note = (
        "Each method keeps the optimiser and the epochs that its own sweep has under this preset."
    )
    yield _score_table(2, group, "of ipa_pl and of single-positive methods", note)
    yield from _ipa_lead_blocks(group)


def noise_blocks(group: ArmGroup, reader: RunReader) -> Iterator[Block]:
    """Table 3: `ipa_pl` against `lpa_pl`, without and with mistakes in the train labels."""
    note = "noise=paper makes mistakes in the train labels at the rates that the paper measured."
    yield _score_table(3, group, "without and with labelling mistakes", note)
    yield from _ipa_lead_blocks(group)


def annotation_answer(group: ArmGroup) -> str | None:
    """Count the comparisons at equal cost that each way of labelling wins."""
    gaps = [gap for arms in _rivals(group).values() for gap in itertools.starmap(_gap, arms) if gap]
    if not gaps:
        return None
    verdicts = Counter(map(_verdict, gaps))
    counts = "; ".join(f"{verdict} in {count}" for verdict, count in sorted(verdicts.items()))
    low, high = min(gap.mean for gap in gaps), max(gap.mean for gap in gaps)
    return (
        f"In the study {group.study} on {group.label}, all labels for some images (IPA) differ "
        f"from one label for every image (LPA) by {signed(low)} to {signed(high)} points of test "
        f"{group.score_name}, at equal cost. Of {len(gaps)} comparisons: {counts}."
    )


def _rows(group: ArmGroup) -> _Rows:
    rows: dict[tuple[str, str], dict[str, ArmRecord]] = {}
    for arm in group.arms:
        factors = dict(arm.factors)
        # An LPA arm names its mode. An IPA arm names the fraction that costs as much as a mode.
        mode = factors.pop("labels", None)
        if not mode:
            mode = _MODE_OF_FRACTION.get(float(factors.pop("fraction", 1)))
        varied = group.names.assignments(factors) if factors else ""
        row = rows.setdefault((varied, arm.method), {})
        # The fully supervised arm has no mode, so it is shown under all three.
        row |= dict.fromkeys([str(mode)] if mode else EQUAL_COST, arm)
    return rows


def _table(name: str, caption: str, header: list[str], rows: list[list[Cell]], note: str) -> Table:
    """Build a table whose first column, the other factors, is left out if no row has any."""
    if not any(row[0].text for row in rows):
        return Table(name, caption, header[1:], [row[1:] for row in rows], note)
    rows = [[row[0] if row[0].text else EMPTY_CELL, *row[1:]] for row in rows]
    return Table(name, caption, header, rows, note)


def _score_table(number: int, group: ArmGroup, topic: str, note: str = "") -> Table:
    rows = _rows(group)
    modes = [mode for mode in _MODES if any(mode in row for row in rows.values())]
    cells = [
        [
            Cell(varied),
            Cell(group.names.method(method)),
            *(score_cell(row.get(mode)) for mode in modes),
        ]
        for (varied, method), row in rows.items()
    ]
    table = _table(
        slug(f"annotation-table{number}", group.label),
        f"Test {group.score_name} (%) {topic} on {group.label}.",
        ["Varied", "Method", *(_MODES[mode] for mode in modes)],
        cells,
        f"{_NOTE} {note}".strip(),
    )
    return replace(table, counterpart=f"Table {number} of {ANNOTATION_PAPER}")


def _rivals(group: ArmGroup) -> dict[tuple[str, str], list[tuple[ArmRecord, ArmRecord]]]:
    """Return an IPA arm and its LPA rival in each mode, by the other factors and the methods."""
    pairs = [("ipa_asl", "lpa_an"), ("ipa_pl", "lpa_pl")]
    if group.study != "annotation_cost":
        others = dict.fromkeys(arm.method for arm in group.arms if arm.method != "ipa_pl")
        pairs = [("ipa_pl", method) for method in others]
    rows, name = _rows(group), group.names.method
    return {
        (varied, f"{name(ipa)} − {name(lpa)}"): [
            (rows[varied, ipa][mode], rows[varied, lpa][mode]) for mode in EQUAL_COST
        ]
        for varied in dict.fromkeys(varied for varied, _ in rows)
        for ipa, lpa in pairs
    }


def _ipa_lead_blocks(group: ArmGroup) -> Iterator[Block]:
    """Show IPA minus LPA in each mode."""
    cells = [
        [Cell(varied), Cell(methods), *itertools.starmap(difference_cell, arms)]
        for (varied, methods), arms in _rivals(group).items()
    ]
    if any(cell.number is not None for row in cells for cell in row):
        yield _table(
            slug(group.study, "leads", group.label),
            f"The lead of IPA over LPA in test {group.score_name} on {group.label}, at equal cost.",
            ["Varied", "Methods", *(_MODES[mode] for mode in EQUAL_COST)],
            cells,
            DIFFERENCE_NOTE,
        )


def _gap(ipa: ArmRecord, lpa: ArmRecord) -> SeedDifference | None:
    return seed_difference(ipa.sweep, lpa.sweep) if ipa.sweep and lpa.sweep else None


def _verdict(gap: SeedDifference) -> str:
    leader = "IPA" if gap.mean > 0 else "LPA"
    if gap.interval is None:
        return f"{leader} is ahead on the one seed"
    if contains_zero(gap.interval):
        return "the gap is within seed noise"
    return f"{leader} is ahead beyond seed noise"


def _equal_cost_plots(group: ArmGroup) -> Iterator[Plot]:
    """Plot the test score against the mode, once for each combination of the other factors."""
    rows = _rows(group)
    for varied in dict.fromkeys(varied for varied, _ in rows):
        by_method = {method: row for (other, method), row in rows.items() if other == varied}
        series, lines = [], []
        for method, row in by_method.items():
            points = [
                (index, *mean_and_std(row[mode].test_scores.values()))
                for index, mode in enumerate(_MODES)
                if mode in row and row[mode].test_scores
            ]
            if not points:
                continue
            x, means, stds = zip(*points, strict=True)
            if method == "supervised":
                lines.append(HorizontalLine(group.names.method(method), means[0], stds[0]))
            else:
                series.append(Series(group.names.method(method), x, means, stds))
        if series:
            score = f"test {group.score_name} (%)"
            chart = Chart("labelling", score, series, lines, ticks=list(_MODES.values()))
            subject = f"{group.label}, {varied}" if varied else group.label
            caption = (
                f"Test {group.score_name} of LPA and IPA on {subject}, ± std over seeds. Within "
                "a mode, their labels cost the same."
            )
            table = slug("annotation-table1", group.label)
            yield Plot(
                slug("equal-cost", subject), caption, partial(draw_chart, chart), table=table
            )


def _published_table(group: ArmGroup) -> Table:
    rows = []
    for (backbone, resolution), by_method in TABLE_1.items():
        for method, scores in by_method.items():
            if len(scores) == 1:  # The fully supervised score is shown under all three modes.
                scores *= len(EQUAL_COST)
            cells = [Cell(f"{score:.2f}", (), score) for score in scores]
            cells += [EMPTY_CELL] * (len(_MODES) - len(scores))
            rows.append([Cell(f"{backbone} at {resolution}"), Cell(method), *cells])
    note = (
        f"From {SOURCE}. They were not measured here. The paper trains on all 82,081 images and "
        "holds out none, while we hold out a fifth to select on, so its protocol is not ours."
    )
    if reason := group.why_not_comparable():
        note += f" Nor are they comparable with {group.label}: {reason}."
    caption = "Published test mAP (%) on COCO (not comparable)."
    header = ["Model", "Method", *_MODES.values()]
    return Table("annotation-table1-published", caption, header, rows, note, collapsed=True)

"""The sentences that say how test scores came about: selection, label draws and empty classes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from analysis.document import Block, Plot, Table
from analysis.records import SweepRecord
from analysis.report.cells import NO_SCORES, UNPAIRED, listed
from analysis.report.scoring import Scoring
from search_spaces.metrics import LABELS, MAP
from search_spaces.settings import EACH_SEED, Value


def with_protocol(
    blocks: Iterable[Block], sweeps: Sequence[SweepRecord], scoring: Scoring, metric: str
) -> Iterator[Block]:
    """Add those sentences to the tables and figures that show these sweeps' scores in `metric`."""
    skipped, counted = "", ""
    if scoring.skip_empty_classes:
        skipped = skipped_classes_text(sweeps, scoring)
    elif counts_empty_classes(metric) and (counts := empty_classes_text(sweeps, scoring)):
        counted = f"Classes without a test positive count as 0 in a mean over classes: {counts}."
    for block in blocks:
        if isinstance(block, Plot):
            block = replace(block, caption=_joined(block.caption, skipped, draws_text(sweeps)))
        elif isinstance(block, Table):
            how = selection_text(sweeps), draws_text(sweeps), counted, *_marks_explained(block)
            caption, note = _joined(block.caption, skipped), _joined(block.note, *how)
            block = replace(block, caption=caption, note=note)
        yield block


def counts_empty_classes(metric: str) -> bool:
    """Say whether the metric is a mean over classes in which an empty class counts as 0."""
    return metric == MAP or metric.startswith("c")


def empty_classes_text(sweeps: Sequence[SweepRecord], scoring: Scoring) -> str:
    """Return text such as `111 of 374 on corel5k`, or none if every class has a test positive."""
    counts = dict.fromkeys(
        f"{count} of {len(sweep.classes)} on {sweep.dataset}"
        for sweep in sweeps
        if (count := scoring.empty_classes(sweep))
    )
    return listed(counts) if counts else ""


def skipped_classes_text(sweeps: Sequence[SweepRecord], scoring: Scoring) -> str:
    if not scoring.skip_empty_classes:
        return ""
    counts = empty_classes_text(sweeps, scoring)
    text = "Means over classes leave out the classes without a test positive"
    return f"{text}: {counts}." if counts else f"{text}."


def selection_text(sweeps: Sequence[SweepRecord]) -> str:
    metrics = list(dict.fromkeys(LABELS[sweep.metric] for sweep in sweeps))
    if len(metrics) > 1:
        return f"Models were selected on different validation metrics: {listed(metrics)}."
    return f"Models were selected on validation {metrics[0]}." if metrics else ""


def draws_text(sweeps: Sequence[SweepRecord]) -> str:
    """Say which draws of the observed labels the sweeps used."""
    draws = list(dict.fromkeys(s.label_seed for s in sweeps if s.label_seed is not None))
    if not draws:
        return "No labels were hidden at random." if sweeps else ""
    if len(draws) > 1:
        return f"The draws of the observed labels differ: {'; '.join(map(_draw_and_mark, draws))}."
    if draws[0] == EACH_SEED:
        return "Each seed has its own draw of the observed labels, the same for every method."
    return f"All seeds share one draw of the observed labels, draw {draws[0]}."


def _draw_and_mark(draw: Value) -> str:
    if draw == EACH_SEED:
        return f"one draw for each seed under label_seed={draw}"
    if draw:
        return f"draw {draw} for all seeds under label_seed={draw}"
    return "draw 0 for all seeds by default"


def _marks_explained(table: Table) -> Iterator[str]:
    texts = {cell.text for row in table.rows for cell in row}
    if any(text.endswith(f" {UNPAIRED}") for text in texts):
        yield (
            f"A difference that is marked {UNPAIRED} is between different draws, so it is not "
            "seed by seed: it compares the means, with Welch's interval."
        )
    if NO_SCORES in texts:
        yield f"“{NO_SCORES}” means that the stored test scores, which this needs, are missing."


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))

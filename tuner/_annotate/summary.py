"""Summarises the labelling time and the quality of the answers, for each mode and person."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from tuner._annotate.quality import Quality, Truth, quality_of
from tuner._datasets.formats.collector import some
from tuner._datasets.projects.class_lists import ClassLists
from tuner._datasets.projects.classes import MODES, Classes
from tuner._datasets.projects.disagreements import disagreement_warning, disagreements
from tuner._datasets.projects.journal import REVIEW, Entry, History

EVERYONE = "(everyone)"
SCORE_HEADINGS = {
    "precision": "Precision",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "image_precision": "Image precision",
    "image_recall": "Image recall",
    "count_accuracy": "Count accuracy",
}


@dataclass(frozen=True)
class AnswerStats:
    """The statistics of one person's answers in one mode, or of everyone's."""

    images: int
    skipped: int
    seconds_mean: float | None
    seconds_median: float | None
    """The mean and the median leave out the assisted answers."""
    quality: Quality | None
    assisted: int
    assisted_seconds_mean: float | None


@dataclass(frozen=True)
class ModeSummary:
    """The statistics of one mode, in total and by the name of each person."""

    everyone: AnswerStats
    people: dict[str, AnswerStats]


@dataclass(frozen=True)
class Disagreement:
    """Different answers for one image in one mode, which nobody has settled."""

    image: str
    mode: str
    answers: list[dict[str, object]]
    """The `person`, `labels` and `count` of each."""


@dataclass(frozen=True)
class Summary:
    """The statistics of each mode that has an answer or a skip."""

    modes: dict[str, ModeSummary]
    warnings: list[str]
    disagreements: list[Disagreement]


def summarise(
    history: History, classes: Classes, truth: Truth | None, file_warnings: Iterable[str] = ()
) -> Summary:
    """Summarise the answers and skips that were not undone. Without `truth` there is no quality."""
    current = history.standing()
    modes = {}
    for mode in (*MODES, REVIEW):
        if entries := [entry for entry in current if entry.mode == mode]:
            people = {
                person: _answer_stats([entry for entry in entries if entry.person == person], truth)
                for person in sorted({entry.person for entry in entries})
            }
            modes[mode] = ModeSummary(_answer_stats(entries, truth), people)
    warnings = [
        f"line {line} of the journal is cut short or damaged, and is left out."
        for line in history.damaged_lines
    ]
    if truth and truth.unlisted:
        warnings.append(
            f"classes that the truth lacks are not scored: {some(sorted(truth.unlisted))}."
        )
    warnings += file_warnings
    if groups := disagreements(history, ClassLists(history, classes)):
        warnings.append(disagreement_warning(groups))
    return Summary(modes, warnings, [_disagreement(answers) for answers in groups])


def _disagreement(answers: Sequence[Entry]) -> Disagreement:
    keys = "person", "labels", "count"
    said = [{key: getattr(answer, key) for key in keys} for answer in answers]
    return Disagreement(answers[0].image, answers[0].mode, said)


def _answer_stats(entries: Sequence[Entry], truth: Truth | None) -> AnswerStats:
    answers = [entry for entry in entries if entry.kind == "answer"]
    seconds = [answer.seconds for answer in answers if not answer.assisted]
    assisted = [answer.seconds for answer in answers if answer.assisted]
    return AnswerStats(
        images=len(answers),
        skipped=len(entries) - len(answers),
        seconds_mean=fmean(seconds) if seconds else None,
        seconds_median=median(seconds) if seconds else None,
        quality=quality_of(answers, entries[0].mode, truth) if truth else None,
        assisted=len(assisted),
        assisted_seconds_mean=fmean(assisted) if assisted else None,
    )


def summary_table(summary: Summary) -> list[list[str]]:
    """Return a row of headings, then a row for each mode and person. Omit empty columns."""
    rows = []
    for mode, mode_summary in summary.modes.items():
        rows += [_cells(mode, person, stats) for person, stats in mode_summary.people.items()]
        if len(mode_summary.people) > 1:
            rows.append(_cells(mode, EVERYONE, mode_summary.everyone))
    if not rows:
        return []
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return [headings, *([row[heading] for heading in headings] for row in rows)]


def _cells(mode: str, person: str, stats: AnswerStats) -> dict[str, str]:
    cells = {
        "Mode": mode,
        "Person": person,
        "Images": f"{stats.images:,}",
        "Skipped": f"{stats.skipped:,}",
        "Mean seconds": _format(stats.seconds_mean, "{:.2f}"),
        "Median": _format(stats.seconds_median, "{:.2f}"),
        "Assisted": f"{stats.assisted:,}" if stats.assisted else "",
        "Assisted seconds": _format(stats.assisted_seconds_mean, "{:.2f}"),
    }
    if stats.quality:
        cells["Checked"] = f"{stats.quality.checked:,}"
        for score, heading in SCORE_HEADINGS.items():
            cells[heading] = _format(getattr(stats.quality, score), "{:.1f}%")
    return cells


def _format(value: float | None, template: str) -> str:
    return "" if value is None else template.format(value)

"""Writes an evaluation as one HTML page, with its thumbnails inside and no JavaScript."""

import base64
from collections.abc import Iterator, Mapping
from html import escape
from importlib.resources import files
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from search_spaces.errors import UserError
from trainables.data.dataset import Split
from trainables.data.pictures import preview
from trainables.io.files import can_write_in, replacing
from tuner._datasets.summary import some_of
from tuner._evaluate.comparison import Comparison
from tuner._evaluate.mistakes import Mistake, precision_recall_curve, worst_mistakes
from tuner._evaluate.result import CLASS_MEASURES, MEASURES, ClassScores, EvaluationResult, Interval
from tuner._wording import printable

_NAME = "evaluation.html"
_START = '<!doctype html>\n<html lang="en">\n<head>\n<meta name="generator" content="tuner">\n'
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_THUMBNAIL_SIDE = 256
_MAX_CURVES = 300


def page_path(out: Path) -> Path:
    """Return where the page goes in the folder `--out`. It may replace only an earlier page."""
    page = out.expanduser() / _NAME
    if not can_write_in(page.parent) or page.is_dir():
        raise UserError(f"--out {out} is not a folder that can be written. Name another.")
    if page.exists() and not page.read_bytes().startswith(_START.encode()):
        raise UserError(f"tuner did not write {page}. Move it, or name another folder with --out.")
    return page


def write_page(
    page: Path,
    result: EvaluationResult,
    comparison: Comparison,
    split: Split,
    provenance: Mapping[str, Any],
) -> None:
    model = f"{provenance.get('method', 'a model')} from {provenance.get('dataset', 'a file')}"
    title = _text(f"Evaluation of {model}")
    parts = [
        _START + '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{title}</title>",
        f"<style>\n{files(__package__).joinpath('page.css').read_text()}</style>",
        f"</head>\n<body>\n<h1>{title}</h1>",
        *_overview(result),
        *_mistakes(comparison, split),
        *_class_table(result),
        *_curves(result, comparison),
        "</body>\n</html>\n",
    ]
    with replacing(page) as scratch:
        scratch.write_text("\n".join(parts), "utf-8")


def _text(value: str) -> str:
    return escape(printable(value))


def _span(interval: Interval) -> str:
    return f"{interval[0]:.0f}–{interval[1]:.0f}"


def _overview(result: EvaluationResult) -> Iterator[str]:
    known = "known labels" if result.partial else "labels"
    yield (
        f"<p>Scored on {_text(result.data)}: {result.images:,} images, with "
        f"{result.labels_per_image:.2f} {known} and {result.predictions_per_image:.2f} predictions "
        "each.</p>"
    )
    yield '<nav><a href="#mistakes">Worst mistakes</a> <a href="#classes">Classes</a>'
    yield '<a href="#curves">Curves</a></nav>\n<dl class="scores">'
    for measure, name in MEASURES.items():
        low, high = result.intervals[measure]
        constant = getattr(result.baseline, measure, None)
        beside = "" if constant is None else f"<br>constant: {constant:.1f}"
        yield (
            f"<div><dt>{name}</dt><dd><b>{getattr(result, measure):.1f}</b>"
            f"<small>{low:.1f} to {high:.1f}{beside}</small></dd></div>"
        )
    answer, unchecked = _text(some_of(result.baseline.labels)), ""
    if result.seen_in_training is None:
        unchecked = " Whether the model was trained on these images could not be checked."
    yield (
        '</dl>\n<p class="note">Scores are in percent, with 95% intervals. The constant answer '
        f"gives every image the same labels: “{answer}” for micro-F1, "
        f"and all classes for macro-F1.{unchecked}</p>"
    )
    for warning in result.warnings:
        yield f'<p class="warning"><b>Warning:</b> {_text(warning)}</p>'
    if result.trust:
        yield "<h2>What these partial labels can tell</h2>\n<ul>"
        for measure, meaning in result.trust.items():
            yield f"<li><b>{CLASS_MEASURES[measure]}</b> {_text(meaning)}.</li>"
        yield "</ul>"


def _mistakes(comparison: Comparison, split: Split) -> Iterator[str]:
    extra = comparison.predicted & ~comparison.positive
    kinds = {
        "Predicted, but labelled absent": extra & ~comparison.unknown,
        "Labelled, but not predicted": comparison.positive & ~comparison.predicted,
        "Predicted where the label is unknown, so perhaps right": extra & comparison.unknown,
    }
    yield '<h2 id="mistakes">Worst mistakes</h2>'
    if not any(wrong.any() for wrong in kinds.values()):
        yield "<p>The predictions and the labels agree everywhere.</p>"
    for heading, wrong in kinds.items():
        if worst := worst_mistakes(comparison, wrong):
            yield f"<h3>{heading} <small>{len(worst)} of {wrong.sum():,}</small></h3>"
            yield '<div class="cards">'
            yield from (_card(mistake, comparison, split) for mistake in worst)
            yield "</div>"


def _card(mistake: Mistake, comparison: Comparison, split: Split) -> str:
    row, column = mistake.row, mistake.column
    name = _text(split.ids[row])
    labels = list(compress(comparison.classes, comparison.positive[row]))
    jpeg = preview(split.pictures[row], _THUMBNAIL_SIDE) if split.pictures else None
    picture = ""
    if jpeg:
        picture = (
            f'<img alt="{name}" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
        )
    return (
        f"<figure>{picture}<figcaption><b>{_text(comparison.classes[column])}</b><br>"
        f"score {comparison.scores[row, column]:.3g}<br>"
        f"threshold {comparison.thresholds[column]:.3g}<br>"
        f"labels: {_text(some_of(labels)) or 'none'}<small>{name}</small></figcaption></figure>"
    )


def _class_table(result: EvaluationResult) -> Iterator[str]:
    headings = "Class", *CLASS_MEASURES.values(), "Constant F1", "Support", "Predicted"
    yield '<h2 id="classes">Classes</h2>\n<div class="scroll" tabindex="0"><table>\n<thead><tr>'
    yield "".join(f'<th scope="col">{heading}</th>' for heading in headings)
    yield "</tr></thead>\n<tbody>"
    for name, scores in result.by_support():
        cells = []
        for measure in CLASS_MEASURES:
            value, interval = getattr(scores, measure), _span(scores.intervals[measure])
            cells.append(f"{value:.1f} <small>{interval}</small>" if scores.has(measure) else "–")
        cells += [f"{scores.baseline_f1:.1f}", f"{scores.support:,}", f"{scores.predicted:,}"]
        row = "".join(f"<td>{cell}</td>" for cell in cells)
        yield f'<tr><th scope="row">{_text(name)}</th>{row}</tr>'
    yield "</tbody></table></div>"


def _curves(result: EvaluationResult, comparison: Comparison) -> Iterator[str]:
    with_positives = [entry for entry in result.by_support() if entry[1].support]
    left_out = f" The {_MAX_CURVES} commonest are shown." if with_positives[_MAX_CURVES:] else ""
    yield (
        '<h2 id="curves">Precision against recall</h2>\n<p class="note">The dot is the class\'s '
        f"threshold, and the dashed line is the precision of guessing.{left_out}</p>"
    )
    yield '<div class="cards">'
    columns = {name: column for column, name in enumerate(comparison.classes)}
    arrays = comparison.scores, comparison.positive, comparison.predicted
    for name, scores in with_positives[:_MAX_CURVES]:
        curve = precision_recall_curve(*(each[:, columns[name]] for each in arrays))
        yield (
            f"<figure>{_chart(name, scores, curve, scores.support / result.images)}<figcaption>"
            f"<b>{_text(name)}</b><br>AP {scores.ap:.1f}, support {scores.support:,}"
            "</figcaption></figure>"
        )
    yield "</div>"


def _chart(name: str, scores: ClassScores, curve: np.ndarray, prevalence: float) -> str:
    """Draw the curve in steps, so that the area under it is the class's AP."""
    steps = "".join(f"V{100 - 100 * y:.1f}H{100 * x:.1f}" for x, y in curve)
    dot = ""
    if scores.predicted:
        dot = f'<circle cx="{scores.recall:.1f}" cy="{100 - scores.precision:.1f}" r="3.2"/>'
    return (
        '<svg viewBox="-19 -6 126 122" role="img" '
        f'aria-label="Precision against recall for {_text(name)}">'
        '<path class="grid" d="M0 0H100V100H0ZM50 0V100M0 50H100"/>'
        f'<path class="chance" d="M0 {100 - 100 * prevalence:.1f}H100"/>'
        f'<path class="curve" d="M0 {100 - 100 * curve[0, 1]:.1f}{steps}"/>{dot}'
        '<text x="-4" y="110">0</text><text x="50" y="110">recall</text>'
        '<text x="98" y="110">100</text><text x="-11" y="4">100</text>'
        '<text transform="translate(-6 54) rotate(-90)">precision</text></svg>'
    )

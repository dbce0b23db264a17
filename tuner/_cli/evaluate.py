"""The command `evaluate`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from tuner._api.models import evaluate
from tuner._cli.flags import add_data_flag, add_device_flag, add_reading_flags
from tuner._cli.output import Output, paragraphs, printable_errors, table, warning_lines
from tuner._evaluate.result import CLASS_MEASURES, MEASURES, EvaluationResult
from tuner._wording import printable

_CLASSES_SHOWN = 100
_PASSED_ON = (
    "out", "data", "device", "images", "partial", "full", "skip_bad", "classes", "id_column",
    "label_columns", "tag_separator", "encoding", "minus_one", "blank", "storage", "workspace",
)  # fmt: skip


def add_evaluate_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a file from `tuner export`")
    text = "a dataset, whose test split is scored, or a label file"
    add("labels", metavar="DATASET_OR_FILE", help=text)
    text = "write a page with the curves and the worst mistakes into this folder"
    add("--out", type=Path, metavar="DIR", help=text)
    add_data_flag(parser)
    add_device_flag(parser)
    add("--images", type=Path, metavar="DIR", help="a label file's images (default: beside it)")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--partial", action="store_true", help="a label that the file omits is unknown")
    text = "a label that the file omits is negative, also for a class that it never names"
    either("--full", action="store_true", help=text)
    add("--skip-bad", action="store_true", help="leave out a label file's unreadable images")
    add_reading_flags(parser, "how to read an ambiguous file", with_classes=True)


@printable_errors()
def run_evaluate(arguments: Namespace) -> Output:
    flags = {name: getattr(arguments, name) for name in _PASSED_ON}
    result = evaluate(arguments.model, arguments.labels, **flags)
    return asdict(result), _describe(result)


def _describe(result: EvaluationResult) -> str:
    overall = [("", "Model", "95% interval", "Constant answer")]
    for measure, name in MEASURES.items():
        low, high = result.intervals[measure]
        constant = getattr(result.baseline, measure, None)
        beside = "" if constant is None else f"{constant:.1f}"
        overall.append(
            (name, f"{getattr(result, measure):.1f}", f"{low:.1f} to {high:.1f}", beside)
        )
    known = "known labels" if result.partial else "labels"
    heading = (
        f"Scored on {printable(result.data)}: {result.images:,} images, with "
        f"{result.labels_per_image:.2f} {known} and {result.predictions_per_image:.2f} "
        "predictions each."
    )
    notes = [f"{CLASS_MEASURES[name]} {meaning}." for name, meaning in result.trust.items()]
    if result.seen_in_training is None:
        notes.append("This workspace cannot tell whether the model was trained on these images.")
    last = f"Wrote {result.page}" if result.page else "--out DIR shows the worst mistakes."
    warnings = warning_lines(map(printable, result.warnings))
    return paragraphs(_class_lines(result), [heading], table(overall), notes, warnings, [last])


def _class_lines(result: EvaluationResult) -> list[str]:
    rows = [["Class", "Support", *CLASS_MEASURES.values(), "Constant F1"]]
    for name, scores in result.by_support()[:_CLASSES_SHOWN]:
        cells = [printable(name), f"{scores.support:,}"]
        for measure in CLASS_MEASURES:
            low, high = scores.intervals[measure]
            text = f"{getattr(scores, measure):5.1f} ({low:.0f}-{high:.0f})"
            cells.append(text if scores.has(measure) else "    -")
        rows.append([*cells, f"{scores.baseline_f1:.1f}"])
    hidden = len(result.classes) - _CLASSES_SHOWN
    return table(rows) + ([f"  and {hidden:,} rarer classes, in --json"] if hidden > 0 else [])

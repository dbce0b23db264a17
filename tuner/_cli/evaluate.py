"""The command `evaluate`."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from tuner._api.models import evaluate
from tuner._cli.command import Command, Flag, Group, common, positional
from tuner._cli.flags import CLASSES, DATA, DEVICE, MODEL, READING
from tuner._cli.output import Output, paragraphs, printable_errors, table, warning_lines
from tuner._evaluate.result import CLASS_MEASURES, MEASURES, EvaluationResult
from tuner._wording import printable

_CLASSES_SHOWN = 100
_PASSED_ON = (
    "out", "data", "device", "images", "partial", "full", "skip_bad", "classes", "id_column",
    "label_columns", "tag_separator", "encoding", "minus_one", "blank", "storage", "workspace",
)  # fmt: skip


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


EVALUATE = Command(
    "evaluate",
    "score a model file, and show its worst mistakes",
    "Score an exported model on labelled images, overall and for each class, with 95% intervals.",
    {
        "Score it on a dataset's test split, and write a page of its mistakes": (
            "tuner evaluate pets.safetensors pets --out evaluation"
        ),
        "Score it on another label file": "tuner evaluate pets.safetensors checked.csv --full",
    },
    run_evaluate,
    (
        positional(
            MODEL,
            Flag(
                "labels",
                metavar="DATASET_OR_FILE",
                help="a dataset, whose test split is scored, or a label file",
            ),
        ),
        common(
            Flag(
                "--out",
                type=Path,
                metavar="DIR",
                help="write a page with the curves and the worst mistakes into this folder",
            ),
            DATA,
            DEVICE,
        ),
        Group(
            "options for scoring a label file",
            (
                Flag(
                    "--images",
                    type=Path,
                    metavar="DIR",
                    help="the folder of the label file's images (default: beside the file)",
                ),
                Flag(
                    "--partial",
                    action="store_true",
                    either="omitted",
                    help="treat a label that the file does not mention as unknown",
                ),
                Flag(
                    "--full",
                    action="store_true",
                    either="omitted",
                    help="treat a label that the file does not mention as negative, even for a "
                    "class that it never names",
                ),
                Flag(
                    "--skip-bad",
                    action="store_true",
                    help="leave out the label file's unreadable images",
                ),
                CLASSES,
            ),
        ),
        READING,
    ),
)

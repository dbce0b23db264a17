"""The `review` command, which lists doubtful labels or asks about them in the labelling page."""

from argparse import ArgumentParser, Namespace

from tuner._cli.flags import add_dataset_flags, parse_assignments
from tuner._cli.output import (
    Output,
    paragraphs,
    printable_errors,
    table,
    warning_lines,
)
from tuner._progress import open_progress
from tuner._review.result import DEFAULT_TOP, ReviewRequest, ReviewResult
from tuner._wording import counted, printable


def add_review_flags(parser: ArgumentParser) -> None:
    add_dataset_flags(parser)
    add = parser.add_argument
    text = f"how many labels, and how many images, to list (default: {DEFAULT_TOP})"
    add("--top", type=int, default=DEFAULT_TOP, metavar="N", help=text)
    text = "also list test labels, although correcting only those inflates test scores"
    add("--include-test", action="store_true", help=text)
    text = "choose the backbone, or simulate labels as a sweep does; repeatable"
    add("--set", action="append", default=[], metavar="KEY=VALUE", help=text)


@printable_errors()
def run_review(arguments: Namespace) -> Output:
    request = ReviewRequest(
        arguments.dataset,
        arguments.top,
        arguments.data,
        parse_assignments("--set", arguments.set),
        arguments.include_test,
        arguments.workspace,
    )
    from tuner._review import command

    with open_progress() as progress:
        result = command.run_review(request, progress).result
    return result._to_json(), _describe(result)


def _heading(result: ReviewResult) -> list[str]:
    features = f"{result.backbone} features" if result.backbone else "the table's features"
    lines = [
        f"{result.dataset}: {counted(len(result.suspects), 'label')} to check, and "
        f"{counted(len(result.next), 'image')} to label next.",
        f"The scores are from {printable(features)}, with an out-of-fold mAP of "
        f"{result.out_of_fold_map:.1f}.",
    ]
    if result.corrected:
        lines.append(f"Earlier answers have corrected {counted(result.corrected, 'label')}.")
    return lines


def _warnings(result: ReviewResult) -> list[str]:
    return warning_lines(map(printable, result.warnings))


def _describe(result: ReviewResult) -> str:

    rows = [("Image", "Class", "Label now", "Wrong or missing", "Split")]
    for each in result.suspects:
        names = printable(each.image), printable(each.class_name)
        rows.append((*names, each.label, f"{each.score:.0f}%", each.split))
    images = ["Label next:", *(f"  {printable(image)}" for image in result.next)]
    return paragraphs(
        _heading(result),
        table(rows) if result.suspects else [],
        images if result.next else [],
        _warnings(result),
    )

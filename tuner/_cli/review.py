"""The `review` command, which lists doubtful labels or asks about them in the labelling page."""

import json
from argparse import Namespace
from functools import partial
from typing import NoReturn

from search_spaces.errors import UserError
from tuner._cli.annotate import SERVING, access_of
from tuner._cli.command import Command, Flag, common, further, positional
from tuner._cli.flags import DATA, DATASET, parse_assignments, repeatable
from tuner._cli.output import (
    Output,
    encodable,
    open_in_browser,
    paragraphs,
    printable_errors,
    table,
    warning_lines,
)
from tuner._progress import open_progress
from tuner._review.result import DEFAULT_TOP, ReviewRequest, ReviewResult
from tuner._wording import counted, printable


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
    if arguments.serve:
        _serve(arguments, request)
    if arguments.port is not None:
        raise UserError("--port is for the labelling page. Add --serve.")
    from tuner._review import command

    with open_progress() as progress:
        result = command.run_review(request, progress).result
    return result._to_json(), _describe(result)


def _serve(arguments: Namespace, request: ReviewRequest) -> NoReturn:
    access = access_of(arguments)
    from tuner._review import command, serving

    serving.check_servable(request)
    with open_progress() as progress:
        review = command.run_review(request, progress)
    on_start = partial(_print_start_as_json if arguments.json else _print_start, review.result)
    serving.serve_review(request, review, access, arguments.port, on_start)


def _print_start(result: ReviewResult, url: str) -> None:
    text = paragraphs(_heading(result), _warnings(result), [f"The page is at {url}"])
    print(encodable(text), "Ctrl-C stops it.", sep="\n", flush=True)
    open_in_browser(url)


def _print_start_as_json(result: ReviewResult, url: str) -> None:
    # One line, so that a script can read it while the server keeps running.
    print(json.dumps({"url": url, **result._to_json()}), flush=True)


def _heading(result: ReviewResult) -> list[str]:
    features = f"{result.backbone} features" if result.backbone else "the table's features"
    lines = [
        f"{result.dataset}: {counted(len(result.suspects), 'label')} to check, and "
        f"{counted(len(result.next), 'image')} to label next.",
        f"The scores are from {printable(features)}, with an out-of-fold mAP of "
        f"{result.out_of_fold_map:.1f}.",
    ]
    if result.corrected:
        lines.append(f"Earlier answers add or change {counted(result.corrected, 'label')}.")
    return lines


def _warnings(result: ReviewResult) -> list[str]:
    return warning_lines(map(printable, result.warnings))


def _describe(result: ReviewResult) -> str:
    from trainables.data.benchmarks.catalogue import DATASETS

    rows = [("Image", "Class", "Label now", "Wrong or missing", "Split")]
    for each in result.suspects:
        names = printable(each.image), printable(each.class_name)
        rows.append((*names, each.label, f"{each.score:.0f}%", each.split))
    images = ["Label next:", *(f"  {printable(image)}" for image in result.next)]
    can_serve = result.backbone and result.dataset not in DATASETS
    return paragraphs(
        _heading(result),
        table(rows) if result.suspects else [],
        images if result.next else [],
        _warnings(result),
        ["To answer these in the labelling page, add --serve."] if can_serve else [],
    )


REVIEW = Command(
    "review",
    "find wrong and missing labels, and correct them",
    "List the labels that are probably wrong or missing, and the images to label next.",
    {
        "List the 20 most doubtful labels": "tuner review pets --top 20",
        "Correct them in the labelling page": "tuner review pets --serve",
    },
    run_review,
    (
        positional(DATASET),
        common(
            Flag(
                "--serve",
                action="store_true",
                help="ask about the listed labels and images in the labelling page; the answers "
                "correct the dataset",
            ),
            Flag(
                "--top",
                type=int,
                default=DEFAULT_TOP,
                metavar="N",
                help=f"how many labels, and how many images, to list (default: {DEFAULT_TOP})",
            ),
        ),
        further(
            Flag(
                "--include-test",
                action="store_true",
                help="also list test labels; correcting only those that a model doubts inflates "
                "test scores",
            ),
            Flag(
                "--set",
                **repeatable("KEY=VALUE"),
                help="choose the features, as with backbone=siglip_base, or hide labels as a "
                "sweep does, as with labels=random; repeatable",
            ),
            DATA,
        ),
        SERVING,
    ),
)

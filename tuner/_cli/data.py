"""The commands for datasets: `data check`, `data add` and `data fetch`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from tuner._cli.command import Command, Flag, Group, add_groups, common, positional
from tuner._cli.flags import CLASSES, DATA, READING, parse_list, read_options_of
from tuner._cli.output import Output, paragraphs, printable_errors, table, warning_lines
from tuner._requests import Request
from tuner._wording import counted, printable, typed

if TYPE_CHECKING:
    from tuner._datasets.command import CheckResult
    from tuner._datasets.intake import IntakeOptions

_CLASSES_SHOWN = 20
_ASSUMPTIONS = {
    "full": "fully labelled: what is not mentioned is negative",
    "partial": "partial: what is not mentioned is unknown",
}


@printable_errors()
def run_data_check(arguments: Namespace) -> Output:
    from tuner._datasets.command import check_target

    result = check_target(
        arguments.target,
        arguments.data,
        read_options_of(arguments),
        _choices_of(arguments),
        _given_label_file_flags(arguments),
        arguments.workspace,
    )
    return asdict(result.findings), _describe_check(result)


@printable_errors()
def run_data_add(arguments: Namespace) -> Output:
    from tuner._datasets.command import add_dataset

    name = arguments.name
    added = add_dataset(
        name,
        arguments.path,
        read_options_of(arguments),
        _choices_of(arguments),
        arguments.replace,
        arguments.workspace,
    )
    if added.outcome == "unchanged":
        heading = f"{name} was already added, and is unchanged."
    else:
        heading = f"{added.outcome.capitalize()} {name}."
    steps = ["Next:"]
    for command, comments in added.next_steps.items():
        steps += [f"  # {comment}" for comment in comments]
        steps.append(f"  {printable(command)}")
    return asdict(added.public()), paragraphs([heading], [_describe_check(added.check)], steps)


def run_data_fetch(arguments: Namespace) -> Output:
    from tuner._datasets.download.command import fetch_benchmark

    result = fetch_benchmark(arguments.name, arguments.data, arguments.mirror)
    folder = result.folder
    sweep = Request("sweep", arguments.name, "cs_cd", data=folder, workspace=arguments.workspace)
    next_step = typed(*sweep.words())
    content = {
        "dataset": arguments.name,
        "data": str(folder.absolute()),
        "fetched": list(result.added),
        "kept": [str(path) for path in result.kept],
        "by_hand": result.manual_step,
        "next": next_step,
    }
    if result.added:
        lines = [f"Fetched {', '.join(result.added)} into {folder}."]
    else:
        lines = [f"Nothing to download into {folder}."]
    if result.kept:
        lines.append(
            f"Kept {counted(len(result.kept), 'file')} of yours in place of the official "
            f"version, such as {result.kept[0]}. To replace one, delete it and run this again."
        )
    if result.manual_step:
        lines.append(result.manual_step)
    return content, "\n".join([*lines, f"Next: {next_step}"])


def _given_label_file_flags(arguments: Namespace) -> list[str]:
    """Return those flags about a label file that the user gave."""
    parser = ArgumentParser()
    add_groups(parser, _LABEL_FILE_GROUPS)
    defaults = vars(parser.parse_args([]))
    given = (key for key, default in defaults.items() if getattr(arguments, key) is not default)
    return [f"--{key.replace('_', '-')}" for key in given]


def _choices_of(arguments: Namespace) -> "IntakeOptions":
    from tuner._datasets.groups import Grouping
    from tuner._datasets.intake import IntakeOptions

    is_stated = arguments.partial or arguments.full
    return IntakeOptions(
        images=arguments.images,
        partial=arguments.partial if is_stated else None,
        complete=tuple(split.lower() for split in parse_list(arguments.complete)),
        counts=arguments.counts,
        seed=arguments.seed,
        skip_bad=arguments.skip_bad,
        encoding=arguments.encoding,
        grouping=Grouping.of_flags(arguments.group_column, arguments.group_pattern),
        has_class_file=arguments.classes is not None,
    )


def _describe_check(result: "CheckResult") -> str:
    findings = result.findings
    splits: list[tuple[object, ...]] = [("Split", "Images", "k mean", "k max", "Unlabelled", "")]
    for name, split in findings.splits.items():
        counts = f"{split.images:,}", f"{split.k_mean:.2f}", split.k_max, f"{split.unlabelled:,}"
        splits.append((name, *counts, "partial" if split.partial else ""))
    return paragraphs(
        table(_overview_rows(result)),
        table(splits),
        table(_class_rows(findings.class_counts)),
        warning_lines(map(printable, findings.warnings)),
    )


def _overview_rows(result: "CheckResult") -> list[tuple[str, str]]:
    survey, findings = result.survey, result.findings
    folder = f" in {survey.images}" if survey.images else ""
    known = f"{findings.positives:,} positive, {findings.negatives:,} negative"
    assumed = f"{_ASSUMPTIONS[findings.assumed]} ({survey.assumed})"
    groups = f"{findings.groups:,}, by {survey.memory.grouping}" if findings.groups else None
    corrected = (
        f"{counted(findings.corrected, 'label')} added or changed by answers in `tuner review`"
    )
    facts = {
        "Format": findings.format,
        "Images": f"{findings.images:,}{folder}",
        "Classes": f"{len(findings.classes):,}",
        "Labels": f"{known}, {findings.unknown:,} unknown",
        "Corrected": corrected if findings.corrected else None,
        "Assumed": assumed if survey.assumed else None,
        "Counts": f"for {findings.counted:,} of the images" if findings.counted else None,
        "Groups": groups,
        "Splits": survey.split_origin,
        "Fingerprint": findings.fingerprint,
    }
    return [(name, printable(text)) for name, text in facts.items() if text]


def _class_rows(class_counts: dict[str, int]) -> list[tuple[str, str]]:
    """List the classes by frequency. A long list keeps only the commonest and the rarest."""
    ranked = sorted(class_counts.items(), key=lambda entry: -entry[1])
    rows = [(printable(name), f"{count:,}") for name, count in ranked]
    hidden = len(rows) - _CLASSES_SHOWN
    if hidden > 1:
        half = _CLASSES_SHOWN // 2
        rows = [*rows[:half], (f"({hidden:,} more in --json)", ""), *rows[-half:]]
    return [("Class", "Positives"), *rows]


_LABEL_FILE_GROUPS = (
    Group(
        "label file options",
        (
            Flag(
                "--images",
                type=Path,
                metavar="DIR",
                help="the folder of the images (default: the label file's folder, or the one "
                "above it if that is named `annotations` or `labels`)",
            ),
            Flag(
                "--partial",
                action="store_true",
                either="omitted",
                help="treat a label that the file does not mention as unknown (default: inferred)",
            ),
            Flag(
                "--full",
                action="store_true",
                either="omitted",
                help="treat a label that the file does not mention as negative (default: inferred)",
            ),
            Flag(
                "--complete",
                metavar="SPLITS",
                help="the splits that are fully labelled, such as `val,test`; the others are "
                "partial",
            ),
            Flag(
                "--counts",
                type=Path,
                metavar="FILE",
                help="a table of two columns: an image, and the number of classes that it shows",
            ),
            Flag("--skip-bad", action="store_true", help="leave out missing and corrupt images"),
            CLASSES,
        ),
    ),
    Group(
        "split options",
        (
            Flag(
                "--seed",
                type=int,
                metavar="N",
                help="the seed for drawing the train, val and test splits that the file lacks "
                "(default: 0, or the seed that the dataset was added with)",
            ),
            Flag(
                "--group-column",
                metavar="NAME",
                either="grouping",
                help="keep the images that share a value in this column, such as a patient's id, "
                "in one split",
            ),
            Flag(
                "--group-pattern",
                metavar="REGEX",
                either="grouping",
                help="keep the images that share this part of their path in one split; "
                "`'^([^/]+)/'` stands for the first folder",
            ),
        ),
    ),
    READING,
)
ADD = Command(
    "data add",
    "make a dataset of your images and their label file",
    "Read and check a label file, split its images into train, val and test, and store it in the "
    "workspace under a name. The images stay where they are.",
    {
        "Add a spreadsheet of file names and tags": "tuner data add pets labels.csv",
        "Keep each patient's images in one split": (
            "tuner data add xrays labels.csv --images scans --group-column patient_id"
        ),
    },
    run_data_add,
    (
        positional(
            Flag(
                "name",
                metavar="NAME",
                help="the new dataset's name: lower-case letters, digits, hyphens and underscores",
            ),
            Flag(
                "path",
                type=Path,
                metavar="PATH",
                help="a label file, such as a CSV, Excel or COCO JSON file, or a folder",
            ),
        ),
        common(
            Flag(
                "--replace",
                action="store_true",
                help="overwrite a different dataset of that name; its images keep their splits",
            )
        ),
        *_LABEL_FILE_GROUPS,
    ),
)
CHECK = Command(
    "data check",
    "count the labels of a file or dataset, and find problems",
    "Show how a label file or a dataset is read: its classes, splits and label counts, and any "
    "problems. It adds no dataset.",
    {
        "Check a file before you add it": "tuner data check labels.csv",
        "Check a benchmark's folder": "tuner data check voc --data data/voc",
    },
    run_data_check,
    (
        positional(
            Flag(
                "target",
                metavar="PATH_OR_NAME",
                help="a label file or folder, or the name of a dataset, which takes only --data",
            )
        ),
        common(DATA),
        *_LABEL_FILE_GROUPS,
    ),
)
FETCH = Command(
    "data fetch",
    "download a benchmark",
    "Download a benchmark from its official host, verify it and unpack it.",
    {"Download Pascal VOC into data/voc": "tuner data fetch voc"},
    run_data_fetch,
    (
        positional(Flag("name", metavar="NAME", help="the benchmark: coco, voc, nus or cub")),
        common(
            Flag(
                "--data",
                type=Path,
                metavar="DIR",
                help="the folder to put it in (default: ./data/NAME)",
            ),
            Flag(
                "--mirror",
                metavar="URL",
                help="download from this address, which must serve the official file names",
            ),
        ),
    ),
)

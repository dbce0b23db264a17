"""The commands for datasets: `data check`, `data add` and `data fetch`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from tuner._cli.flags import add_reading_flags, parse_list, read_options_of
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


def add_data_check_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="PATH_OR_NAME", help="a label file or folder, or a dataset's name")
    text = "with a dataset's name: a benchmark's folder, or the folder that your images moved to"
    add("--data", type=Path, metavar="DIR", help=text)
    _add_label_file_flags(parser)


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


def add_data_add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="the new dataset's name: lower-case letters, digits, - and _")
    add("path", type=Path, metavar="PATH", help="a label file, or a folder")
    text = "overwrite another dataset of that name; its images keep their splits"
    add("--replace", action="store_true", help=text)
    _add_label_file_flags(parser)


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


def add_data_fetch_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="coco, voc, nus or cub")
    add("--data", type=Path, metavar="DIR", help="where to put it (default: ./data/NAME)")
    add("--mirror", metavar="URL", help="another address that serves the same file names")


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


def _add_label_file_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--images", type=Path, metavar="DIR", help="where the images are (default: beside PATH)")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--partial", action="store_true", help="treat labels that the file omits as unknown")
    either("--full", action="store_true", help="treat labels that the file omits as negative")
    add("--complete", metavar="val,test", help="the fully labelled splits of a partial file")
    text = "a table of images, each with the number of classes that it shows"
    add("--counts", type=Path, metavar="FILE", help=text)
    text = "the seed for drawing the splits that the file lacks (default: 0, or the earlier one)"
    add("--seed", type=int, metavar="N", help=text)
    either = parser.add_mutually_exclusive_group().add_argument
    text = "keep the images that share a value in this column, such as a patient, in one split"
    either("--group-column", metavar="NAME", help=text)
    text = "the same for a part of each image's path, such as '^([^/]+)/' for its first folder"
    either("--group-pattern", metavar="REGEX", help=text)
    add("--skip-bad", action="store_true", help="leave out missing and corrupt images")
    add_reading_flags(parser, "how to read an ambiguous file", with_classes=True)


def _given_label_file_flags(arguments: Namespace) -> list[str]:
    """Return those flags of `_add_label_file_flags` that the user gave."""
    parser = ArgumentParser()
    _add_label_file_flags(parser)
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

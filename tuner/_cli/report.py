"""`tuner report`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from tuner._wording import counted


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    text = "a study, a dataset, a method or a sweep's id (default: everything)"
    add("name", metavar="NAME", nargs="?", help=text)
    add("--out", type=Path, metavar="DIR", help="default: reports/NAME in the workspace")
    add("--tracking-uri", metavar="URI", help="an MLflow store other than the workspace's")


def run(arguments: Namespace) -> tuple[dict[str, object], str]:
    from tuner._api import report

    flags = ("name", "out", "storage", "tracking_uri", "workspace")
    result = report(**{name: getattr(arguments, name) for name in flags})
    page, *others = result.files
    lines = [
        f"Wrote {page}",
        f"Beside it: {len(others)} files of Markdown, LaTeX, CSV, PDF and PNG.",
        *(f"The comparison: {file}" for file in others if Path(file).name == "table1.tex"),
        f"The audit has {counted(len(result.findings), 'finding')}.",
        *(f"Warning: {warning}" for warning in result.warnings),
    ]
    return asdict(result), "\n".join(lines)

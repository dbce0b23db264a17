"""`tuner predict`."""

from __future__ import annotations

import csv
import io
import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.formats.spreadsheets import as_text
from search_spaces.errors import UserError
from trainables.files import check_writable, replacing
from tuner._wording import counted

if TYPE_CHECKING:
    from tuner._serving.predicting import Predictions


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a file from `tuner export`")
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="images, folders or feature tables")
    add("--out", type=Path, metavar="FILE", help="a .csv or .json file (default: CSV on stdout)")
    add("--skip-bad", action="store_true", help="leave out unreadable images, and list them")


def run(arguments: Namespace) -> tuple[dict[str, object], str]:
    from tuner._driver.progress import open_progress

    out = arguments.out and arguments.out.expanduser()
    if out:
        if out.suffix.lower() not in (".csv", ".json"):
            raise UserError(f"--out {out} must end in .csv or .json.")
        check_writable(out)
    from tuner._serving.predicting import predict_files

    with open_progress() as progress:
        found = predict_files(arguments.model, arguments.inputs, arguments.skip_bad, progress)
        warnings = [f"skipped the unreadable {path}" for path in found.skipped]
        for warning in warnings:
            progress.note(f"Warning: {warning}")
    as_json = out and out.suffix.lower() == ".json"
    rows = list(found.rows()) if as_json or arguments.json else []
    content: dict[str, object] = {"predictions": rows, "warnings": warnings}
    if not out:
        return content, "" if arguments.json else _as_csv(found).removesuffix("\n")
    with replacing(out) as scratch:
        text = json.dumps(content) if as_json else _as_csv(found)
        scratch.write_text(text, "utf-8", "surrogateescape", newline="")
    return content, f"Wrote {counted(len(found.ids), 'prediction')} to {out}"


def _as_csv(found: Predictions) -> str:
    text = io.StringIO()
    # Quoting all text also protects a lone carriage return, and a reader that splits on `;`.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(found.columns())
    for row in found.rows():
        cells = row["image"], ";".join(row["labels"])
        writer.writerow([*map(as_text, cells), *row["scores"].values()])
    return text.getvalue()

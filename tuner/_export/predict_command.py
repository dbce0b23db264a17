"""`tuner predict`: labels the inputs, and writes the predictions as CSV, Excel or JSON.

torch is imported only after `--out` has been checked, so that a bad path fails at once.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from search_spaces.errors import UserError
from trainables.io.files import check_writable, replacing
from tuner._export.backup import back_up_unless_predictions
from tuner._progress import open_progress

if TYPE_CHECKING:
    from tuner._export.prediction import Predictions


@dataclass(frozen=True)
class PredictOutput:
    """The predictions and their warnings, in each form that the command can write."""

    predictions: "Predictions"
    warnings: list[str]

    def to_json(self) -> dict[str, object]:
        return {"predictions": list(self.predictions.rows()), "warnings": self.warnings}

    def to_csv(self) -> str:
        from tuner._export.spreadsheets import as_csv

        return as_csv(self.predictions)

    def save(self, path: Path) -> None:
        """Write the file in the format that its suffix names."""
        from tuner._export.spreadsheets import write_workbook

        suffix = path.suffix.lower()
        with replacing(path) as scratch:
            if suffix == ".xlsx":
                write_workbook(self.predictions, scratch)
            else:
                text = json.dumps(self.to_json()) if suffix == ".json" else self.to_csv()
                scratch.write_text(text, "utf-8", "surrogateescape", newline="")


def predict_and_save(
    model: Path, inputs: Sequence[Path], skip_bad: bool, out: Path | None, device: str | None = None
) -> PredictOutput:
    """Label the inputs with an exported model, and write the result to `out` if it is given."""
    if out:
        if out.suffix.lower() not in (".csv", ".xlsx", ".json"):
            raise UserError(f"--out {out} must end in .xlsx, .csv or .json.")
        check_writable(out)
    from tuner._export.prediction import predict_files

    with open_progress() as progress:
        predictions = predict_files(model, inputs, skip_bad, progress, device)
        output = PredictOutput(predictions, list(predictions.warnings()))
        if out and (backup := back_up_unless_predictions(out)):
            output.warnings.append(
                f"{out} held something other than predictions, which is now in {backup}."
            )
        for warning in output.warnings:
            progress.note(f"Warning: {warning}")
    if out:
        output.save(out)
    return output

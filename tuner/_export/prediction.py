"""Labels images or feature rows with an exported model. It needs no workspace."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from search_spaces.errors import UserError
from trainables.data.dataset import Picture, image_problems
from trainables.data.pictures import decode_chunks, is_readable
from trainables.io.hardware import usable_cores
from trainables.models.scorer import AnyModel, Scorer, open_scorer
from tuner._datasets.unlabelled import find_inputs, read_feature_rows
from tuner._progress import SILENT, Progress

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's scores `[N, C]` for the inputs in `ids`, and the unreadable images it skipped."""

    model: AnyModel
    ids: Sequence[str]
    scores: np.ndarray
    skipped: Sequence[Path] = ()
    fallback: str | None = None
    """A warning that the CPU took over from a GPU that failed."""

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield a dict for each input. `labels` has the classes above threshold, best first."""
        classes, thresholds = self.model.classes, np.array(self.model.thresholds)
        for name, scores in zip(self.ids, self.scores, strict=True):
            above = sorted(np.flatnonzero(scores > thresholds), key=lambda column: -scores[column])
            yield {
                "image": name,
                "labels": [classes[column] for column in above],
                "scores": dict(zip(classes, scores.tolist(), strict=True)),
            }

    def warnings(self) -> Iterator[str]:
        if self.fallback:
            yield self.fallback
        yield from (f"skipped the unreadable image {path}" for path in self.skipped)
        unlabelled = int((self.scores <= self.model.thresholds).all(axis=1).sum())
        if unlabelled > max(1, len(self.ids) / 3):
            yield (
                f"{unlabelled:,} of {len(self.ids):,} inputs got no label, since no score passed "
                "its threshold. If they should have labels, export again with --thresholds "
                "cardinality and --k-mean set to the mean number of labels per input, such as 1.5."
            )

    def columns(self) -> list[str]:
        # Without the prefix, a class's name could clash with `image` or be read as a formula.
        return ["image", "labels", *(f"score_{name}" for name in self.model.classes)]

    def to_frame(self) -> "pd.DataFrame":
        """Return the table for a Python caller, who learns of a fallback by a Python warning."""
        import pandas as pd

        if self.fallback:
            warnings.warn(self.fallback, RuntimeWarning, stacklevel=3)
        image, labels, *scores = self.columns()
        frame = pd.DataFrame(self.scores, columns=scores)
        frame.insert(0, labels, [row["labels"] for row in self.rows()])
        frame.insert(0, image, list(self.ids))
        return frame


def predict_files(
    file: Path,
    inputs: Sequence[Path],
    skip_bad: bool,
    progress: Progress,
    device: str | None = None,
) -> Predictions:
    """Load a model file, and label the images, folders or feature tables in `inputs`."""
    return predict_paths(open_scorer(file, device), inputs, skip_bad, progress)


def predict_paths(
    scorer: Scorer, inputs: Sequence[Path], skip_bad: bool = False, progress: Progress = SILENT
) -> Predictions:
    """Label images, folders or feature tables."""
    model = scorer.model
    paths = find_inputs(inputs, model.reads_images)
    if not paths:
        raise UserError("there is nothing to label. Name an image, a folder or a feature table.")
    if model.reads_images:
        return predict_images(scorer, paths, skip_bad, progress)
    tables = [predict_rows(scorer, *read_feature_rows(path), source=str(path)) for path in paths]
    ids = [name for table in tables for name in table.ids]
    scores = np.concatenate([table.scores for table in tables])
    return Predictions(model, ids, scores, fallback=scorer.fallback)


def predict_images(
    scorer: Scorer,
    paths: Sequence[Path],
    skip_bad: bool = False,
    progress: Progress = SILENT,
) -> Predictions:
    """Label image files. An unreadable one is an error, unless `skip_bad` is set."""
    # All images are checked first, which is quick, so that a bad one cannot end a long run.
    checks = progress.track("Checking images", ([path] for path in paths), 0, len(paths))
    bad = dict.fromkeys(path for (path,) in checks if not is_readable(path))
    good = [path for path in paths if path not in bad]
    if bad and (not skip_bad or not good):
        raise image_problems("unreadable", list(bad), "Replace them, or pass --skip-bad.")
    scores = score_pictures(scorer, good, progress)
    return Predictions(scorer.model, list(map(str, good)), scores, list(bad), scorer.fallback)


def score_pictures(scorer: Scorer, pictures: Sequence[Picture], progress: Progress) -> np.ndarray:
    """Return the scores `[N, C]` of images that are known to be readable."""
    chunks = progress.track("Labelling", _score_in_chunks(scorer, pictures), 0, len(pictures))
    return np.concatenate(list(chunks))


def _score_in_chunks(scorer: Scorer, pictures: Sequence[Picture]) -> Iterator[np.ndarray]:
    """Each image is decoded once for each resolution that the model's members use."""
    resolutions = scorer.model.resolutions
    decoders = [decode_chunks(pictures, side, usable_cores()) for side in resolutions]
    for pixels in zip(*decoders, strict=True):
        yield scorer.scores(dict(zip(resolutions, pixels, strict=True)))


def predict_rows(
    scorer: Scorer, ids: Sequence[str], rows: np.ndarray, source: str = "the input"
) -> Predictions:
    """Label feature rows `[N, D]`. `source` names them in error messages."""
    width = scorer.model.table_width
    if rows.shape[1:] != (width,):
        raise UserError(f"{source} has shape {list(rows.shape)}; this model takes [rows, {width}].")
    if not len(rows):
        raise UserError(f"{source} has no rows to label.")
    bad_rows = np.flatnonzero(~np.isfinite(rows).all(axis=1))
    if len(bad_rows):
        raise UserError(f"{source}, row {bad_rows[0] + 1}: a feature is not finite. Fill it in.")
    # A model of a feature table takes its input under the resolution 0.
    scores = scorer.scores({0: rows.astype(np.float32)})
    return Predictions(scorer.model, ids, scores, fallback=scorer.fallback)

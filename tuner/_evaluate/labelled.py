"""Finds the labelled images to score: a dataset's test split, or the rows of a label file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from search_spaces.errors import UserError, nearest_hint
from trainables.data.benchmarks.catalogue import DATASETS
from trainables.data.dataset import Split
from tuner._datasets.formats.content import LabelFile, ReadOptions
from tuner._datasets.formats.reading import read_label_file
from tuner._datasets.formats.table import Table
from tuner._datasets.intake import IntakeOptions, survey_file
from tuner._datasets.names import own_datasets
from tuner._datasets.projects.project import project_names
from tuner._datasets.registry import DatasetLoader
from tuner._datasets.summary import some_of
from tuner._progress import Progress
from tuner._workspace.workspace import Workspace


@dataclass(frozen=True)
class LabelSource:
    """The argument DATASET_OR_FILE, and the flags that say how to read it."""

    target: str | Path | Table
    """Only a string can name a dataset."""
    data: Path | None
    options: ReadOptions
    choices: IntakeOptions


@dataclass(frozen=True, eq=False)
class Labelled:
    """Images or feature rows with their labels."""

    split: Split
    classes: Sequence[str]
    description: str
    dataset: str | None
    """The dataset's name, or None for a label file."""
    warnings: tuple[str, ...] = ()


def read_labelled(source: LabelSource, workspace: Workspace, progress: Progress) -> Labelled:
    """A name that is both a dataset's and a file's means the dataset, as in `tuner data check`."""
    target = source.target
    if isinstance(target, Table):
        return _from_file(target, source, progress)
    names = [*DATASETS, *sorted({*own_datasets(workspace.datasets), *project_names(workspace)})]
    if isinstance(target, str) and target in names:
        if (source.options, source.choices) != (ReadOptions(), IntakeOptions()):
            raise UserError(
                f"{target} names a dataset, so the flags for label files do not apply. For a file "
                f"or folder of that name, write ./{target}."
            )
        dataset = DatasetLoader(workspace, True, progress).load(target, source.data)
        return Labelled(dataset.test, dataset.classes, f"the test split of {target}", target)
    path = Path(target).expanduser()
    if not path.exists():
        hint = nearest_hint(str(target), [*names, *map(str, path.parent.glob("*"))])
        raise UserError(
            f"there is no dataset or label file {target}.{hint} Name a file, or one of: "
            f"{', '.join(names)}."
        )
    return _from_file(path, source, progress)


def _from_file(file: Path | Table, source: LabelSource, progress: Progress) -> Labelled:
    """Take the file's test rows if it marks any, and otherwise all of its rows."""
    if source.data:
        raise UserError("--data is for a dataset. Give the folder of these images with --images.")
    path = file.path if isinstance(file, Table) else file
    labels, description = read_label_file(file, source.options), str(path)
    if labels.splits is not None and "test" in labels.splits:
        labels, description = _test_rows(labels), f"the test rows of {path}"
    survey = survey_file(path, labels, source.choices, progress.track_images)
    warnings = list(labels.warnings)
    if survey.bad:
        bad = f"missing or bad images in {survey.images} ({len(survey.bad):,})"
        if len(survey.dataset.ids) == len(labels.ids):
            raise UserError(
                f"{bad}: {some_of(survey.bad)}. Give their folder with --images, or leave them out "
                "with --skip-bad."
            )
        warnings.append(f"{bad} are left out: {some_of(survey.bad)}.")
    dataset = survey.dataset
    pictures = tuple(survey.images / name for name in dataset.ids) if survey.images else ()
    split = dataset.as_split(pictures)
    if split.is_partial and source.choices.partial is None and not dataset.whole.any():
        warnings.append(f"{path} is taken as partial, since {survey.assumed}.")
    return Labelled(split, dataset.classes, description, None, tuple(warnings))


def _test_rows(labels: LabelFile) -> LabelFile:
    """Go by the file's own marks. A survey draws new splits if it finds only one."""
    rows = np.flatnonzero(labels.splits == "test")
    return LabelFile(
        labels.format,
        labels.classes,
        ids=tuple(labels.ids[row] for row in rows),
        marks=labels.marks[rows],
        features=None if labels.features is None else labels.features[rows],
        warnings=labels.warnings,
    )

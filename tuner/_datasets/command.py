"""`tuner data check` and `tuner data add`: inspecting labels, and storing them as a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from search_spaces.errors import UserError, nearest_hint
from trainables.data.benchmarks.catalogue import DATASETS, read_dataset
from trainables.data.benchmarks.cub import missing_labels_message
from trainables.io.files import replacing
from trainables.io.fingerprints import fingerprint
from tuner._datasets.digests import ProgressTracker
from tuner._datasets.earlier import recall
from tuner._datasets.formats.content import LabelFile, ReadOptions
from tuner._datasets.formats.reading import read_label_file
from tuner._datasets.formats.table import Table
from tuner._datasets.groups import Grouping
from tuner._datasets.inspection import Survey, survey_built_in, survey_stored, with_answers
from tuner._datasets.intake import IntakeOptions, survey_file
from tuner._datasets.names import own_datasets
from tuner._datasets.next_steps import next_steps
from tuner._datasets.own_dataset import OwnDataset, bare_splits
from tuner._datasets.projects.dataset import refresh_dataset
from tuner._datasets.projects.project import project_names
from tuner._datasets.result import DatasetResult, Findings, Outcome
from tuner._datasets.reviewed import read_answers, read_with_images
from tuner._datasets.storage import check_name, read_memory, read_own, write_own
from tuner._datasets.summary import findings_of, size_problem, some_of
from tuner._progress import track_images
from tuner._wording import printable
from tuner._workspace.workspace import Workspace

_BAD_IMAGES_SHOWN = 20


@dataclass(frozen=True)
class CheckResult:
    """An inspected dataset, with its counts and warnings."""

    survey: Survey
    findings: Findings


@dataclass(frozen=True)
class AddResult:
    """What `tuner data add` stored."""

    name: str
    outcome: Outcome
    check: CheckResult
    next_steps: dict[str, list[str]]
    """Commands to suggest, each with the lines of a comment that explains it."""

    def public(self) -> DatasetResult:
        """Return the result as `tuner.add_dataset` and `--json` give it."""
        findings = vars(self.check.findings)
        return DatasetResult(
            **findings, name=self.name, outcome=self.outcome, next=tuple(self.next_steps)
        )


def check_target(
    target: str,
    data: Path | None,
    options: ReadOptions,
    choices: IntakeOptions,
    file_flags: Sequence[str],
    workspace_folder: Path | None,
) -> CheckResult:
    """Check the dataset named `target`, or else the label file at that path.

    `file_flags` names the flags that set `options` and `choices`. They apply only to a file.
    """
    workspace = Workspace.locate(workspace_folder)
    own_names = {*own_datasets(workspace.datasets), *project_names(workspace)}
    names = [*DATASETS, *sorted(own_names)]
    if target in names:
        if file_flags:
            raise UserError(
                f"{file_flags[0]} is for a label file, but {target} names a dataset, which takes "
                f"only --data. For a file or folder of that name, write ./{target}."
            )
        if target in DATASETS:
            return _check_built_in(target, data)
        return _check_stored(workspace, target, data)
    path = Path(target)
    if not path.exists():
        hint = nearest_hint(target, [*names, *map(str, path.parent.glob("*"))])
        raise UserError(
            f"{target} is not a file, a folder or a dataset.{hint} "
            f"The datasets are: {', '.join(names)}."
        )
    if data:
        raise UserError("--data is for a dataset's name. Give a label file's images with --images.")
    return _check_file(path, options, choices)


def _check_built_in(name: str, folder: Path | None) -> CheckResult:
    dataset = read_dataset(name, folder)
    survey = survey_built_in(dataset, folder, track_images)
    if name == "cub" and (warning := missing_labels_message(dataset)):
        survey = replace(survey, warnings=(warning,))
    return _check_result(survey, skipped=False, advice="A sweep needs them all.")


def _check_stored(workspace: Workspace, name: str, images: Path | None) -> CheckResult:
    refresh_dataset(workspace, name, track_images, images)
    answers = read_answers(workspace, name)
    stored = read_with_images(workspace, name, images, answers, track_images)
    survey = with_answers(survey_stored(stored, images, track_images), answers)
    if memory := read_memory(workspace.datasets, name):
        survey = replace(survey, memory=memory)
    advice = "If they have moved, give their folder with --data."
    return _check_result(survey, skipped=False, advice=advice)


def _check_file(path: Path, options: ReadOptions, choices: IntakeOptions) -> CheckResult:
    _check_seed(choices.seed)
    labels = read_label_file(path, options)
    survey = survey_file(path, labels, choices, track_images)
    if len(survey.dataset.ids) < len(labels.ids):
        return _check_result(survey, skipped=True, advice="")
    advice = "Give their folder with --images, or leave them out with --skip-bad."
    return _check_result(survey, skipped=False, advice=advice)


def _check_result(survey: Survey, skipped: bool, advice: str) -> CheckResult:
    """Count the labels. Bad images get a warning that says if they were skipped, then `advice`."""
    findings = findings_of(survey)
    if survey.bad:
        state = "left out" if skipped else f"not usable in {survey.images}"
        warning = f"missing or bad images ({len(survey.bad):,}) are {state}: "
        warning += f"{some_of(survey.bad)}. {advice}".rstrip()
        findings = replace(findings, warnings=(warning, *findings.warnings))
    return CheckResult(survey, findings)


def _check_seed(seed: int | None) -> None:
    if seed is not None and not 0 <= seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")


def add_dataset(
    name: str,
    source: Path | Table,
    options: ReadOptions,
    choices: IntakeOptions,
    overwrite: bool,
    workspace_folder: Path | None,
    track: ProgressTracker = track_images,
) -> AddResult:
    """Store a label file or a table as the dataset `name`, but only if all checks pass."""
    path = source.path if isinstance(source, Table) else source
    _check_seed(choices.seed)
    check_name(name)
    workspace = Workspace.locate(workspace_folder)
    if name in project_names(workspace):
        raise UserError(f"{name} names a project of `tuner annotate`. Choose another name.")
    earlier = recall(workspace.datasets, name, choices.seed, track)
    if choices.grouping is None and earlier.memory.grouping:
        choices = replace(choices, grouping=earlier.memory.grouping)
        labels = _read_with_earlier_groups(name, source, options, earlier.memory.grouping)
    else:
        labels = read_label_file(source, options)
    if problem := size_problem(len(labels.ids), len(labels.classes)):
        raise UserError(f"{path}: {problem}")

    survey = survey_file(path, labels, choices, track, earlier)
    dataset = survey.dataset
    all_are_bad = len(survey.bad) == len(labels.ids)
    if survey.bad and (all_are_bad or not choices.skip_bad):
        raise _bad_images_error(survey, all_are_bad, _write_bad_images(survey, workspace, name))
    if survey.group_conflict:
        raise UserError(f"{path}: {survey.group_conflict}")
    if unlabelled_splits := bare_splits(dataset):
        raise _bare_split_error(path, unlabelled_splits[0], survey, bool(earlier.memory.records))

    outcome = _outcome(workspace, name, survey, overwrite)
    answers = read_answers(workspace, name)
    workspace.create()
    write_own(workspace.datasets, name, dataset, survey.fingerprint, survey.images, survey.memory)
    survey = with_answers(survey, answers)
    check = _check_result(survey, skipped=True, advice=_write_bad_images(survey, workspace, name))
    return AddResult(name, outcome, check, next_steps(name, survey.dataset, workspace_folder))


def _read_with_earlier_groups(
    name: str, source: Path | Table, options: ReadOptions, grouping: Grouping
) -> LabelFile:
    """Read the file with the group column that the dataset was added with, if it had one."""
    try:
        return read_label_file(source, replace(options, group_column=grouping.column or None))
    except UserError as error:
        if "--group-column" not in str(error):
            raise
        raise UserError(
            f"{error} {name} was added with {grouping}, which still applies. To do without "
            "groups, give --group-column ''."
        ) from error


def _bare_split_error(path: Path, split: str, survey: Survey, is_replacing: bool) -> UserError:
    counted_once = "identical images count once"
    if survey.memory.grouping:
        counted_once = f"the images of a group count once ({survey.memory.grouping})"
    or_draw_again = ""
    if is_replacing:
        or_draw_again = (
            " Earlier images keep their splits, unless you draw them again with "
            f"--seed {survey.memory.seed + 1}."
        )
    return UserError(
        f"{path} leaves {split} without a labelled image. Train, val and test need at least one "
        f"each, and {counted_once}. Label more images.{or_draw_again}"
    )


def _bad_images_error(survey: Survey, all_are_bad: bool, list_location: str) -> UserError:
    lines = [f"missing or bad images in {survey.images} ({len(survey.bad):,}):"]
    lines += [f"  {printable(line)}" for line in survey.bad[:_BAD_IMAGES_SHOWN]]
    if list_location:
        lines.append(f"  and {len(survey.bad) - _BAD_IMAGES_SHOWN:,} more. {list_location}")
    or_skip = "" if all_are_bad else ", or leave them out with --skip-bad"
    lines.append(f"Nothing was added. Fix them, or give the images' folder with --images{or_skip}.")
    return UserError("\n".join(lines))


def _write_bad_images(survey: Survey, workspace: Workspace, name: str) -> str:
    """If the bad images are too many to print, list them in a file and say where it is."""
    if len(survey.bad) <= _BAD_IMAGES_SHOWN:
        return ""
    workspace.create()
    path = workspace.reports / f"{name}-bad-images.txt"
    with replacing(path) as scratch:
        scratch.write_text("".join(f"{printable(line)}\n" for line in survey.bad), "utf-8")
    return f"The whole list is in {path}"


def _outcome(workspace: Workspace, name: str, survey: Survey, overwrite: bool) -> Outcome:
    """Say what adding will do. Raise if it would overwrite different data without `--replace`."""
    if name not in own_datasets(workspace.datasets):
        return "added"
    if overwrite:
        return "replaced"
    stored = read_own(workspace.datasets, name)
    has_same_labels = stored.fingerprint == survey.fingerprint
    if has_same_labels and _hash_extras(stored.dataset) == _hash_extras(survey.dataset):
        return "unchanged"
    raise UserError(
        f"{name} already names a dataset with other images, labels, splits, counts or boxes. "
        "Choose another name, or overwrite it with --replace."
    )


def _hash_extras(dataset: OwnDataset) -> str:
    """Hash the counts, super-classes and box areas, which the dataset's fingerprint leaves out."""
    areas = None if dataset.box_areas is None else dataset.box_areas.sorted_indices().data
    return fingerprint(dataset.counts, dataset.super_classes, areas)

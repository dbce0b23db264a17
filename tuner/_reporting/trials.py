"""Makes a table of the stored trials, for `tuner.trials` and for a bundle."""

import math
import re
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Run

from search_spaces.errors import UserError, unknown_choice
from search_spaces.metrics import LABELS, MAP
from search_spaces.studies import PAPERS
from tuner._tracking.reader import Reader
from tuner._tracking.schema import Kind, Metric, Param, Status, Tag, tag_filter
from tuner._tracking.store import every_page, explaining_errors, reading_store, search_runs
from tuner._tracking.trial_runs import CURVES, TrialRun, TrialRuns
from tuner._workspace.mlflow_database import database_path
from tuner._workspace.workspace import Workspace

STATES = ("finished", "pruned", "failed", "unfinished")
_FIRST_COLUMNS = (
    "dataset", "method", "preset", "study", "point", "sweep", "stage", "stage_name", "trial",
    "seed", "state", "winner", "metric", "val_map", "val_score", "best_epoch", "last_epoch", "fork",
    "test_map",
)  # fmt: skip
_LAST_COLUMNS = ("failure", "data_fingerprint", "weights_fingerprint", "run")
_CURVE_COLUMNS = {name: f"{name}_curve" for name in CURVES}
_TEST_COLUMNS = [Metric.TEST_PREFIX + name for name in LABELS]
_RESERVED = {*_FIRST_COLUMNS, *_LAST_COLUMNS, *_TEST_COLUMNS, *CURVES, Metric.EPOCH}
_SUBJECTS = ("study", "dataset", "method", "sweep")
"""The filters that the first argument of `tuner.trials` may stand for."""

_Row = dict[str, object]
_Condition = tuple[Sequence[str], Sequence[str]]


@dataclass(frozen=True)
class StoredSweep:
    """The run of a sweep or of `tuner train`, and the studies and named points that it serves."""

    run: Run
    studies: Sequence[str] = ()
    points: Sequence[str] = ()

    @property
    def names(self) -> dict[str, set[str]]:
        """The values by which each filter finds it."""
        parameters = self.run.data.params
        papers = (paper for paper, parts in PAPERS.items() if set(parts) & set(self.studies))
        return {
            **{key: {parameters[key]} for key in (Param.DATASET, Param.METHOD, Param.PRESET)},
            "study": {*self.studies, *papers},
            "sweep": {self.run.data.tags[Tag.OWNER]},
        }


def read_trials(
    workspace: Workspace,
    tracking_uri: str | None,
    name: str | None,
    filters: Mapping[str, Sequence[str]],
    states: Sequence[str],
) -> pd.DataFrame:
    """Return the trials that pass every filter. One with no values lets all pass."""
    for state in states:
        if state not in STATES:
            raise unknown_choice("state", state, STATES)
    if tracking_uri is None and not database_path(workspace).exists():
        raise UserError(
            f"{workspace.root} has no record of trials. Run a sweep or a study first, or name the "
            "workspace or the tracking_uri that they used."
        )
    with (
        reading_store(workspace, tracking_uri) as client,
        tempfile.TemporaryDirectory() as downloads,
        explaining_errors(workspace, tracking_uri),
    ):
        reader = Reader(client, Path(downloads))
        sweeps = stored_sweeps(reader, [*reader.sweep_runs, *_train_runs(client)])
        conditions: list[_Condition] = [((key,), each) for key, each in filters.items() if each]
        if name is not None:
            conditions.append((_SUBJECTS, [name]))
        frame = trials_frame(client, _matching(sweeps, conditions))
    for warning in reader.warnings:
        warnings.warn(warning, stacklevel=4)
    return frame[frame["state"].isin(states)].reset_index(drop=True) if states else frame


def stored_sweeps(reader: Reader, runs: Iterable[Run]) -> list[StoredSweep]:
    """Return the sweeps of these runs, oldest first."""
    studies: dict[str, dict[str, None]] = {}
    points: dict[tuple[str, str], list[str]] = {}
    for study in reader.study_runs:
        named: dict[tuple[str, str], list[str]] = {}
        for arm in reader.arms(study):
            studies.setdefault(arm["sweep"], {})[arm["study"]] = None
            if arm.get("point") and arm["point"]["name"]:
                named.setdefault((arm["sweep"], arm["study"]), []).append(arm["point"]["name"])
        points |= named  # A later run of the study may have renamed its points.
    sweeps = []
    # A run has no parameters for a moment after it is created.
    for run in sorted(filter(lambda run: run.data.params, runs), key=lambda r: r.info.start_time):
        sweep_id = run.data.tags[Tag.OWNER]
        own = list(studies.get(sweep_id, ()))
        names = (name for study in own for name in points.get((sweep_id, study), ()))
        sweeps.append(StoredSweep(run, own, list(dict.fromkeys(names))))
    return sweeps


def trials_frame(client: MlflowClient, sweeps: Iterable[StoredSweep]) -> pd.DataFrame:
    """Return a row for each trial. Each of its curves is a list, which starts with epoch 1."""
    runs = TrialRuns(client)
    rows = [_row(sweep, trial) for sweep in sweeps for trial in runs.of(sweep.run)]
    present = {column for row in rows for column in row}
    scores = [column for column in _TEST_COLUMNS[1:] if column in present]
    curves = list(_CURVE_COLUMNS.values())
    settings = sorted(present - _RESERVED - set(curves))
    columns = [*_FIRST_COLUMNS, *scores, *settings, *_LAST_COLUMNS, *curves]
    frame = pd.DataFrame(rows, columns=columns)
    numbers = dict.fromkeys(["val_map", "val_score", "test_map"], "float64")
    return frame.astype({**numbers, "best_epoch": "Int64", "winner": "bool"})


def without_curves(trials: pd.DataFrame) -> pd.DataFrame:
    return trials.drop(columns=list(_CURVE_COLUMNS.values()))


def by_epoch(trials: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each epoch of each trial. The trial's own scores get the prefix `best_`."""
    trained = trials[trials["last_epoch"] > 0]
    names = {column: name for name, column in _CURVE_COLUMNS.items()}
    names |= {"val_map": Metric.BEST_VAL_MAP, "val_score": Metric.BEST_VAL_SCORE}
    epochs = trained.rename(columns=names).explode(list(CURVES))
    epochs.insert(
        len(epochs.columns) - len(CURVES), Metric.EPOCH, epochs.groupby(level=0).cumcount() + 1
    )
    return epochs.astype(dict.fromkeys(CURVES, "float64")).reset_index(drop=True)


def _train_runs(client: MlflowClient) -> list[Run]:
    experiments = [each.experiment_id for each in every_page(client.search_experiments)]
    return list(search_runs(client, experiments, tag_filter(Tag.KIND, Kind.TRAIN)))


def _matching(sweeps: Sequence[StoredSweep], conditions: Iterable[_Condition]) -> list[StoredSweep]:
    """Keep the sweeps that, for each condition, have one of its values under one of its keys."""
    kept = list(range(len(sweeps)))
    for keys, values in conditions:
        names = [{name for key in keys for name in sweep.names[key]} for sweep in sweeps]
        known = set().union(*names)
        if unknown := [value for value in values if value not in known]:
            kind = keys[0] if len(keys) == 1 else "study, dataset or method"
            ids = {sweep.run.data.tags[Tag.OWNER] for sweep in sweeps if len(keys) > 1}
            if not known:
                raise UserError(f"unknown {kind} {unknown[0]!r}: the record has none.")
            raise unknown_choice(kind, unknown[0], sorted(known - ids))
        kept = [index for index in kept if not names[index].isdisjoint(values)]
    return [sweeps[index] for index in kept]


def _row(sweep: StoredSweep, trial: TrialRun) -> _Row:
    tags, metrics, of_sweep = trial.run.tags, trial.run.metrics, sweep.run.data.params
    last_epoch = max((max(curve) for curve in trial.curves.values()), default=0)
    val_map = metrics.get(Metric.BEST_VAL_MAP, metrics.get(Metric.PRUNED_VAL_MAP))
    curves = {name: trial.curves.get(name, {}) for name in CURVES}
    single = trial.parameters.get(Param.VALIDATION) == "single"
    # The record has `val_score` only if another metric than mAP selects.
    selecting = Metric.VAL_MAP_SINGLE if single else Metric.VAL_MAP
    curves[Metric.VAL_SCORE] = curves[Metric.VAL_SCORE] or curves[selecting]
    settings = {
        f"parameter_{name}" if name in _RESERVED else name: _typed(text)
        for name, text in trial.parameters.items()
        if name not in (Param.DATASET, Param.METHOD, Param.PRESET, Param.SEED)
    }
    return {
        **{key: of_sweep[key] for key in (Param.DATASET, Param.METHOD, Param.PRESET)},
        "study": ", ".join(sweep.studies) or None,
        "point": ", ".join(sweep.points) or None,
        "sweep": sweep.run.data.tags[Tag.OWNER],
        "stage": trial.stage_number,
        "stage_name": _stage_name(trial),
        "trial": trial.index,
        "seed": int(trial.parameters.get(Param.SEED, 0)),
        "state": _state(trial),
        "winner": trial.stage.tags.get(Tag.WINNER) == str(trial.index),
        "metric": of_sweep.get(Param.METRIC, MAP),
        "val_map": val_map,
        "val_score": metrics.get(
            Metric.BEST_VAL_SCORE, metrics.get(Metric.PRUNED_VAL_SCORE, val_map)
        ),
        "best_epoch": metrics.get(Metric.BEST_EPOCH),
        "last_epoch": last_epoch,
        "fork": int(tags[Tag.FORK]),
        **{name: metrics[name] for name in _TEST_COLUMNS if name in metrics},
        **settings,
        "failure": tags.get(Tag.FAILURE) or None,
        "data_fingerprint": tags.get(Tag.DATA_FINGERPRINT),
        "weights_fingerprint": tags.get(Tag.WEIGHTS_FINGERPRINT),
        "run": trial.run.id,
        **{
            _CURVE_COLUMNS[name]: [curve.get(epoch + 1, math.nan) for epoch in range(last_epoch)]
            for name, curve in curves.items()
        },
    }


def _state(trial: TrialRun) -> str:
    run = trial.run
    if run.tags.get(Tag.PRUNED):
        return "pruned"
    if run.status == Status.FINISHED:
        return "finished"
    # A failed command marks its open runs as failed too, but those have no cause of their own.
    return "failed" if run.tags.get(Tag.FAILURE) else "unfinished"


def _stage_name(trial: TrialRun) -> str:
    """Earlier releases have the stage's name only in that of its run, such as `stage 2: a`."""
    tags = trial.stage.tags
    return tags.get(Tag.STAGE) or tags.get(Tag.NAME, "").partition(": ")[2]


def _typed(text: str) -> int | float | str | bool:
    """MLflow keeps every parameter as text."""
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", text):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text)

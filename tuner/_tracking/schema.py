"""The names and format versions of everything that tuner stores in MLflow.

The writers and the reader all take them from here, and `docs/workspace.md` describes them.
Existing stores hold these names, so none may change.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from search_spaces.settings import Value

STUDIES_EXPERIMENT = "tuner studies"
"""Holds the runs of studies and reports. A sweep's experiment has the name of its dataset."""
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
"""With this tag, MLflow's UI opens an experiment on its table of runs."""
SOURCE_NAME = "tuner"
MAX_TAG_LENGTH = 5000
PATH_SETTINGS = {
    "weights": "initial weights",
    "class_texts": "descriptions of the classes",
    "backbone": "a backbone",
    "teacher": "an image–text model",
}
"""The settings whose value may be a local path, and what such a file or folder holds."""


class Version:
    """The latest format of the runs, and of each artifact. The reader refuses a later one."""

    RUNS = 1
    ADDITIONS = 2
    """Raised when runs gain something that readers may ignore, so that a rerun writes it."""
    SWEEP_JSON = 1
    STUDY_JSON = 2
    SOURCES_JSON = 1
    AUTO_JSON = 1
    METRICS_JSON = 1
    EXAMPLE_IMAGES = 1
    FILES_TABLE = 1


class Kind:
    """What a run stands for. A sweep's children are its stages, and a stage's are its trials."""

    SWEEP = "sweep"
    TRAIN = "train"
    STAGE = "stage"
    TRIAL = "trial"
    STUDY = "study"
    AUTO = "auto"
    REPORT = "report"
    SUPERSEDED = "superseded"
    """A sweep's run from before its winner changed."""


class Node:
    """The values of `Tag.NODE` for top-level runs. Stages and trials have a hash there."""

    SWEEP = Kind.SWEEP
    """Also the node of `train` and `auto`, so that `export` finds all three in the same way."""
    STUDY = Kind.STUDY
    REPORT = Kind.REPORT


class Status:
    """MLflow's own run statuses."""

    RUNNING = "RUNNING"
    FINISHED = "FINISHED"
    FAILED = "FAILED"
    KILLED = "KILLED"


class Tag:
    """The tags of runs."""

    # On every run.
    VERSION = "tuner.version"
    KIND = "tuner.kind"
    OWNER = "tuner.sweep"
    """The id of the sweep, study, `auto` command or report that the run belongs to."""
    NODE = "tuner.node"
    """Identifies the run among those of its owner, so that a later command finds it again."""
    SOURCE = "mlflow.source.name"
    NAME = "mlflow.runName"
    DESCRIPTION = "mlflow.note.content"
    WRITTEN_PREFIX = "tuner.written."
    """Followed by one of the two tags above. A hash of our text, to notice the user's edits."""

    # On a top-level run.
    COMMAND = "tuner.command"
    STAGES = "tuner.stages"
    """The run ids of a sweep's stages so far, in order, separated by commas."""
    PACKAGE_PREFIX = "version."
    """Followed by a package's name. The value is its version."""
    BEST_PREFIX = "best."
    """Followed by a parameter's name. The value is the winner's."""
    PROGRESS = "progress"
    """The stage that a sweep has reached, as text for MLflow's UI. It is empty at the end."""
    UPDATED = "tuner.updated"
    FILES = "tuner.files"
    """The names of a study's files of example images, separated by spaces."""

    # On a stage and on a trial.
    PARENT = "mlflow.parentRunId"
    STAGE = "tuner.stage"
    """The stage's name, such as `eta × phi`."""

    # On a stage that has finished.
    WINNER = "tuner.winner"
    """The winning trial's index."""
    BEST = "best"
    """The winner's parameters, as text for MLflow's UI. A sweep has its leader's until it ends."""

    # On a trial.
    INDEX = "tuner.index"
    CANDIDATE = "tuner.candidate"
    """JSON of the parameters that the stage varies."""
    FORK = "tuner.fork"
    """The number of warm-up epochs."""
    KEY = "tuner.key"
    """The key of the trial's last segment."""
    FAILURE = "tuner.failure"
    """The cause of a failure, which is the first line of `Artifact.FAILURE`."""
    PRUNED = "tuner.pruned"
    """The last epoch of a pruned trial. It is empty or absent on any other."""
    SCORES = "tuner.scores"
    """The name of the artifact that holds a seed's logits and labels."""
    PARTIAL_SPLITS = "tuner.partial_splits"
    WEIGHTS_FINGERPRINT = "tuner.weights_fingerprint"

    # On a sweep and on a trial.
    DATA_FINGERPRINT = "tuner.data_fingerprint"


class Param:
    """The parameters of runs. Sweeps and trials also have one for each of their settings.

    A sweep gets those that it searched when it has a winner.
    """

    DATASET = "dataset"
    METHOD = "method"
    PRESET = "preset"

    # On a sweep.
    SEARCH = "search"
    METRIC = "selection_metric"
    """The metric that selects. A sweep that selects on mAP does not have this parameter."""

    # On a trial.
    PRECISION = "precision"
    SOURCE = "source"
    SEED = "seed"

    # On a study.
    STUDY = "study"
    DATASETS = "datasets"

    # On the run of `auto`.
    LABELS = "labels"

    # The settings that the reader looks at.
    HEAD_INIT = "head_init"
    LABEL_SEED = "label_seed"
    VALIDATION = "validation"


class Metric:
    """The metrics of runs."""

    # On a trial, after each epoch.
    LOSS = "loss"
    VAL_MAP = "val_map"
    VAL_MAP_SINGLE = "val_map_single"
    SECONDS = "seconds"
    EPOCH = "epoch"
    PER_EPOCH = (LOSS, VAL_MAP, VAL_MAP_SINGLE, SECONDS, EPOCH)
    """Each is also the name of the `Segment` field that holds its value."""
    VAL_SCORE = "val_score"
    """The metric that selects, if it is not mAP."""

    # On a trial that has ended.
    BEST_EPOCH = "best_epoch"
    OWN_EPOCHS = "own_epochs"
    """The number of its epochs that no earlier trial of the sweep shares."""
    PRUNED_VAL_MAP = "pruned_val_map"
    """A pruned trial's best score, which it has in place of `BEST_VAL_MAP`."""
    PRUNED_VAL_SCORE = "pruned_val_score"

    # On a trial, and for the winner on the runs above it.
    BEST_VAL_MAP = "best_val_map"
    TEST_MAP = "test_map"
    BEST_VAL_SCORE = "best_val_score"
    """The metric that selects, if it is not mAP. `BEST_VAL_MAP` is from the same epoch."""
    TEST_PREFIX = "test_"
    """Followed by a metric's name. On a top-level run, it is the mean over the seeds."""

    # On a top-level run.
    TEST_MAP_STD = "test_map_std"
    SEEDS = "seeds"
    EPOCHS_NOMINAL = "epochs_nominal"
    PROGRESS = "progress"


class Artifact:
    """The artifacts of runs. Plots and score files keep the names that they have on disk."""

    SWEEP_JSON = "sweep.json"
    STUDY_JSON = "study.json"
    AUTO_JSON = "auto.json"
    SOURCES_JSON = "sources.json"
    """The user's files that a sweep or a study ran with."""
    METRICS_JSON = "metrics.json"
    """A winner's `test_metrics` and `test_class_ap`, as in the command's JSON."""
    FAILURE = "failure.txt"
    """All that is known of a trial's failure, such as its traceback and its worker's output."""
    FAILED_ATTEMPTS = "failed-attempts.txt"
    """The same for every failed attempt of a sweep's jobs, including those that were retried."""
    MODEL = "model"
    """The folder of an exported model."""
    MODEL_FILE = "model.safetensors"

    @staticmethod
    def example_images(data_fingerprint: str) -> str:
        return f"gallery-{data_fingerprint}.npz"

    @staticmethod
    def report(subject_slug: str | None) -> str:
        """Return the folder of a report on one subject, or with None, of a report on everything."""
        return Kind.REPORT if subject_slug is None else f"{Kind.REPORT}-{subject_slug}"


class StageJson(TypedDict):
    """What a stage will search, whether or not it has begun."""

    trials: int
    grids: Mapping[str, Sequence[Value]]
    refined: NotRequired[bool]
    """Whether it tries only the values around the previous stage's winner."""


class SplitJson(TypedDict):
    """The labels of one split. `histogram` counts the images with 0, 1, 2… known positives."""

    partial: bool
    histogram: list[int]


class SweepJson(TypedDict):
    """What a report needs to know about a sweep besides its runs."""

    version: int
    search: str
    prune: bool
    seeds: int
    ablation: bool
    stages: list[StageJson]
    parameters: list[str]
    """The names of the winner's parameters that a report shows."""
    limits: dict[str, dict[str, float | None]]
    """The allowed range of each searched setting."""
    knows: list[str]
    """What the method is told besides the labels, such as `k_mean`."""
    knowledge: dict[str, float]
    changed: dict[str, Value]
    """The settings that differ from the preset's, apart from the method's parameters."""
    own: dict[str, Value]
    """The method's parameters that the user fixed, and the grids of other searched settings."""
    classes: list[str]
    splits: dict[str, SplitJson]
    metric: NotRequired[str]
    """The metric that selects. It is mAP in earlier releases."""
    summary: NotRequired[str]
    """The method's line in `tuner list`."""
    has_epochs: NotRequired[bool]


Arm = Mapping[str, Any]
"""One sweep of a study. It has the fields of `ArmRecord`, with the sweep's id as `sweep`."""


class StudyJson(TypedDict):
    """The sweeps of a study."""

    version: int
    arms: Sequence[Arm]
    seeds: NotRequired[Mapping[str, int]]
    """How many seeds the study asked of each sweep, by the sweep's id."""
    method_names: NotRequired[Mapping[str, str]]
    """Display names, in the order of display. So are `setting_names`."""
    setting_names: NotRequired[Mapping[str, str]]


class PluginJson(TypedDict):
    """A plug-in's own file, and each of its files in base64, by their paths within its folder."""

    entry: str
    files: dict[str, str | None]


class StudyFileJson(TypedDict):
    """A study file. `paths` has the setting and the target of each value that may be a path."""

    text: str
    paths: Mapping[str, Sequence[str]]


class SourcesJson(TypedDict):
    """The user's files that a sweep or a study ran with. One that is too large to keep is None."""

    version: int
    plugins: list[PluginJson]
    files: dict[str, str | None]
    """The files that settings name, or that a plug-in reads from elsewhere, by the name given."""
    study_file: NotRequired[StudyFileJson]


class AutoJson(TypedDict):
    """The candidates of `auto`. Each row has the fields of `LeaderboardRow`."""

    version: int
    leaderboard: list[dict[str, Any]]


def tag_filter(tag: str, value: str) -> str:
    """Return the MLflow search filter for the runs whose tag has this value."""
    return f"tags.`{tag}` = '{value}'"

"""The flags that several commands share, and the functions that parse their values."""

from argparse import SUPPRESS, Namespace
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from search_spaces.errors import UserError, unknown_choice
from search_spaces.metrics import MAP
from trainables.io.hardware import DEVICES
from tuner._cli.command import Flag, Group
from tuner._requests import Request, placement_fields

if TYPE_CHECKING:
    from tuner._datasets.formats.content import ReadOptions


def one_of(name: str, choices: Collection[str]) -> dict[str, Any]:
    """Return the options of a `Flag` with fixed choices. A typo gets a suggestion."""

    def check(value: str) -> str:
        if value not in choices:
            raise unknown_choice(name, value, choices)
        return value

    return {"choices": choices, "type": check, "metavar": "|".join(choices)}


def request_of(
    arguments: Namespace, command: Literal["sweep", "train"], dataset: str, method: str, **more: Any
) -> Request:
    """Build a request from the settings and plugin flags. `more` gives its other fields."""
    return Request(
        command,
        dataset,
        method,
        preset=arguments.preset,
        settings=parse_assignments("--set", arguments.set),
        tracking_uri=arguments.tracking_uri,
        workspace=arguments.workspace,
        plugins=tuple(arguments.plugin),
        **more,
    )


def search_of(arguments: Namespace) -> dict[str, Any]:
    """Return the request's fields for the flags of `SEARCH` and `PLACEMENT`."""
    grids = {
        key: [value for value in text.split(",") if value.strip()]
        for key, text in parse_assignments("--grid", arguments.grid).items()
    }
    return {
        "grid": grids,
        "search": arguments.search,
        "trials": arguments.trials,
        "prune": arguments.prune,
        "metric": arguments.metric,
        **placement_of(arguments),
    }


def placement_of(arguments: Namespace) -> dict[str, Any]:
    """Return the request's fields for the flags of `PLACEMENT`, and `--storage`."""
    return {
        **placement_fields(arguments.gpus_per_trial, arguments.address, arguments.storage),
        "max_hours": arguments.max_hours,
        "trial_timeout": arguments.trial_timeout,
    }


def read_options_of(arguments: Namespace) -> "ReadOptions":
    """Return the values of `--classes` and of the flags of `READING`."""
    from tuner._datasets.formats.content import ReadOptions

    return ReadOptions(
        classes=arguments.classes,
        id_column=arguments.id_column,
        label_columns=parse_list(arguments.label_columns),
        tag_separator=arguments.tag_separator,
        encoding=arguments.encoding,
        minus_one=arguments.minus_one,
        blank=arguments.blank,
        group_column=getattr(arguments, "group_column", None),
    )


def parse_assignments(flag: str, given: Sequence[str]) -> dict[str, str]:
    """Parse the `KEY=VALUE` arguments of a repeatable flag."""
    values: dict[str, str] = {}
    for text in given:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise UserError(f"{flag} takes KEY=VALUE, not {text!r}. See --help and `tuner list`.")
        if values.setdefault(key, value) != value:
            raise UserError(f"{flag} gives {key} twice, as {values[key]} and {value}. Keep one.")
    return values


def parse_list(text: str | None) -> tuple[str, ...]:
    """Split `a, b` at its commas, and leave out empty items."""
    return tuple(word.strip() for word in (text or "").split(",") if word.strip())


def repeatable(metavar: str) -> dict[str, Any]:
    """Return the options of a `Flag` that may be given several times."""
    return {"action": "append", "default": [], "metavar": metavar}


def preset_flag(default: str) -> Flag:
    return Flag(
        "--preset",
        metavar="NAME",
        help="the backbone and training recipe: `paper` fine-tunes ResNet-50, `small` fine-tunes "
        "ResNet-18, `probe` trains only a head on frozen features, and `tiny` trains a small "
        f"network from scratch (default: {default})",
    )


def seeds_flag(meaning: str, default: int | None = 3) -> Flag:
    return Flag("--seeds", type=int, default=default, metavar="N", help=f"{meaning} (default: 3)")


def dry_run_flag(shown: str) -> Flag:
    return Flag("--dry-run", action="store_true", help=f"print {shown}, and train nothing")


DATASET = Flag(
    "dataset",
    metavar="DATASET",
    help="a dataset of your own, a benchmark (coco, voc, nus or cub), or the built-in digits",
)
METHOD = Flag(
    "method",
    metavar="METHOD",
    help="the training method, such as `an`, `em` or `cs_cd`; `tuner list` describes them all",
)
MODEL = Flag("model", type=Path, metavar="MODEL", help="a model file that `tuner export` wrote")
DATA = Flag(
    "--data",
    type=Path,
    metavar="DIR",
    help="the folder of a benchmark, in its official layout, or the folder that your own dataset's "
    "images have moved to",
)
PRESET = preset_flag("paper; tiny for digits, and probe for a feature table")
SET = Flag(
    "--set",
    **repeatable("KEY=VALUE"),
    help="fix a setting, such as epochs=5, so that it is not searched; `tuner list` shows the "
    "settings; repeatable",
)
PLUGIN = Flag(
    "--plugin",
    **repeatable("FILE_OR_MODULE"),
    help="load methods of your own from a Python file or module; repeatable",
)
TRACKING_URI = Flag(
    "--tracking-uri",
    metavar="URI",
    help="the MLflow server or database that holds the runs (default: the workspace's own)",
)
DEVICE = Flag(
    "--device",
    **one_of("device", DEVICES),
    help="where the model runs (default: a GPU if there is one, and the CPU if that fails)",
)
JOBS_ADDRESS = Flag(
    "--address",
    metavar="URL",
    help="use the jobs and results of the cluster whose Jobs API is at this address, such as "
    "http://127.0.0.1:8265 (default: those of the workspace)",
)
CLASSES = Flag(
    "--classes",
    type=Path,
    metavar="FILE",
    help="a file that chooses and orders the classes, with one name or one `class,super-class` "
    "pair on each line",
)

SEARCH = Group(
    "search options",
    (
        Flag(
            "--grid",
            **repeatable("KEY=V1,V2"),
            help="the values to try for a setting, in place of its default grid; a setting without "
            "one, such as `lr`, is searched first; repeatable",
        ),
        Flag(
            "--search",
            default="staged",
            metavar="NAME",
            help="how to search: `staged` tries one grid after another, `fast` drops weak trials "
            "and trains far fewer epochs, `optuna` searches all parameters together, and "
            "`published` trains only the paper's best values (default: staged)",
        ),
        Flag(
            "--trials",
            type=int,
            metavar="N",
            help="how many trials Optuna proposes (default: as many as the staged search)",
        ),
        Flag(
            "--metric",
            default=MAP,
            metavar="NAME",
            help="the validation metric that selects the best epoch and trial, such as auc or of1; "
            f"`tuner list` shows them all (default: {MAP})",
        ),
        Flag(
            "--prune",
            action="store_true",
            help="stop trials early when they fall behind the others on validation; "
            "`--search fast` does this too, and also tries fewer values",
        ),
    ),
)
PLACEMENT = Group(
    "job and hardware options",
    (
        Flag(
            "--detach",
            action="store_true",
            help="check the input, queue the command as a background job, and print the job's id",
        ),
        Flag(
            "--max-hours",
            type=float,
            metavar="H",
            help="stop after this many hours and report the best so far; run the same command "
            "again to continue (default: no limit)",
        ),
        Flag(
            "--trial-timeout",
            type=float,
            metavar="SECONDS",
            help="fail a trial that trains for longer than this (default: no limit)",
        ),
        Flag(
            "--gpus-per-trial",
            metavar="F",
            help="the share of a GPU that a trial gets: 0.25 puts four trials on each GPU, and 0 "
            "uses the CPU (default: auto, which shares every GPU between as many trials as fit)",
        ),
        Flag(
            "--address",
            metavar="ADDRESS",
            help="train on a Ray cluster: http://HOST:8265 submits the command through its Jobs "
            "API, and `auto` or HOST:PORT joins it from its head node (default: this machine)",
        ),
    ),
)
READING = Group(
    "options for an ambiguous label file",
    (
        Flag(
            "--id-column",
            metavar="NAME",
            help="the column that names the image (default: detected)",
        ),
        Flag(
            "--label-columns",
            metavar="A,B",
            help="the columns that hold the labels (default: detected)",
        ),
        Flag(
            "--tag-separator",
            metavar="TEXT",
            help="the text between the tags in one cell (default: detected)",
        ),
        Flag(
            "--encoding",
            metavar="NAME",
            help="the text encoding, such as utf-8, cp1252 or shift_jis (default: detected)",
        ),
        Flag(
            "--minus-one",
            **one_of("minus_one", ("negative", "unknown")),
            help="what -1 means in a table; needed if the table holds both 0 and -1",
        ),
        Flag(
            "--blank",
            **one_of("blank", ("negative", "unknown")),
            help="what a blank cell means in a class's column (default: inferred from the other "
            "values)",
        ),
    ),
)
# They may come before or after the command's name. They have no defaults, since a subcommand's
# default would overwrite a flag given before it.
GLOBAL = Group(
    "options of every command",
    (
        Flag(
            "--workspace",
            type=Path,
            metavar="DIR",
            default=SUPPRESS,
            help="the folder for datasets, checkpoints, results and caches "
            "(default: $TUNER_WORKSPACE, or else ./tuner-workspace)",
        ),
        Flag(
            "--storage",
            metavar="DIR|S3",
            default=SUPPRESS,
            help="a folder or s3://bucket/folder that all the nodes of a cluster share "
            "(default: $TUNER_STORAGE, or else the last one that this workspace was given)",
        ),
        Flag("--json", action="store_true", default=SUPPRESS, help="print the result as JSON"),
    ),
)

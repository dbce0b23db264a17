"""The flags that several commands share, and the functions that parse their values."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from search_spaces.errors import UserError, unknown_choice
from search_spaces.metrics import MAP
from trainables.io.hardware import DEVICES
from tuner._requests import Request, placement_fields

if TYPE_CHECKING:
    from tuner._datasets.formats.content import ReadOptions


def add_dataset_flags(parser: ArgumentParser) -> None:
    text = "coco, voc, nus, cub, digits, or the name of a dataset of your own"
    parser.add_argument("dataset", metavar="DATASET", help=text)
    add_data_flag(parser)


def add_data_flag(parser: ArgumentParser) -> None:
    text = "the dataset's folder, in its official layout"
    parser.add_argument("--data", type=Path, metavar="DIR", help=text)


def add_device_flag(parser: ArgumentParser) -> None:
    text = "where to compute (default: a GPU if there is one, and the CPU if that fails)"
    parser.add_argument("--device", **one_of("device", DEVICES), help=text)


def add_settings_flags(parser: ArgumentParser, default_preset: str = "paper") -> None:
    add = parser.add_argument
    text = f"paper, small, probe or tiny (default: {default_preset}; for digits, tiny)"
    add("--preset", help=text)
    text = "give a setting a fixed value; repeatable"
    add("--set", action="append", default=[], metavar="KEY=VALUE", help=text)
    add("--tracking-uri", metavar="URI", help="an MLflow store other than the workspace's")


def add_plugin_flag(parser: ArgumentParser) -> None:
    text = "load methods of your own; repeatable"
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE_OR_MODULE", help=text
    )


def add_search_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    text = "the values to try for one setting; repeatable"
    add("--grid", action="append", default=[], metavar="KEY=V1,V2", help=text)
    add("--seeds", type=int, metavar="N", help="how many seeds score each winner (default: 3)")
    text = (
        "staged (the default); fast, which trains far fewer epochs; optuna; or published, which "
        "trains only the paper's winner"
    )
    add("--search", default="staged", help=text)
    text = "how many trials optuna runs (default: as many as the staged search)"
    add("--trials", type=int, metavar="N", help=text)
    text = "the validation metric that selects: map (the default), auc, cf1, of1 or another in "
    add("--metric", default=MAP, metavar="NAME", help=f"{text}`tuner list`")
    add("--prune", action="store_true", help="stop trials early when they fall behind the others")
    add_placement_flags(parser)
    text = "print the stages, epochs and disk space needed, and train nothing"
    add("--dry-run", action="store_true", help=text)


def add_placement_flags(parser: ArgumentParser) -> None:
    text = "a trial's share of a GPU: 0.25 puts four on each (default: auto, to use every GPU)"
    parser.add_argument("--gpus-per-trial", metavar="F", help=text)
    text = "stop after this many hours, and report the best so far; the same command goes on"
    parser.add_argument("--max-hours", type=float, metavar="H", help=text)
    text = "fail a trial that trains for longer than this"
    parser.add_argument("--trial-timeout", type=float, metavar="SECONDS", help=text)
    text = "a Ray cluster: http://HOST:8265 to submit to it, or auto or HOST:PORT on its head"
    parser.add_argument("--address", metavar="A", help=text)
    text = "check the input, print a job's id and return; `tuner jobs` follows the job"
    parser.add_argument("--detach", action="store_true", help=text)


def add_address_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--address", metavar="A", help="a Ray cluster to join: auto, or HOST:PORT")


def add_jobs_address_flag(parser: ArgumentParser) -> None:
    text = "the cluster that the job was submitted to, as http://HOST:8265"
    parser.add_argument("--address", metavar="URL", help=text)


def add_reading_flags(parser: ArgumentParser, title: str, with_classes: bool) -> None:
    """Add a group of flags that say how to read an ambiguous label file."""
    add = parser.add_argument_group(title).add_argument
    if with_classes:
        text = "a file of class names, one on each line, or of `class,super-class` pairs"
        add("--classes", type=Path, metavar="FILE", help=text)
    add("--id-column", metavar="NAME", help="the column that names the image")
    add("--label-columns", metavar="A,B", help="the columns that hold the labels")
    add("--tag-separator", metavar="TEXT", help="the text between an image's tags")
    add("--encoding", metavar="NAME", help="the text encoding, such as utf-8, cp1252 or shift_jis")
    meanings = one_of("minus_one", ("negative", "unknown"))
    add("--minus-one", **meanings, help="what -1 means in a table")
    meanings = one_of("blank", ("negative", "unknown"))
    add("--blank", **meanings, help="what a blank cell means in a class's column")


def one_of(name: str, choices: Collection[str]) -> dict[str, Any]:
    """Return `add_argument`'s options for a flag with fixed choices. A typo gets a suggestion."""

    def check(value: str) -> str:
        if value not in choices:
            raise unknown_choice(name, value, choices)
        return value

    return {"choices": choices, "type": check}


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
    """Return the request's fields for the flags of `add_search_flags`, apart from `--seeds`."""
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
    """Return the request's fields for the flags of `add_placement_flags`, and `--storage`."""
    return {
        **placement_fields(arguments.gpus_per_trial, arguments.address, arguments.storage),
        "max_hours": arguments.max_hours,
        "trial_timeout": arguments.trial_timeout,
    }


def read_options_of(arguments: Namespace) -> "ReadOptions":
    """Return the values of `--classes` and of the flags of `add_reading_flags`."""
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

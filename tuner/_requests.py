"""What the user asked a command to do, from flags or from Python. Nothing here is checked yet."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from search_spaces.errors import UserError
from search_spaces.metrics import MAP
from search_spaces.settings import HUB_PREFIX

DEFAULT_MINUTES = 30.0
MAX_CONFIGURATIONS = 10_000
"""The most configurations in one sweep. Every plan of the sweep looks at each of them."""

_STORED_UNCHANGED = (
    "command",
    "dataset",
    "method",
    "preset",
    "seeds",
    "search",
    "trials",
    "prune",
    "gpus_per_trial",
    "metric",
    "seed",
)


@dataclass(frozen=True)
class Request:
    """One sweep, or one trial. Most fields are the flags of the same name."""

    command: Literal["sweep", "train"]
    dataset: str
    method: str
    data: Path | None = None
    preset: str | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    grid: Mapping[str, Sequence[object]] = field(default_factory=dict)
    seeds: int = 3
    search: str = "staged"
    trials: int | None = None
    prune: bool = False
    gpus_per_trial: float | None = None
    """None stands for `auto`."""
    max_hours: float | None = None
    trial_timeout: float | None = None
    """In seconds."""
    address: str | None = None
    storage: str | None = None
    tracking_uri: str | None = None
    workspace: Path | None = None
    plugins: Sequence[str] = ()
    needs_weights: bool = False
    """Whether to train a winner again if its checkpoint is missing, as `export` needs."""
    variant: str = ""
    """The settings that a study varies in this sweep, as text."""
    ablation: bool = False
    """Whether its parameters are fixed, usually at another sweep's winner, and not searched."""
    metric: str = MAP
    seed: int = 0
    """The seed of `train`. A sweep's seeds begin at 0."""

    @property
    def quick_preset(self) -> str:
        """The default preset of `auto` and `plan`, which run many sweeps."""
        return "tiny" if self.dataset == "digits" else "probe"

    @property
    def is_remote(self) -> bool:
        """Whether it is submitted through Ray's Jobs API, and runs in the head's workspace."""
        return is_jobs_address(self.address)

    def to_json(self) -> dict[str, Any]:
        """Return the request with absolute paths, so that it can be repeated from any folder."""
        return {
            **{name: getattr(self, name) for name in _STORED_UNCHANGED},
            "data": str(self.data.expanduser().absolute()) if self.data else None,
            "settings": {key: _stored_value(key, value) for key, value in self.settings.items()},
            "grid": {
                key: [_stored_value(key, value) for value in grid]
                for key, grid in self.grid.items()
            },
            "plugins": list(map(_absolute_if_file, self.plugins)),
            "tracking_uri": self.tracking_uri and without_password(self.tracking_uri),
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        return cls(**{**content, "data": Path(content["data"]) if content["data"] else None})

    def command_line(self) -> str:
        """Return the command that repeats this request, and runs it to its end."""
        return shlex.join(["tuner", *replace(self, max_hours=None).words()])

    def words(self) -> list[str]:
        """Return the command line's arguments, without the program's name."""
        return [self.command, self.dataset, self.method, *self.flags()]

    def flags(self) -> list[str]:
        """Return the flags whose values differ from the defaults."""
        flags = [
            ("--data", self.data),
            *(("--plugin", plugin) for plugin in self.plugins),
            ("--preset", self.preset),
            *(("--set", f"{key}={value}") for key, value in self.settings.items()),
            *(("--grid", f"{key}={','.join(map(str, grid))}") for key, grid in self.grid.items()),
            ("--seeds", self.seeds if self.command == "sweep" and self.seeds != 3 else None),
            ("--search", None if self.search == "staged" else self.search),
            ("--trials", self.trials),
            ("--metric", None if self.metric == MAP else self.metric),
            ("--seed", self.seed or None),
            ("--gpus-per-trial", self.gpus_per_trial),
            ("--max-hours", self.max_hours),
            ("--trial-timeout", self.trial_timeout),
            ("--address", self.address),
            ("--storage", self.storage),
        ]
        switches = ["--prune"] if self.prune else []
        return [*_flag_words(flags), *switches, *self.store_flags()]

    def store_flags(self) -> list[str]:
        return store_flags(self.tracking_uri, self.workspace)


@dataclass(frozen=True)
class AutoRequest:
    """The arguments of `tuner auto`."""

    max_minutes: float
    """The limit on training time. Computing features does not count towards it."""
    flags: Request
    """The flags that every candidate's sweep gets. Its `method` is empty."""

    def words(self) -> list[str]:
        limit = ["--max-minutes", f"{self.max_minutes:g}"]
        given = [] if self.max_minutes == DEFAULT_MINUTES else limit
        return ["auto", self.flags.dataset, *given, *self.flags.flags()]


@dataclass(frozen=True)
class StudyRequest:
    """The arguments of `tuner study`."""

    name: str
    """The name of a built-in study, or the path of a study file."""
    datasets: tuple[str, ...]
    data: Mapping[str, Path]
    methods: tuple[str, ...]
    seeds: int | None
    flags: Request
    """The flags that every sweep gets. Its `dataset` and `method` are empty."""
    metric: str | None = None
    """Like `seeds`, it is None unless it was given, so that a study file can set it."""

    def words(self) -> list[str]:
        words = ["study", self.name, *self.datasets]
        for name, folder in self.data.items():
            words += ["--data", f"{name}={folder}"]
        if self.methods:
            words += ["--methods", ",".join(self.methods)]
        if self.seeds is not None:
            words += ["--seeds", str(self.seeds)]
        if self.metric is not None:
            words += ["--metric", self.metric]
        return words + self.flags.flags()

    def sweep(self, dataset: str, method: str) -> Request:
        """Return the request for one of the study's sweeps."""
        seeds = self.flags.seeds if self.seeds is None else self.seeds
        metric = self.flags.metric if self.metric is None else self.metric
        request = replace(self.flags, dataset=dataset, method=method, data=self.data.get(dataset))
        return replace(request, seeds=seeds, metric=metric)


@dataclass(frozen=True)
class BudgetRequest:
    """The arguments of `tuner plan`."""

    hours: float
    seconds: Mapping[str, object]
    annotations: str | None
    out: Path | None
    flags: Request
    """The flags that every simulation gets. Its `method` is empty."""

    def words(self) -> list[str]:
        words = ["plan", self.flags.dataset, "--budget", f"{self.hours:g}"]
        for mode, seconds in self.seconds.items():
            words += ["--seconds", f"{mode}={seconds}"]
        for flag, value in (("--annotations", self.annotations), ("--out", self.out)):
            if value:
                words += [flag, str(value)]
        return words + self.flags.flags()

    def simulation(self, method: str, settings: Mapping[str, object]) -> Request:
        """Return the request for one simulated sweep."""
        return replace(
            self.flags,
            method=method,
            preset=self.flags.preset or self.flags.quick_preset,
            settings={**self.flags.settings, **settings},
            ablation=True,
        )


def is_jobs_address(address: str | None) -> bool:
    return (address or "").startswith(("http://", "https://"))


def placement_fields(share: object, address: str | None, storage: object) -> dict[str, Any]:
    """Parse `--gpus-per-trial`, `--address` and `--storage` into the fields of a `Request`."""
    try:
        gpus = None if share in (None, "auto") else float(str(share))
    except ValueError:
        raise UserError(
            f"--gpus-per-trial takes auto or a number such as 0.25, not {share!r}."
        ) from None
    return {
        "gpus_per_trial": gpus,
        "address": address,
        "storage": str(storage) if storage else None,
    }


def store_flags(tracking_uri: str | None, workspace: Path | None) -> list[str]:
    """Return the flags by which a later command finds the same workspace and MLflow store."""
    uri = tracking_uri and without_password(tracking_uri)
    return _flag_words([("--tracking-uri", uri), ("--workspace", workspace)])


def _absolute_if_file(value: object) -> str:
    path = Path(str(value)).expanduser()
    return str(path.absolute() if path.is_file() else value)


def _stored_value(key: str, value: object) -> str:
    """Return a setting's value as text. A local file or model folder gets its absolute path."""
    folder = Path(str(value).removeprefix(HUB_PREFIX)).expanduser()
    if str(value).startswith(HUB_PREFIX) and folder.is_dir():
        return f"{HUB_PREFIX}{folder.absolute()}"
    return _absolute_if_file(value) if key in ("weights", "class_texts") else str(value)


def _flag_words(flags: Iterable[tuple[str, object]]) -> list[str]:
    return [word for flag, value in flags if value is not None for word in (flag, str(value))]


def without_password(text: str) -> str:
    """Replace the password in any URI within the text."""
    return re.sub(r"(://[^/:@\s]*:)[^/\s]*@", r"\1PASSWORD@", text)

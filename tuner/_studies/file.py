"""Reads and checks a study's YAML file. Each error names the line."""

import difflib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from search_spaces.errors import UserError, unknown_choice
from search_spaces.metrics import parse_metric
from search_spaces.presets import PRESETS
from search_spaces.settings import HUB_PREFIX, SHARED, Setting, Value
from trainables.io.files import check_version
from trainables.methods.catalogue import METHODS
from trainables.methods.interface import Method
from tuner._planning.search import find_method, setting_for
from tuner._studies.file_names import read_names
from tuner._studies.file_points import PointNodes, read_points
from tuner._studies.yaml_nodes import EXAMPLE, Entries, YamlFile, items_of

VERSION = 1
_KEYS = (
    "base", "factors", "points", "names", "order", "seeds", "metric", "tune", "name", "version",
)  # fmt: skip
_MAX_POINTS = 2000
_SEEDS = Setting("seeds", int, at_least=1, at_most=1000)
_Values = dict[str, tuple[Value, ...]]


@dataclass(frozen=True)
class NamedPoint:
    """One row of an ablation: a name, and what it changes in the base."""

    name: str
    settings: Mapping[str, Value] = field(default_factory=dict)
    """The settings that have one value. `method` and `preset` may be among them."""
    grids: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    ticks: tuple[str, ...] = ()
    """The columns of the table in which this row has a tick."""
    tune: bool = False


@dataclass(frozen=True)
class StudyFile:
    """The checked content of a study file."""

    name: str
    base: Mapping[str, Value]
    """The settings under `base` that have one value."""
    grids: Mapping[str, tuple[Value, ...]]
    """The settings under `base` that have several values, which are searched."""
    factors: Mapping[str, tuple[Value, ...]]
    """The settings that the study varies and compares."""
    seeds: int | None
    tune: bool
    """Whether to search at every combination of factors, or once and then keep the winner."""
    points: tuple[NamedPoint, ...] = ()
    metric: str | None = None
    method_names: Mapping[str, str] = field(default_factory=dict)
    """Display names, in the order of display. So are `setting_names`."""
    setting_names: Mapping[str, str] = field(default_factory=dict)
    text: str = field(default="", compare=False)
    paths: Mapping[str, tuple[str, str]] = field(default_factory=dict, compare=False)
    """For each value that may be a path, as it is written: its setting, and where it leads."""


def read_study_file(path: Path, plugins: Sequence[str] = ()) -> StudyFile:
    """Read a study file. `plugins` are searched for the methods that it names."""
    return _Reader(path, plugins).read()


def read_study_name(path: Path) -> str:
    """Return the study's name without checking its settings, which may need plug-ins."""
    return _Reader(path, ()).name()


class _Reader:
    """Walks the YAML nodes of one file."""

    def __init__(self, path: Path, plugins: Sequence[str]) -> None:
        self._file, self._plugins = YamlFile(path), plugins
        self._top = self._file.entries(self._file.root, "the file")
        self._paths: dict[str, tuple[str, str]] = {}

    def name(self) -> str:
        if "name" not in self._top:
            return self._file.path.stem
        return str(self._file.scalar(self._top["name"][1], Setting("name", str).parse))

    def read(self) -> StudyFile:
        file, top = self._file, self._top
        self._check_top_level()
        base, factors = self._section("base"), self._section("factors")
        points = read_points(file, top["points"][1]) if "points" in top else []
        shared_methods = self._shared_methods(base, factors, points)
        own_methods = [self._methods_in(point.settings) for point in points]
        methods = [*shared_methods, *(method for own in own_methods for method in own)]
        varied, given = self._parse(factors, methods), self._parse(base, methods)
        if not varied and not points:
            raise file.error(file.root, f"there are no factors to vary, and no points. {EXAMPLE}")
        self._check_size(varied, len(points))
        self._check_one_choice(base, given, "base takes one {}. List several under factors.")
        tune = file.boolean(top["tune"][1]) if "tune" in top else False
        # A list of names may be shared between studies, so it may name what this one lacks.
        named = {**METHODS, **{method.name: method for method in methods}}
        parameters = [each.name for method in named.values() for each in method.parameters]
        method_names, setting_names = read_names(
            file, top, named, dict.fromkeys([*parameters, *SHARED, "method", "preset"])
        )
        return StudyFile(
            self.name(),
            *_fixed_and_searched(given),
            factors=varied,
            seeds=self._seeds(top["seeds"][1]) if "seeds" in top else None,
            tune=tune,
            points=tuple(
                self._point(point, own or shared_methods, factors, tune)
                for point, own in zip(points, own_methods, strict=True)
            ),
            metric=file.scalar(top["metric"][1], parse_metric) if "metric" in top else None,
            method_names=method_names,
            setting_names=setting_names,
            text=file.text,
            paths=self._paths,
        )

    def _check_top_level(self) -> None:
        file = self._file
        if "version" in self._top:
            version = file.scalar(
                self._top["version"][1], Setting("version", int, at_least=1).parse
            )
            check_version(file.path, int(version), VERSION)
        for key, (node, _) in self._top.items():
            if key in (*SHARED, "method", "preset"):
                hint = " Display names go under names." if key == "labels" else ""
                raise file.error(node, f"{key} goes under base, or under factors to vary it.{hint}")
            if key not in _KEYS:
                raise file.error(node, str(unknown_choice("key", key, _KEYS)))

    def _check_size(self, factors: _Values, named_points: int) -> None:
        count = math.prod(map(len, factors.values())) * max(1, named_points)
        if count > _MAX_POINTS:
            keys = [key for key in ("factors", "points") if key in self._top]
            raise self._file.error(
                self._top[keys[0]][0],
                f"the {' and '.join(keys)} make {count} combinations, and the limit is "
                f"{_MAX_POINTS}. Split the study.",
            )

    def _check_one_choice(self, entries: Entries, values: _Values, message: str) -> None:
        """Refuse a list of methods or presets, since a sweep cannot search those."""
        for key in ("method", "preset"):
            if len(values.get(key, ())) > 1:
                raise self._file.error(entries[key][0], message.format(key))

    def _section(self, key: str) -> Entries:
        return self._file.entries(self._top[key][1], key) if key in self._top else {}

    def _point(
        self, point: PointNodes, methods: Sequence[Method], factors: Entries, tune: bool
    ) -> NamedPoint:
        for key, (node, _) in point.settings.items():
            if key in factors:
                raise self._file.error(
                    node, f"{key} is a factor, so a point cannot set it. Keep one."
                )
        values = self._parse(point.settings, methods)
        self._check_one_choice(point.settings, values, "a point takes one {}. Make several points.")
        tune = tune if point.tune is None else point.tune
        return NamedPoint(point.name, *_fixed_and_searched(values), point.ticks, tune)

    def _shared_methods(
        self, base: Entries, factors: Entries, points: Sequence[PointNodes]
    ) -> list[Method]:
        """Look up the methods of the factors or the base, which decide which settings exist."""
        methods = self._methods_in(factors) or self._methods_in(base)
        lacking = [point.settings for point in points if "method" not in point.settings]
        if methods or (points and not lacking):
            return methods
        for entries in (base, factors, *lacking):
            for key, (node, _) in entries.items():
                if difflib.get_close_matches(key.lower(), ["method"]):
                    raise self._file.error(
                        node, str(unknown_choice("key", key, ["method", "preset"]))
                    )
        raise self._file.error(self._file.root, f"base names no method. {EXAMPLE}")

    def _methods_in(self, entries: Entries) -> list[Method]:
        if "method" not in entries:
            return []
        names = self._values("method", *entries["method"], methods=())
        return [find_method(str(name), self._plugins) for name in names]

    def _parse(self, entries: Entries, methods: Sequence[Method]) -> _Values:
        return {key: self._values(key, *nodes, methods) for key, nodes in entries.items()}

    def _values(
        self, key: str, key_node: yaml.Node, node: yaml.Node, methods: Sequence[Method]
    ) -> tuple[Value, ...]:
        """Parse a setting's value or list of values, dropping repeats."""
        with self._file.errors_at(key_node):
            parse = self._parser(key, methods)
        items = items_of(node)
        if not items:
            raise self._file.error(node, f"{key} needs at least one value.")
        return tuple(dict.fromkeys(self._file.scalar(item, parse) for item in items))

    def _parser(self, key: str, methods: Sequence[Method]) -> Callable[[str], Value]:
        """Return the function that parses a value of this setting."""
        if key == "method":
            return lambda text: find_method(text, self._plugins).name
        if key == "preset":
            return _parse_preset
        is_parameter = any(each.name == key for method in methods for each in method.parameters)
        if key in ("seed", *_KEYS) and not is_parameter:
            top_level = "seeds" if key == "seed" else key
            raise UserError(f"{key} is not a setting. `{top_level}` goes at the top level.")
        distinct = list({method.name: method for method in methods}.values())
        setting = setting_for(distinct, key, also=("method", "preset"))
        if key in ("weights", "class_texts") or setting.forms:
            return lambda text: self._resolve(key, str(setting.parse(text)), bool(setting.forms))
        return setting.parse

    def _resolve(self, key: str, written: str, is_model: bool) -> str:
        """Prefer a file, or an `hf:` model's folder, of this name in the study file's folder."""
        beside = self._file.path.parent / written.removeprefix(HUB_PREFIX)
        resolved = written
        if is_model and written.startswith(HUB_PREFIX) and beside.is_dir():
            resolved = f"{HUB_PREFIX}{beside}"
        elif not is_model and beside.is_file():
            resolved = str(beside)
        self._paths[written] = key, resolved
        return resolved

    def _seeds(self, node: yaml.Node) -> int:
        """Return the number of seeds, from `3` or from `[0, 1, 2]`."""
        if not isinstance(node, yaml.SequenceNode):
            return int(self._file.scalar(node, _SEEDS.parse))
        listed = [self._file.scalar(item, str) for item in node.value]
        if not listed or listed != [str(seed) for seed in range(len(listed))]:
            raise self._file.error(
                node, "the seeds are always 0, 1, 2 and so on. Say how many: `seeds: 3`."
            )
        return len(listed)


def _fixed_and_searched(given: _Values) -> tuple[dict[str, Value], _Values]:
    fixed = {key: values[0] for key, values in given.items() if len(values) == 1}
    return fixed, {key: values for key, values in given.items() if key not in fixed}


def _parse_preset(text: str) -> str:
    if text not in PRESETS:
        raise unknown_choice("preset", text, PRESETS)
    return text

"""Reads the `points` of a study file, in any of the shapes in which people write such a list."""

from dataclasses import dataclass

import yaml

from tuner._studies.yaml_nodes import Entries, YamlFile, is_null, items_of

_EXAMPLE = "For example:\n  points:\n    full model: {}\n    without the count term: {gamma: 0}"
_NESTING_KEYS = ("set", "settings")


@dataclass(frozen=True)
class PointNodes:
    """A named point whose settings have not been parsed, since they depend on its method."""

    name: str
    settings: Entries
    ticks: tuple[str, ...]
    tune: bool | None


def read_points(file: YamlFile, node: yaml.Node) -> list[PointNodes]:
    """Read a mapping from names to settings, or a list of points."""
    if not isinstance(node, yaml.SequenceNode):
        named = file.entries(node, "points", _EXAMPLE)
    else:
        named = {}
        for item in node.value:
            file.add(named, *_name_and_settings(file, item))
    return [_read_point(file, name, *nodes) for name, nodes in named.items()]


def _name_and_settings(file: YamlFile, item: yaml.Node) -> tuple[yaml.Node, yaml.Node]:
    """Split an item of the form `{name: A, lr: 1}`, `A: {lr: 1}` or `A`."""
    if isinstance(item, yaml.ScalarNode):
        return item, yaml.MappingNode("", [], item.start_mark)
    entries = file.entries(item, "a point", _EXAMPLE)
    if "name" in entries:
        _, name = entries.pop("name")
        return name, yaml.MappingNode("", list(entries.values()), item.start_mark)
    if len(entries) == 1:
        ((name, settings),) = entries.values()
        if isinstance(settings, yaml.MappingNode) or is_null(settings):
            return name, settings
    raise file.error(item, "this point has no name. Add one, such as `name: without A`.")


def _read_point(file: YamlFile, name: str, name_node: yaml.Node, node: yaml.Node) -> PointNodes:
    if not name:
        raise file.error(name_node, f"a point needs a name. {_EXAMPLE}")
    settings = file.entries(node, f"the point {name}", _EXAMPLE)
    for key in _NESTING_KEYS:
        if key in settings:
            for nodes in file.entries(settings.pop(key)[1], key, _EXAMPLE).values():
                file.add(settings, *nodes)
    ticks = items_of(settings.pop("ticks")[1]) if "ticks" in settings else []
    tune = file.boolean(settings.pop("tune")[1]) if "tune" in settings else None
    headings = (file.scalar(tick, str) for tick in ticks)
    return PointNodes(name, settings, tuple(dict.fromkeys(filter(None, headings))), tune)

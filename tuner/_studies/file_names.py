"""Reads `names` and `order`, which say how a report prints a study's methods and settings."""

from collections.abc import Collection

import yaml

from analysis.records import symbol
from search_spaces.errors import unknown_choice
from tuner._studies.yaml_nodes import Entries, YamlFile, is_null, items_of

_EXAMPLE = "For example:\n  names: {cs: CS (ours), lr: learning rate}"
_SECTIONS = ("methods", "settings")


def read_names(
    file: YamlFile, top: Entries, methods: Collection[str], settings: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the display names of methods, and those of settings, each in its display order.

    What `order` lists comes first, and then the rest of `names` as it is written.
    """
    known = {"methods": methods, "settings": settings}
    names: dict[str, dict[str, str]] = {section: {} for section in _SECTIONS}

    def section_of(node: yaml.Node, given: str | None) -> tuple[str, str]:
        """Return whether the node names one of the methods or of the settings, and that name."""
        name = file.scalar(node, str)
        sections = [given] if given else _SECTIONS
        for section in sections:
            if name in known[section]:
                return section, name
        kind = " or ".join(section.removesuffix("s") for section in sections)
        choices = [each for section in sections for each in known[section]]
        raise file.error(node, str(unknown_choice(kind, name, choices)))

    def default(section: str, name: str) -> str:
        return symbol(name) if section == "settings" else name

    for given, node in _by_section(file, top, "order"):
        for item in items_of(node):
            section, name = section_of(item, given)
            names[section][name] = default(section, name)
    for given, node in _by_section(file, top, "names"):
        for key, value in file.entries(node, "names", _EXAMPLE).values():
            section, name = section_of(key, given)
            names[section][name] = file.scalar(value, str) or default(section, name)
    return names["methods"], names["settings"]


def _by_section(file: YamlFile, top: Entries, key: str) -> list[tuple[str | None, yaml.Node]]:
    """Methods and settings may be mixed, or be kept apart under `methods` and `settings`."""
    if key not in top or is_null(node := top[key][1]):
        return []
    if isinstance(node, yaml.MappingNode):
        entries = file.entries(node, key)
        if entries.keys() <= set(_SECTIONS):
            return [(section, nodes[1]) for section, nodes in entries.items()]
    return [(None, node)]

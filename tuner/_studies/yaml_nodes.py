"""Parses a study file into YAML nodes. Unlike loaded values, nodes know their lines.

Values stay text until their setting parses them, because YAML would not read `1e-4` as a number.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import yaml

from search_spaces.errors import UserError, unknown_choice
from trainables.io.text import decode

EXAMPLE = "For example:\n  base: {method: cs}\n  factors: {k_max: [4, 8]}\n  seeds: 3"
_MAX_BYTES = 10**6
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE_KEY = "<<"
"""YAML's key for taking over the entries of other mappings. Own entries prevail, then earlier."""

Entries = dict[str, tuple[yaml.Node, yaml.Node]]
"""The entries of a YAML mapping: for each key, its own node and the node of its value."""
_Parsed = TypeVar("_Parsed")


class YamlFile:
    """The nodes of one file. Each error names the file and the line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = self._read()
        self.root = self._compose()

    def entries(self, node: yaml.Node, what: str, example: str = EXAMPLE) -> Entries:
        """Return the entries of a mapping, which may be empty. `what` names it in an error."""
        if is_null(node):
            return {}
        if not isinstance(node, yaml.MappingNode):
            raise self.error(node, f"{what} must hold `key: value` lines. {example}")
        entries: Entries = {}
        for key, value in node.value:
            self.add(entries, key, value)
        if _MERGE_KEY not in entries:
            return entries
        key, merged = entries.pop(_MERGE_KEY)
        inherited: Entries = {}
        for other in items_of(merged):
            # An anchor that has not ended before the key holds the key itself.
            if other.start_mark.index <= key.start_mark.index < other.end_mark.index:
                raise self.error(key, f"{what} cannot include itself.")
            for name, nodes in self.entries(other, f"`{_MERGE_KEY}` in {what}", example).items():
                inherited.setdefault(name, nodes)
        return inherited | entries

    def add(self, entries: Entries, key: yaml.Node, value: yaml.Node) -> None:
        """Add an entry, unless its key is there already."""
        name = self.scalar(key, str)
        if name in entries:
            first = entries[name][0].start_mark.line + 1
            raise self.error(key, f"{name} is also on line {first}. Keep one.")
        entries[name] = key, value

    def scalar(self, node: yaml.Node, parse: Callable[[str], _Parsed]) -> _Parsed:
        if not isinstance(node, yaml.ScalarNode):
            raise self.error(node, "one value is expected here, not a list or a mapping.")
        with self.errors_at(node):
            return parse(node.value.strip())

    def boolean(self, node: yaml.Node) -> bool:
        word = self.scalar(node, str.lower)
        if word not in _BOOLEANS:
            raise self.error(node, str(unknown_choice("value", word, _BOOLEANS)))
        return _BOOLEANS[word]

    @contextmanager
    def errors_at(self, node: yaml.Node) -> Iterator[None]:
        """Add the file and the node's line to a `UserError`."""
        try:
            yield
        except UserError as error:
            raise self.error(node, str(error)) from error

    def error(self, node: yaml.Node, message: str) -> UserError:
        return UserError(f"{self.path}, line {node.start_mark.line + 1}: {message}")

    def _read(self) -> str:
        try:
            with self.path.open("rb") as file:
                content = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise UserError(f"cannot read {self.path}: {error.strerror}.") from error
        if len(content) > _MAX_BYTES:
            raise UserError(f"{self.path} is over 1 MB, too large for a study file. {EXAMPLE}")
        # Text pasted from a web page often holds no-break spaces.
        return decode(content, self.path).replace("\xa0", " ")

    def _compose(self) -> yaml.Node:
        try:
            root = yaml.compose(self.text, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None)
            line = f", line {mark.line + 1}" if mark else ""
            tabs = " Indent with spaces." if "\\t" in str(problem) else ""
            raise UserError(
                f"{self.path}{line}: not YAML: {problem or 'it is not plain text'}.{tabs}"
            ) from error
        if root is None:
            raise UserError(f"{self.path} is empty. {EXAMPLE}")
        return root


def is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.value in _NULLS


def items_of(node: yaml.Node) -> list[yaml.Node]:
    """Return the items of a list. A single value stands for a list of one."""
    return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]

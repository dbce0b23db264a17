"""A cluster file as `ray up` reads it, with the line of each value."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from search_spaces.errors import UserError, nearest_hint

Keys = tuple[str | int, ...]
"""The way to a value: mappings' keys and lists' indices."""


@dataclass(frozen=True)
class Finding:
    state: Literal["warning", "problem"]
    keys: Keys
    message: str


@dataclass(frozen=True)
class ClusterYaml:
    config: dict[str, Any]
    root: yaml.Node
    repeated: tuple[yaml.Node, ...]
    """Keys that their mapping already has. YAML keeps the last without a word."""

    def line(self, keys: Keys) -> int | None:
        """Of the deepest of `keys` that the file has. An alias leads to its anchor."""
        node, line = self.root, None
        for key in keys:
            if isinstance(node, yaml.MappingNode):
                pairs = [pair for pair in node.value if pair[0].value == str(key)]
            else:
                listed = node.value if isinstance(node, yaml.SequenceNode) else []
                pairs = [(item, item) for index, item in enumerate(listed) if index == key]
            if not pairs:
                break
            name, node = pairs[-1]
            marked = node if isinstance(node, yaml.ScalarNode) else name
            line = marked.start_mark.line + 1
        return line


def read_cluster_yaml(path: Path) -> ClusterYaml:
    """No more lenient than Ray, or a file would pass here and fail there."""
    try:
        text = path.read_text(encoding="utf-8")
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        # Before construction, which copies the keys of `<<` into the mapping.
        repeated = tuple(_repeated_keys(root))
        config = loader.construct_document(root) if root else None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8, which Ray needs. Save it so.") from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UserError(f"{path}, line {line}: not YAML: it is not plain UTF-8 text.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        spaces = " Indent with spaces." * ("\\t" in error.problem)
        spaces += " Replace the file's no-break spaces with plain ones." * ("\xa0" in text)
        raise UserError(f"{path}, line {line}: not YAML: {error.problem}.{spaces}") from error
    except RecursionError as error:
        raise UserError(f"{path} has an alias inside its own anchor. Remove it.") from error
    except ValueError as error:
        raise UserError(f"{path} has an impossible date ({error}). Put it in quotes.") from error
    if not isinstance(config, dict):
        raise UserError(
            f"{path}, line 1: a cluster file holds `key: value` lines. Start from cluster.yaml."
        )
    return ClusterYaml(config, root, repeated)


def leaves(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*keys, key))
    else:
        yield keys, value


def unknown_keys(given: Iterable[Any], known: Iterable[str], keys: Keys) -> Iterator[Finding]:
    names = list(known)
    for key in given:
        if key not in names:
            hint = nearest_hint(str(key), names) or " Remove it, or check its indentation."
            yield Finding("problem", (*keys, key), f"unknown key {key!r}.{hint}")


def unsendable_values(config: dict[str, Any]) -> Iterator[Finding]:
    """Ray sends the file to the head as JSON, which has no dates."""
    for keys, value in leaves(config):
        try:
            json.dumps(value)
        except TypeError:
            yield Finding("problem", keys, f"Ray cannot take {value} as it is. Put it in quotes.")


def _repeated_keys(node: yaml.Node | None) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        seen = []
        for key, value in node.value:
            if key.value in seen and key.value != "<<":
                yield key
            seen.append(key.value)
            yield from _repeated_keys(value)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _repeated_keys(item)

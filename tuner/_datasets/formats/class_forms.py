"""Parses the forms in which people list classes: YAML or JSON, an outline, a table or a list."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

import yaml

from search_spaces.errors import UserError
from tuner._datasets.formats.collector import fold, tidy
from tuner._datasets.formats.headings import heading_key
from tuner._datasets.formats.numbering import unnumbered
from tuner._datasets.formats.separators import Row, guess_separator
from tuner._datasets.formats.sources import suffix_of

FORMS_HINT = (
    "Write one name a line, `class,super-class` a line, or YAML such as `animal: [cat, dog]`."
)
CLASS_HEADING = re.compile(
    r"(sub|fine|object)?(class(es)?|labels?|categor(y|ies)|tags?|names?)(names?)?"
)
PARENT_HEADING = re.compile(
    r"((super|parent|coarse)(class|category|label|group)?|group)(e?s|name)?"
)
_CLASS_LIST_KEYS = {"categories", "classes", "names"}
_LIST_MARKER = re.compile(r"([-*•]|\d+[.):])\s+")
_STARTS_LIKE_YAML = re.compile(r"\s*(#.*\s+)*([\[{]|[^\n:,;]+:\s*(\[|- ))")


class ClassEntry(NamedTuple):
    """One class, as a file of classes lists it."""

    name: str
    parent: str = ""
    """The super-class, or empty if there is none."""
    line: int | None = None
    code: str | None = None
    """The number or code that stands for the class in a label file."""


def has_document_suffix(path: PurePath) -> bool:
    """Return whether the file is named as YAML or JSON."""
    return suffix_of(path) in (".json", ".yaml", ".yml")


def parse_classes(path: PurePath, text: str) -> list[ClassEntry]:
    """Return the classes in the order of the text. Repeated and empty names are kept."""
    text = re.sub(r"\r\n?", "\n", text)
    # Comments and Markdown code fences become empty lines, so that line numbers stay right.
    text = re.sub(r"(?m)^(```|//).*", "", text)
    if has_document_suffix(path) or _STARTS_LIKE_YAML.match(text):
        return list(_document_entries(path, _load_document(path, text)))
    return _outline_entries(text) or _table_entries(path, text)


def _load_document(path: PurePath, text: str) -> Any:
    try:
        try:
            return json.loads(text, object_pairs_hook=_build_mapping)
        except json.JSONDecodeError:
            # YAML also reads JSON as people type it, with a trailing comma or single quotes.
            return _from_yaml_node(yaml.compose(text.expandtabs(2), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", "it cannot be parsed")
        raise UserError(f"{where}: not valid YAML or JSON ({cause}). {FORMS_HINT}") from error


def _from_yaml_node(node: Any) -> Any:
    """Convert to dicts, lists and strings. Values stay text, so a class `no` is not False."""
    if isinstance(node, yaml.MappingNode):
        return _build_mapping(
            [(str(key.value), _from_yaml_node(value)) for key, value in node.value]
        )
    if isinstance(node, yaml.SequenceNode):
        return [_from_yaml_node(item) for item in node.value]
    return None if node is None else node.value


def _build_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a dict in which a super-class that is written twice keeps both of its lists."""
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key == "segmentation" and "category_id" in dict(pairs):
            continue  # COCO's masks are huge.
        if isinstance(content.get(key), list) and isinstance(value, list):
            content[key] += value
        else:
            content[key] = value
    return content


def _document_entries(path: PurePath, content: Any, parent: str = "") -> Iterator[ClassEntry]:
    if isinstance(content, list):
        for item in content:
            if isinstance(item, str | int):
                yield ClassEntry(str(item), parent)
            else:
                yield from _document_entries(path, item, parent)
    elif isinstance(content, dict):
        yield from _mapping_entries(path, content, parent)
    elif isinstance(content, str) and parent:
        yield from (ClassEntry(name, parent) for name in content.split(","))


def _mapping_entries(path: PurePath, content: dict[str, Any], parent: str) -> Iterator[ClassEntry]:
    """Read a mapping that wraps a list of classes, describes one class, or is keyed by names."""

    def field(heading: re.Pattern[str], kind: Any) -> Any:
        matching = (value for key, value in content.items() if heading.fullmatch(heading_key(key)))
        return next((value for value in matching if isinstance(value, kind)), None)

    name = field(CLASS_HEADING, str | int)
    group = field(PARENT_HEADING, str)
    if isinstance(content.get("names"), list | dict):
        wrapped = content["names"]
    else:
        wrapped = field(CLASS_HEADING, list | dict) or field(PARENT_HEADING, list | dict)
    # Beside other lists, a key such as `tags` or `group` is an ordinary super-class.
    has_several_lists = sum(isinstance(value, list) for value in content.values()) > 1
    if wrapped and (not has_several_lists or content.keys() & _CLASS_LIST_KEYS):
        # COCO's `categories`, YOLO's `names`, or a super-class with its `classes`.
        yield from _document_entries(path, wrapped, str(group or name or parent))
    elif name is not None:
        code = str(content["id"]) if "id" in content else None
        yield ClassEntry(str(name), parent if group in (None, "none") else group, code=code)
    elif "id" in content:
        raise UserError(f"{path}: the entry with the id {content['id']} has no `name`. Add one.")
    else:
        yield from _keyed_entries(path, content, parent)


def _keyed_entries(path: PurePath, content: dict[str, Any], parent: str) -> Iterator[ClassEntry]:
    """Read a mapping in which the keys are numbers, super-classes or classes."""
    values = list(content.values())
    is_nested = any(isinstance(value, list | dict) for value in values)
    if not is_nested and all(key.isdecimal() for key in content):  # 0: cat
        for key, value in content.items():
            yield ClassEntry(str(value), parent, code=key)
    elif is_nested or any("," in str(value) for value in values):  # animal: [cat, dog]
        for key, value in content.items():
            yield from _document_entries(path, value, "" if key.isdecimal() else key)
    elif all(not value or str(value).isdecimal() for value in values):  # cat: 0
        for key, value in content.items():
            yield ClassEntry(key, parent, code=str(value) if str(value).isdecimal() else None)
    elif len(set(values)) < len(values):  # cat: animal
        for key, value in content.items():
            yield ClassEntry(key, str(value or ""))
    else:
        key, value = next(iter(content.items()))
        raise UserError(
            f"{path}: in `{key}: {value}`, either could be the class. Put each super-class's "
            "classes in brackets: `animal: [cat]`."
        )


def _outline_entries(text: str) -> list[ClassEntry]:
    """Read classes that are indented under super-classes. Return [] for any other text."""
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("# ")]
    # An outline has two or more parents (P), each followed by its indented classes (c).
    shape = "".join("c" if line[0].isspace() else "P" for line in lines)
    if not re.fullmatch(r"(P(c+)){2,}", shape):
        return []
    parents: list[str] = []
    members: list[list[str]] = []
    for line in lines:
        name = line.strip()
        if re.search(r"[,;\t]", name):
            return []
        if marker := _LIST_MARKER.match(name):
            name = name[marker.end() :]
        if line[0].isspace():
            members[-1].append(name)
        else:
            parents.append(name.removesuffix(":"))
            members.append([])
    owners = [
        parent for parent, group in zip(unnumbered(parents), members, strict=True) for _ in group
    ]
    # The classes may be numbered from the first to the last, or anew in each super-class.
    written = [name for group in members for name in group]
    names = unnumbered(written)
    if names == written:
        names = [name for group in members for name in unnumbered(group)]
    return [ClassEntry(name, parent) for name, parent in zip(names, owners, strict=True)]


def _table_entries(path: PurePath, text: str) -> list[ClassEntry]:
    """Read a table with or without headings, a single row of names, or a plain list."""
    samples = {separator: _split_rows(path, text, separator) for separator in "\t;,|"}
    for rows in samples.values():
        entries = _entries_under_headings(rows)
        if entries is not None:
            return entries
    rows = samples[guess_separator(samples)]
    if len(rows) == 1:
        _, names = rows[0]
        return [ClassEntry(name) for name in names]
    if 2 * sum(len(cells) > 1 for _, cells in rows) <= len(rows):
        return _list_entries(text)
    if not _starts_with_numbers(rows):
        return _entries_without_headings(path, rows)
    entries = _entries_without_headings(path, [(line, cells[1:]) for line, cells in rows])
    return _with_numbers(entries, rows)


def _split_rows(path: PurePath, text: str, separator: str) -> list[Row]:
    """Split the text, dropping empty rows and columns, comments and Markdown's `---` rule."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [tidy(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. {FORMS_HINT}") from error
    skipped = re.compile(r"[-: ]*|# .*|sep=.?")
    rows = [(line, cells) for line, cells in rows if not skipped.fullmatch(" ".join(cells))]
    filled_columns = (column for _, cells in rows for column, cell in enumerate(cells) if cell)
    first_column = min(filled_columns, default=0)
    for _, cells in rows:
        while not cells[-1]:
            cells.pop()
    return [(line, cells[first_column:]) for line, cells in rows]


def _starts_with_numbers(rows: list[Row]) -> bool:
    """Return whether the first column gives each row a number of its own."""
    numbers = {cells[0] for _, cells in rows if cells[0].isdecimal()}
    return len(numbers) == len(rows)


def _with_numbers(entries: list[ClassEntry], rows: list[Row]) -> list[ClassEntry]:
    """Give each entry the number that starts its row, in a table that has super-classes."""
    if not any(entry.parent for entry in entries):
        return entries
    return [entry._replace(code=cells[0]) for entry, (_, cells) in zip(entries, rows, strict=True)]


def _entries_under_headings(rows: list[Row]) -> list[ClassEntry] | None:
    """Read the rows below a header. Return None if none of the first ten rows is a header."""
    for index, (_, header) in enumerate(rows[:10]):
        name_columns, parent_column = _class_columns(header)
        if not name_columns or len(header) < 2:
            continue
        padding = [""] * len(header)
        body = [(line, cells + padding) for line, cells in rows[index + 1 :] if cells != header]
        if parent_column is None:
            # This may be a row of data for a class that is called `label` or `tag`.
            follows_data = any(len(cells) >= len(header) for _, cells in rows[:index])
            rest_recurs = any(header[1:] == cells[1 : len(header)] for _, cells in body)
            if follows_data or rest_recurs:
                continue
        # With the header `label,name`, the column that holds numbers is not the name.
        name_column = min(
            name_columns, key=lambda column: all(cells[column].isdecimal() for _, cells in body)
        )
        entries = [
            ClassEntry(
                cells[name_column], "" if parent_column is None else cells[parent_column], line
            )
            for line, cells in body
        ]
        return _with_numbers(entries, body) if _starts_with_numbers(body) else entries
    return None


def _class_columns(header: list[str]) -> tuple[list[int], int | None]:
    """Return the columns that may hold the class, and the column of the super-class if any."""
    keys = [heading_key(heading) for heading in header]
    names = [column for column, key in enumerate(keys) if CLASS_HEADING.fullmatch(key)]
    parents = [column for column, key in enumerate(keys) if PARENT_HEADING.fullmatch(key)]
    if parents:
        return names, parents[0]
    categories = [column for column in names if "categor" in keys[column]]
    if len(names) > 1 and categories:
        # In `name,category` and in `category,subcategory`, the category is the super-class.
        parent = min(categories, key=lambda column: len(keys[column]))
        names.remove(parent)
        return names, parent
    return names, None


def _entries_without_headings(path: PurePath, rows: list[Row]) -> list[ClassEntry]:
    if all(len(cells) == 1 or cells[1].isdecimal() for _, cells in rows):
        return [ClassEntry(cells[0], "", line) for line, cells in rows]
    # If the second column repeats it holds super-classes, and further columns can be ignored.
    second_repeats = len({tuple(cells[1:2]) for _, cells in rows}) < len(rows)
    for line, cells in rows:
        if len(cells) < 2 or (len(cells) > 2 and not second_repeats):
            raise UserError(
                f"{path}, line {line}: expected `class,super-class`, as on the other lines. For "
                "other columns, or a title, put the heading `class,super-class` above the table."
            )
    # Super-classes repeat and classes do not, which shows the order of the two columns.
    firsts = {fold(cells[0]) for _, cells in rows}
    seconds = {fold(cells[1]) for _, cells in rows}
    if len(firsts) < len(seconds) and "" not in firsts:
        return [ClassEntry(cells[1], cells[0], line) for line, cells in rows]
    return [ClassEntry(cells[0], cells[1], line) for line, cells in rows]


def _list_entries(text: str) -> list[ClassEntry]:
    """Read one name a line, which may hold a comma, or lines such as `animal: cat, dog`."""
    lines = [line.strip().strip(",;").strip() for line in text.split("\n")]
    lines = [line for line in lines if line and not line.startswith("# ")]
    names = [re.sub(r'^"(.*)"$', r"\1", line) for line in lines]
    if names and CLASS_HEADING.fullmatch(heading_key(names[0])):
        names = names[1:]
    if all(_LIST_MARKER.match(name) for name in names):
        names = [_LIST_MARKER.sub("", name, count=1) for name in names]
    else:
        names = unnumbered(names)
    if all(":" in name for name in names):
        groups = [name.split(":", 1) for name in names]
        if any("," in members for _, members in groups):
            return [
                ClassEntry(name, parent)
                for parent, members in groups
                for name in members.split(",")
            ]
    return [ClassEntry(name) for name in names]

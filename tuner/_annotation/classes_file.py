"""Reading `--classes`: a list, a table, or a YAML or JSON document."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from search_spaces.errors import UserError
from trainables.data.label_files import limits
from trainables.data.label_files.headings import key_of
from trainables.data.label_files.ledger import fold, tidy
from trainables.data.label_files.sources import decode, read_bytes, suffix_of
from tuner._annotation.classes import Classes

_CLASS = re.compile(r"(sub|fine|object)?(class(es)?|labels?|categor(y|ies)|tags?|names?)(names?)?")
_PARENT = re.compile(r"((super|parent|coarse)(class|category|label|group)?|group)(e?s|name)?")
_WRAPPERS = {"categories", "classes", "names"}
_LIST_MARK = re.compile(r"([-*•]|\d+[.):]?)\s+")
_FORMS = "Write one name a line, `class,super-class` a line, or YAML such as `animal: [cat, dog]`."
_Row = tuple[int, list[str]]


class _Entry(NamedTuple):
    name: str
    parent: str = ""
    line: int | None = None


def read_classes(path: Path, encoding: str | None = None) -> Classes:
    try:
        raw = read_bytes(path, limits.MAX_DOCUMENT_BYTES)
    except (OSError, EOFError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"cannot read --classes {path}: {cause}. Check the path.") from error
    if raw.startswith(b"PK\x03\x04"):
        raise UserError(f"{path} is a spreadsheet or an archive. Save the classes as CSV.")
    # Comments, and the fence of a block copied from a web page, leave their lines empty.
    text = re.sub(r"(?m)^(```|//).*", "", re.sub(r"\r\n?", "\n", decode(raw, path, encoding)))
    is_document = suffix_of(path) in (".json", ".yaml", ".yml")
    if is_document or re.match(r"\s*(#.*\s+)*([\[{]|[^\n:,;]+:\s*(\[|- ))", text):
        return _settled(path, list(_document_entries(path, _parsed(path, text))))
    return _settled(path, _outline_entries(text) or _table_entries(path, text))


def _settled(path: Path, entries: list[_Entry]) -> Classes:
    kept: dict[str, _Entry] = {}
    spellings: dict[str, str] = {}
    for name, parent, line in entries:
        if not (name := tidy(name)):
            continue
        parent = spellings.setdefault(fold(parent), tidy(parent))
        first = kept.setdefault(fold(name), _Entry(name, parent))
        if first.parent != parent:
            where = f"{path}, line {line}" if line else path
            raise UserError(
                f"{where}: {name!r} is under both {first.parent!r} and {parent!r}. Keep one, or "
                "give the two classes different names."
            )
    if len(kept) < 2:
        raise UserError(f"{path} names fewer than two classes. {_FORMS}")
    limits.check_limit(path, len(kept), limits.MAX_CLASSES, "classes")
    names = tuple(entry.name for entry in kept.values())
    if len({entry.parent for entry in kept.values()}) < 2:
        return Classes(names)
    return Classes(names, tuple(entry.parent or entry.name for entry in kept.values()))


def _parsed(path: Path, text: str) -> Any:
    try:
        try:
            return json.loads(text, object_pairs_hook=_mapping)
        except json.JSONDecodeError:
            # YAML also reads JSON as people type it, with a last comma or single quotes.
            return _plain(yaml.compose(text.expandtabs(2), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", "it cannot be parsed")
        raise UserError(f"{where}: not valid YAML or JSON ({cause}). {_FORMS}") from error


def _plain(node: Any) -> Any:
    """Every value stays text, so that a class named `no` is not False."""
    if isinstance(node, yaml.MappingNode):
        return _mapping([(str(key.value), _plain(value)) for key, value in node.value])
    if isinstance(node, yaml.SequenceNode):
        return [_plain(each) for each in node.value]
    return node and node.value


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A super-class that is written twice keeps both of its lists."""
    content: dict[str, Any] = {}
    for key, value in pairs:
        if isinstance(content.get(key), list) and isinstance(value, list):
            content[key] += value
        elif key != "segmentation" or "category_id" not in dict(pairs):  # COCO's masks are huge.
            content[key] = value
    return content


def _document_entries(path: Path, content: Any, parent: str = "") -> Iterator[_Entry]:
    if isinstance(content, list):
        for each in content:
            if isinstance(each, str | int):
                yield _Entry(str(each), parent)
            else:
                yield from _document_entries(path, each, parent)
    elif isinstance(content, dict):
        yield from _mapping_entries(path, content, parent)
    elif isinstance(content, str) and parent:
        yield from (_Entry(name, parent) for name in content.split(","))


def _mapping_entries(path: Path, content: dict[str, Any], parent: str) -> Iterator[_Entry]:
    def field(heading: re.Pattern[str], kind: Any) -> Any:
        fitting = (value for key, value in content.items() if heading.fullmatch(key_of(key)))
        return next((value for value in fitting if isinstance(value, kind)), None)

    name, group = field(_CLASS, str | int), field(_PARENT, str)
    values = list(content.values())
    inner = field(_CLASS, list | dict) or field(_PARENT, list | dict)
    # Among other lists, `tags` or `group` is a super-class like the rest.
    if inner and (sum(isinstance(v, list) for v in values) < 2 or content.keys() & _WRAPPERS):
        # COCO's `categories`, YOLO's `names`, or a super-class with its `classes`.
        yield from _document_entries(path, inner, str(group or name or parent))
    elif name is not None:
        yield _Entry(str(name), parent if group in (None, "none") else group)
    elif "id" in content:
        raise UserError(f"{path}: the entry with the id {content['id']} has no `name`. Add one.")
    elif any(isinstance(value, list | dict) or "," in str(value) for value in values):
        for key, value in content.items():
            yield from _document_entries(path, value, "" if key.isdecimal() else key)
    elif all(key.isdecimal() for key in content):
        yield from (_Entry(str(value), parent) for value in values)
    elif all(not value or str(value).isdecimal() for value in values):
        yield from (_Entry(key, parent) for key in content)
    elif len(set(values)) < len(values):
        yield from (_Entry(key, str(value or "")) for key, value in content.items())
    else:
        key, value = next(iter(content.items()))
        raise UserError(
            f"{path}: in `{key}: {value}`, either could be the class. Put each super-class's "
            "classes in brackets: `animal: [cat]`."
        )


def _outline_entries(text: str) -> list[_Entry]:
    """Classes indented under their super-classes. Empty unless all of the text is like that."""
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("# ")]
    if not re.fullmatch(r"(P(c+)){2,}", "".join("Pc"[line[0].isspace()] for line in lines)):
        return []
    entries, parent = [], ""
    for line in lines:
        if re.search(r"[,;\t]", name := line.strip()):
            return []
        name = name[mark.end() :] if (mark := _LIST_MARK.match(name)) else name
        if line[0].isspace():
            entries.append(_Entry(name, parent))
        else:
            parent = name.removesuffix(":")
    return entries


def _table_entries(path: Path, text: str) -> list[_Entry]:
    readings = [_rows(path, text, delimiter) for delimiter in "\t;,|"]
    for rows in readings:
        if (entries := _under_headings(rows)) is not None:
            return entries
    rows = max(readings, key=lambda rows: sum(len(cells) > 1 for _, cells in rows))
    if len(rows) == 1:
        return [_Entry(name) for name in rows[0][1]]
    if 2 * sum(len(cells) > 1 for _, cells in rows) <= len(rows):
        return _listed(text)
    if all(cells[0].isdecimal() for _, cells in rows) and len({c[0] for _, c in rows}) == len(rows):
        rows = [(line, cells[1:]) for line, cells in rows]
    if all(len(cells) == 1 or cells[1].isdecimal() for _, cells in rows):
        return [_Entry(cells[0], "", line) for line, cells in rows]
    # Further columns, such as notes, are safe to leave out once the second is seen to repeat.
    repeats = len({tuple(cells[1:2]) for _, cells in rows}) < len(rows)
    for line, cells in rows:
        if len(cells) < 2 or (len(cells) > 2 and not repeats):
            raise UserError(
                f"{path}, line {line}: expected `class,super-class`, as on the other lines. For "
                "other columns, or a title, put the heading `class,super-class` above the table."
            )
    # Super-classes repeat and classes do not, whichever comes first.
    firsts, seconds = ({fold(cells[side]) for _, cells in rows} for side in (0, 1))
    name = int(len(firsts) < len(seconds) and "" not in firsts)
    return [_Entry(cells[name], cells[1 - name], line) for line, cells in rows]


def _rows(path: Path, text: str, delimiter: str) -> list[_Row]:
    """Without empty rows and columns, comments and the rule under a Markdown heading."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [tidy(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. {_FORMS}") from error
    rows = [row for row in rows if not re.fullmatch(r"[-: ]*|# .*|sep=.?", " ".join(row[1]))]
    first = min((next(at for at, c in enumerate(cells) if c) for _, cells in rows), default=0)
    for _, cells in rows:
        while not cells[-1]:
            cells.pop()
    return [(line, cells[first:]) for line, cells in rows]


def _under_headings(rows: list[_Row]) -> list[_Entry] | None:
    for at, (_, headings) in enumerate(rows[:10]):
        keys = [key_of(heading) for heading in headings]
        names = [column for column, key in enumerate(keys) if _CLASS.fullmatch(key)]
        parents = [column for column, key in enumerate(keys) if _PARENT.fullmatch(key)]
        if len(names) > 1 and not parents and "categor" in "".join(keys):
            # `name,category`, or `category,subcategory`.
            parents = [min((c for c in names if "categor" in keys[c]), key=lambda c: len(keys[c]))]
            names.remove(parents[0])
        # Alone among the rows of a table, `label` or `tag` is a class like any other.
        is_first = all(len(cells) < len(headings) for _, cells in rows[:at])
        if not names or len(headings) < 2 or not (parents or is_first):
            continue
        body = [(n, cells + [""] * len(keys)) for n, cells in rows[at + 1 :] if cells != headings]
        if not parents and any(headings[1:] == cells[1 : len(keys)] for _, cells in body):
            continue
        # Of `label,name`, the one that holds numbers is not the name.
        name = min(names, key=lambda column: all(cells[column].isdecimal() for _, cells in body))
        return [_Entry(cells[name], cells[parents[0]] if parents else "", n) for n, cells in body]
    return None


def _listed(text: str) -> list[_Entry]:
    """One name a line. It may hold a comma."""
    lines = [line.strip().strip(",;").strip() for line in text.split("\n")]
    names = [re.sub(r'^"(.*)"$', r"\1", n) for n in lines if n and not n.startswith("# ")]
    if names and _CLASS.fullmatch(key_of(names[0])):
        names = names[1:]
    if all(_LIST_MARK.match(name) for name in names):
        names = [_LIST_MARK.sub("", name, count=1) for name in names]
    groups = [name.partition(":") for name in names]
    if all(colon for _, colon, _ in groups) and any("," in inner for *_, inner in groups):
        return [_Entry(name, parent) for parent, _, inner in groups for name in inner.split(",")]
    return [_Entry(name) for name in names]

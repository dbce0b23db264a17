"""Writes a numbered document as GitHub-flavoured Markdown."""

import html
import re
from collections.abc import Iterable

from analysis.document import (
    Block,
    BulletList,
    Cell,
    Command,
    Contents,
    Exhibit,
    Glossary,
    Plot,
    Section,
    Table,
)
from analysis.formats.links import counterpart_text, file_links, run_url
from analysis.formats.numbering import exhibit_ranges


def as_markdown(document: Section) -> str:
    return _block(document, 1, document.runs_address)


def _block(block: Block, depth: int, runs_address: str | None) -> str:
    """`depth` is the level of the heading, if the block is a section."""
    match block:
        case Section(title, blocks):
            parts = (_block(each, depth + 1, runs_address) for each in blocks)
            return "\n".join([f"{'#' * depth} {_escape(title)}\n", *parts])
        case Contents(sections):
            return f"{'#' * depth} Contents\n\n{''.join(map(_contents_line, sections))}"
        case BulletList(lines):
            return "".join(f"- {_escape(line)}\n" for line in lines)
        case Glossary(meanings):
            return "".join(
                f"- **{_escape(term)}**: {_escape(meanings[term])}\n" for term in meanings
            )
        case Command(text):
            # The fence must be longer than any run of backticks in the command.
            longest_run = max(map(len, re.findall("`+", text)), default=0)
            fence = "`" * max(3, longest_run + 1)
            return f"{fence}\n{text}\n{fence}\n"
        case Plot(name):
            links = _links(block, runs_address)
            return f"![{block.label}](figures/{name}.png)\n\n{_caption(block)} {links}\n"
        case Table():
            return _table(block, _links(block, runs_address))
    return f"{_escape(block)}\n"


def _contents_line(section: Section) -> str:
    # This is the anchor that GitHub gives a heading.
    anchor = re.sub(r"[^\w -]", "", " ".join(section.title.lower().split())).replace(" ", "-")
    link = f"- [{_escape(section.title)}](#{anchor})"
    ranges = exhibit_ranges(section)
    return f"{link}: {ranges}\n" if ranges else f"{link}\n"


def _caption(block: Exhibit) -> str:
    return f"**{block.label}.** {_escape(f'{block.caption} {counterpart_text(block)}')}"


def _links(block: Exhibit, runs_address: str | None) -> str:
    text = " · ".join(f"[{kind}]({path})" for kind, path in file_links(block).items())
    if runs_address and block.runs:
        runs = (
            f"[{_escape(each.label)}]({run_url(runs_address, each.run)})" for each in block.runs
        )
        text += f" · MLflow: {', '.join(runs)}"
    return text


def _table(table: Table, links: str) -> str:
    if table.data_only:
        return f"{_caption(table)} {links}\n"
    rules = ["--:" if table.is_numeric(index) else "---" for index in range(len(table.header))]
    lines = [_row(map(_escape, table.header)), _row(rules)]
    lines += [_row(map(_cell, row)) for row in table.rows]
    ending = f"{_escape(table.note)} {links}".strip()
    return "\n".join([f"{_caption(table)}\n", *lines, f"\n{ending}\n"])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: Cell) -> str:
    return f"**{_escape(cell.text)}**" if cell.bold else _escape(cell.text)


def _escape(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", " ".join(text.split()))
    # A leading `-`, `+` or `1.` would start a list.
    text = re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", text)
    return html.escape(text, quote=False)

"""Writes a numbered document as one HTML page, with embedded images and no JavaScript."""

import base64
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path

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
from analysis.formats.numbering import exhibit_ranges, subsections

_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MAX_COLLAPSED_ROWS = 400
"""For a longer collapsed table, the page only links to the files."""
_MAX_PRINTED_ROWS = 30
"""A longer collapsed table stays collapsed on paper."""
_MAX_UNFOLDED_RUNS = 10


def as_html(document: Section, figures: Path) -> str:
    """`figures` is the folder that already holds the PNG file of each plot."""
    title = escape(document.title)
    body = _Page(figures, document.runs_address).blocks(document.blocks, depth=2)
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">\n'
        f"<title>{title}</title>\n<style>\n{style}</style>\n</head>\n<body>\n<main>\n"
        f"<h1>{title}</h1>\n{body}\n</main>\n</body>\n</html>\n"
    )


@dataclass(frozen=True)
class _Page:
    figures: Path
    runs_address: str | None

    def blocks(self, blocks: Sequence[Block], depth: int) -> str:
        """Figures that follow each other share a grid, so that they can stand side by side."""
        parts = []
        for are_plots, run in itertools.groupby(blocks, lambda block: isinstance(block, Plot)):
            text = "\n".join(self._block(block, depth) for block in run)
            parts.append(f'<div class="figures">\n{text}\n</div>' if are_plots else text)
        return "\n".join(parts)

    def _block(self, block: Block, depth: int) -> str:
        match block:
            case Section(title, blocks):
                heading = f"<h{depth}>{escape(title)}</h{depth}>"
                body = self.blocks(blocks, depth + 1)
                return f'<section id="{block.anchor}">\n{heading}\n{body}\n</section>'
            case Contents(sections):
                return (
                    f"<nav>\n<h2>Contents</h2>\n{_contents(sections)}\n"
                    '<label><input type="checkbox" id="show-runs"> Show the run ids of every cell'
                    "</label>\n</nav>"
                )
            case BulletList(lines):
                return "<ul>\n" + "".join(f"<li>{escape(line)}</li>\n" for line in lines) + "</ul>"
            case Glossary(meanings):
                entries = (
                    f"<dt>{escape(term)}</dt><dd>{escape(meaning)}</dd>\n"
                    for term, meaning in meanings.items()
                )
                return f"<dl>\n{''.join(entries)}</dl>"
            case Command(text):
                return f"<pre>{escape(text)}</pre>"
            case Plot():
                return self._plot(block)
            case Table():
                return self._table(block)
        return f"<p>{escape(block)}</p>"

    def _plot(self, plot: Plot) -> str:
        picture = base64.b64encode((self.figures / f"{plot.name}.png").read_bytes()).decode()
        return (
            f'<figure id="figure-{plot.name}"><img alt="{escape(plot.caption)}" '
            f'src="data:image/png;base64,{picture}">\n'
            f"<figcaption>{_caption(plot)}{self._links(plot)}</figcaption></figure>"
        )

    def _table(self, table: Table) -> str:
        caption, links = _caption(table), self._links(table)
        note = f'<p class="note">{escape(table.note)}</p>' if table.note else ""
        count = "1 row" if len(table.rows) == 1 else f"{len(table.rows)} rows"
        if not (table.collapsed or table.data_only):
            body = f"{self._rows(table)}{note}"
        elif len(table.rows) > _MAX_COLLAPSED_ROWS:
            body = f'<p class="note">Its {count} are in tables/{table.name}.csv.</p>'
        else:
            in_print = f'<span class="in-print">: see tables/{table.name}.csv</span>'
            summary = f"<summary>{count}{in_print}</summary>"
            is_printed = not table.data_only and len(table.rows) <= _MAX_PRINTED_ROWS
            attributes = ' class="short"' if is_printed else ""
            body = f"<details{attributes}>{summary}{self._rows(table)}{note}</details>"
        return f'<figure class="table"><figcaption>{caption}</figcaption>\n{body}{links}</figure>'

    def _rows(self, table: Table) -> str:
        columns = range(len(table.header))
        attributes = [' class="number"' if table.is_numeric(column) else "" for column in columns]
        header = "".join(
            f'<th scope="col"{attributes[column]}>{escape(table.header[column])}</th>'
            for column in columns
        )
        rows = (f"<tr>{''.join(map(self._cell, row, attributes))}</tr>\n" for row in table.rows)
        return (
            f'<div class="scroll"><table id="table-{table.name}"><thead><tr>{header}</tr></thead>\n'
            f"<tbody>\n{''.join(rows)}</tbody></table></div>"
        )

    def _cell(self, cell: Cell, attributes: str) -> str:
        text = f"<b>{escape(cell.text)}</b>" if cell.bold else escape(cell.text)
        if cell.runs:
            runs = "\n".join(self._run(run, run) for run in cell.runs)
            text += f'<span class="runs">{runs}</span>'
        return f"<td{attributes}>{text}</td>"

    def _run(self, label: str, run: str) -> str:
        if not self.runs_address:
            return escape(label)
        return f'<a href="{escape(run_url(self.runs_address, run))}">{escape(label)}</a>'

    def _links(self, block: Exhibit) -> str:
        parts = [f'<a href="{path}">{kind}</a>' for kind, path in file_links(block).items()]
        if self.runs_address and block.runs:
            runs = ", ".join(self._run(link.label, link.run) for link in block.runs)
            if len(block.runs) > _MAX_UNFOLDED_RUNS:
                summary = f"<summary>{len(block.runs)} MLflow runs</summary>"
                parts.append(f"<details>{summary}{runs}</details>")
            else:
                parts.append(f"<span>MLflow: {runs}</span>")
        return f'<div class="links">{" ".join(parts)}</div>'


def _caption(block: Exhibit) -> str:
    text = f"<b>{block.label}.</b> {escape(block.caption)}"
    if block.counterpart:
        text += f' <span class="counterpart">{escape(counterpart_text(block))}</span>'
    return text


def _contents(sections: Sequence[Section]) -> str:
    items = []
    for section in sections:
        link = f'<a href="#{section.anchor}">{escape(section.title)}</a>'
        # A subsection without tables or figures, such as one of the audit, would only add length.
        inner = [each for each in subsections(section) if exhibit_ranges(each)]
        nested = _contents(inner) if inner else ""
        items.append(f"<li>{link} <small>{exhibit_ranges(section)}</small>{nested}</li>\n")
    return f"<ul>\n{''.join(items)}</ul>"

"""Writes a numbered document, or one table or figure, as LaTeX.

The output is pure ASCII, so that a table compiles in any paper that loads booktabs.
"""

import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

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
from analysis.formats.links import counterpart_text
from analysis.formats.numbering import exhibit_ranges

# In Unicode order from α. The dash skips omicron, which has no LaTeX command.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_MATHS = {
    **{chr(0x3B1 + place): name for place, name in enumerate(_GREEK.split()) if name != "-"},
    **{"±": "pm", "×": "times", "Δ": "Delta", "≥": "geq", "≤": "leq", "‖": "|", "·": "cdot"},
}
_LETTERS = {"ß": "ss", "ø": "o", "Ø": "O", "æ": "ae", "Æ": "AE", "œ": "oe", "ł": "l", "Ł": "L"}
_SYMBOLS = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    # Braces stop LaTeX from reading these as an option of `\\`, or as part of a ligature.
    **{char: f"{{{char}}}" for char in "[]*-`'"},
    **{char: f"\\ensuremath{{\\{name}}}" for char, name in _MATHS.items()},
    **{char: f"{{\\{name}}}" for char, name in _LETTERS.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "−": r"\ensuremath{-}",
    "⇒": r"\ensuremath{\Rightarrow}",
    "✓": r"\ensuremath{\ifdefined\checkmark\checkmark\else\surd\fi}",
    "°": r"\ensuremath{^\circ}",
    "–": "{--}",
    "—": "{---}",
    "…": r"\ldots{}",
    "’": "{'}",
    "“": "{``}",
    "”": "{''}",
}
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvc", strict=True))
_INCLUDE_GRAPHICS = r"""\includegraphics[width=\ifdim\linewidth<3.4in\linewidth\else3.4in\fi,%
height=0.8\textheight,keepaspectratio]"""
_SHRUNK_IF_WIDE = r"""\providecommand{\resizebox}[3]{#3}%
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"""
_ROWS_PER_PAGE = 40
_HEADING_WIDTH = 18
_SECTIONS = ("section", "subsection", "subsubsection")
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\setlength{\parindent}{0pt}\setlength{\parskip}{1ex}\sloppy
\newsavebox{\fitted}
\newcommand{\fit}[1]{\sbox{\fitted}{#1}\ifdim\wd\fitted>\linewidth
  \resizebox{\linewidth}{!}{\usebox{\fitted}}\else\usebox{\fitted}\fi}
\begin{document}
"""


def escape(text: str) -> str:
    """Return LaTeX that prints `text` literally, with its whitespace collapsed."""
    return "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def _character(char: str) -> str:
    if char in _SYMBOLS:
        return _SYMBOLS[char]
    if char.isascii() and char.isprintable():
        return char
    decomposed = unicodedata.normalize("NFD", char)
    letter, accent = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return f"{{[U+{ord(char):04X}]}}"  # pdfLaTeX has no font for it.


def table_as_latex(table: Table) -> str:
    """Return a `table` environment that a paper can include."""
    caption = escape(f"{table.caption} {table.note}")
    return (
        "% Needs \\usepackage{booktabs}, and graphicx to shrink. Each row ends with its run ids.\n"
        f"\\begin{{table}}\n\\centering\n\\caption{{{caption}}}\n\\label{{tab:{table.name}}}\n"
        f"{_SHRUNK_IF_WIDE}{{%\n{_tabular(table, table.rows)}}}\n\\end{{table}}\n"
    )


def plot_as_latex(plot: Plot) -> str:
    """Return a `figure` environment that a paper can include."""
    picture = f"{_INCLUDE_GRAPHICS}{{figures/{plot.name}.pdf}}"
    return (
        f"% Needs \\usepackage{{graphicx}}.\n\\begin{{figure}}\n\\centering\n{picture}\n"
        f"\\caption{{{escape(plot.caption)}}}\n\\label{{fig:{plot.name}}}\n\\end{{figure}}\n"
    )


def as_latex(document: Section) -> str:
    """Return a complete article, which takes its figures from `figures/`."""
    body = "\n".join(_block(block, 0) for block in document.blocks)
    return f"{_PREAMBLE}{{\\LARGE {escape(document.title)}\\par}}\n\n{body}\n\\end{{document}}\n"


def _block(block: Block, depth: int) -> str:
    match block:
        case Section(title, blocks):
            heading = f"\\{_SECTIONS[depth]}*{{{escape(title)}}}\n"
            return "\n".join([heading, *(_block(each, depth + 1) for each in blocks)])
        case Contents(sections):
            entries = (
                f"{escape(each.title)}\\hfill {escape(exhibit_ranges(each))}" for each in sections
            )
            return f"\\section*{{Contents}}\n{_itemize(entries)}"
        case BulletList(lines):
            return _itemize(map(escape, lines))
        case Glossary(meanings):
            return _itemize(
                f"\\textbf{{{escape(term)}}}: {escape(meanings[term])}" for term in meanings
            )
        case Command(text):
            return f"{{\\ttfamily\\small\\raggedright {escape(text)}\\par}}\n"
        case Plot(name):
            return _kept_together(
                f"{_INCLUDE_GRAPHICS}{{figures/{name}.pdf}}\\par {_caption(block)}"
            )
        case Table(data_only=True):
            return f"{_caption(block)} {escape(f'See tables/{block.name}.csv.')}\n"
        case Table(rows=rows):
            pages = [rows[at : at + _ROWS_PER_PAGE] for at in range(0, len(rows), _ROWS_PER_PAGE)]
            caption = _caption(block)
            parts = [f"{caption}\\par\\smallskip\\fit{{{_tabular(block, page)}}}" for page in pages]
            note = f"{{\\small {escape(block.note)}\\par}}\\medskip\n"
            return "\n".join([*map(_kept_together, parts), note])
    return f"{escape(block)}\n"


def _caption(block: Exhibit) -> str:
    return f"\\textbf{{{block.label}.}} {escape(f'{block.caption} {counterpart_text(block)}')}"


def _itemize(items: Iterable[str]) -> str:
    """LaTeX refuses a list without items, so that gives no text."""
    body = "".join(f"\\item {item}\n" for item in items)
    return f"\\begin{{itemize}}\n{body}\\end{{itemize}}\n" if body else ""


def _kept_together(content: str) -> str:
    """Wrap `content` so that no page break falls inside it."""
    return f"\\begin{{minipage}}{{\\linewidth}}\n{content}\n\\end{{minipage}}\\par\\medskip\n"


def _tabular(table: Table, rows: Sequence[Sequence[Cell]]) -> str:
    columns = range(len(table.header))
    alignment = "".join("r" if table.is_numeric(column) else "l" for column in columns)
    lines = [f"\\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    lines += [" & ".join(map(_heading, table.header)) + r" \\", r"\midrule"]
    for row in rows:
        runs = " ".join(dict.fromkeys(run for cell in row for run in cell.runs))
        comment = f" % {runs}" if runs else ""
        lines.append(" & ".join(map(_cell, row)) + r" \\" + comment)
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _heading(text: str) -> str:
    lines = textwrap.wrap(text, _HEADING_WIDTH, break_long_words=False, break_on_hyphens=False)
    stacked = r"\\".join(map(escape, lines))
    return f"\\shortstack{{{stacked}}}" if len(lines) > 1 else stacked


def _cell(cell: Cell) -> str:
    return f"\\textbf{{{escape(cell.text)}}}" if cell.bold else escape(cell.text)

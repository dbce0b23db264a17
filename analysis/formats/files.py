"""Writes a document to a folder: its figures, its tables, and the whole in each format."""

import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from analysis.document import Plot, Section, Table
from analysis.formats.csv import table_as_csv
from analysis.formats.html import as_html
from analysis.formats.latex import as_latex, plot_as_latex, table_as_latex
from analysis.formats.markdown import as_markdown
from analysis.formats.numbering import numbered

# Type 42 fonts, because publishers reject PDFs with type 3 fonts.
_STYLE = {"font.size": 8, "legend.fontsize": 7.5, "axes.linewidth": 0.6, "pdf.fonttype": 42}
_PLOTS_PER_PROCESS = 8
"""For fewer figures, starting another process takes longer than it saves."""


def write_files(document: Section, folder: Path, on_plot: Callable[[int, int], None]) -> list[Path]:
    """Write all files and return their paths relative to `folder`, with `report.html` first.

    After each figure, `on_plot` is called with the number of figures drawn and their total.
    """
    from joblib import Parallel, cpu_count, delayed

    document = numbered(document)
    plots = [block for block in document.walk() if isinstance(block, Plot)]
    figures = folder / "figures"
    for each in (figures, folder / "tables"):
        each.mkdir(parents=True, exist_ok=True)
    workers = max(1, min(cpu_count(), len(plots) // _PLOTS_PER_PROCESS))
    drawn = Parallel(workers, return_as="generator")(delayed(_save)(p, figures) for p in plots)
    for done, _ in enumerate(drawn, start=1):
        on_plot(done, len(plots))

    texts = {
        "report.html": as_html(document, figures),
        "report.md": as_markdown(document),
        "report.tex": as_latex(document),
    }
    for table in (block for block in document.walk() if isinstance(block, Table)):
        texts[f"tables/{table.name}.csv"] = table_as_csv(table)
        if not table.data_only:
            texts[f"tables/{table.name}.tex"] = table_as_latex(table)
    for plot in plots:
        texts[f"figures/{plot.name}.tex"] = plot_as_latex(plot)
        if plot.numbers:
            texts[f"figures/{plot.name}.csv"] = table_as_csv(plot.numbers)
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode("utf-8", "replace"))
    pictures = [f"figures/{plot.name}.{kind}" for plot in plots for kind in ("pdf", "png")]
    return [Path(name) for name in (*texts, *pictures)]


def _save(plot: Plot, folder: Path) -> None:
    save_figure(plot.draw, folder, plot.name)


def save_figure(draw: Callable[[], Figure], folder: Path, name: str) -> None:
    """Draw a figure in the report's style, and save it as `name.png` and `name.pdf`."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # A user's text.usetex would read class names as TeX.
        matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
        # The font lacks some alphabets. The tables still show every name in full.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = draw()
        figure.savefig(folder / f"{name}.png", dpi=220)
        figure.set_layout_engine("none")  # Reuse the layout from the first save.
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})

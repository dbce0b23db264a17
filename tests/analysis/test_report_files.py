"""Tests a report's files. Set TUNER_UPDATE_GOLDEN=1 to rewrite the expected ones in `golden`."""

import csv
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from analysis.document import Cell, Section, Table
from analysis.formats.files import write_files
from tests.analysis.fixed_records import CLASSES, build_report, paper_study
from tests.support import browser_page

pytestmark = pytest.mark.end_to_end

GOLDEN = Path(__file__).parent / "golden"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_files(build_report([paper_study()])[0], folder, lambda done, total: None)
    return folder


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", ["report.md", "tables/table1.tex", "tables/table1.csv"])
def test_matches_the_golden_file(folder, name):
    got, expected = (folder / name).read_text(), GOLDEN / Path(name).name
    if os.environ.get("TUNER_UPDATE_GOLDEN"):
        expected.write_text(got)
    assert got == expected.read_text()


def test_every_figure_comes_as_pdf_png_and_latex(folder):
    names = {path.name for path in (folder / "figures").iterdir()}
    for number in range(2, 10):
        assert len([name for name in names if name.startswith(f"figure{number}-")]) == 3
    for kind in ("lambda", "gamma", "curves", "classes"):
        assert {f"coco-cs-cd-cs-cd-{kind}.{suffix}" for suffix in ("pdf", "png")} <= names
    assert b"/Type3" not in (folder / "figures/coco-cs-cs-classes.pdf").read_bytes()


def test_a_measured_score_lists_its_run_ids(folder):
    rows = {row["Method"]: row for row in rows_of(folder / "tables/table1.csv")}
    assert rows["cs"]["coco (probe) run ids"] == "cs-0 cs-1 cs-2"
    assert float(rows["cs"]["coco (probe)"]) == pytest.approx(60.2)
    assert float(rows["cs"]["coco (probe) std"]) == pytest.approx(0.2)
    assert float(rows["cs"]["coco published (not comparable)"]) == 71.35


def test_class_names_stay_text_in_csv(folder):
    names = {row["Class"] for row in rows_of(folder / "tables/coco-cs-cs-classes.csv")}
    assert names == {*CLASSES[:2], "'=SUM(1)", CLASSES[3], "'-1"}


def test_class_names_stay_text_in_markdown(folder):
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().enable("table").parse((folder / "report.md").read_text())
    inline = [child for token in tokens for child in token.children or ()]
    assert set(CLASSES) <= {child.content for child in inline if child.type == "text"}
    assert not [each for each in (*tokens, *inline) if each.type.startswith("html")]


def test_the_page_works_offline_on_a_phone_in_dark_mode_and_in_print(folder, tmp_path):
    alone = Path(shutil.copy(folder / "report.html", tmp_path))
    with browser_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(alone.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
        assert page.locator("script").count() == 0
        widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
        assert len(widths) == len(list(folder.glob("figures/*.png"))) and min(widths) > 600
        cells = page.locator("#table-coco-cs-cs-classes td:first-child").all_text_contents()
        assert sorted(cells) == sorted(CLASSES)
        assert "cs-1" not in page.inner_text("#table-table1")
        page.check("#show-runs")
        assert "cs-1" in page.inner_text("#table-table1")
        page.uncheck("#show-runs")

        background = "getComputedStyle(document.body).backgroundColor"
        width = "document.documentElement.scrollWidth"
        light = page.evaluate(background)
        page.emulate_media(color_scheme="dark")
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate(background) != light and page.evaluate(width) == 360
        # Paper is white even in dark mode, and nothing may be cut off at the margins of A4.
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 672, "height": 1000})
        assert page.evaluate(background) == light and page.evaluate(width) == 672


def test_tables_and_figures_are_numbered_in_reading_order_and_their_links_resolve(folder):
    page = (folder / "report.html").read_text()
    figures = re.findall("(?s)<figure.*?</figure>", page)
    labels = [re.search(r"<figcaption><b>(\w+) (\d+)\.</b> \w", each).groups() for each in figures]
    for kind, tag in (("Table", "<table "), ("Figure", "<img ")):
        numbers = [int(number) for word, number in labels if word == kind]
        assert numbers == list(range(1, page.count(tag) + 1))
    for name, bold in (("report.md", r"\*\*"), ("report.tex", r"\\textbf\{")):
        assert re.findall(rf"{bold}(Table|Figure) (\d+)\.", (folder / name).read_text()) == labels
    for figure in figures:
        files = re.findall(r'href="((?:tables|figures)/[^"]*)"', figure)
        assert all((folder / name).is_file() for name in files)
        kinds = {Path(name).suffix for name in files}
        assert kinds >= ({".tex", ".csv", ".pdf"} if "<img " in figure else {".csv"})
        assert 'href="http://127.0.0.1:5000/#/runs/' in figure.partition('class="links"')[2]
    anchors = re.findall('href="#([^"]*)"', page)
    assert anchors and all(page.count(f' id="{anchor}"') == 1 for anchor in anchors)


def compile_latex(folder, name):
    if not shutil.which("pdflatex"):
        pytest.skip("no pdflatex on PATH")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]


def paper_of(folder, files="tables/*.tex", packages="booktabs"):
    """Write a LaTeX paper that includes these files, and return its file name."""
    paths = [path.relative_to(folder) for path in folder.glob(files)]
    assert paths
    inputs = "".join(f"\\input{{{path}}}\\clearpage" for path in paths)
    text = (
        rf"\documentclass[twocolumn]{{article}}\usepackage{{{packages}}}\begin{{document}}{inputs}"
    )
    (folder / "paper.tex").write_text(text + r"\end{document}")
    return "paper.tex"


def test_the_latex_compiles_whole_and_piece_by_piece(folder):
    compile_latex(folder, "report.tex")
    compile_latex(folder, paper_of(folder))
    compile_latex(folder, paper_of(folder, "figures/*.tex", "graphicx"))
    assert "Overfull" not in (folder / "paper.log").read_text(errors="replace")
    assert set(re.findall(r"U\+\w+", (folder / "report.tex").read_text())) == {"U+732B"}
    text = (folder / "tables/coco-cs-cs-classes.tex").read_text()
    assert r"a\_b \& 50\%" in text and r"\'{e} {[U+732B]}" in text


def test_any_character_compiles_and_tables_of_one_name_get_separate_files(tmp_path):
    signs = "".join(map(chr, [*range(0x500), *range(0x2000, 0x2030), 0x1F600]))
    rows = [[Cell(text)] for text in re.findall("(?s).{1,30}", signs)]
    tables = [Table("same", signs[:128], ["[*"], rows), Table("same", "", ["x"], rows[:1])]
    files = write_files(Section(signs[:128], tables), tmp_path, lambda done, total: None)
    assert len(set(files)) == 3 + 4
    compile_latex(tmp_path, "report.tex")
    compile_latex(tmp_path, paper_of(tmp_path))


def test_a_wide_table_fits_a_papers_column(tmp_path):
    header = ["voc (probe, backbone=resnet18 resolution=128)"] * 6
    table = Table("wide", "", header, [[Cell("60.00 ± 1.00")] * 6])
    write_files(Section("", [table]), tmp_path, lambda done, total: None)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{tables/wide}\end{document}"
    )
    compile_latex(tmp_path, "paper.tex")
    assert "Overfull" not in (tmp_path / "paper.log").read_text(errors="replace")

"""The manual's pages, as Markdown tokens."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks_of(page):
    """The words after each fence, and its code."""
    return [(each.info.split(), each.content) for each in tokens_of(page) if each.type == "fence"]

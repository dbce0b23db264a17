import re
import shlex
from collections import Counter
from functools import cache
from itertools import pairwise

import markdown
import pytest
from mkdocs.config import load_config

from docs.mkdocs_hooks import on_page_markdown
from tests.manual.pages import PAGES, ROOT, blocks_of, tokens_of
from trainables.methods.catalogue import METHODS
from tuner._cli.parser import parse_arguments

MANUAL = sorted(ROOT.glob("docs/*.md"))


@pytest.fixture(scope="module")
def site():
    return load_config(str(ROOT / "mkdocs.yml"))


@cache
def anchors_of(page):
    """As GitHub makes them."""
    pairs = pairwise(tokens_of(page))
    headings = (text.content for start, text in pairs if start.type == "heading_open")
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def links_of(page):
    parts = (part for token in tokens_of(page) for part in token.children or ())
    targets = (part.attrs.get("href") or part.attrs.get("src") for part in parts)
    return [each.partition("#")[::2] for each in targets if each and "://" not in each]


def test_every_link_leads_somewhere():
    broken = [
        (page.name, file, anchor)
        for page in PAGES
        for file, anchor in links_of(page)
        for target in [page.parent / file if file else page]
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_has_no_heading_twice(page):
    assert not [anchor for anchor, count in Counter(anchors_of(page)).items() if count > 1]


def test_the_navigation_has_every_page_once(site):
    entries = [entry for section in site.nav for entry in section.values()]
    listed = [name for entry in entries for name in ([entry] if isinstance(entry, str) else entry)]
    assert sorted(listed) == [page.name for page in MANUAL]


def test_the_front_page_links_to_every_page():
    linked = {file for file, _ in links_of(ROOT / "docs/index.md")}
    assert linked | {"index.md"} >= {page.name for page in MANUAL}


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_the_site_shows_the_same_tables_and_code_blocks_as_github(page, site):
    text = on_page_markdown(page.read_text())
    html = markdown.markdown(
        text, extensions=site.markdown_extensions, extension_configs=site.mdx_configs
    )
    on_github = Counter(token.type for token in tokens_of(page))
    assert html.count("<table") == on_github["table_open"]
    assert html.count("<pre") == on_github["fence"] + on_github["code_block"]


def test_the_theme_loads_nothing_from_another_host(site):
    assert site.theme["font"] is False and not site.repo_url
    assert not site.extra_css and not site.extra_javascript
    assert not [page for page in MANUAL for kind, _ in blocks_of(page) if "mermaid" in kind]


def test_every_command_that_is_shown_parses():
    scripts = (code for page in PAGES for kind, code in blocks_of(page) if "sh" in kind)
    lines = (line for code in scripts for line in code.replace("\\\n", "").splitlines())
    shown = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tuner ")]
    assert {parse_arguments(words).command for words in shown} >= {"sweep", "study", "predict"}


def test_every_method_is_described():
    assert set(re.findall(r"`(\w+)`", (ROOT / "docs/methods.md").read_text())) >= set(METHODS)

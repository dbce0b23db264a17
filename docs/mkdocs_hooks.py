"""Adapts the pages, which are written for GitHub, to MkDocs. `mkdocs.yml` loads this file."""

import re


def on_page_markdown(markdown: str, **_: object) -> str:
    """Drop the word `tested` from code fences, since MkDocs allows only a language there."""
    return re.sub(r"(?m)^(\s*```\w+) tested$", r"\1", markdown)

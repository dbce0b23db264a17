"""Numbers a document's tables and figures in reading order, and fills in its contents."""

from collections import Counter
from dataclasses import replace

from analysis.document import Block, Contents, Exhibit, Plot, Section, Table, slug


def numbered(document: Section) -> Section:
    """Give every table and figure a number and a unique name, and every section an anchor."""
    numbers: Counter[type] = Counter()
    uses: Counter[tuple[type, str]] = Counter()

    def number(block: Exhibit) -> Exhibit:
        numbers[type(block)] += 1
        uses[type(block), block.name] += 1
        # A name that is taken gets a suffix, so that no file overwrites another.
        repeat = uses[type(block), block.name]
        suffix = f"--{repeat}" if repeat > 1 else ""
        if isinstance(block, Plot):
            block = replace(block, table=(block.table or block.name) + suffix)
        return replace(block, name=block.name + suffix, number=numbers[type(block)])

    document = _with_anchors(_without_broken_links(document.with_exhibits(number)), Counter())
    blocks = list(document.blocks)
    for index, block in enumerate(blocks):
        if isinstance(block, Contents):
            blocks[index] = Contents(subsections(replace(document, blocks=blocks[index:])))
    return replace(document, blocks=blocks)


def _without_broken_links(document: Section) -> Section:
    tables = {block.name for block in document.walk() if isinstance(block, Table)}

    def check(block: Exhibit) -> Exhibit:
        if isinstance(block, Plot) and block.table not in tables:
            return replace(block, table="")
        return block

    return document.with_exhibits(check)


def _with_anchors(section: Section, uses: Counter[str]) -> Section:
    blocks: list[Block] = []
    for block in section.blocks:
        if isinstance(block, Section):
            name = slug(block.title)
            uses[name] += 1
            anchor = f"{name}--{uses[name]}" if uses[name] > 1 else name
            block = _with_anchors(replace(block, anchor=anchor), uses)
        blocks.append(block)
    return replace(section, blocks=blocks)


def subsections(section: Section) -> list[Section]:
    return [block for block in section.blocks if isinstance(block, Section)]


def exhibit_ranges(section: Section) -> str:
    """Say which tables and figures a numbered section has, such as `Tables 2–5, Figure 1`."""
    ranges = []
    for kind, word in ((Table, "Table"), (Plot, "Figure")):
        numbers = [block.number for block in section.walk() if isinstance(block, kind)]
        if len(numbers) > 1:
            ranges.append(f"{word}s {numbers[0]}–{numbers[-1]}")
        elif numbers:
            ranges.append(f"{word} {numbers[0]}")
    return ", ".join(ranges)

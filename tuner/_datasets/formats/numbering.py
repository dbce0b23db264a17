"""Tells the numbers of a numbered list from numbers that are part of the names."""

import re

from tuner._datasets.formats.collector import fold

_LEADING_NUMBER = re.compile(r"(\d{1,9})\s+(.*)")


def unnumbered(lines: list[str]) -> list[str]:
    """Remove the numbers of `1 cat`, `2 dog`, but not those of `10 cent`, `20 cent`, `1 euro`.

    Numbers that count the lines are distinct, start at 0 or 1, and have few gaps. The names are
    distinct without them, except in a long list such as ImageNet's, which has two cranes.
    """
    matches = [match for line in lines if (match := _LEADING_NUMBER.fullmatch(line))]
    if not matches or len(matches) < len(lines):
        return lines
    numbers, names = {int(match[1]) for match in matches}, [match[2] for match in matches]
    count_lines = (
        len(numbers) == len(lines) and min(numbers) <= 1 and max(numbers) <= 2 * len(lines)
    )
    repeats = len(names) - len(set(map(fold, names)))
    return names if count_lines and repeats <= len(names) // 100 else lines

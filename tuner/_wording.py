"""Numbers and settings as people read them."""

import math
import shlex
import shutil
import sys
from pathlib import Path


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{math.ceil(count / 1e6)} MB"


def span(low: object, high: object) -> str:
    return str(low) if low == high else f"{low} to {high}"


def typed(*words: str) -> str:
    """A tuner command as the user would type it."""
    # Without an activated environment, the user has to type the path again.
    program = "tuner" if shutil.which("tuner") or Path(sys.argv[0]).name != "tuner" else sys.argv[0]
    return shlex.join([program, *words])


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def printable(text: str) -> str:
    """With control characters spelled out, since names in a file could steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)

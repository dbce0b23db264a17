"""Errors for a user's mistakes, which the command line prints without a traceback."""

import difflib
import re
from collections.abc import Iterable
from operator import ne
from pathlib import PurePath

_MIN_SIMILARITY = 0.72


class UserError(Exception):
    """The user's input is wrong. The message says what is wrong and how to correct it."""


class UnsuitableMethodError(UserError):
    """A method cannot run on this dataset or preset. A study skips the method and continues."""


def unknown_choice(kind: str, given: str, choices: Iterable[str]) -> UserError:
    """Return an error that lists the valid choices. `kind` is a noun, such as "method"."""
    names = list(choices)
    return UserError(
        f"unknown {kind} {given!r}.{nearest_hint(given, names)} Choose from: {', '.join(names)}."
    )


def nearest_hint(given: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" to append to a message, or "" if no choice is really close."""
    typed = _letters(given)
    similarities = {choice: _similarity(typed, _letters(choice)) for choice in choices}
    nearest = max(similarities, key=similarities.__getitem__, default=None)
    if nearest is None or similarities[nearest] < _MIN_SIMILARITY:
        return ""
    return f" Did you mean {nearest!r}?"


def _letters(name: str) -> str:
    """Leave out folders, endings and punctuation, which make unrelated names look alike."""
    stem = re.sub(r"\.[a-z]{2,11}$", "", PurePath(name).name.casefold())
    return "".join(filter(str.isalnum, stem))


def _similarity(typed: str, choice: str) -> float:
    similarity = difflib.SequenceMatcher(None, typed, choice).ratio()
    is_abbreviation = len(typed) >= 4 and choice.startswith(typed)
    has_one_wrong_letter = len(typed) == len(choice) == 3 and sum(map(ne, typed, choice)) == 1
    if is_abbreviation or has_one_wrong_letter:
        return max(similarity, _MIN_SIMILARITY)
    # Swapped letters are a likelier slip than a wrong one: `cs_dc` means `cs_cd`, not `cs_ic`.
    return similarity + 0.01 if sorted(typed) == sorted(choice) else similarity

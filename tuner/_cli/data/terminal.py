"""Errors that quote other people's text."""

from collections.abc import Iterator
from contextlib import contextmanager

from search_spaces.errors import UserError
from tuner._wording import printable


@contextmanager
def printable_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError("\n".join(map(printable, str(error).split("\n")))) from error

"""The optional parts of an installation."""

import shlex
import sys
from importlib.util import find_spec

from search_spaces.errors import UserError

BOTO3 = "boto3>=1.45,<2"


def install_line(requirement: str) -> str:
    """For this environment, whichever tool made it."""
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", requirement])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, requirement])


def require_aws(purpose: str) -> None:
    if not find_spec("boto3"):
        raise UserError(
            f"{purpose} needs tuner's extra `aws`. Install it:\n  {install_line(BOTO3)}"
        )

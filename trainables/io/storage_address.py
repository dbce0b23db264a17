"""Opens the storage that `--storage` names, and checks that boto3 is installed if it is needed."""

import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from search_spaces.errors import UserError
from trainables.io.s3 import Bucket
from trainables.io.storage import Folder, Storage

BOTO3 = "boto3>=1.45,<2"
"""The requirement that tuner's `aws` extra installs."""


def open_storage(address: str) -> Storage:
    """Return the storage at `address`, which is a folder or `s3://bucket/folder`."""
    if match := re.fullmatch(r"s3://(?P<bucket>[a-z0-9][a-z0-9.-]+)(?:/(?P<path>[^?]*))?", address):
        require_aws("an s3:// storage")
        folder = (match["path"] or "").strip("/")
        return Bucket(match["bucket"], f"{folder}/" if folder else "")
    if "://" in address:
        raise UserError(
            "--storage takes a folder that every node shares, or s3://bucket/folder in lower "
            "case, with no user name or query string. For a server other than Amazon's, set "
            "AWS_ENDPOINT_URL."
        )
    return Folder(Path(address).expanduser().resolve())


def require_aws(purpose: str) -> None:
    """Raise a UserError that says how to install boto3, unless it is installed."""
    if not find_spec("boto3"):
        raise UserError(
            f"{purpose} needs tuner's extra `aws`. Install it:\n  {install_command(BOTO3)}"
        )


def install_command(*requirements: str) -> str:
    """Return a shell command that installs the requirements into this Python environment."""
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *requirements])
    # An environment that uv created has no pip.
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])

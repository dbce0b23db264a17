"""From `--storage` to a storage."""

import re
from pathlib import Path

from search_spaces.errors import UserError
from trainables.extras import require_aws
from trainables.storage.base import Folder, Storage
from trainables.storage.s3 import Bucket


def open_storage(address: str) -> Storage:
    if found := re.fullmatch(r"s3://([a-z0-9][a-z0-9.-]+)(?:/([^?]*))?", address):
        require_aws("an s3:// storage")
        folder = (found[2] or "").strip("/")
        return Bucket(found[1], f"{folder}/" if folder else "")
    if "://" in address:
        raise UserError(
            "--storage takes a folder that every node shares, or s3://bucket/folder in lower "
            "case, with no login or ?. AWS_ENDPOINT_URL names a server other than Amazon's."
        )
    return Folder(Path(address).expanduser().resolve())

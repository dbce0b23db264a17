"""Files from the Hugging Face hub. Its client resumes downloads, and has a timeout."""

import io
from pathlib import Path
from typing import Any

from trainables.data.fetching.sources import Report


def ignore_progress(label: str, done: int, total: int | None) -> None:
    """A `Report` that shows nothing."""


def hub_file(repository: str, revision: str | None, name: str, report: Report) -> Path:
    """The file in the client's cache. A commit that is cached needs no network."""
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class Reporting(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**{**options, "file": io.StringIO(), "disable": False})

        def display(self, *_: object, **__: object) -> None:
            report(f"Downloading {name} of {repository}", int(self.n), self.total)

    return Path(hf_hub_download(repository, name, revision=revision, tqdm_class=Reporting))


def commit_of(file: Path) -> str:
    """The revision that `hub_file` resolved: its cache has one folder for each commit."""
    return file.parent.name


def is_cached(repository: str, revision: str | None, name: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(repository, name, revision=revision), str)

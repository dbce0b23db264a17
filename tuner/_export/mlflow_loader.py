"""The module that a logged MLflow model carries, and by which MLflow loads it.

tuner is on no package index, so the model's requirements cannot name it. The model holds tuner's
source instead, in an archive beside this file. The copy of this file runs outside the package.
"""

import sys
from importlib import import_module
from pathlib import Path

SOURCE_ARCHIVE = "tuner-source.zip"


def _load_pyfunc(file: str) -> object:
    # The archive comes last, so that it never takes the place of an installed tuner.
    archive = str(Path(__file__).with_name(SOURCE_ARCHIVE))
    if archive not in sys.path:
        sys.path.append(archive)
    return import_module("tuner")._load_pyfunc(file)

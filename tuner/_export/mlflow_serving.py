"""Runs an exported model that MLflow has loaded, in Python or under `mlflow models serve`."""

import base64
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from search_spaces.errors import UserError
from trainables.models.scorer import open_scorer
from tuner._export.python_inputs import image_column, predict_objects

_DATA_URL = re.compile(r"data:[^,]{0,100};base64,")
_SHORTEST_IMAGE = 40
"""No image has fewer characters in base64, so shorter text is taken for a path."""


class RefusedInputError(MlflowException, UserError):
    """A `UserError` that MLflow's server answers with status 400 and its message."""


class MlflowModel:
    """An exported model with the interface that `mlflow.pyfunc` expects."""

    def __init__(self, file: Path) -> None:
        self._scorer = open_scorer(file)

    def predict(self, model_input: Any, params: object = None) -> pd.DataFrame:
        """Label what `tuner.Model.predict` takes, or any of the forms of MLflow's requests."""
        try:
            unpack = _images_in if self._scorer.model.reads_images else _rows_in
            return predict_objects(self._scorer, unpack(model_input)).to_frame()
        except UserError as error:
            raise RefusedInputError.invalid_parameter_value(str(error)) from error


def _images_in(given: Any) -> list[Any]:
    """Return the images in a request, which may nest them in lists, records and columns."""
    if isinstance(given, pd.DataFrame | Mapping):
        return _images_in(image_column(given))
    if isinstance(given, np.ndarray) and given.dtype.kind in "OSU":
        return _images_in(given.tolist())
    if isinstance(given, list | tuple | pd.Series):
        return [image for item in given for image in _images_in(item)]
    if isinstance(given, np.ndarray) and given.ndim == 4:
        return list(given)
    return [_bytes_or_path(given) if isinstance(given, str) else given]


def _bytes_or_path(text: str) -> bytes | str:
    """JSON cannot hold bytes, so an image file comes in base64. Any other text is a path."""
    # Unlike `Path.exists`, this takes a text that is too long to be a path.
    if len(text) < _SHORTEST_IMAGE or os.path.exists(text):  # noqa: PTH110
        return text
    try:
        return base64.b64decode("".join(_DATA_URL.sub("", text, count=1).split()), validate=True)
    except ValueError:
        if len(os.fsencode(text)) > 255:
            raise UserError(f"{text[:40]}… is not an image in base64, or a file.") from None
        return text


def _rows_in(given: Any) -> Any:
    """Return the feature rows in a request. A JSON object holds them all, or a column each."""
    if isinstance(given, Mapping):
        columns = list(given.values())
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=False))
    if isinstance(given, list) and given and all(isinstance(row, Mapping) for row in given):
        return [np.hstack(list(row.values())) for row in given]
    return given

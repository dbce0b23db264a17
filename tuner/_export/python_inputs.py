"""Labels what a Python caller holds: paths, PIL images, an image file's bytes, or arrays."""

import os
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from search_spaces.errors import UserError
from trainables.data.pictures import CHUNK, decode_or_none
from trainables.models.scorer import Scorer
from tuner._datasets.unlabelled import find_inputs
from tuner._export.prediction import Predictions, predict_paths, predict_rows

_Picture = Path | bytes | Image.Image | np.ndarray
_CHANNELS = 1, 3, 4
_IMAGE_FORMS = "a path, a PIL image, an image file's bytes or an array of pixels"


def predict_objects(scorer: Scorer, inputs: object, skip_bad: bool = False) -> Predictions:
    """Label one input or several. An input that has no path is named by its position."""
    if not scorer.model.reads_images:
        return _predict_table(scorer, inputs)
    items = _separate_images(inputs)
    if all(map(_is_path, items)):
        return predict_paths(scorer, list(map(Path, items)), skip_bad)
    named: list[tuple[str, _Picture]] = []
    for position, item in enumerate(items):
        if _is_path(item):
            named += [(str(path), path) for path in find_inputs([Path(item)], images=True)]
        else:
            named.append((str(position), _as_picture(position, item)))
    return _predict_pictures(scorer, named, skip_bad)


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_open_file(item: object) -> bool:
    return callable(getattr(item, "read", None))


def _separate_images(inputs: Any) -> list[Any]:
    if isinstance(inputs, str | os.PathLike | bytes | bytearray | memoryview | Image.Image):
        return [inputs]
    if _is_open_file(inputs):  # It would be iterated by lines.
        return [inputs]
    if isinstance(inputs, pd.DataFrame):
        return list(image_column(inputs))
    if hasattr(inputs, "__array__"):
        array = _as_array(inputs)
        if array.dtype.kind in "OSU":
            return list(array.ravel())
        return list(array) if array.ndim == 4 else [array]
    if isinstance(inputs, Mapping) or not isinstance(inputs, Iterable):
        raise UserError(f"inputs must be {_IMAGE_FORMS}, or a list, not {reprlib.repr(inputs)}.")
    return list(inputs)


def image_column(table: "pd.DataFrame | Mapping[str, Any]") -> Any:
    """Return a table's column `image`, or else its only column."""
    names = list(table)
    if "image" not in names and len(names) != 1:
        raise UserError(
            f"name the column of images `image`. The columns are {reprlib.repr(names)}."
        )
    return table["image" if "image" in names else names[0]]


def _as_array(values: Any) -> np.ndarray:
    # A torch tensor may be on a GPU, record gradients, or be in bf16, which NumPy lacks.
    if hasattr(values, "detach"):
        values = (values.float() if values.is_floating_point() else values).detach().cpu()
    return np.asarray(values)


def _as_picture(position: int, item: Any) -> _Picture:
    if isinstance(item, Image.Image):
        if getattr(item, "tile", None) and getattr(item, "fp", None) is None:
            raise UserError(
                f"input {position} was closed before its pixels were read. Call its load() inside "
                "the `with` block, or give its path."
            )
        return item
    if _is_open_file(item):
        item = item.read()
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    array = _as_array(item) if hasattr(item, "__array__") else None
    if array is None or array.dtype.kind not in "buif":
        raise UserError(f"input {position} must be {_IMAGE_FORMS}, not {reprlib.repr(item)}.")
    return _eight_bit_pixels(position, _channels_last(position, array))


def _channels_last(position: int, array: np.ndarray) -> np.ndarray:
    """Return `[H, W]` for a grey image, and otherwise `[H, W, 3]` or `[H, W, 4]`."""
    if array.size and array.ndim == 2:
        return array
    if array.size and array.ndim == 3:
        for pixels in (array, array.transpose(1, 2, 0)):
            if pixels.shape[2] in _CHANNELS:
                return pixels[:, :, 0] if pixels.shape[2] == 1 else pixels
    raise UserError(
        f"input {position} has shape {list(array.shape)}. An image is [H, W], [H, W, 3] or "
        "[3, H, W]. Give several as a list, or as [N, H, W, 3]."
    )


def _eight_bit_pixels(position: int, pixels: np.ndarray) -> np.ndarray:
    """Floats that stay within 0 to 1 are scaled up, and 16-bit values are scaled down."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min()), float(pixels.max())
    white = 65535 if pixels.dtype == np.uint16 else 255
    if pixels.dtype.kind in "bf" and high <= 1.1:  # The margin allows for a filter's overshoot.
        white = 1
    if not (low >= -0.1 and high <= 1.1 * white):
        raise UserError(
            f"input {position} has values from {low:g} to {high:g}. Give pixels from 0 to 255, or "
            "floats from 0 to 1. Do not normalise them, since the model does that."
        )
    return np.asarray((pixels * (255 / white)).round().clip(0, 255), np.uint8)


def _predict_pictures(
    scorer: Scorer, named: list[tuple[str, _Picture]], skip_bad: bool
) -> Predictions:
    resolutions = scorer.model.resolutions
    ids = []
    scores = []
    for start in range(0, len(named), CHUNK):
        decoded = []
        for name, picture in named[start : start + CHUNK]:
            sizes = [decode_or_none(picture, side) for side in resolutions]
            if readable := [pixels for pixels in sizes if pixels is not None]:
                ids.append(name)
                decoded.append(readable)
            elif not skip_bad:
                raise UserError(f"input {name} is not a readable image. Replace or remove it.")
        if decoded:
            batches = map(np.stack, zip(*decoded, strict=True))
            scores.append(scorer.scores(dict(zip(resolutions, batches, strict=True))))
    if not ids:
        raise UserError("none of the inputs is a readable image.")
    return Predictions(scorer.model, ids, np.concatenate(scores), fallback=scorer.fallback)


def _predict_table(scorer: Scorer, inputs: Any) -> Predictions:
    if _is_path(inputs):
        inputs = [inputs]
    elif isinstance(inputs, Iterable) and not hasattr(inputs, "__array__"):
        inputs = list(inputs)
    if isinstance(inputs, list) and all(map(_is_path, inputs)):
        return predict_paths(scorer, list(map(Path, inputs)))
    try:
        rows = np.atleast_2d(_as_array(inputs)).astype(np.float32)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"this model reads rows of {scorer.model.table_width} numbers, or the path of a "
            f"feature table, not {reprlib.repr(inputs)}."
        ) from error
    return predict_rows(scorer, list(map(str, range(len(rows)))), rows)

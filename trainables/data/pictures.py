"""Decoding and resizing."""

import io
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from trainables.data.dataset import Picture, image_problems

CHUNK = 64
IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
)
_UNREADABLE = (OSError, EOFError, SyntaxError, ValueError, Image.DecompressionBombError)


def decode(picture: Picture, resolution: int) -> np.ndarray:
    """Upright RGB pixels, squashed to a square: uint8 `[resolution, resolution, 3]`."""
    with Image.open(picture) if isinstance(picture, Path) else Image.fromarray(picture) as image:
        upright = _upright_rgb(image)
    return np.asarray(upright.resize((resolution, resolution), Image.Resampling.BILINEAR))


def is_readable(path: Path) -> bool:
    """Whether `decode` would succeed."""
    try:
        with Image.open(path) as image:
            image.draft(None, (1, 1))  # A JPEG is still read to its end, but at an eighth the size.
            _upright_rgb(image)
    except _UNREADABLE:
        return False
    return True


def preview(path: Path, longest_side: int) -> bytes | None:
    """A JPEG of what `decode` sees, unsquashed and without metadata. None if it is unreadable."""
    try:
        with Image.open(path) as image:
            image.draft(None, (longest_side, longest_side))
            upright = _upright_rgb(image)
    except _UNREADABLE:
        return None
    upright.thumbnail((longest_side, longest_side))
    upright.info.clear()
    jpeg = io.BytesIO()
    upright.save(jpeg, "JPEG", quality=92, subsampling=0)
    return jpeg.getvalue()


def _upright_rgb(image: Image.Image) -> Image.Image:
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(("I", "F")):
        # Pillow opens a 16-bit PGM as 32-bit.
        sixteen_bit = upright.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I")
        upright = Image.fromarray(_eight_bit(np.asarray(upright), sixteen_bit))
    elif upright.has_transparency_data:
        white = Image.new("RGBA", upright.size, "white")
        upright = Image.alpha_composite(white, upright.convert("RGBA"))
    return upright.convert("RGB")


def _eight_bit(deep: np.ndarray, sixteen_bit: bool) -> np.ndarray:
    """Scale grey levels, which Pillow's own conversion would clip at 255."""
    levels = np.nan_to_num(deep.astype(np.float64), posinf=0, neginf=0)
    low, high = levels.min(), levels.max()
    # Floats and 32-bit integers declare no range. The margin allows for a filter's overshoot.
    whites = (65535,) if sixteen_bit else (1, 255, 65535)
    usual = ((0, white) for white in whites if low >= -0.1 and high <= 1.1 * white)
    black, white = next(usual, (low, high))
    scaled = (levels - black) * 255 / ((white - black) or 1)
    return np.asarray(scaled.round().clip(0, 255), np.uint8)


def decode_chunks(
    pictures: Sequence[Picture], resolution: int, threads: int, start: int = 0
) -> Iterator[np.ndarray]:
    """Yield uint8 `[≤ CHUNK, H, W, 3]`. One unreadable file gets them all listed."""

    def attempt(picture: Picture) -> np.ndarray | None:
        try:
            return decode(picture, resolution)
        except _UNREADABLE:
            return None

    with ThreadPoolExecutor(threads) as pool:
        for first in range(start, len(pictures), CHUNK):
            decoded = list(pool.map(attempt, pictures[first : first + CHUNK]))
            readable = [pixels for pixels in decoded if pixels is not None]
            if len(readable) < len(decoded):
                rest = pictures[first:]
                broken = pool.map(lambda picture: attempt(picture) is None, rest)
                paths = [Path(str(path)) for path, bad in zip(rest, broken, strict=True) if bad]
                raise image_problems("unreadable", paths, "Replace them with whole copies.")
            yield np.stack(readable)

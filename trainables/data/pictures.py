"""Decodes images of any format and colour mode into square RGB arrays."""

import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import numpy as np
from PIL import AvifImagePlugin, Image, ImageOps  # noqa: F401
from pillow_heif import register_heif_opener

from search_spaces.errors import UserError
from trainables.data.dataset import Picture, image_problems

CHUNK = 64
"""The number of images that are decoded, or written to a cache, at a time."""
IMAGE_SUFFIXES = (
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg",
    ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
)  # fmt: skip
MAX_PIXELS = 500_000_000
CORRUPT = "corrupt, or not an image"
TOO_LARGE = f"too large, over the limit of {MAX_PIXELS // 10**6} megapixels"
_UNREADABLE = OSError, EOFError, SyntaxError, ValueError, RuntimeError, Image.DecompressionBombError
_FULL_SIZE_PIXELS = 178_956_970
"""A larger JPEG is decoded at a reduced size. Changing this would change the stored caches."""
_LARGE_PIXELS = 100_000_000
_LARGE_IMAGE_LOCK = threading.Lock()
"""A large image takes gigabytes of memory, so the threads decode only one at a time."""

# Pillow's AVIF plug-in is imported first, because some AVIF files also pass for HEIF.
register_heif_opener()
# Pillow has one limit for the whole process, and its default refuses a phone's largest photos.
if Image.MAX_IMAGE_PIXELS is not None and Image.MAX_IMAGE_PIXELS < MAX_PIXELS:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", f".* limit of {MAX_PIXELS} ", Image.DecompressionBombWarning)


def decode(picture: Picture | bytes | Image.Image, resolution: int) -> np.ndarray:
    """Return upright RGB pixels, resized without cropping: uint8 `[resolution, resolution, 3]`."""
    size = resolution, resolution
    with _opened(picture) as image:
        if image.width * image.height > _FULL_SIZE_PIXELS:
            image.draft(None, size)
        return np.asarray(_upright_rgb(image).resize(size, Image.Resampling.BILINEAR))


def decode_or_none(picture: Picture | bytes | Image.Image, resolution: int) -> np.ndarray | None:
    """Return what `decode` does, or None if the image is unreadable."""
    try:
        return decode(picture, resolution)
    except _UNREADABLE:
        return None


def problem_with(path: Path) -> str | None:
    """Return why `decode` would fail, as `CORRUPT` or `TOO_LARGE`, or None if it would succeed."""
    try:
        with _opened(path) as image:
            # A JPEG is still read to its end, at an eighth the size. A HEIF would give a thumbnail.
            if image.format != "HEIF":
                image.draft(None, (1, 1))
            _upright_rgb(image)
    except Image.DecompressionBombError:
        return TOO_LARGE
    except _UNREADABLE:
        return CORRUPT
    return None


def is_readable(path: Path) -> bool:
    return problem_with(path) is None


def unreadable_images(paths: Sequence[Path], remedy: str) -> UserError:
    """Return an error that lists the images. Those that are only too large are listed apart."""
    too_large = dict.fromkeys(path for path in paths if problem_with(path) == TOO_LARGE)
    others = [path for path in paths if path not in too_large]
    errors = []
    if others:
        errors.append(image_problems("unreadable", others, remedy))
    if too_large:
        advice = f"They are {TOO_LARGE}. Replace them with smaller copies."
        errors.append(image_problems("oversized", list(too_large), advice))
    return UserError("\n".join(map(str, errors)))


def preview(picture: Picture, longest_side: int) -> bytes | None:
    """Return a small JPEG of the image, or None if the image is unreadable.

    It has the colours and the rotation of `decode`, but keeps its aspect ratio. It has no metadata.
    """
    try:
        with _opened(picture) as image:
            image.draft(None, (longest_side, longest_side))
            upright = _upright_rgb(image)
            upright.thumbnail((longest_side, longest_side))
    except _UNREADABLE:
        return None
    upright.info.clear()
    jpeg = io.BytesIO()
    upright.save(jpeg, "JPEG", quality=92, subsampling=0)
    return jpeg.getvalue()


@contextmanager
def _opened(picture: Picture | bytes | Image.Image) -> Iterator[Image.Image]:
    """Yield the image, not yet decoded. Raise `DecompressionBombError` if it is too large."""
    with _as_image(picture) as image:
        pixels = image.width * image.height
        if pixels > MAX_PIXELS:
            raise Image.DecompressionBombError(f"the image is {TOO_LARGE}.")
        with _LARGE_IMAGE_LOCK if pixels > _LARGE_PIXELS else nullcontext():
            yield image


def _as_image(picture: Picture | bytes | Image.Image) -> Image.Image:
    if isinstance(picture, Image.Image):
        return picture.copy()  # The caller's image must stay open.
    if isinstance(picture, np.ndarray):
        return Image.fromarray(picture)
    return Image.open(io.BytesIO(picture) if isinstance(picture, bytes) else picture)


def _upright_rgb(image: Image.Image) -> Image.Image:
    """Apply the EXIF rotation and convert to 8-bit RGB. Transparent pixels become white."""
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(("I", "F")):
        # Pillow opens a 16-bit PGM as 32-bit.
        sixteen_bit = upright.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I")
        upright = Image.fromarray(_to_eight_bits(np.asarray(upright), sixteen_bit))
    elif upright.has_transparency_data:
        white = Image.new("RGBA", upright.size, "white")
        upright = Image.alpha_composite(white, upright.convert("RGBA"))
    return upright.convert("RGB")


def _to_eight_bits(grey: np.ndarray, sixteen_bit: bool) -> np.ndarray:
    """Scale grey levels to 0..255. Pillow's own conversion would clip them at 255 instead."""
    levels = np.nan_to_num(grey.astype(np.float64), posinf=0, neginf=0)
    black, white = _black_and_white(levels.min(), levels.max(), sixteen_bit)
    span = 1 if white == black else white - black
    scaled = (levels - black) * 255 / span
    return np.asarray(scaled.round().clip(0, 255), np.uint8)


def _black_and_white(low: float, high: float, sixteen_bit: bool) -> tuple[float, float]:
    """Guess the levels of black and of white from an image's lowest and highest level."""
    # Floats and 32-bit integers declare no range, so take the first usual range that fits.
    usual_whites = (65535,) if sixteen_bit else (1, 255, 65535)
    for white in usual_whites:
        if low >= -0.1 and high <= 1.1 * white:  # The margins allow for a filter's overshoot.
            return 0, white
    return low, high


def decode_chunks(
    pictures: Sequence[Picture], resolution: int, threads: int, start: int = 0
) -> Iterator[np.ndarray]:
    """Decode the pictures from `start` on, and yield them as uint8 `[≤ CHUNK, H, W, 3]`.

    At the first unreadable file, the rest are checked too, so that one error lists them all.
    """
    try_decode = partial(decode_or_none, resolution=resolution)
    with ThreadPoolExecutor(threads) as pool:
        for first in range(start, len(pictures), CHUNK):
            decoded = list(pool.map(try_decode, pictures[first : first + CHUNK]))
            readable = [pixels for pixels in decoded if pixels is not None]
            if len(readable) < len(decoded):
                rest = pictures[first:]
                broken = pool.map(lambda picture: try_decode(picture) is None, rest)
                paths = [Path(str(path)) for path, bad in zip(rest, broken, strict=True) if bad]
                raise unreadable_images(paths, "Replace them with undamaged copies.")
            yield np.stack(readable)

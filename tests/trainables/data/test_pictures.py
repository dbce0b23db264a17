"""Decoding images of different formats, colour modes and bit depths."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from search_spaces.errors import UserError
from tests.support import write_picture
from trainables.data.pictures import decode, decode_chunks, is_readable, preview, problem_with


def saved(tmp_path, image, name, **options):
    image.save(tmp_path / name, **options)
    assert is_readable(tmp_path / name)
    return tmp_path / name


def noise(*shape):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, shape, np.uint8))


@pytest.mark.parametrize("shape", [(30, 40, 3), (30, 40)])
def test_ordinary_jpegs_are_only_converted_and_resized(tmp_path, shape):
    path = saved(tmp_path, noise(*shape), "a.jpg")
    with Image.open(path) as image:
        expected = image.convert("RGB").resize((16, 16), Image.Resampling.BILINEAR)
    assert np.array_equal(decode(path, 16), expected)


@pytest.mark.parametrize(
    ("mode", "colour", "name", "expected"),
    [
        ("1", 1, "a.png", (255, 255, 255)),
        ("L", 77, "a.png", (77, 77, 77)),
        ("CMYK", (0, 255, 255, 0), "a.jpg", (255, 0, 0)),
        ("CMYK", (255, 0, 0, 51), "a.tif", (0, 204, 204)),
        ("P", (10, 20, 30), "a.gif", (10, 20, 30)),
        ("RGBA", (0, 0, 0, 0), "a.png", (255, 255, 255)),
        ("RGBA", (255, 0, 0, 102), "a.png", (255, 153, 153)),
        ("LA", (0, 51), "a.png", (204, 204, 204)),
    ],
)
def test_colour_modes(tmp_path, mode, colour, name, expected):
    assert (decode(saved(tmp_path, Image.new(mode, (8, 8), colour), name), 4) == expected).all()


def test_a_heic_photo_is_turned_upright_once(tmp_path):
    image = Image.new("RGB", (128, 64), "red")
    image.paste("blue", (64, 0, 128, 64))
    exif = Image.Exif()
    exif[0x0112] = 6  # A phone held upright: the left of the stored image is the top.
    path = saved(tmp_path, image, "IMG_0001.HEIC", exif=exif.tobytes())
    top, *_, bottom = decode(path, 8)[:, 4].astype(int)
    assert abs(top - (255, 0, 0)).max() < 8 and abs(bottom - (0, 0, 255)).max() < 8
    assert Image.open(io.BytesIO(preview(path, 400))).size == (64, 128)
    assert np.array_equal(decode(path.read_bytes(), 8), decode(path, 8))


def test_a_heic_photo_that_is_cut_short_is_corrupt_despite_its_thumbnail(tmp_path):
    path = saved(tmp_path, noise(128, 128, 3), "a.heic", thumbnails=[64])
    whole = path.read_bytes()
    for length in (0, 40, 400, len(whole) // 2):
        path.write_bytes(whole[:length])
        assert not is_readable(path)


def test_an_avif_with_the_generic_brand_of_heif_is_read(tmp_path):
    path = saved(tmp_path, Image.new("RGB", (16, 16), "white"), "a.avif")
    path.write_bytes(path.read_bytes().replace(b"ftypavif", b"ftypmif1"))
    assert decode(path, 4).min() > 250


def test_a_palettes_transparent_colour_is_white(tmp_path):
    path = saved(tmp_path, Image.new("P", (8, 8), (10, 20, 30)), "a.png", transparency=0)
    assert (decode(path, 4) == 255).all()


@pytest.mark.parametrize(
    ("levels", "dtype", "name", "expected"),
    [
        ([0, 257, 25_700, 65_535], "<u2", "a.png", [0, 1, 100, 255]),
        ([0, 257, 25_700, 65_535], ">u2", "a.tif", [0, 1, 100, 255]),
        ([0, 1, 100, 255], "<u2", "dark.png", [0, 0, 0, 1]),
        ([0, 1, 100, 255], "<u2", "dark.pgm", [0, 0, 0, 1]),
        ([0, 257, 25_700, 65_535], "i4", "a.tif", [0, 1, 100, 255]),
        ([0, 0.2, np.nan, 1.01], "f4", "a.tif", [0, 51, 0, 255]),
        ([0, 20, 100, 200], "f4", "a.tif", [0, 20, 100, 200]),
        ([-10, -8, -4, 0], "f4", "a.tif", [0, 51, 153, 255]),
    ],
)
def test_grey_levels_of_more_than_8_bits_are_scaled_not_clipped(
    tmp_path, levels, dtype, name, expected
):
    path = saved(tmp_path, Image.fromarray(np.array(levels, dtype).reshape(2, 2)), name)
    assert decode(path, 2).reshape(4, 3).T.tolist() == [expected] * 3


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_rotation_is_applied_once(tmp_path, name):
    pixels = np.zeros((16, 16), np.uint8)
    pixels[:8, :8] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # A quarter turn clockwise.
    upright = decode(saved(tmp_path, Image.fromarray(pixels), name, exif=exif), 16)
    assert np.array_equal(upright[..., 0], np.rot90(pixels, -1))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("kept", [0, 0.9])
def test_a_truncated_file_is_unreadable(tmp_path, name, kept):
    path = saved(tmp_path, noise(64, 64, 3), name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert not is_readable(path)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_any_jpeg_decodes_to_rgb(tmp_path, mode):
    Image.new("RGB", (9, 5), (90, 90, 90)).convert(mode).save(tmp_path / "a.jpg")
    assert np.array_equal(decode(tmp_path / "a.jpg", 4), np.full((4, 4, 3), 90))


def test_unreadable_images_are_listed_together(tmp_path):
    paths = [tmp_path / f"{index}.jpg" for index in range(70)]
    for index, path in enumerate(paths):
        write_picture(path, index)
    paths[2].write_bytes(paths[2].read_bytes()[:700])
    paths[69].write_text("<html>")
    with pytest.raises(UserError, match=r"(?s)unreadable images \(2\).*/2\.jpg.*/69\.jpg"):
        list(decode_chunks(paths, 8, threads=2))


def jpeg_that_claims(path, width, height):
    """Write a small JPEG whose header has another size."""
    Image.new("L", (8, 8), 128).save(path)
    content = path.read_bytes()
    start = content.index(b"\xff\xc0") + 5
    path.write_bytes(content[:start] + struct.pack(">HH", height, width) + content[start + 4 :])
    return path


@pytest.mark.filterwarnings("error")
def test_a_photo_of_200_megapixels_is_read(tmp_path):
    path = tmp_path / "phone.jpg"
    image = Image.new("L", (16_320, 12_240), 40)
    image.paste(200, (0, 0, 8_160, 12_240))
    image.save(path)
    assert problem_with(path) is None
    (pixels,) = next(decode_chunks([path], 32, threads=2))
    assert (pixels[:, :15] == 200).all() and (pixels[:, 17:] == 40).all()
    assert Image.open(io.BytesIO(preview(path, 400))).size == (400, 300)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [23_000, 65_000])
def test_an_image_past_the_limit_is_called_too_large(tmp_path, side):
    path = jpeg_that_claims(tmp_path / "large.jpg", side, side)
    (tmp_path / "page.jpg").write_text("<html>")
    assert problem_with(path) == "too large, over the limit of 500 megapixels"
    assert problem_with(tmp_path / "page.jpg") == "corrupt, or not an image"
    assert preview(path, 400) is None
    expected = r"(?s)^unreadable images \(1\).*page.*oversized images \(1\).*large\.jpg.*too large"
    with pytest.raises(UserError, match=expected):
        list(decode_chunks([path, tmp_path / "page.jpg"], 8, threads=2))

import struct
from datetime import UTC
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from roaddet.core.errors import UserError
from roaddet.formats.geotags import Geotag, read_geotag
from roaddet.formats.images import is_image, read_header, read_image
from tests.helpers import bright_box_in, dark_picture, write, write_image


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_header_and_pixels_agree_in_every_orientation(tmp_path, orientation, suffix):
    path = write_image(tmp_path / f"a{suffix}", (96, 64), (8, 16, 40, 32), orientation)
    header, pixels = read_header(path), read_image(path)
    assert header.stored_size == (96, 64)
    assert header.upright_size == pixels.shape[1::-1] == ((64, 96) if orientation > 4 else (96, 64))
    assert header.turn_upright(np.array([[8.0, 16, 40, 32]])).tolist() == [bright_box_in(pixels)]


@pytest.mark.parametrize(
    ("mode", "suffix"), [("RGBA", ".png"), ("P", ".png"), ("LA", ".png"), ("L", ".jpg"), ("CMYK", ".jpg")]
)
def test_every_mode_becomes_rgb(tmp_path, mode, suffix):
    Image.new("RGB", (8, 6), (102, 102, 102)).convert(mode).save(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(read_image(tmp_path / f"a{suffix}"), np.full((6, 8, 3), 102), atol=1)


def test_sixteen_bit_grey_is_scaled_not_clipped(tmp_path):
    Image.fromarray(np.full((2, 2), 102 * 257, np.uint16)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png").tolist() == np.full((2, 2, 3), 102).tolist()


def test_pixels_without_a_fixed_range_are_refused(tmp_path):
    Image.new("F", (2, 2), 0.5).save(tmp_path / "a.tif")
    with pytest.raises(UserError, match=r"a\.tif: 32-bit"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("kept_bytes", [0, 20, -60])
def test_a_cut_off_image_is_an_error_that_names_it(tmp_path, kept_bytes):
    whole = write_image(tmp_path / "a.jpg", bright_box=(3, 3, 50, 50)).read_bytes()
    with pytest.raises(UserError, match=r"cut\.jpg"):
        read_image(write(tmp_path / "cut.jpg", whole[:kept_bytes]))


def test_real_photos_come_out_upright(real_data):
    upright, *others = (
        read_image(path).astype(float) for path in sorted(real_data.glob("media/orientation/*"))
    )
    assert len(others) == 3
    assert all(np.abs(other - upright).mean() < 15 for other in others)


def write_with_tags(path, *entries):
    """Each entry is a tag, a TIFF type, a count and four bytes, which Pillow would not write like this."""
    fields = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + fields + bytes(4)
    Image.fromarray(dark_picture((96, 64), (8, 16, 40, 32))).save(path, quality=98, exif=exif)
    return path


@pytest.mark.parametrize(
    "entries",
    [
        [(0x112, 3, 1, b"\6"), (0x11A, 2, 3, b"72")],
        [(0x112, 3, 1, b"\6"), (0x8825, 2, 3, b"no"), (0x8769, 4, 1, b"\xff\xff")],
        [(0x112, 2, 2, b"6")],
        [(0x112, 1, 1, b"\6")],
        [(0x112, 3, 2, b"\6")],
    ],
)
def test_exif_with_odd_types_is_read_upright(tmp_path, entries):
    path = write_with_tags(tmp_path / "a.jpg", *entries)
    assert read_header(path).upright_size == (64, 96)
    assert bright_box_in(read_image(path)) == [32, 8, 48, 40]
    assert read_geotag(path, UTC) == Geotag(None, None, None)


def test_a_heic_photo_is_upright_and_has_its_position(tmp_path):
    # A synthetic 96 x 64 picture with a bright box at (8, 16, 40, 32), stored on its side.
    path = write(tmp_path / "a.HEIC", Path(__file__).with_name("turned.heic").read_bytes())
    assert is_image(path)
    assert read_header(path).upright_size == (64, 96)
    assert bright_box_in(read_image(path), 137) == [32, 8, 48, 40]
    assert read_geotag(path, UTC).position == (20, -10.5)
    with pytest.raises(UserError, match=r"cut\.heic"):
        read_image(write(tmp_path / "cut.heic", path.read_bytes()[:500]))

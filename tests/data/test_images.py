import runpy
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from sparsebox import InputError, load
from sparsebox.data.images import MAX_PIXELS, read_image, read_size
from sparsebox.formats.reading.folders import find_images

COLOURS = np.array([[(250, 10, 10), (10, 250, 10)], [(10, 10, 250), (128, 128, 128)]], np.uint8)
PICTURE = COLOURS.repeat(16, 0).repeat(48, 1)  # 96 wide and 32 high
GREY = np.array([[0, 60], [180, 255]], np.uint8).repeat(16, 0).repeat(48, 1)

# The EXIF standard's table: what turns the stored pixels upright.
UPRIGHT = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.transpose(1, 0, 2),
    6: lambda pixels: np.rot90(pixels, -1),
    7: lambda pixels: np.rot90(pixels, 2).transpose(1, 0, 2),
    8: np.rot90,
}


def save_turned(path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PICTURE).save(path, exif=exif)
    return path


def assert_shows(path, expected, tolerance=0):
    pixels = read_image(path)
    assert (pixels.dtype, pixels.shape) == (np.uint8, (*expected.shape[:2], 3))
    assert read_size(path) == expected.shape[:2]
    assert np.abs(pixels.astype(int) - np.atleast_3d(expected)).mean() <= tolerance


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif"])
@pytest.mark.parametrize("orientation", UPRIGHT)
def test_pixels_and_size_are_upright(tmp_path, suffix, orientation):
    assert_shows(save_turned(tmp_path / f"a.{suffix}", orientation), UPRIGHT[orientation](PICTURE), 8)


@pytest.mark.parametrize("orientation", [0, 9])
def test_an_invalid_orientation_turns_nothing(tmp_path, orientation):
    assert_shows(save_turned(tmp_path / "a.jpg", orientation), PICTURE, 8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("exif", [b"Exif\0\0not a TIFF header", b"Exif\0\0MM\0*\0\0\0\x08\0\x05\x01", b"Exif\0\0MM\0*"])
def test_damaged_exif_does_not_cost_a_sound_image(tmp_path, suffix, exif):
    Image.fromarray(PICTURE).save(tmp_path / f"a.{suffix}", exif=exif)
    assert_shows(tmp_path / f"a.{suffix}", PICTURE, 8)


def test_a_size_mismatch_names_the_file_both_sizes_and_the_tag(tmp_path):
    path = save_turned(tmp_path / "a.jpg", 6)
    assert read_image(path, (96, 32)).shape == (96, 32, 3)
    with pytest.raises(InputError, match=r"a\.jpg is 32 x 96 .*orientation 6.* 96 x 32"):
        read_image(path, (32, 96))


@pytest.mark.parametrize(("mode", "suffix"), [("CMYK", "jpg"), ("CMYK", "tif"), ("P", "png"), ("RGBA", "png")])
def test_colours_are_converted(tmp_path, mode, suffix):
    Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / f"a.{suffix}")
    assert_shows(tmp_path / f"a.{suffix}", PICTURE, 3)


@pytest.mark.parametrize(("mode", "suffix"), [("L", "jpg"), ("L", "bmp"), ("LA", "png")])
def test_grey_becomes_three_channels(tmp_path, mode, suffix):
    Image.fromarray(GREY).convert(mode).save(tmp_path / f"a.{suffix}")
    assert_shows(tmp_path / f"a.{suffix}", GREY, 1)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("pixels", [GREY, PICTURE], ids=["grey", "colour"])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, suffix, pixels):
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), np.atleast_3d(pixels)[..., ::-1].astype(np.uint16) * 257)
    assert_shows(tmp_path / f"a.{suffix}", pixels)


@pytest.mark.parametrize("white", [1, 255])
def test_floating_point_greys_keep_their_shades(tmp_path, white):
    Image.fromarray((GREY * (white / 255)).astype(np.float32)).save(tmp_path / "a.tif")
    assert_shows(tmp_path / "a.tif", GREY)


def test_transparent_pixels_show_white(tmp_path):
    Image.fromarray(np.dstack([np.zeros_like(PICTURE), GREY])).save(tmp_path / "a.png")
    assert_shows(tmp_path / "a.png", 255 - GREY)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp", "tif", "avif", "jp2"])
def test_a_truncated_file_is_named_and_never_filled_in(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=rf"cut\.{suffix} cannot be read"):
        read_image(path)


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path, side):
    path = tmp_path / "huge.png"
    Image.new("1", (1, 1)).save(path)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    for read in (read_size, read_image):
        with pytest.raises(InputError, match=f"more than {MAX_PIXELS:,} pixels"):
            read(path)


def test_postscript_is_no_image(tmp_path):
    # Pillow would hand it to Ghostscript, whatever its suffix.
    Image.fromarray(PICTURE).save(tmp_path / "a.jpg", "EPS")
    with pytest.raises(InputError, match="cannot be read as an image"):
        read_size(tmp_path / "a.jpg")


def test_the_content_counts_and_not_the_suffix(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.jpg", "PNG")
    assert_shows(tmp_path / "a.jpg", PICTURE)


def test_missing_and_empty_files_are_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.jpg does not exist.*--images"):
        read_image(tmp_path / "gone.jpg")
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(InputError, match=r"empty\.jpg cannot be read"):
        read_size(tmp_path / "empty.jpg")


def test_hidden_files_are_not_found(tmp_path):
    for name in ("b/2.PNG", "a.jpg", "._a.jpg", ".cache/c.jpg", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_images(tmp_path) == [tmp_path / "a.jpg", tmp_path / "b/2.PNG"]


@pytest.fixture(scope="module")
def example_reads():
    pytest.importorskip("onnxruntime")
    return runpy.run_path(str(Path(__file__).parents[2] / "examples/onnx_predict.py"))["read_image"]


@pytest.mark.parametrize(
    ("suffix", "kind", "low", "high", "shades"),
    [
        ("png", np.uint16, 0, 4095, GREY),
        ("png", np.uint16, 0, 4095, np.dstack([GREY, 255 - GREY, GREY // 2])),
        ("tif", np.uint16, 0, 1023, np.dstack([GREY, 255 - GREY, GREY // 2])),
        ("png", np.uint16, 29_000, 31_000, GREY),  # a thermal camera
        ("jp2", np.uint16, 0, 16_383, GREY),
        ("tif", np.int16, -1000, 3000, GREY),
        ("tif", np.int32, 300, 3_000_000, GREY),
        ("tif", np.float32, 300, 30_000, GREY),
        ("tif", np.float32, -1, 1, GREY),
        ("tif", np.float32, 0, 0.001, GREY),
    ],
)
def test_deep_images_keep_their_contrast(tmp_path, example_reads, suffix, kind, low, high, shades):
    path, pixels = tmp_path / f"a.{suffix}", (low + shades / 255 * (high - low)).astype(kind)
    Image.fromarray(pixels).save(path) if suffix == "jp2" else cv2.imwrite(str(path), np.atleast_3d(pixels)[..., ::-1])
    assert_shows(path, shades, 0.5)
    np.testing.assert_array_equal(example_reads(path), read_image(path))


@pytest.mark.parametrize(("kind", "odd"), [(np.uint16, 65535), *((np.float32, x) for x in (np.nan, np.inf, -9999))])
def test_a_hot_or_unmeasured_pixel_does_not_flatten_the_others(tmp_path, example_reads, kind, odd):
    pixels = GREY.astype(kind) * 16
    pixels[3, 3] = odd
    Image.fromarray(pixels).save(tmp_path / "a.tif")
    assert_shows(tmp_path / "a.tif", GREY, 0.1)
    np.testing.assert_array_equal(example_reads(tmp_path / "a.tif"), read_image(tmp_path / "a.tif"))


def test_a_deep_image_that_fills_a_fair_part_of_its_range_is_not_stretched(tmp_path):
    Image.fromarray((GREY // 2 + 50).astype(np.uint16) * 257).save(tmp_path / "a.png")
    assert_shows(tmp_path / "a.png", GREY // 2 + 50)


def test_rarer_formats_are_read_or_named(tmp_path, cli):
    names = ["a.avif", "b.jp2", "c.JFIF", "d.gif", "e.ppm", "f.tga"]
    for name in [*names, "g.HEIC"]:
        (tmp_path / name).with_suffix(".txt").write_text("0 0.5 0.5 0.2 0.2")
    for name in names:
        Image.fromarray(PICTURE).save(tmp_path / name)
        assert_shows(tmp_path / name, PICTURE, 8)
    (tmp_path / "g.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(100))
    assert [path.name for path in find_images(tmp_path)] == [*names, "g.HEIC"]
    printed = cli("inspect", tmp_path).out
    assert "g.HEIC" in printed and "JPEG or PNG" in printed
    Image.fromarray(PICTURE).save(tmp_path / "g.jpg")
    assert load(tmp_path).images.file.to_pylist() == [path.name for path in find_images(tmp_path)] == [*names, "g.jpg"]


def test_a_raw_photo_is_not_taken_for_its_thumbnail(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.nef", "TIFF")
    with pytest.raises(InputError, match=r"does not open \.nef"):
        read_size(tmp_path / "a.nef")

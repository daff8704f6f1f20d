"""Image files. One rule holds everywhere: pixels and sizes are upright, after the EXIF orientation is applied."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from sparsebox.errors import InputError

READABLE = (
    *(".jpg", ".jpeg", ".jfif", ".jpe", ".mpo", ".png", ".bmp", ".webp", ".tif", ".tiff", ".avif", ".gif"),
    *(".jp2", ".j2k", ".jpf", ".jpx", ".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".qoi"),
)
# These count as images too, so that they are named as unreadable and not passed over.
_UNREADABLE = (".heic", ".heif", ".hif", ".jxl", ".exr", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf")
SUFFIXES = READABLE + _UNREADABLE
MAX_PIXELS = 160_000_000
# Left to itself, Pillow would run Ghostscript on PostScript.
_DECODERS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000", "QOI", "TGA")
_NO_DATA = (-9999, -32768)  # as maps and scanners mark the pixels that they did not measure


def without_converted(names: list[str]) -> list[str]:
    """Return one folder's file names without the unreadable images that have a readable twin: `a.heic` by `a.jpg`."""
    if not (unreadable := [name for name in names if name.lower().endswith(_UNREADABLE)]):
        return names
    stems = {name.rpartition(".")[0] for name in names if name.lower().endswith(READABLE)}
    converted = {name for name in unreadable if name.rpartition(".")[0] in stems}
    return [name for name in names if name not in converted]


def read_size(path: Path) -> tuple[int, int]:
    """Return the upright height and width, from the header alone."""
    with _opened(path) as image:
        return _upright_size(image)


def read_image(path: Path, declared: tuple[int, int] = (0, 0)) -> np.ndarray:
    """Return upright `(H, W, 3)` RGB bytes. A `declared` height and width, unless zero, must be the image's own."""
    with _opened(path) as image:
        height, width = _upright_size(image)
        if any(declared) and declared != (height, width):
            raise InputError(
                f"{path} is {width} x {height} when upright (EXIF orientation {_orientation(image)}), but its labels "
                f"were made for {declared[1]} x {declared[0]}. Correct the labels, or use the original image."
            )
        return to_rgb(image)


def read_square(path: Path, side: int) -> np.ndarray:
    """Return upright `(side, side, 3)` RGB bytes of the whole image. A JPEG is decoded no finer than that needs."""
    with _opened(path) as image:
        if reduced := image.draft(None, (2 * side, 2 * side)):
            return to_rgb(image.resize((side, side), Image.Resampling.BILINEAR, reduced[1]))
        return np.asarray(Image.fromarray(to_rgb(image)).resize((side, side), Image.Resampling.BILINEAR))


def to_rgb(image: Image.Image) -> np.ndarray:
    """Return a PIL image of any mode as upright RGB bytes. Transparent pixels show white."""
    deep = _deep_colours(image)
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        image = Image.fromarray(_as_bytes(np.asarray(image)))  # Pillow would clip them at 255
    elif deep is not None and deep.shape[:2] == (image.height, image.width):
        alpha = [np.asarray(image.getchannel("A"))] if "A" in image.mode else []
        image = Image.fromarray(np.dstack([_as_bytes(deep), *alpha]))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _deep_colours(image: Image.Image) -> np.ndarray | None:
    """Return the upright 16-bit colours of an unloaded file that has them. Pillow keeps only their upper 8 bits."""
    tiles, file = getattr(image, "tile", None), getattr(image, "filename", None)
    if not (image.format in ("PNG", "TIFF") and "RGB" in image.mode and file and tiles and ";16" in str(tiles[0][3])):
        return None
    import cv2

    colours = cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    return None if colours is None else colours[..., ::-1]


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    """Scale deep pixels by their type's usual range if they fill a fair part of it, and else by their own."""
    values: np.ndarray = pixels.astype(
        np.float64 if pixels.dtype.itemsize > 2 and pixels.dtype.kind != "f" else np.float32
    )
    values[~(abs(values) < 1e30) | np.isin(values, _NO_DATA)] = np.nan
    if np.isnan(values).all():
        return np.zeros(values.shape, np.uint8)
    low, high = np.nanmin(values), np.nanmax(values)
    # A sensor's lone hot or dead pixels must not flatten all the others. Such a pixel has no neighbour like it.
    floor = np.nanmin(np.maximum(values[:, 1:], values[:, :-1]), initial=high)
    ceiling = np.nanmax(np.minimum(values[:, 1:], values[:, :-1]), initial=low)
    if 0 < ceiling - floor < (high - low) / 4:
        low, high = floor, ceiling
    white = 65535 if pixels.dtype.kind != "f" else 1 if high < 2 else 255
    usual = -0.1 * white <= low and high <= 1.1 * white and high - low > white / 4
    if usual or low == high:
        low, high = 0, white
    return np.nan_to_num((values - low) * (255 / (high - low))).round().clip(0, 255).astype(np.uint8)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = InputError(f"{path} has more than {MAX_PIXELS:,} pixels, the limit. Cut it into tiles.")
    foreign = path.name.lower().endswith(_UNREADABLE)
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=_DECODERS)
        with image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            if foreign and image.format == "TIFF":
                raise ValueError  # a camera's raw file, of which Pillow sees only the thumbnail
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except FileNotFoundError:
        raise InputError(
            f"{path} does not exist. If the images are elsewhere, give their folder with --images."
        ) from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, RuntimeError, struct.error) as error:
        if foreign:
            raise InputError(
                f"{path} cannot be read: sparsebox does not open {path.suffix} files. Save it as a JPEG or PNG of "
                "the same name beside it."
            ) from None
        raise InputError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from None


def _orientation(image: Image.Image) -> int:
    # A PNG's own getexif decodes the whole image in case the tag follows the pixels; the base method reads the header.
    try:
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, struct.error):
        return 1  # viewers show a picture with damaged EXIF as it is stored


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow's TIFF reader already reports the upright size.
    turned = _orientation(image) in (5, 6, 7, 8) and image.format != "TIFF"
    return (image.width, image.height) if turned else (image.height, image.width)

"""Image files. One rule holds everywhere: pixels and sizes are upright, after the EXIF orientation is applied."""

import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from sparsebox.errors import InputError

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
MAX_PIXELS = 160_000_000
_DECODERS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF")  # Pillow would run Ghostscript on PostScript


def find_images(folder: Path) -> list[Path]:
    """Return the image files below a folder, in order, leaving out hidden files and folders."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if name.lower().endswith(SUFFIXES) and name[0] != "."]
    return sorted(found)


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
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow would clip 16-bit and floating-point greys at 255 rather than scale them.
        grey = np.asarray(image)
        white = 65535 if image.mode != "F" else 1 if np.nanmax(grey) < 2 else 255
        image = Image.fromarray((grey * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = InputError(f"{path} has more than {MAX_PIXELS:,} pixels, the limit. Cut it into tiles.")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=_DECODERS)
        with image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except FileNotFoundError:
        raise InputError(
            f"{path} does not exist. If the images are elsewhere, give their folder with --images."
        ) from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, struct.error) as error:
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

"""Text in any script, as pixels. OpenCV's own fonts print question marks for most scripts, so Pillow sets it."""

import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, features

from sparsebox.console import log, printable

MAX_LETTERS = 80


def lettering(text: str, size: int) -> np.ndarray:
    """Return one line of text, `size` pixels to the em, as `(H, W)` ink from 0 to 255. H depends on `size` alone."""
    text = unicodedata.normalize("NFC", printable(text))
    text = text if len(text) <= MAX_LETTERS else text[: MAX_LETTERS - 1] + "…"
    runs = [
        (_font(file, size), "".join(letters)) for file, letters in groupby("".join(map(_drawable, text)), _font_file)
    ]
    widths = [font.getlength(letters) for font, letters in runs]
    line = Image.new("L", (int(sum(widths)) + 1, round(size * 1.35)))
    for (font, letters), left in zip(runs, np.cumsum([0, *widths]), strict=False):
        ImageDraw.Draw(line).text((left, size), letters, 255, font, anchor="ls")
    return np.asarray(line)


@cache
def _drawable(letter: str) -> str:
    """Return the letter, or its Latin spelling where it would come out as an empty frame or in the wrong order."""
    reversed_ = unicodedata.bidirectional(letter) in ("R", "AL") and not features.check("raqm")
    if _font_file(letter) and not reversed_:
        return letter
    from anyascii import anyascii

    _say_once(
        "Some names are drawn in Latin letters. For their own script, install a font that has it, "
        "such as Noto Sans, and for right-to-left scripts the FriBiDi library."
    )
    return anyascii(letter)


@cache
def _say_once(message: str) -> None:
    log.warning(message)


@cache
def _font_file(letter: str) -> str:
    """Return the first font that has a letter, of the two that come with the package and then the system's."""
    from matplotlib import ft2font, get_data_path
    from noto_cjk_sans_jp_regular import FONT_PATH

    def first(files: list[str]) -> str:
        for file in files:
            with suppress(OSError, RuntimeError):  # a system's font folders also hold files that FreeType refuses
                font = ft2font.FT2Font(file)
                if font.scalable and font.get_char_index(ord(letter)):
                    return file
        return ""

    return first([str(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf")), str(FONT_PATH)]) or first(_system_fonts())


@cache
def _system_fonts() -> list[str]:
    from matplotlib.font_manager import findSystemFonts

    return sorted(findSystemFonts(), key=lambda file: ("Sans" not in file, "Regular" not in file, file))


@lru_cache(maxsize=32)
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)

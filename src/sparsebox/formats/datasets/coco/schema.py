"""The fields of a COCO or LVIS file that we read. The decoder skips all others, masks above all."""

import codecs
import re
from math import nan
from pathlib import Path
from typing import Any

import msgspec

from sparsebox.errors import InputError

Id = int | str
Flag = bool | float | None


class Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    coco_url: str | None = None
    height: float | None = None
    width: float | None = None
    neg_category_ids: tuple[Id, ...] | None = None
    not_exhaustive_category_ids: tuple[Id, ...] | None = None


class Category(msgspec.Struct, gc=False):
    id: Id
    name: str | int
    frequency: str | int | float | None = None
    supercategory: Any = None


class Annotation(msgspec.Struct, gc=False):
    id: Id | None = None
    image_id: Id | None = None
    category_id: Id | None = None
    bbox: tuple[float, ...] | None = None
    area: float | None = nan
    iscrowd: Flag = False
    ignore: Flag = False
    difficult: Flag = False
    proposed: Flag = False
    attributes: Any = None


class File(msgspec.Struct, gc=False):
    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation] | None = None


class Outline(msgspec.Struct, gc=False):
    segmentation: Any = None


class Outlines(msgspec.Struct, gc=False):
    annotations: list[Outline]


def outlines(path: Path) -> list[Any]:
    """Return each annotation's mask, from a file that `decode` has accepted."""
    content = msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=Outlines)
    return [annotation.segmentation for annotation in content.annotations]


def decode(path: Path) -> File:
    """Read a file. Numbers that are written as text count as numbers."""
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if not data.strip(b"\0 \t\r\n"):
        raise InputError(f"{path}: This file is empty. Export it again, or remove it.")
    try:
        return msgspec.json.decode(data, type=File, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: This is not what a COCO file holds: {error}. Correct that record.") from None
    except UnicodeError:
        raise InputError(f"{path}: This is not UTF-8. Save the file as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path}: This is nested too deeply to be a COCO file.") from None
    except msgspec.DecodeError as error:
        place = ""
        if byte := re.search(r"byte (\d+)", str(error)):
            at = int(byte[1])
            line, near = data.count(b"\n", 0, at) + 1, data[max(at - 40, 0) : at + 20].decode(errors="replace")
            place = f" on line {line}, near {' '.join(near.split())!r}"
        raise InputError(f"{path}: {error}{place}. Correct the file, or save it again as UTF-8 JSON.") from None

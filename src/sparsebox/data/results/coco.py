"""COCO results: a JSON list of `image_id`, `category_id`, `bbox` and `score`. Ours also carry names."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sparsebox.boxes import side
from sparsebox.data.detections import Detections
from sparsebox.data.results.records import Keys, assemble, batches, corners, keys
from sparsebox.errors import InputError

_PIECE = 1 << 17
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*\{")
_KEYS = {"image_id": "file_name", "category_id": "category_name"}  # either of a pair will do


def read(path: Path) -> Detections:
    """Read a list of results, or a COCO dataset whose annotations have scores."""
    import msgspec

    class Record(msgspec.Struct, gc=False):
        bbox: tuple[float, float, float, float]
        score: float
        image_id: int | str | None = None
        category_id: int | str | None = None
        file_name: str | None = None
        category_name: str | None = None

    class Listed(msgspec.Struct):
        id: int | str
        name: str | None = None
        file_name: str | None = None

    class Document(msgspec.Struct):
        annotations: list[Record]
        images: list[Listed] = []
        categories: list[Listed] = []

    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        try:
            # Records that are turned into columns while they are in the cache take half the time, and little memory.
            pieces = list(map(_columns, map(msgspec.json.Decoder(list[Record], strict=False).decode, _pieces(data))))
        except msgspec.DecodeError:  # a fault, which needs its place in the whole file, or a cut inside a record
            whole = msgspec.json.decode(data, type=list[Record] | Document, strict=False)
            if isinstance(whole, Document):
                files: dict[Any, Any] = {image.id: image.file_name for image in whole.images}
                names: dict[Any, Any] = {category.id: category.name for category in whole.categories}
                for record in whole.annotations:
                    record.file_name = record.file_name or files.get(record.image_id)
                    record.category_name = record.category_name or names.get(record.category_id)
                whole = whole.annotations
            pieces = [_columns(whole)]
    except msgspec.ValidationError as error:
        raise InputError(
            f"{path} does not hold COCO results: {error}. They are a list of records with image_id, category_id, "
            "bbox and score. The truth comes first on the command line, then the detections."
        ) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON in UTF-8: {error}. Write it again, with no NaN in it.") from None
    del data
    xyxy, score = (np.concatenate([piece[key] for piece in pieces]) for key in ("xyxy", "score"))
    images, classes = (_identities(pieces, key, path) for key in _KEYS)
    return assemble(images, classes, xyxy, score, lambda row: f"{path}, record {row + 1}")


def _pieces(data: bytes) -> Iterator[bytes]:
    """Cut a list of objects into shorter lists. A cut in a string or in a nested list leaves invalid JSON."""
    view, start, opening = memoryview(data), 0, b""
    while cut := _BETWEEN_RECORDS.search(data, start + _PIECE):
        yield b"".join((opening, view[start : cut.start()], b"}]"))
        start, opening = cut.end(), b"[{"
    yield opening + view[start:]


def _columns(records: list[Any]) -> dict[str, Any]:
    count = len(records)
    xyxy = np.fromiter(chain.from_iterable([record.bbox for record in records]), np.float64, 4 * count).reshape(-1, 4)
    xyxy[:, 2] += xyxy[:, 0]
    xyxy[:, 3] += xyxy[:, 1]
    return {
        "xyxy": xyxy,
        "score": np.fromiter([record.score for record in records], np.float64, count),
        "image_id": _array([record.image_id for record in records]),
        "category_id": _array([record.category_id for record in records]),
        "file_name": _array([record.file_name for record in records]),
        "category_name": _array([record.category_name for record in records]),
    }


def _array(values: list[Any]) -> pa.Array:
    if not values or (values[0] is None and values.count(None) == len(values)):
        return pa.nulls(len(values))
    try:
        return pa.array(values, pa.int64() if isinstance(values[0], int) else pa.string())
    except (pa.ArrowException, OverflowError):  # numbers and text mixed, or a number past 64 bits
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def _identities(pieces: list[dict[str, Any]], key: str, path: Path) -> Keys:
    """Return the images or the classes. Names count only if every record has one."""
    columns = []
    for name in (key, _KEYS[key]):
        numbers = all(piece[name].type == pa.int64() for piece in pieces)
        columns.append(pa.chunked_array([piece[name] if numbers else piece[name].cast("string") for piece in pieces]))
    ids, names = columns
    if ids.null_count and names.null_count:
        row = ids.is_null().index(True).as_py()
        raise InputError(f"{path}, record {row + 1} has no {key}. Give every record {key} or {_KEYS[key]}.")
    return keys(names if ids.null_count else ids, None if names.null_count or not len(names) else names)


def write(detections: Detections, draft: Path, out: Path) -> None:
    """Write one record on each line."""
    boxes, xyxy = detections.boxes, corners(detections, False, out)
    files = None if detections.image_files is None else detections.image_files.to_pylist()
    images = _members("image_id", detections.image_ids.to_pylist(), files)
    classes = _members("category_id", detections.class_ids, detections.class_names)
    with draft.open("w", encoding="ascii") as file:
        file.write("[")
        for rows in batches(len(boxes)):
            xywh = np.c_[xyxy[rows, :2], side(xyxy[rows, :2], xyxy[rows, 2:])]
            columns = (column.tolist() for column in (boxes.image[rows], boxes.label[rows], xywh, boxes.score[rows]))
            lines = [
                f'\n{{{images[image]}, {classes[label]}, "bbox": {bbox}, "score": {score}}}'
                for image, label, bbox, score in zip(*columns, strict=True)
            ]
            file.write("," * bool(rows.start) + ",".join(lines))
        file.write("\n]\n")


def _members(key: str, ids: Any, names: Any) -> list[str]:
    """Return the JSON members that identify each image or class."""
    if names is None:
        return [json.dumps({key: id})[1:-1] for id in ids]
    return [json.dumps({key: id, _KEYS[key]: name})[1:-1] for id, name in zip(ids, names, strict=True)]

"""What the readers and writers of all detection formats share."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from sparsebox.data.detections import Detections, ScoredBoxes
from sparsebox.data.formats.layout import stem_of
from sparsebox.errors import InputError

Column: TypeAlias = pa.Array | pa.ChunkedArray


# Takes all detections in the next images. Each writer is a context manager that yields one.
Append: TypeAlias = Callable[[range, ScoredBoxes], None]


class Keys(NamedTuple):
    """Each detection's index into distinct ids, and into their names if there are any."""

    codes: np.ndarray
    ids: pa.Array
    names: pa.Array | None = None


def assemble(
    images: Keys,
    classes: Keys,
    xyxy: np.ndarray,
    score: np.ndarray,
    where: Callable[[int], str],
    normalised: bool = False,
) -> Detections:
    """Return what a reader found. `where` names a row's file and record."""
    check_numbers(xyxy, score, where)
    return Detections(
        ScoredBoxes(images.codes, classes.codes, xyxy, score),
        images.ids,
        tuple(classes.ids.to_pylist()),
        images.names,
        None if classes.names is None else tuple(classes.names.to_pylist()),
        normalised=normalised,
    )


def check_numbers(xyxy: np.ndarray, score: np.ndarray, where: Callable[[int], str]) -> None:
    """Refuse NaN and infinity, which no protocol can rank or match."""
    if not (np.isfinite(xyxy).all() and np.isfinite(score).all()):
        row = int(np.argmin(np.isfinite(xyxy).all(1) & np.isfinite(score)))
        raise InputError(
            f"{where(row)}: corners {xyxy[row].tolist()} and score {score[row]} must be finite numbers. "
            "Correct the record, or the model that gave it."
        )


def keys(ids: Column, names: Column | None = None) -> Keys:
    """Number the distinct pairs of id and name: one name may stand under two ids, and one id under two names."""
    codes, ids = _encode(ids)
    if names is None:
        return Keys(codes, ids)
    name_codes, names = _encode(names)
    codes, pairs = _encode(pa.array(codes.astype(np.int64) * len(names) + name_codes))
    first, second = np.divmod(pairs.to_numpy(), max(len(names), 1))
    return Keys(codes, ids.take(first), names.take(second))


def _encode(column: Column) -> tuple[np.ndarray, pa.Array]:
    encoded = column.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.indices.to_numpy(zero_copy_only=False, writable=True), encoded.dictionary


def corners(boxes: ScoredBoxes, detections: Detections, normalised: bool, out: Path) -> np.ndarray:
    """Return the corners of some of these detections in fractions of the image, or in pixels."""
    sizes = detections.image_sizes
    if normalised == detections.normalised or not len(boxes):
        return boxes.xyxy
    if sizes is None or not sizes[boxes.image].all():
        unit = "fractions of the image" if normalised else "pixels"
        raise InputError(f"{out} holds {unit}, and these detections have no image sizes. Choose another format.")
    extent = sizes[boxes.image][:, [1, 0, 1, 0]]
    return boxes.xyxy / extent if normalised else boxes.xyxy * extent


def image_keys(detections: Detections, out: Path, by_name: bool = False) -> list[str]:
    """Return one text that tells each image from the others: its id, or else its path without the suffix."""
    choices = [[str(id) for id in detections.image_ids.to_pylist()]]
    if detections.image_files is not None:
        files = detections.image_files.to_pylist()
        choices.insert(0 if by_name else 1, list(map(stem_of, files)))
        choices += [[posixpath.join(posixpath.dirname(file), stem_of(file)) for file in files], files]
    for choice in choices:
        if len({key.casefold() for key in choice}) == len(choice):
            return choice
    raise InputError(f"{out} cannot tell apart images that share an id or a name. Write a .json file.")


def class_keys(detections: Detections, by_name: bool = True) -> list[str]:
    """Return each class's name, or its id without one. Unless `by_name`, an id that is text, such as a MID, wins."""
    names = detections.class_names or detections.class_ids
    return [
        id if isinstance(id, str) and not by_name else str(name)
        for id, name in zip(detections.class_ids, names, strict=True)
    ]


def rows_of(index: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the rows of each image or class, in file order."""
    return np.split(np.argsort(index, kind="stable"), np.bincount(index, minlength=count).cumsum())[:count]


def lines(keys: Sequence[str], index: np.ndarray, values: np.ndarray, separator: str = " ") -> list[str]:
    """Return each row's key and numbers as text. The numbers read back exactly."""
    rows = zip(index.tolist(), values.tolist(), strict=True)
    return [separator.join([keys[at], *map(repr, numbers)]) for at, numbers in rows]


def batches(rows: int, size: int = 65_536) -> Iterator[slice]:
    """Cut rows into slices, so that a writer holds few Python objects at a time."""
    return (slice(start, start + size) for start in range(0, rows, size))

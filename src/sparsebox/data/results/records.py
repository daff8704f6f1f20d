"""What the readers and writers of all detection formats share."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from sparsebox.data.detections import Detections, ScoredBoxes
from sparsebox.errors import InputError

Column = pa.Array | pa.ChunkedArray


def assemble(
    images: Column,
    classes: Column,
    xyxy: np.ndarray,
    score: np.ndarray,
    where: Callable[[int], str],
    *,
    files: Column | None = None,
    names: Column | None = None,
    normalised: bool = False,
) -> Detections:
    """Return detections from columns with one row for each. `where` names a row's file and record."""
    check_numbers(xyxy, score, where)
    image, image_ids, image_files = _distinct(images, files)
    label, class_ids, class_names = _distinct(classes, names)
    return Detections(
        ScoredBoxes(image, label, xyxy, score),
        image_ids,
        tuple(class_ids.to_pylist()),
        image_files,
        None if class_names is None else tuple(class_names.to_pylist()),
        normalised=normalised,
    )


def check_numbers(xyxy: np.ndarray, score: np.ndarray, where: Callable[[int], str]) -> None:
    """Refuse NaN and infinity, which no protocol can rank or match."""
    if not (np.isfinite(xyxy).all() and np.isfinite(score).all()):
        row = int(np.argmin(np.isfinite(xyxy).all(1) & np.isfinite(score)))
        raise InputError(
            f"{where(row)}: corners {xyxy[row].tolist()} and score {score[row]} must be finite numbers. "
            "If a model gave them, its training has diverged."
        )


def _distinct(ids: Column, names: Column | None) -> tuple[np.ndarray, pa.Array, pa.Array | None]:
    """Number the distinct pairs of id and name: one name may stand under two ids, and one id under two names."""
    codes, ids = _encode(ids)
    if names is None:
        return codes, ids, None
    name_codes, names = _encode(names)
    codes, pairs = _encode(pa.array(codes.astype(np.int64) * len(names) + name_codes))
    first, second = np.divmod(pairs.to_numpy(), max(len(names), 1))
    return codes, ids.take(first), names.take(second)


def _encode(column: Column) -> tuple[np.ndarray, pa.Array]:
    encoded = column.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.indices.to_numpy(zero_copy_only=False, writable=True), encoded.dictionary


def corners(detections: Detections, normalised: bool, out: Path) -> np.ndarray:
    """Return the corners in fractions of the image, or in pixels."""
    boxes, sizes = detections.boxes, detections.image_sizes
    if normalised == detections.normalised or not len(boxes):
        return boxes.xyxy
    if sizes is None or not sizes[boxes.image].all():
        unit = "fractions of the image" if normalised else "pixels"
        raise InputError(f"{out} holds {unit}, and these detections have no image sizes. Choose another format.")
    extent = sizes[boxes.image][:, [1, 0, 1, 0]]
    return boxes.xyxy / extent if normalised else boxes.xyxy * extent


def batches(rows: int, size: int = 65_536) -> Iterator[slice]:
    """Cut rows into slices, so that a writer holds few Python objects at a time."""
    return (slice(start, start + size) for start in range(0, rows, size))

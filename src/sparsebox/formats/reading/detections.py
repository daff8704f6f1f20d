"""What the readers of all detection formats share."""

from collections.abc import Callable, Collection
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from sparsebox.data import Detections
from sparsebox.data.detections import ScoredBoxes, check_numbers

Column: TypeAlias = pa.Array | pa.ChunkedArray


class Hints(NamedTuple):
    """The options of `read_detections`, for files that leave something open. `format` is None unless given."""

    format: str | None
    box_format: str | None
    classes: Collection[str]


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

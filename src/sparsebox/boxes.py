"""Box geometry, written once for NumPy arrays and torch tensors.

A box is `(x1, y1, x2, y2)` with width `x2 - x1`. Pairwise functions take `(..., N, 4)` and
`(..., M, 4)` and return `(..., N, M)`. An empty box overlaps nothing.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

Array = TypeVar("Array", bound=Any)
NEAR_IOU = 0.3  # with a box of its own class, a detection is of that object, however badly placed


def area(boxes: Array) -> Array:
    """Return each box's area."""
    return (boxes[..., 2] - boxes[..., 0]).clip(min=0) * (boxes[..., 3] - boxes[..., 1]).clip(min=0)


def side(low: Array, high: Array) -> Array:
    """Return `high - low` of float64 arrays, as the decimal that a file gave: 32, not `(10.1 + 32) - 10.1`."""
    length = high - low
    decimal = np.rint(length * 1e9) / 1e9
    return length + (decimal - length) * (low + decimal == high)


def intersection(a: Array, b: Array) -> Array:
    """Return the area that each box of `a` shares with each box of `b`."""
    a, b = a[..., :, None, :], b[..., None, :, :]
    width = a[..., 2].clip(max=b[..., 2]) - a[..., 0].clip(min=b[..., 0])
    height = a[..., 3].clip(max=b[..., 3]) - a[..., 1].clip(min=b[..., 1])
    return width.clip(min=0) * height.clip(min=0)


def iou(a: Array, b: Array) -> Array:
    """Return the intersection over union of each pair."""
    a, b = _wide(a), _wide(b)
    return iou_from(intersection(a, b), a, b)


def iou_from(shared: Array, a: Array, b: Array) -> Array:
    """Return the IoU of boxes whose `intersection` is known."""
    return _share(shared, area(a)[..., :, None] + area(b)[..., None, :] - shared)


def aiou(a: Array, b: Array) -> Array:
    """Return the paper's asymmetric IoU: the share of each box of `a` that lies inside each box of `b`."""
    a, b = _wide(a), _wide(b)
    return _share(intersection(a, b), area(a)[..., :, None])


def _wide(boxes: Any) -> Any:
    """Return floats of at least 32 bits, since an area overflows 16 and a difference wraps an unsigned integer."""
    if hasattr(boxes, "is_floating_point"):
        return boxes if boxes.is_floating_point() and boxes.element_size() >= 4 else boxes.float()
    boxes = np.asarray(boxes)
    boxes = boxes.reshape(0, 4) if boxes.shape == (0,) else boxes
    return boxes if boxes.dtype in (np.float32, np.float64) else boxes.astype(np.float64)


def _share(part: Array, whole: Array) -> Array:
    return part / (whole + (whole == 0))


def nearby(a: np.ndarray, b: np.ndarray, most: int = 128) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield all rows of `a`, a few neighbours at a time, each time with the rows of `b` that may overlap them.

    Comparing only those keeps the time and memory for a crowded image near to its number of boxes. NumPy only.
    """
    pending = [(np.arange(len(a)), np.arange(len(b)))]
    while pending:
        rows, others = pending.pop()
        if len(rows) <= most:
            yield rows, others
            continue
        centres = a[rows, :2] + a[rows, 2:]
        for half in np.array_split(rows[np.argsort(centres[:, np.ptp(centres, axis=0).argmax()])], 2):
            low, high = a[half, :2].min(0), a[half, 2:].max(0)
            pending.append((half, others[((b[others, :2] < high) & (b[others, 2:] > low)).all(1)]))

"""The checks that the boxes of every format pass."""

from collections.abc import Iterator

import numpy as np

from sparsebox.data import Boxes
from sparsebox.data.problems import Problems, Severity, Where

_STRAY = 0.01  # the share of swapped boxes above which the file's whole convention is in doubt


def check_boxes(
    boxes: Boxes, extent: np.ndarray | None, where: Where, problems: Problems, again: bool = False
) -> Boxes:
    """Report faulty boxes, and return all that are numbers, unaltered: the reference evaluators use them as they are.

    Args:
        extent: `(N, 2)` height and width of each image, zeros where unknown; None for boxes in fractions.
        again: Whether these boxes passed once, so that their format's conventions are not in doubt.
    """
    xyxy = boxes.xyxy
    suspects = np.concatenate([np.zeros(0, int), *_suspects(boxes, extent)])
    corners = xyxy[suspects]

    def report(severity: Severity, kind: str, faulty: np.ndarray, fault: str) -> np.ndarray:
        def describe(row: int) -> str:
            return f"The box with corners ({', '.join(f'{value:.10g}' for value in corners[row])}) {fault}"

        return problems.rows(severity, kind, faulty, lambda row: where(suspects[row]), describe)

    broken = report("error", "bad-number", ~np.isfinite(corners).all(1), "lacks a number. Give it four numbers.")
    swapped = (corners[:, 2:] < corners[:, :2]).any(1) & ~broken
    doubt = "ends before it starts. Either its corners are swapped, or a width and height were mistaken for a corner."
    if swapped.sum() > _STRAY * len(boxes) and not again:
        report("error", "swapped-box", swapped, f"{doubt} Correct the file.")
    else:
        report("warning", "swapped-box", swapped, f"{doubt} Training leaves it out.")
    empty = (corners[:, 2:] == corners[:, :2]).any(1) & ~broken & ~swapped
    report("warning", "empty-box", empty, "has no area. Training leaves it out.")
    limits, rest = _limits(boxes.image[suspects], extent)[0], ~(broken | swapped | empty)
    if extent is None:
        rest &= ~report("error", "pixel-box", rest & (corners > 2).any(1), "is probably in pixels. Use fractions.")
    outside = rest & ((corners[:, 2:] <= 0) | (corners[:, :2] >= limits)).any(1)
    report("warning", "outside-box", outside, "lies outside its image. Training leaves it out.")
    report("warning", "overhanging-box", rest & ~outside, "reaches past the edge of its image. Training clips it.")
    if extent is not None and not again and len(boxes) and 0 < xyxy.max() <= 1 and (xyxy % 1).any():
        message = "Every box lies within the first pixel, so the numbers are probably fractions. Give pixels."
        problems.add("error", "fraction-boxes", *where(0), message)
    return boxes[np.delete(np.arange(len(boxes)), suspects[broken])] if broken.any() else boxes


def _suspects(boxes: Boxes, extent: np.ndarray | None) -> Iterator[np.ndarray]:
    """Yield the rows that are not plainly sound, a block at a time so that the work stays in the cache."""
    block = 1 << 15
    for start in range(0, len(boxes), block):
        x1, y1, x2, y2 = boxes.xyxy[start : start + block].T
        limits, slack = _limits(boxes.image[start : start + block], extent)
        width, height = limits.T
        sound = (x1 < x2) & (y1 < y2) & (x1 >= -slack) & (y1 >= -slack) & (x2 <= width + slack) & (y2 <= height + slack)
        sound &= (x2 > 0) & (y2 > 0) & (x1 < width) & (y1 < height)
        yield start + np.flatnonzero(~sound)


def _limits(image: np.ndarray, extent: np.ndarray | None) -> tuple[np.ndarray, float]:
    """Return the width and height that bound each box, and the overhang that rounding explains."""
    if extent is None:
        return np.ones((1, 2)), 1e-3
    limits = extent[image, ::-1]
    return np.where(limits > 0, limits, np.iinfo(np.int32).max).astype(np.float64), 1.0

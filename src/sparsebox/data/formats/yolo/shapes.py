"""What the numbers of a YOLO row are: a box, a box and a score, a box and key points, or a polygon."""

from typing import Literal

import numpy as np

from sparsebox.data.problems import Problems
from sparsebox.data.reading.rows import Rows

Task = Literal["pose", "segment"]
_MOST = 0.9  # people also put a few key points outside their box
_SLACK = 0.01


def task_of(rows: Rows, values: np.ndarray, problems: Problems) -> Task:
    """Say what the rows of more than six fields hold, where no YAML does. Refuse those that fit both readings."""
    long = np.flatnonzero(rows.count > 6)
    # Every object has the same number of key points, while polygons differ.
    if not len(long) or np.ptp(rows.count[long]):
        return "segment"
    table = values[rows.start[long, None] + np.arange(1, rows.count[long[0]])]
    centre, size, rest = table[:, :2], table[:, 2:4], table[:, 4:]
    flagged = rest.shape[1] % 3 == 0 and np.isin(rest[:, 2::3], (0, 1, 2)).all()  # each point with its visibility
    visible = flagged and (rest[:, 2::3] == 2).any()
    if not visible and (_are_turned_boxes(table) or _overhanging(table).mean() > 1 - _MOST):
        return "segment"

    def inside(points: np.ndarray) -> np.ndarray:
        return (abs(points - centre[:, None]) <= size[:, None] / 2 + _SLACK).all(2)

    def note(severity: Literal["error", "warning"], message: str) -> None:
        problems.add(severity, "key-points", *rows.where(long[0]), f"{rows.text(long[0])} {message}", len(long))

    pose, polygon = "add `kpt_shape` to data.yaml", "add `task: segment` to data.yaml"
    if rest.shape[1] == 2 and (rest[:, 1] >= 1).all() and not (rest[:, 1] % 1).any():
        note("error", "seems to end in a score and a track id. Remove the last column.")
        return "pose"
    if not flagged:
        if rest.shape[1] % 2:
            return "segment"
        points = rest.reshape(len(rest), -1, 2)
        if (inside(points) | ~points.any(2)).mean() < _MOST:
            note("warning", f"was read as a polygon. If it is a box and key points, {pose}.")
            return "segment"
        # As a polygon's corner, the width and height would lie among its other corners.
        if inside(size[:, None]).mean() > 0.5:
            note("error", f"may be a box and key points, or a polygon. For the first, {pose}. Otherwise, {polygon}.")
            return "pose"
    note("warning", f"was read as a box and key points. If it is a polygon, {polygon}.")
    return "pose"


def _are_turned_boxes(table: np.ndarray) -> bool:
    """Return whether all rows are the four corners of a rectangle, as oriented boxes are written."""
    return table.shape[1] == 8 and np.allclose(table[:, :2] + table[:, 4:6], table[:, 2:4] + table[:, 6:], atol=2e-3)


def _overhanging(table: np.ndarray) -> np.ndarray:
    """Mark the rows whose first four numbers, as `cx cy w h`, are a box that leaves the image."""
    return (abs(table[:, :2] - 0.5) + table[:, 2:4] / 2 > 0.5 + _SLACK).any(1)


def score_comes_first(six: np.ndarray) -> bool:
    """Return whether `(M, 5)` numbers after the class are boxes only when read as `score cx cy w h`."""
    return len(six) > 0 and _overhanging(six).mean() > 0.2 and not _overhanging(six[:, 1:]).any()

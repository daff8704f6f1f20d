"""What the numbers of a YOLO row are: a box, a box and a score, a box and key points, or a polygon."""

from typing import Literal

import numpy as np

from sparsebox.data.problems import Problems, Severity
from sparsebox.formats.reading.rows import Rows

Task = Literal["pose", "segment"]
_MOST = 0.9  # people also put a few key points outside their box
_SLACK = 0.01
_POSE, _POLYGON = "add `kpt_shape` to data.yaml", "add `task: segment` to data.yaml"
_OUTCOMES: dict[str, tuple[Task, Severity, str]] = {
    "polygon": ("segment", "warning", ""),
    "likely polygon": ("segment", "warning", f"was read as a polygon. If it is a box and key points, {_POSE}."),
    "key points": ("pose", "warning", f"was read as a box and key points. If it is a polygon, {_POLYGON}."),
    "both": ("pose", "error", f"may be a box and key points, or a polygon. For the first, {_POSE}. Else {_POLYGON}."),
    "track": ("pose", "error", "seems to end in a score and a track id. Remove the last column."),
}


def task_of(rows: Rows, values: np.ndarray, problems: Problems) -> Task:
    """Say what the rows of more than six fields hold, where no YAML does. Refuse those that fit both readings."""
    long = np.flatnonzero(rows.count > 6)
    counts = np.unique(rows.count[long])
    fits = (_fit(values[rows.start[rows.count == count, None] + np.arange(1, count)]) for count in counts)
    if len(counts) == 1:
        fit = next(fits)
    else:  # Polygons differ in length. Key points do so only where each class has its own.
        fit = "key points" if len(counts) and all(fit == "key points" for fit in fits) else "polygon"
    task, severity, message = _OUTCOMES[fit]
    if message:
        problems.add(severity, "key-points", *rows.where(long[0]), f"{rows.text(long[0])} {message}", len(long))
    return task


def _fit(table: np.ndarray) -> str:
    """Return the key of `_OUTCOMES` for rows of one length, without their class."""
    centre, size, rest = table[:, :2], table[:, 2:4], table[:, 4:]

    def inside(points: np.ndarray) -> np.ndarray:
        return (abs(points - centre[:, None]) <= size[:, None] / 2 + _SLACK).all(2)

    def are_points(numbers: int) -> bool:
        """A key point is two numbers, or three with its visibility. One that is hidden lies at 0, 0."""
        if rest.shape[1] % numbers:
            return False
        points = rest.reshape(len(rest), -1, numbers)[..., :2]
        return bool((inside(points) | ~points.any(2)).mean() >= _MOST)

    flagged = rest.shape[1] % 3 == 0 and np.isin(rest[:, 2::3], (0, 1, 2)).all()
    if flagged and (rest[:, 2::3] == 2).any():
        return "key points"
    if _are_turned_boxes(table) or _overhanging(table).mean() > 1 - _MOST:
        return "polygon"
    if rest.shape[1] == 2 and (rest[:, 1] >= 1).all() and not (rest[:, 1] % 1).any():
        return "track"
    if not flagged and are_points(2):
        # As a polygon's corner, the width and height would lie among its other corners.
        return "both" if inside(size[:, None]).mean() > 0.5 else "key points"
    return "key points" if flagged or are_points(3) else "likely polygon"


def _are_turned_boxes(table: np.ndarray) -> bool:
    """Return whether all rows are the four corners of a rectangle, as oriented boxes are written."""
    return table.shape[1] == 8 and np.allclose(table[:, :2] + table[:, 4:6], table[:, 2:4] + table[:, 6:], atol=2e-3)


def _overhanging(table: np.ndarray) -> np.ndarray:
    """Mark the rows whose first four numbers, as `cx cy w h`, are a box that leaves the image."""
    return (abs(table[:, :2] - 0.5) + table[:, 2:4] / 2 > 0.5 + _SLACK).any(1)


def score_comes_first(six: np.ndarray) -> bool:
    """Return whether `(M, 5)` numbers after the class are boxes only when read as `score cx cy w h`."""
    return len(six) > 0 and _overhanging(six).mean() > 0.2 and not _overhanging(six[:, 1:]).any()

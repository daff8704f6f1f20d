"""Pictures of a dataset's labels, with the verified classes beside each as in the paper's Figure 1."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from sparsebox.data import Dataset, State
from sparsebox.data.images import read_image
from sparsebox.files import PathLike
from sparsebox.formats.load import Data, Reading, load
from sparsebox.reports.draw import class_colour, draw_boxes, join, tag, text_size
from sparsebox.reports.gallery import Ids, Names, choose_images, save_pictures

_HEADINGS = {
    State.COMPLETE: "Verified present",
    State.PARTIAL: "Partly boxed",
    State.ABSENT: "Verified absent",
    State.UNKNOWN: "Not checked",
}
_MOST_NAMES = {State.COMPLETE: 30, State.PARTIAL: 30, State.ABSENT: 20, State.UNKNOWN: 8}
_GREY = (232, 232, 232)


def show(
    data: Data,
    *,
    out: PathLike,
    split: str | None = None,
    classes: Names = None,
    ids: Ids = None,
    count: int = 24,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> list[Path]:
    """Draw a random sample of a dataset's images with their labels, and return the files written.

    Args:
        data: A dataset, or its folder or annotation file.
        out: A new folder for the pictures.
        split: Only this split.
        classes: Only images with a box of one of these classes.
        ids: Exactly the images with these ids or file names, as a list or as `"a,b"`.
        count: The size of the sample.
    """
    dataset = load(data, split, **reading)
    rows = choose_images(dataset, classes, ids, count, seed)
    return save_pictures(dataset, rows, (labelled_picture(dataset, row) for row in rows.tolist()), out)


def labelled_picture(dataset: Dataset, image: int) -> np.ndarray:
    """Return one image with its boxes drawn, and its classes listed by state on the right."""
    declared = tuple(dataset.images.size[image].tolist())
    pixels, boxes = read_image(dataset.path(image), declared), dataset.boxes_of(image)
    xyxy = boxes.xyxy if any(declared) else boxes.xyxy * (pixels.shape[1::-1] * 2)
    flags = {"group": boxes.crowd, "ignore": boxes.ignore, "difficult": boxes.difficult, "proposed": boxes.proposed}
    notes = np.select(list(flags.values()), [f"({word})" for word in flags], "")
    picture = draw_boxes(pixels, xyxy, boxes.label, dataset.classes.names, notes=notes.tolist())
    size = round(1.15 * text_size(picture))
    panel = _panel(dataset.classes.names, dataset.states_of(image), size, len(picture))
    margin = [(size // 2, 0), (size // 2, size // 2), (0, 0)]
    return join([picture, np.pad(panel, margin, constant_values=255)], across=True)


def _panel(names: Sequence[str], states: np.ndarray, size: int, height: int) -> np.ndarray:
    """List the classes under a heading for each state, in as many columns as the picture's height asks for."""
    lines = []
    for state, heading in _HEADINGS.items():
        labels, most = np.flatnonzero(states == state).tolist(), _MOST_NAMES[state]
        if labels or state >= State.ABSENT:
            present = state in (State.COMPLETE, State.PARTIAL)
            lines.append(tag(f"{heading}: {len(labels) or 'none'}", size))
            lines += [tag(names[k], size, class_colour(k) if present else _GREY) for k in labels[:most]]
            lines += [tag(f"and {len(labels) - most:,} more", size)] if len(labels) > most else []
            lines.append(tag("", size))
    gap = size // 6
    tall = max(12, (height - size // 2) // (len(lines[0]) + gap))
    columns = [join(lines[at : at + tall], across=False, gap=gap) for at in range(0, len(lines) - 1, tall)]
    return join(columns, across=True, gap=size)

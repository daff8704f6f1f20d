"""What the writers of all detection formats share."""

import posixpath
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from sparsebox.data import Detections
from sparsebox.data.detections import ScoredBoxes
from sparsebox.errors import InputError
from sparsebox.formats.reading.folders import stem_of

# Takes all detections in the next images. Each writer is a context manager that yields one.
Append: TypeAlias = Callable[[range, ScoredBoxes], None]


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


def lines(keys: Sequence[str], index: np.ndarray, values: np.ndarray, separator: str = " ") -> list[str]:
    """Return each row's key and numbers as text. The numbers read back exactly."""
    rows = zip(index.tolist(), values.tolist(), strict=True)
    return [separator.join([keys[at], *map(repr, numbers)]) for at, numbers in rows]

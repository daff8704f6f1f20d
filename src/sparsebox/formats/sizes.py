"""Image sizes that the annotations do not give."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from sparsebox.console import progress
from sparsebox.data import Boxes, Dataset
from sparsebox.data.detections import ScoredBoxes
from sparsebox.data.images import read_size
from sparsebox.data.problems import Problems, enforce
from sparsebox.errors import InputError

AnyBoxes = TypeVar("AnyBoxes", Boxes, ScoredBoxes)

# The dataset formats whose boxes are fractions of the image, and stay so until its size is known.
FRACTION_FORMATS = {"yolo", "openimages"}


def in_fractions(dataset: Dataset) -> np.ndarray:
    """Return `(N,)` booleans: whether an image's boxes are fractions of it rather than pixels.

    They are where the size is unknown, unless the format gives pixels without a size, as per-image text files do.
    """
    relative = np.array([source.format in FRACTION_FORMATS for source in dataset.sources], bool)
    return ~dataset.images.size.all(1) & relative[dataset.images.source]


def with_sizes(dataset: Dataset) -> Dataset:
    """Read each unknown size from its image's header, and return the dataset with all boxes in pixels."""
    unknown = np.flatnonzero(~dataset.images.size.all(1))
    if not len(unknown):
        return dataset
    size, problems = dataset.images.size.copy(), Problems()
    size[unknown[0]] = read_size(dataset.path(unknown[0]))  # without any images, fail at once
    size[unknown] = read_sizes([dataset.path(image) for image in unknown.tolist()], problems)
    enforce(problems.all())
    return with_these_sizes(dataset, size)


def with_these_sizes(dataset: Dataset, size: np.ndarray) -> Dataset:
    """Set the `(N, 2)` image sizes, and turn fractions into pixels where the size is now known."""
    scale = np.where((in_fractions(dataset) & size.all(1))[:, None], size, 1)
    boxes, withheld = scaled(dataset.boxes, scale), scaled(dataset.withheld, scale)
    return replace(dataset, images=replace(dataset.images, size=size), boxes=boxes, withheld=withheld)


def read_sizes(paths: Sequence[Path], problems: Problems) -> np.ndarray:
    """Return `(N, 2)` upright heights and widths. An image that cannot be read is an error, and has zeros."""
    size = np.zeros((len(paths), 2), np.int32)
    with progress() as bar:
        for row, path in enumerate(bar.track(paths, description="Reading image sizes")):
            try:
                size[row] = read_size(path)
            except InputError as error:
                problems.add("error", "unreadable-image", path, "", str(error).replace(str(path), "The image", 1))
    return size


def declared_sizes(size: np.ndarray) -> np.ndarray:
    """Return an annotation file's `(N, 2)` sizes as whole pixels. An image that lacks either side has zeros."""
    size = np.nan_to_num(size, posinf=0).round().clip(0, 2**31 - 1)
    size[~size.all(1)] = 0
    return size


def scaled(boxes: AnyBoxes, factors: np.ndarray) -> AnyBoxes:
    """Multiply each box by its image's row of `(N, 2)` factors, for height and width."""
    return replace(boxes, xyxy=boxes.xyxy * factors[:, [1, 0, 1, 0]][boxes.image])

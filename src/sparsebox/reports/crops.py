"""Small pictures for pages. Boxes are laid over them by the page, so that names stay sharp, and stay text."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from sparsebox.boxes import intersection, iou
from sparsebox.data import Dataset
from sparsebox.data.images import read_image

_CONTEXT, _MIN_SIDE = 2.2, 128  # the side of a crop around a box: in sizes of the box, and at least in pixels
_MOST_BOXES = 40


@dataclass(frozen=True, eq=False)
class Crop:
    """A window on an image.

    Attributes:
        window: Its corners, in the unit of the boxes to be shown.
        aspect: Its width over its height.
        picture: A JPEG as a `data:` address. Without one, the boxes lie on a blank ground.
    """

    window: np.ndarray
    aspect: float
    picture: str | None = None

    def place(self, xyxy: np.ndarray) -> list[float]:
        """Return a box's left, top, width and height as percentages of the window."""
        corner, extent = self.window[:2], self.window[2:] - self.window[:2]
        return (100 * np.r_[xyxy[:2] - corner, xyxy[2:] - xyxy[:2]] / np.tile(extent, 2)).round(2).tolist()

    def labels(self, dataset: Dataset, image: int, near: np.ndarray | None = None) -> list[dict[str, Any]]:
        """Return the `name` and the placed `box` of the image's true boxes in the window, nearest to `near` first."""
        boxes, names = dataset.boxes_of(image), dataset.classes.names
        rows = np.flatnonzero(intersection(boxes.xyxy, self.window[None]))
        if near is not None:
            rows = rows[np.argsort(-iou(boxes.xyxy[rows], near[None])[:, 0], kind="stable")]
        return [{"name": names[boxes.label[row]], "box": self.place(boxes.xyxy[row])} for row in rows[:_MOST_BOXES]]


def open_picture(dataset: Dataset, image: int) -> Image.Image:
    """Return one of a dataset's images, which must have the size that its labels were made for."""
    return Image.fromarray(read_image(dataset.path(image), tuple(dataset.images.size[image].tolist())))


def crop(pixels: Image.Image, longest: int, around: np.ndarray | None = None, fractions: bool = False) -> Crop:
    """Return a whole image, or the surroundings of a box, at most `longest` pixels wide and high.

    Args:
        fractions: Whether boxes are fractions of the image rather than pixels.
    """
    extent = np.array(pixels.size)
    unit, window = np.tile(extent, 2) if fractions else 1, np.r_[0, 0, extent]
    if around is not None:
        box = around * unit
        side = np.minimum(max(_CONTEXT * (box[2:] - box[:2]).max(), _MIN_SIDE), extent).round()
        corner = ((box[:2] + box[2:] - side) / 2).clip(0, extent - side).round()
        window = np.r_[corner, corner + side]
    part, encoded = pixels.crop(tuple(window.tolist())), io.BytesIO()
    aspect = part.width / part.height
    part.thumbnail((longest, longest))
    part.save(encoded, "JPEG", quality=80)
    return Crop(window / unit, aspect, "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode())


def blank(size: np.ndarray, xyxy: np.ndarray, fractions: bool = False) -> Crop:
    """Return a window without a picture, on an image of this height and width or, if they are zero, on its boxes."""
    extent = size[::-1] if size.all() else xyxy[:, 2:].max(0, initial=1)
    return Crop(np.r_[0, 0, (1, 1) if fractions else extent], float(extent[0] / extent[1]))

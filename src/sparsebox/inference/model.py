"""A loaded model, callable on one image or on a stream of them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from sparsebox.data.images import read_image, to_rgb
from sparsebox.errors import InputError
from sparsebox.files import PathLike
from sparsebox.inference.model_file import read_about, read_model
from sparsebox.inference.pixels import padded_sizes, resize, scaled_sizes, stack
from sparsebox.models import Detector
from sparsebox.ops.hardware import autocast, choose_device, choose_precision
from sparsebox.ops.memory import memory_advice

MIN_SCORE = 0.001  # low, because average precision counts the weak detections too
DEFAULT_THRESHOLD = 0.5  # of a class for which held-out images gave none

Picture = PathLike | Image.Image | np.ndarray


@dataclass(frozen=True, eq=False)
class Prediction:
    """One image's detections, best first.

    Attributes:
        boxes: `(D, 4)` corners in the pixels of the upright image.
        scores: `(D,)` between 0 and 1.
        labels: `(D,)` indices into the model's `class_names`.
        names: The class name of each detection.
        size: The image's height and width.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    names: list[str]
    size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.scores)


class Prepared(NamedTuple):
    """An image at the model's size, with its original height and width."""

    pixels: np.ndarray
    size: tuple[int, int]

    def restore(self, boxes: np.ndarray) -> np.ndarray:
        """Return boxes in the pixels of the original image."""
        return (boxes / np.tile(self.pixels.shape[1::-1], 2) * np.tile(self.size[::-1], 2)).astype(np.float32)


class Model:
    """A detector with its preprocessing.

    Attributes:
        thresholds: Each class's score from which a detection is worth showing, by name.
    """

    def __init__(
        self, detector: Detector, precision: str = "auto", thresholds: Mapping[str, float] | None = None
    ) -> None:
        self.detector = detector
        self.thresholds = {name: (thresholds or {}).get(name, DEFAULT_THRESHOLD) for name in self.class_names}
        self.device = detector.implied.device
        self.precision = choose_precision(self.device, precision)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes that labels index."""
        return self.detector.classes.names

    def __repr__(self) -> str:
        return f"Model({self.detector.architecture.backbone}, {len(self.class_names):,} classes, on {self.device})"

    def __call__(self, image: Picture, min_score: float = MIN_SCORE, max_detections: int | None = None) -> Prediction:
        """Detect objects in a file, a PIL image, or an `(H, W, 3)` RGB or `(H, W)` grey array of bytes."""
        return self._detect([self.prepare(_pixels(image))], min_score, max_detections)[0]

    def proposals(self, image: Picture, count: int) -> Tensor:
        """Return the `(count, 4)` regions that the box head would judge, in the image's pixels. Zeros are padding."""
        prepared = self.prepare(_pixels(image))
        batch, sizes = stack([prepared.pixels], _canvas(prepared))
        with autocast(self.device, self.precision):
            boxes = self.detector.proposals(batch.to(self.device), sizes.to(self.device), count)[0]
        return torch.from_numpy(prepared.restore(boxes.cpu().numpy()))

    def prepare(self, image: np.ndarray) -> Prepared:
        """Resize RGB bytes for `stream`. Safe to call from several threads."""
        architecture, size = self.detector.architecture, (image.shape[0], image.shape[1])
        height, width = scaled_sizes(np.array(size), architecture.short_edge, architecture.long_edge)
        return Prepared(resize(image, height, width), size)

    def stream(
        self, images: Iterable[tuple[int, Prepared]], min_score: float, max_detections: int | None
    ) -> Iterator[tuple[int, Prediction]]:
        """Detect in numbered images, in any order.

        A batch holds images of one padded size, so that an image's detections do not depend on its neighbours.
        """
        waiting: dict[tuple[int, ...], dict[int, Prepared]] = defaultdict(dict)

        def flush(canvas: tuple[int, ...]) -> Iterator[tuple[int, Prediction]]:
            batch = waiting.pop(canvas)
            return zip(batch, self._detect(list(batch.values()), min_score, max_detections), strict=True)

        for number, image in images:
            waiting[_canvas(image)][number] = image
            if len(waiting[_canvas(image)]) == (8 if self.device.type == "cuda" else 4):
                yield from flush(_canvas(image))
        for canvas in list(waiting):
            yield from flush(canvas)

    def _detect(self, images: list[Prepared], min_score: float, max_detections: int | None) -> list[Prediction]:
        count = self.detector.architecture.max_detections if max_detections is None else max_detections
        if count < 1 or not 0 <= min_score <= 1:
            raise InputError("max_detections must be at least 1, and min_score between 0 and 1.")
        batch, sizes = stack([image.pixels for image in images], _canvas(images[0]))
        with autocast(self.device, self.precision), memory_advice("Lower --max-detections, or use --device cpu."):
            found = self.detector.detect(batch.to(self.device), sizes.to(self.device), count)
        predictions = []
        for image, boxes, scores, labels in zip(images, *(tensor.cpu().numpy() for tensor in found), strict=True):
            kept = (scores >= min_score) & (scores > 0)
            names = [self.class_names[label] for label in labels[kept]]
            predictions.append(Prediction(image.restore(boxes[kept]), scores[kept], labels[kept], names, image.size))
        return predictions


def load_model(run: PathLike, device: str = "auto", precision: str = "auto") -> Model:
    """Open a run's folder or its `model.safetensors`."""
    target = choose_device(device)
    return Model(read_model(Path(run)).place(target), precision, read_about(Path(run)).thresholds)


def _canvas(image: Prepared) -> tuple[int, ...]:
    return tuple(padded_sizes(np.array(image.pixels.shape[:2])).tolist())


def _pixels(image: Picture) -> np.ndarray:
    if isinstance(image, Image.Image):
        return to_rgb(image)
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    array = np.asarray(image)
    if array.dtype != np.uint8 or not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"An image array must be (H, W, 3) RGB uint8, but this one is {array.shape} {array.dtype}.")
    return to_rgb(Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array))

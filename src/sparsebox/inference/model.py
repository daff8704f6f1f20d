"""A loaded model, callable on one image or on a stream of them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from sparsebox.data.detections import ScoredBoxes, rows_of
from sparsebox.data.images import read_image, to_rgb
from sparsebox.errors import InputError, counted
from sparsebox.files import PathLike
from sparsebox.inference.fusion import best_first, fuse
from sparsebox.inference.model_file import read_about, read_model
from sparsebox.inference.pixels import padded_sizes, resize, scaled_sizes, stack
from sparsebox.models import Detector
from sparsebox.ops.hardware import autocast, choose_device, choose_precision
from sparsebox.ops.memory import memory_advice
from sparsebox.typed import Typed, within

MIN_SCORE = 0.001  # low, because average precision counts the weak detections too
DEFAULT_THRESHOLD = 0.5  # of a class for which held-out images gave none
SCALES = (0.8, 1.0, 1.25)  # of test-time augmentation; within what training shows, or little beyond it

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

    def _repr_html_(self) -> str:
        from sparsebox.reports.notebook import prediction_html

        return prediction_html(self.boxes, self.scores, self.labels, self.names, self.size)


class View(NamedTuple):
    """An image as the network sees it, with its original height and width."""

    pixels: np.ndarray
    size: tuple[int, int]
    mirrored: bool

    @property
    def canvas(self) -> tuple[int, ...]:
        """Its height and width with padding."""
        return tuple(padded_sizes(np.array(self.pixels.shape[:2])).tolist())

    def restore(self, boxes: np.ndarray) -> np.ndarray:
        """Return boxes in the pixels of the original image."""
        shares = boxes / np.tile(self.pixels.shape[1::-1], 2)
        if self.mirrored:
            shares = shares[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
        return (shares * np.tile(self.size[::-1], 2)).astype(np.float32)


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
        self._views = [(1.0, False)]

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes that labels index."""
        return self.detector.classes.names

    def __repr__(self) -> str:
        classes = counted(len(self.class_names), "class")
        return f"Model({self.detector.architecture.backbone}, {classes}, on {self.device})"

    def augmented(self, flip: bool = True, scales: Sequence[float] | str = SCALES) -> "Model":
        """Return the model with test-time augmentation: it fuses what it finds at each scale, and in the mirror."""
        chosen, model = _Views(flip, scales), copy(self)  # type: ignore[arg-type]
        model._views = list(product(dict.fromkeys(chosen.scales), [False, True][: 1 + chosen.flip]))
        return model

    def __call__(self, image: Picture, min_score: float = MIN_SCORE, max_detections: int | None = None) -> Prediction:
        """Detect objects in a file, a PIL image, or an `(H, W, 3)` RGB or `(H, W)` grey array of bytes."""
        return self._detect([self.prepare(_pixels(image))], min_score, max_detections)[0]

    def confident(self, image: Picture, max_detections: int | None = None) -> Prediction:
        """Like calling the model, for only the detections that reach their class's threshold."""
        thresholds = np.array(list(self.thresholds.values()))
        return self._detect([self.prepare(_pixels(image))], thresholds, max_detections)[0]

    def proposals(self, image: Picture, count: int) -> Tensor:
        """Return the `(count, 4)` regions that the box head would judge, in the image's pixels. Zeros are padding."""
        view = self.prepare(_pixels(image))[0]
        batch, sizes = stack([view.pixels], view.canvas)
        with autocast(self.device, self.precision):
            boxes = self.detector.proposals(batch.to(self.device), sizes.to(self.device), count)[0]
        return torch.from_numpy(view.restore(boxes.cpu().numpy()))

    def prepare(self, image: np.ndarray) -> list[View]:
        """Resize RGB bytes for `stream`. Safe to call from several threads."""
        architecture, size, views = self.detector.architecture, (image.shape[0], image.shape[1]), []
        for scale, mirrored in self._views:
            if not mirrored:
                edges = round(scale * architecture.short_edge), round(scale * architecture.long_edge)
                pixels = resize(image, *scaled_sizes(np.array(size), *edges))
            views.append(View(pixels[:, ::-1].copy() if mirrored else pixels, size, mirrored))
        return views

    def stream(
        self, images: Iterable[tuple[int, list[View]]], min_score: float, max_detections: int | None
    ) -> Iterator[tuple[int, Prediction]]:
        """Detect in numbered images, in any order.

        A batch holds images of one padded size, so that an image's detections do not depend on its neighbours.
        """
        waiting: dict[tuple, dict[int, list[View]]] = defaultdict(dict)

        def flush(canvases: tuple) -> Iterator[tuple[int, Prediction]]:
            batch = waiting.pop(canvases)
            return zip(batch, self._detect(list(batch.values()), min_score, max_detections), strict=True)

        for number, views in images:
            canvases = tuple(view.canvas for view in views)
            waiting[canvases][number] = views
            if len(waiting[canvases]) == (8 if self.device.type == "cuda" else 4):
                yield from flush(canvases)
        for canvases in list(waiting):
            yield from flush(canvases)

    def _detect(
        self, images: list[list[View]], min_score: float | np.ndarray, max_detections: int | None
    ) -> list[Prediction]:
        count = self.detector.architecture.max_detections if max_detections is None else max_detections
        lowest = np.broadcast_to(min_score, len(self.class_names))
        if count < 1 or not ((lowest >= 0) & (lowest <= 1)).all():
            raise InputError("max_detections must be at least 1, and min_score between 0 and 1.")
        found, *others = (self._detect_in(views, count) for views in zip(*images, strict=True))
        if others:
            found = best_first(fuse([found, *others], np.ones((len(self._views), len(lowest)))), count)
        found, predictions = found[found.score >= lowest[found.label]], []
        for views, rows in zip(images, rows_of(found.image, len(images)), strict=True):
            boxes, scores, labels = found.xyxy[rows], found.score[rows], found.label[rows].astype(np.int64)
            names = [self.class_names[label] for label in labels]
            predictions.append(
                Prediction(boxes.astype(np.float32), scores.astype(np.float32), labels, names, views[0].size)
            )
        return predictions

    def _detect_in(self, views: Sequence[View], count: int) -> ScoredBoxes:
        batch, sizes = stack([view.pixels for view in views], views[0].canvas)
        with autocast(self.device, self.precision), memory_advice("Lower --max-detections, or use --device cpu."):
            found = self.detector.detect(batch.to(self.device), sizes.to(self.device), count)
        boxes, scores, labels = (tensor.cpu().numpy() for tensor in found)
        boxes, real = np.stack(list(map(View.restore, views, boxes))), scores > 0
        return ScoredBoxes(real.nonzero()[0], labels[real], boxes[real], scores[real])


@dataclass(frozen=True)
class _Views(Typed):
    flip: bool
    scales: tuple[float, ...] = within(SCALES, 0.25, 4)


def load_model(run: PathLike, device: str = "auto", precision: str = "auto") -> Model:
    """Open a run's folder or its `model.safetensors`."""
    target = choose_device(device)
    return Model(read_model(Path(run)).place(target), precision, read_about(Path(run)).thresholds)


def _pixels(image: Picture) -> np.ndarray:
    if isinstance(image, Image.Image):
        return to_rgb(image)
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    array = np.asarray(image)
    if array.dtype != np.uint8 or not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"An image array must be (H, W, 3) RGB uint8, but this one is {array.shape} {array.dtype}.")
    return to_rgb(Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array))

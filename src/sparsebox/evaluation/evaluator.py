"""Scoring batch by batch, for other people's training loops."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparsebox.data import Boxes, Classes, Coverage, Dataset, Images, Labels, Source, State
from sparsebox.data.detections import ScoredBoxes, check_numbers
from sparsebox.errors import InputError, unknown
from sparsebox.evaluation.matching import match
from sparsebox.evaluation.protocols import choose_protocol
from sparsebox.evaluation.scores import Scores

_BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
_OPTIONAL = {"iscrowd": "crowd", "crowd": "crowd", "ignore": "ignore", "difficult": "difficult", "area": "area"}
_STATES = {"verified": State.ABSENT, "unknown": State.UNKNOWN, "partial": State.PARTIAL}  # a box outranks ABSENT


class _Image(NamedTuple):
    found: ScoredBoxes
    boxes: Boxes
    labels: Labels
    lists_verified: bool


class Evaluator:
    """Collects predictions and targets as arrays, tensors or lists, and scores them.

    Args:
        classes: Names for the labels, as a list from 0 or a mapping. Without any, labels are their own names.
        protocol: `voc07`, `voc`, `coco`, `lvis` or `openimages`.
        iou: One IoU threshold in place of the protocol's.
        max_detections: In place of the protocol's limit.
        box_format: `xyxy`, `xywh` or `cxcywh`.
    """

    def __init__(
        self,
        classes: Sequence[str] | Mapping[int, str] | None = None,
        protocol: str = "coco",
        *,
        iou: float | None = None,
        max_detections: int | None = None,
        box_format: str = "xyxy",
    ) -> None:
        if box_format not in _BOX_FORMATS:
            raise InputError(unknown("box format", box_format, _BOX_FORMATS))
        self._names = None if classes is None else dict(classes if isinstance(classes, Mapping) else enumerate(classes))
        if self._names and len(set(self._names.values())) < len(self._names):
            raise InputError("Two classes have one name. Give each its own.")
        self._protocol, self._box_format = choose_protocol(protocol, iou, max_detections), box_format
        self._images: list[_Image] = []

    def __len__(self) -> int:
        return len(self._images)

    def update(self, predictions: Sequence[Mapping[str, Any]], targets: Sequence[Mapping[str, Any]]) -> None:
        """Add a batch, with one mapping for each image on either side. The values are copied.

        Args:
            predictions: `boxes` `(D, 4)`, `scores` and `labels`.
            targets: `boxes` `(M, 4)` and `labels`; optionally `iscrowd`, `difficult`, `ignore` and `area` for each
                box, and lists of labels that are `unknown` or `partial` in the image. With a list `verified`,
                every class that it lacks and that has no box is unknown.
        """
        if isinstance(predictions, Mapping) or isinstance(targets, Mapping) or len(predictions) != len(targets):
            raise InputError("Give two lists of equal length: one prediction and one target for each image.")
        pairs = enumerate(zip(predictions, targets, strict=True), len(self))
        self._images += [self._image(prediction, target, number) for number, (prediction, target) in pairs]

    def merge(self, other: "Evaluator") -> None:
        """Add the images of another evaluator, such as one that another process has pickled."""
        self._images += other._images

    def reset(self) -> None:
        """Forget every image."""
        self._images = []

    def compute(self, min_score: float | None = None) -> Scores:
        """Score all images so far."""
        found = _joined([image.found for image in self._images], ScoredBoxes)
        boxes = _joined([image.boxes for image in self._images], Boxes)
        labels = _joined([image.labels for image in self._images], Labels)
        seen = np.unique(np.concatenate([found.label, boxes.label, labels.label])).tolist()
        names = {label: str(label) for label in seen} if self._names is None else self._names
        if unnamed := [label for label in seen if label not in names]:
            raise InputError(f"Label {unnamed[0]} is not among the {len(names):,} classes. A list counts from 0.")
        ids = sorted(names)
        found, boxes, labels = (
            replace(table, label=np.searchsorted(ids, table.label)) for table in (found, boxes, labels)
        )
        source = np.array([image.lists_verified for image in self._images])
        coverages = [Coverage.EXHAUSTIVE, Coverage.IMAGE_LABELS] if source.any() else [Coverage.EXHAUSTIVE]
        sources = tuple(Source("arrays", "arrays", Path(), np.full(len(ids), kind, np.uint8)) for kind in coverages)
        images = Images(list(range(len(self))), [""] * len(self), source=source)
        truth = Dataset(Classes(tuple(names[id] for id in ids), tuple(ids)), images, boxes, sources, labels)
        return Scores(match(truth, found, self._protocol, min_score), min_score=min_score)

    def _image(self, prediction: Mapping[str, Any], target: Mapping[str, Any], number: int) -> _Image:
        place = f"Image {number}, prediction"
        xyxy = self._corners(prediction, place)
        score, label = (_column(prediction, key, place, len(xyxy)) for key in ("scores", "labels"))
        check_numbers(xyxy, score, lambda row: f"{place} {row}")
        found = ScoredBoxes(np.zeros(len(xyxy)), _whole(label, place), xyxy, score)

        where = f"Image {number}, target"
        xyxy = self._corners(target, where)
        if not (np.isfinite(xyxy).all() and (xyxy[:, 2:] >= xyxy[:, :2]).all()):
            raise InputError(f"{where}: a box is not finite, or ends before it starts. Check `box_format`.")
        optional = {name: _column(target, key, where, len(xyxy)) for key, name in _OPTIONAL.items() if key in target}
        label = _whole(_column(target, "labels", where, len(xyxy)), where)
        boxes = Boxes(np.zeros(len(xyxy)), label, xyxy, **optional)
        states = {
            label: state
            for key, state in _STATES.items()
            if key in target
            for label in _whole(_column(target, key, where), where).tolist()
        }
        labels = Labels(np.zeros(len(states)), np.array(list(states)), np.array(list(states.values())))
        return _Image(found, boxes, labels, "verified" in target)

    def _corners(self, record: Mapping[str, Any], place: str) -> np.ndarray:
        values = _array(record, "boxes", place)
        if values.size and (values.ndim != 2 or values.shape[1] != 4):
            raise InputError(f"{place}: `boxes` has the shape {values.shape}. Give (boxes, 4).")
        values = values.reshape(-1, 4)
        if self._box_format == "cxcywh":
            values[:, :2] -= values[:, 2:] / 2
        if self._box_format != "xyxy":
            values[:, 2:] += values[:, :2]
        return values


def _array(record: Mapping[str, Any], key: str, place: str) -> np.ndarray:
    if key not in record:
        raise InputError(f"{place} has no `{key}`. Add it, as an empty list if there is none.")
    values = record[key]
    if hasattr(values, "detach"):  # a tensor, perhaps on a GPU or of a type that NumPy lacks
        values = values.detach().cpu().double().numpy()
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{place}: `{key}` is no array of numbers. Give an array, a tensor or a list.") from None


def _column(record: Mapping[str, Any], key: str, place: str, rows: int | None = None) -> np.ndarray:
    values = _array(record, key, place).ravel()
    if rows is not None and len(values) != rows:
        raise InputError(f"{place} has {rows} boxes and {len(values)} `{key}`. Give one for each box.")
    return values


def _whole(labels: np.ndarray, place: str) -> np.ndarray:
    if not ((labels == np.rint(labels)) & (abs(labels) < 2**31)).all():
        raise InputError(f"{place}: labels must be whole numbers of at most 32 bits. Are they swapped with scores?")
    return labels.astype(np.int32)


def _joined(tables: list[Any], kind: Any) -> Any:
    """Join one table for each image, and number the images."""
    image = np.repeat(np.arange(len(tables)), np.array(list(map(len, tables)), int))
    return replace(kind.concat([kind.empty(), *tables]), image=image)

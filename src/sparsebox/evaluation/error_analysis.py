"""Why detections were wrong: the kinds of error, and the confusion between classes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparsebox.data import Dataset
from sparsebox.data.detections import ScoredBoxes
from sparsebox.evaluation.compiled import kernel
from sparsebox.evaluation.matching import Matches, own_area, shared_area

KINDS = ("class", "localisation", "duplicate", "background", "missed")
NEAR = 0.1  # the IoU below which a detection has nothing to do with a box


@dataclass(frozen=True, eq=False)
class Errors:
    """The errors of the detections above a score.

    Attributes:
        names: The `K` classes of the truth.
        counts: `(K, 5)` errors of each of `KINDS`. The first four are false positives, under the detection's class.
        confusion: `(K + 1, K + 1)` counts, with true classes in rows and detected ones in columns. The last
            row holds the false positives that are no confusion, and the last column the boxes that nothing found.
        detections: The rows of the false positives in `Scores.matches.found`, by class and falling score.
        kinds: Each one's index into `KINDS`.
        missed: The rows of the missed boxes in `Scores.matches.truth.boxes`.
    """

    names: tuple[str, ...]
    counts: np.ndarray
    confusion: np.ndarray
    detections: np.ndarray
    kinds: np.ndarray
    missed: np.ndarray

    @property
    def total(self) -> dict[str, int]:
        """The number of errors of each kind."""
        return dict(zip(KINDS, self.counts.sum(0).tolist(), strict=True))

    def to_json(self) -> dict[str, Any]:
        """Return the counts, with only the filled cells of the matrix. None is its last row or column."""
        names, rows = [*self.names, None], zip(self.names, self.counts.tolist(), strict=True)
        return {
            "total": self.total,
            "classes": {name: dict(zip(KINDS, row, strict=True)) for name, row in rows if any(row)},
            "confusion": [
                {"truth": names[row], "detected": names[column], "count": int(self.confusion[row, column])}
                for row, column in np.argwhere(self.confusion)
            ],
        }


class Neighbours(NamedTuple):
    """`(2, D)` the true box that each detection overlaps most, or -1, and the IoU: of its class, then of another."""

    box: np.ndarray
    iou: np.ndarray


def neighbours(truth: Dataset, found: ScoredBoxes, usable: np.ndarray, margin: float) -> Neighbours:
    """Return each detection's nearest among the true boxes that a mask allows."""
    rows = np.flatnonzero(usable)
    boxes = truth.boxes[rows]
    starts = np.searchsorted(boxes.image, np.arange(len(truth) + 1))
    box, iou = np.full((2, len(found)), -1), np.zeros((2, len(found)))
    _nearest(found.image, found.label, found.xyxy, starts, boxes.label, boxes.xyxy, margin, box, iou)
    return Neighbours(np.append(rows, -1)[box], iou)


@kernel
def _nearest(
    image: np.ndarray,
    label: np.ndarray,
    xyxy: np.ndarray,
    starts: np.ndarray,
    true_label: np.ndarray,
    true_xyxy: np.ndarray,
    margin: float,
    nearest: np.ndarray,
    best: np.ndarray,
) -> None:
    for at in range(len(image)):
        area = own_area(xyxy, at, margin)
        for box in range(starts[image[at]], starts[image[at] + 1]):
            shared = shared_area(xyxy, at, true_xyxy, box, margin)
            if shared > 0:
                iou = shared / (area + own_area(true_xyxy, box, margin) - shared)
                other = 0 if true_label[box] == label[at] else 1
                if iou > best[other, at]:
                    nearest[other, at], best[other, at] = box, iou


def find_errors(matches: Matches, score: float) -> Errors:
    """Sort each false positive into the first kind that fits: duplicate, class, localisation, background."""
    truth, wanted, threshold = matches.truth, matches.counted[:, 0], matches.thresholds[0]
    classes, true_label = len(truth.classes), truth.boxes.label
    rows = matches.row[(matches.miss & 1).astype(bool) & (matches.score > score)]
    wrong = matches.found[rows]
    (same, other), (same_iou, other_iou) = neighbours(truth, wrong, wanted, matches.protocol.margin)
    duplicate = same_iou >= threshold
    confused = ~duplicate & (other_iou >= threshold)
    misplaced = ~duplicate & ~confused & (same_iou >= NEAR)
    kinds = np.argmax([confused, misplaced, duplicate, np.ones(len(rows), bool)], axis=0)

    hit = matches.found_at > score
    unfound = wanted & ~hit
    missed = unfound.copy()
    missed[other[confused]] = missed[same[misplaced]] = False
    counts = np.zeros((classes, len(KINDS)), np.int64)
    np.add.at(counts, (wrong.label, kinds), 1)
    counts[:, -1] = np.bincount(true_label[missed], minlength=classes)

    # A box that its own class did not find is confused with the class of the best detection on it.
    rivals = np.flatnonzero(confused)
    rivals = rivals[unfound[other[rivals]]]
    rivals = rivals[np.argsort(-wrong.score[rivals], kind="stable")]
    rivals = rivals[np.unique(other[rivals], return_index=True)[1]]
    detected = np.where(hit, true_label, classes)
    detected[other[rivals]] = wrong.label[rivals]
    confusion = np.zeros((classes + 1, classes + 1), np.int64)
    np.add.at(confusion, (true_label[wanted], detected[wanted]), 1)
    confusion[classes, :classes] = np.bincount(np.delete(wrong.label, rivals), minlength=classes)
    return Errors(truth.classes.names, counts, confusion, rows, kinds, np.flatnonzero(missed))

"""The type of pseudo labels, and the filter that tells an unlabelled object from a labelled one or a mistake."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from sparsebox.boxes import NEAR_IOU, aiou, iou, nearby
from sparsebox.data import Boxes, Dataset, State
from sparsebox.data.detections import ScoredBoxes, rows_of
from sparsebox.data.tables import column

SAME_IOU = 0.7  # with a box or a better detection of another class: the same object
INSIDE = 0.8  # within a box of its own class: a piece of that object


class Verdict(IntEnum):
    """What the ground truth says of a detection."""

    HIT = 0  # it is a labelled object
    WRONG = 1  # it lies on a labelled object, or in an image where its class is verified
    OPEN = 2  # nothing: it may be an unlabelled object
    VOID = 3  # it lies in a crowd, or the model prefers another class there


@dataclass(frozen=True, eq=False)
class PseudoLabels(ScoredBoxes):
    """A teacher's boxes under a dataset's indices, each with its `Verdict`."""

    verdict: np.ndarray = column(np.uint8, fill=Verdict.OPEN)

    @classmethod
    def of(cls, boxes: ScoredBoxes | Boxes) -> Self:
        """Take boxes as unlabelled objects, with no filter. Those without a score, such as an oracle's, are certain."""
        return cls(boxes.image, boxes.label, boxes.xyxy, getattr(boxes, "score", np.ones(len(boxes))))

    def select(self, thresholds: np.ndarray | float, verdict: Verdict = Verdict.OPEN) -> Self:
        """Return the unlabelled objects that reach a confidence threshold: one for all classes, or `(K,)`."""
        lowest = thresholds[self.label] if isinstance(thresholds, np.ndarray) else thresholds
        return self[(self.verdict == verdict) & (self.score >= lowest)]

    def as_boxes(self, ignore: np.ndarray | bool = False) -> Boxes:
        """Return boxes to train on. Those that `ignore` marks are neither positives nor background."""
        return Boxes(self.image, self.label, self.xyxy, ignore=np.full(len(self), ignore))


@dataclass(frozen=True)
class Filter:
    """Decides which detections may be unlabelled objects.

    Attributes:
        iou: Above this overlap with a box of its class, a detection is that object.
        duplicates: Also rule out pieces of an object, detections in a crowd, and the weaker detections of one object.
        trust_states: A detection is wrong in an image where its class is verified.
    """

    iou: float = NEAR_IOU
    duplicates: bool = True
    trust_states: bool = True

    def judge(self, dataset: Dataset, found: ScoredBoxes) -> PseudoLabels:
        """Give each detection its verdict, and keep their order. Only a `Ranking` tells hits from wrong ones."""
        verdict = np.full(len(found), Verdict.OPEN, np.uint8)
        related = dataset.classes.ancestors | dataset.classes.ancestors.T
        for image, rows in enumerate(rows_of(found.image, len(dataset))):
            if len(rows):
                verdict[rows] = self._in_image(found[rows], dataset.boxes_of(image), related)
        if self.trust_states:
            verified = dataset.states_at(found.image, found.label) >= State.ABSENT
            verdict[verified & (verdict == Verdict.OPEN)] = Verdict.WRONG
        return PseudoLabels(found.image, found.label, found.xyxy, found.score, verdict)

    def _in_image(self, found: ScoredBoxes, truth: Boxes, related: np.ndarray) -> np.ndarray:
        verdict = np.empty(len(found), np.uint8)
        for rows, others in nearby(found.xyxy, truth.xyxy):
            verdict[rows] = self._by_truth(found[rows], truth[others], related)
        if self.duplicates:
            for rows, others in nearby(found.xyxy, found.xyxy):
                verdict[rows[_beaten(found[rows], found[others], related)]] = Verdict.VOID
        return verdict

    def _by_truth(self, found: ScoredBoxes, truth: Boxes, related: np.ndarray) -> np.ndarray:
        same = found.label[:, None] == truth.label
        on_box = iou(found.xyxy, truth.xyxy) > np.where(same, self.iou, max(SAME_IOU, self.iou))
        in_region = np.zeros_like(on_box)
        if self.duplicates:
            inside = aiou(found.xyxy, truth.xyxy)
            on_box |= same & (inside > INSIDE)
            in_region = (inside > 0.5) & (truth.ignore | (truth.crowd & same))
        excused = truth.regions | truth.difficult | related[np.ix_(found.label, truth.label)]
        void = in_region | (on_box & excused)
        return np.select([void.any(1), on_box.any(1)], [Verdict.VOID, Verdict.WRONG], Verdict.OPEN)


PAPER_FILTER = Filter(iou=0.8, duplicates=False)  # Algorithm 2, lines 1 to 7


def _beaten(found: ScoredBoxes, others: ScoredBoxes, related: np.ndarray) -> np.ndarray:
    """Of several detections of one object, only the best can be that object."""
    same = found.label[:, None] == others.label
    rivals = np.where(same, aiou(found.xyxy, others.xyxy) > INSIDE, iou(found.xyxy, others.xyxy) > SAME_IOU)
    return (rivals & ~related[np.ix_(found.label, others.label)] & (found.score[:, None] < others.score)).any(1)

"""What a model's detections say about the objects that a dataset's labels lack.

The labelled objects are taken as a random sample of all objects. So the model's mistakes on them tell its precision,
and the share of its best detections that hit a box tells how many objects were labelled.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from sparsebox.boxes import NEAR_IOU, aiou, iou, nearby
from sparsebox.data import Boxes, State
from sparsebox.data.detections import ScoredBoxes
from sparsebox.evaluation.scores import Scores

SAME_IOU = 0.7  # with a box or a better detection of another class: the same object
INSIDE = 0.8  # within a box of its own class: a piece of that object
TOP_RECALL, MIN_HITS = 0.25, 5  # the best detections are those down to this recall, and at least this many hits


class Verdict(IntEnum):
    """What the labels say of a detection."""

    HIT = 0  # it is a labelled object
    WRONG = 1  # it lies on a labelled object, or in an image where its class is verified
    OPEN = 2  # nothing: it may be an unlabelled object
    VOID = 3  # it lies in a crowd, or the model prefers another class there


@dataclass(frozen=True, eq=False)
class Judged:
    """Detections by class and then by falling score, with a `Verdict` each, and each class's number of true boxes."""

    found: ScoredBoxes
    verdict: np.ndarray
    boxes: np.ndarray

    def of(self, label: int) -> tuple[slice, np.ndarray]:
        """Return a class's rows, and `(3, D)` running counts of its hits, wrong and open detections."""
        rows = slice(*np.searchsorted(self.found.label, [label, label + 1]))
        return rows, (self.verdict[rows] == np.arange(3)[:, None]).cumsum(1)

    def labelled_shares(self) -> np.ndarray:
        """Estimate the share of each class's objects that have a box. It is NaN where the model finds too few."""
        shares = np.full(len(self.boxes), np.nan)
        for label, count in enumerate(self.boxes.tolist()):
            _, counts = self.of(label)
            at = np.searchsorted(counts[0], max(MIN_HITS, TOP_RECALL * count))
            if at < counts.shape[1]:
                hits, wrong, unjudged = counts[:, at]
                shares[label] = (hits + wrong) / (hits + wrong + unjudged)
        return shares


def judge(scores: Scores, min_score: float, *, near: float = NEAR_IOU, trust: bool = True) -> Judged:
    """Judge `matched` detections from `min_score` up. Without `trust`, no class counts as verified."""
    matches = scores.matches
    kept, truth = matches.score >= min_score, matches.truth
    found, hit = matches.found[matches.row[kept]], (matches.hit[kept] & 1).astype(bool)
    verdict = np.full(len(found), Verdict.OPEN, np.uint8)
    kin = truth.classes.ancestors | truth.classes.ancestors.T
    order = np.argsort(found.image, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(found.image[order])) + 1) if len(found) else ():
        verdict[rows] = _in_image(found[rows], truth.boxes_of(found.image[rows[0]]), kin, near)
    if trust:
        verdict[(verdict == Verdict.OPEN) & (truth.states_at(found.image, found.label) >= State.ABSENT)] = Verdict.WRONG
    verdict[hit] = Verdict.HIT
    return Judged(found, verdict, matches.counts[:, 0])


def _in_image(found: ScoredBoxes, boxes: Boxes, kin: np.ndarray, near: float) -> np.ndarray:
    verdict = np.empty(len(found), np.uint8)
    for rows, others in nearby(found.xyxy, boxes.xyxy):
        verdict[rows] = _by_labels(found[rows], boxes[others], kin, near)
    for rows, others in nearby(found.xyxy, found.xyxy):
        verdict[rows[_beaten(found[rows], found[others], kin)]] = Verdict.VOID
    return verdict


def _by_labels(found: ScoredBoxes, boxes: Boxes, kin: np.ndarray, near: float) -> np.ndarray:
    overlap, inside = iou(found.xyxy, boxes.xyxy), aiou(found.xyxy, boxes.xyxy)
    own, related = found.label[:, None] == boxes.label, kin[np.ix_(found.label, boxes.label)]
    region = boxes.regions | boxes.difficult
    on_box = np.where(own, (overlap > near) | (inside > INSIDE), overlap > max(SAME_IOU, near))
    void = (on_box & (region | related)).any(1) | ((inside > 0.5) & (boxes.ignore | (boxes.crowd & own))).any(1)
    return np.select([void, on_box.any(1)], [Verdict.VOID, Verdict.WRONG], Verdict.OPEN)


def _beaten(found: ScoredBoxes, others: ScoredBoxes, kin: np.ndarray) -> np.ndarray:
    """Of several detections of one object, only the best can be that object."""
    same = found.label[:, None] == others.label
    rivals = np.where(same, aiou(found.xyxy, others.xyxy) > INSIDE, iou(found.xyxy, others.xyxy) > SAME_IOU)
    return (rivals & ~kin[np.ix_(found.label, others.label)] & (found.score[:, None] < others.score)).any(1)

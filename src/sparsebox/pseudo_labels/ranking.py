"""What a teacher's detections in the training images say about the objects that the labels lack.

The labelled objects are taken as a random sample of all objects. So the teacher's mistakes on them tell its precision,
and the share of its best detections that hit a box tells how many objects were labelled.
"""

import numpy as np

from sparsebox.evaluation import Scores
from sparsebox.pseudo_labels.labels import Filter, Verdict
from sparsebox.pseudo_labels.thresholds import fit_threshold

TOP_RECALL, MIN_HITS = 0.25, 5  # the best detections are those down to this recall, and at least this many hits
MAX_RECALL = 0.8  # no threshold lies below the score at which this share of the labelled objects is found
SURPLUS = 1.25  # pseudo labels may outnumber those that the labelled share predicts by this factor


class Ranking:
    """The `matched` detections from `min_score` up.

    Attributes:
        labels: The detections, by class and then by falling score.
        boxes: `(K,)` numbers of ground-truth boxes.
    """

    def __init__(self, scores: Scores, min_score: float, filter: Filter) -> None:
        matches = scores.matches
        kept = matches.score >= min_score
        self.labels = filter.judge(matches.truth, matches.found[matches.row[kept]])
        self.labels.verdict[(matches.hit[kept] & 1).astype(bool)] = Verdict.HIT
        self.boxes = matches.counts[:, 0]

    def labelled_shares(self) -> np.ndarray:
        """Estimate the share of each class's objects that have a box. It is NaN where the teacher finds too few."""
        shares = np.full(len(self.boxes), np.nan)
        for label, boxes in enumerate(self.boxes.tolist()):
            _, hits, wrong, unlabelled = self._running_counts(label)
            at = np.searchsorted(hits, max(MIN_HITS, TOP_RECALL * boxes))
            if at < len(hits):
                shares[label] = (hits[at] + wrong[at]) / (hits[at] + wrong[at] + unlabelled[at])
        return shares

    def thresholds(self, precision: float) -> np.ndarray:
        """Return the `(K,)` lowest thresholds at which the labelled objects are found with a precision."""
        thresholds = np.empty(len(self.boxes))
        for label, share in enumerate(self.labelled_shares().tolist()):
            score, hits, wrong, unlabelled = self._running_counts(label)
            credible = (hits >= MIN_HITS) & (hits <= MAX_RECALL * self.boxes[label])
            credible &= unlabelled * share <= SURPLUS * hits * (1 - share)
            precisions = np.where(credible, hits / np.maximum(hits + wrong, 1), 0)
            thresholds[label] = fit_threshold(score, precisions, precision)
        return thresholds

    def _running_counts(self, label: int) -> tuple[np.ndarray, ...]:
        """Return a class's scores, and down to each the numbers of hits, wrong and open detections."""
        ranked = self.labels[slice(*np.searchsorted(self.labels.label, [label, label + 1]))]
        counts = [(ranked.verdict == verdict).cumsum() for verdict in (Verdict.HIT, Verdict.WRONG, Verdict.OPEN)]
        return ranked.score, *counts

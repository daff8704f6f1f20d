"""The score at which each class's detections reach a precision, on held-out images whose labels have gaps too."""

from typing import NamedTuple

import numpy as np

from sparsebox.evaluation import Scores

MIN_BOXES = 10  # with fewer held-out boxes, a class takes the median threshold of the others
DEFAULT_THRESHOLD = 0.5  # where no class has a threshold of its own


class Threshold(NamedTuple):
    """A class's threshold, `None` if no score is precise enough, and what it rests on."""

    score: float | None
    basis: str


def fit_thresholds(scores: Scores, precision: float) -> dict[str, Threshold]:
    """Return each class's lowest threshold that reaches a precision."""
    matches, fitted = scores.matches, {}
    for label, name in enumerate(matches.truth.classes.names):
        if matches.counts[label, 0] >= MIN_BOXES:
            span = slice(matches.starts[label], matches.starts[label + 1])
            score, hit, miss = matches.score[span], matches.hit[span] & 1, matches.miss[span] & 1
            curve = hit.cumsum() / np.maximum((hit + miss).cumsum(), 1)
            if name in scores.never_absent:
                curve = estimated_precision(hit, curve, int(matches.counts[label, 0]))
            # A threshold cannot part equal scores.
            reached = score[(curve >= precision) & (np.diff(score, append=-np.inf) != 0)]
            basis = "estimated precision" if name in scores.never_absent else "verified precision"
            fitted[name] = Threshold(float(reached[-1]) if len(reached) else None, basis)
    own = [threshold.score for threshold in fitted.values() if threshold.score is not None]
    fallback = Threshold(float(np.median(own)) if own else DEFAULT_THRESHOLD, "too few held-out boxes")
    return {name: fitted.get(name, fallback) for name in matches.truth.classes.names}


def estimated_precision(hit: np.ndarray, verified: np.ndarray, boxes: int) -> np.ndarray:
    """Estimate precision down a ranking of all detections, for a class that no image verifies as absent.

    Its `verified` precision is too high, since that never sees an image without the class. The share of all detections
    that hit a box is too low, by the share of objects that are boxed. The strongest detections give that share, if
    they are as precise in unverified images as in verified ones.
    """
    hitting = hit.cumsum() / np.arange(1, len(hit) + 1)
    if not hit.any():
        return hitting
    strongest = min(max(MIN_BOXES, boxes // 2, int(hit.argmax()) + 1), len(hit)) - 1
    return np.minimum(verified, hitting * verified[strongest] / hitting[strongest])

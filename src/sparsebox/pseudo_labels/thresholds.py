"""Fitting each class's confidence threshold, on images whose labels have gaps too."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from sparsebox.evaluation import Scores
from sparsebox.inference.predictor import DEFAULT_THRESHOLD

MIN_BOXES = 10  # with fewer held-out boxes, a class takes the median threshold of the others


class Threshold(NamedTuple):
    """A class's threshold, `None` if no score is precise enough, and what it rests on."""

    score: float | None
    basis: str


def fit_threshold(score: np.ndarray, precisions: np.ndarray, wanted: float) -> float:
    """Return the lowest of the falling scores at which the precision is as `wanted`, or else infinity."""
    last_of_equals = np.diff(score, append=-np.inf) != 0  # A threshold cannot part equal scores.
    return float(score[last_of_equals & (precisions >= wanted)].min(initial=np.inf))


def held_out_thresholds(scores: Scores, precision: float) -> dict[str, Threshold]:
    """Return each class's lowest threshold that reaches a precision in images that the teacher has not seen."""
    matches, fitted = scores.matches, {}
    names, estimated = matches.truth.classes.names, {*scores.never_absent, *scores.unjudged(-np.inf)}
    for label in np.flatnonzero(matches.counts[:, 0] >= MIN_BOXES).tolist():
        span = slice(matches.starts[label], matches.starts[label + 1])
        hit, miss = matches.hit[span] & 1, matches.miss[span] & 1
        precisions, basis = hit.cumsum() / np.maximum((hit + miss).cumsum(), 1), "verified precision"
        if names[label] in estimated:
            precisions = estimated_precision(hit, precisions, int(matches.counts[label, 0]))
            basis = "estimated precision"
        score = fit_threshold(matches.score[span], precisions, precision)
        fitted[names[label]] = Threshold(None if score == np.inf else score, basis)
    fallback = Threshold(_median(threshold.score for threshold in fitted.values()), "too few held-out boxes")
    return {name: fitted.get(name, fallback) for name in names}


def best_thresholds(scores: Scores, earlier: Mapping[str, float] | None = None) -> dict[str, float]:
    """Return the threshold of best F1 for each class that has enough boxes, and else its `earlier` one."""
    boxes = dict(zip(scores.matches.truth.classes.names, scores.matches.counts[:, 0], strict=True))
    fitted = {name: point.score for name, point in scores.thresholds().items() if point and boxes[name] >= MIN_BOXES}
    return dict.fromkeys(scores.classes, _median(fitted.values())) | dict(earlier or {}) | fitted


def _median(thresholds: Iterable[float | None]) -> float:
    scores = [score for score in thresholds if score is not None]
    return float(np.median(scores)) if scores else DEFAULT_THRESHOLD


def estimated_precision(hit: np.ndarray, verified: np.ndarray, boxes: int) -> np.ndarray:
    """Estimate precision down a ranking of all detections, for a class that is not verified in every image.

    Its `verified` precision is too high, since that never sees the other images. The share of all detections
    that hit a box is too low, by the share of objects that are boxed. The strongest detections give that share, if
    they are as precise in unverified images as in verified ones.
    """
    hitting = hit.cumsum() / np.arange(1, len(hit) + 1)
    if not hit.any():
        return hitting
    strongest = min(max(MIN_BOXES, boxes // 2, int(hit.argmax()) + 1), len(hit)) - 1
    return np.minimum(verified, hitting * verified[strongest] / hitting[strongest])

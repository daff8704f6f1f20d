"""Each class's score threshold, fitted on held-out images whose labels have gaps too."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sparsebox.evaluation import Scores
from sparsebox.evaluation.scores import Curve
from sparsebox.inference.predictor import DEFAULT_THRESHOLD

MIN_BOXES = 10  # with fewer held-out boxes, a class takes the median threshold of the others


class Threshold(NamedTuple):
    """A class's threshold, `None` if no score is precise enough, and what it rests on."""

    score: float | None
    basis: str


def fit_thresholds(scores: Scores, precision: float) -> dict[str, Threshold]:
    """Return each class's lowest threshold that reaches a precision."""
    fitted, estimated = {}, {*scores.never_absent, *scores.unjudged(-np.inf)}
    for name, curve in _curves(scores, estimated):
        reached = curve.score[curve.precision >= precision]
        basis = "estimated precision" if name in estimated else "verified precision"
        fitted[name] = Threshold(float(reached[-1]) if len(reached) else None, basis)
    fallback = Threshold(_median(threshold.score for threshold in fitted.values()), "too few held-out boxes")
    return {name: fitted.get(name, fallback) for name in scores.matches.truth.classes.names}


def best_thresholds(scores: Scores, earlier: Mapping[str, float] | None = None) -> dict[str, float]:
    """Return the threshold of best F1 for each class that has enough boxes, and else its `earlier` one."""
    boxes = dict(zip(scores.matches.truth.classes.names, scores.matches.counts[:, 0], strict=True))
    fitted = {name: point.score for name, point in scores.thresholds().items() if point and boxes[name] >= MIN_BOXES}
    return dict.fromkeys(scores.classes, _median(fitted.values())) | dict(earlier or {}) | fitted


def _median(thresholds: Iterable[float | None]) -> float:
    own = [score for score in thresholds if score is not None]
    return float(np.median(own)) if own else DEFAULT_THRESHOLD


def _curves(scores: Scores, estimated: Collection[str]) -> Iterator[tuple[str, Curve]]:
    """Yield the classes that have enough boxes, with a point for every distinct score."""
    matches = scores.matches
    for label in np.flatnonzero(matches.counts[:, 0] >= MIN_BOXES).tolist():
        name, boxes = matches.truth.classes.names[label], int(matches.counts[label, 0])
        span = slice(matches.starts[label], matches.starts[label + 1])
        score, hit, miss = matches.score[span], matches.hit[span] & 1, matches.miss[span] & 1
        precision = hit.cumsum() / np.maximum((hit + miss).cumsum(), 1)
        if name in estimated:
            precision = estimated_precision(hit, precision, boxes)
        ends = np.diff(score, append=-np.inf) != 0  # A threshold cannot part equal scores.
        yield name, Curve(score[ends], precision[ends], hit.cumsum()[ends] / boxes)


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

"""Precision and recall on fixed grids, so that a curve's size does not depend on the number of detections."""

import numpy as np

from sparsebox.evaluation import Scores

RECALLS = np.arange(51) / 50
CUTS = np.arange(20) / 20


def class_curves(scores: Scores) -> dict[str, np.ndarray]:
    """Return a row for each of `scores.classes`.

    `envelope` is the best precision at or beyond each of `RECALLS`. `precision` and `recall` count the detections
    above each of `CUTS`; where there are none, precision is NaN.
    """
    envelope, (precision, recall) = (
        np.zeros((len(scores.classes), len(RECALLS))),
        np.zeros((2, len(scores.classes), len(CUTS))),
    )
    for row, name in enumerate(scores.classes):
        curve = scores.curve(name)
        best = np.maximum.accumulate(np.append(curve.precision, 0)[::-1])[::-1]
        envelope[row] = best[np.searchsorted(curve.recall, RECALLS)]
        last = np.searchsorted(-curve.score, -CUTS) - 1
        precision[row], recall[row] = np.append(curve.precision, np.nan)[last], np.append(curve.recall, 0)[last]
    return {"envelope": envelope, "precision": precision, "recall": recall}


def mean_curves(curves: dict[str, np.ndarray], chosen: np.ndarray) -> dict[str, np.ndarray]:
    """Return the means of some rows, leaving out each NaN."""
    return {name: np.ma.masked_invalid(rows[chosen]).mean(0).filled(np.nan) for name, rows in curves.items()}

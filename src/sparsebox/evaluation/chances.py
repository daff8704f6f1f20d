"""The chance that a detection is right, where the labels leave some detections unjudged.

The chance is taken to be a logistic function of the score's logit. A right detection hits a box if its object is
labelled, and a wrong one is a false positive if its image is verified. All others go unjudged. A few dozen boxes fit
many such explanations, so all on a grid are averaged, each by how well it fits. The single best one jumps about.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

LOGITS = np.linspace(-6, 8, 29)  # the bins that scores are counted in
MIDPOINTS, MIDPOINT_SPREAD = np.linspace(-6, 6, 25), 1.5  # the logit at which half are right; 0 if calibrated
SLOPES, SLOPE_SPREAD = 2.0 ** np.arange(-1, 2.1, 0.5), 0.7  # 1 if calibrated; the spread is of its logarithm
LABELLED = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98])  # share of the right detections
VERIFIED = np.array([0.01, 0.1, 0.25, 0.45, 0.7, 0.95])  # share of the wrong ones
SURPRISE = 0.02  # of detections defy their score, so that no single one decides


class _Grid(NamedTuple):
    right: np.ndarray  # (curves, bins)
    log_prior: np.ndarray  # (curves, 1)
    log_outcomes: np.ndarray  # (bins, 3, verified, curves, labelled): of a hit, a false positive, or neither


@cache
def _grid() -> _Grid:
    midpoint, slope = (axis.reshape(-1, 1) for axis in np.meshgrid(MIDPOINTS, SLOPES))
    right = (1 - SURPRISE) / (1 + np.exp(slope * (midpoint - LOGITS)))
    log_prior = -((midpoint / MIDPOINT_SPREAD) ** 2 + (np.log(slope) / SLOPE_SPREAD) ** 2) / 2
    each = right.T[:, None, :, None]
    hit, miss = np.broadcast_arrays(each * LABELLED, (1 - each) * VERIFIED[:, None, None])
    outcomes = np.stack([hit, miss, 1 - hit - miss], 1)
    return _Grid(right, log_prior, np.log(outcomes.clip(min=1e-9)).astype(np.float32, order="C"))


def chances(score: np.ndarray, hit: np.ndarray, miss: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the chance that each of a class's detections is right, and the share of its objects that is labelled."""
    low, high = min(score.min(), 0), max(score.max(), 1)  # not every tool's scores are probabilities
    grid, score = _grid(), ((score - low) / (high - low)).clip(1e-9, 1 - 1e-9)
    logit = np.log(score / (1 - score))
    bins = np.digitize(logit, (LOGITS[1:] + LOGITS[:-1]) / 2)
    counts = np.bincount(3 * bins + np.select([hit, miss], [0, 1], 2), minlength=3 * len(LOGITS)).astype(np.float32)
    fits = counts.reshape(-1, 1, 3) @ grid.log_outcomes.reshape(len(LOGITS), 3, -1)
    fits = fits.reshape(len(LOGITS), len(VERIFIED), -1, len(LABELLED))
    # Mistakes in strange scenes may score higher than those in familiar ones. Each bin then needs its own verified
    # share, at the price that Akaike's criterion sets for a parameter.
    fit = grid.log_prior + np.maximum(fits.sum(0).max(0), fits.max(1).sum(0) - len(np.unique(bins[~hit])))
    weight = np.exp(fit - fit.max())
    weight /= weight.sum()
    return np.interp(logit, LOGITS, weight.sum(1) @ grid.right), float(weight.sum(0) @ LABELLED)

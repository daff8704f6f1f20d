"""Joining the overlapping detections of several members: models, or views of one image."""

from collections.abc import Sequence

import numpy as np

from sparsebox.data.detections import ScoredBoxes
from sparsebox.evaluation.compiled import blocks, in_parallel, kernel

METHODS = {"wbf": 0.55, "nms": 0.5}  # with the IoU above which each takes two boxes for one object


def fuse(
    members: Sequence[ScoredBoxes], weights: np.ndarray, method: str = "wbf", iou: float | None = None
) -> ScoredBoxes:
    """Return one detection for each object, by image and then by falling score.

    Boxes are taken by falling weighted score, and each joins the object of its class that it overlaps most. Weighted
    box fusion (Solovyev et al., 2021) averages an object's corners by weighted score. Its score is the weighted mean,
    over all members, of each one's best score for it, so that a member's own duplicates neither add nor dilute.
    Suppression keeps the first box, with its score times its member's weight over the class's greatest.

    Args:
        members: Detections under the same indices, with scores from 0 to 1.
        weights: `(members, K)`. A member with weight 0 does not vote on that class.
    """
    whole = weights.sum(0) if method == "wbf" else weights.max(0)
    found, member = ScoredBoxes.concat(members), np.repeat(np.arange(len(members)), list(map(len, members)))
    share = (weights / np.where(whole > 0, whole, 1))[member, found.label]
    score, pair = found.score * share, found.image.astype(np.int64) * weights.shape[1] + found.label
    order = _grouped(pair, score)
    order = order[share[order] > 0]
    starts = np.append(np.flatnonzero(np.diff(pair[order], prepend=-1)), len(order))
    xyxy, score, member, kept = found.xyxy.take(order, 0), score[order], member[order], np.zeros(len(order), bool)
    options = len(members), METHODS[method] if iou is None else float(iou), method == "wbf"
    in_parallel(lambda run: _fuse(xyxy, score, member, kept, starts[run[0] : run[1] + 1], *options), blocks(starts))
    objects = np.flatnonzero(kept)
    objects = objects[_grouped(found.image[order[objects]], score[objects])]
    rows = order[objects]
    return ScoredBoxes(found.image[rows], found.label[rows], xyxy.take(objects, 0), score[objects].clip(max=1))


def best_first(found: ScoredBoxes, most: int | None = None) -> ScoredBoxes:
    """Sort by image and then by falling score, and keep at most so many for each image."""
    found = found[_grouped(found.image, found.score)]
    return found if most is None else found[np.arange(len(found)) - np.searchsorted(found.image, found.image) < most]


def _grouped(group: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Return the order by group, then by falling score, then by row.

    NumPy sorts plain integers far faster than it finds a stable order, so each key carries its row in its low bits.
    A score gives up as many of its 52: below 500 million rows, it keeps those of a float32.
    """
    rows, bits = np.arange(len(score)), len(score).bit_length()
    mask = (1 << bits) - 1
    by_score = np.sort(~np.abs(score).view(np.int64) & ~mask | rows) & mask
    return by_score.take(np.sort(group.take(by_score).astype(np.int64) << bits | rows) & mask)


@kernel
def _fuse(
    xyxy: np.ndarray,
    score: np.ndarray,
    member: np.ndarray,
    kept: np.ndarray,
    starts: np.ndarray,
    members: int,
    threshold: float,
    average: bool,
) -> None:
    """Gather the objects of each group of rows in its first rows, and mark those as kept."""
    longest = 0
    for group in range(len(starts) - 1):
        longest = max(longest, starts[group + 1] - starts[group])
    mass, voted = np.empty(longest), np.empty((longest, members), np.bool_)
    for group in range(len(starts) - 1):
        first, objects = starts[group], 0
        for row in range(first, starts[group + 1]):
            x1, y1, x2, y2 = xyxy[row, 0], xyxy[row, 1], xyxy[row, 2], xyxy[row, 3]
            best, most = -1, threshold
            for at in range(first, first + objects):
                width = min(x2, xyxy[at, 2]) - max(x1, xyxy[at, 0])
                height = min(y2, xyxy[at, 3]) - max(y1, xyxy[at, 1])
                if width > 0 and height > 0:
                    both = (x2 - x1) * (y2 - y1) + (xyxy[at, 2] - xyxy[at, 0]) * (xyxy[at, 3] - xyxy[at, 1])
                    overlap = width * height / (both - width * height)
                    if overlap > most:
                        best, most = at, overlap
            if best < 0:
                best = first + objects
                for corner in range(4):
                    xyxy[best, corner] = xyxy[row, corner]
                for other in range(members):
                    voted[objects, other] = other == member[row]
                score[best], mass[objects], kept[best] = score[row], score[row], True
                objects += 1
            elif average and score[row] > 0:
                mass[best - first] += score[row]
                for corner in range(4):
                    xyxy[best, corner] += (xyxy[row, corner] - xyxy[best, corner]) * score[row] / mass[best - first]
                if not voted[best - first, member[row]]:
                    voted[best - first, member[row]] = True
                    score[best] += score[row]

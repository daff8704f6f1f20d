"""Telling a poor model from detections that were paired with the wrong truth. Good scores need no look."""

from collections import Counter
from dataclasses import replace

import numpy as np

from sparsebox.console import log
from sparsebox.data import Detections
from sparsebox.data.detections import ScoredBoxes
from sparsebox.errors import InputError, listing
from sparsebox.evaluation.error_analysis import Neighbours, neighbours
from sparsebox.evaluation.pairing import by_number
from sparsebox.evaluation.scores import Scores

_POOR = 0.1  # an AP50
_SAMPLE = 50_000  # the best detections are evidence enough
_OVERRIDE = "To score them as they are, give --trust-ids."


def check(scores: Scores, detections: Detections, label: np.ndarray, source: str) -> None:
    """Refuse detections that plainly belong to other images or to another class numbering.

    Args:
        label: Each scored detection's index into the classes of `detections`.
    """
    found, truth = scores.matches.found, scores.matches.truth
    strangers = detections.numbered and scores.skipped["classes"] > 0
    poor = 2 * sum(ap < _POOR for ap in scores.class_ap50.values()) >= len(scores.classes)
    if not (len(found) and scores.classes and (strangers or poor)):
        return
    rows = np.argsort(-found.score, kind="stable")[:_SAMPLE]
    best, usable = found[rows], scores.matches.counted[:, 0]
    near = neighbours(truth, best, usable, 0.0)
    if scores.ap50 < _POOR:
        _check_box_format(scores, best, source)
        _check_images(scores, detections, best, near, source)

    swaps, agreeing = _swapped_classes(truth.boxes.label, label[rows], near, 1 if strangers else 3)
    keys = detections.class_names or detections.class_ids
    if swaps:
        pairs = listing((f"{keys[detected]} on {truth.classes.names[true]!r}" for true, detected in swaps.items()), 3)
        cause = f"their boxes lie on objects of other classes ({pairs})"
    elif strangers and not agreeing:
        lacking = listing(keys[detected] for detected in np.unique(label[found.label < 0]))
        cause = f"the truth has no class {lacking}, and no other detection lies on an object of its class"
    else:
        return
    if not detections.numbered:
        log.warning("%s may have been named from the wrong class list: %s.", source, cause)
        return
    raise InputError(
        f"{source} follow another class numbering: {cause}. Give the model's class list with --model-names, or give "
        f"each record a category_name. {_OVERRIDE}"
    )


def _check_box_format(scores: Scores, best: ScoredBoxes, source: str) -> None:
    """Refuse boxes that were read as a corner and a size, and fit the truth far better as something else."""
    truth, usable = scores.matches.truth, scores.matches.counted[:, 0]
    best = best[: int(usable.sum())]
    first, size = best.xyxy[:, :2], best.xyxy[:, 2:] - best.xyxy[:, :2]

    def fitting(*corners: np.ndarray) -> int:
        return int((neighbours(truth, replace(best, xyxy=np.hstack(corners)), usable, 0.0).iou[0] >= 0.5).sum())

    least = max(10, len(best) / 5, 4 * fitting(best.xyxy))
    for meant, corners in {
        "two corners": (first, size),
        "a centre and a size": (first - size / 2, first + size / 2),
    }.items():
        if (count := fitting(*corners)) >= least:
            raise InputError(
                f"{source} seem to give each box as {meant}: read so, {count:,} of the best {len(best):,} lie on "
                f"their objects. COCO's bbox is [left, top, width, height]. Write them again. {_OVERRIDE}"
            )


def _check_images(scores: Scores, detections: Detections, best: ScoredBoxes, near: Neighbours, source: str) -> None:
    truth = scores.matches.truth
    if truth.images.size.all():
        if best.xyxy.max() <= 2 < truth.boxes.xyxy.max():
            raise InputError(f"{source} all lie within two pixels of the corner, so they are fractions. Give pixels.")
        outside = (best.xyxy[:, :2] >= truth.images.size[best.image, ::-1]).any(1).sum()
        if outside >= max(10, len(best) / 4):
            raise InputError(
                f"{source} belong to other images, or to these at another size: {outside:,} of {len(best):,} lie "
                f"wholly outside their image. {_OVERRIDE}"
            )
    sure = best.score > 0.5
    if sure.sum() < 20 or len(truth) < 10:
        return
    # Under the wrong ids, confident boxes fit their own image no better than they fit the next one.
    moved = replace(best[sure], image=(best.image[sure] + 1) % len(truth))
    chance = (neighbours(truth, moved, scores.matches.counted[:, 0], 0.0).iou >= 0.5).any(0).mean()
    if (near.iou[:, sure] >= 0.5).any(0).mean() <= 1.5 * chance + 0.05:
        cause = "their confident boxes fit the truth no better than chance"
        if by_number(detections) and len(detections.image_ids) < 0.9 * len(truth):
            raise InputError(
                f"{source} seem to belong to other images with the same ids: they cover {len(detections.image_ids):,} "
                f"of {len(truth):,} images, and {cause}. Check the truth and --split. {_OVERRIDE}"
            )
        log.warning("%s may belong to other images, or have another box format: %s.", source, cause)


def _swapped_classes(
    true_label: np.ndarray, label: np.ndarray, near: Neighbours, least: int
) -> tuple[dict[int, int], int]:
    """Let the best detection on each true box vote for what its class is called.

    Return the detections' class for each true class that goes by another, if most do, and the votes that agree.
    """
    agrees = near.iou[0] >= 0.5
    voters = np.flatnonzero(agrees | (near.iou[1] >= 0.5))
    boxes, first = np.unique(np.where(agrees, *near.box)[voters], return_index=True)
    voters, voted = voters[first], true_label[boxes]
    agreeing, totals = int(agrees[voters].sum()), Counter(voted.tolist())
    if not agreeing and len(voters) >= 4:
        least = 1
    against = Counter(zip(voted[~agrees[voters]].tolist(), label[voters[~agrees[voters]]].tolist(), strict=True))
    swaps = {
        true: detected
        for (true, detected), votes in against.most_common()
        if 3 * votes >= 2 * totals[true] >= 2 * least
    }
    # A model that calls everything by one class is poor, not renumbered.
    renamed = len(set(swaps.values()))
    plain = renamed >= 2 and 2 * renamed > sum(votes >= least for votes in totals.values())
    return swaps if plain else {}, agreeing

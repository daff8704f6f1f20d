"""Bringing detections into the truth's terms: its images, its classes and its unit of length."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from sparsebox.console import log
from sparsebox.data import Dataset, Detections
from sparsebox.data.detections import ScoredBoxes
from sparsebox.errors import InputError, listing, unknown
from sparsebox.evaluation.error_analysis import neighbours
from sparsebox.evaluation.pairing import AMBIGUOUS, by_number, find_classes, find_images, image_names, other_images
from sparsebox.evaluation.protocols import Protocol
from sparsebox.files import PathLike
from sparsebox.formats.detection_files import may_count_from_one
from sparsebox.formats.reading.class_files import read_classes
from sparsebox.formats.sizes import in_fractions, scaled, with_sizes


def image_rows(truth: Dataset, detections: Detections, protocol: Protocol, source: str) -> np.ndarray:
    """Return the truth's row for each image of the detections, or -1. Refuse if they are about other images."""
    rows = find_images(truth, detections)
    if (rows == AMBIGUOUS).any():
        name = image_names(detections)[int(np.argmax(rows == AMBIGUOUS))]
        raise InputError(
            f"{source} name an image {name!r}, which cannot be told from another of that name. Choose a split with "
            "--split, or give the detections the truth's own ids or paths, as `predict` on the dataset does."
        )
    known = int((rows >= 0).sum())
    if known < len(rows):
        # Among numbers, one stranger casts doubt on all the others.
        mostly = not by_number(detections) and 2 * known >= min(len(rows), len(truth))
        plausible = mostly or protocol.skips_other_images
        if not (known and plausible):
            raise other_images(truth, detections, rows, source)
    return rows


def counted_from_zero(
    truth: Dataset, detections: Detections, rows: np.ndarray, protocol: Protocol, names: PathLike | None, source: str
) -> Detections:
    """Lower by one the class numbers of COCO results that count a list from 1, if their boxes bear that out.

    Ultralytics' versions differ in this, and its file does not say. `names` is the list, if it is not the truth's.
    """
    listed = read_classes(Path(names).expanduser()) if names and not detections.numbered else truth.classes
    ids = cast(tuple[int, ...], detections.class_ids)
    if listed.ids != tuple(range(len(listed))) or not may_count_from_one(detections, len(listed)):
        return detections
    lowered = replace(detections, class_ids=tuple(id - 1 for id in ids))
    if not detections.numbered:
        if len(listed) in ids or detections.class_names != tuple(listed.names[id] for id in ids) or not names:
            return detections
        lowered = replace(lowered, class_names=tuple(listed.names[id - 1] for id in ids))

    best = detections.boxes[rows[detections.boxes.image] >= 0]
    best = best[np.argsort(-best.score, kind="stable")[: len(truth.boxes)]]
    truth, best, _ = same_unit(truth, replace(best, image=rows[best.image]), detections, rows, protocol)

    def agreeing(reading: Detections) -> int:
        found = replace(best, label=find_classes(truth.classes, reading)[best.label])
        return int((neighbours(truth, found, np.ones(len(truth.boxes), bool), 0.0).iou[0] >= 0.5).sum())

    ours, theirs = agreeing(detections), agreeing(lowered)
    if theirs > ours or (theirs == ours and len(listed) in ids):
        log.info(f"{source} count their classes from 1, so their class 1 is {listed.names[0]!r}.")
        return lowered
    return detections


def relabel(
    truth: Dataset, detections: Detections, rows: np.ndarray, labels: np.ndarray, source: str
) -> tuple[ScoredBoxes, np.ndarray, dict[str, int]]:
    """Return the detections with the truth's indices, their own labels, and how many have no image or class in it."""
    boxes, label, skipped = detections.boxes, detections.boxes.label, {"images": 0, "classes": 0}
    boxes = ScoredBoxes(rows.take(boxes.image), labels.take(boxes.label), boxes.xyxy, boxes.score)
    if (labels < 0).any() and (lacking := label[(boxes.label < 0) & (boxes.image >= 0)]).size:
        names = detections.class_names or detections.class_ids
        strangers = [names[index] for index in np.flatnonzero(np.bincount(lacking))]
        if len(truth.classes) and (labels < 0).all():
            remedy = "If those are numbers or MIDs, name them with --model-names. Otherwise check the ground truth."
            raise InputError(
                f"{source} share no class with the truth: they have {listing(map(repr, strangers))}, and it has "
                f"{listing(map(repr, truth.classes.names))}. {remedy}"
            )
        skipped["classes"] = len(lacking)
        log.info(
            f"Skipped {len(lacking):,} detections of classes that are not in the ground truth: {listing(strangers)}."
        )
        folded = {name.casefold() for name in truth.classes.names}
        for name in strangers:
            if str(name).casefold() in folded:
                log.warning("%s", unknown("class", name, truth.classes.names))
    if (rows < 0).any() and (outside := boxes.image < 0).any():
        boxes, label, skipped["images"] = boxes[~outside], label[~outside], int(outside.sum())
        log.warning("Skipped %s detections in images that are not in the ground truth.", f"{skipped['images']:,}")
    return boxes, label, skipped


def same_unit(
    truth: Dataset, found: ScoredBoxes, detections: Detections, rows: np.ndarray, protocol: Protocol
) -> tuple[Dataset, ScoredBoxes, Protocol]:
    """Bring both sides to one unit. Image files are opened only for sizes that are needed and not known."""
    relative, unsized = in_fractions(truth), not truth.images.size.all()
    if relative.all() and len(truth) and not protocol.margin:
        needs_areas = len(protocol.areas) > 1
        sizes = None if detections.normalised else detections.image_sizes
        if (detections.normalised or not len(found) or (sizes is not None and sizes.all())) and not (
            needs_areas and truth.path(0).exists()
        ):
            if sizes is not None:
                true_sizes = np.ones((len(truth), 2))
                true_sizes[rows[rows >= 0]] = sizes[rows >= 0]
                found = replace(found, xyxy=found.xyxy / true_sizes[:, [1, 0, 1, 0]][found.image])
            return truth, found, replace(protocol, areas=protocol.areas[:1])
    if relative.any() or (unsized and detections.normalised):
        try:
            truth = with_sizes(truth)
        except InputError as error:
            raise InputError(f"Scoring these boxes under `{protocol.name}` needs the images' sizes. {error}") from None
    if detections.normalised:
        found = scaled(found, truth.images.size)
    return truth, found, protocol

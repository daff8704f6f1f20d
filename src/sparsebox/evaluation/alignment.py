"""Bringing detections into the truth's terms: its images, its classes and its unit of length."""

from dataclasses import replace

import numpy as np

from sparsebox.console import log
from sparsebox.data.dataset import Dataset
from sparsebox.data.detections import Detections, ScoredBoxes
from sparsebox.data.sizes import in_fractions, with_sizes
from sparsebox.errors import InputError, listing, unknown
from sparsebox.evaluation.pairing import AMBIGUOUS, by_number, find_images, image_names, other_images
from sparsebox.evaluation.protocols import Protocol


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


def relabel(
    truth: Dataset, detections: Detections, rows: np.ndarray, labels: np.ndarray, source: str
) -> tuple[ScoredBoxes, np.ndarray, dict[str, int]]:
    """Return the detections with the truth's indices, their own labels, and how many have no image or class in it."""
    boxes, label, skipped = detections.boxes, detections.boxes.label, {"images": 0, "classes": 0}
    boxes = ScoredBoxes(rows.take(boxes.image), labels.take(boxes.label), boxes.xyxy, boxes.score)
    if (labels < 0).any() and (lacking := label[(boxes.label < 0) & (boxes.image >= 0)]).size:
        names = detections.class_names or detections.class_ids
        strangers = [names[own] for own in np.flatnonzero(np.bincount(lacking))]
        if len(truth.classes) and (labels < 0).all():
            raise InputError(
                f"{source} share no class with the truth: they have {listing(map(repr, strangers))}, and it has "
                f"{listing(map(repr, truth.classes.names))}. Name their numbers or MIDs with --model-names."
            )
        skipped["classes"] = len(lacking)
        log.info("Skipped %s detections of classes that the truth lacks: %s.", f"{len(lacking):,}", listing(strangers))
        folded = {name.casefold() for name in truth.classes.names}
        for name in strangers:
            if str(name).casefold() in folded:
                log.warning("%s", unknown("class", name, truth.classes.names))
    if (rows < 0).any() and (outside := boxes.image < 0).any():
        boxes, label, skipped["images"] = boxes[~outside], label[~outside], int(outside.sum())
        log.warning("Skipped %s detections in images that the truth lacks.", f"{skipped['images']:,}")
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
                own = np.ones((len(truth), 2))
                own[rows[rows >= 0]] = sizes[rows >= 0]
                found = replace(found, xyxy=found.xyxy / own[:, [1, 0, 1, 0]][found.image])
            return truth, found, replace(protocol, areas=protocol.areas[:1])
    if relative.any() or (unsized and detections.normalised):
        try:
            truth = with_sizes(truth)
        except InputError as error:
            raise InputError(f"Scoring these boxes under `{protocol.name}` needs the images' sizes. {error}") from None
    if detections.normalised:
        found = replace(found, xyxy=found.xyxy * truth.images.size[:, [1, 0, 1, 0]][found.image])
    return truth, found, protocol

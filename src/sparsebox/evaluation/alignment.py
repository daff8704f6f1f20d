"""Bringing detections into the truth's terms: its images, its classes and its unit of length."""

from dataclasses import replace

import numpy as np

from sparsebox.console import log
from sparsebox.data.dataset import Dataset
from sparsebox.data.detections import Detections, ScoredBoxes
from sparsebox.errors import InputError, listing, unknown
from sparsebox.evaluation.pairing import AMBIGUOUS, find_images, image_names, other_images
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
        # Numbers coincide by chance, so one stranger casts doubt on them all. Names seldom do.
        named = detections.image_files is not None or detections.image_ids.type == "string"
        plausible = protocol.name == "openimages" or (named and 2 * known >= min(len(rows), len(truth)))
        if not (known and plausible):
            raise other_images(truth, detections, rows, source)
    return rows


def relabel(
    truth: Dataset, detections: Detections, rows: np.ndarray, labels: np.ndarray, source: str
) -> tuple[ScoredBoxes, dict[str, int]]:
    """Return the detections with the truth's indices, and how many are in images or of classes that it lacks."""
    boxes, skipped = detections.boxes, {"images": 0, "classes": 0}
    boxes = ScoredBoxes(rows.take(boxes.image), labels.take(boxes.label), boxes.xyxy, boxes.score)
    if (labels < 0).any() and (lacking := detections.boxes.label[(boxes.label < 0) & (boxes.image >= 0)]).size:
        names = detections.class_names or detections.class_ids
        strangers = [names[label] for label in np.flatnonzero(np.bincount(lacking))]
        if len(truth.classes) and (labels < 0).all():
            raise InputError(
                f"{source} share no class with the truth: they have {listing(map(repr, strangers))}, and it has "
                f"{listing(map(repr, truth.classes.names))}. For class numbers or MIDs, give the names with --names."
            )
        skipped["classes"] = len(lacking)
        log.info("Skipped %s detections of classes that the truth lacks: %s.", f"{len(lacking):,}", listing(strangers))
        folded = {name.casefold() for name in truth.classes.names}
        for name in strangers:
            if str(name).casefold() in folded:
                log.warning("%s", unknown("class", name, truth.classes.names))
    if (rows < 0).any() and (outside := boxes.image < 0).any():
        boxes, skipped["images"] = boxes[~outside], int(outside.sum())
        log.warning("Skipped %s detections in images that the truth lacks.", f"{skipped['images']:,}")
    return boxes, skipped


def same_unit(
    truth: Dataset, found: ScoredBoxes, detections: Detections, rows: np.ndarray, protocol: Protocol
) -> tuple[Dataset, ScoredBoxes, Protocol]:
    """Bring both sides to pixels. Where both are in fractions and no rule needs pixels, the images are not needed."""
    if not truth.images.size.all():
        from sparsebox.data.sizes import with_sizes

        truth = with_sizes(truth)
    if detections.normalised:
        found = replace(found, xyxy=found.xyxy * truth.images.size[found.image][:, [1, 0, 1, 0]])
    return truth, found, protocol

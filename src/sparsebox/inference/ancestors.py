"""Detections and the class hierarchy. Scoring wants every ancestor of a class found too, and labels want none."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsebox.boxes import iou, nearby
from sparsebox.console import log
from sparsebox.data import Classes, Dataset, Images
from sparsebox.data.alignment import united_classes
from sparsebox.data.detections import ScoredBoxes, rows_of
from sparsebox.data.hierarchy import copies
from sparsebox.errors import InputError, listing
from sparsebox.files import PathLike
from sparsebox.formats.reading.class_files import with_hierarchy
from sparsebox.inference.fusion import METHODS, best_first, fuse


def hierarchy_of(
    known: Classes, other: Classes, file: PathLike | None, wanted: bool | None, submission: bool
) -> Classes | None:
    """Return the detections' `known` classes followed by their ancestors, if those are to be added.

    Args:
        other: A dataset's classes, whose hierarchy counts too.
        file: A hierarchy in the Open Images layout, in place of both. Giving one asks for the ancestors.
    """
    if not (submission or file if wanted is None else wanted):
        return None
    classes = united_classes([(known, known.names), (other, other.names)]) if other.parents else known
    classes = replace(classes, ids=(*known.ids, *(other.ids[other.find(name)] for name in classes.names[len(known) :])))
    if file:
        classes = with_hierarchy(Dataset.unlabelled(Images.empty(), classes), Path(file).expanduser()).classes
    if classes.ancestors[: len(known)].any():
        return classes
    if wanted or file:
        raise InputError(f"No ancestor of {listing(known.names, 3)} is known. Give their hierarchy with --hierarchy.")
    log.warning("No class hierarchy is known, so the submission has no ancestor classes. Give one with --hierarchy.")
    return None


def with_ancestors(found: ScoredBoxes, classes: Classes) -> ScoredBoxes:
    """Copy each detection to its class's ancestors. Where copies meet on one object, the best stays."""
    found, inner = copies(found, classes.implied), classes.ancestors.sum(0) > 0
    return best_first(ScoredBoxes.concat([found[~inner[found.label]], fuse([found], inner[None] * 1.0, "nms")]))


def most_specific(found: ScoredBoxes, classes: Classes) -> ScoredBoxes:
    """Leave out each detection whose object is also found as one of its subclasses."""
    kept = np.ones(len(found), bool)
    for rows in rows_of(found.image, found.image.max(initial=0) + 1) if classes.parents else ():
        in_image = found[rows]
        for some, others in nearby(in_image.xyxy, in_image.xyxy):
            below = classes.ancestors[np.ix_(in_image.label[others], in_image.label[some])]
            kept[rows[some]] = ~(below & (iou(in_image.xyxy[others], in_image.xyxy[some]) > METHODS["nms"])).any(0)
    return found[kept]

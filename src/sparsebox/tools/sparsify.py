"""Deleting labels on purpose, as the paper does to make sparse COCO."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from sparsebox.console import log
from sparsebox.data import Boxes, Coverage, Dataset, Labels, State
from sparsebox.errors import InputError, listing
from sparsebox.files import PathLike, refuse_existing
from sparsebox.formats.convert import save
from sparsebox.formats.load import Data, Reading, load


def sparsify(
    data: Data,
    alpha: float,
    *,
    out: PathLike | None = None,
    classes: str | Sequence[str] | None = None,
    split: str | None = None,
    seed: int = 0,
    per_box: bool = False,
    copy_images: bool = False,
    **reading: Unpack[Reading],
) -> Dataset:
    """Delete labels from one split at random. The other splits stay whole.

    No state reveals what was deleted: a thinned class is unknown wherever it has no box, even where it was absent.
    With one seed, a higher `alpha` deletes all that a lower one does.

    Args:
        data: A dataset, or its folder or annotation file.
        alpha: The chance that an image loses all its boxes of a class.
        out: A new folder to save the result in.
        classes: The classes to thin; all by default.
        split: The split to thin; the training split by default.
        per_box: Delete each box alone with that chance, which leaves its class partial.

    Returns:
        The whole dataset, with the deleted boxes in `withheld` and the counts in `history[-1]`.
    """
    if not 0 <= alpha <= 1:
        raise InputError(f"--alpha is the chance of deleting a label, from 0 to 1, not {alpha}. For 30%, give 0.3.")
    if out is not None:
        refuse_existing(Path(out))
    dataset = load(data, **reading)
    chosen = dataset.classes.mask("all" if classes is None else classes)
    if not chosen.any():
        raise InputError("There is no class to thin. Name some with --classes, or leave it out to thin them all.")
    thinned = np.zeros(len(dataset), bool)
    thinned[dataset.training_rows(split)] = True
    touched = [name for name, rows in dataset.splits.items() if thinned[rows].any()]
    if len(touched) > 1:
        log.info(f"The splits {listing(touched)} share images, so each loses the labels deleted from those.")

    boxes = dataset.boxes
    units = np.arange(len(boxes)) if per_box else dataset.cells(boxes.image, boxes.label)
    distinct, unit = np.unique(units, return_inverse=True)
    exposed = thinned[boxes.image] & chosen[boxes.label]
    deleted = exposed & (np.random.default_rng(seed).random(len(distinct))[unit] < alpha)

    survivors, labels = boxes[exposed & ~deleted], dataset.labels
    partial = survivors[per_box | (dataset.states_at(survivors.image, survivors.label) == State.PARTIAL)]
    partial_labels = Labels(partial.image, partial.label, np.full(len(partial), State.PARTIAL))
    before, lost = (np.bincount(boxes.label[rows], minlength=len(chosen)) for rows in (exposed, deleted))
    step = {
        "step": "sparsify",
        "rule": "per box" if per_box else "per image and class",
        "alpha": float(alpha),
        "seed": int(seed),
        "split": split,
        "images": int(thinned.sum()),
        "classes": {
            dataset.classes.names[k]: {"boxes": int(before[k]), "deleted": int(lost[k])} for k in np.flatnonzero(chosen)
        },
    }
    result = replace(
        _with_sparse_sources(dataset, thinned, chosen),
        boxes=boxes[~deleted],
        labels=Labels.concat([labels[~(thinned[labels.image] & chosen[labels.label])], partial_labels]),
        withheld=Boxes.concat([dataset.withheld, boxes[deleted]]),
        history=(*dataset.history, step),
    )
    if out is not None:
        save(result, out, copy_images=copy_images)
    return result


def _with_sparse_sources(dataset: Dataset, thinned: np.ndarray, chosen: np.ndarray) -> Dataset:
    """Give the thinned images sources of their own, in which the chosen classes are sparse."""
    kinds, index = np.unique(dataset.images.source * 2 + thinned, return_inverse=True)
    sources = []
    for kind in kinds:
        source = dataset.sources[kind // 2]
        if kind % 2:
            # A class that the source never boxes has lost nothing, and training treats that gap differently.
            sparse = chosen & (source.coverage != Coverage.UNANNOTATED)
            coverage = np.where(sparse, Coverage.SPARSE, source.coverage).astype(np.uint8)
            source = replace(source, name=f"{source.name} (thinned)", coverage=coverage)
        sources.append(source)
    return replace(dataset, images=replace(dataset.images, source=index), sources=tuple(sources))

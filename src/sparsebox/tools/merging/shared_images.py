"""Pictures that several sources hold. Each becomes one image, with all that any source knows of it.

Throughout, `origin` gives the index of the source dataset that each image came from.
"""

from dataclasses import replace

import numpy as np

from sparsebox.boxes import iou
from sparsebox.data import Boxes, Dataset, Labels, State
from sparsebox.data.images import read_size
from sparsebox.errors import InputError
from sparsebox.formats.sizes import with_these_sizes
from sparsebox.tools.copies.sides import on_one_side, pictures_across

SAME_OBJECT_IOU = 0.5
_BLOCK = 256
# Indexed by State: what one source knows best stands. The permutation is its own inverse.
_RANK = np.array([0, 2, 1, 3], np.uint8)


def without_leaks(dataset: Dataset, origin: np.ndarray) -> tuple[Dataset, int]:
    """Put all copies and augmentations of a picture into one split, and count the pictures that moved."""
    if len(dataset.splits) < 2:
        return dataset, 0
    picture = pictures_across(dataset, origin)
    dataset, moved = on_one_side(dataset, picture, origin)
    return dataset, len(np.unique(picture[moved]))


def fused(dataset: Dataset, origin: np.ndarray, pictures: list[list[int]]) -> tuple[Dataset, np.ndarray]:
    """Join the images of each picture into the first, and say which images remain.

    A picture that one source repeats within itself stays as the sources have it.
    """
    members = [rows for rows in pictures if len(set(origin[rows])) == len(rows)]
    home = np.arange(len(dataset))
    for rows in members:
        home[rows] = rows[0]
    kept = home == np.arange(len(dataset))
    if kept.all():
        return dataset, kept
    joined = np.bincount(home, minlength=len(dataset))[home] > 1

    dataset = _in_pixels(dataset, members)
    labels = _best_states(dataset, origin, home, joined)
    complete = labels[labels.state == State.COMPLETE]
    withheld = _united_boxes(dataset, dataset.withheld, origin, home, joined)
    restored = np.isin(dataset.cells(withheld.image, withheld.label), dataset.cells(complete.image, complete.label))
    return replace(
        _with_joint_sources(dataset, members),
        boxes=_united_boxes(dataset, dataset.boxes, origin, home, joined),
        withheld=withheld[~restored],
        labels=Labels.concat([dataset.labels[~joined[dataset.labels.image]], labels]),
        splits={name: np.unique(home[rows]) for name, rows in dataset.splits.items()},
    ).select(kept), kept


def _in_pixels(dataset: Dataset, members: list[list[int]]) -> Dataset:
    """Give the images of each picture one size, and turn boxes that are fractions of it into pixels."""
    size = dataset.images.size.copy()
    for rows in members:
        declared = sorted({(height, width) for height, width in size[rows].tolist() if height and width})
        if len(declared) > 1:
            sizes = " and ".join(f"{width} x {height}" for height, width in declared)
            raise InputError(
                f"{dataset.path(rows[0])} is in two sources, whose labels were made for {sizes}. "
                "`sparsebox inspect` shows which of them to correct."
            )
        size[rows] = declared[0] if declared else read_size(dataset.path(rows[0]))
    return with_these_sizes(dataset, size)


def _best_states(dataset: Dataset, origin: np.ndarray, home: np.ndarray, joined: np.ndarray) -> Labels:
    """Return the state of each class that any source mentions for a joined picture."""
    stated = dataset.stated[joined[dataset.stated.image]]
    image, label = np.divmod(np.unique(dataset.cells(home[stated.image], stated.label)), len(dataset.classes))
    best = np.zeros(len(image), np.uint8)
    for source in np.unique(origin):
        member = np.full(len(dataset), -1)
        member[home[origin == source]] = np.flatnonzero(origin == source)
        has = member[image] >= 0
        best[has] = np.maximum(best[has], _RANK[dataset.states_at(member[image[has]], label[has])])
    return Labels(image, label, _RANK[best])


def _united_boxes(dataset: Dataset, boxes: Boxes, origin: np.ndarray, home: np.ndarray, joined: np.ndarray) -> Boxes:
    """Move boxes to their picture's first image. An object that an earlier source boxes is not boxed again."""
    rows = np.flatnonzero(joined[boxes.image])
    kinds = dataset.cells(home[boxes.image[rows]], boxes.label[rows]) * 2 + boxes.regions[rows]
    order = np.argsort(kinds, kind="stable")
    source, kept = origin[boxes.image], np.ones(len(boxes), bool)
    for group in np.split(rows[order], np.flatnonzero(np.diff(kinds[order])) + 1):
        for later in np.unique(source[group])[1:]:
            old, new = group[(source[group] < later) & kept[group]], group[source[group] == later]
            kept[new[_repeats(boxes.xyxy[old], boxes.xyxy[new])]] = False
    return replace(boxes, image=home[boxes.image])[kept]


def _repeats(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Mark the new boxes that repeat an old one. Boxes pair one to one, the greatest overlap first."""
    pairs = []
    # A block of neighbours in x meets only the old boxes in its strip, so a crowded image needs no full matrix.
    for block in np.array_split(np.argsort(new[:, 0], kind="stable"), -(-len(new) // _BLOCK)):
        near = np.flatnonzero((old[:, 0] < new[block, 2].max()) & (old[:, 2] > new[block, 0].min()))
        overlap = iou(old[near], new[block])
        rows, columns = np.nonzero(overlap >= SAME_OBJECT_IOU)
        pairs.append((near[rows], block[columns], overlap[rows, columns]))
    first, second, overlap = map(np.concatenate, zip(*pairs, strict=True))
    order = np.lexsort((second, first, -overlap))
    used, repeated = [False] * len(old), [False] * len(new)
    for i, j in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if not used[i] and not repeated[j]:
            used[i] = repeated[j] = True
    return np.array(repeated)


def _with_joint_sources(dataset: Dataset, members: list[list[int]]) -> Dataset:
    """Add a source for each set of sources that share pictures. It annotates a class as well as the best of them."""
    source, sources = dataset.images.source.copy(), list(dataset.sources)
    joint: dict[tuple[int, ...], int] = {}
    for rows in members:
        key = tuple(dataset.images.source[rows].tolist())
        if key not in joint:
            joint[key] = len(sources)
            name = " + ".join(sources[index].name for index in key)
            sources.append(replace(sources[key[0]], name=name, coverage=dataset.coverage[list(key)].min(0)))
        source[rows] = joint[key]
    used, source = np.unique(source, return_inverse=True)
    return replace(dataset, images=replace(dataset.images, source=source), sources=tuple(sources[i] for i in used))

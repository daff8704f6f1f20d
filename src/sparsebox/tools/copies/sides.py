"""Keeping all copies of a picture in one split."""

from dataclasses import replace

import numpy as np

from sparsebox.data import Dataset
from sparsebox.tools.copies.find import groups_of, image_files, picture_numbers


def pictures_across(dataset: Dataset, origin: np.ndarray) -> np.ndarray:
    """Number the images so that copies in different splits or sources share a number."""
    _, side = np.unique(np.column_stack([origin, _ranks(dataset)]), axis=0, return_inverse=True)
    return picture_numbers(image_files(dataset), side.ravel())


def on_one_side(dataset: Dataset, picture: np.ndarray, origin: np.ndarray) -> tuple[Dataset, np.ndarray]:
    """Move the copies of each picture into one split, and return a boolean for each image: whether it moved.

    A source does not hold out what it also trains on. Between sources, a picture that any holds out is held out:
    `test` outranks the other splits, which outrank `train`.

    Args:
        picture: A number for each image, which its copies share.
        origin: The index of the dataset that each image came from.
    """
    rank, leader = _ranks(dataset), np.arange(len(dataset))
    for group in groups_of(picture):
        rows = np.array(group)[rank[group] >= 0]
        if len(set(rank[rows])) > 1:
            ranks, sources = rank[rows], origin[rows]
            claim = max(ranks[sources == source].min() for source in set(sources))
            leader[rows[ranks != claim]] = rows[ranks == claim][0]
    splits = {name: np.flatnonzero(np.isin(leader, rows)) for name, rows in dataset.splits.items()}
    splits = {name: rows for name, rows in splits.items() if len(rows)}
    return replace(dataset, splits=splits), leader != np.arange(len(dataset))


def _ranks(dataset: Dataset) -> np.ndarray:
    """Return how far each image is held out: 0 for training, 2 for `test`, 1 for other splits, -1 for none."""
    rank = np.full(len(dataset), -1)
    others = dataset.splits.keys() - {"trainval", "test", "train"}
    for name, value in (("trainval", 0), *((name, 1) for name in others), ("test", 2), ("train", 0)):
        rank[dataset.splits.get(name, [])] = value
    return rank

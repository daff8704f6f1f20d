"""Finding the images that are one picture.

A copy is the same file, or one with the same bytes, or one that is resized, recompressed, flipped, turned or
brightened, or another of Roboflow's augmentations of one photo. Another frame of one camera is no copy.
"""

import hashlib
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache

import numpy as np

from sparsebox.console import progress
from sparsebox.data import Dataset

_TAIL = 1024


def image_files(dataset: Dataset) -> list[str]:
    """Return the path of every image, as text, which is many times quicker to make than a `Path`."""
    roots = [os.path.join(source.root, "") for source in dataset.sources]  # noqa: PTH118
    pairs = zip(dataset.images.source.tolist(), dataset.images.file.to_pylist(), strict=True)
    return [file if os.path.isabs(file) else roots[source] + file for source, file in pairs]  # noqa: PTH117


def picture_numbers(files: Sequence[str], side: np.ndarray | None = None) -> np.ndarray:
    """Return for each file the index of the first one that shows its picture.

    Args:
        side: For each file a number from 0, such as its split. Copies within one side may then go unnoticed.
    """
    side = np.arange(len(files)) if side is None else side.astype(int)
    if not len(files) or (side == side[0]).all():
        return np.arange(len(files))
    from sparsebox.tools.copies.grouping import grouped  # SciPy and OpenCV would slow the start of every command

    return grouped(files, side, _identical(files, np.arange(len(files)))[0])


def groups_of(picture: np.ndarray) -> list[list[int]]:
    """Return the rows of each picture that has several."""
    rows = np.flatnonzero(np.bincount(picture)[picture] > 1)
    groups: dict[int, list[int]] = {}
    for row, number in zip(rows.tolist(), picture[rows].tolist(), strict=True):
        groups.setdefault(number, []).append(row)
    return list(groups.values())


def copies_of(files: Sequence[str], others: Sequence[str]) -> np.ndarray:
    """Return a boolean for each file: whether it is one of the others, or a copy of one."""
    picture = picture_numbers([*others, *files], np.repeat([0, 1], [len(others), len(files)]))
    listed = set(others)  # A missing file has no bytes to compare.
    return (picture[len(others) :] < len(others)) | np.array([file in listed for file in files], bool)


def same_pictures(dataset: Dataset, side: np.ndarray) -> tuple[list[list[int]], int]:
    """Return the groups of images that have the same bytes and lie on different sides, and how many files are missing.

    Args:
        side: For each image a number, such as its source or its split.
    """
    return _identical(image_files(dataset), side)


def _identical(files: Sequence[str], side: np.ndarray) -> tuple[list[list[int]], int]:
    """Only files of equal length are opened, and only those that also end alike are read through."""
    sides = side.tolist()
    lengths = [_length(file) for file in files]

    @cache
    def digest(file: str, start: int) -> bytes:
        with open(file, "rb") as stream:  # noqa: PTH123
            stream.seek(start)
            return hashlib.file_digest(stream, "sha256").digest()

    def refine(groups: Iterable[list[int]], key: Callable[[int], Hashable]) -> list[list[int]]:
        finer: dict[Hashable, list[int]] = {}
        with progress() as bar:
            for row in bar.track([row for rows in groups for row in rows], description="Comparing images"):
                finer.setdefault((lengths[row], key(row)), []).append(row)
        return [rows for rows in finer.values() if len({sides[row] for row in rows}) > 1]

    groups = refine([np.flatnonzero(lengths).tolist()], lambda row: None)
    groups = refine(groups, lambda row: digest(files[row], max(lengths[row] - _TAIL, 0)))
    return refine(groups, lambda row: digest(files[row], 0)), lengths.count(0)


def _length(file: str) -> int:
    return os.path.getsize(file) if os.path.isfile(file) else 0  # noqa: PTH113, PTH202

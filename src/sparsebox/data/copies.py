"""Finding the images that are one picture: the same file, or files with the same bytes."""

import hashlib
import os
from collections.abc import Callable, Hashable, Iterable
from functools import cache

import numpy as np

from sparsebox.console import progress
from sparsebox.data.dataset import Dataset

_TAIL = 1024


def image_files(dataset: Dataset) -> list[str]:
    """Return the path of every image, as text, which is many times quicker to make than a `Path`."""
    roots = [os.path.join(source.root, "") for source in dataset.sources]  # noqa: PTH118
    pairs = zip(dataset.images.source.tolist(), dataset.images.file.to_pylist(), strict=True)
    return [file if os.path.isabs(file) else roots[source] + file for source, file in pairs]  # noqa: PTH117


def same_pictures(dataset: Dataset, side: np.ndarray) -> tuple[list[list[int]], int]:
    """Return the groups of images that are one picture and lie on different sides, and how many files are missing.

    Only files of equal length are opened, and only those that also end alike are read through.

    Args:
        side: For each image a number, such as its source or its split.
    """
    files, sides = image_files(dataset), side.tolist()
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

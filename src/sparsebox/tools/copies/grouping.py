"""Joining files into groups of copies, with a bounded number of comparisons for each file."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from sparsebox.console import progress
from sparsebox.data.images import read_size, read_square
from sparsebox.errors import InputError
from sparsebox.tools.copies import roboflow
from sparsebox.tools.copies.pixels import DETAIL, Keypoints, same_photo, same_pixels
from sparsebox.tools.copies.search import BUCKET, SIDE, TURNS, Index, turned, unit_vectors

_NAMESAKES_TRIED = 6
_PLAINLY_ALIKE = 0.97  # the correlation of two thumbnails
_CHUNK = 64  # files that a thread reads at a time


def grouped(files: Sequence[str], side: np.ndarray, identical: list[list[int]]) -> np.ndarray:
    """Return for each file the first file of its group, given the groups that have the same bytes."""
    groups, side = DisjointSet(range(len(files))), side.copy()
    present = np.array(list(map(os.path.isfile, files)))
    unique = present.copy()
    for first, *others in identical:
        unique[others] = False
        if (side[others] != side[first]).any():
            side[first] = side.max() + 1  # It stands for files of several sides, so it is compared with all.
        for other in others:
            groups.merge(first, other)
    thumbnails = _thumbnails(files, unique)
    _join_copies(files, thumbnails, side, groups)
    for first, *others in identical:
        thumbnails[others] = thumbnails[first]
    for first, *others in roboflow.versions(files):
        for other in others:
            groups.merge(first, other)
    with progress() as bar:
        for rows in bar.track(roboflow.namesakes(files), description="Comparing images of one name"):
            readable = np.array(rows)[present[rows]]
            for block in np.array_split(readable, len(readable) // BUCKET + 1):
                _join_namesakes(files, thumbnails, side, groups, block)
    _, first_rows, group = np.unique(_roots(groups), return_index=True, return_inverse=True)
    return first_rows[group]


def _roots(groups: DisjointSet) -> np.ndarray:
    return np.array([groups[row] for row in range(len(groups))], int)


def _thumbnails(files: Sequence[str], wanted: np.ndarray) -> np.ndarray:
    """Return `(N, SIDE, SIDE)` greys. That of a file which is not wanted, or cannot be read, is blank."""
    thumbnails, rows = np.zeros((len(files), SIDE, SIDE), np.uint8), np.flatnonzero(wanted).tolist()

    def read(start: int) -> int:
        chunk = rows[start : start + _CHUNK]
        for row in chunk:
            with suppress(InputError):  # `inspect` and training name such files
                thumbnails[row] = cv2.cvtColor(read_square(Path(files[row]), SIDE), cv2.COLOR_RGB2GRAY)
        return len(chunk)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool, progress() as bar:
        task = bar.add_task("Looking for copies", total=len(rows))
        for count in pool.map(read, range(0, len(rows), _CHUNK)):
            bar.advance(task, count)
    return thumbnails


def _join_copies(files: Sequence[str], thumbnails: np.ndarray, side: np.ndarray, groups: DisjointSet) -> None:
    """Compare each image with its most similar one, and go on to the next for as long as they are copies."""
    index = Index(thumbnails)
    asking = side != np.bincount(side).argmax()  # A pair across sides has a member outside the largest one.

    @cache
    def same(a: int, b: int) -> bool:
        turns = np.stack([turned(thumbnails[b], turn) for turn in range(TURNS)])
        turn = int((unit_vectors(turns) @ unit_vectors(thumbnails[[a]]).T).argmax())
        if not same_pixels(thumbnails[a], turns[turn], resized=False):
            return False
        first, second = Path(files[a]), Path(files[b])
        try:
            sizes = sorted(read_size(first)), sorted(read_size(second))
            resized, shortest = sizes[0] != sizes[1], min(sizes)[0]
            # At half the smaller size, the artefacts of compression and resizing have averaged out.
            detail = min(max(shortest // 2, SIDE if resized else DETAIL // 2), DETAIL)
            squares = read_square(first, detail), turned(read_square(second, detail), turn)
        except InputError:
            return False
        return same_pixels(*squares, resized=resized)

    while pairs := index.nearest(asking, side, _roots(groups)):
        grown = []
        with progress() as bar:
            for a, b in bar.track(pairs, description="Comparing similar images"):
                # Frames of a slow video each resemble the next, so the roots of their groups must agree too.
                if not groups.connected(a, b) and same(*sorted((a, b))) and same(*sorted((groups[a], groups[b]))):
                    groups.merge(a, b)
                    grown.append(a)
        # One image asks again for each group that grew.
        asking = np.zeros(len(files), bool)
        asking[list({groups[image]: image for image in grown}.values())] = True


def _join_namesakes(
    files: Sequence[str], thumbnails: np.ndarray, side: np.ndarray, groups: DisjointSet, rows: np.ndarray
) -> None:
    """Join the files of one Roboflow stem that show one photo. Each is compared with the few most similar."""
    roots = np.array([groups[row] for row in rows.tolist()])
    open_pairs = (side[rows, None] != side[rows]) & (roots[:, None] != roots)
    if not open_pairs.any():
        return

    @lru_cache(BUCKET)
    def keypoints(row: int) -> Keypoints:
        return Keypoints(read_square(Path(files[row]), DETAIL))

    vectors, stack = unit_vectors(thumbnails[rows]), thumbnails[rows].transpose(1, 2, 0)
    scores = np.max([vectors @ unit_vectors(turned(stack, turn).transpose(2, 0, 1)).T for turn in range(TURNS)], 0)
    nearest = np.argsort(np.where(open_pairs, -scores, np.inf), kind="stable")[:, :_NAMESAKES_TRIED]
    pairs = {(min(i, j), max(i, j)) for i, others in enumerate(nearest.tolist()) for j in others if open_pairs[i, j]}
    for i, j in sorted(pairs, key=lambda pair: (-scores[pair], pair)):
        a, b = int(rows[i]), int(rows[j])
        with suppress(InputError):
            # Plain drawings have too few corners for keypoints.
            if not groups.connected(a, b) and (scores[i, j] > _PLAINLY_ALIKE or same_photo(keypoints(a), keypoints(b))):
                groups.merge(a, b)

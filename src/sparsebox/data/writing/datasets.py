"""What the writers share: the images' new names and places, the splits, and the units of the boxes."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from sparsebox.console import progress
from sparsebox.data.dataset import Dataset
from sparsebox.data.images import read_size
from sparsebox.data.names import distinct
from sparsebox.data.reading.layout import stem_of
from sparsebox.data.sizes import in_fractions, with_sizes
from sparsebox.data.tables import Boxes
from sparsebox.errors import InputError

UNSPLIT = "unsplit"
Written = tuple[Dataset, list[str]]  # the dataset as a writer placed it, and what the writer had to change


def plain(name: str) -> str:
    """Return a name that is safe as a file's name on any system, as a line of a list and as a spreadsheet's cell."""
    return re.sub(r'[\x00-\x1f\x7f<>:"/\\|?*]|^[\s.=+@-]|\s$|^$', "_", name)


def place_images(dataset: Dataset, folder: Path, places: str | Sequence[str], copy: bool) -> Dataset:
    """Put each image into its place below `folder`, as a copy or else a relative link, and under a unique stem.

    Return the dataset with `folder` as its root. An image that does not exist gets no link.
    """
    old = dataset.images.file.to_pylist()
    stems = list(map(stem_of, old))
    suffixes = (file.rpartition("/")[2][len(stem) :] or ".jpg" for file, stem in zip(old, stems, strict=True))
    places = [places] * len(old) if isinstance(places, str) else places
    files = list(map("{}/{}{}".format, places, distinct(map(plain, stems)), suffixes))
    for place in set(places):
        (folder / place).mkdir(parents=True, exist_ok=True)
    with progress() as bar:
        for image in bar.track(range(len(files)), description="Copying images" if copy else "Linking images"):
            original, new = dataset.path(image), folder / files[image]
            if not os.path.isfile(original):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
                if copy:
                    raise InputError(
                        f"{original} does not exist, so it cannot be copied. Say where it is with --images."
                    )
            elif copy:
                _copy(original, new)
            else:
                _link(original, new)
    sources = tuple(replace(source, root=folder) for source in dataset.sources)
    return replace(dataset, images=replace(dataset.images, file=files), sources=sources)


def _copy(original: Path, new: Path) -> None:
    # An annotation file can name any path, and the copies are made to be handed on.
    read_size(original)
    shutil.copyfile(original, new)


def _link(original: Path, new: Path) -> None:
    try:
        new.symlink_to(os.path.relpath(original.resolve(), new.parent))
    except (OSError, ValueError) as error:
        raise InputError(f"{original} cannot be linked to ({error}). Give --copy-images.") from None


def file_splits(dataset: Dataset) -> dict[str | None, np.ndarray]:
    """Return the images of each file to write: every split, and the images in none. Without splits, the key is None."""
    if not dataset.splits:
        return {None: np.arange(len(dataset))}
    names = distinct(map(plain, [*dataset.splits, UNSPLIT]))
    rest = np.delete(np.arange(len(dataset)), np.concatenate(list(dataset.splits.values())))
    return {name: rows for name, rows in zip(names, [*dataset.splits.values(), rest], strict=True) if len(rows)}


def in_pixels(dataset: Dataset) -> Dataset:
    """Return the dataset with boxes in pixels, and with sizes if there are images to take them from."""
    unknown = np.flatnonzero(~dataset.images.size.all(1))
    if in_fractions(dataset).any():
        return _sized(dataset, "pixels, and these boxes are fractions")
    return with_sizes(dataset) if all(dataset.path(image).exists() for image in unknown.tolist()) else dataset


def as_fractions(dataset: Dataset) -> Boxes:
    """Return the boxes in fractions of their images."""
    if (~dataset.images.size.all(1) & ~in_fractions(dataset)).any():
        dataset = _sized(dataset, "fractions of the image, and these boxes are pixels without an image size")
    return replace(
        dataset.boxes,
        xyxy=dataset.boxes.xyxy / np.maximum(dataset.images.size, 1)[:, [1, 0, 1, 0]][dataset.boxes.image],
    )


def _sized(dataset: Dataset, need: str) -> Dataset:
    try:
        return with_sizes(dataset)
    except InputError as error:
        raise InputError(f"This format needs {need}, so the images must be read. {error}") from None


def by_image(dataset: Dataset, rows: list) -> list[list]:
    """Group one item for each box into one list for each image."""
    starts = np.searchsorted(dataset.boxes.image, np.arange(len(dataset) + 1)).tolist()
    return [rows[start:stop] for start, stop in pairwise(starts)]


def write_lines(path: Path, lines: list[str]) -> None:
    """Write a list file."""
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")

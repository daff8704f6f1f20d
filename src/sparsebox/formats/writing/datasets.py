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
from sparsebox.data import Boxes, Dataset
from sparsebox.data.images import SUFFIXES, read_size
from sparsebox.data.names import distinct
from sparsebox.errors import InputError
from sparsebox.formats.reading.folders import stem_of
from sparsebox.formats.reading.split_names import NO_SPLITS
from sparsebox.formats.sizes import in_fractions, with_sizes

UNSPLIT = "unsplit"
_SUFFIX_FOR = {"": ".jpg", ".jfif": ".jpg", ".jpe": ".jpg"}  # JPEG under names that few loaders look for
Written = tuple[Dataset, list[str]]  # the dataset as a writer placed it, and what the writer had to change


def plain(name: str) -> str:
    """Return a name that is safe as a file's name on any system, as a line of a list and as a spreadsheet's cell."""
    return re.sub(r'[\x00-\x1f\x7f<>:"/\\|?*]|^[\s.=+@#-]|\s$|^$', "_", name)


def place_images(dataset: Dataset, folder: Path, places: str | Sequence[str], copy: bool) -> Dataset:
    """Put each image into its place below `folder`, under a unique stem.

    Unless it must be a `copy`, it is a hard link where the disk allows one. CVAT and Datumaro refuse a symbolic link
    that leaves the dataset. Return the dataset with `folder` as its root. An image that does not exist gets no link.
    """
    old = dataset.images.file.to_pylist()
    stems = list(map(stem_of, old))
    suffixes = (file.rpartition("/")[2][len(stem) :] for file, stem in zip(old, stems, strict=True))
    suffixes = (_SUFFIX_FOR.get(suffix.lower(), suffix) for suffix in suffixes)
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
    original = original.resolve()
    if not original.name.lower().endswith(SUFFIXES):
        read_size(original)  # as in `_copy`
    try:
        new.hardlink_to(original)
    except OSError:  # another disk, or one without links
        shutil.copyfile(original, new)


def file_splits(dataset: Dataset, whole: str = NO_SPLITS, reserved: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """Return the images of each file to write: every split, and the images in none. Without splits, one is `whole`."""
    if not dataset.splits:
        return {whole: np.arange(len(dataset))}
    names = distinct([*reserved, *map(plain, [*dataset.splits, UNSPLIT])])[len(reserved) :]
    rest = np.delete(np.arange(len(dataset)), np.concatenate(list(dataset.splits.values())))
    return {name: rows for name, rows in zip(names, [*dataset.splits.values(), rest], strict=True) if len(rows)}


def image_folders(images: int, splits: dict[str, np.ndarray]) -> tuple[list[str], dict[str, list[str]]]:
    """Return each image's folder, and each split's folders. Overlapping splits share folders, not copies."""
    smallest_first = sorted(splits, key=lambda name: len(splits[name]))
    member = np.zeros((images, len(splits)), bool)
    for column, name in enumerate(smallest_first):
        member[splits[name], column] = True
    groups, group_of = np.unique(member, axis=0, return_inverse=True)
    folders = [f"images/{name}" for name in distinct(smallest_first[group.argmax()] for group in groups)]
    entries = {name: [folders[at] for at in np.flatnonzero(groups[:, smallest_first.index(name)])] for name in splits}
    return [folders[at] for at in group_of.ravel()], entries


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

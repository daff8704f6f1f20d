"""What Roboflow's file names say. Every version of `p0.jpg` is exported as `p0_jpg.rf.HASH.jpg`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

# A file that was exported, uploaded and exported again has the mark twice.
_STEM = re.compile(r"(.+?)(?:[_-]rf[_-][0-9a-f]{32}.*)?\.rf\.")
_MOST_VERSIONS = 50


def _stem(name: str) -> str | None:
    found = _STEM.match(name) if ".rf." in name else None
    return found[1] if found else None


def versions(files: Sequence[str]) -> Iterator[list[int]]:
    """Yield the files that their names alone show to be augmentations of one photo.

    An export has one number of versions for all its photos. More files of one stem, such as `image_jpg`, are several
    photos that were uploaded under one name.
    """
    folders: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, (folder, name) in enumerate(map(os.path.split, files)):
        if stem := _stem(name):
            folders[folder][stem].append(row)
    for stems in folders.values():
        usual = np.median([len(rows) for rows in stems.values()]) if len(stems) > 2 else 1
        yield from (rows for rows in stems.values() if 1 < len(rows) <= min(usual, _MOST_VERSIONS))


def namesakes(files: Sequence[str]) -> list[list[int]]:
    """Return the files that may be versions of one photo: those of one stem, with any original of that name."""
    names = [os.path.basename(file) for file in files]  # noqa: PTH119
    stems = list(map(_stem, names))
    groups: dict[str, list[int]] = {_letters(stem): [] for stem in stems if stem}
    if not groups:
        return []
    for row, (name, stem) in enumerate(zip(names, stems, strict=True)):
        if (key := _letters(stem or name)) in groups:
            groups[key].append(row)
    return [rows for rows in groups.values() if len(rows) > 1]


def _letters(name: str) -> str:
    """Drop punctuation, which an export rewrites."""
    return re.sub(r"[\W_]", "", name.lower())

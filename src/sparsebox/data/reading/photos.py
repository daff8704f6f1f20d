"""Checking the annotated images against the image files that lie among them."""

import os
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from sparsebox.data.dataset import Dataset
from sparsebox.data.reading.layout import folded, stem_of
from sparsebox.data.reading.origin import Origin
from sparsebox.errors import counted


def note_unannotated(parts: Sequence[Dataset], origin: Origin) -> None:
    """Point out the images in what was given that no annotation names. Namesakes, such as masks, do not count."""
    if origin.path != origin.root or not origin.finder.has_images:
        return
    stems = {folded(stem_of(file)) for part in parts for file in part.images.file.to_pylist()}
    bare = [path for path in origin.finder.given() if folded(stem_of(path)) not in stems]
    if bare:
        message = (
            f"{counted(len(bare), 'image')} here, such as this one, are left out, since no annotations name them. "
            "If they show no objects, give them empty annotations. To have a model label them, use "
            "`sparsebox predict RUN PHOTOS --to FORMAT`."
        )
        origin.problems.add("warning", "unannotated-image", bare[0], "", message, len(bare))


def note_shared_files(part: Dataset, origin: Origin) -> None:
    """Point out the images of one annotation file or folder that are one picture."""
    files = part.images.file
    if len(pc.unique(files)) == len(files):
        return
    _, first, inverse = np.unique(files.dictionary_encode().indices.to_numpy(), return_index=True, return_inverse=True)
    first = first[inverse]
    again = first != np.arange(len(part))
    if part.sources[0].format not in ("coco", "lvis"):  # elsewhere, an image that is not found has only a stem
        again[again] = [os.path.isfile(part.path(row)) for row in np.flatnonzero(again)]  # noqa: PTH113
    origin.problems.rows(
        "warning",
        "shared-file",
        again,
        lambda row: (part.sources[0].name, f"image {part.images.id[row]}"),
        lambda row: (
            f"It is the same file as image {part.images.id[first[row]]}, {files[row]}, and each lacks the other's "
            "boxes. Correct the name, or put all boxes into one."
        ),
    )

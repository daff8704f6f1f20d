"""What the writers share."""

import posixpath
import shutil
from dataclasses import replace
from pathlib import Path

from sparsebox.data.dataset import Dataset
from sparsebox.data.formats.parts import distinct


def with_copied_images(dataset: Dataset, folder: Path) -> Dataset:
    """Copy the images into `folder/images`, and return a dataset that refers to the copies."""
    split = [posixpath.splitext(posixpath.basename(file)) for file in dataset.images.file.to_pylist()]
    files = [stem + suffix for stem, (_, suffix) in zip(distinct(stem for stem, _ in split), split, strict=True)]
    (folder / "images").mkdir()
    for image, file in enumerate(files):
        shutil.copyfile(dataset.path(image), folder / "images" / file)
    sources = tuple(replace(source, root=folder / "images") for source in dataset.sources)
    return replace(dataset, images=replace(dataset.images, file=files), sources=sources)

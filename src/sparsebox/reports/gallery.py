"""Choosing some of a dataset's images, and saving a picture for each."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from sparsebox.console import log, progress
from sparsebox.data import Dataset
from sparsebox.data.names import distinct
from sparsebox.errors import InputError, listing
from sparsebox.files import PathLike, new_folder
from sparsebox.formats.reading.folders import DRAWN

Names = str | Sequence[str] | None
Ids = str | Sequence[str | int] | None


def choose_images(
    dataset: Dataset, classes: Names, ids: Ids, count: int, seed: int, among: np.ndarray | None = None
) -> np.ndarray:
    """Return the images named by `ids`, or a sample of `among`; with `classes`, only those with a box of one."""
    rows = _named_rows(dataset, ids) if ids is not None else np.arange(len(dataset)) if among is None else among
    if classes is not None:
        rows = np.intersect1d(rows, dataset.boxes.image[dataset.classes.mask(classes)[dataset.boxes.label]])
    if not len(rows) or count < 1:
        raise InputError("No image is left to show. Widen --classes, --split or --count.")
    if ids is None and count < len(rows):
        log.info(f"Drawing {count:,} of {len(rows):,} images. --count changes that.")
        rows = np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))
    return rows


def save_pictures(dataset: Dataset, rows: np.ndarray, pictures: Iterable[np.ndarray], out: PathLike) -> list[Path]:
    """Write a picture for each image to a new folder, under the image's name."""
    stems = distinct(re.sub(r"^\.", "_", dataset.path(row).stem) for row in rows.tolist())
    with new_folder(Path(out)) as draft, progress() as bar:
        for picture, stem in bar.track(zip(pictures, stems, strict=True), len(rows), description="Drawing"):
            Image.fromarray(picture).save(draft / f"{stem}.jpg", quality=92, subsampling=0, comment=DRAWN)
    return [Path(out, f"{stem}.jpg") for stem in stems]


def _named_rows(dataset: Dataset, ids: str | Sequence[str | int]) -> np.ndarray:
    wanted = [name.strip() for name in ids.split(",")] if isinstance(ids, str) else [str(name) for name in ids]
    files = dataset.images.file
    spellings = [dataset.images.id.cast(pa.string()), files, pc.replace_substring_regex(files, ".*/", "")]
    matches = [pc.is_in(spelling, pa.array(wanted, pa.string())) for spelling in spellings]
    found = {name for names, match in zip(spellings, matches, strict=True) for name in names.filter(match).to_pylist()}
    if missing := [name for name in wanted if name not in found]:
        raise InputError(f"No image has the id or file name {listing(map(repr, missing))}.")
    return np.flatnonzero(np.any([match.to_numpy(zero_copy_only=False) for match in matches], axis=0))

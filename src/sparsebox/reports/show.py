"""Pictures of a dataset's labels, with the verified classes beside each as in the paper's Figure 1."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from sparsebox.console import log, progress
from sparsebox.data.dataset import Dataset
from sparsebox.data.formats.parts import distinct
from sparsebox.data.images import read_image
from sparsebox.data.load import Data, Reading, load
from sparsebox.data.tables import State
from sparsebox.errors import InputError, listing
from sparsebox.files import PathLike, new_folder
from sparsebox.reports.draw import class_colour, draw_boxes, join, tag, text_size

_HEADINGS = {
    State.COMPLETE: "Verified present",
    State.PARTIAL: "Partly boxed",
    State.ABSENT: "Verified absent",
    State.UNKNOWN: "Not checked",
}
_MOST_NAMES = {State.COMPLETE: 30, State.PARTIAL: 30, State.ABSENT: 20, State.UNKNOWN: 8}
_GREY = (232, 232, 232)


def show(
    data: Data,
    *,
    out: PathLike,
    split: str | None = None,
    classes: str | Sequence[str] | None = None,
    ids: str | Sequence[str | int] | None = None,
    count: int = 24,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> list[Path]:
    """Draw a random sample of a dataset's images with their labels, and return the files written.

    Args:
        data: A dataset, or its folder or annotation file.
        out: A new folder for the pictures.
        split: Only this split.
        classes: Only images with a box of one of these classes.
        ids: Exactly the images with these ids or file names, as a list or as `"a,b"`.
        count: The size of the sample.
    """
    dataset = load(data, split, **reading)
    rows = np.arange(len(dataset)) if ids is None else _named_rows(dataset, ids)
    if classes is not None:
        rows = np.intersect1d(rows, dataset.boxes.image[dataset.classes.mask(classes)[dataset.boxes.label]])
    if not len(rows) or count < 1:
        raise InputError("No image is left to show. Widen --classes, --split or --count.")
    if ids is None and count < len(rows):
        log.info(f"Drawing {count:,} of {len(rows):,} images. --count changes that.")
        rows = np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))
    stems = distinct(re.sub(r"^\.", "_", dataset.path(row).stem) for row in rows.tolist())
    with new_folder(Path(out)) as draft, progress() as bar:
        for row, stem in bar.track(zip(rows.tolist(), stems, strict=True), len(rows), description="Drawing"):
            Image.fromarray(labelled_picture(dataset, row)).save(draft / f"{stem}.jpg", quality=92, subsampling=0)
    return [Path(out, f"{stem}.jpg") for stem in stems]


def labelled_picture(dataset: Dataset, image: int) -> np.ndarray:
    """Return one image with its boxes drawn, and its classes listed by state on the right."""
    declared = tuple(dataset.images.size[image].tolist())
    pixels, boxes = read_image(dataset.path(image), declared), dataset.boxes_of(image)
    xyxy = boxes.xyxy if any(declared) else boxes.xyxy * (pixels.shape[1::-1] * 2)
    notes = np.select([boxes.crowd, boxes.ignore, boxes.difficult], ["(group)", "(ignore)", "(difficult)"], "")
    picture = draw_boxes(pixels, xyxy, boxes.label, dataset.classes.names, notes=notes.tolist())
    size = round(1.15 * text_size(picture))
    panel = _panel(dataset.classes.names, dataset.states_of(image), size, len(picture))
    margin = [(size // 2, 0), (size // 2, size // 2), (0, 0)]
    return join([picture, np.pad(panel, margin, constant_values=255)], across=True)


def _panel(names: Sequence[str], states: np.ndarray, size: int, height: int) -> np.ndarray:
    """List the classes under a heading for each state, in as many columns as the picture's height asks for."""
    lines = []
    for state, heading in _HEADINGS.items():
        labels, most = np.flatnonzero(states == state).tolist(), _MOST_NAMES[state]
        if labels or state >= State.ABSENT:
            present = state in (State.COMPLETE, State.PARTIAL)
            lines.append(tag(f"{heading}: {len(labels) or 'none'}", size))
            lines += [tag(names[k], size, class_colour(k) if present else _GREY) for k in labels[:most]]
            lines += [tag(f"and {len(labels) - most:,} more", size)] if len(labels) > most else []
            lines.append(tag("", size))
    gap = size // 6
    tall = max(12, (height - size // 2) // (len(lines[0]) + gap))
    columns = [join(lines[at : at + tall], across=False, gap=gap) for at in range(0, len(lines) - 1, tall)]
    return join(columns, across=True, gap=size)


def _named_rows(dataset: Dataset, ids: str | Sequence[str | int]) -> np.ndarray:
    wanted = [name.strip() for name in ids.split(",")] if isinstance(ids, str) else [str(name) for name in ids]
    files = dataset.images.file
    spellings = [dataset.images.id.cast(pa.string()), files, pc.replace_substring_regex(files, ".*/", "")]
    matches = [pc.is_in(spelling, pa.array(wanted, pa.string())) for spelling in spellings]
    found = {name for names, match in zip(spellings, matches, strict=True) for name in names.filter(match).to_pylist()}
    if missing := [name for name in wanted if name not in found]:
        raise InputError(f"No image has the id or file name {listing(map(repr, missing))}.")
    return np.flatnonzero(np.any([match.to_numpy(zero_copy_only=False) for match in matches], axis=0))

"""The problems that no reader sees: those of the image files, and those between boxes, classes and splits."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebox.console import progress
from sparsebox.data import Classes, Dataset
from sparsebox.data.images import read_image, read_size
from sparsebox.data.problems import Problems
from sparsebox.errors import InputError, listing
from sparsebox.formats.sizes import in_fractions
from sparsebox.tools.copies.find import groups_of, image_files, picture_numbers

Depth = Literal["names", "headers", "pixels"]

# Opening more files than this takes longer than anyone expects a summary to take.
MOST_HEADERS = 20_000
THINNEST = 2  # pixels


def check_images(dataset: Dataset, decode: bool, problems: Problems) -> tuple[np.ndarray, Depth]:
    """Check the image files. Return their sizes, zero where unread, and how much of each file was checked."""
    present, sizes = _present(dataset), np.zeros_like(dataset.images.size)

    def where(row: int) -> tuple[Path, str]:
        return dataset.path(row), f"image {dataset.images.id[row]}"

    remedy = "Training needs it. If the images are elsewhere, give their folder with --images."
    if present.any():
        problems.rows("warning", "missing-image", ~present, where, lambda row: f"The file does not exist. {remedy}")
    elif len(dataset):
        problems.add("warning", "missing-image", *where(0), f"The file does not exist. {remedy}", len(dataset))
    rows = np.flatnonzero(present)
    if not len(rows) or (len(rows) > MOST_HEADERS and not decode):
        return sizes, "names"

    def fault(row: int) -> str:
        path, declared = dataset.path(row), tuple(dataset.images.size[row].tolist())
        try:
            sizes[row] = size = read_size(path)
            if decode or (any(declared) and declared != size):
                read_image(path, declared)
        except InputError as error:
            return str(error).replace(str(path), "The file", 1)
        return ""

    known = {problem.file for problem in dataset.problems if problem.severity == "error"}
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8) if decode else 1) as pool, progress() as bar:
        faults = bar.track(pool.map(fault, rows.tolist()), len(rows), description="Checking images")
        for row, message in zip(rows.tolist(), faults, strict=True):
            if message and str(dataset.path(row)) not in known:
                problems.add("error", "bad-image", *where(row), message)
    _check_copies(dataset, problems)
    return sizes, "pixels" if decode else "headers"


def unboxed_advice(classes: Classes, learned: np.ndarray) -> str:
    """Say what to do about the classes that `(K,)` booleans do not mark as learned; nothing if there are none."""
    names = listing(classes.names_of(~learned), 5)
    return names and (
        f"There is no box of {names} to learn from. Keep them from an earlier model with `train --from RUN`, "
        "`merge` with data that boxes them, or leave them out with `train --classes`."
    )


def check_annotations(dataset: Dataset, per_class: np.ndarray, file: str, problems: Problems) -> None:
    """Note the faults of the annotations as a whole, under the name of `file`. `per_class` counts the boxes."""
    boxes, names = dataset.boxes, dataset.classes.names
    for group in dataset.classes.lookalikes():
        message = f"{listing(map(repr, group))} differ only by case or spacing. `merge --rename` can join them."
        problems.add("warning", "similar-names", file, "", message)
    if message := unboxed_advice(dataset.classes, dataset.classes.implied_by(per_class > 0)):
        problems.add("warning", "class-without-boxes", file, "", message)
    if len(boxes) and boxes.regions.all():
        message = "Every box is flagged as a crowd or an ignore region, so none can be trained on. Check the flags."
        problems.add("warning", "only-crowds", file, "", message)

    def describe(row: int) -> str:
        return f"It has the same {names[boxes.label[row]]!r} box twice, and a detector can find it only once."

    problems.rows("warning", "repeated-box", _repeated(dataset), partial(_image_of_box, dataset), describe)
    apart = {name: rows for name, rows in dataset.splits.items() if name in ("train", "val", "test")}
    for (one, first), (other, second) in combinations(apart.items(), 2):
        if len(both := first[np.isin(first, second, kind="table")]):
            message = f"It is in both {one} and {other}, so scores on {other} flatter. `split` makes separate ones."
            problems.add("warning", "splits-overlap", file, f"image {dataset.images.id[both[0]]}", message, len(both))


def check_box_sides(dataset: Dataset, measured: np.ndarray, problems: Problems) -> None:
    """Note the boxes that are too thin to learn from. `measured` has the sizes that the annotations do not give."""
    boxes, relative = dataset.boxes, in_fractions(dataset)
    scale, thin = np.where(relative[:, None], measured[:, ::-1], 1), np.zeros(len(boxes), bool)
    if not scale.any():  # no size is known
        return
    for block in whole_images(boxes.image):
        sides = (boxes.xyxy[block, 2:] - boxes.xyxy[block, :2]) * scale[boxes.image[block]]
        thin[block] = (sides > 0).all(1) & (sides < THINNEST - 1e-3).any(1)

    def describe(row: int) -> str:
        width, height = (boxes.xyxy[row, 2:] - boxes.xyxy[row, :2]) * scale[boxes.image[row]]
        return (
            f"A {dataset.classes.names[boxes.label[row]]!r} box is {width:.3g} x {height:.3g} pixels. A side under "
            f"{THINNEST} is a stray click, or too small for a detector. Remove the box, or use larger images."
        )

    problems.rows("warning", "tiny-box", thin, partial(_image_of_box, dataset), describe)


def _image_of_box(dataset: Dataset, row: int) -> tuple[Path, str]:
    image = dataset.boxes.image[row]
    return dataset.path(image), f"image {dataset.images.id[image]}"


def whole_images(image: np.ndarray) -> list[slice]:
    """Cut rows that are sorted by image into blocks that fit the processor's cache, with no image in two."""
    starts = np.unique(np.searchsorted(image, image[:: 1 << 15])).tolist()
    return list(map(slice, starts, [*starts[1:], len(image)]))


def _repeated(dataset: Dataset) -> np.ndarray:
    """Mark each box that equals an earlier one in its image, class and corners."""
    boxes = dataset.boxes
    repeated = np.zeros(len(boxes), bool)
    for block in whole_images(boxes.image):
        # Sorting one number a box finds the few candidates many times sooner than sorting whole rows.
        cells, (x1, y1, x2, y2) = dataset.cells(boxes.image[block], boxes.label[block]), boxes.xyxy[block].T
        digest = (x1 + y1 * np.e + x2 * np.pi + y2 * np.euler_gamma).view(np.int64) + cells * 1_000_003
        ordered = np.sort(digest)
        if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
            rows = np.flatnonzero(np.isin(digest, twice))
            _, first = np.unique(np.column_stack([cells[rows], boxes.xyxy[block][rows]]), return_index=True, axis=0)
            repeated[block][np.delete(rows, first)] = True
    return repeated


def _present(dataset: Dataset) -> np.ndarray:
    """Say which image files exist. Listing each folder once is far quicker than asking for each file."""
    present = np.zeros(len(dataset), bool)
    for index, source in enumerate(dataset.sources):
        rows = np.flatnonzero(dataset.images.source == index)
        files = dataset.images.file if len(rows) == len(dataset) else dataset.images.file.take(rows)
        pieces = pc.split_pattern(files, "/", max_splits=1, reverse=True)
        nested = pieces.filter(pc.equal(pc.list_value_length(pieces), 2))
        found: list[str] = []
        for prefix in ["", *(f"{folder}/" for folder in pc.list_element(nested, 0).unique().to_pylist())]:
            with suppress(OSError, ValueError):
                found += [prefix + name for name in os.listdir(source.root / prefix) if name.isprintable()]  # noqa: PTH208
        present[rows] = pc.is_in(files, pa.array(found, files.type)).to_numpy(zero_copy_only=False)
    # A file system may ignore letter case, and a name may be spelled in two ways.
    if present.any() or len(dataset) <= MOST_HEADERS:
        for row in np.flatnonzero(~present)[:MOST_HEADERS].tolist():
            present[row] = os.path.isfile(dataset.path(row))  # noqa: PTH113
    return present


def _check_copies(dataset: Dataset, problems: Problems) -> None:
    names, side = [name for name in dataset.splits if name != "trainval"], np.full(len(dataset), -1)
    for index, name in enumerate(names):
        side[dataset.splits[name]] = index
    names.append("trainval" if "trainval" in dataset.splits else "no split")
    remedy = "Validation leaves out copies of training images, and `split` puts copies on one side."
    for first, *others in groups_of(picture_numbers(image_files(dataset), side + 1)):
        other = next((row for row in others if side[row] != side[first]), None)
        if other is None:
            continue
        message = f"This picture from {names[side[first]]} is also in {names[side[other]]}, as {dataset.path(other)}."
        problems.add("warning", "copy-across-splits", dataset.path(first), "", f"{message} {remedy}")

"""Writing PASCAL VOC."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from sparsebox.data import Dataset
from sparsebox.formats.reading.class_files import REAL_BACKGROUND
from sparsebox.formats.reading.folders import stem_of
from sparsebox.formats.reading.split_names import NO_SPLITS
from sparsebox.formats.writing.datasets import Written, by_image, file_splits, in_pixels, place_images, write_lines


def write(dataset: Dataset, folder: Path, copy: bool) -> Written:
    """Write `Annotations/`, `JPEGImages/`, `ImageSets/Main/`, and the class list as CVAT's `labelmap.txt`."""
    dataset = place_images(in_pixels(dataset), folder, "JPEGImages", copy)
    boxes, names, files = dataset.boxes, dataset.classes.names, dataset.images.file.to_pylist()
    objects = list(zip(boxes.label.tolist(), boxes.difficult.tolist(), boxes.xyxy.round(6).tolist(), strict=True))
    (folder / "Annotations").mkdir()
    sizes = dataset.images.size.tolist()
    for file, (height, width), in_image in zip(files, sizes, by_image(dataset, objects), strict=True):
        root = _element(None, "annotation", folder="JPEGImages", filename=file.rpartition("/")[2])
        _element(root, "size", width=width, height=height, depth=3)
        for label, difficult, corners in in_image:
            parent = _element(
                root, "object", name=names[label], pose="Unspecified", truncated=0, difficult=int(difficult)
            )
            x1, y1, x2, y2 = (f"{value:.15g}" for value in corners)
            _element(parent, "bndbox", xmin=x1, ymin=y1, xmax=x2, ymax=y2)
        xml = etree.tostring(root, encoding="utf-8", pretty_print=True)
        (folder / "Annotations" / f"{stem_of(file)}.xml").write_bytes(xml)
    (folder / "ImageSets/Main").mkdir(parents=True)
    for split, rows in _lists(dataset).items():
        write_lines(folder / "ImageSets/Main" / f"{split}.txt", [stem_of(files[row]) for row in rows])
    _write_classes(names, folder)
    return dataset, []


def _lists(dataset: Dataset) -> dict[str, np.ndarray]:
    """Return each list's images. Datumaro takes a name with `_` for one class's list, so those get another too."""
    lists = file_splits(dataset)
    seen = [rows for name, rows in lists.items() if "_" not in name and name != NO_SPLITS]
    unseen = np.setdiff1d(np.arange(len(dataset)), np.concatenate([np.zeros(0, int), *seen]))
    return {NO_SPLITS: unseen} | lists if len(unseen) else lists


def _write_classes(names: tuple[str, ...], folder: Path) -> None:
    """By custom the list starts with a black `background`, which is no class. A real one is marked as such."""
    rows = [f"{name}:{_colour(index)}::" for index, name in enumerate(names, 1)]
    rows = [REAL_BACKGROUND if "background" in names else "background:0,0,0::", *rows]
    write_lines(folder / "labelmap.txt", ["# label:color_rgb:parts:actions", *rows])
    if any(":" in name or name.startswith("#") for name in names):
        # CVAT and Datumaro would misread these rows, and they prefer this file.
        (folder / "dataset_meta.json").write_text(json.dumps({"labels": names}), "utf-8")


def _element(parent: Any, tag: str, **children: object) -> Any:
    element = etree.Element(tag) if parent is None else etree.SubElement(parent, tag)
    for name, text in children.items():
        etree.SubElement(element, name).text = str(text)
    return element


def _colour(index: int) -> str:
    return ",".join(map(str, (index * 0x9E3779 % 2**24).to_bytes(3)))  # an odd factor gives each class its own

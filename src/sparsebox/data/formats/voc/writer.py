"""Writing PASCAL VOC."""

from pathlib import Path
from typing import Any

from lxml import etree

from sparsebox.data.dataset import Dataset
from sparsebox.data.reading.layout import stem_of
from sparsebox.data.writing.datasets import Written, by_image, in_pixels, place_images, plain, write_lines


def write(dataset: Dataset, folder: Path, copy: bool) -> Written:
    """Write `Annotations/`, `JPEGImages/`, `ImageSets/Main/`, and the class list as CVAT's `labelmap.txt`."""
    dataset = place_images(in_pixels(dataset), folder, "JPEGImages", copy)
    boxes, names, files = dataset.boxes, dataset.classes.names, dataset.images.file.to_pylist()
    objects = list(zip(boxes.label.tolist(), boxes.difficult.tolist(), boxes.xyxy.round(6).tolist(), strict=True))
    (folder / "Annotations").mkdir()
    for file, (height, width), own in zip(files, dataset.images.size.tolist(), by_image(dataset, objects), strict=True):
        root = _element(None, "annotation", folder="JPEGImages", filename=file.rpartition("/")[2])
        _element(root, "size", width=width, height=height, depth=3)
        for label, difficult, corners in own:
            parent = _element(
                root, "object", name=names[label], pose="Unspecified", truncated=0, difficult=int(difficult)
            )
            x1, y1, x2, y2 = (f"{value:.15g}" for value in corners)
            _element(parent, "bndbox", xmin=x1, ymin=y1, xmax=x2, ymax=y2)
        xml = etree.tostring(root, encoding="utf-8", pretty_print=True)
        (folder / "Annotations" / f"{stem_of(file)}.xml").write_bytes(xml)
    for split, rows in dataset.splits.items():
        (folder / "ImageSets/Main").mkdir(parents=True, exist_ok=True)
        write_lines(folder / "ImageSets/Main" / f"{plain(split)}.txt", [stem_of(files[row]) for row in rows])
    rows_of_map = (f"{name}:{_colour(index)}::" for index, name in enumerate(["background", *names]))
    write_lines(folder / "labelmap.txt", ["# label:color_rgb:parts:actions", *rows_of_map])
    return dataset, []


def _element(parent: Any, tag: str, **children: object) -> Any:
    element = etree.Element(tag) if parent is None else etree.SubElement(parent, tag)
    for name, text in children.items():
        etree.SubElement(element, name).text = str(text)
    return element


def _colour(index: int) -> str:
    return ",".join(map(str, (index * 0x9E3779 % 2**24).to_bytes(3)))  # an odd factor gives each class its own

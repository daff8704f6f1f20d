"""Writing COCO and LVIS."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from sparsebox.boxes import area
from sparsebox.data import Dataset, State
from sparsebox.formats.writing.datasets import Written, by_image, file_splits, in_pixels, place_images


def write(dataset: Dataset, folder: Path, copy: bool, lvis: bool = False) -> Written:
    """Write `annotations/instances_<split>.json`, or `lvis_<split>.json`, and `images/`."""
    dataset = place_images(in_pixels(dataset), folder, "images", copy)
    boxes, classes = dataset.boxes, dataset.classes
    image_ids, class_ids = _integers(dataset.images.id.to_pylist()), _category_ids(list(classes.ids))
    categories: list[dict[str, Any]] = [
        {"id": id, "name": name} for id, name in zip(class_ids, classes.names, strict=True)
    ]
    images = [
        {"id": id, "file_name": file.removeprefix("images/"), "width": width, "height": height}
        for id, file, (height, width) in zip(
            image_ids, dataset.images.file.to_pylist(), dataset.images.size.tolist(), strict=True
        )
    ]
    # Rounding undoes the error of x + w - x, so that a COCO file's own numbers come back.
    bboxes = np.hstack([boxes.xyxy[:, :2], (boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]).round(10)]).tolist()
    areas = np.where(np.isfinite(boxes.area), boxes.area, area(boxes.xyxy).round(10)).tolist()
    annotations = [
        {
            "id": row + 1,
            "image_id": image_ids[image],
            "category_id": class_ids[label],
            "bbox": bboxes[row],
            "area": areas[row],
        }
        for row, (image, label) in enumerate(zip(boxes.image.tolist(), boxes.label.tolist(), strict=True))
    ]
    if not lvis:
        for annotation, crowd in zip(annotations, boxes.crowd.tolist(), strict=True):
            annotation |= {"iscrowd": int(crowd), "segmentation": []}  # CVAT's importer insists on both
    for flag in ("ignore", "difficult", "proposed"):
        for row in np.flatnonzero(getattr(boxes, flag)):
            annotations[row][flag] = 1
    for row in np.flatnonzero(boxes.proposed):
        annotations[row]["attributes"] = {"model_proposed": True}  # where CVAT looks
    if lvis:
        _add_lvis_fields(dataset, images, categories)
    (folder / "annotations").mkdir()
    grouped = by_image(dataset, annotations)
    for split, rows in file_splits(dataset).items():
        document = {
            "info": {},
            "licenses": [],
            "categories": categories,
            "images": [images[row] for row in rows],
            "annotations": [annotation for row in rows for annotation in grouped[row]],
        }
        name = f"{'lvis' if lvis else 'instances'}_{split}.json"
        (folder / "annotations" / name).write_text(json.dumps(document, separators=(",", ":")))
    # Other formats' class numbers are only positions in a list.
    moved = class_ids != list(classes.ids) and all(isinstance(id, int) for id in classes.ids)
    if moved and any(source.format in ("coco", "lvis") for source in dataset.sources):
        return dataset, [f"Category ids are raised by {class_ids[0] - int(classes.ids[0])}: to CVAT, 0 is no class."]
    return dataset, []


def _category_ids(ids: list[Any]) -> list[int]:
    """Return ids from 1 up. CVAT and Datumaro read the boxes of category 0 as having no label."""
    numbers = _integers(ids)
    shift = max(0, 1 - min(numbers, default=1))
    return [number + shift for number in numbers]


def _integers(ids: list[Any]) -> list[int]:
    """Keep integer ids, and number any others from 1: most COCO tools take nothing else."""
    return ids if all(isinstance(id, int) for id in ids) else list(range(1, len(ids) + 1))


def _add_lvis_fields(dataset: Dataset, images: list[dict[str, Any]], categories: list[dict[str, Any]]) -> None:
    ids, seen = np.array([category["id"] for category in categories], int), np.zeros(len(categories), int)
    for row, image in enumerate(images):
        states, boxed = dataset.states_of(row), np.zeros(len(ids), bool)
        boxed[dataset.boxes_of(row).label] = True
        seen += boxed
        image["neg_category_ids"] = ids[states == State.ABSENT].tolist()
        image["not_exhaustive_category_ids"] = ids[
            (states == State.PARTIAL) | (states == State.COMPLETE) & ~boxed
        ].tolist()
    # LVIS calls a class rare in up to 10 images, and frequent in more than 100.
    counted = ["r" if count <= 10 else "c" if count <= 100 else "f" for count in seen]
    for category, frequency in zip(categories, dataset.classes.frequency or counted, strict=True):
        category["frequency"] = frequency

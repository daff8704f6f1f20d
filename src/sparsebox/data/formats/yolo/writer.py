"""Writing YOLO."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from sparsebox.boxes import area
from sparsebox.data.dataset import Dataset
from sparsebox.data.names import distinct
from sparsebox.data.reading.layout import stem_of
from sparsebox.data.writing.datasets import Written, as_fractions, by_image, file_splits, place_images, write_lines


def write(dataset: Dataset, folder: Path, copy: bool) -> Written:
    """Write `data.yaml`, `images/<split>/` and `labels/<split>/`. Boxes are clipped, as the format demands."""
    boxes = as_fractions(dataset)
    inside = boxes.xyxy.clip(0, 1)
    kept, lost = area(inside) > 0, []
    if not kept.all():
        lost.append(f"{(~kept).sum():,} boxes that have no area inside their image are left out.")
    if clipped := (kept & (abs(inside - boxes.xyxy) > 1e-6).any(1)).sum():
        lost.append(f"{clipped:,} boxes are clipped to their image.")
    places, entries = _yolo_folders(dataset)
    if 0 < (missing := sum(not dataset.path(image).exists() for image in range(len(dataset)))) < len(dataset):
        lost.append(f"{missing:,} images do not exist, and YOLO does not read a label file without its image.")
    dataset = place_images(replace(dataset, boxes=dataset.boxes[kept]), folder, places, copy)
    values = np.hstack([(inside[:, :2] + inside[:, 2:]) / 2, inside[:, 2:] - inside[:, :2]])[kept].tolist()
    rows = [
        "{} {:.9g} {:.9g} {:.9g} {:.9g}".format(label, *box)
        for label, box in zip(dataset.boxes.label, values, strict=True)
    ]
    for place in set(places):
        (folder / place.replace("images", "labels", 1)).mkdir(parents=True, exist_ok=True)
    for place, file, own in zip(places, dataset.images.file.to_pylist(), by_image(dataset, rows), strict=True):
        write_lines(folder / place.replace("images", "labels", 1) / f"{stem_of(file)}.txt", own)
    config = {**entries, "names": dict(enumerate(dataset.classes.names))}
    (folder / "data.yaml").write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), "utf-8")
    return dataset, lost


def _yolo_folders(dataset: Dataset) -> tuple[list[str], dict[str, Any]]:
    """Return each image's folder, and each split's folders. Overlapping splits share folders, not copies."""
    splits = {name or "train": rows for name, rows in file_splits(dataset).items()}
    smallest_first = sorted(splits, key=lambda name: len(splits[name]))
    member = np.zeros((len(dataset), len(splits)), bool)
    for column, name in enumerate(smallest_first):
        member[splits[name], column] = True
    groups, group_of = np.unique(member, axis=0, return_inverse=True)
    folders = [f"images/{name}" for name in distinct(smallest_first[group.argmax()] for group in groups)]
    entries = {name: [folders[at] for at in np.flatnonzero(groups[:, smallest_first.index(name)])] for name in splits}
    return [folders[at] for at in group_of.ravel()], {
        name: at[0] if len(at) == 1 else at for name, at in entries.items()
    }

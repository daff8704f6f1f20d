"""Writing YOLO."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from sparsebox.boxes import area
from sparsebox.console import log
from sparsebox.data import Dataset
from sparsebox.data.dataset import is_held_out
from sparsebox.formats.reading.folders import stem_of
from sparsebox.formats.writing.datasets import (
    Written,
    as_fractions,
    by_image,
    file_splits,
    image_folders,
    place_images,
    write_lines,
)

_OTHER_KEYS = ("path", "names", "nc", "download", "channels", "stand_ins")


def write(dataset: Dataset, folder: Path, copy: bool) -> Written:
    """Write `data.yaml`, `images/<split>/` and `labels/<split>/`. Boxes are clipped, as the format demands."""
    boxes = as_fractions(dataset)
    inside = boxes.xyxy.clip(0, 1)
    kept, lost = area(inside) > 0, []
    if not kept.all():
        lost.append(f"{(~kept).sum():,} boxes that have no area inside their image are left out.")
    if clipped := (kept & (abs(inside - boxes.xyxy) > 1e-6).any(1)).sum():
        lost.append(f"{clipped:,} boxes are clipped to their image.")
    places, folders = image_folders(len(dataset), file_splits(dataset, "train", _OTHER_KEYS))
    if 0 < (missing := sum(not dataset.path(image).exists() for image in range(len(dataset)))) < len(dataset):
        lost.append(f"{missing:,} images do not exist, and YOLO does not read a label file without its image.")
    dataset = place_images(replace(dataset, boxes=dataset.boxes[kept]), folder, places, copy)
    values = np.hstack([(inside[:, :2] + inside[:, 2:]) / 2, inside[:, 2:] - inside[:, :2]])[kept].tolist()
    rows = [f"{label} {_decimals(box)}" for label, box in zip(dataset.boxes.label.tolist(), values, strict=True)]
    for place in set(places):
        (folder / place.replace("images", "labels", 1)).mkdir(parents=True, exist_ok=True)
    for place, file, lines in zip(places, dataset.images.file.to_pylist(), by_image(dataset, rows), strict=True):
        write_lines(folder / place.replace("images", "labels", 1) / f"{stem_of(file)}.txt", lines)
    config = {**_split_entries(folders), "names": dict(enumerate(dataset.classes.names))}
    (folder / "data.yaml").write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), "utf-8")
    return dataset, lost


def _decimals(box: list[float]) -> str:
    # Datumaro passes over a file whose first row has an exponent.
    return " ".join(f"{value + 0.0:.10f}".rstrip("0").removesuffix(".") for value in box)


def _split_entries(folders: dict[str, list[str]]) -> dict[str, Any]:
    """Return the YAML's splits. Ultralytics demands `train` and `val`, so others stand in, and `stand_ins` says so."""
    entries: dict[str, Any] = {name: at[0] if len(at) == 1 else at for name, at in folders.items()}
    stand_ins: dict[str, str | None] = {}
    if "train" not in entries:
        others = [name for name in entries if not is_held_out(name)]
        stand_ins["train"] = "trainval" if "trainval" in entries else others[0] if len(others) == 1 else None
    if "val" not in entries:
        # Training images rather than test images, which would then choose the best checkpoint.
        stand_ins["val"] = next(name for name in (stand_ins.get("train", "train"), *entries) if name in entries)
        log.warning(
            f"Ultralytics needs a val split, and this data has none, so data.yaml names the {stand_ins['val']} images "
            "there too. Scores on images that were trained on are too high: hold some out with `sparsebox split` first."
        )
    entries |= {key: deepcopy(entries[name]) if name else None for key, name in stand_ins.items()}
    return entries | ({"stand_ins": list(stand_ins)} if stand_ins else {})

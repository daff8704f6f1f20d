"""The review page: one file that holds its pictures, and loads nothing."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sparsebox.console import log, progress
from sparsebox.data import Dataset, State
from sparsebox.data.detections import ScoredBoxes
from sparsebox.errors import InputError
from sparsebox.formats.load import Data, Reading
from sparsebox.labelling.decisions import FORMAT, FORMAT_VERSION, apply_line, recorded_reading
from sparsebox.reports.crops import crop, open_picture
from sparsebox.reports.pages import render, save_page

_SIDE = 480


def write_page(dataset: Dataset, found: ScoredBoxes, file: Path, data: Data, reading: Reading) -> Path | None:
    """Write a page for these candidates, in their order, unless none of their images can be read.

    `data` and `reading` are what `dataset` was loaded from, which `apply` needs again.
    """
    items: dict[int, dict[str, Any]] = {}
    failures = []
    with progress() as bar:
        for image in bar.track(np.unique(found.image).tolist(), description="Cropping"):
            try:
                pixels = open_picture(dataset, image)
            except InputError as error:
                failures.append(error)
                continue
            items |= {
                int(row): _item(dataset, pixels, found[row : row + 1]) for row in np.flatnonzero(found.image == image)
            }
    if failures:
        outcome = f"The review page lacks {len(failures):,} images" if items else "There is no review page"
        log.warning(f"{outcome}: {failures[0]}")
    if not items:
        return None
    ordered = [items[row] for row in sorted(items)]
    key = hashlib.sha256(json.dumps([item["record"] for item in ordered]).encode()).hexdigest()[:16]
    review = {"format": FORMAT, "format_version": FORMAT_VERSION, "key": key, "items": ordered}
    review["reading"] = recorded_reading(reading)
    return save_page(
        render("labelling/page.html", review=review, name=file.stem, command=apply_line(data, reading)), file
    )


def _item(dataset: Dataset, pixels: Image.Image, one: ScoredBoxes) -> dict[str, Any]:
    image, label, box, names = int(one.image[0]), int(one.label[0]), one.xyxy[0], dataset.classes.names
    part = crop(pixels, _SIDE, box)
    return {
        "record": {
            "image_id": str(dataset.images.id[image].as_py()),  # JavaScript would round a long number
            "file_name": dataset.images.file[image].as_py(),
            "category_name": names[label],
            "bbox": np.r_[box[:2], box[2:] - box[:2]].round(2).tolist(),
            "score": round(float(one.score[0]), 4),
        },
        "state": State(dataset.states_of(image)[label]).name.lower(),
        "picture": part.picture,
        "aspect": part.aspect,
        "box": part.place(box),
        "labels": part.labels(dataset, image, box),
    }

"""The review page: one file that holds its pictures, and loads nothing."""

import base64
import hashlib
import io
import json
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from sparsebox.console import log, progress
from sparsebox.data import Dataset, State
from sparsebox.data.detections import ScoredBoxes
from sparsebox.data.images import read_image
from sparsebox.errors import InputError
from sparsebox.files import new_file
from sparsebox.review.decisions import FORMAT, FORMAT_VERSION

_CONTEXT, _MIN_SIDE, _MAX_SIDE = 2.2, 128, 480  # a crop's side: in sizes of its box, and its limits in pixels


def write_page(dataset: Dataset, found: ScoredBoxes, file: Path) -> Path | None:
    """Write a page for these candidates, in their order, unless none of their images can be read."""
    items: dict[int, dict[str, Any]] = {}
    failures = []
    with progress() as bar:
        for image in bar.track(np.unique(found.image).tolist(), description="Cropping"):
            try:
                pixels = Image.fromarray(read_image(dataset.path(image)))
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
    pages = jinja2.Environment(loader=jinja2.PackageLoader("sparsebox.review", ""), autoescape=True)
    review = {"format": FORMAT, "format_version": FORMAT_VERSION, "key": key, "items": ordered}
    with new_file(file) as draft:
        draft.write_text(pages.get_template("page.html").render(review=review, name=file.stem), encoding="utf-8")
    return file


def _item(dataset: Dataset, pixels: Image.Image, one: ScoredBoxes) -> dict[str, Any]:
    image, label, box, names = int(one.image[0]), int(one.label[0]), one.xyxy[0], dataset.classes.names
    extent = np.array(pixels.size)
    side = np.minimum(max(_CONTEXT * (box[2:] - box[:2]).max(), _MIN_SIDE), extent).round()
    corner = ((box[:2] + box[2:] - side) / 2).clip(0, extent - side).round()
    crop, encoded = pixels.crop((*corner, *(corner + side))), io.BytesIO()
    crop.thumbnail((_MAX_SIDE, _MAX_SIDE))
    crop.save(encoded, "JPEG", quality=80)

    def placed(corners: np.ndarray) -> list[float]:
        """Return left, top, width and height as percentages of the crop."""
        return (100 * np.r_[corners[:2] - corner, corners[2:] - corners[:2]] / np.tile(side, 2)).round(2).tolist()

    true = dataset.boxes_of(image)
    true = true[(true.xyxy[:, :2] < corner + side).all(1) & (true.xyxy[:, 2:] > corner).all(1)]
    return {
        "record": {
            "image_id": str(dataset.images.id[image].as_py()),  # JavaScript would round a long number
            "file_name": dataset.images.file[image].as_py(),
            "category_name": names[label],
            "bbox": np.r_[box[:2], box[2:] - box[:2]].round(2).tolist(),
            "score": round(float(one.score[0]), 4),
        },
        "state": State(dataset.states_of(image)[label]).name.lower(),
        "picture": base64.b64encode(encoded.getvalue()).decode(),
        "aspect": crop.width / crop.height,
        "box": placed(box),
        "labels": [
            {"name": names[k], "box": placed(corners)} for k, corners in zip(true.label, true.xyxy, strict=True)
        ],
    }

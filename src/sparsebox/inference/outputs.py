"""What `predict` makes of the confident detections: labels, and pictures."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sparsebox.data import Boxes, Classes, Dataset
from sparsebox.data.detections import ScoredBoxes
from sparsebox.data.images import read_image
from sparsebox.reports.draw import draw_boxes
from sparsebox.reports.gallery import save_pictures


def as_labels(found: ScoredBoxes, classes: Classes, dataset: Dataset, note: dict[str, Any]) -> Dataset:
    """Return a dataset's images, whose sizes are known, with detections in place of any labels that they had."""
    return Dataset(
        classes,
        dataset.images,
        Boxes(found.image, found.label, found.xyxy),
        tuple(replace(source, coverage=np.zeros(len(classes), np.uint8)) for source in dataset.sources),
        splits=dataset.splits,
        history=(note,),
    )


def save_drawings(found: ScoredBoxes, classes: Classes, dataset: Dataset, rows: np.ndarray, out: Path) -> None:
    """Draw the detections, which are sorted by image, on these images."""

    def picture(image: int) -> np.ndarray:
        shown = found[slice(*np.searchsorted(found.image, np.array([image, image + 1], found.image.dtype)))]
        return draw_boxes(read_image(dataset.path(image)), shown.xyxy, shown.label, classes.names, shown.score)

    save_pictures(dataset, rows, map(picture, rows.tolist()), out)

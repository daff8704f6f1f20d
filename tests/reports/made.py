"""Truths and detections for the tests of pages."""

from pathlib import Path

import numpy as np

from sparsebox.data import Boxes, Classes, Dataset
from sparsebox.data.detections import ScoredBoxes
from sparsebox.data.tables import Images, Source
from sparsebox.evaluation.found import named

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"> {{7*7}} & 猫"


def guesses(truth, seed):
    """Two detections for each true box, some shifted and some of another class."""
    rng, boxes = np.random.default_rng(seed), truth.boxes[np.arange(len(truth.boxes)).repeat(2)]
    sides = np.tile(boxes.xyxy[:, 2:] - boxes.xyxy[:, :2], 2)
    shift = np.tile(rng.normal(0, 0.15, (len(boxes), 2)), 2) * sides
    label = np.where(rng.random(len(boxes)) < 0.15, rng.integers(len(truth.classes), size=len(boxes)), boxes.label)
    return named(ScoredBoxes(boxes.image, label, boxes.xyxy + shift, rng.random(len(boxes))), truth)


def many_classes(count, images=100):
    """A dataset without image files, in which every class has a box."""
    rng = np.random.default_rng(0)
    label = np.r_[np.arange(count), rng.integers(count, size=2 * count)]
    corner = rng.uniform(0, 400, (len(label), 2))
    return Dataset(
        Classes.named(f"class {number}" for number in range(count)),
        Images(list(range(images)), [f"{number}.jpg" for number in range(images)], np.full((images, 2), 500)),
        Boxes(rng.integers(images, size=len(label)), label, np.c_[corner, corner + 50]),
        (Source("made", "coco", Path("absent").absolute(), np.zeros(count, np.uint8)),),
    )

"""Detections in a dataset's own terms, for uses other than scoring, and a run's own scores."""

from pathlib import Path
from typing import Any

from sparsebox.data import Dataset, Detections
from sparsebox.data.detections import ScoredBoxes
from sparsebox.evaluation.protocols import NO_LIMIT, choose_protocol
from sparsebox.evaluation.scores import Scores
from sparsebox.evaluation.scoring import evaluate, pair
from sparsebox.files import PathLike
from sparsebox.run_files import VALIDATION_DETECTIONS, VALIDATION_LABELS


def matched(dataset: Dataset, detections: Detections | PathLike, iou: float = 0.5, **options: Any) -> Scores:
    """Match detections to all images of a dataset, however many an image has. The options are `evaluate`'s."""
    options = {"max_detections": NO_LIMIT} | options
    return evaluate(dataset, detections, protocol="coco", iou=iou, split="all", **options)


def aligned(dataset: Dataset, detections: Detections | PathLike, trust_ids: bool = False) -> ScoredBoxes:
    """Return detections under the dataset's indices. They are paired, and refused, as in scoring."""
    paired = pair(dataset, detections, choose_protocol("coco", 0.5, None), trust_ids=trust_ids)
    if paired.check:
        paired.scores()  # only matching can show that ids are wrong
    return paired.found[paired.found.label >= 0]


def validation_scores(run: Path, **options: Any) -> Scores | None:
    """Score a run's stored validation, if it has one. The options are `evaluate`'s."""
    truth, file = run / VALIDATION_LABELS, run / VALIDATION_DETECTIONS
    return evaluate(truth, file, trust_ids=True, **options) if truth.is_dir() and file.is_file() else None


def named(found: ScoredBoxes, dataset: Dataset) -> Detections:
    """Undo `aligned`."""
    images, classes = dataset.images, dataset.classes
    boxes = ScoredBoxes(found.image, found.label, found.xyxy, found.score)  # without a subclass's columns
    return Detections(boxes, images.id, classes.ids, images.file, classes.names, images.size)

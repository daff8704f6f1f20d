"""Scoring detections against a dataset."""

from typing import Unpack

from sparsebox.data.dataset import Dataset
from sparsebox.data.detections import Detections
from sparsebox.data.hierarchy import expand
from sparsebox.data.load import Data, Reading, load
from sparsebox.data.results import read_detections
from sparsebox.evaluation.alignment import image_rows, relabel, same_unit
from sparsebox.evaluation.matching import match
from sparsebox.evaluation.pairing import find_classes, find_split
from sparsebox.evaluation.protocols import choose_protocol, default_protocol
from sparsebox.evaluation.scores import Scores
from sparsebox.files import PathLike


def evaluate(
    truth: Data,
    detections: Detections | PathLike,
    *,
    protocol: str | None = None,
    split: str | None = None,
    iou: float | None = None,
    min_score: float | None = None,
    max_detections: int | None = None,
    **reading: Unpack[Reading],
) -> Scores:
    """Score detections. `split="all"` scores every image of the truth."""
    source = "The detections"
    dataset: Dataset = load(truth, None if split == "all" else split, **reading)
    if not isinstance(detections, Detections):
        source, detections = f"The detections in {detections}", read_detections(detections)
    if split is None and dataset.splits:
        split = find_split(dataset, detections, source)
        dataset = dataset.split(split)
    rules = choose_protocol(protocol or default_protocol(dataset), iou, max_detections)
    rows = image_rows(dataset, detections, rules, source)
    labels, _ = find_classes(dataset.classes, detections)
    found, skipped = relabel(dataset, detections, rows, labels, source)
    dataset, found, rules = same_unit(dataset, found, detections, rows, rules)
    return Scores(match(expand(dataset), found, rules, min_score), split, min_score, skipped)

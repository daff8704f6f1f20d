"""Scoring detections against a dataset."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypedDict, Unpack

from sparsebox.data import Boxes, Dataset, Detections
from sparsebox.data.detections import ScoredBoxes, check_numbers
from sparsebox.data.hierarchy import expand, expand_labels
from sparsebox.errors import InputError
from sparsebox.evaluation import mismatch
from sparsebox.evaluation.alignment import counted_from_zero, image_rows, relabel, same_unit
from sparsebox.evaluation.matching import match
from sparsebox.evaluation.pairing import find_classes, find_split
from sparsebox.evaluation.protocols import Protocol, choose_protocol, default_protocol
from sparsebox.evaluation.scores import Scores
from sparsebox.files import PathLike
from sparsebox.formats.detection_files import read_detections
from sparsebox.formats.load import Data, Reading, load


def load_truth(truth: Data, split: str | None, reading: Reading) -> Dataset:
    """Read the truth. A split that is read alone keeps its own ids, and `all` is no split."""
    return load(truth, None if split == "all" else split, **reading)


def check_score(score: float | None, option: str) -> None:
    """Refuse a threshold that is NaN or infinite."""
    if score is not None and not math.isfinite(score):
        raise InputError(f"{option} is not a number. Give a score, such as 0.5.")


def evaluate(
    truth: Data,
    detections: Detections | PathLike,
    *,
    protocol: str | None = None,
    split: str | None = None,
    iou: float | None = None,
    min_score: float | None = None,
    max_detections: int | None = None,
    format: str | None = None,
    model_names: PathLike | None = None,
    trust_ids: bool = False,
    **reading: Unpack[Reading],
) -> Scores:
    """Score detections against a dataset. Either may be a path or be in memory.

    Args:
        protocol: `voc07`, `voc`, `coco`, `lvis` or `openimages`. By default, that of the truth's format, else `coco`.
        split: The split to score, or `all`. By default, the one that the detections' images belong to.
        iou: One IoU threshold in place of the protocol's.
        min_score: Count only the detections above this score.
        max_detections: In place of the protocol's limit for each image and class (LVIS: for each image).
        format: The detections' format, if it is not recognised.
        model_names: The class list that the numbers in a file of detections refer to. The truth keeps its own.
        trust_ids: Score even if the boxes suggest that the ids of images or classes mean something else.
        reading: The options of `load`. `names` and `box_format` apply to the detections too.
    """
    check_score(min_score, "--min-score")
    dataset = load_truth(truth, split, reading)
    rules = choose_protocol(protocol or default_protocol(dataset), iou, max_detections)
    file = FileOptions(format=format, names=model_names or reading.get("names"), box_format=reading.get("box_format"))
    return pair(dataset, detections, rules, split, trust_ids, **file).scores(min_score)


class FileOptions(TypedDict, total=False):
    """How to read a file of detections."""

    format: str | None
    names: PathLike | None
    box_format: str | None


@dataclass(frozen=True, eq=False)
class Paired:
    """Detections in the terms of the truth: its split, its indices and its unit of length.

    Attributes:
        check: Refuses scores which show that the ids mean something else. None where the ids are trusted.
    """

    truth: Dataset
    found: ScoredBoxes
    protocol: Protocol
    split: str | None
    skipped: dict[str, int]
    check: Callable[[Scores], None] | None

    def scores(self, min_score: float | None = None) -> Scores:
        """Match, score and check."""
        matches = match(_expanded(self.truth), self.found, self.protocol, min_score)
        scores = Scores(matches, self.split, min_score, self.skipped)
        if self.check:
            self.check(scores)
        return scores


def pair(
    dataset: Dataset,
    detections: Detections | PathLike,
    protocol: Protocol,
    split: str | None = "all",
    trust_ids: bool = False,
    **file: Unpack[FileOptions],
) -> Paired:
    """Find the image and the class of each detection in the ground truth, without matching any box."""
    if isinstance(detections, Detections):
        # Named detections that come straight from a model, as in training, cannot be paired with the wrong truth.
        source, trust_ids = "The detections", trust_ids or not detections.numbered
        check_numbers(detections.boxes.xyxy, detections.boxes.score, lambda row: f"Detection {row + 1}")
    else:
        source = f"The detections in {detections}"
        detections = read_detections(detections, classes=dataset.classes.positions, **file)
    if split is None and dataset.splits:
        split = find_split(dataset, detections, source)
        dataset = dataset if len(dataset.rows(split)) == len(dataset) else dataset.split(split)

    rows = image_rows(dataset, detections, protocol, source)
    if not trust_ids:
        detections = counted_from_zero(dataset, detections, rows, protocol, file.get("names"), source)
    found, label, skipped = relabel(dataset, detections, rows, find_classes(dataset.classes, detections), source)
    dataset, found, protocol = same_unit(dataset, found, detections, rows, protocol)
    check = None if trust_ids else partial(mismatch.check, detections=detections, label=label, source=source)
    return Paired(dataset, found, protocol, split, skipped, check)


def _expanded(truth: Dataset) -> Dataset:
    """Expand the hierarchy. As in the reference, a negative label reaches the descendants even if a box belies it."""
    if not truth.classes.parents:
        return truth
    return expand(replace(truth, labels=expand_labels(replace(truth, boxes=Boxes.empty())).labels))

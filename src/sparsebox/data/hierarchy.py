"""Spreading boxes and labels along the class hierarchy, by the rules of the Open Images Challenge."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from sparsebox.data.dataset import Dataset
from sparsebox.data.detections import ScoredBoxes
from sparsebox.data.tables import Boxes, Labels, State

Rows = TypeVar("Rows", Boxes, Labels, ScoredBoxes)


def expand_labels(dataset: Dataset) -> Dataset:
    """Make every ancestor of a present class present, and every descendant of an absent class absent."""
    if not dataset.classes.parents:
        return dataset
    stated, implied = dataset.stated, dataset.classes.implied
    present = stated[(stated.state == State.COMPLETE) | (stated.state == State.PARTIAL)]
    absent = stated[stated.state == State.ABSENT]
    labels = [stated[stated.state == State.UNKNOWN], copies(present, implied), copies(absent, implied.T)]
    return replace(dataset, labels=Labels.concat(labels))


def expand(dataset: Dataset) -> Dataset:
    """Expand the labels, and copy each box once to each ancestor of its class."""
    if not dataset.classes.parents:
        return dataset
    return replace(expand_labels(dataset), boxes=copies(dataset.boxes, dataset.classes.implied))


def copies(table: Rows, related: np.ndarray) -> Rows:
    """Repeat each row for every class that `related[label]` marks."""
    owner, relative = np.nonzero(related)
    counts = np.bincount(owner, minlength=len(related))
    repeats = counts[table.label]
    rows = np.repeat(np.arange(len(table)), repeats)
    first = (counts.cumsum() - counts)[table.label] - (repeats.cumsum() - repeats)
    return replace(table[rows], label=relative[first[rows] + np.arange(len(rows))])

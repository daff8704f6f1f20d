"""Spreading boxes and labels along the class hierarchy, by the rules of the Open Images Challenge."""

from dataclasses import replace

import numpy as np

from sparsebox.data.dataset import Dataset, Rows
from sparsebox.data.tables import Labels, State


def expand_labels(dataset: Dataset) -> Dataset:
    """Make every ancestor of a present class present, and every descendant of an absent class absent."""
    if not dataset.classes.parents:
        return dataset
    stated, ancestors = dataset.stated, dataset.classes.ancestors
    present = stated[(stated.state == State.COMPLETE) | (stated.state == State.PARTIAL)]
    absent = stated[stated.state == State.ABSENT]
    labels = [stated[stated.state == State.UNKNOWN], copies(present, ancestors), copies(absent, ancestors.T)]
    return replace(dataset, labels=Labels.concat(labels))


def expand(dataset: Dataset) -> Dataset:
    """Expand the labels, and copy each box once to each ancestor of its class."""
    if not dataset.classes.parents:
        return dataset
    return replace(expand_labels(dataset), boxes=copies(dataset.boxes, dataset.classes.ancestors))


def copies(table: Rows, related: np.ndarray) -> Rows:
    """Repeat each row for its own class and for every class that `related[label]` marks."""
    owner, relative = np.nonzero(related | np.eye(len(related), dtype=bool))
    counts = np.bincount(owner, minlength=len(related))
    repeats = counts[table.label]
    rows = np.repeat(np.arange(len(table)), repeats)
    first = (counts.cumsum() - counts)[table.label] - (repeats.cumsum() - repeats)
    return replace(table[rows], label=relative[first[rows] + np.arange(len(rows))])

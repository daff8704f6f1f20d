"""Declaring gaps in the labels, as `--incomplete` and `--partial` do."""

from dataclasses import replace

import numpy as np

from sparsebox.data.dataset import Dataset
from sparsebox.data.tables import Coverage, Labels, State


def declare(dataset: Dataset, incomplete: np.ndarray, partial: np.ndarray) -> Dataset:
    """Make the classes of two `(K,)` masks unknown where they have no box, and the second partial where they have.

    Whoever boxes only some instances also leaves some images without any, so partial classes are incomplete too.
    """
    gaps, stated = incomplete | partial, dataset.stated
    labels = dataset.labels[~((dataset.labels.state == State.ABSENT) & gaps[dataset.labels.label])]
    present = stated[partial[stated.label] & (stated.state == State.COMPLETE)]
    labels = Labels.concat([labels, replace(present, state=np.full(len(present), State.PARTIAL))])
    sparse = np.where(gaps & (dataset.coverage != Coverage.UNANNOTATED), np.uint8(Coverage.SPARSE), dataset.coverage)
    sources = tuple(replace(source, coverage=row) for source, row in zip(dataset.sources, sparse, strict=True))
    return replace(dataset, labels=labels, sources=sources)

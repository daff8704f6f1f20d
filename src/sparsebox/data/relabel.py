"""Moving a dataset to another class list, with its label states."""

from dataclasses import replace

import numpy as np

from sparsebox.data.classes import Classes
from sparsebox.data.dataset import Dataset, Rows
from sparsebox.data.tables import Coverage, Labels, State


def relabelled(dataset: Dataset, classes: Classes, moved: np.ndarray) -> Dataset:
    """Return a dataset under other classes. Those that it lacks are unannotated in it.

    Args:
        moved: `(K,)` the new index of each of its classes, or -1 to leave one out. Several may share an index.
    """
    kept = moved >= 0
    uses = np.bincount(moved[kept], minlength=len(classes))

    def follow(table: Rows, wanted: np.ndarray) -> Rows:
        table = table if wanted.all() else table[wanted[table.label]]
        return replace(table, label=moved[table.label])

    # Where several classes become one, the least thorough of those that a source annotates sets its coverage.
    coverage = np.full((len(dataset.sources), len(classes)), -1)
    source, label = np.nonzero((dataset.coverage != Coverage.UNANNOTATED) & kept)
    np.maximum.at(coverage, (source, moved[label]), dataset.coverage[source, label])
    coverage = np.where(coverage < 0, Coverage.UNANNOTATED, coverage).astype(np.uint8)

    shared = np.flatnonzero(uses > 1)
    united = [_united_states(dataset, np.flatnonzero(moved == k), k) for k in shared.tolist()]
    return replace(
        dataset,
        classes=classes,
        boxes=follow(dataset.boxes, kept),
        withheld=follow(dataset.withheld, kept),
        labels=Labels.concat([follow(dataset.labels, kept & ~np.isin(moved, shared)), *united]),
        sources=tuple(replace(source, coverage=row) for source, row in zip(dataset.sources, coverage, strict=True)),
    )


def only(dataset: Dataset, kept: np.ndarray) -> Dataset:
    """Return a dataset with the classes that `(K,)` booleans mark, and without the others."""
    return relabelled(dataset, dataset.classes.select(kept), np.where(kept, kept.cumsum() - 1, -1))


def _united_states(dataset: Dataset, members: np.ndarray, label: int) -> Labels:
    """Return the states of a class that is made of several: it is verified only where all of them are."""
    images = np.unique(dataset.stated.image[np.isin(dataset.stated.label, members)])
    image, member = (grid.ravel() for grid in np.meshgrid(images, members, indexing="ij"))
    states = dataset.states_at(image, member).reshape(-1, len(members))
    # A name that a source lists but never uses is a leftover, not a gap in the class that it does annotate.
    unused = dataset.coverage[dataset.images.source[image], member].reshape(states.shape) == Coverage.UNANNOTATED
    unused &= states == State.UNKNOWN
    verified = ((states >= State.ABSENT) | unused).all(1) & ~unused.all(1)
    present = np.isin(states, (State.PARTIAL, State.COMPLETE)).any(1)
    state = np.where(
        present, np.where(verified, State.COMPLETE, State.PARTIAL), np.where(verified, State.ABSENT, State.UNKNOWN)
    )
    return Labels(images, np.full(len(images), label), state)

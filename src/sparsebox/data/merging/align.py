"""One class list for several datasets, matched by name."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsebox.data.classes import Classes
from sparsebox.data.dataset import Dataset
from sparsebox.data.hierarchy import expand_labels
from sparsebox.data.merging.inputs import Input
from sparsebox.data.tables import Coverage, Labels, State


def united_classes(inputs: Sequence[Input]) -> Classes:
    """Return every class in order of appearance, with the sources' hierarchies and, where they agree, their ids."""
    classes = Classes.named(dict.fromkeys(name for item in inputs for name in item.renamed))
    parents: list[set[int]] = [set() for _ in classes.names]
    ids, frequency = set(), dict[int, str]()
    for item in inputs:
        own, moved = item.dataset.classes, [classes.positions[name] for name in item.renamed]
        ids |= set(zip(moved, own.ids, strict=True))
        frequency |= dict(zip(moved, own.frequency, strict=False))
        for child, above in zip(moved, own.parents, strict=False):
            parents[child] |= {moved[parent] for parent in above} - {child}
    numbers = {id for _, id in ids}
    if len(ids) == len(numbers) == len(classes) and len(set(map(type, numbers))) == 1:
        classes = replace(classes, ids=tuple(id for _, id in sorted(ids)))
    if len(frequency) == len(classes):
        classes = replace(classes, frequency=tuple(frequency[k] for k in range(len(classes))))
    if any(parents):
        classes = replace(classes, parents=tuple(tuple(sorted(above)) for above in parents))
        _ = classes.ancestors  # refuses a cycle, which two sound hierarchies can make together
    return classes


def aligned(item: Input, classes: Classes) -> Dataset:
    """Return a dataset under the united classes. Those that it lacks are unannotated in it."""
    dataset = item.dataset
    moved = np.array([classes.positions[name] for name in item.renamed], np.int32)
    uses = np.bincount(moved, minlength=len(classes))

    # Where several classes become one, the least thorough of those that a source annotates sets its coverage.
    coverage = np.full((len(dataset.sources), len(classes)), -1)
    source, label = np.nonzero(dataset.coverage != Coverage.UNANNOTATED)
    np.maximum.at(coverage, (source, moved[label]), dataset.coverage[source, label])
    coverage = np.where(coverage < 0, Coverage.UNANNOTATED, coverage).astype(np.uint8)

    alone = dataset.labels[uses[moved[dataset.labels.label]] == 1]
    united = [_united_states(dataset, np.flatnonzero(moved == k), k) for k in np.flatnonzero(uses > 1).tolist()]
    result = replace(
        dataset,
        classes=classes,
        boxes=replace(dataset.boxes, label=moved[dataset.boxes.label]),
        withheld=replace(dataset.withheld, label=moved[dataset.withheld.label]),
        labels=Labels.concat([replace(alone, label=moved[alone.label]), *united]),
        sources=tuple(replace(source, coverage=row) for source, row in zip(dataset.sources, coverage, strict=True)),
    )
    if not (classes.parents and (uses == 0).any()):
        return result
    # Boxing every Man shows that a Person is there, but not that every Person is boxed.
    implied = expand_labels(result).labels
    implied = implied[(uses[implied.label] == 0) & (implied.state != State.ABSENT)]
    implied = replace(implied, state=np.full(len(implied), State.PARTIAL))
    return replace(result, labels=Labels.concat([result.labels, implied]))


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

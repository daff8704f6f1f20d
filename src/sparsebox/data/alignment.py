"""One class list for several datasets, matched by name."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsebox.data.classes import Classes
from sparsebox.data.dataset import Dataset
from sparsebox.data.hierarchy import expand_labels
from sparsebox.data.relabel import relabelled
from sparsebox.data.tables import Labels, State


def united_classes(lists: Sequence[tuple[Classes, Sequence[str]]]) -> Classes:
    """Return every class in order of appearance, with the sources' hierarchies and, where they agree, their ids.

    Args:
        lists: Each source's classes, and the names that they take.
    """
    classes = Classes.named(dict.fromkeys(name for _, names in lists for name in names))
    parents: list[set[int]] = [set() for _ in classes.names]
    ids, frequency = set(), dict[int, str]()
    for source, names in lists:
        moved = [classes.positions[name] for name in names]
        ids |= set(zip(moved, source.ids, strict=True))
        frequency |= dict(zip(moved, source.frequency, strict=False))
        for child, above in zip(moved, source.parents, strict=False):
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


def aligned(dataset: Dataset, names: Sequence[str], classes: Classes) -> Dataset:
    """Return a dataset under the united classes. A class that it lacks is partial where it boxes a subclass."""
    moved = np.array([classes.positions[name] for name in names], np.int32)
    result, lacking = relabelled(dataset, classes, moved), ~np.isin(np.arange(len(classes)), moved)
    if not (classes.parents and lacking.any()):
        return result
    # Boxing every Man shows that a Person is there, but not that every Person is boxed.
    implied = expand_labels(result).labels
    implied = implied[lacking[implied.label] & (implied.state != State.ABSENT)]
    implied = replace(implied, state=np.full(len(implied), State.PARTIAL))
    return replace(result, labels=Labels.concat([result.labels, implied]))

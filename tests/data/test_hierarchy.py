from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from sparsebox import InputError
from sparsebox.data import Classes
from sparsebox.data.classes import MAX_HIERARCHY_DEPTH
from sparsebox.data.hierarchy import expand, expand_labels
from tests.data.dense import ABSENT, COMPLETE, PARTIAL, box_set, dense_states, random_dataset, seeds


def with_random_parents(seed):
    data, rng = random_dataset(seed, "abcdef"), np.random.default_rng(seed)
    level = rng.permutation(6)
    parents = tuple(tuple(np.flatnonzero((level < own) & (rng.random(6) < 0.35)).tolist()) for own in level)
    return replace(data, classes=replace(data.classes, parents=parents))


def above(classes, label):
    return {ancestor for parent in classes.parents[label] for ancestor in {parent} | above(classes, parent)}


def chain(parents):
    return replace(Classes.named(map(str, range(len(parents)))), parents=tuple(parents))


@given(seeds)
def test_presence_rises_and_absence_falls(seed):
    data = with_random_parents(seed)
    before, ancestors = dense_states(data), [above(data.classes, label) for label in range(6)]
    said = set(zip(data.labels.image, data.labels.label, strict=True))
    expected = before.copy()
    for image, label in np.ndindex(before.shape):
        beneath = [before[image, k] for k in range(6) if k == label or label in ancestors[k]]
        if PARTIAL in beneath or COMPLETE in beneath:
            expected[image, label] = PARTIAL if PARTIAL in beneath else COMPLETE
        elif any(before[image, k] == ABSENT and (image, k) in said for k in ancestors[label]):
            expected[image, label] = ABSENT
    assert (dense_states(expand_labels(data)) == expected).all()
    assert (dense_states(expand(data)) == expected).all()


@given(seeds)
def test_a_box_is_copied_once_to_each_ancestor_with_its_flags(seed):
    data = with_random_parents(seed)
    data = replace(data, boxes=replace(data.boxes, crowd=data.boxes.xyxy[:, 0] > 20))
    copies = [
        (file, data.classes.names[ancestor], *xyxy)
        for file, name, *xyxy in box_set(data)
        for ancestor in above(data.classes, data.classes.index(name))
    ]
    expanded = expand(data)
    assert box_set(expanded) == sorted(box_set(data) + copies)
    assert (expanded.boxes.crowd == (expanded.boxes.xyxy[:, 0] > 20)).all()


def test_a_flat_dataset_is_left_alone():
    data = random_dataset(0)
    assert expand(data) is data


@pytest.mark.parametrize("parents", [[(0,)], [(1,), (2,), (0,)]])
def test_a_cycle_is_refused(parents):
    with pytest.raises(InputError, match="cycle: 0 > "):
        _ = chain(parents).ancestors


def test_depth_has_a_limit():
    links = [(), *((level,) for level in range(MAX_HIERARCHY_DEPTH + 1))]
    assert chain(links[:-1]).ancestors[-1].sum() == MAX_HIERARCHY_DEPTH
    with pytest.raises(InputError, match="deeper than 64"):
        _ = chain(links).ancestors


def test_selected_classes_keep_only_their_nearest_ancestors_as_parents():
    chain = Classes(tuple("abcd"), tuple("abcd"), ((), (0,), (1,), (2,)))
    assert chain.select(np.array([True, False, True, True])).parents == ((), (0,), (1,))

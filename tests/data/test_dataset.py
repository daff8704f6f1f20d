from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given

from sparsebox import InputError
from sparsebox.data import Boxes, Classes, Labels
from tests.data.dense import (
    ABSENT,
    COMPLETE,
    PARTIAL,
    UNKNOWN,
    box_counts,
    box_set,
    dense_states,
    plain_dataset,
    random_dataset,
    seeds,
)


@given(seeds)
def test_every_way_to_ask_for_states_agrees_with_the_dense_reference(seed):
    data = random_dataset(seed)
    expected = dense_states(data)
    image, label = np.random.default_rng(seed).integers(0, expected.shape, (50, 2)).T
    assert (np.array([data.states_of(row) for row in range(len(data))]) == expected).all()
    assert (data.states_at(image, label) == expected[image, label]).all()
    assert (data.state_counts() == (expected[..., None] == np.arange(4)).sum(0)).all()


@given(seeds)
def test_states_do_not_depend_on_the_blocks_they_are_worked_out_in(seed):
    data = random_dataset(seed)
    with mock.patch("sparsebox.data.dataset._BLOCK", 2):
        assert (np.array([data.states_of(row) for row in range(len(data))]) == dense_states(data)).all()
        assert (data.state_counts() == (dense_states(data)[..., None] == np.arange(4)).sum(0)).all()


@given(seeds)
def test_selection_keeps_states_boxes_and_splits_in_any_order(seed):
    data = random_dataset(seed)
    data = replace(data, withheld=data.boxes[::2])
    rows = np.random.default_rng(seed).permutation(len(data))[:3]
    chosen = data.select(rows)
    assert (dense_states(chosen) == dense_states(data)[rows]).all()
    assert (box_counts(chosen, chosen.withheld) == box_counts(data, data.withheld)[rows]).all()
    for new, old in enumerate(rows):
        assert np.array_equal(chosen.boxes_of(new).xyxy, data.boxes.xyxy[data.boxes.image == old])
        assert chosen.path(new) == data.path(old)
        assert [new in chosen.splits.get(name, ()) for name in data.splits] == [old in s for s in data.splits.values()]
    assert box_set(data.select(np.isin(np.arange(len(data)), rows))) == box_set(chosen)


def test_an_empty_selection_is_an_ordinary_dataset():
    empty = random_dataset(0).select(np.zeros(0, int))
    assert (len(empty), empty.boxes.xyxy.shape, empty.splits) == (0, (0, 4), {})
    assert not empty.state_counts().any()
    assert plain_dataset({"1.jpg": []}).states_of(0).shape == (0,)


@pytest.mark.parametrize(
    ("states", "unboxed", "boxed"),
    [
        ([ABSENT], ABSENT, COMPLETE),
        ([UNKNOWN], UNKNOWN, PARTIAL),
        ([ABSENT, UNKNOWN], ABSENT, COMPLETE),
        ([COMPLETE, ABSENT], COMPLETE, COMPLETE),
        ([PARTIAL, COMPLETE], PARTIAL, PARTIAL),
    ],
)
def test_labels_that_disagree_have_one_outcome(states, unboxed, boxed):
    data = plain_dataset({"1.jpg": [], "2.jpg": ["a"]})
    for order in (states, states[::-1]):
        labels = Labels(np.repeat([0, 1], len(order)), np.zeros(2 * len(order)), order * 2)
        assert replace(data, labels=labels).states_at(np.array([0, 1]), np.array([0, 0])).tolist() == [unboxed, boxed]


def test_boxes_are_sorted_by_image_and_keep_their_file_order():
    boxes = Boxes([1, 0, 1, 0], [0] * 4, np.arange(16))
    data = replace(plain_dataset({"1.jpg": ["a"], "2.jpg": []}), boxes=boxes)
    assert data.boxes.xyxy[:, 0].tolist() == [4, 12, 0, 8]


@pytest.mark.parametrize(
    ("names", "expected"),
    [([], [0, 1, 2]), (["test", "trainval", "train"], [2]), (["test", "trainval"], [1]), (["day"], [0])],
)
def test_the_training_split_is_chosen_by_the_contract(names, expected):
    data = plain_dataset({f"{i}.jpg": [] for i in range(3)}, splits={name: [i] for i, name in enumerate(names)})
    assert data.training_rows().tolist() == expected


def test_splits_are_named_in_any_spelling_and_test_is_never_the_default():
    data = plain_dataset({"1.jpg": [], "2.jpg": ["a"]}, splits={"val": [1], "test": [0]})
    assert [data.rows(name).tolist() for name in ("Valid", "validation", "VAL")] == [[1]] * 3
    with pytest.raises(InputError, match="Did you mean 'test'"):
        data.rows("tests")
    for dataset in (data, data.split("test")):
        with pytest.raises(InputError, match="no training split"):
            dataset.training_rows()


def test_classes_are_chosen_by_name():
    classes = Classes.named(["cat", "a,b", "dog"])
    assert classes.mask("dog, cat").tolist() == [True, False, True]
    assert classes.mask("a,b").tolist() == classes.mask(["a,b"]).tolist() == [False, True, False]
    assert classes.mask("all").all() and not classes.mask("").any()
    assert Classes.named(["all", "some"]).mask("all").tolist() == [True, False]
    with pytest.raises(InputError, match="Did you mean 'dog'"):
        classes.mask("Dog")


def test_lookalike_names_differ_only_by_case_or_spacing():
    classes = Classes.named(["Hard hat", "C", "hard_hat", "C++", "hardhat ", "caf\u00e9", "cafe\u0301"])
    assert classes.lookalikes() == [["Hard hat", "hard_hat", "hardhat "], ["caf\u00e9", "cafe\u0301"]]

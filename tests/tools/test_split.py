import json

import numpy as np
import pytest
from hypothesis import given

from sparsebox import InputError, load, split
from tests.data.dense import box_set, dense_states, plain_dataset, random_dataset, seeds, write_picture


def hundred(root="/nowhere", **splits):
    return plain_dataset({f"{i}.jpg": ["a"] for i in range(100)}, root, splits=splits)


def sizes(dataset):
    return {name: len(rows) for name, rows in dataset.splits.items()}


@given(seeds)
def test_splitting_divides_the_images_and_changes_nothing_else(seed):
    data = random_dataset(seed, splits=())
    result = split(data, val=2, test=1, seed=seed)
    assert sorted(np.concatenate(list(result.splits.values()))) == list(range(len(data)))
    assert box_set(result) == box_set(data)
    for name, rows in result.splits.items():
        assert (dense_states(result.split(name)) == dense_states(data)[rows]).all()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"train": 80, "val": 20}),
        ({"val": 1}, {"train": 99, "val": 1}),
        ({"val": "15 %", "test": "0.25"}, {"train": 60, "val": 15, "test": 25}),
        ({"val": 0, "test": 0.001}, {"train": 99, "test": 1}),
    ],
)
def test_sizes_are_counts_fractions_or_percentages(options, expected):
    assert sizes(split(hundred(), **options)) == expected


@pytest.mark.parametrize("val", [0, 100, -1, 1.5, "100%", "nan", "inf", "many", "5,000"])
def test_impossible_sizes_are_refused(val):
    with pytest.raises(InputError, match=r"--val takes|Cannot hold out"):
        split(hundred(), val=val)


def test_the_seed_fixes_the_choice():
    first, again, other = (split(hundred(), seed=seed).splits["val"].tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_held_out_images_never_become_training_images():
    data = hundred(train=range(60), val=range(60, 80), trainval=range(80), test=range(80, 100))
    assert sizes(split(data, val=10)) == {"train": 50, "val": 10, "old-val": 20, "trainval": 80, "test": 20}
    result = split(data, split="valid", test=5)
    assert sizes(result) == {"train": 60, "val": 15, "test": 5, "trainval": 75, "old-test": 20}
    assert result.splits["train"].tolist() == list(range(60))
    assert sizes(split(hundred(train=range(100), val=range(100)))) == {"train": 80, "val": 20}


def test_copies_of_a_picture_stay_on_one_side(tmp_path):
    for index in range(100):
        write_picture(tmp_path / f"{index}.jpg", index % 70)
    splits = split(hundred(tmp_path), val=31).splits
    assert len(splits["val"]) == 31
    assert not set(splits["val"] % 70) & set(splits["train"] % 70)


def test_command_leaves_the_files_where_they_are(cli, shared, tmp_path):
    data, out = shared / "data/bccd", tmp_path / "out"
    result = cli("split", data, "--split", "trainval", "--val", 50, "--out", out, "--json")
    assert json.loads(result.out)["splits"] == {"train": 242, "val": 50, "trainval": 292, "test": 72}
    assert load(out, "val").path(0).parent == data / "JPEGImages"

import json

import numpy as np
import pytest
from hypothesis import given, strategies

from sparsebox import InputError, load, sparsify
from sparsebox.data import Coverage
from tests.data.dense import PARTIAL, UNKNOWN, box_counts, box_set, dense_states, plain_dataset, random_dataset, seeds


@given(seeds, strategies.floats(0, 1), strategies.booleans())
def test_states_follow_the_boxes_that_remain(seed, alpha, per_box):
    data = random_dataset(seed)
    sparse = sparsify(data, alpha, classes="a,c", seed=seed, per_box=per_box)
    thinned = np.zeros((len(data), 4), bool)
    thinned[np.ix_(data.splits["train"], [0, 2])] = True
    before, kept, lost = dense_states(data), box_counts(data, sparse.boxes), box_counts(data, sparse.withheld)

    expected = np.where(thinned, np.where(kept > 0, PARTIAL if per_box else before, UNKNOWN), before)
    assert (dense_states(sparse) == expected).all()
    assert sorted(box_set(sparse) + box_set(sparse, sparse.withheld)) == box_set(data)
    assert not lost[~thinned].any()
    assert per_box or not (kept * lost).any()


@given(seeds)
def test_coverage_is_sparse_where_labels_could_have_been_deleted(seed):
    data = random_dataset(seed)
    sparse = sparsify(data, 0.5, classes=["b"])
    expected = data.coverage[data.images.source]
    rows = [row for row in data.splits["train"] if expected[row, 1] != Coverage.UNANNOTATED]
    expected[rows, 1] = Coverage.SPARSE
    assert (sparse.coverage[sparse.images.source] == expected).all()


@pytest.mark.parametrize("per_box", [False, True])
def test_alpha_is_the_share_deleted_and_the_seed_fixes_the_choice(per_box):
    data = plain_dataset({f"{i}.jpg": ["a", "a", "b"] for i in range(1000)})
    low, again, other, high = (
        sparsify(data, alpha, seed=seed, per_box=per_box) for alpha, seed in [(0.3, 1), (0.3, 1), (0.3, 2), (0.7, 1)]
    )
    assert len(low.withheld) / 3000 == pytest.approx(0.3, abs=0.03)
    assert box_set(low) == box_set(again) != box_set(other)
    assert set(box_set(high)) < set(box_set(low))
    assert low.history[-1]["classes"]["b"] == {"boxes": 1000, "deleted": (low.withheld.label == 1).sum()}


def test_thinning_twice_remembers_both_deletions():
    data = plain_dataset({"1.jpg": ["a", "b"], "2.jpg": ["a"]})
    twice = sparsify(sparsify(data, 1, classes="a"), 1, classes="b")
    assert box_set(twice, twice.withheld) == box_set(data)
    assert [step["step"] for step in twice.history] == ["sparsify", "sparsify"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 30}, "give 0.3"),
        ({"alpha": float("nan")}, "from 0 to 1"),
        ({"alpha": 0.5, "classes": "helmets"}, "Did you mean 'helmet'"),
        ({"alpha": 0.5, "classes": ""}, "no class to thin"),
        ({"alpha": 0.5}, "no training split"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        sparsify(plain_dataset({"1.jpg": ["helmet"]}, splits={"test": [0]}), **options)


def test_command_thins_real_data_and_keeps_the_other_splits(cli, shared, tmp_path):
    data, out = shared / "data/construction-safety", tmp_path / "sparse"
    result = cli("sparsify", data, "--alpha", 0.9, "--classes", "helmet,vest", "--out", out, "--json")
    counts, sparse = json.loads(result.out)["classes"], load(out)
    assert [counts[name]["boxes"] for name in ("helmet", "vest")] == [2096, 1071]
    assert len(sparse.withheld) == sum(row["deleted"] for row in counts.values())
    assert [len(sparse.split(name).boxes) for name in ("val", "test")] == [673, 623]
    assert not sparse.split("val").state_counts()[:, UNKNOWN].any()
    assert sparse.path(0).is_file()
    assert cli("sparsify", data, "--alpha", 0.5, "--out", out).code == 2

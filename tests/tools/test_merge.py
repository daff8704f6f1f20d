import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from sparsebox import InputError, load, merge, sparsify
from sparsebox.data import Coverage
from sparsebox.data.hierarchy import expand
from tests.data.dense import (
    ABSENT,
    COMPLETE,
    PARTIAL,
    UNKNOWN,
    box_set,
    dense_states,
    pictured_dataset,
    plain_dataset,
    random_dataset,
    seeds,
    write_picture,
    yolo_folder,
)

BOX = "0 0.5 0.5 0.4 0.4\n"


def states_under(dataset, names):
    own = dict(zip(dataset.classes.names, dense_states(dataset).T, strict=True))
    return np.stack([own.get(name, np.full(len(dataset), UNKNOWN)) for name in names], 1)


def members(dataset):
    return {name: [dataset.path(row).stem for row in rows] for name, rows in dataset.splits.items()}


def named(prefix, count, **options):
    return plain_dataset({f"{prefix}{i}.jpg": ["x"] for i in range(count)}, f"/{prefix}", **options)


@given(seeds)
def test_each_source_keeps_its_states_and_knows_nothing_of_other_classes(seed):
    parts = [random_dataset(seed + i, names, f"/{names}") for i, names in enumerate(["abc", "dcb", "e"])]
    parts[1] = sparsify(parts[1], 0.5)
    merged = merge(parts)
    assert merged.classes.names == tuple("abcde")
    assert (dense_states(merged) == np.vstack([states_under(part, "abcde") for part in parts])).all()
    assert box_set(merged) == sorted(box for part in parts for box in box_set(part))
    assert box_set(merged, merged.withheld) == box_set(parts[1], parts[1].withheld)
    assert (merged.coverage[merged.images.source[: len(parts[0])], 3:] == Coverage.UNANNOTATED).all()
    assert len(merged.images.id.unique()) == len(merged.images.file.unique()) == len(merged)
    for split in ("train", "val"):
        paths = [part.path(row) for part in parts for row in part.splits[split]]
        assert [merged.path(row) for row in merged.splits[split]] == paths


@given(seeds)
def test_a_class_made_of_two_is_verified_only_where_both_are(seed):
    data = random_dataset(seed)
    merged, before = merge([data], rename={"a": "ac", "c": "ac"}), dense_states(data)
    expected = []
    for states, source in zip(before, data.images.source, strict=True):
        used = [states[k] for k in (0, 2) if data.coverage[source, k] != Coverage.UNANNOTATED] or [UNKNOWN]
        if PARTIAL in used or COMPLETE in used:
            expected.append(COMPLETE if min(used) >= ABSENT else PARTIAL)
        else:
            expected.append(min(used))
    assert (dense_states(merged) == np.column_stack([expected, before[:, [1, 3]]])).all()


@pytest.mark.parametrize("seed", range(12))
def test_a_shared_picture_has_the_best_state_that_any_source_knows(tmp_path, seed):
    names = ["abc", "bcd", "cd"]
    parts = [random_dataset(seed * 3 + i, own, tmp_path / own, splits=()) for i, own in enumerate(names)]
    expected = {}
    for first, part in enumerate(parts):
        for row, states in enumerate(states_under(part, "abcd")):
            write_picture(part.path(row), first + row)
            pairs = zip(expected.get(first + row, states), states, strict=True)
            expected[first + row] = [max(pair, key=[UNKNOWN, ABSENT, PARTIAL, COMPLETE].index) for pair in pairs]
    assert dense_states(merge(parts)).tolist() == list(expected.values())


def test_an_object_that_two_sources_box_counts_once_and_no_other_is_lost(tmp_path):
    a = pictured_dataset(tmp_path / "a", {"1.jpg": ["cat", "dog"]})
    b = pictured_dataset(tmp_path / "b", {"copy.jpg": ["cat", "pet", "cat", "cat"]})
    b.boxes.xyxy[3] = b.boxes.xyxy[0] + 1
    merged = merge([a, b])
    assert [(name, x) for _, name, x, *_ in box_set(merged)] == [
        ("cat", 0),
        ("cat", 1),
        ("cat", 24),
        ("dog", 12),
        ("pet", 12),
    ]
    assert (merged.history[-1]["shared_images"], merged.history[-1]["repeated_boxes"]) == (1, 1)


def test_fractions_and_pixels_of_one_picture_meet_in_pixels(tmp_path):
    pixels = pictured_dataset(tmp_path, {"1.jpg": ["cat"]})
    fractions = replace(
        pixels,
        images=replace(pixels.images, size=[(0, 0)]),
        boxes=replace(pixels.boxes, xyxy=[(0.5, 0.5, 1, 1)]),
    )
    merged = merge([fractions, pixels])
    assert merged.boxes.xyxy.tolist() == [[40, 30, 80, 60], [0, 5, 10, 25]]
    assert merged.images.size.tolist() == [[60, 80]]
    with pytest.raises(InputError, match="80 x 60 and 60 x 80"):
        merge([pixels, replace(pixels, images=replace(pixels.images, size=[(80, 60)]))])


def test_a_picture_that_any_source_holds_out_is_not_trained_on(tmp_path):
    images = {f"{i}.jpg": ["x"] for i in range(5)}
    a = pictured_dataset(tmp_path / "a", images, splits={"train": [0, 1], "val": [2, 3], "trainval": [0, 1, 2, 3]})
    b = pictured_dataset(tmp_path / "b", images, splits={"train": [0, 2], "test": [1, 3, 4]})
    everything = pictured_dataset(tmp_path / "c", images)
    merged = merge([a, b, everything])
    assert members(merged) == {"train": ["0"], "val": ["2"], "trainval": ["0", "2"], "test": ["1", "3", "4"]}


def test_a_val_split_that_only_repeats_train_holds_nothing_out(tmp_path):
    images, splits = {"0.jpg": ["x"], "1.jpg": ["x"]}, {"train": [0, 1], "val": [0, 1]}
    merged = merge([pictured_dataset(tmp_path / name, images, splits=splits) for name in "ab"])
    assert members(merged)["train"] == ["0", "1"]


def test_every_source_s_training_images_end_up_in_train():
    merged = merge(
        [
            named("a", 2, splits={"train": [0], "val": [1]}),
            named("b", 1),
            named("c", 2, splits={"trainval": [0], "test": [1]}),
            named("d", 2, splits={"trainval": [0, 1], "val": [1]}),
            named("e", 1, splits={"default": [0]}),
            named("f", 1, splits={"test": [0]}),
        ]
    )
    train, val = ["a0", "b0", "c0", "d0", "e0"], ["a1", "d1"]
    assert members(merged) == {"train": train, "val": val, "test": ["c1", "f0"], "trainval": sorted(train + val)}
    assert merge([named("a", 1), named("b", 1)]).splits == {}


def test_ids_are_kept_while_they_are_distinct():
    a, b = named("a", 1), plain_dataset({"b0.jpg": ["y"]})
    a, b = (replace(part, classes=replace(part.classes, ids=(id,))) for part, id in ((a, 7), (b, 3)))
    merged = merge([a, b])
    assert (merged.images.id.to_pylist(), merged.classes.ids) == (["a0", "b0"], (7, 3))
    assert merge([a, replace(b, classes=replace(b.classes, ids=(7,)))]).classes.ids == ("x", "y")


def test_a_box_of_a_subclass_leaves_a_class_that_its_source_lacks_partial():
    a = plain_dataset({"a.jpg": ["man"]}, names=["man", "person"])
    a = replace(a, classes=replace(a.classes, parents=((1,), ())))
    merged = merge([a, plain_dataset({"b.jpg": ["man"], "c.jpg": []})])
    assert dense_states(expand(merged)).tolist() == [[COMPLETE, COMPLETE], [COMPLETE, PARTIAL], [ABSENT, UNKNOWN]]


def test_hierarchies_that_contradict_each_other_are_refused():
    data = plain_dataset({"1.jpg": ["a", "b"]})
    up, down = (replace(data, classes=replace(data.classes, parents=links)) for links in [((1,), ()), ((), (0,))])
    with pytest.raises(InputError, match="cycle"):
        merge(up, down)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yolo_folder(tmp_path / "a", ["ball", "goalpost"], {"1": BOX, "2": f"1{BOX[1:]}"})
    yolo_folder(tmp_path / "b", ["goal", "Ball"], {"1": BOX, "2": f"1{BOX[1:]}"}, first=2)


def test_command_merges_by_name_and_guesses_nothing(cli, folders):
    result = cli("merge", "a", "b", "--out", "both")
    assert [line.split() for line in result.out.splitlines()[1:5]] == [
        ["ball", "1", "unknown"],
        ["goalpost", "1", "unknown"],
        ["goal", "unknown", "1"],
        ["Ball", "unknown", "1"],
    ]
    assert "--rename Ball=ball" in result.err
    assert dense_states(load("both"))[[0, 2]].tolist() == [[3, 2, 0, 0], [0, 0, 3, 2]]


@pytest.mark.parametrize(
    "rename", [["b:goal=goalpost,Ball=ball"], ["2:goal = goalpost", "./b/:Ball=ball"], ["map.yaml"]]
)
def test_command_renames_and_declares_gaps_for_one_source(cli, folders, tmp_path, rename):
    (tmp_path / "map.yaml").write_text("goal: goalpost\nBall: ball\n")
    options = [word for entry in rename for word in ("--rename", entry)]
    result = cli(
        "merge", "a", "b", *options, "--incomplete", "b:ball", "--partial", "a:ball", "--out", "both", "--json"
    )
    assert json.loads(result.out)["sources"]["b"]["classes"]["ball"] == {"boxes": 1, "labels": "incomplete"}
    expected = [[PARTIAL, ABSENT], [UNKNOWN, COMPLETE], [UNKNOWN, COMPLETE], [COMPLETE, ABSENT]]
    assert dense_states(load("both")).tolist() == expected


def test_copied_images_with_equal_names_stay_apart(cli, folders, tmp_path):
    expected = [path.read_bytes() for path in sorted(tmp_path.glob("*/images/train/*"))]
    assert cli("merge", "a/data.yaml", "b/data.yaml", "--out", "both", "--copy-images").code == 0
    for name in "ab":
        shutil.rmtree(name)
    merged = load("both")
    assert [merged.path(row).read_bytes() for row in range(4)] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--rename", "gaol=goalpost"], "Did you mean 'goal'"),
        (["--rename", "a:Ball=x"], "There is no class 'Ball'"),
        (["--rename", "goal"], "takes OLD=NEW"),
        (["--rename", "goal="], "a new name"),
        (["--rename", "goal=x", "--rename", "goal=y"], "two new names"),
        (["--rename", "a/data.yaml"], "not a rename map"),
        (["--incomplete", "c:ball"], "There is no class 'c:ball'"),
        (["--split", "b:val"], "There is no split 'val'"),
    ],
)
def test_bad_options_write_nothing(cli, folders, tmp_path, options, message):
    result = cli("merge", "a", "b", "--out", "both", *options)
    assert result.code == 2 and message in result.err
    assert not (tmp_path / "both").exists()

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from sparsebox import InputError, load
from sparsebox.data import State
from sparsebox.experiments.datasets import grid_datasets
from sparsebox.experiments.grid import find_grid, read_grid
from sparsebox.training import DetectionDataset
from sparsebox.training.settings import Settings
from sparsebox.training.stages import hold_out
from sparsebox.training.storage import Run
from sparsebox.training.validation import fit_for, validation_data, validation_images
from tests.data.dense import dense_states, plain_dataset


@pytest.fixture(scope="module")
def leaky(scenes, tmp_path_factory):
    """The scenes under other names and recompressed, with the first two of `val` replaced by training images."""
    folder = tmp_path_factory.mktemp("leaky")
    files = [f"{row}.jpg" for row in range(len(scenes))]
    for row, file in enumerate(files):
        copied = row in (11, 12)
        Image.open(scenes.path(row - 11 if copied else row)).save(folder / file, quality=40 if copied else 70)
    return replace(
        scenes, images=replace(scenes.images, file=files), sources=(replace(scenes.sources[0], root=folder),)
    )


def ids(dataset):
    return dataset.images.id.to_pylist()


def test_copies_are_left_out_of_validation_and_counted(scenes, leaky, caplog):
    trained = scenes.split("train")
    assert ids(validation_images(leaky, None, trained)) == ids(validation_images(scenes, leaky, trained)) == ["val-002"]
    assert caplog.text.count("Left 2 of 3 images out of validation") == 2


def test_copies_in_the_test_split_are_named_when_training_starts(leaky, caplog):
    data = replace(leaky, splits={"train": np.arange(11), "test": np.arange(12, 18)})
    assert validation_images(data, None, data.split("train")) is None
    assert f"1 of 6 images of test are training images or their copies, such as {data.path(12)}" in caplog.text


def test_a_val_of_copies_is_refused_but_stops_no_run_that_has_begun(scenes, leaky):
    with pytest.raises(InputError, match="a training image or a copy of one, all 11"):
        validation_images(scenes, leaky.split("train"), scenes.split("train"))
    assert validation_images(scenes, leaky.split("train"), scenes.split("train"), resuming=True) is None


def test_copies_of_what_an_earlier_run_saw_are_left_out(scenes, leaky, tmp_path):
    Run(tmp_path / "first").create(Settings(), scenes.select(np.array([0])), {})
    Run(tmp_path / "second").create(Settings(from_run=str(tmp_path / "first")), scenes.select(np.array([1])), {})
    settings = Settings(from_run=str(tmp_path / "second"))
    assert ids(fit_for(leaky.split("val"), scenes.classes, settings)) == ["val-002"]
    assert Run(tmp_path / "first").has_seen(leaky.split("val"))
    assert not Run(tmp_path / "first").has_seen(leaky.split("test"))


def test_a_held_out_share_has_no_copy_in_the_rest(leaky):
    for seed in range(4):
        held = hold_out(leaky, Settings(holdout=0.5, seed=seed)).splits["val"]
        assert np.isin([0, 1], held).tolist() == np.isin([11, 12], held).tolist()


def test_a_stage_that_has_begun_keeps_its_images(leaky, tmp_path):
    data = DetectionDataset(replace(leaky, splits={})).data
    Run(tmp_path / "stage").create(Settings(), data.select(np.arange(11)), {})
    shares = hold_out(data, Settings(), tmp_path / "stage").splits
    assert (shares["train"].tolist(), shares["val"].tolist()) == (list(range(11)), list(range(13, 18)))


def test_an_experiment_scores_no_copy(leaky):
    grid = read_grid(find_grid("table3"), {})
    grid = replace(grid, split=None, score_on=None)
    assert ids(grid_datasets(leaky, grid).truth) == ["val-002"]
    only_copies = leaky.select(np.arange(len(leaky)) != 13)
    assert ids(grid_datasets(only_copies, grid).truth) == ids(leaky.split("test"))
    with pytest.raises(InputError, match="Every image of val is a copy"):
        grid_datasets(only_copies, replace(grid, score_on="val"))


@pytest.mark.parametrize("separate", [True, False])
@pytest.mark.parametrize(
    ("reading", "complete", "expected"),
    [
        ({"incomplete": "b"}, None, "COMPLETE UNKNOWN"),
        ({"incomplete": "all"}, None, "COMPLETE UNKNOWN"),
        ({"incomplete": "c", "partial": ["a"]}, None, "PARTIAL ABSENT"),
        ({"partial": "all"}, "a", "COMPLETE UNKNOWN"),
        ({"partial": "a,b"}, "all", "COMPLETE ABSENT"),
    ],
)
def test_declared_gaps_hold_in_validation_unless_the_user_says_otherwise(separate, reading, complete, expected):
    data = plain_dataset({"1.jpg": ["a", "b", "c"], "2.jpg": ["a"]}, splits={"train": [0], "val": [1]})
    val = plain_dataset({"3.jpg": ["a"]}, names=["b", "a"]) if separate else None
    whole, given = validation_data(load(data, **reading), data, val, reading, complete)
    held_out = validation_images(whole, given, data.split("train"))
    states = dense_states(held_out)[0]
    assert [State(states[held_out.classes.index(name)]).name for name in "ab"] == expected.split()

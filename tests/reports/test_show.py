import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from sparsebox import InputError, State, show
from sparsebox.data import Labels
from sparsebox.reports import show as module
from sparsebox.reports.draw import tag
from sparsebox.reports.show import labelled_picture
from tests.data.dense import pictured_dataset, yolo_folder


@pytest.fixture
def data(tmp_path):
    images = {"a/1.png": ["cat", "dog"], "b/1.png": ["cat"], "b/2.png": []}
    return pictured_dataset(tmp_path / "set", images, names=["cat", "dog", "owl", "yak"])


def test_the_panel_lists_each_class_under_its_state(data, monkeypatch):
    lines = []
    monkeypatch.setattr(module, "tag", lambda text, *style: lines.append(text) or tag(text, *style))
    labelled_picture(replace(data, labels=Labels([0, 0], [1, 3], [State.PARTIAL, State.UNKNOWN])), 0)
    assert " ".join(filter(None, lines)) == (
        "Verified present: 1 cat Partly boxed: 1 dog Verified absent: 1 owl Not checked: 1 yak"
    )


def test_boxes_in_fractions_land_where_pixels_do(data):
    images, boxes = replace(data.images, size=None), replace(data.boxes, xyxy=data.boxes.xyxy / [80, 60, 80, 60])
    assert np.array_equal(labelled_picture(replace(data, images=images, boxes=boxes), 0), labelled_picture(data, 0))


def test_images_are_chosen_and_equal_names_stay_apart(data, tmp_path):
    def names(out, **options):
        files = show(data, out=tmp_path / out, **options)
        assert sorted(files) == sorted((tmp_path / out).iterdir())
        return [file.name for file in files]

    assert names("all") == ["1.jpg", "1-2.jpg", "2.jpg"]
    assert names("dogs", classes="dog") == ["1.jpg"]
    assert names("named", ids="2.png, a/1.png") == ["1.jpg", "2.jpg"]
    assert len(names("sample", count=2)) == 2


@pytest.mark.parametrize(
    ("options", "message"), [({"ids": "7"}, "file name '7'"), ({"classes": "owl"}, "No image"), ({}, "does not exist")]
)
def test_a_failure_leaves_no_folder(data, tmp_path, options, message):
    data.path(2).unlink()
    with pytest.raises(InputError, match=message):
        show(data, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_command_writes_pictures_and_never_overwrites(cli, tmp_path):
    root = yolo_folder(tmp_path / "set", ["安全帽"], {"1": "0 0.5 0.5 0.4 0.4"})
    (file,) = json.loads(cli("show", root, "--out", tmp_path / "out", "--json").out)["pictures"]
    with Image.open(file) as picture:
        assert picture.width > 480 and picture.height == 360
    assert cli("show", root, "--out", root / "images/train").code == 2

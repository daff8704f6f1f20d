import os
import pickle
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import sparsebox
from sparsebox.formats.convert import save
from sparsebox.formats.datasets import writable
from tests.toy import TINY

PIXELS = np.zeros((8, 8, 3), np.uint8)


@pytest.mark.parametrize("data", [PIXELS, PIXELS[..., 0], [PIXELS], Image.fromarray(PIXELS), [Image.fromarray(PIXELS)]])
def test_predict_says_how_to_detect_in_pixels(data):
    with pytest.raises(sparsebox.InputError, match=r"load_model\(run\)\(image\)"):
        sparsebox.predict("run", data)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sparsebox.predict("run", None), "`data`.*NoneType"),
        (lambda: sparsebox.predict("run", b"\xff\xd8"), "`data`.*bytes"),
        (lambda: sparsebox.predict("run", "photos", min_score="0.5"), "a number as `min_score`"),
        (lambda: sparsebox.load({"images": []}), "a path or a Dataset as `data`.*dict"),
        (lambda: sparsebox.train(["a", "b"], "run"), "`data`.*list"),
        (lambda: sparsebox.evaluate("data", [{"bbox": []}]), "a path or a Detections as `detections`"),
        (lambda: sparsebox.convert("data", "coco", None), "a path as `out`"),
    ],
)
def test_an_argument_of_another_type_is_named(call, message):
    with pytest.raises(sparsebox.InputError, match=message):
        call()


def test_the_functions_can_be_sent_to_other_processes():
    assert pickle.loads(pickle.dumps(sparsebox.load)) is sparsebox.load


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
@pytest.mark.parametrize("format", writable())
def test_a_folder_whose_name_is_not_utf8_works(scenes, tmp_path, cli, format):
    home = tmp_path / os.fsdecode(b"caf\xe9")
    save(scenes, home / "a", format, copy_images=True)
    for command in (("convert", "--to", "sparsebox"), ("split",)):
        assert cli(*command, home / "a", "--out", tmp_path / command[0]).code == 0
        assert sparsebox.load(tmp_path / command[0]).path(0).is_relative_to(home)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_a_run_needs_a_name_in_utf8_and_its_images_do_not(run, scenes, tmp_path):
    home = tmp_path / os.fsdecode(b"caf\xe9")
    save(scenes.select([0]), home, copy_images=True)
    assert len(sparsebox.predict(run, home / "images").image_ids) == 1
    shutil.copy(run / "model.safetensors", home)
    with pytest.raises(sparsebox.InputError, match="not UTF-8"):
        sparsebox.load_model(home)
    with pytest.raises(sparsebox.InputError, match="not UTF-8"):
        sparsebox.train(scenes, home / "run", **TINY)
    assert not (home / "run").exists()

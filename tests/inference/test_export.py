import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnxscript import FLOAT, INT64, UINT8
from PIL import Image
from timm.models.resnet import BasicBlock

import sparsebox
from sparsebox import InputError, export, load_model
from sparsebox.data import Classes
from sparsebox.data.images import read_image
from sparsebox.formats.reading.folders import find_images
from sparsebox.inference.model_file import write_model
from sparsebox.inference.onnx import build
from sparsebox.inference.onnx.check import check
from sparsebox.inference.onnx.pixels import prepare
from sparsebox.inference.pixels import padded_sizes, resize, scaled_sizes, stack
from sparsebox.models import Architecture, FasterRCNN

ROOT = Path(__file__).parents[2]
CLASSES = Classes(("007", 'a "b", c', "安全帽"), (7, "/m/0k4j", 90))
THRESHOLDS = {'a "b", c': 0.4, "安全帽": 0.35}
MIN_SCORE, COUNT = 0.2, 30


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A model file with the context head and six anchor shapes. Large random weights spread its scores and boxes."""
    torch.manual_seed(0)
    shapes = {"anchor_scales": (2.0, 4.0), "short_edge": 96, "long_edge": 160, "proposals": 70, "context": True}
    detector = FasterRCNN(Architecture("test_resnet", 16, 32, **shapes), CLASSES)
    for layer in (detector.proposer.output, detector.head.logits, detector.head.deltas):
        torch.nn.init.normal_(layer.weight, std=1)
    torch.nn.init.constant_(detector.head.logits.bias, -1)
    path = tmp_path_factory.mktemp("export") / "model.safetensors"
    write_model(detector, THRESHOLDS, path)
    return path


@pytest.fixture(scope="module")
def model(source):
    return load_model(source, "cpu", "float32")


@pytest.fixture(scope="module")
def exported(source):
    """The file, and all that the command printed. The exporter's own libraries write past pytest's capture."""
    out, limits = source.with_name("model.onnx"), ["--min-score", MIN_SCORE, "--max-detections", COUNT]
    result = python("from sparsebox.cli import main; main()", "export", source, "--out", out, *limits)
    return out, result.stdout + result.stderr


@pytest.fixture(scope="module")
def session(exported):
    return onnxruntime.InferenceSession(exported[0])


@pytest.fixture(scope="module")
def preparing():
    outputs = [FLOAT[3, None, 32, None, 32], FLOAT[1, 2], FLOAT[2]]
    graph = prepare.to_model_proto(input_types=[UINT8[None, None, 3], INT64[2]], output_types=outputs)
    return onnxruntime.InferenceSession(graph.SerializeToString())


def noise(height, width):
    return np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)


def assert_same(session, model, image):
    (boxes, scores, labels), wanted = session.run(None, {"image": image}), model(image, MIN_SCORE, COUNT)
    np.testing.assert_allclose(scores, wanted.scores, atol=1e-4)
    # Rounding may swap two near-equal scores.
    same = (abs(boxes[:, None] - wanted.boxes).max(2) < 1e-4 * max(image.shape)) & (labels[:, None] == wanted.labels)
    assert same.any(0).all() and same.any(1).all()
    return len(scores)


@settings(max_examples=100)
@given(st.integers(1, 700), st.integers(1, 700), st.integers(32, 70), st.integers(32, 120))
@example(64, 96, 32, 64)  # exactly half
@example(192, 288, 32, 64)  # whole blocks of 6 x 6, whose means can tie
@example(192, 289, 32, 64)
@example(2003, 2001, 1000, 2000)  # slivers of pixels
@example(64, 65, 32, 64)  # 32.5 rounds to even
@example(5000, 1, 32, 64)
@example(1, 5000, 32, 64)
def test_the_graph_resizes_and_pads_to_the_bytes_of_opencv(preparing, height, width, short, long):
    image = noise(height, width)
    size = scaled_sizes(np.array([height, width]), short, long)
    batch, sizes = stack([resize(image, *size)], padded_sizes(size))
    tiles, own, original = preparing.run(None, {"image": image, "edges": np.array([short, long])})
    assert own.tolist() == sizes.tolist() and original.tolist() == [height, width]
    assert np.array_equal(tiles.reshape(batch.shape), batch)


@pytest.mark.parametrize("size", [(96, 128), (200, 131), (5, 7), (40, 900), (900, 40), (1500, 2000)])
def test_onnxruntime_finds_what_the_model_finds(session, model, size):
    assert assert_same(session, model, noise(*size)) > 0


def test_it_does_so_in_real_photos(session, model, shared):
    photos = [read_image(path) for path in find_images(shared / "data")[::400]]
    assert len({photo.shape for photo in photos}) > 3
    assert sum(assert_same(session, model, photo) for photo in photos) > 100


def test_the_limits_hold_and_there_may_be_no_detections(session, exported):
    scores = session.run(["scores"], {"image": noise(96, 128)})[0]
    assert len(scores) == COUNT and scores[-1] >= MIN_SCORE
    graph = onnx.load(exported[0])
    for lowest, count in (scores[4], 5), (1, 0):
        build.finish(graph, lowest, {})
        found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"image": noise(96, 128)})
        assert [array.shape for array in found] == [(count, 4), (count,), (count,)]


def test_the_file_is_standard_onnx_that_describes_itself(session, exported):
    onnx.checker.check_model(exported[0], full_check=True)
    assert [(opset.domain, opset.version) for opset in onnx.load(exported[0]).opset_import] == [("", 18)]
    assert [(end.name, end.type, end.shape) for end in session.get_inputs() + session.get_outputs()] == [
        ("image", "tensor(uint8)", ["height", "width", 3]),
        ("boxes", "tensor(float)", ["detections", 4]),
        ("scores", "tensor(float)", ["detections"]),
        ("labels", "tensor(int64)", ["detections"]),
    ]
    assert {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()} == {
        "format_version": 1,
        "written_by": sparsebox.__version__,
        "class_names": list(CLASSES.names),
        "class_ids": list(CLASSES.ids),
        "thresholds": [0.5, 0.4, 0.35],
        "min_score": MIN_SCORE,
        "max_detections": COUNT,
    }


def test_export_leaves_one_file_without_paths_and_prints_only_its_own_lines(exported):
    file, printed = exported
    assert sorted(path.name for path in file.parent.iterdir()) == ["model.onnx", "model.safetensors"]
    assert not [
        text for text in (str(ROOT), str(file.parent), sys.prefix, '.py"') if text.encode() in file.read_bytes()
    ]
    assert printed.splitlines()[1:] == [f"Wrote {file}"]


def test_the_example_needs_neither_torch_nor_sparsebox(exported, model, tmp_path):
    exif, photo = Image.Exif(), tmp_path / "turned.png"
    exif[0x0112] = 6
    Image.fromarray(np.dstack([noise(150, 220), noise(150, 220)[::-1, :, :1] | 128])).save(photo, exif=exif)
    code = (
        "import runpy, sys; sys.modules.update(dict.fromkeys(['torch', 'sparsebox', 'onnx', 'cv2']))\n"
        "runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    )
    printed = python(code, ROOT / "examples/onnx_predict.py", exported[0], photo).stdout
    found, wanted = list(map(json.loads, printed.splitlines())), model.confident(photo, COUNT)
    assert 0 < len(wanted) < len(model(photo, MIN_SCORE, COUNT))
    assert [one["class"] for one in found] == wanted.names
    np.testing.assert_allclose([one["box"] for one in found], wanted.boxes, atol=0.01)


def test_a_graph_that_disagrees_with_the_model_is_not_written(exported, source, model, tmp_path, monkeypatch):
    graph = onnx.load(exported[0])
    build.finish(graph, 0, {})
    check(graph, model, COUNT)
    edges = next(tensor for tensor in graph.graph.initializer if tensor.name == "edges")
    edges.CopyFrom(onnx.numpy_helper.from_array(np.array([96, 159]), "edges"))  # right for all but thin images
    monkeypatch.setattr(build, "build", lambda *_: graph)
    with pytest.raises(InputError, match=r"test_resnet, cannot be exported .*160 x 31 image, only \d+ of 30"):
        export(source, tmp_path / "model.onnx", max_detections=COUNT)
    assert not list(tmp_path.iterdir())


def test_a_loaded_model_is_exported_from_a_copy(exported, model, tmp_path, monkeypatch):
    graph, traced = onnx.load(exported[0]), []
    build.finish(graph, 0, {})
    monkeypatch.setattr(build, "build", lambda detector, _: traced.append(detector) or graph)
    assert export(model, tmp_path / "model.onnx", max_detections=COUNT).is_file()  # so the copy finds what the run does
    assert traced[0] is not model.detector


def test_a_backbone_that_cannot_be_traced_is_named(source, tmp_path, monkeypatch, cli):
    forward = BasicBlock.forward
    monkeypatch.setattr(BasicBlock, "forward", lambda self, x: forward(self, x if x.sum() > 0 else -x))
    result = cli("export", source, "--out", tmp_path / "model.onnx")
    assert result.code == 2 and "with the backbone test_resnet, cannot be exported" in result.err
    assert len(list(filter(None, result.err.splitlines()))) == 2 and not result.out and not list(tmp_path.iterdir())


def test_bad_requests_are_refused(source, exported, tmp_path, cli, monkeypatch):
    before, out = exported[0].read_bytes(), tmp_path / "model.onnx"
    for arguments, words in [
        ([source, "--out", exported[0]], "never overwrites"),
        ([source, "--out", tmp_path], "is a folder"),
        ([tmp_path, "--out", out], "does not exist"),
        ([source, "--out", out, "--min-score", "nan"], "between 0 and 1"),
        ([source, "--out", out, "--max-detections", 0], "between 1 and"),
    ]:
        result = cli("export", *arguments)
        assert result.code == 2 and words in result.err
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    result = cli("export", source, "--out", out)
    assert result.code == 2 and 'pip install ".[onnx]"' in result.err
    assert exported[0].read_bytes() == before and not list(tmp_path.iterdir())

"""The API on plain arrays and tensors."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sparsebox import Evaluator, InputError, aiou, evaluate, iou
from sparsebox.boxes import side
from tests.evaluation.cases import A, B, C, random_coco, saved


def columns(records, image, **keys):
    own = [record for record in records if record["image_id"] == image]
    return {
        key: [record[name] for record in own]
        for key, name in {"boxes": "bbox", "labels": "category_id", **keys}.items()
    }


def test_batches_and_processes_add_up_to_the_files(tmp_path):
    truth, results = random_coco(2)
    names = {category["id"]: category["name"] for category in truth["categories"]}
    first, second = (Evaluator(names, box_format="xywh") for _ in range(2))
    for at, image in enumerate(sorted(image["id"] for image in truth["images"])):
        target = columns(truth["annotations"], image, iscrowd="iscrowd", area="area")
        (first if at < 5 else second).update([columns(results, image, scores="score")], [target])
    first.merge(pickle.loads(pickle.dumps(second)))
    np.testing.assert_equal(first.compute().summary, evaluate(*saved(tmp_path, truth, results)).summary)
    first.reset()
    assert np.isnan(first.compute().map)


def test_tensors_are_copied():
    import torch

    boxes = torch.tensor([[5.0, 5, 10, 10]], dtype=torch.float64, requires_grad=True)
    prediction = {"boxes": boxes, "scores": torch.tensor([0.5], dtype=torch.bfloat16), "labels": torch.tensor([3])}
    evaluator = Evaluator(protocol="voc", box_format="cxcywh")
    evaluator.update([prediction], [{"boxes": np.array([[5, 5, 10, 10]]), "labels": np.array([3])}])
    assert boxes.tolist() == [[5, 5, 10, 10]]
    boxes.data += 50
    assert evaluator.compute().classes == {"3": 1}


@pytest.mark.parametrize(
    ("states", "left_out"),
    [({}, 0), ({"unknown": [1]}, 1), ({"partial": [0]}, 1), ({"verified": []}, 1), ({"verified": [1]}, 0)],
)
def test_label_states(states, left_out):
    evaluator = Evaluator(["cat", "dog"])
    evaluator.update(
        [{"boxes": [A, B, C], "scores": [1, 1, 1], "labels": [0, 0, 1]}], [{"boxes": [A], "labels": [0], **states}]
    )
    assert evaluator.compute().left_out == left_out


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"boxes": [[1, 2, 3]]}, "shape"),
        ({"scores": [0.5, 0.4]}, "one for each box"),
        ({"scores": [np.nan]}, "finite"),
        ({"labels": [0.5]}, "whole numbers"),
        ({"labels": ["cat"]}, "no array of numbers"),
        ({"labels": [2]}, "Label 2"),
    ],
)
def test_bad_input_is_named(change, cause):
    evaluator, sound = Evaluator(["cat", "dog"]), {"boxes": [A], "scores": [0.5], "labels": [0]}
    with pytest.raises(InputError, match=cause):
        evaluator.update([sound | change], [sound])
        evaluator.compute()


def test_overlaps_equal_pycocotools_for_arrays_and_tensors():
    import torch

    mask, rng = pytest.importorskip("pycocotools.mask"), np.random.default_rng(0)
    xywh = [rng.integers([0, 0, 1, 1], 20, (count, 4)).astype(float) for count in (7, 9)]
    a, b = (np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]] for boxes in xywh)
    for overlap, crowd in ((iou, 0), (aiou, 1)):
        expected = mask.iou(*xywh, [crowd] * 9)
        np.testing.assert_allclose(overlap(a, b), expected)
        np.testing.assert_allclose(overlap(a.astype(int), b.astype(int)), expected)
        np.testing.assert_allclose(overlap(torch.tensor(a)[None], torch.tensor(b)[None])[0], expected)
        assert overlap(a[:0], b).shape == (0, 9)
        assert overlap(np.ones((1, 4)), np.ones((1, 4))) == 0


def test_a_width_comes_back_from_its_corners():
    start, width = np.random.default_rng(0).uniform(0, 5000, (2, 1000)).round(2)
    assert ((start + width) - start != width).any()
    assert (side(start, start + width) == width).all()


def test_scoring_needs_neither_torch_nor_msgspec_and_survives_a_fork():
    program = """
import os, sys
sys.modules["torch"] = sys.modules["msgspec"] = None
from sparsebox import evaluate
from sparsebox.evaluation import compiled
from tests.evaluation.cases import A, found_of, truth_of
compiled.BLOCK = 1
pair = truth_of([(0, 0, A), (0, 1, A)]), found_of([(0, "cat", A, 0.9), (0, "dog", A, 0.9)])
assert evaluate(*pair).map == 1
if not os.fork():
    os._exit(evaluate(*pair).map != 1)
assert os.wait()[1] == 0 and evaluate(*pair).map == 1
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=120, cwd=Path(__file__).parents[2]
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")

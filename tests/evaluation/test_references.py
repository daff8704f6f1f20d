"""Seeded comparisons with the official evaluators, and with VOC's rules as a plain loop."""

import json
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given, strategies

from benchmarks import references
from sparsebox import evaluate, iou
from sparsebox.evaluation import compiled
from sparsebox.evaluation.ranking import rank
from tests.evaluation.cases import found_of, random_coco, saved, saved_csv, truth_of


def needs(module):
    return pytest.mark.skipif(not find_spec(module), reason=f"{module} is missing: {references.INSTALL}")


def assert_equal(scores, figures, classes):
    np.testing.assert_allclose(np.nan_to_num(list(scores.summary.values()), nan=-1), figures, atol=1e-12, rtol=0)
    assert scores.classes == pytest.approx({f"class {id}": ap for id, ap in classes.items()}, abs=1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_coco(tmp_path, monkeypatch, seed):
    pytest.importorskip("pycocotools")
    monkeypatch.setattr(compiled, "BLOCK", 40)  # several threads
    truth, results = random_coco(seed) if seed % 10 else random_coco(seed, images=3, classes=3, detections=700)
    assert_equal(evaluate(*saved(tmp_path, truth, results)), *references.coco(truth, results))


@needs("lvis")
@pytest.mark.parametrize("seed", range(20))
def test_lvis(tmp_path, seed):
    truth, results = random_coco(seed) if seed % 5 else random_coco(seed, images=4, detections=700)
    rng, ids = np.random.default_rng(seed), [category["id"] for category in truth["categories"]]
    for category, band in zip(truth["categories"], "rcffc", strict=True):
        category["frequency"] = band
    for image in truth["images"]:
        boxed = {box["category_id"] for box in truth["annotations"] if box["image_id"] == image["id"]}
        image["neg_category_ids"] = [id for id in ids if id not in boxed and rng.random() < 0.5]
        image["not_exhaustive_category_ids"] = [id for id in ids if id in boxed and rng.random() < 0.3]
    files = saved(tmp_path, truth, results)
    figures, classes = references.lvis(*files)
    assert_equal(evaluate(*files), np.nan_to_num(figures, nan=-1), classes)


def node(name, *below):
    return {"LabelName": name} | ({"Subcategory": list(below)} if below else {})


@needs("object_detection")
@pytest.mark.parametrize("seed", range(30))
def test_open_images(tmp_path, seed):
    rng, names = np.random.default_rng(seed), [f"/m/{letter}" for letter in "abcdef"]
    a, b, c, d, e, f = names
    tree = node("/m/0bl9f", node(a, node(b, node(c)), node(d)), node(e, node(c)), node(f))

    def box():
        (x, y), (width, height) = rng.integers(0, 4, 2) / 8, rng.integers(1, 5, 2) / 8
        return np.array([x, x + width, y, y + height])

    boxes, labels, found = [], [], []
    for image in map("image{}".format, range(15)):
        own = [
            (image, names[rng.integers(5)], *box().tolist(), int(rng.choice([0, 0, 0, 1, -1])))
            for _ in range(rng.integers(7))
        ]
        boxes += own
        labels += [(image, name, int(rng.integers(2))) for name in names if rng.random() < 0.3]
        for _ in range(rng.integers(25)):
            name, corners = names[rng.integers(6)], box()
            if own and rng.random() < 0.6:
                _, name, *corners, _ = own[rng.integers(len(own))]
                corners = corners + rng.choice([0, 0, 0, 0.125, -0.125], 4)
            found.append((image if rng.random() < 0.97 else "other", name, rng.uniform(-0.1, 1), *corners.tolist()))
    (tmp_path / "tree.json").write_text(json.dumps(tree))
    scores = evaluate(
        saved_csv(tmp_path / "boxes.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf", boxes),
        saved_csv(tmp_path / "found.csv", "ImageID,LabelName,Score,XMin,XMax,YMin,YMax", found),
        labels=saved_csv(tmp_path / "labels.csv", "ImageID,LabelName,Confidence", labels),
        hierarchy=tmp_path / "tree.json" if seed % 2 else None,
    )
    mean, classes = references.open_images(
        *(references.expand(tree, boxes, labels) if seed % 2 else (boxes, labels)), found
    )
    assert scores.classes == pytest.approx(classes, abs=1e-12)
    assert scores.map == pytest.approx(mean, abs=1e-12)


def devkit(boxes, difficult, found, eleven):
    """Return one class's AP by the VOC development kit's steps."""
    claimed, outcomes = set(), []
    for image, _, corners, _ in sorted(found, key=lambda row: -row[3]):
        own = [at for at, box in enumerate(boxes) if box[0] == image]
        pixels = np.array([corners, *(boxes[at][2] for at in own)]) + np.array([0, 0, 1, 1])
        overlaps = iou(pixels[:1], pixels[1:])[0]
        if not own or overlaps.max() < 0.5:
            outcomes.append(0)
        elif not difficult[best := own[overlaps.argmax()]]:
            outcomes.append(best not in claimed)
            claimed.add(best)
    hits = np.cumsum(outcomes)
    recall, precision = hits / difficult.count(False), hits / np.arange(1, len(hits) + 1)
    if eleven:
        return np.mean([precision[recall >= point].max(initial=0) for point in np.arange(0, 1.1, 0.1)])
    return sum(precision[at:].max() * step for at, step in enumerate(np.diff(recall, prepend=0)))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("protocol", ["voc", "voc07"])
def test_voc(seed, protocol):
    rng = np.random.default_rng(seed)

    def box():
        corner = rng.integers(0, 3, 2) * 2
        return (*corner, *(corner + rng.choice([3, 5, 7], 2)))

    boxes = [(image, 0, box()) for image in sorted(rng.integers(0, 4, 14).tolist())]
    difficult = (rng.permutation(14) < 4).tolist()
    found = [(int(rng.integers(5)), "cat", box(), rng.integers(8) / 8) for _ in range(50)]
    scores = evaluate(truth_of(boxes, 5, flags={"difficult": difficult}), found_of(found), protocol=protocol)
    assert scores.classes == pytest.approx({"cat": devkit(boxes, difficult, found, protocol == "voc07")}, abs=1e-12)


scores = strategies.floats(allow_nan=False, allow_infinity=False) | strategies.sampled_from(
    [0.0, -0.0, 5e-324, -5e-324, *(sign * (0.5 + step * 2e-16) for sign in (1, -1) for step in range(4))]
)


@given(strategies.lists(strategies.tuples(strategies.integers(0, 3), scores), max_size=60))
def test_ranking_is_a_stable_sort_by_class_and_falling_score(rows):
    keys, score = np.array([row[0] for row in rows], np.int32), np.array([row[1] for row in rows])
    order, starts, ranked = rank(keys, score, 4)
    assert order.tolist() == np.lexsort((-score, keys)).tolist()
    assert np.diff(starts).tolist() == np.bincount(keys, minlength=4).tolist()
    assert ranked.tolist() == score[order].tolist()

"""The public files open as they are, with the counts that their SOURCES.md gives."""

from collections import Counter

import numpy as np
import pytest
from pycocotools.coco import COCO

from sparsebox import State, load
from sparsebox.data.hierarchy import expand

COUNTS = {
    "coco/val2014-100": (100, 839),
    "coco/crowd": (1, 14),
    "coco/sahi": (2, 249),
    "lvis": (100, 977),
    "open-images/decimal-comma-bbox.csv": (100, 273),
    "open-images/v4-excerpts/one-image-bbox.csv": (1, 3),
    "open-images/v4-excerpts/train-bbox.csv": (10, 84),
    "open-images/v4-excerpts/validation-bbox.csv": (16, 105),
    "open-images/validation-5k": (5000, 12641),
    "open-images/validation-5k/derived": (5000, 12641),
    "voc/voc2012-100": (100, 273),
    "voc/voc2012-actions": (2, 2),
    "voc/exports/cvat-coco": (100, 273),
    "voc/exports/cvat-coco-polygons": (6, 29),
    "voc/exports/cvat-voc": (5, 19),
    "voc/exports/cvat-yolo": (5, 19),
    "voc/exports/label-studio-coco": (3, 6),
    "voc/exports/label-studio-voc": (2, 4),
    "voc/exports/label-studio-yolo": (2, 4),
    "voc/exports/labelimg-voc-bccd": (4, 65),
    "voc/exports/labelimg-voc-cards": (5, 14),
    "voc/exports/labelimg-voc-raccoon": (5, 9),
    "voc/exports/roboflow-coco": (196, 213),
    "voc/exports/roboflow-voc-imitation": (2, 3),
    "voc/exports/roboflow-yolo": (6, 12),
    "voc/exports/roboflow-yolo-polygons": (3, 135),
    "worked-examples/cartucho/ground-truth": (85, 686),
    "worked-examples/padilla/groundtruths": (7, 15),
}


def per_class(dataset):
    return Counter(dataset.classes.names[label] for label in dataset.boxes.label)


@pytest.mark.parametrize("name", COUNTS)
def test_export(shared, name):
    dataset = load(shared / "formats" / name)
    assert (len(dataset), len(dataset.boxes)) == COUNTS[name]


@pytest.mark.parametrize(
    ("name", "split", "images", "boxes"),
    [
        (
            "construction-safety",
            "train",
            980,
            {"helmet": 2096, "no-helmet": 81, "no-vest": 708, "person": 2321, "vest": 1071},
        ),
        (
            "construction-safety",
            "valid",
            118,
            {"helmet": 217, "no-helmet": 10, "no-vest": 90, "person": 222, "vest": 134},
        ),
        (
            "construction-safety",
            "test",
            90,
            {"helmet": 195, "no-helmet": 24, "no-vest": 61, "person": 214, "vest": 129},
        ),
        ("bccd", "train", 205, {"RBC": 2382, "WBC": 214, "Platelets": 209}),
        ("bccd", "validation", 87, {"RBC": 968, "WBC": 87, "Platelets": 83}),
        ("bccd", "test", 72, {"RBC": 805, "WBC": 71, "Platelets": 69}),
    ],
)
def test_image_set(shared, name, split, images, boxes):
    dataset = load(shared / "data" / name, split)
    assert (len(dataset), per_class(dataset)) == (images, boxes)
    assert all(dataset.path(image).is_file() for image in range(images))


def test_voc2007_with_parts(shared):
    dataset = load(shared / "data/voc2007", voc_parts=True)
    parts = dataset.classes.mask("head,hand,foot")
    expected = {"trainval": (3500, 10725, 2050, 322, [439, 681, 434]), "test": (1500, 4493, 858, 327, [441, 699, 372])}
    for name, (images, objects, difficult, with_parts, boxes) in expected.items():
        split = dataset.split(name)
        wholes = split.boxes[~parts[split.boxes.label]]
        assert (len(split), len(wholes), wholes.difficult.sum()) == (images, objects, difficult)
        assert [per_class(split)[part] for part in ("head", "hand", "foot")] == boxes
        assert split.state_counts()[parts, State.UNKNOWN].tolist() == [images - with_parts] * 3


@pytest.mark.parametrize("name", ["coco/val2014-100/instances_val2014_100.json", "lvis/lvis_val_100.json"])
def test_boxes_agree_with_pycocotools(shared, name):
    dataset, reference = load(shared / "formats" / name), COCO(shared / "formats" / name)
    for row, id in enumerate(dataset.images.id.to_pylist()):
        boxes, expected = dataset.boxes_of(row), reference.imgToAnns[id]
        assert boxes.xyxy.tolist() == [[x, y, x + w, y + h] for x, y, w, h in (box["bbox"] for box in expected)]
        assert [dataset.classes.ids[label] for label in boxes.label] == [box["category_id"] for box in expected]
        assert boxes.area.tolist() == [box["area"] for box in expected]
        assert boxes.crowd.tolist() == [box.get("iscrowd", 0) for box in expected]


def test_one_set_of_boxes_reads_alike_in_four_formats(shared):
    def in_pixels(dataset):
        stems = [file.rpartition("/")[2].partition(".")[0] for file in dataset.images.file.to_pylist()]
        scale = np.array(
            [(1, 1) if known else sizes[stem] for stem, known in zip(stems, dataset.images.size.all(1), strict=True)]
        )
        xyxy = (dataset.boxes.xyxy * scale[dataset.boxes.image][:, [1, 0, 1, 0]]).round().tolist()
        rows = zip(dataset.boxes.image, dataset.boxes.label, xyxy, strict=True)
        return {(stems[image], dataset.classes.names[label], *corners) for image, label, corners in rows}

    folder = shared / "formats"
    original = load(folder / "voc/voc2012-100")
    sizes = dict(zip(original.images.id.to_pylist(), original.images.size, strict=True))
    assert in_pixels(load(folder / "voc/exports/cvat-coco")) == in_pixels(original)
    assert in_pixels(load(folder / "open-images/decimal-comma-bbox.csv")) == in_pixels(original)
    assert in_pixels(load(folder / "voc/exports/cvat-yolo")) == in_pixels(load(folder / "voc/exports/cvat-voc"))


def test_open_images_labels_names_and_hierarchy(shared):
    folder = shared / "formats/open-images"
    dataset = load(
        folder / "validation-5k/derived/bbox-mid.csv",
        labels=folder / "validation-5k/derived/labels-mid.csv",
        names=folder / "challenge-2019-classes-description-500.csv",
        hierarchy=folder / "challenge-2019-label500-hierarchy.json",
    )
    assert dataset.boxes.crowd.sum() == 1118
    assert dataset.state_counts()[:, [State.COMPLETE, State.ABSENT]].sum(0).tolist() == [5989, 3077]
    assert len(dataset.classes) == 500
    assert {"Bench (/m/076lb9)", "Bench (/m/0cvnqh)", "Person"} <= set(dataset.classes.names)
    assert sum(len(parents) > 1 for parents in dataset.classes.parents) == 16
    expanded = expand(dataset).boxes
    assert (len(expanded), len(set(expanded.label))) == (20706, 63)


def test_the_full_hierarchy_has_601_classes(shared):
    folder = shared / "formats/open-images"
    dataset = load(folder / "v4-excerpts/train-bbox.csv", hierarchy=folder / "bbox_labels_600_hierarchy.json")
    assert len(dataset.classes) == 601


def test_lvis_states(shared):
    dataset = load(shared / "formats/lvis/lvis_val_100.json")
    assert (len(dataset.classes), dataset.sources[0].format) == (1230, "lvis")
    assert len(set(dataset.stated.image[dataset.stated.state == State.PARTIAL])) == 12
    assert Counter(dataset.classes.frequency[label] for label in set(dataset.boxes.label)) == {
        "r": 1,
        "c": 30,
        "f": 159,
    }

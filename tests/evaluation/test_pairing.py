"""Which truth the detections are scored against, and when they are refused."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from sparsebox import InputError, evaluate, load, write_detections
from sparsebox.data import Labels, State
from tests.evaluation.cases import A, B, C, found_of, saved, truth_of


def pair(files, **parts):
    """Return a truth of two images, which differ in where their cat is."""
    return truth_of([(0, 0, A), (1, 0, B)], files=files, **parts)


@pytest.mark.parametrize(
    ("files", "first", "second"),
    [
        (["a.jpg", "b.jpg"], "0", "1"),
        (["a.jpg", "b.jpg"], "a", "b.jpg"),
        (["a.jpg", "b.jpg"], (1, "a.jpg"), (0, "b.jpg")),  # names win over ids
        (["x/a.v1.jpg", "x/a.v2.jpg"], ("?", "a.v1.png"), ("!", "a.v2")),
        (["a.jpg", "b.jpg"], ("a", "C:\\photos\\a.jpg"), ("b", "/elsewhere/b.jpg")),
        (["cam1/a.jpg", "cam2/a.jpg"], ("a", "set/cam1/a.jpg"), ("a", "./cam2/a.jpg")),
        (["x/a.jpg", "x/a.png"], ("a", "a.jpg"), ("a", "a.png")),
        (["a.jpg", "a.jpg"], (0, "a.jpg"), (1, "a.jpg")),
        (["x/a.jpg", "y/a.jpg"], (0, "a.jpg"), (1, "a.jpg")),
        (["caf\u00e9 1.jpg", "b.jpg"], ("?", "cafe\u0301\u00a01.jpg"), ("!", " b.jpg ")),
        (["000139.jpg", "000285.jpg"], 139, 285),
    ],
)
def test_images_are_found_by_id_path_tail_or_stem(files, first, second):
    assert evaluate(pair(files), found_of([(second, "cat", B, 0.8), (first, "cat", A, 0.9)])).map == 1


@pytest.mark.parametrize("files", [["a.jpg", "a.jpg"], ["x/a.jpg", "y/a.jpg"]])
def test_a_name_that_fits_two_images_is_refused(files):
    with pytest.raises(InputError, match="cannot be told from another"):
        evaluate(pair(files), found_of([(("a", "a.jpg"), "cat", A, 0.9)]))


def test_unlabelled_images_and_namesakes_are_skipped_and_counted():
    rows = [(("a", "cam1/a.jpg"), "cat", A, 0.5), (("b", "b.jpg"), "cat", B, 0.5)]
    rows += [(("a", "cam2/a.jpg"), "cat", C, 0.9), (("c", "c.jpg"), "cat", C, 0.9)]
    scores = evaluate(pair(["cam1/a.jpg", "cam1/b.jpg"]), found_of(rows))
    assert (scores.map, scores.skipped) == (1, {"images": 2, "classes": 0})


@pytest.mark.parametrize(
    "images",
    [[7, 8], [0, 1, 2], ["0", "1", "2"], [(0, "c.jpg"), (1, "d.jpg")], [("a", "train/images/a.jpg")]],
)
def test_detections_of_other_images_are_refused(images):
    with pytest.raises(InputError, match="belong to other images"):
        evaluate(pair(["valid/images/a.jpg", "valid/images/b.jpg"]), found_of([(at, "cat", A, 0.9) for at in images]))


SPLITS = {"train": [0, 1], "val": [2, 3], "trainval": [0, 1, 2, 3], "test": [4, 5]}


def with_splits(files=None, splits=SPLITS):
    rows = {name: np.array(members) for name, members in splits.items()}
    return truth_of([(image, 0, A) for image in range(6)], 6, files=files, splits=rows)


@pytest.mark.parametrize(
    ("images", "split", "recall"),
    [([0, 1], "train", 1), ([2], "val", 0.5), ([1, 2], "trainval", 0.5), ([5], "test", 0.5)],
)
def test_the_split_follows_the_images_and_counts_those_without_detections(images, split, recall):
    scores = evaluate(with_splits(), found_of([(image, "cat", A, 0.9) for image in images]))
    assert (scores.split, scores.at()["cat"].recall) == (split, recall)


def test_a_split_that_is_not_clear_must_be_named():
    spread = found_of([(image, "cat", A, 0.9) for image in (0, 4)])
    with pytest.raises(InputError, match=r"1 in train, 0 in val, 1 in trainval, 1 in test.*--split"):
        evaluate(with_splits(), spread)
    assert evaluate(with_splits(), spread, split="all").at()["cat"].recall == 2 / 6
    with pytest.raises(InputError, match="are empty"):
        evaluate(with_splits(), found_of([]))
    with pytest.raises(InputError, match="more than one split"):
        evaluate(with_splits(splits={"x": [0, 1], "y": [0, 2, 3]}), found_of([(0, "cat", A, 0.9)]))


def test_names_that_recur_between_splits():
    files = ["train/a.jpg", "train/b.jpg", "val/a.jpg", "val/c.jpg", "test/a.jpg", "test/b.jpg"]
    truth = with_splits(files, {"train": [0, 1], "val": [2, 3], "test": [4, 5]})
    assert evaluate(truth, found_of([(name, "cat", A, 0.9) for name in "ac"])).split == "val"
    found = found_of([(name, "cat", A, 0.9) for name in "ab"])
    with pytest.raises(InputError, match=r"more than one split.*train, test"):
        evaluate(truth, found)
    assert evaluate(truth, found, split="test").map == 1


def test_class_names_win_over_ids_and_strangers_are_counted(caplog):
    found = found_of([(0, "dog", B, 0.9), (0, "cat", A, 0.9), (0, "Cat", C, 1.0), (0, "bus", A, 1.0)])
    scores = evaluate(truth_of([(0, 0, A), (0, 1, B)]), replace(found, class_ids=(1, 2, 3, 1)))
    assert (scores.map, scores.skipped["classes"]) == (1, 2)
    assert "Did you mean 'cat'?" in caplog.text


@pytest.mark.parametrize("named", [False, True])
def test_class_names_that_look_the_same_are_the_same(named):
    found = found_of([(0, "che\u0300vre", A, 0.9), (0, "hot\u00a0dog ", B, 0.9)])
    truth = truth_of([(0, 0, A), (0, 1, B)], names=["ch\u00e8vre", "hot dog"])
    assert evaluate(truth, found if named else replace(found, class_names=None)).map == 1


def scattered(images=30, classes=4):
    """Return rows of true boxes that lie somewhere else in every image."""
    corners = np.random.default_rng(0).uniform(0, 85, (images, classes, 2))
    return [
        (image, label, (*corners[image, label], *corners[image, label] + 12))
        for image, label in np.ndindex(images, classes)
    ]


@pytest.mark.parametrize("numbers", [(0, 1, 2, 3), (2, 3, 4, 1), (1, 3, 4, 5), (11, 12, 13, 14)])
def test_another_class_numbering_is_refused(numbers):
    truth = truth_of(scattered(), 30, "abcd")
    found = found_of([(image, numbers[label], box, 0.9) for image, label, box in scattered()])
    with pytest.raises(InputError, match=r"(another class numbering|share no class).*--model-names"):
        evaluate(truth, found)


def test_a_class_list_or_trust_lifts_the_refusal(tmp_path):
    truth, found = truth_of(scattered(), 30, "abcd"), found_of([(*row, 0.9) for row in scattered()])
    assert evaluate(truth, found, trust_ids=True).map < 0.05
    (tmp_path / "model.txt").write_text("a\nb\nc\nd\n")
    assert evaluate(truth, write_detections(found, tmp_path / "found.json"), names=tmp_path / "model.txt").map == 1


def test_the_model_s_class_list_does_not_rename_a_yolo_truth(cli, tmp_path):
    for folder in ("images", "labels"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    Image.new("RGB", (100, 100)).save(tmp_path / "data/images/a.jpg")
    (tmp_path / "data/labels/a.txt").write_text("0 0.05 0.05 0.1 0.1\n1 0.3 0.3 0.2 0.2\n")
    (tmp_path / "data/classes.txt").write_text("cat\ndog\n")
    (tmp_path / "model.yaml").write_text("names: {1: cat, 2: dog}")
    found = write_detections(found_of([("a", 1, A, 0.9), ("a", 2, B, 0.9)]), tmp_path / "found.json")
    result = cli("evaluate", tmp_path / "data", found, "--model-names", tmp_path / "model.yaml", "--json")
    assert json.loads(result.out)["classes"] == {"cat": 1, "dog": 1}


def test_extra_class_numbers_and_poor_models_are_scored():
    rows = [(image, label + 1, box, 0.9) for image, label, box in scattered()]
    fewer = evaluate(truth_of([row for row in scattered() if row[1] == 0], 30, "a"), found_of(rows))
    assert (fewer.map, fewer.skipped["classes"]) == (1, 90)
    truth = truth_of(scattered(), 30, "abcd")
    assert (
        list(evaluate(truth, found_of([(image, 1, box, 0.9) for image, _, box, _ in rows])).classes.values())[1:]
        == [0] * 3
    )
    assert evaluate(truth, found_of([(image, 1, (0, 0, 99, 99), 0.9) for image in range(30)])).map == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda image, box: (image, np.multiply(box, 4)), "wholly outside"),
        (lambda image, box: (image, np.divide(box, 100)), "fractions"),
        (lambda image, box: (image, np.add(box, (0, 0, *box[:2]))), "as two corners"),
        (lambda image, box: (image, np.add(box, 6)), "as a centre and a size"),
        (lambda image, box: ((image + 7) % 15, box), "other images with the same ids"),
    ],
)
def test_boxes_that_plainly_belong_elsewhere_are_refused(change, cause):
    rows = [(label + 1, *change(image, box)) for image, label, box in scattered()[:60]]
    with pytest.raises(InputError, match=cause):
        evaluate(truth_of(scattered(), 30, "abcd"), found_of([(image, label, box, 0.9) for label, image, box in rows]))


@pytest.mark.parametrize("protocol", ["voc07", "voc", "coco", "lvis", "openimages"])
def test_unmatched_detections_of_unverified_classes_are_left_out(protocol):
    labels = Labels([1, 2], [0, 0], [State.PARTIAL, State.UNKNOWN])
    found = found_of([(1, "cat", C, 0.9), (2, "cat", C, 0.9), (0, "cat", A, 0.5), (1, "cat", B, 0.5)])
    rows = [(0, 0, A), (1, 0, B)]
    scores = evaluate(truth_of(rows, 3, labels=labels), found, protocol=protocol)
    assert (scores.map, scores.left_out, scores.never_absent) == (1, 2, ["cat"])
    assert evaluate(truth_of(rows, 4, labels=labels), found, protocol=protocol).never_absent == []
    assert evaluate(truth_of(rows, 3), found, protocol=protocol).map == pytest.approx(0.5)
    assert evaluate(truth_of(rows, 3), found, protocol=protocol, incomplete="cat").left_out == 1
    assert evaluate(truth_of(rows, 3), found, protocol=protocol, partial="cat").left_out == 2


@pytest.mark.parametrize(
    ("format", "protocol"), [("voc", "voc"), ("lvis", "lvis"), ("openimages", "openimages"), ("yolo", "coco")]
)
def test_the_protocol_follows_the_format(format, protocol):
    assert evaluate(truth_of([(0, 0, A)], format=format), found_of([])).protocol == protocol


def test_fractions_and_pixels_meet(tmp_path):
    (tmp_path / "boxes.csv").write_text("ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,0.1,0.2,0.4,0.8\n")
    pixels = found_of([("a", "cat", (20, 20, 40, 40), 0.9)])
    fractions = replace(found_of([("a", "cat", (0.1, 0.4, 0.2, 0.8), 0.9)]), normalised=True)
    for protocol in ("openimages", "coco"):
        assert evaluate(tmp_path / "boxes.csv", fractions, protocol=protocol).map == 1
        assert (
            evaluate(tmp_path / "boxes.csv", replace(pixels, image_sizes=np.array([[50, 200]])), protocol=protocol).map
            == 1
        )
    with pytest.raises(InputError, match=r"needs the images' sizes.*--images"):
        evaluate(tmp_path / "boxes.csv", pixels)
    Image.new("RGB", (200, 50)).save(tmp_path / "a.jpg")
    assert evaluate(load(tmp_path), pixels).map == 1
    assert evaluate(load(tmp_path), fractions, protocol="coco").summary["APs"] == 1


def test_the_references_faults_get_the_right_answer(tmp_path):
    boxes = [{"id": id, "image_id": "7", "category_id": 0, "bbox": [id * 20, 0, 10, 10]} for id in (0, 1)]
    truth = {
        "images": [{"id": "7", "file_name": "a.jpg"}],
        "categories": [{"id": 0, "name": "a"}],
        "annotations": boxes,
    }
    results = [{**box, "image_id": 7, "score": 0.9} for box in boxes]
    assert evaluate(*saved(tmp_path, truth, results)).map == 1
    assert evaluate(*saved(tmp_path, truth, results), max_detections=1).map == pytest.approx(51 / 101)
    assert evaluate(*saved(tmp_path, truth, [])).map == 0


def test_nothing_to_find_gives_no_score():
    for truth in (truth_of([]), truth_of([(0, 0, A)], flags={"crowd": [True]}), truth_of([], names=())):
        scores = evaluate(truth, found_of([(0, "cat", A, 0.9)]))
        assert np.isnan(scores.map)
        assert json.loads(json.dumps(scores.to_json(), allow_nan=False))["map"] is None
        assert scores.classes == scores.at() == {}


def test_listed_images_without_detections_choose_the_split():
    found = replace(found_of([(0, "cat", A, 0.9)]), image_ids=pa.array([0, 1, 2, 3]))
    assert evaluate(with_splits(), found).split == "trainval"


@pytest.mark.parametrize(("more", "size"), [({}, "APs"), ({"area": 100**2}, "APl")])
def test_a_box_without_area_or_iscrowd_is_scored_by_its_own_area(tmp_path, more, size):
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}
    truth = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [{"id": 1, **box, **more}],
    }
    summary = evaluate(*saved(tmp_path, truth, [{**box, "score": 0.9}])).summary
    assert [name for name in ("APs", "APm", "APl") if summary[name] == 1] == [size]

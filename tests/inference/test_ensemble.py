import csv
import json
from dataclasses import replace

import ensemble_boxes
import numpy as np
import pyarrow as pa
import pytest

from sparsebox import Detections, InputError, ensemble, evaluate, read_detections, write_detections
from sparsebox.data.detections import ScoredBoxes
from sparsebox.evaluation.found import named
from sparsebox.formats.convert import save
from sparsebox.inference.fusion import best_first

BOX = [10, 10, 20, 20]


def records(folder, name, *rows):
    """Write COCO results from rows of image, class, score and perhaps a box. An image or a class is an id or a pair."""

    def members(key, word, value):
        return dict(zip((key, word), value, strict=True)) if isinstance(value, tuple) else {key: value}

    found = [
        members("image_id", "file_name", image)
        | members("category_id", "category_name", label)
        | {"score": score, "bbox": box[0] if box else BOX}
        for image, label, score, *box in rows
    ]
    (folder / name).write_text(json.dumps(found))
    return folder / name


def listed(found):
    images = (found.image_ids if found.image_files is None else found.image_files).to_pylist()
    classes, boxes = found.class_names or found.class_ids, found.boxes
    rows = zip(boxes.image, boxes.label, boxes.score.round(4).tolist(), strict=True)
    return sorted((images[image], classes[label], score) for image, label, score in rows)


def jittered(seed, models=3):
    """Detections in fractions: objects on a grid, which each model finds at most once, displaced."""
    random = np.random.default_rng(seed)
    image, label, row, column = np.indices((4, 3, 4, 4)).reshape(4, -1)
    objects = (np.c_[column, row, column + 0.7, row + 0.7] + 0.15) / 4
    for _ in range(models):
        found = ScoredBoxes(image, label, objects + random.uniform(-0.03, 0.03, objects.shape), random.random(len(row)))
        yield Detections(found[random.random(len(row)) < 0.7], pa.array(range(4)), (0, 1, 2), normalised=True)


@pytest.mark.parametrize("weights", [None, [3, 1, 2]])
@pytest.mark.parametrize("seed", range(3))
def test_fusion_and_suppression_equal_ensemble_boxes(seed, weights):
    models = list(jittered(seed))
    for method, peer in (("wbf", ensemble_boxes.weighted_boxes_fusion), ("nms", ensemble_boxes.nms)):
        ours = ensemble(models, method=method, weights=weights, iou=0.6).boxes
        for image in range(4):
            own = [model.boxes[model.boxes.image == image] for model in models]
            columns = ([getattr(found, name).copy() for found in own] for name in ("xyxy", "score", "label"))
            boxes, scores, labels = peer(*columns, weights=weights, iou_thr=0.6)
            order, mine = np.argsort(-scores), ours[ours.image == image]
            scale = sum(weights) / max(weights) if method == "nms" and weights else 1  # we keep the best one's scores
            np.testing.assert_allclose(mine.score, scores[order] * scale, atol=1e-6)
            np.testing.assert_allclose(mine.xyxy, boxes[order], atol=1e-6)
            assert mine.label.tolist() == labels[order].tolist()


def test_a_models_own_duplicates_neither_add_nor_dilute(tmp_path):
    a = records(tmp_path, "a.json", (1, 1, 0.8), (1, 1, 0.01), (1, 1, 0.01))
    assert listed(ensemble([a, records(tmp_path, "b.json", (1, 1, 0.6))])) == [(1, 1, 0.7)]


def test_an_expert_speaks_only_for_its_classes(tmp_path):
    general = records(tmp_path, "a.json", (1, 1, 0.8), (1, 2, 0.2), (2, 2, 0.4))
    found = ensemble([general, records(tmp_path, "b.json", (1, 2, 0.6))])
    assert listed(found) == [(1, 1, 0.8), (1, 2, 0.4), (2, 2, 0.2)]


def test_with_validation_scores_a_weak_model_cannot_drag_a_class_down(scenes, tmp_path, cli):
    random, true = np.random.default_rng(0), scenes.boxes

    def model(name, good):
        """Find the `good` classes, and put confident boxes beside the objects of the others."""
        right = scenes.classes.mask(good)[true.label]
        score = np.where(right, random.uniform(0.3, 0.6, len(true)), 0.9)
        found = ScoredBoxes(true.image, true.label, true.xyxy + 300 * ~right[:, None], score)
        file = write_detections(named(found, scenes), tmp_path / f"{name}.json")
        scores = evaluate(scenes, file, split="all", trust_ids=True)
        (tmp_path / f"{name}-scores.json").write_text(json.dumps(scores.to_json()))
        return file

    files = [model("a", "car,wheel"), model("b", "house,door,window")]
    assert evaluate(scenes, ensemble(files), split="all").map < 0.6
    flags = [word for name in "ab" for word in ("--scores", tmp_path / f"{name}-scores.json")]
    assert cli("ensemble", *files, *flags, "--out", tmp_path / "both.json").code == 0
    assert evaluate(scenes, tmp_path / "both.json", split="all").map == 1


def test_a_run_gives_its_validation_scores(run, tmp_path):
    file = run / "validation.json"
    assert listed(ensemble([file, file], scores=[run, run])) == listed(ensemble([file]))


def test_names_win_over_ids_and_survive(tmp_path):
    a = records(tmp_path, "a.json", ((1, "x.jpg"), (0, "apple"), 0.8), ((2, "y.jpg"), (0, "apple"), 0.4))
    b = records(tmp_path, "b.json", ((1, "photos/y.jpg"), (0, "banana"), 0.5), ((1, "photos/y.jpg"), (1, "apple"), 0.2))
    ensemble([a, b], tmp_path / "both.json")
    assert listed(read_detections(tmp_path / "both.json")) == [
        ("x.jpg", "apple", 0.4),
        ("y.jpg", "apple", 0.3),
        ("y.jpg", "banana", 0.5),
    ]
    assert len({record["category_id"] for record in json.loads((tmp_path / "both.json").read_text())}) == 2


def test_namesakes_in_other_folders_stay_apart(tmp_path):
    a, b = (records(tmp_path, f"{n}.json", ((0, "x.jpg"), 1, 0.8), ((n, f"cam{n}/1.jpg"), 1, 0.6)) for n in (1, 2))
    assert listed(ensemble([a, b])) == [("cam1/1.jpg", 1, 0.3), ("cam2/1.jpg", 1, 0.3), ("x.jpg", 1, 0.8)]


def test_a_model_has_no_say_on_a_class_that_only_others_were_scored_on(tmp_path):
    general, expert = (
        records(tmp_path, "a.json", (1, 1, 0.9), (2, 2, 0.5)),
        records(tmp_path, "b.json", (2, 1, 0.5), (2, 2, 0.5)),
    )
    assert (1, 1, 0.9) in listed(ensemble([general, expert], scores=[{"1": 0.5, "2": 0.5}, {"2": 0.5}]))
    for protocol in ("coco", "voc"):
        (tmp_path / protocol).write_text(json.dumps({"protocol": protocol, "classes": {"1": 0.5}}))
    with pytest.raises(InputError, match="mixes the protocols coco, voc"):
        ensemble([general, expert], scores=[tmp_path / "coco", tmp_path / "voc"])


def test_a_file_of_ids_alone_takes_the_others_names_and_an_empty_one_says_nothing(tmp_path):
    a = records(tmp_path, "a.json", ((7, "x.jpg"), (3, "apple"), 0.8))
    files = [records(tmp_path, "b.json", (7, 3, 0.4)), records(tmp_path, "none.json"), a]
    assert listed(ensemble(files)) == [("x.jpg", "apple", 0.6)]
    assert len(ensemble([files[1]], tmp_path / "out.json")) == 0


def test_files_in_pixels_and_in_fractions_meet_through_their_dataset(scenes, tmp_path):
    test = scenes.split("test")
    found = named(ScoredBoxes(test.boxes.image, test.boxes.label, test.boxes.xyxy, [0.9] * len(test.boxes)), test)
    files = [write_detections(found, tmp_path / name) for name in ("a.json", "b.csv", "texts")]
    with pytest.raises(InputError, match="--data"):
        ensemble(files)
    both = ensemble(files, tmp_path / "both.json", data=save(scenes, tmp_path / "data").out)
    assert both.boxes.score == pytest.approx([0.9] * len(found))
    assert evaluate(scenes, tmp_path / "both.json").map == 1


def test_a_submission_has_every_image_and_each_ancestor_once(tmp_path):
    (tmp_path / "a.csv").write_text(
        "ImageId,PredictionString\n00e1,/m/man 0.9 0.1 0.2 0.5 0.6 /m/woman 0.4 0.1 0.2 0.5 0.61\n00e2,\n"
    )
    people = {"LabelName": "/m/person", "Subcategory": [{"LabelName": "/m/man"}, {"LabelName": "/m/woman"}]}
    tree = {"LabelName": "/m/0bl9f", "Subcategory": [{"LabelName": "/m/being", "Subcategory": [people]}]}
    (tmp_path / "tree.json").write_text(json.dumps(tree))
    ensemble([tmp_path / "a.csv"] * 2, tmp_path / "submission.csv", hierarchy=tmp_path / "tree.json")
    header, first, second = csv.reader((tmp_path / "submission.csv").read_text().splitlines())
    assert (header, first[0], second) == (["ImageId", "PredictionString"], "00e1", ["00e2", ""])
    groups = np.reshape(first[1].split(), (-1, 6))
    assert sorted(groups[:, 0]) == ["/m/being", "/m/man", "/m/person", "/m/woman"]
    assert groups[groups[:, 0] != "/m/woman", 1:].astype(float).tolist() == [[0.9, 0.1, 0.2, 0.5, 0.6]] * 3


def test_limits_keep_the_best_of_each_image():
    models = list(jittered(0))
    whole, few = ensemble(models).boxes, ensemble(models, max_detections=2, min_score=0.1).boxes
    assert few.score.tolist() == [score for image in range(4) for score in whole.score[whole.image == image][:2]]


def test_many_rows_give_what_their_images_give_one_by_one():
    models = [
        replace(
            model,
            boxes=ScoredBoxes.concat([replace(model.boxes, image=model.boxes.image + 4 * n) for n in range(200)]),
            image_ids=pa.array(range(800)),
        )
        for model in jittered(1)
    ]
    few, many = ensemble(list(jittered(1))).boxes, ensemble(models).boxes
    np.testing.assert_array_equal(many.xyxy, np.tile(few.xyxy, (200, 1)))


def test_what_cannot_be_joined_is_refused(tmp_path, cli, run):
    a = records(tmp_path, "a.json", ((1, "x.jpg"), (0, "apple"), 0.8))
    cases = {
        "shares no image": [records(tmp_path, "b.json", ((1, "z.jpg"), (0, "apple"), 0.8))],
        "only by the number 5": [records(tmp_path, "c.json", (1, 5, 0.8))],
        "d.json, detection 1: the score 80": [records(tmp_path, "d.json", (1, 0, 80))],
        "but 1 of --weights": [a, "--weights", "2"],
        "Every weight is 0": [a, "--weights", "0,0"],
        "must be one of wbf, nms": ["--method", "vote"],
        "holds no AP for each class": ["--scores", a],
        "cannot weigh detections of apple": ["--scores", run],
        "is a run": [run],
        "No ancestor of apple": ["--ancestors"],
    }
    for message, more in cases.items():
        result = cli("ensemble", a, *more, "--out", tmp_path / "out.json")
        assert (result.code, message in result.err) == (2, True), result.err
    assert cli("ensemble", a, "--out", a).code == 2
    assert not (tmp_path / "out.json").exists()


@pytest.mark.parametrize("spelling", [" caf\u00e9 ", "cafe\u0301"])
def test_two_spellings_of_a_class_in_one_file_are_one_class(tmp_path, spelling):
    a = records(tmp_path, "a.json", ((1, "x.jpg"), (0, spelling), 0.8), ((2, "y.jpg"), (0, "caf\u00e9"), 0.4))
    b = records(tmp_path, "b.json", ((1, "x.jpg"), (0, "caf\u00e9"), 0.2))
    assert listed(ensemble([a, b])) == [("x.jpg", "caf\u00e9", 0.5), ("y.jpg", "caf\u00e9", 0.2)]


def test_best_first_equals_a_stable_sort():
    random = np.random.default_rng(0)
    score = np.r_[random.random(3000, np.float32), random.integers(3, size=2000) / 2, 1e-30, -0.0]
    rows = np.arange(len(score))
    found = ScoredBoxes(random.integers(9, size=len(rows)), rows, np.zeros((len(rows), 4)), score)
    assert best_first(found).label.tolist() == np.lexsort((-score, found.image)).tolist()

import json
import shlex
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO

from sparsebox import InputError, State, apply, load, missing, sparsify
from sparsebox.data import Boxes, Classes
from sparsebox.data.detections import ScoredBoxes
from sparsebox.evaluation.found import named
from sparsebox.formats.convert import save

HOSTILE = "</script><img src=x onerror=\"document.title='run'\">"


def found(dataset, boxes, scores):
    return named(ScoredBoxes(boxes.image, boxes.label, boxes.xyxy, np.broadcast_to(scores, len(boxes))), dataset)


def one_image(scenes, *rows, **flags):
    label, xyxy = zip(*rows, strict=True)
    boxes = Boxes(np.zeros(len(rows)), label, xyxy, **flags)
    return replace(scenes.select([0]), boxes=boxes)


def test_the_third_of_three_confident_detections_is_listed_even_where_the_class_is_complete(scenes, caplog):
    seen = one_image(scenes, (0, [0, 0, 40, 40]), (0, [50, 0, 90, 40]), (0, [100, 0, 140, 40]))
    data, detections = replace(seen, boxes=seen.boxes[:2]), found(seen, seen.boxes, [0.99, 0.98, 0.9])
    result = missing(detections, data)
    assert result.detections.boxes.xyxy.tolist() == [[100, 0, 140, 40]] and result.detections.boxes.score == [0.9]
    assert result.classes["car"] == {"boxes": 2, "candidates": 1, "in_verified": 1, "missing_share": None}
    assert missing(detections, data, min_score=0.95).best_rejected == 0.9
    assert "reaches --min-score 0.95. The best one below it scores 0.9" in caplog.text


def test_detections_that_a_label_or_a_better_detection_explains_are_not_listed(scenes):
    data = one_image(scenes, (0, [0, 0, 100, 100]), (1, [200, 0, 300, 100]), crowd=[False, True])
    rows = [
        (0, [45, 0, 145, 100]),  # the car, badly placed
        (0, [10, 10, 30, 30]),  # a piece of it
        (1, [0, 0, 100, 95]),  # the car, taken for a house
        (1, [210, 10, 230, 30]),  # in a crowd of houses
        (2, [10, 70, 30, 90]),  # its wheel
        (3, [10, 70, 30, 91]),  # that wheel, taken for a door
    ]
    detections = found(data, one_image(scenes, *rows).boxes, np.linspace(0.9, 0.4, 6))
    assert missing(detections, data).detections.boxes.label.tolist() == [2]
    assert missing(detections, data, iou=0.5).detections.boxes.label.tolist() == [0, 2]


@pytest.mark.parametrize("per_box", [False, True])
def test_a_perfect_model_lists_the_deleted_boxes_and_estimates_their_share(scenes, per_box):
    many = scenes.split("train")
    index = np.arange(len(many)).repeat(60)
    images = replace(many.images[index], id=list(range(len(index))))
    boxes = Boxes.concat([replace(many.boxes, image=many.boxes.image * 60 + copy) for copy in range(60)])
    full = replace(many, images=images, boxes=boxes, splits={})
    sparse = sparsify(full, 0.7, classes="car,wheel", per_box=per_box)
    result = missing(found(full, full.boxes, np.random.default_rng(7).uniform(0.5, 1, len(boxes))), sparse)
    assert len(result.detections) == len(sparse.withheld) and (np.diff(result.detections.boxes.score) <= 0).all()
    assert result.classes["wheel"]["missing_share"] == pytest.approx(0.7, abs=0.08)
    assert result.classes["house"]["missing_share"] == 0


def test_the_command_takes_a_run_and_overwrites_nothing(scenes, run, tmp_path, cli):
    save(scenes, tmp_path / "data")
    command = ["missing", run, tmp_path / "data", "--out", tmp_path / "m.json", "--min-score", 0.005, "--count", 3]
    result, records = json.loads(cli(*command, "--json").out), json.loads((tmp_path / "m.json").read_text())
    assert result["candidates"] == len(records) > 0 and result["page"] == str(tmp_path / "m.html")
    assert all(record["file_name"].startswith("train-") for record in records)
    assert cli(*command).code == 2


def test_the_whole_round_in_a_browser(scenes, tmp_path, browser, cli):
    scenes = replace(
        scenes, classes=Classes.named([HOSTILE if name == "wheel" else name for name in scenes.classes.names])
    )
    sparse = sparsify(scenes, 0.9, classes=[HOSTILE], out=tmp_path / "sparse")
    deleted = sparse.withheld
    result = missing(found(sparse, deleted, np.linspace(0.9, 0.5, len(deleted))), sparse, tmp_path / "missing.json")

    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(result.page.as_uri())
    assert page.text_content("#question") == f"1 of {len(deleted)}: {HOSTILE}?" and page.title() != "run"
    for key in ["a", "a", "ArrowLeft", "r", "a", "a", "ArrowLeft", "u"]:
        page.keyboard.press(key)
    page.reload()
    assert page.text_content("#tally").startswith("2 accepted, 1 rejected")
    assert page.text_content("#question").startswith("4 of")
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(tmp_path / "decisions.json")
    other = browser.new_page()
    other.goto(result.page.as_uri())
    other.set_input_files("#file", tmp_path / "decisions.json")
    other.get_by_text("2 accepted, 1 rejected").wait_for()
    assert not errors and {url for url in requests if not url.startswith(("data:", "blob:"))} == {result.page.as_uri()}

    assert cli("apply", tmp_path / "sparse", tmp_path / "decisions.json", "--out", tmp_path / "more").code == 0
    written = COCO(tmp_path / "more/annotations/instances_train.json").anns.values()
    assert [own["attributes"] for own in written if "attributes" in own] == [{"model_proposed": True}] * 2
    more = load(tmp_path / "more")
    added = more.boxes[more.boxes.proposed]
    assert (
        len(more.boxes) == len(sparse.boxes) + 2 and (more.states_at(added.image, added.label) == State.PARTIAL).all()
    )
    np.testing.assert_allclose(added.xyxy, deleted.xyxy[[0, 2]], atol=0.02)
    assert len(apply(more, tmp_path / "decisions.json").boxes) == len(more.boxes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"decision": "maybe"}, r"not a file of decisions.*decisions\[0\]"),
        ({"decision": "reject"}, "accepts no box"),
        ({"bbox": [1, 1, 0, 5]}, "no area"),
        ({"file_name": "other.jpg", "image_id": "other"}, "other images"),
        ({"category_name": "boat"}, "share no class"),
    ],
)
def test_faulty_decisions_are_refused(scenes, tmp_path, change, message):
    record = {"image_id": "train-000", "file_name": "train-000.jpg", "category_name": "car", "bbox": [1, 1, 5, 5]}
    document = {"format_version": 1, "decisions": [record | {"decision": "accept"} | change]}
    (tmp_path / "decisions.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        apply(scenes, tmp_path / "decisions.json", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_apply_says_what_it_added_in_words_and_as_json(scenes, tmp_path, cli):
    record = {"image_id": "train-000", "file_name": "train-000.jpg", "category_name": "car", "bbox": [1, 1, 5, 5]}
    document = {"format_version": 1, "decisions": [record | {"decision": "accept"}]}
    (tmp_path / "decisions.json").write_text(json.dumps(document))
    save(scenes, tmp_path / "data")
    command = "apply", tmp_path / "data", tmp_path / "decisions.json", "--out"
    assert cli(*command, tmp_path / "a").out.startswith("Added 1 model-proposed box, and")
    expected = {"out": str(tmp_path / "b"), "format": "coco", "images": 18, "boxes": len(scenes.boxes) + 1, "added": 1}
    assert json.loads(cli(*command, tmp_path / "b", "--json").out) == expected


def test_the_states_declared_to_missing_survive_the_pages_line_and_the_bare_command(scenes, tmp_path, browser, cli):
    few = tmp_path / "few photos"
    save(replace(scenes, boxes=scenes.boxes_of(0), splits={}), few, "yolo")
    declared = {"incomplete": "all", "partial": ["car"]}
    result = missing(found(scenes, scenes.boxes_of(1), 0.9), few, tmp_path / "missing.json", **declared)
    page = browser.new_page()
    page.goto(result.page.as_uri())
    page.keyboard.press("a")
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(file := tmp_path / "decisions.json")
    line = shlex.split(page.text_content("#command"))
    assert line[:6] == ["sparsebox", "apply", str(few), "decisions.json", "--out", "DIR"]
    assert line[6:] == ["--incomplete", "all", "--partial", "car"]
    for name, options in {"shown": line[6:], "bare": []}.items():
        assert cli("apply", few, file, "--out", tmp_path / name, *options).code == 0
        counts, before = load(tmp_path / name).state_counts(), load(few, **declared).state_counts()
        assert counts[:, State.ABSENT].sum() == 0
        assert counts[:, State.UNKNOWN].sum() == before[:, State.UNKNOWN].sum() - 1


def crowd(scenes, count):
    corner = np.c_[np.divmod(np.arange(count), 100)] * 2.0
    return replace(scenes.select([0]), boxes=Boxes(np.zeros(count), np.zeros(count), np.c_[corner, corner + 1.5]))


def test_a_crowded_image_needs_little_memory_and_all_its_detections_count(scenes):
    full = crowd(scenes, 6000)
    half = replace(full, boxes=full.boxes[::2])
    detections = found(full, full.boxes, np.linspace(0.9, 0.5, 6000))
    missing(found(full, full.boxes[:9], 0.9), half)  # loads the compiled code
    tracemalloc.start()
    result = missing(detections, half)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # one table of all pairs would take 288 MB
    np.testing.assert_array_equal(result.detections.boxes.xyxy, full.boxes.xyxy[1::2])
    assert result.classes["car"]["missing_share"] == pytest.approx(0.5, abs=0.01)


def test_applying_twice_adds_nothing_however_many_boxes_an_image_has(scenes, tmp_path):
    data = crowd(scenes, 150)
    record = {"image_id": "train-000", "file_name": "train-000.jpg", "category_name": "car", "decision": "accept"}
    decisions = [record | {"bbox": [x, y, 1.5, 1.5]} for x, y, _, _ in data.boxes.xyxy.tolist()]
    (tmp_path / "decisions.json").write_text(json.dumps({"format_version": 1, "decisions": decisions}))
    assert len(apply(data, tmp_path / "decisions.json").boxes) == 150

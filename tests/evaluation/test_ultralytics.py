"""Detections as Ultralytics saves them: `predictions.json`, and the text files of its tracker."""

import json

import pytest

from sparsebox import InputError, convert, ensemble, evaluate, read_detections
from tests.formats.samples import IMAGE, write

STEMS = ["0007", "12", "street"]  # image i has one object, of class i


@pytest.fixture
def truth(tmp_path):
    files = {"data.yaml": "val: images/val\nnames: [cat, dog, bird]"}
    for label, stem in enumerate(STEMS):
        files |= {f"images/val/{stem}.jpg": IMAGE, f"labels/val/{stem}.txt": f"{label} 0.5 0.5 0.5 0.5"}
    return write(tmp_path / "data", files)


def predictions(folder, first, labels, with_names):
    records = [
        {"image_id": int(stem) if stem.isdecimal() else stem, "category_id": first + label}
        | {"bbox": [20, 10, 40, 20], "score": 0.9}
        | ({"file_name": f"{stem}.jpg"} if with_names else {})
        for label, stem in enumerate(STEMS)
        if label in labels
    ]
    (folder / "predictions.json").write_text(json.dumps(records))
    return folder / "predictions.json"


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("labels", [(0, 1, 2), (0, 1), (1, 2), (0,), (1,), (2,)])
@pytest.mark.parametrize("with_names", [False, True])
def test_predictions_score_however_they_count(truth, tmp_path, first, labels, with_names):
    file = predictions(tmp_path, first, labels, with_names)
    convert(truth, "voc", tmp_path / "voc")
    expected = pytest.approx({name: float(label in labels) for label, name in enumerate(["cat", "dog", "bird"])})
    assert evaluate(truth, file).class_ap50 == expected
    assert evaluate(truth, ensemble(file, data=truth)).class_ap50 == expected
    for data in (truth, tmp_path / "voc"):
        assert evaluate(data, file, model_names=truth / "data.yaml").class_ap50 == expected


def test_a_track_id_after_the_score_is_skipped(truth, tmp_path):
    rows = {f"{stem}.txt": f"{label} 0.5 0.5 0.5 0.5 0.9 {label or ''}" for label, stem in enumerate(STEMS)}
    assert evaluate(truth, write(tmp_path / "found", rows)).ap50 == pytest.approx(1)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 0.25 0.3 0.3 0.4 7", "column 6 .* track id"),
        ("0 7 0.25 0.3 0.3 0.4", "column 2 .* track id"),
        ("cat 120 30 200 90 7", "column 6 .* track id"),
        ("cat 0.9 10 10 50 50 7", "has 7 columns"),
        ("0 10 10 50 50 0.9 7", "has 7 columns"),
        ("1,7,10,10,50,50,0.9,-1,-1,-1", "has 10 columns"),
        ("0 0.1 0.1 0.5 0.1 0.5 0.5 0.1 0.5 0.9", "has 10 columns"),
    ],
)
def test_other_columns_are_named(tmp_path, row, message):
    with pytest.raises(InputError, match=rf"a\.txt, line 1.*{message}"):
        read_detections(write(tmp_path, {"a.txt": row}), box_format="xyxy")


def test_a_name_may_end_in_a_number(tmp_path):
    found = read_detections(write(tmp_path, {"a.txt": "limit 30 0.9 10 10 50 50"}), box_format="xyxy")
    assert found.class_ids == ("limit 30",)

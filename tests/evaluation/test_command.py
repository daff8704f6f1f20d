import csv
import json

import pytest

from tests.evaluation.cases import saved

NAMES = ["=1+1", "[red]ä\x1b[2J"]


@pytest.fixture
def files(tmp_path):
    boxes = [
        {"image_id": image, "category_id": label, "bbox": [20 * label, 0, 10, 10]}
        for image in (1, 2)
        for label in (0, 1)
    ]
    truth = {
        "images": [{"id": id, "file_name": f"{id}.jpg", "width": 50, "height": 40} for id in (1, 2, 3)],
        "categories": [{"id": id, "name": name} for id, name in enumerate(NAMES)],
        "annotations": boxes,
    }
    results = [{**box, "score": score} for box, score in zip(boxes, (0.9, 0.8, 0.3), strict=False)]
    return saved(tmp_path, truth, [*results, {**boxes[0], "image_id": 3, "score": 0.6}])


def test_json_holds_everything_that_was_asked(cli, files, tmp_path):
    (tmp_path / "none.json").write_text("[]")
    asked = ["--sweep", "--errors", "--bootstrap", 20, "--against", tmp_path / "none.json", "--classes", NAMES[1]]
    document = json.loads(cli("evaluate", *files, "--protocol", "VOC", "--precision", 0.9, "--json", *asked).out)
    assert document["protocol"] == "voc"
    assert document["classes"] == pytest.approx(dict(zip(NAMES, (5 / 6, 0.5), strict=True)))
    assert document["map"] == document["ap50"] == document["difference"]["map"]["value"] == pytest.approx(2 / 3)
    assert document["interval"]["map"]["low"] < 2 / 3 < document["interval"]["map"]["high"]
    assert document["sweep"][10] == {"score": 0.5, "map": 0.5, "ap50": 0.5}
    assert document["subset"]["map"] == document["subset"]["sweep"][0]["map"] == 0.5
    assert document["errors"]["total"]["missed"] == 2
    assert document["table"][0]["precise_score"] == 0.75


def test_the_table_names_the_protocol_and_what_was_left_out(cli, files):
    asked = ["--sweep", "--errors", "--against", files[1], "--bootstrap", 5, "--classes", NAMES[0], "--precision", 1]
    result = cli("evaluate", *files, "--incomplete", "all", *asked)
    assert result.code == 0
    for text in ("Protocol coco", "Left out: 1 ", "may be too high", "[red]ä\\x1b[2J", "mAP 75.2", "95% interval"):
        assert text in result.out
    assert "\x1b" not in result.out


def test_csv_files_keep_names_as_text_and_are_never_overwritten(cli, files, tmp_path):
    paths = {option: tmp_path / f"{option}.csv" for option in ("csv", "curves", "confusion")}
    arguments = [word for option, path in paths.items() for word in (f"--{option}", path)]
    assert cli("evaluate", *files, *arguments).code == 0
    table, curves, confusion = (list(csv.reader(path.read_text("utf-8-sig").splitlines())) for path in paths.values())
    assert [row[:2] for row in table] == [["class", "boxes"], ["'=1+1", "2"], [NAMES[1], "2"]]
    assert curves[1] == ["'=1+1", "0.9", "1.0", "0.5"]
    assert [row[1] for row in confusion] == ["'=1+1", "1", "0", "1"]
    again = cli("evaluate", *files, *arguments)
    assert (again.code, again.out) == (2, "")
    assert "already exists" in again.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--protocol", "cocco"], "Did you mean 'coco'?"),
        (["--iou", 50], "at most 1"),
        (["--precision", 90], "at most 1"),
        (["--max-detections", 0], "1 or more"),
        (["--min-score", "nan"], "not a number"),
        (["--score", "nan"], "not a number"),
        (["--classes", "cow"], "no class 'cow'"),
        (["--format", "cooc"], "Did you mean 'coco'?"),
        (["--split", "test"], "split"),
    ],
)
def test_bad_options(cli, files, arguments, cause):
    result = cli("evaluate", *files, *arguments)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_swapped_arguments(cli, files):
    assert "looks like detections" in cli("evaluate", *files[::-1]).err
    assert "does not hold COCO results" in cli("evaluate", files[0], files[0]).err

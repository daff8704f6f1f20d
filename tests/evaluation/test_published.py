"""The reference evaluators' scores of real files, which are read as they lie."""

import csv
import json

import numpy as np
import pytest

from sparsebox import evaluate, load

FIGURES = {
    "coco/val2014-100/instances_val2014_100.json instances_val2014_fakebbox100_results.json": (
        "0.504581 0.696973 0.572982 0.585626 0.519400 0.501398 0.386813 0.593680 0.595353 0.639811 0.566421 0.564291"
    ),
    "coco/crowd/gt_ignore_test.json dt_ignore_test.json": (
        "0.709901 1 0.841584 nan 0.709901 nan 0 0.453846 0.715385 nan 0.715385 nan"
    ),
    "coco/sahi/dataset.json result.json": (
        "0.071954 0.184978 0.069383 nan nan 0.077099 0.011876 0.032862 0.075788 nan nan 0.075788"
    ),
    "lvis/lvis_val_100.json results-synthetic.json": (
        "0.422949 0.643031 0.438463 0.438917 0.458279 0.434415 0 0.338852 0.441476 0.491813 0.474723 0.513507 0.472234"
    ),
}


@pytest.mark.parametrize(("files", "expected"), FIGURES.items())
def test_coco_and_lvis(shared, files, expected):
    truth, results = shared / "formats" / files.split()[0], files.split()[1]
    scores = evaluate(truth, truth.with_name(results))
    assert scores.protocol == files.partition("/")[0]
    np.testing.assert_allclose(list(scores.summary.values()), np.array(expected.split(), float), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("truth", "found", "options", "expected"),
    [
        ("voc/voc2012-100/Annotations", "detections", {}, 0.613875),
        ("voc/voc2012-100/Annotations", "detections", {"protocol": "voc07"}, 0.607511),
        ("voc/voc2012-100", "voc2012-100/detections", {}, 0.613875),
        # The same boxes without their difficult flags, where recall lands on the overshooting points of the grid.
        ("voc/exports/cvat-coco", "../voc2012-100/detections", {"protocol": "voc07"}, 0.598969),
        ("worked-examples/padilla/groundtruths", "detections", {"protocol": "voc", "iou": 0.3}, 0.245687),
        ("worked-examples/padilla/groundtruths", "detections", {"protocol": "voc07", "iou": 0.3}, 0.268398),
        ("worked-examples/cartucho/ground-truth", "detection-results", {"protocol": "voc"}, 0.310477),
    ],
)
def test_voc(shared, truth, found, options, expected):
    truth = shared / "formats" / truth
    assert evaluate(truth, truth.parent / found, **options).map == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("column", "expected"), [("ap_flat", 0.5614276127), ("ap_hierarchy", 0.4612712709)])
@pytest.mark.parametrize("named", [False, True])
def test_open_images(shared, column, expected, named):
    folder = shared / "formats/open-images"
    derived = folder / "validation-5k/derived"
    scores = evaluate(
        derived / "bbox-mid.csv",
        derived / "predictions-synthetic.csv",
        labels=derived / "labels-mid.csv",
        hierarchy=folder / "challenge-2019-label500-hierarchy.json" if column == "ap_hierarchy" else None,
        names=folder / "challenge-2019-classes-description-500.csv" if named else None,
    )
    assert (scores.protocol, scores.map) == ("openimages", pytest.approx(expected, abs=1e-9))
    classes = scores.matches.truth.classes
    rows = csv.DictReader((derived / "expected-ap.csv").read_text().splitlines())
    assert {classes.ids[classes.index(name)]: ap for name, ap in scores.classes.items()} == pytest.approx(
        {row["LabelName"]: float(row[column]) for row in rows if row[column]}, abs=1e-9
    )


@pytest.mark.parametrize("file", ["roboflow-coco/_annotations.coco.json", "label-studio-coco/result.json"])
def test_truth_with_ids_from_zero_is_perfect_against_itself(shared, tmp_path, file):
    truth = shared / "formats/voc/exports" / file
    results = [{**box, "score": 1.0} for box in json.loads(truth.read_text())["annotations"]]
    (tmp_path / "results.json").write_text(json.dumps(results))
    assert evaluate(load(truth), tmp_path / "results.json").map == 1

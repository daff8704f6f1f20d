"""Curves, thresholds, intervals and errors, each against a slow and direct way to the same number."""

from dataclasses import replace

import numpy as np
import pytest

from sparsebox import InputError, evaluate, load, read_detections
from sparsebox.evaluation import mean_difference
from tests.evaluation.cases import A, B, C, found_of, random_coco, saved, truth_of


@pytest.fixture
def pair(tmp_path):
    truth, results = saved(tmp_path, *random_coco(1, images=30))
    return load(truth), read_detections(results)


@pytest.fixture
def ranked():
    """Four cats, and a hit, a miss, a hit, two misses that tie with a hit, and a miss."""
    rows = [(0, A, 0.9), (0, C, 0.8), (1, A, 0.7), (1, B, 0.4), (2, A, 0.4), (1, C, 0.4), (2, C, 0.2)]
    found = found_of([(image, "cat", box, score) for image, box, score in rows])
    return evaluate(truth_of([(image, 0, A) for image in range(4)], 4), found, protocol="voc")


def test_curve_and_points_by_hand(ranked):
    curve = ranked.curve("cat")
    assert curve.score.tolist() == [0.9, 0.8, 0.7, 0.4, 0.2]
    assert curve.precision.tolist() == [1, 1 / 2, 2 / 3, 3 / 6, 3 / 7]
    assert curve.recall.tolist() == [0.25, 0.25, 0.5, 0.75, 0.75]
    assert ranked.at(0.5)["cat"] == pytest.approx((0.5, 2 / 3, 0.5, 4 / 7))
    assert ranked.at(0.9)["cat"] == (0.9, 0, 0, 0)
    assert ranked.thresholds()["cat"] == pytest.approx((0.3, 0.5, 0.75, 0.6))
    assert ranked.thresholds(0.6)["cat"] == pytest.approx((0.55, 2 / 3, 0.5, 4 / 7))
    assert ranked.thresholds(0.1)["cat"].score == pytest.approx(0.3)  # going lower adds only a false positive


@pytest.mark.parametrize("precision", [None, 0.3, 0.99])
def test_a_threshold_gives_the_point_that_it_promises(pair, precision):
    scores = evaluate(*pair)
    points = {name: point for name, point in scores.thresholds(precision).items() if point}
    assert points or precision == 0.99
    for name, point in points.items():
        assert scores.at(point.score)[name] == pytest.approx(point)
        assert point.precision >= (precision or 0)


@pytest.mark.parametrize("protocol", ["voc07", "coco", "lvis", "openimages"])
def test_sweep_and_min_score_equal_scoring_fewer_detections(pair, protocol):
    truth, found = pair
    scores = evaluate(truth, found, protocol=protocol)
    some = list(scores.classes)[:2]
    for every, part in zip(scores.sweep(scores=[0, 0.5, 0.95]), scores.sweep(some, [0, 0.5, 0.95]), strict=True):
        fewer = evaluate(
            truth,
            replace(found, boxes=found.boxes[found.boxes.score > every["score"]]),
            protocol=protocol,
            trust_ids=True,
        )
        assert (every["map"], every["ap50"]) == pytest.approx((fewer.map, fewer.ap50))
        assert part["map"] == pytest.approx(np.mean([fewer.classes[name] for name in some]))
        assert evaluate(truth, found, protocol=protocol, min_score=every["score"]).classes == fewer.classes


def test_another_threshold_keeps_ap50(pair):
    usual, strict = evaluate(*pair), evaluate(*pair, iou=0.75)
    assert (strict.map, strict.ap50) == pytest.approx((usual.summary["AP75"], usual.ap50))


@pytest.mark.parametrize("protocol", ["voc", "coco"])
def test_the_interval_equals_scoring_resampled_datasets(protocol):
    rng = np.random.default_rng(0)
    boxes = [[(label, box) for label, box in ((0, A), (0, B), (1, C)) if rng.random() < 0.5] for _ in range(8)]
    found = [[(name, box, rng.random()) for name, box in (("cat", A), ("cat", B), ("dog", C))] for _ in range(8)]

    def scored(images):
        truth = truth_of([(at, *row) for at, image in enumerate(images) for row in boxes[image]], 8)
        rows = [(at, *row) for at, image in enumerate(images) for row in found[image]]
        return evaluate(truth, found_of(rows), protocol=protocol)

    def figures(scores):
        return scores.map, scores.ap50, np.mean([point.recall for point in scores.at(0.4).values()])

    drawn = [figures(scored(np.random.default_rng([3, number]).integers(8, size=8))) for number in range(40)]
    scores = scored(range(8))
    intervals = scores.interval(score=0.4, samples=40, level=0.8, seed=3)
    assert list(intervals) == ["map", "ap50", "recall"]
    np.testing.assert_allclose(list(intervals.values()), np.c_[figures(scores), np.quantile(drawn, [0.1, 0.9], 0).T])


def test_pairing_shows_a_small_steady_difference(pair):
    truth, found = pair
    scores = evaluate(truth, found)
    weaker = evaluate(truth, found, min_score=0.25)
    difference, alone = scores.difference(weaker, samples=200)["map"], scores.interval(samples=200)["map"]
    assert difference.value == pytest.approx(scores.map - weaker.map)
    assert 0 < difference.low < difference.value < difference.high
    assert alone.low < weaker.map < alone.high
    assert scores.difference(scores, samples=20)["ap50"] == (0, 0, 0)
    with pytest.raises(InputError, match="one truth, split and protocol"):
        scores.difference(evaluate(truth, found, protocol="voc"))


def test_the_difference_of_means_is_paired(pair):
    best, middle, worst = (evaluate(*pair, min_score=floor) for floor in (None, 0.3, 0.6))
    some, options = list(best.classes)[:2], {"score": 0.2, "samples": 30}
    whole = best.difference(worst, some, **options)
    half = mean_difference([best, middle], [middle, worst], some, **options)
    np.testing.assert_allclose(list(half.values()), np.array(list(whole.values())) / 2, atol=1e-12)
    recalls = [np.mean([scores.at(0.2)[name].recall for name in some]) for scores in (best, middle, worst)]
    assert mean_difference([best], [middle, worst], some, **options)["recall"].value == pytest.approx(
        recalls[0] - np.mean(recalls[1:])
    )
    assert whole["recall"].value > 0
    with pytest.raises(InputError, match="either side"):
        mean_difference([best], [])


def test_errors_by_hand():
    truth = truth_of([(0, 0, A), (0, 0, B), (0, 1, C), (1, 1, A)], 2)
    rows = [
        ("cat", A, 0.9),
        ("cat", A, 0.8),
        ("cat", C, 0.8),
        ("cat", (20, 20, 40, 26), 0.7),
        ("dog", (0, 80, 9, 99), 0.6),
    ]
    errors = evaluate(truth, found_of([*((0, *row) for row in rows), (1, "dog", A, 0.4)])).errors(0.5)
    assert errors.total == {"class": 1, "localisation": 1, "duplicate": 1, "background": 1, "missed": 1}
    assert errors.confusion.tolist() == [[1, 0, 1], [1, 0, 1], [2, 1, 0]]
    assert (errors.detections.tolist(), errors.kinds.tolist(), errors.missed.tolist()) == (
        [1, 2, 3, 4],
        [2, 0, 1, 3],
        [3],
    )


@pytest.mark.parametrize("protocol", ["voc", "coco", "openimages"])
def test_the_confusion_matrix_agrees_with_precision_and_recall(pair, protocol):
    scores = evaluate(*pair, protocol=protocol)
    errors = scores.errors(0.3)
    for name, point in scores.at(0.3).items():
        at = errors.names.index(name)
        hits, boxes, found = errors.confusion[at, at], errors.confusion[at].sum(), errors.confusion[:, at].sum()
        assert (point.precision, point.recall) == pytest.approx((hits / max(found, 1), hits / boxes))
        assert errors.counts[at, :4].sum() == found - hits


@pytest.mark.parametrize(
    ("flag", "protocol", "boxes", "precision"),
    [
        ("crowd", "coco", 1, 1),
        ("crowd", "voc", 1, 1),
        ("crowd", "openimages", 2, 1),
        ("crowd", "lvis", 2, 1 / 3),
        ("ignore", "voc", 1, 1),
        ("ignore", "coco", 2, 1 / 3),
        ("difficult", "coco", 2, 1 / 3),
    ],
)
def test_flags_under_each_protocol(flag, protocol, boxes, precision):
    truth = truth_of([(0, 0, A), (0, 0, C)], flags={flag: [False, True]})
    found = found_of([(0, "cat", box, 0.9) for box in (A, (50, 50, 60, 60), (70, 60, 80, 70))])
    (row,) = evaluate(truth, found, protocol=protocol).table()
    assert (row["boxes"], row["precision"]) == (boxes, precision)

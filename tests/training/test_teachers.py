import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from safetensors.torch import load_file

from sparsebox import InputError, State, load, load_model, predict, sparsify, train, write_detections
from sparsebox.data import Boxes, Labels
from sparsebox.data.detections import ScoredBoxes
from sparsebox.evaluation import scoring
from sparsebox.evaluation.found import aligned, matched, named
from sparsebox.pseudo_labels.labels import PAPER_FILTER
from sparsebox.pseudo_labels.thresholds import estimated_precision, fit_threshold, held_out_thresholds
from sparsebox.sampling.rules import RULES
from sparsebox.training import DetectionDataset, DetectionLoader
from sparsebox.training.learner import Learner
from sparsebox.training.settings import Settings
from tests.sampling.cases import plain_iou
from tests.toy import TINY

QUICK = TINY | {"steps": 2}
MANY_PROPOSALS = QUICK | {"train_proposals": 1500, "rois": 512, "steps": 3}  # so that some lie on the deleted boxes


@pytest.fixture(scope="module")
def sparse(scenes):
    return sparsify(scenes, 0.6).split("train")


def same_weights(first, second):
    first, second = (load_file(run / "model.safetensors") for run in (first, second))
    return all(tensor.equal(second[name]) for name, tensor in first.items())


def record(run, name="run.json"):
    return json.loads((run / name).read_text())


def perfect(dataset, score=0.9):
    boxes = Boxes.concat([dataset.boxes, dataset.withheld])
    return ScoredBoxes(boxes.image, boxes.label, boxes.xyxy, np.full(len(boxes), score))


def test_filtering_is_the_start_of_algorithm_2(sparse):
    random, true = np.random.default_rng(0), perfect(sparse)
    near = true[random.integers(len(true), size=600)]
    found = ScoredBoxes(
        near.image, random.integers(5, size=600), near.xyxy + random.normal(0, 1.5, (600, 4)), random.random(600)
    )
    thresholds, expected, on_a_box = random.random(5) * 0.6, [], 0
    for image, label, box, score in zip(found.image, found.label, found.xyxy, found.score, strict=True):
        if score < thresholds[label] or sparse.states_of(image)[label] in (State.COMPLETE, State.ABSENT):
            continue
        if any(plain_iou(true, box) > 0.8 for true in sparse.boxes_of(image).xyxy):
            on_a_box += 1
            continue
        expected.append(score)
    assert on_a_box and PAPER_FILTER.judge(sparse, found).select(thresholds).score.tolist() == expected != []


def ranked(scenes, outcomes, absent_in=None, boxes=None):
    """Score one detection of class 0 for each letter: a hit, a miss, or one in an unverified image."""
    count = len(outcomes)
    corners = np.array([[20 * at, 0, 20 * at + 9, 9] for at in range(count)], float)
    truth = load(
        replace(scenes.select(np.arange(3)), boxes=Boxes(np.zeros(count), np.zeros(count), corners)[:boxes]),
        incomplete="all",
    )
    truth = truth if absent_in is None else replace(truth, labels=Labels([absent_in], [0], [State.ABSENT]))
    letters = np.array(list(outcomes))
    found = ScoredBoxes(
        letters == "u", np.zeros(count), corners + 10 * (letters == "m")[:, None], 1 - np.arange(count) / 100
    )
    return matched(truth, named(found, truth))


def test_a_threshold_is_the_lowest_that_reaches_the_precision_where_the_class_is_verified(scenes):
    scores = ranked(scenes, "hmmmhhhhmmmmmm", absent_in=2)  # precision dips, recovers, and is 5/10 at the 10th
    assert held_out_thresholds(scores, 0.5)["car"] == (pytest.approx(0.91), "verified precision")
    assert held_out_thresholds(scores, 0.9)["car"].score == 1
    assert held_out_thresholds(ranked(scenes, "m" * 12, absent_in=2), 0.5)["car"].score is None


def test_a_threshold_never_parts_equal_scores():
    scores = np.array([0.9, 0.5, 0.5, 0.2])
    assert fit_threshold(scores, np.array([1, 1, 2 / 3, 0.5]), 0.8) == 0.9
    assert fit_threshold(scores[:0], scores[:0], 0.8) == np.inf


def test_a_class_with_too_few_boxes_takes_the_median_of_the_others(scenes):
    assert held_out_thresholds(ranked(scenes, "h" * 12, 2), 0.5)["wheel"] == (
        pytest.approx(0.89),
        "too few held-out boxes",
    )
    assert held_out_thresholds(ranked(scenes, "hhh", 2), 0.5)["car"] == (0.5, "too few held-out boxes")


@pytest.mark.parametrize("absent_in", [None, 2])
def test_where_detections_go_unjudged_the_precision_is_estimated(scenes, absent_in):
    # Verified precision is 1 throughout. But after the first ten, only unverified images get detections.
    threshold = held_out_thresholds(ranked(scenes, "hu" * 5 + "u" * 20, absent_in, boxes=10), 0.5)["car"]
    assert threshold.basis == "estimated precision" and 0.79 <= threshold.score <= 0.85


def test_the_estimate_follows_the_true_precision_of_a_simulated_detector():
    random = np.random.default_rng(0)
    right = random.random(6000) < np.clip(1.3 - np.arange(6000) / 2000, 0.02, 0.97)
    # Half of the objects are boxed, and only a tenth of the false positives fall in an image that has the class boxed.
    verified = random.random(6000) < np.where(right, 0.5, 0.1)
    hit, truth = right & verified, right.cumsum() / np.arange(1, 6001)
    naive = hit.cumsum() / verified.cumsum().clip(min=1)
    estimate = estimated_precision(hit, naive, int(hit.sum()))
    assert np.abs(estimate - truth)[500:].max() < 0.08 < 0.3 < (naive - truth).max()


def test_extra_boxes_follow_the_image_through_augmentation(scenes):
    examples = DetectionDataset(scenes)
    boxes = examples.data.boxes
    examples.teach(replace(boxes, ignore=boxes.label == 0))
    for batch in DetectionLoader(examples, 3, short_edge=(40, 90)):
        targets = batch.targets
        assert targets.extra.boxes.equal(targets.boxes) and targets.extra.labels.equal(targets.labels)
        assert targets.extra.positive.equal(targets.labels > 0)


@pytest.mark.parametrize("method", ["auto", "baseline", *RULES])
def test_only_the_oracles_can_see_deleted_boxes(sparse, tmp_path, method):
    settings = MANY_PROPOSALS | {"method": method, "parts": {"car": ["wheel"]}}
    moved = replace(sparse, withheld=replace(sparse.withheld, xyxy=sparse.withheld.xyxy * 0 + [0, 0, 1, 1]))
    runs = [train(data, tmp_path / str(n), **settings) for n, data in enumerate([sparse, moved])]
    assert same_weights(*runs) != method.startswith("oracle")


def test_pseudo_labels_are_one_command_that_resumes_at_any_stage(sparse, tmp_path, monkeypatch):
    settings = QUICK | {"method": "pseudo-label", "pseudo_threshold": 0.002, "pseudo_positive_precision": 0.8}
    whole = train(sparse, tmp_path / "whole", **settings)
    assert [record(run)["data"]["images"] for run in (whole / "calibration", whole / "teacher", whole)] == [9, 11, 11]
    assert yaml.safe_load((whole / "teacher/settings.yaml").read_text())["method"] == "baseline"
    assert len(record(whole, "pseudo-labels.json")) > 0
    step, calls = Learner.step, []

    def failing(*arguments):
        calls.append(1)
        if len(calls) % 4 == 0:
            raise SystemError
        return step(*arguments)

    monkeypatch.setattr(Learner, "step", failing)
    for _ in range(2):
        with pytest.raises(SystemError):
            train(sparse, tmp_path / "broken", resume=True, **settings)
    assert same_weights(train(sparse, tmp_path / "broken", resume=True), whole) and len(calls) == 10


def test_a_file_from_any_model_can_be_the_teacher(sparse, tmp_path):
    write_detections(named(perfect(sparse), sparse), tmp_path / "found.json")
    run = train(sparse, tmp_path / "run", method="pseudo-label", teacher=tmp_path / "found.json", **MANY_PROPOSALS)
    assert not (run / "teacher").exists() and not (run / "calibration").exists()
    kept = aligned(sparse, run / "pseudo-labels.json")
    np.testing.assert_allclose(np.sort(kept.xyxy, 0), np.sort(sparse.withheld.xyxy, 0), atol=0.01)
    assert same_weights(run, train(sparse, tmp_path / "oracle", method="oracle-ignore", **MANY_PROPOSALS))
    assert not same_weights(run, train(sparse, tmp_path / "baseline", method="baseline", **MANY_PROPOSALS))


def test_thresholds_are_never_fitted_on_images_that_the_teacher_saw(scenes, sparse, run, tmp_path):
    seen = train(sparse, tmp_path / "seen", method="pseudo-label", teacher=run, **QUICK)
    assert yaml.safe_load((seen / "calibration/settings.yaml").read_text())["steps"] == TINY["steps"]
    others = sparsify(replace(scenes.split("test"), splits={}), 0.5)
    fresh = train(others, tmp_path / "fresh", method="pseudo-label", teacher=run / "model.safetensors", **QUICK)
    assert (fresh / "thresholds.json").exists() and not (fresh / "calibration").exists()


def test_a_teachers_file_is_read_once(sparse, tmp_path, monkeypatch):
    file, read, paths = (
        write_detections(named(perfect(sparse), sparse), tmp_path / "f.json"),
        scoring.read_detections,
        [],
    )
    monkeypatch.setattr(scoring, "read_detections", lambda path, *a, **k: paths.append(path) or read(path, *a, **k))
    train(sparse, tmp_path / "run", method="pseudo-label", teacher=file, **QUICK)
    assert paths.count(file) == 1


def test_an_ensemble_of_runs_can_be_the_teacher(sparse, run, tmp_path):
    runs = [run, train(sparse, tmp_path / "other", method="baseline", seed=1, **QUICK)]
    settings = QUICK | {"method": "pseudo-label", "pseudo_threshold": 0.002}
    student = train(sparse, tmp_path / "student", teacher=runs, pseudo_positive_precision=0.8, **settings)
    # Both have seen the held-out images, so each is trained again without them, by its own recipe.
    recipes = [
        yaml.safe_load((student / name / "settings.yaml").read_text()) for name in ("calibration", "calibration-2")
    ]
    assert [recipe["seed"] for recipe in recipes] == [0, 1]
    fused = aligned(sparse, predict(runs, sparse, precision="float32"))
    expected = PAPER_FILTER.judge(sparse, fused).select(0.002).score
    assert len(expected) and aligned(sparse, student / "pseudo-labels.json", trust_ids=True).score == pytest.approx(
        expected, abs=1e-5
    )
    assert train(sparse, student, resume=True, teacher=runs) == student


def test_the_search_trains_at_the_rate_that_scored_best(sparse, tmp_path):
    run = train(sparse, tmp_path / "run", method="soft-sampling", search_rates=[0.5, 2], **QUICK)
    trials = record(run, "search.json")
    assert [trial["learning_rate"] for trial in trials] == [QUICK["learning_rate"] * factor for factor in (0.5, 2)]
    assert record(run / "search/x2")["data"]["images"] == 9
    best = max(trials, key=lambda trial: trial["map"])["learning_rate"]
    assert same_weights(
        run, train(sparse, tmp_path / "direct", method="soft-sampling", **QUICK | {"learning_rate": best})
    )


def test_rules_combine(sparse, tmp_path):
    run = train(
        sparse, tmp_path / "run", method="Oracle_Ignore + part-aware,soft-sampling", parts={"car": ["wheel"]}, **QUICK
    )
    entry = json.loads((run / "log.jsonl").read_text().splitlines()[0])
    assert list(entry["ignored"]) == ["part-aware", "soft-sampling", "oracle-ignore"]
    assert Settings(method="baseline,federated").method == "federated"


def test_a_teacher_with_nothing_to_give_is_refused_before_any_file_is_written(scenes, sparse, run, tmp_path):
    predict(run, scenes, tmp_path / "other.json", split="test")
    for data, settings, message in [
        (scenes, {"method": "oracle-ignore"}, "sparsify"),
        (scenes, {"method": "pseudo-label"}, "can never fire.*--incomplete"),
        (sparse, {"method": "pseudo-label", "teacher": tmp_path / "nothing"}, "does not exist"),
        (sparse, {"method": "pseudo-label", "teacher": tmp_path / "other.json"}, "other images"),
        (sparse, {"method": "pseudo-label", "teacher": [run, tmp_path / "nothing"]}, "nothing does not exist"),
        (sparse, {"method": "pseudo-label", "teacher": load_model(run)}, "must be a path.*`predict`"),
        (sparse, {"teacher": run}, "--method pseudo-label"),
        (sparse, {"method": "pseudo-label,oracle-ignore"}, "Choose one"),
        (sparse, {"method": "pseudolabel"}, "Did you mean 'pseudo-label'"),
    ]:
        with pytest.raises(InputError, match=message):
            train(data, tmp_path / "run", **QUICK | settings)
    assert not (tmp_path / "run").exists()

"""Detections that the labels cannot judge are counted, and nothing is chosen by a score that is blind to them."""

import json
from dataclasses import replace

import numpy as np
import pytest

from sparsebox import ensemble, evaluate, load, merge, report, write_detections
from sparsebox.data import Labels, State
from sparsebox.evaluation.notes import unjudged_note
from sparsebox.evaluation.protocols import PROTOCOLS
from sparsebox.reports.experiment_tables import METRICS, caption, tables
from tests.evaluation.cases import A, B, found_of, truth_of

IMAGES = 20


@pytest.fixture(scope="module")
def truth():
    """The first half of the images has a cat each. The second has a dog each, and was never checked for cats."""
    rows = [(image, image >= IMAGES, A) for image in range(2 * IMAGES)]
    unchecked = np.arange(IMAGES, 2 * IMAGES)
    return truth_of(rows, 2 * IMAGES, labels=Labels(unchecked, 0 * unchecked, np.full(IMAGES, State.UNKNOWN)))


def model(cats, strays=()):
    rows = [(image, "cat", A, score) for image, score in enumerate(cats)]
    return found_of(rows + [(IMAGES + at % IMAGES, "cat", B, score) for at, score in enumerate(strays)])


CAREFUL, WILD = model(np.linspace(0.99, 0.6, 17)), model(np.linspace(0.99, 0.6, 20), np.linspace(0.98, 0.61, 40))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_strict_ap_is_the_ap_on_labels_that_call_the_class_absent(truth, protocol):
    careful, wild = (evaluate(truth, found, protocol=protocol) for found in (CAREFUL, WILD))
    complete = evaluate(replace(truth, labels=Labels.empty()), WILD, protocol=protocol)
    assert wild.strict_classes == pytest.approx(complete.classes) and complete.strict_map == complete.map
    assert wild.map > careful.map and wild.strict_map < careful.strict_map == careful.map
    assert wild.unjudged() == {"cat": (40, 60)} and wild.unjudged(0.985) == careful.unjudged() == {}


def simulated(seed, labelled, gap, images=60):
    """Return scores on incomplete labels, and on all labels, of a model whose right detections lead by `gap`."""
    random = np.random.default_rng(seed)
    right, wrong = (1 / (1 + np.exp(-random.normal(mean, 1, images))) for mean in (gap / 2, -gap / 2))
    found = found_of([(at, "cat", box, own[at]) for box, own in ((A, right), (B, wrong)) for at in range(images)])
    rows = [(image, 0, A) for image in range(images)]
    sparse = load(truth_of(rows[: round(labelled * images)], images), incomplete="cat")
    return evaluate(sparse, found, protocol="voc"), evaluate(truth_of(rows, images), found, protocol="voc")


def test_true_finds_of_unlabelled_objects_keep_the_order_of_models():
    scores = [simulated(0, 0.5, gap, 1000) for gap in (0, 1, 3)]
    assert [sparse.strict_map for sparse, _ in scores] == pytest.approx(
        [whole.map / 2 for _, whole in scores], abs=0.04
    )


@pytest.mark.parametrize(("gap", "most"), [(8, 0.02), (3, 0.08)])
def test_a_threshold_from_few_and_incomplete_labels_is_nearly_the_best(gap, most):
    for seed in range(30):
        sparse, whole = simulated(seed, 0.25, gap)
        assert whole.at(sparse.thresholds()["cat"].score)["cat"].f1 >= whole.thresholds()["cat"].f1 - most


def test_a_threshold_shuts_out_what_the_model_finds_only_in_unverified_images(truth):
    scores = evaluate(truth, model([*np.linspace(0.99, 0.9, 19), 0.3], np.linspace(0.75, 0.5, 60)))
    assert 0.7 < scores.thresholds()["cat"].score < 0.9 and scores.thresholds(0.9)["cat"].score > 0.7


def test_strays_are_shut_out_though_the_models_other_mistakes_score_lower_and_are_all_judged(truth):
    rows = [(at, "cat", A, 0.99 - at / 500) for at in range(IMAGES)]
    rows += [(IMAGES + at % IMAGES, "cat", B, 0.7 - at / 500) for at in range(100)]
    rows += [(at % IMAGES, "cat", B, 0.1 - at / 2000) for at in range(150)]
    assert 0.7 < evaluate(truth, found_of(rows)).thresholds()["cat"].score < 0.95


def test_an_ensemble_trusts_the_model_whose_detections_were_judged(truth):
    voices = [found_of([(0, "cat", box, 0.8)]) for box in (A, B)]
    joined = ensemble(voices, scores=[evaluate(truth, found) for found in (CAREFUL, WILD)]).boxes
    assert joined.xyxy[joined.score.argmax()].tolist() == list(A) and joined.score.min() < 0.1


def test_the_command_and_the_report_count_them_for_each_class(cli, truth, tmp_path):
    files = tmp_path / "truth", tmp_path / "wild.json"
    merge(truth, out=files[0])
    write_detections(WILD, files[1])
    document = json.loads(cli("evaluate", *files, "--json").out)
    assert document["unjudged"] == {"cat": {"unjudged": 40, "confident": 60}} and document["confident"] == 60
    assert [row["unjudged"] for row in document["table"]] == [40, 0] and document["strict_map"] < document["map"]
    page = report(*files, out=tmp_path / "page.html", bootstrap=2).read_text("utf-8")
    for text in (cli("evaluate", *files).out, page):
        assert "cat 40 of 60" in text and "That is most of them" in text


def test_a_class_without_a_true_box_is_counted_too():
    truth = load(truth_of([(0, 1, A)]), incomplete="cat")
    scores = evaluate(truth, found_of([(0, "cat", B, 0.9), (0, "dog", A, 0.9)]))
    assert scores.unjudged() == {"cat": (1, 1)} and "Most detections of cat" in unjudged_note(scores)


def test_an_experiment_has_a_table_of_them(truth):
    common = {key: {"mean": 0.5} for key in METRICS} | {"alpha": 0, "difference": None, "recovered": None}
    rows = [
        common | {"method": name, "runs": [evaluate(truth, found).unjudged_figures()]}
        for name, found in (("careful", CAREFUL), ("wild", WILD))
    ]
    results = {"rows": rows, "score": 0.5, "classes": None, "protocol": "coco", "against": "careful"}
    assert tables(results)[1][1:3] == [["cat", "0", "40"], ["(all classes)", "0 of 17", "40 of 60"]]
    assert "Most confident detections of wild went" in caption(results | {"truth": {"images": 40}})

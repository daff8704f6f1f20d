import json
import os
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sparsebox import InputError, TrainingError, load_model, predict, sparsify, train
from sparsebox.data import Boxes
from sparsebox.formats.convert import save
from sparsebox.training.storage import Run
from sparsebox.training.validation import validation_images
from tests.toy import TINY, entries
from tests.training.hooks import before_step, crash


def weights(run):
    return load_file(run / "model.safetensors")


def test_a_run_keeps_its_settings_logs_and_provenance(run):
    settings = yaml.safe_load((run / "settings.yaml").read_text())
    assert (settings["steps"], settings["optimizer"]) == (4, "adamw")
    assert json.loads((run / "run.json").read_text())["data"]["images"] == 11
    machine = json.loads((run / "run.json").read_text())["machine"]
    assert machine == {"device": "cpu", "precision": "float32", "processes": 1, "threads": torch.get_num_threads()}
    assert [entry["step"] for entry in entries(run) if "validation" in entry] == [4]
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    logged = [entry["loss"]["total"] for entry in entries(run) if "loss" in entry]
    assert [event.value for event in board.Scalars("loss/total")] == pytest.approx(logged) and len(logged) == 4


def test_the_log_counts_what_each_rule_ignored(scenes, tmp_path):
    sparse = sparsify(scenes, 0.9, classes="wheel,door")
    run = train(sparse, tmp_path / "run", method="part-aware", parts={"car": ["wheel"], "house": ["door"]}, **TINY)
    ignored, terms = sum(e["ignored"]["part-aware"] for e in entries(run)), sum(e["terms"] for e in entries(run))
    assert 0 < ignored < terms == 4 * 2 * 16 * 5


def test_the_seed_decides_the_weights_and_the_callers_random_state_is_left_alone(scenes, run, tmp_path):
    state = torch.get_rng_state()
    same, other = (weights(train(scenes, tmp_path / str(seed), seed=seed, **TINY)) for seed in (0, 1))
    assert state.equal(torch.get_rng_state())
    torch.testing.assert_close(same, weights(run), atol=0, rtol=0)
    assert not other["head.logits.weight"].equal(same["head.logits.weight"])


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("fault", ["crash", "sigterm"])
def test_a_resumed_run_equals_an_unbroken_one(scenes, tmp_path, monkeypatch, optimizer, fault):
    settings = TINY | {"steps": 9, "optimizer": optimizer, "validations": 2}
    whole = train(scenes, tmp_path / "whole", **settings)
    before_step(monkeypatch, 6, crash if fault == "crash" else lambda _: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(SystemError if fault == "crash" else KeyboardInterrupt):
        train(scenes, tmp_path / "broken", **settings)
    assert Run(tmp_path / "broken").restore()["journal"]["step"] == (4 if fault == "crash" else 7)
    with pytest.raises(InputError, match="--resume"):
        load_model(tmp_path / "broken")
    resumed = train(scenes, tmp_path / "broken", resume=True)
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)
    assert entries(resumed) == entries(whole)


def test_an_earlier_run_is_never_changed(scenes, run):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="earlier run"):
        train(scenes, run, **TINY)
    with pytest.raises(InputError, match="steps was 4, and is now 8"):
        train(scenes, run, resume=True, steps=8)
    with pytest.raises(InputError, match="boxes was"):
        train(sparsify(scenes, 0.5), run, resume=True)
    assert train(scenes, run, resume=True) == run
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def test_two_runs_cannot_write_one_folder(scenes, tmp_path, monkeypatch):
    before_step(monkeypatch, 1, lambda _: train(scenes, tmp_path / "run", resume=True))
    with pytest.raises(InputError, match="Another process"):
        train(scenes, tmp_path / "run", **TINY)


@pytest.mark.parametrize("layer", ["head.logits.weight", "pyramid.lateral.0.weight"])
def test_a_loss_that_is_not_finite_stops_the_run_and_names_the_images(scenes, tmp_path, monkeypatch, layer):
    before_step(monkeypatch, 2, lambda learner: learner.detector.get_parameter(layer).data.fill_(torch.nan))
    with pytest.raises(TrainingError, match=r"not finite at step 3 .*class nan.*train-\d+.jpg, .*train-\d+.jpg"):
        train(scenes, tmp_path / "run", checkpoint_minutes=0, **TINY)
    saved = Run(tmp_path / "run").restore()["learner"]["detector"]
    assert all(tensor.isfinite().all() for tensor in saved.values())


def test_batches_without_boxes_are_ordinary(scenes, tmp_path, caplog):
    run = train(replace(scenes, boxes=scenes.boxes_of(0)), tmp_path / "run", **TINY | {"steps": 6})
    losses = [entry["loss"] for entry in entries(run)]
    assert sum(loss["box"] == 0 and 0 < loss["total"] < 9 for loss in losses) >= 4
    assert "Without a box: 10 images, taken as empty." in caplog.text


def test_a_validation_that_finds_nothing_scores_zero_and_training_goes_on(scenes, tmp_path, monkeypatch):
    before_step(monkeypatch, 0, lambda learner: learner.detector.get_parameter("head.logits.bias").data.fill_(-50))
    run = train(scenes, tmp_path / "run", **TINY | {"steps": 8, "validations": 2})
    scores = [(entry["step"], entry["validation"]["map"]) for entry in entries(run) if "validation" in entry]
    assert scores == [(4, 0), (8, 0)] and json.loads((run / "validation.json").read_text()) == []


def test_results_have_the_ids_of_the_training_data(scenes, tmp_path):
    ids = dict(zip(scenes.classes.names, (1, 7, 90, 0, 5), strict=True))
    data = replace(scenes, classes=replace(scenes.classes, ids=tuple(ids.values())))
    run = train(data, tmp_path / "run", **TINY | {"steps": 1})
    found = predict(run, scenes.path(0), tmp_path / "found.json", min_score=0, max_detections=1000)
    records = json.loads(found.read_text())
    assert {record["category_name"]: record["category_id"] for record in records} == ids


def test_nothing_is_written_for_data_that_cannot_train(scenes, tmp_path):
    crowds = replace(scenes, boxes=replace(scenes.boxes, crowd=np.ones(len(scenes.boxes), bool)))
    with pytest.raises(InputError, match=r"No trainable boxes remain.*iscrowd"):
        train(crowds, tmp_path / "run", **TINY)
    with pytest.raises(InputError, match=r"train-000\.jpg does not exist"):
        train(replace(scenes, sources=(replace(scenes.sources[0], root=tmp_path),)), tmp_path / "run", **TINY)
    with pytest.raises(InputError, match="no training split"):
        train(scenes.split("test"), tmp_path / "run", **TINY)
    assert not list(tmp_path.iterdir())


def test_validation_never_sees_a_training_image(scenes):
    trained = scenes.select(np.arange(12))
    assert validation_images(scenes, None, trained).images.id.to_pylist() == ["val-001", "val-002"]
    assert validation_images(scenes, None, scenes) is None
    with pytest.raises(InputError, match="Every image of --val is a training image"):
        validation_images(scenes, scenes.split("train"), trained)


def test_crowded_data_raises_the_models_limit_on_detections(scenes, tmp_path):
    crowded = replace(scenes, boxes=Boxes.concat([scenes.boxes] * 30))
    model = load_model(train(crowded, tmp_path / "run", **TINY | {"steps": 1}))
    assert model.detector.architecture.max_detections > np.bincount(crowded.split("train").boxes.image).max()


def test_the_command_takes_a_file_flags_and_other_settings(scenes, tmp_path, cli):
    save(scenes, tmp_path / "data")
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY))
    (tmp_path / "parts.yaml").write_text("car: [wheel]")
    command = ["train", tmp_path / "data", "--settings", tmp_path / "tiny.yaml", "--out", tmp_path / "run"]
    wrong = cli(*command, "--set", "roi=8")
    assert wrong.code == 2 and "Did you mean 'rois'" in wrong.err
    assert (
        cli(*command, "--steps", 2, "--set", "rois=8", "--partial", "wheel", "--parts", tmp_path / "parts.yaml").code
        == 0
    )
    assert [(entry["terms"], list(entry["ignored"])) for entry in entries(tmp_path / "run") if "loss" in entry] == [
        (80, ["part-aware", "propensity"])
    ] * 2

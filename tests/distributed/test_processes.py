"""Real processes over gloo on loopback, beside one process that does all the work."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import yaml
from safetensors.torch import load_file, save_file

from sparsebox import InputError, predict, read_detections, sparsify, train
from sparsebox.formats.convert import save
from sparsebox.training.learner import build_detector
from sparsebox.training.settings import resolve
from tests.toy import TINY, entries


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """Plain SGD over frozen norms: a step changes the weights by its gradient, which no shard's statistics touch."""
    torch.manual_seed(0)
    file = tmp_path_factory.mktemp("weights") / "backbone.safetensors"
    save_file(timm.create_model(TINY["backbone"], zero_init_last=False).state_dict(), file)
    plain = {"optimizer": "sgd", "momentum": 0, "weight_decay": 0, "clip_norm": None, "learning_rate": 0.2}
    return TINY | plain | {"weights": str(file), "batch_size": 5, "steps": 2}


def assert_same_gradients(first, second, data, settings):
    start = build_detector(resolve(None, settings), data.classes).state_dict()
    moves = [{k: v - start[k] for k, v in load_file(run / "model.safetensors").items()} for run in (first, second)]
    assert moves[0]["pyramid.lateral.0.weight"].abs().max() > 2e-5
    for name, move in moves[0].items():
        assert (move - moves[1][name]).float().norm() <= 0.01 * move.float().norm() + 1e-7, name


def test_accumulation_gives_the_gradients_of_the_whole_batch(scenes, settings, tmp_path):
    runs = [train(scenes, tmp_path / str(pieces), accumulate=pieces, **settings) for pieces in (1, 3)]
    assert_same_gradients(*runs, scenes, settings)


def test_two_processes_train_validate_and_make_pseudo_labels_as_one_does(scenes, settings, tmp_path):
    sparse = sparsify(scenes, 0.5)
    chosen = settings | {"method": "pseudo-label", "pseudo_threshold": 0.002, "validations": 1}
    one, two = (
        train(sparse, tmp_path / "one", **chosen),
        train(sparse, tmp_path / "two", devices=2, accumulate=2, **chosen),
    )
    assert_same_gradients(one / "teacher", two / "teacher", scenes, settings)
    labels = [json.loads((run / "pseudo-labels.json").read_text()) for run in (one, two)]
    assert [record["image_id"] for record in labels[0]] == [record["image_id"] for record in labels[1]] != []
    for ours, theirs in zip(entries(one), entries(two), strict=True):
        assert ours.keys() == theirs.keys() and ours.get("terms") == theirs.get("terms")
        assert ours.get("loss", {}) == pytest.approx(theirs.get("loss", {}), rel=1e-2)
    assert "validation" in entries(two)[-1]


def test_two_nodes_of_which_one_gets_only_empty_images(scenes, settings, tmp_path):
    data = replace(scenes.select(np.arange(2)), boxes=scenes.boxes_of(0))
    settings = settings | {"batch_size": 2}
    save(data, tmp_path / "data")
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(settings))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nnodes 2 --nproc-per-node 1 --master-addr 127.0.0.1 --master-port {port}"
    command = "-m sparsebox train data --settings tiny.yaml --out two"
    nodes = [
        subprocess.Popen(
            [sys.executable, *f"{torchrun} --node-rank {rank} {command}".split()],
            cwd=tmp_path,
            stderr=subprocess.PIPE,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            text=True,
        )
        for rank in (0, 1)
    ]
    try:
        printed = [node.communicate(timeout=300)[1] for node in nodes]
    finally:
        for node in nodes:
            node.terminate()
    assert [node.returncode for node in nodes] == [0, 0], printed
    assert "2 x cpu" in printed[0] and "step 1/2" not in printed[1]
    assert_same_gradients(train(data, tmp_path / "one", **settings), tmp_path / "two", scenes, settings)


def test_prediction_shards_with_no_image_lost_or_counted_twice(scenes, run, tmp_path):
    data, options = scenes.split("train"), {"precision": "float32", "device": "cpu"}
    one = predict(run, data, **options)
    two = read_detections(predict(run, data, tmp_path / "found.json", devices=2, **options))
    assert (
        np.bincount(two.boxes.image).tolist() == np.bincount(one.boxes.image).tolist() and two.boxes.image.max() == 10
    )
    np.testing.assert_allclose(two.boxes.score, one.boxes.score, atol=1e-5)
    assert len(json.loads((tmp_path / "found.json").read_text())) == len(one)


def test_an_error_in_the_processes_arrives_once_and_as_itself(scenes, tmp_path, capfd):
    with pytest.raises(InputError, match="batch_size must be at least"):
        train(scenes, tmp_path / "run", devices=2, **TINY | {"batch_size": 1})
    assert "Traceback" not in capfd.readouterr().err and not (tmp_path / "run").exists()


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_sigterm_makes_all_processes_save_and_one_can_resume(scenes, settings, tmp_path):
    save(scenes, tmp_path / "data")
    settings = settings | {"steps": 40, "learning_rate": 1e-3}
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(settings))
    arguments = "-m sparsebox train data --settings tiny.yaml --out run --devices 2"
    command = [sys.executable, *arguments.split()]
    process, log = (
        subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True),
        tmp_path / "run/log.jsonl",
    )
    while process.poll() is None and not (log.exists() and log.read_text()):
        time.sleep(0.01)
    process.send_signal(signal.SIGTERM)
    printed = process.communicate(timeout=120)[1]
    assert "Stopped after step" in printed and "Traceback" not in printed and process.returncode
    assert entries(train(scenes, tmp_path / "run", resume=True))[-1]["step"] == 40

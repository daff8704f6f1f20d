"""A second detector, with a query for each cell, goes through the loop and the commands unchanged."""

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from sparsebox import InputError, evaluate, load_model, predict, sparsify, train
from sparsebox.boxes import area, iou
from sparsebox.models import DETECTORS, Detector
from sparsebox.sampling import Losses
from sparsebox.sampling.deltas import decode, encode
from sparsebox.sampling.loss import box_loss
from sparsebox.sampling.matching import Sample, take
from tests.toy import TINY, entries
from tests.training.hooks import before_step, crash

STRIDE = 8
SETTINGS = TINY | {"detector": "queries", "steps": 12, "validations": 1}


class Queries(Detector):
    def __init__(self, architecture, classes, weights="random"):
        super().__init__(architecture, classes)
        self.body = nn.Sequential(nn.Conv2d(3, 32, 3 * STRIDE, STRIDE, STRIDE), nn.ReLU())
        self.logits, self.deltas = nn.Linear(32, len(classes)), nn.Linear(32, 4)

    def encode(self, images):
        hidden = self.body(images / 128 - 1)
        centres = (torch.cartesian_prod(*map(torch.arange, hidden.shape[2:])).flip(1) + 0.5) * STRIDE
        cells = torch.cat([centres - STRIDE, centres + STRIDE], 1).expand(len(images), -1, -1)
        return hidden.flatten(2).mT, cells

    def forward(self, images, sizes, targets, criterion, seeds):
        hidden, cells = self.encode(images)
        overlap = iou(cells, targets.objects())
        closest = (overlap == overlap.amax(1, keepdim=True)) & (overlap > 0)
        matched = take(targets.objects(), (overlap * closest).argmax(2))
        sample = Sample(None, cells, matched, closest.any(2), area(cells) > 0)
        sample, positive = criterion.label(sample, targets)
        losses, terms = criterion.class_losses(self.logits(hidden), sample, positive, targets)
        boxes = box_loss(self.deltas(hidden), encode(cells, sample.matched), sample.foreground, sample.valid)
        return Losses(losses | {"box": boxes}, terms)

    def decode(self, features, sizes, count):
        hidden, cells = features
        scores = self.logits(hidden).sigmoid().flatten(1)
        scores, index = scores.topk(min(count, scores.shape[1]))
        boxes = take(decode(cells, self.deltas(hidden), sizes), index // len(self.classes))
        return boxes, scores * (area(boxes) > 0), index % len(self.classes)

    def classify(self, features, boxes, head):
        hidden, cells = features
        return take(self.logits(hidden), iou(boxes, cells).argmax(2))

    def class_layers(self):
        return [self.logits]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(DETECTORS, "queries", Queries)


def test_it_trains_under_the_rules_resumes_predicts_and_is_scored(scenes, tmp_path, monkeypatch):
    sparse = sparsify(scenes, 0.5, classes="wheel,door")
    whole = train(sparse, tmp_path / "whole", **SETTINGS)
    steps = [entry for entry in entries(whole) if "loss" in entry]
    assert steps[-1]["loss"]["class"] < steps[0]["loss"]["class"] / 2
    assert sum(entry["ignored"]["propensity"] for entry in steps) > 0

    before_step(monkeypatch, 7, crash)
    with pytest.raises(SystemError):
        train(sparse, tmp_path / "broken", checkpoint_minutes=0, **SETTINGS)
    resumed = train(sparse, tmp_path / "broken", resume=True)
    torch.testing.assert_close(*(load_file(run / "model.safetensors") for run in (whole, resumed)), atol=0, rtol=0)

    assert isinstance(load_model(whole).detector, Queries)
    logged = next(entry["validation"] for entry in entries(whole) if "validation" in entry)
    found = predict(whole, sparse, split="val", precision="float32")
    assert len(found) > 0
    assert evaluate(sparse.split("val"), found).ap50 == pytest.approx(logged["ap50"])


def test_it_is_distilled_and_joins_an_ensemble_with_faster_rcnn(scenes, run, tmp_path):
    first = train(scenes, tmp_path / "first", classes="car,house", **SETTINGS)
    short = {name: SETTINGS[name] for name in ("batch_size", "precision", "device")} | {"steps": 3, "validations": 0}
    second = train(sparsify(scenes, 0.5), tmp_path / "second", from_run=first, **short)
    assert entries(second)[-1]["loss"]["memory"] > 0

    both, image = load_model([first, run], precision="float32"), scenes.path(0)
    assert both.class_names[:2] == ("car", "house") and set(both.class_names) == set(scenes.classes.names)
    # Only one member knows the parts, so the other does not halve their scores.
    fused, alone = both(image, 0, 500), load_model(run, precision="float32")(image, 0, 500)
    best = [max(s for s, name in zip(own.scores, own.names, strict=True) if name == "wheel") for own in (fused, alone)]
    assert best[0] == pytest.approx(best[1])


def test_an_unknown_detector_is_refused(scenes, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'faster-rcnn'"):
        train(scenes, tmp_path / "run", **TINY | {"detector": "fasterrcnn"})

"""Accuracy beside torchvision: `python benchmarks/accuracy.py DATA [--preset P] [--steps N]`.

Both start from the same ImageNet weights, and see the same batches under the same optimiser and schedule. Each is
scored on the `val` split at even intervals, if there is one, and on the `test` split at the end.
"""

import argparse
import json
import time

import numpy as np
import peer
import torch
from torchvision.io import decode_image

import sparsebox
from sparsebox.data.detections import ScoredBoxes
from sparsebox.evaluation.found import named
from sparsebox.evaluation.scores import plain
from sparsebox.inference.model import Model
from sparsebox.inference.predictor import MIN_SCORE
from sparsebox.ops.compilation import can_compile
from sparsebox.ops.hardware import choose_device
from sparsebox.ops.memory import reused_memory
from sparsebox.training import DetectionDataset, DetectionLoader
from sparsebox.training.learner import Learner, build_detector
from sparsebox.training.optimizers import build_optimizer, set_rate
from sparsebox.training.settings import resolve

SCORINGS = 8


def ours(settings, classes, device, compiling):
    learner = Learner(build_detector(settings, classes), settings, {}, "inductor" if compiling else None)

    def detect(dataset):
        found = sparsebox.predict(Model(learner.detector.eval()), dataset)
        learner.detector.train()
        return found

    return learner.step, detect


def theirs(settings, classes, device, compiling):
    model = peer.detector(settings, len(classes), device, compiling, True, box_score_thresh=MIN_SCORE)
    optimizer = build_optimizer(model, dict.fromkeys(model.backbone.body.parameters(), 0), settings)
    learn, resize = peer.stepper(model, optimizer, device, settings.clip_norm), model.transform.resize
    model.transform.resize = lambda image, target: (image, target) if model.training else resize(image, target)

    def step(batch, at, steps):
        set_rate(optimizer, settings.learning_rate_at(at, steps))
        learn(*peer.as_lists(batch))

    def detect(dataset):
        found = []
        for image in range(len(dataset)):
            ((boxes, scores, labels),) = peer.detect(model, [decode_image(dataset.path(image), "RGB")], device)
            found.append(ScoredBoxes(np.full(len(boxes), image), labels, boxes, scores))
        return named(ScoredBoxes.concat(found), dataset)

    return step, detect


def measure(make, data, settings):
    """Return the seconds of training and the validation AP on the way, and the scores on the test split."""
    device, examples = choose_device(), DetectionDataset(data)
    on_gpu, curve, seconds = device.type == "cuda", [], 0.0
    step, detect = make(settings, data.classes, device, on_gpu and can_compile(device))
    options = {name: getattr(settings, name) for name in ("long_edge", "flip", "colour_jitter", "repeat_below", "seed")}
    options |= {"short_edge": settings.train_short_edge, "fill": True, "num_workers": 8 * on_gpu}
    loader = DetectionLoader(
        examples, settings.batch_size, **options, **({"canvases": 4, "box_step": 32} if on_gpu else {})
    )
    steps = settings.total_steps(len(examples))
    clock = time.perf_counter if on_gpu else time.process_time  # which other work on the machine does not stretch
    for part in np.array_split(np.arange(steps), SCORINGS):
        loader.seek(int(part[0]), int(part[-1]) + 1)
        start = clock()
        for at, batch in zip(part.tolist(), loader, strict=True):
            step(batch, at, steps)
        torch.get_device_module(device).synchronize()
        seconds += clock() - start
        val = data.split("val") if "val" in data.splits else None
        curve.append(
            {"seconds": round(seconds), "val_map": val and sparsebox.evaluate(val, detect(val), protocol="coco").map}
        )
    return curve, sparsebox.evaluate(data.split("test"), detect(data.split("test")), protocol="coco")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--preset", default="small", help="one with a ResNet, which the peer has too")
    parser.add_argument("--steps", type=int)
    arguments = vars(parser.parse_args())
    data = sparsebox.load(arguments.pop("data"))
    settings = resolve(None, {name: value for name, value in arguments.items() if value})
    torch.manual_seed(0)
    with reused_memory(choose_device()):
        results = {name: measure(make, data, settings) for name, make in (("torchvision", theirs), ("ours", ours))}
    document = {name: {"map": own.map, "ap50": own.ap50, "curve": curve} for name, (curve, own) in results.items()}
    document["ours minus torchvision"] = results["ours"][1].difference(results["torchvision"][1])
    print(json.dumps(plain(document), indent=2))


if __name__ == "__main__":
    main()

"""Prediction beside tuned torchvision: `python benchmarks/predict.py [--json] [--compile] [--only TEXT]`.

A detector is first trained on generated scenes, and both get its weights. Both keep the detections that score at least
0.05, torchvision's default. With `--compile`, or on a GPU, the peer is compiled.
"""

import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import peer
import torch
from harness import best_times, report, row, torch_options
from photos import photos
from torchvision.io import decode_image

from sparsebox import load_model, predict, train
from sparsebox.console import quiet
from sparsebox.distributed.group import cores
from sparsebox.ops.memory import reused_memory
from sparsebox.training.settings import Settings

QUICKLY = {"optimizer": "adamw", "learning_rate": 5e-4, "schedule": "cosine", "batch_size": 2, "rois": 128}
SETTINGS = {
    "cuda": Settings("resnet50.a1_in1k", steps=500, **QUICKLY),
    "cpu": Settings(
        "resnet18.a1_in1k", short_edge=384, long_edge=640, train_short_edge=(320, 384), steps=80, **QUICKLY
    ),
}
IMAGES = {"cuda": 1000, "cpu": 24}
MIN_SCORE = 0.05


class Files(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __getitem__(self, index):
        return decode_image(self.paths[index], "RGB")


def rows(options, folder):
    device, settings = options.device, SETTINGS[options.device.type]
    dataset = photos(folder / "images", IMAGES[device.type])
    model = load_model(train(dataset, folder / "run", **asdict(settings)))
    theirs = peer.detector(settings, len(dataset.classes), device, options.compile, box_score_thresh=MIN_SCORE)
    peer.take_weights(theirs, model.detector)

    paths, on_gpu = [dataset.path(image) for image in range(len(dataset))], device.type == "cuda"
    # The peer's best: batches of like shape on a GPU, and single images, with no padding, on a CPU.
    order = np.argsort(dataset.images.size[:, 0] / dataset.images.size[:, 1]).reshape(-1, 8 if on_gpu else 1)
    workers = {"num_workers": min(cores() - 1, 8), "pin_memory": True} if on_gpu else {}
    loader = torch.utils.data.DataLoader(Files(paths), batch_sampler=order.tolist(), collate_fn=list, **workers)
    cases = {
        f"target: predict a folder of {len(paths)} files": (
            lambda: len(predict(model, folder / "images", min_score=MIN_SCORE)),
            lambda: sum(len(boxes) for images in loader for boxes, _, _ in peer.detect(theirs, images, device)),
        ),
        "target: latency of one image": (
            lambda: len(model(paths[0], min_score=MIN_SCORE)),
            lambda: len(peer.detect(theirs, [Files(paths)[0]], device)[0][0]),
        ),
    }
    for name, jobs in cases.items():
        if options.only in name:
            found = [job() for job in jobs]  # warms up, too
            times = best_times(*jobs, repeat=10 if "latency" in name else 2)
            yield row(f"{name}, {settings.backbone}", *times, "torchvision", device=device.type, detections=found)


def main():
    options = torch_options(__doc__)
    with tempfile.TemporaryDirectory() as name, quiet(), reused_memory(options.device):
        report(rows(options, Path(name)), options.json)


if __name__ == "__main__":
    main()

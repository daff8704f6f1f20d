"""`ensemble` beside ensemble-boxes: `python benchmarks/ensemble.py [--json] [--images N]`.

Three models give 100 detections of 80 classes in each image. From files, both sides read and write COCO results.
"""

import argparse
import json
import tempfile
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from ensemble_boxes import nms, weighted_boxes_fusion
from harness import best_times, report, row

from sparsebox import Detections, ensemble, write_detections
from sparsebox.console import quiet
from sparsebox.data.detections import ScoredBoxes

SIDE, EACH, CLASSES = 640, 100, 80
PEERS = {"wbf": partial(weighted_boxes_fusion, iou_thr=0.55), "nms": partial(nms, iou_thr=0.5)}


def models(images, random):
    """Each model finds most of the same objects, a little displaced."""
    corner, count = random.uniform(20, SIDE / 2, (images * EACH, 2)), images * EACH
    objects = np.c_[corner, corner + random.uniform(30, SIDE / 2 - 20, (count, 2))]
    image = np.repeat(np.arange(images), EACH)
    label = random.integers(CLASSES, size=(images, 12))[image, random.integers(12, size=count)]
    lists = Detections(ScoredBoxes.empty(), pa.array(np.arange(images)), tuple(range(CLASSES)))
    for _ in range(3):
        own = np.where(random.random(count) < 0.7, label, random.integers(CLASSES, size=count))
        xyxy = (objects + random.uniform(-8, 8, objects.shape)).round(2)
        yield replace(lists, boxes=ScoredBoxes(image, own, xyxy, (random.random(count) ** 3).round(5)))


def peer_from_files(files, out, method):
    by_image = defaultdict(lambda: [([], [], []) for _ in files])
    for number, file in enumerate(files):
        for record in json.loads(file.read_bytes()):
            (x, y, width, height), (boxes, scores, labels) = record["bbox"], by_image[record["image_id"]][number]
            boxes.append([x / SIDE, y / SIDE, (x + width) / SIDE, (y + height) / SIDE])
            scores.append(record["score"])
            labels.append(record["category_id"])
    records = []
    for image, found in by_image.items():
        boxes, scores, labels = PEERS[method](*map(list, zip(*found, strict=True)))
        xywh = np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]] * SIDE
        columns = zip(xywh.tolist(), scores.tolist(), labels.astype(int).tolist(), strict=True)
        records += [{"image_id": image, "category_id": k, "bbox": box, "score": score} for box, score, k in columns]
    out.write_text(json.dumps(records))


def cases(images, folder):
    found = list(models(images, np.random.default_rng(0)))
    files = [write_detections(own, folder / f"{number}.json") for number, own in enumerate(found)]
    columns = [
        [own.boxes.xyxy / SIDE for own in found],
        *([getattr(own.boxes, name) for own in found] for name in ("score", "label")),
    ]
    each = [[[own[at : at + EACH] for own in column] for column in columns] for at in range(0, images * EACH, EACH)]

    def from_files():
        ensemble(files, folder / "ours.json")
        (folder / "ours.json").unlink()

    for method, peer in PEERS.items():
        repeat = 3 if method == "nms" else 1  # the peer's fusion is slow enough to time once
        ensemble(found, method=method), peer(*each[0])  # both compile on first use
        times = best_times(partial(ensemble, found, method=method), lambda: [peer(*own) for own in each], repeat=repeat)  # noqa: B023
        yield row(f"{method} in memory, {images:,} images", *times, "ensemble-boxes")
    times = best_times(from_files, partial(peer_from_files, files, folder / "peer.json", "wbf"), repeat=1)
    yield row(f"wbf from files, {images:,} images", *times, "ensemble-boxes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--images", type=int, default=5000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, quiet(), warnings.catch_warnings(action="ignore"):
        report(cases(options.images, Path(name)), options.json)


if __name__ == "__main__":
    main()

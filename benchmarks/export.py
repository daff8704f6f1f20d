"""An exported model beside `predict`: `python benchmarks/export.py RUN DATA [--split test] [--json]`.

Both run on the CPU, one decoded image at a time. A detection is matched if the other side has its class within 0.1
pixels. The second case repeats some of the images at other sizes, from a thumbnail to 12 megapixels.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from harness import best_times, report, row
from PIL import Image

import sparsebox
from sparsebox.console import quiet
from sparsebox.data.detections import ScoredBoxes
from sparsebox.data.images import read_image
from sparsebox.inference.onnx.check import differences
from sparsebox.ops.memory import reused_memory

SIZES = [(48, 36), (333, 500), (2000, 120), (90, 1500), (1920, 1080), (3000, 4000)]  # width, height


def compare(case, session, model, images):
    """Return a row, and the graph's detections."""

    def detect(image):
        return session.run(None, {"image": image})

    found, wanted = list(map(detect, images)), list(map(model, images))
    boxes, scores = np.hstack([differences(one, *other) for one, other in zip(wanted, found, strict=True)])
    matched = boxes <= 0.1
    sample = images[:12]
    times = best_times(lambda: list(map(detect, sample)), lambda: list(map(model, sample)))
    return row(
        f"{case}, {len(images)} images",
        *(time / len(sample) for time in times),
        f"predict in {str(model.precision).removeprefix('torch.')}",
        detections=[sum(len(one[0]) for one in found), len(matched)],
        matched=int(matched.sum()),
        box_difference=float(boxes[matched].max(initial=0)),
        score_difference=float(scores[matched].max(initial=0)),
    ), found


def rows(options, file):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(sparsebox.export(options.run, file), settings)
    dataset = sparsebox.load(options.data, options.split)
    images = [read_image(dataset.path(image)) for image in range(len(dataset))]
    exact, usual = (sparsebox.load_model(options.run, "cpu", precision) for precision in ("float32", "auto"))
    for model in {model.precision: model for model in (exact, usual)}.values():
        result, found = compare(options.split, session, model, images)
        theirs = sparsebox.predict(model, dataset)
        parts = [ScoredBoxes(np.full(len(s), image), k, b, s) for image, (b, s, k) in enumerate(found)]
        ours = replace(theirs, boxes=ScoredBoxes.concat(parts))
        yield result | {"map": [sparsebox.evaluate(dataset, one, protocol="coco").map for one in (ours, theirs)]}
    resized = [np.asarray(Image.fromarray(image).resize(size)) for image in images[:5] for size in SIZES]
    yield compare("other sizes", session, exact, resized)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("data")
    parser.add_argument("--split", default="test")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, quiet(), reused_memory(torch.device("cpu")):
        report(rows(options, Path(folder, "model.onnx")), options.json)


if __name__ == "__main__":
    main()

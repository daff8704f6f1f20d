"""Time scoring beside ultrafast-pycocotools, hotcoco and the Open Images reference.

    python benchmarks/evaluate.py [--json] [--only memory,files,command,openimages,large] [--data DIR]

Every COCO case computes all twelve figures on both sides, and checks that they agree. The COCO-shaped files come
from `make_coco_scale.py` and the Open Images pair from the public test files, if SPARSEBOX_TEST_DATA names their
folder. Otherwise both are generated here.
"""

import argparse
import contextlib
import csv
import io
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import references
from harness import best_times, report, row

import sparsebox

PEERS = ("ultrafast_pycocotools", "hotcoco")
SHARED = Path(os.environ.get("SPARSEBOX_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared")
PEER_COMMAND = """
import sys, {0} as peer
truth = peer.COCO(sys.argv[1])
scoring = peer.COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
scoring.evaluate(); scoring.accumulate(); scoring.summarize()
"""
# A child's own peak: `getrusage` would report its parent's, if that was higher at the fork.
MEASURED_COMMAND = """
import atexit, sys
from sparsebox.cli import main
peak = lambda: next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line)
atexit.register(lambda: print(peak(), file=sys.stderr))
main()
"""


def scenes(images, boxes, detections, classes, side):
    """Return columns (image, class, xywh in fractions) of true boxes, and the same with scores of detections."""
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(1, classes + 1)

    def draw(each):
        size = (side * rng.lognormal(0, 0.5, (images * each, 2))).clip(0.004, 0.9)
        label = rng.choice(classes, len(size), p=frequency / frequency.sum())
        return np.repeat(np.arange(images), each), label, np.c_[rng.random(size.shape) * (1 - size), size]

    truth, (image, label, xywh) = draw(boxes), draw(detections)
    aimed = np.flatnonzero(rng.random(len(image)) < min(0.8, 4 * boxes / detections))
    source, noise = image[aimed] * boxes + rng.integers(boxes, size=len(aimed)), rng.uniform(0.01, 0.2, len(aimed))
    label[aimed], xywh[aimed] = truth[1][source], truth[2][source]
    xywh[aimed] += rng.normal(size=(len(aimed), 4)) * noise[:, None] * np.tile(xywh[aimed, 2:], 2)
    score = rng.beta(1, 9, len(image))
    score[aimed] = rng.beta(2, 1 + 20 * noise)
    return truth, (image, label, abs(xywh), score)


def write_coco(folder, images, boxes, detections, classes, side):
    def records(image, label, xywh):
        columns = zip(image.tolist(), label.tolist(), (xywh * 1000).round(2).tolist(), strict=True)
        return [{"image_id": at + 1, "category_id": kind + 1, "bbox": bbox} for at, kind, bbox in columns]

    truth, (*found, scores) = scenes(images, boxes, detections, classes, side)
    content = {
        "info": {},
        "images": [{"id": at, "file_name": f"{at}.jpg", "width": 1000, "height": 1000} for at in range(1, images + 1)],
        "annotations": [
            {**box, "id": at, "area": box["bbox"][2] * box["bbox"][3], "iscrowd": 0}
            for at, box in enumerate(records(*truth), 1)
        ],
        "categories": [{"id": at, "name": f"class{at}"} for at in range(1, classes + 1)],
    }
    results = [{**box, "score": score} for box, score in zip(records(*found), scores.round(5).tolist(), strict=True)]
    (folder / "gt.json").write_text(json.dumps(content))
    (folder / "results.json").write_text(json.dumps(results))


def coco_pair(data, images, dense_classes=None):
    """Return the paths of a truth and its results, which are made once."""
    folder = data / (f"dense-{dense_classes}" if dense_classes else f"coco-{images}")
    if not (folder / "results.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        if dense_classes:
            write_coco(folder, images, 1000, 1000, dense_classes, 0.025)
        elif (script := SHARED / "make_coco_scale.py").exists():
            subprocess.run([sys.executable, script, folder, "--images", str(images)], check=True)
        else:
            write_coco(folder, images, 7, 100, 80, 0.1)
    return str(folder / "gt.json"), str(folder / "results.json")


def open_images_files(folder, images):
    """Return the paths of boxes, labels and 100 detections for each image, in 500 classes."""
    files = [folder / name for name in ("boxes.csv", "labels.csv", "detections.csv")]
    if files[2].exists():
        return files
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(1)
    ids = pa.array([f"{id:016x}" for id in rng.integers(2**63, size=images)])
    mids = pa.array([f"/m/0{label:x}" for label in range(500)])

    def write(file, image, label, xywh=None, **more):
        columns = {"ImageID": ids.take(image), "LabelName": mids.take(label), **more}
        if xywh is not None:
            x, y, width, height = xywh.T
            corners = np.round([x, x + width, y, y + height], 6).clip(0, 1)
            columns |= dict(zip(("XMin", "XMax", "YMin", "YMax"), corners, strict=True))
        pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(quoting_style="none"))

    truth, (*found, score) = scenes(images, 7, 100, 500, 0.2)
    write(files[0], *truth, IsGroupOf=(rng.random(len(truth[0])) < 0.06).astype(np.int8))
    write(files[1], truth[0], rng.permutation(truth[1]), Confidence=np.zeros(len(truth[0]), np.int8))
    write(files[2], *found, Score=score)
    return files


def peer_load(peer, files):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = peer.COCO(files[0])
        return truth, truth.loadRes(files[1])


def peer_score(peer, pair, limit):
    with contextlib.redirect_stdout(io.StringIO()):
        scoring = peer.COCOeval(*pair, "bbox")
        scoring.params.maxDets = [1, 10, limit]
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return list(scoring.stats)


def against_peers(case, ours, theirs, repeat):
    """Return the row of our job and of the faster peer's."""
    ours, *times = best_times(ours, *theirs, repeat=repeat)
    return row(case, ours, min(times), PEERS[int(np.argmin(times))], slower_peer=round(max(times), 4))


def coco_cases(name, files, limit, repeat, only):
    peers = list(map(import_module, PEERS))

    def score(truth, found):
        return list(sparsebox.evaluate(truth, found, max_detections=limit).summary.values())

    if "memory" in only:
        truth, found = sparsebox.load(files[0]), sparsebox.read_detections(files[1])
        theirs = [partial(peer_score, peer, peer_load(peer, files), limit) for peer in peers]
        figures = np.nan_to_num(score(truth, found), nan=-1)
        for job in theirs:
            first = int(limit != 100)  # with another limit, their headline AP is -1
            np.testing.assert_allclose(figures[first:], job()[first:], atol=1e-9)
        # A fresh Dataset each time, so that nothing is remembered between runs.
        yield against_peers(f"coco {name}, memory", lambda: score(replace(truth), found), theirs, repeat)
        del theirs
    if "files" in only:
        theirs = [lambda peer=peer: peer_score(peer, peer_load(peer, files), limit) for peer in peers]
        yield against_peers(f"coco {name}, JSON files", partial(score, *files), theirs, repeat)


def run(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, env=os.environ | environment)


def command_cases(files):
    ours = partial(run, "-m", "sparsebox", "evaluate", *files)
    theirs = [partial(run, "-c", PEER_COMMAND.format(peer), *files) for peer in PEERS]
    yield against_peers("coco 5,000 images, whole command", ours, theirs, 3)
    with tempfile.TemporaryDirectory() as empty:
        uncached = partial(ours, NUMBA_CACHE_DIR=empty)
        yield against_peers("coco 5,000 images, whole command, first uncached call", uncached, theirs, 1)


def open_images_reference(files):
    """Read and score with the reference, which gives the mAP."""
    columns = ("XMin", "XMax", "YMin", "YMax")
    tables = []
    for file, names in zip(files, ((*columns, "IsGroupOf"), ("Confidence",), ("Score", *columns)), strict=True):
        with file.open() as lines:
            rows = csv.DictReader(lines)
            tables.append([(at["ImageID"], at["LabelName"], *(float(at[name]) for name in names)) for at in rows])
    return partial(references.open_images, *tables)


def open_images_cases(data):
    derived = SHARED / "formats/open-images/validation-5k/derived"
    files = [derived / name for name in ("bbox-mid.csv", "labels-mid.csv", "predictions-synthetic.csv")]
    files = files if derived.is_dir() else open_images_files(data / "openimages-5000", 5000)
    start = time.perf_counter()
    reference = open_images_reference(files)
    read = time.perf_counter()
    expected, end = reference()[0], time.perf_counter()
    truth, found = sparsebox.load(files[0], labels=files[1]), sparsebox.read_detections(files[2])
    np.testing.assert_allclose(sparsebox.evaluate(truth, found).map, expected, atol=1e-9)
    memory, whole = best_times(
        lambda: sparsebox.evaluate(replace(truth), found),
        lambda: sparsebox.evaluate(files[0], files[2], labels=files[1]),
        repeat=5,
    )
    yield row("openimages 5,000 images, memory", memory, end - read, "TensorFlow Object Detection")
    yield row("openimages 5,000 images, CSV files", whole, end - start, "TensorFlow Object Detection")


def large_case(data):
    boxes, labels, found = open_images_files(data / "openimages-100000", 100_000)
    start = time.perf_counter()
    done = run("-c", MEASURED_COMMAND, "evaluate", boxes, found, "--labels", labels, "--json")
    seconds, peak = time.perf_counter() - start, int(done.stderr.split()[-1]) / 2**20
    case = "openimages 100,000 images, 500 classes, 10 million detections, whole command"
    yield row(case, seconds, 60.0, "the budget", peak_gib=round(peak, 2))


def cases(data, only, sizes):
    for images in sizes if only & {"memory", "files"} else ():
        repeat = min(30, max(2, 25_000 // images))
        yield from coco_cases(f"{images:,} images", coco_pair(data, images), 100, repeat, only)
    if only & {"memory", "files"}:
        yield from coco_cases("dense, 1,000 boxes per image, 20 classes", coco_pair(data, 200, 20), 100, 3, only)
        yield from coco_cases("dense, 1,000 boxes per image, 1 class", coco_pair(data, 200, 1), 1000, 3, only)
    if "command" in only:
        yield from command_cases(coco_pair(data, 5000))
    if "openimages" in only and find_spec("object_detection"):
        yield from open_images_cases(data)
    elif "openimages" in only:
        print(f"Skipped the Open Images reference. To install it: {references.INSTALL}", file=sys.stderr)
    if "large" in only:
        yield from large_case(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", default="memory,files,command,openimages,large", help="kinds of case")
    parser.add_argument("--images", default="100,5000,50000", help="sizes of the COCO-shaped cases")
    parser.add_argument("--data", type=Path, help="keep the generated files here, for the next run")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", "hotcoco: max_dets")
    # The peers' native code prints too, so results keep standard output to themselves.
    with tempfile.TemporaryDirectory() as scratch, os.fdopen(os.dup(1), "w") as results:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sizes = [int(size) for size in options.images.split(",") if size]
        with contextlib.redirect_stdout(results):
            report(cases(options.data or Path(scratch), set(options.only.split(",")), sizes), options.json)


if __name__ == "__main__":
    main()

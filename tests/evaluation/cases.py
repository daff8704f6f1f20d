"""Small truths and detections for the tests, written by hand or drawn at random."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from sparsebox.data import Boxes, Classes, Dataset, Detections, Images, Source
from sparsebox.data.detections import ScoredBoxes

A, B, C = (0, 0, 10, 10), (20, 20, 40, 40), (50, 50, 90, 80)


def truth_of(rows, images=1, names=("cat", "dog"), files=None, format="coco", flags=None, **parts):
    """Return a dataset of rows (image, label, corners). Image ids count from 0 and class ids from 1."""
    files = files or [f"photo{image}.jpg" for image in range(images)]
    columns = [np.array([row[at] for row in rows]) for at in range(3)]
    return Dataset(
        Classes(tuple(names), tuple(range(1, len(names) + 1))),
        Images(list(range(len(files))), files, [(100, 100)] * len(files)),
        Boxes(*columns, **(flags or {})),
        (Source("test", format, Path("/data/set"), np.zeros(len(names), np.uint8)),),
        **parts,
    )


def found_of(rows):
    """Return detections of rows (image id or (id, file), class id or name, corners, score)."""
    images, classes = (list(dict.fromkeys(row[at] for row in rows)) for at in range(2))
    boxes = ScoredBoxes(
        [images.index(row[0]) for row in rows],
        [classes.index(row[1]) for row in rows],
        [row[2] for row in rows],
        [row[3] for row in rows],
    )
    ids, files = zip(*images, strict=True) if images and isinstance(images[0], tuple) else (images, None)
    names = tuple(classes) if classes and isinstance(classes[0], str) else None
    return Detections(
        boxes, pa.array(ids, None if ids else pa.int64()), tuple(classes), files and pa.array(files), names
    )


def random_coco(seed, images=12, classes=5, detections=25):
    """Return COCO truth and results with crowds, tied scores and overlaps, and areas on the ranges' very limits."""
    rng = np.random.default_rng(seed)
    image_ids, class_ids = (rng.permutation(100)[:count].tolist() for count in (images, classes))
    annotations, results = [], []

    def box(shift):
        return [
            *(rng.integers(0, 5, 2) * 8 + shift).tolist(),
            *rng.choice([8, 16, 24, 32, 32, 48, 96, 96, 128], 2).tolist(),
        ]

    for image in image_ids:
        shift, own = rng.choice([0, 0.1, 10.37]), []
        for _ in range(rng.integers(0, 10)):
            bbox = list(own[-1]["bbox"]) if own and rng.random() < 0.15 else box(shift)
            own.append({"image_id": image, "category_id": class_ids[rng.integers(classes - 1)], "bbox": bbox})
            own[-1] |= {"area": bbox[2] * bbox[3] * rng.choice([1, 1, 0.5]), "iscrowd": int(rng.random() < 0.15)}
            own[-1] |= {"ignore": int(rng.random() < 0.1), "id": len(annotations) + len(own)}
        annotations += own
        for _ in range(rng.integers(0, detections)):
            bbox, label = box(shift), class_ids[rng.integers(1, classes)]
            if own and rng.random() < 0.6:
                source = own[rng.integers(len(own))]
                bbox = (source["bbox"] + rng.choice([0, 0, 0, 1, 4, 8, -8], 4)).tolist()
                label = source["category_id"] if rng.random() < 0.8 else label
            score = rng.integers(1, 10) / 10 + rng.choice([0, 0, 1e-15, 0.013])
            results.append({"image_id": image, "category_id": label, "bbox": bbox, "score": score})
    truth = {
        "images": [{"id": id, "file_name": f"p{id}.jpg", "width": 200, "height": 200} for id in image_ids],
        "categories": [{"id": id, "name": f"class {id}"} for id in class_ids],
        "annotations": [annotations[at] for at in rng.permutation(len(annotations))],
    }
    return truth, [results[at] for at in rng.permutation(len(results))]


def saved(folder, truth, results):
    """Write a COCO pair, and return its paths."""
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "results.json").write_text(json.dumps(results))
    return folder / "truth.json", folder / "results.json"


def saved_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path

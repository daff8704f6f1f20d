"""Small random datasets, and their label states worked out cell by cell as a reference."""

from pathlib import Path

import numpy as np
from hypothesis import strategies
from PIL import Image

from sparsebox.data import Boxes, Classes, Coverage, Dataset, Images, Labels, Source, State

seeds = strategies.integers(0, 2**32 - 1)
UNKNOWN, PARTIAL, ABSENT, COMPLETE = State


def random_dataset(seed, names="abcd", root="/nowhere", splits=("train", "val")):
    """Return a dataset with every kind of coverage and label, and its rows in no order."""
    rng = np.random.default_rng(seed)
    images, classes = int(rng.integers(4, 12)), len(names)
    coverage = rng.integers(0, len(Coverage), (2, classes)).astype(np.uint8)
    source = rng.integers(0, 2, images)

    def cells(most):
        image, label = rng.integers(0, [images, classes], (rng.integers(most), 2)).T
        annotated = coverage[source[image], label] != Coverage.UNANNOTATED
        return image[annotated], label[annotated]

    image, label = cells(40)
    corner = rng.uniform(0, 40, (len(image), 2))
    boxes = Boxes(image, label, np.hstack([corner, corner + rng.uniform(2, 20, corner.shape)]))
    image, label = cells(15)
    part = rng.permutation(images) % max(len(splits), 1)
    return Dataset(
        classes=Classes.named(names),
        images=Images(list(range(images)), [f"{i}.jpg" for i in range(images)], [(60, 80)] * images, source),
        boxes=boxes,
        sources=tuple(Source(f"source {i}", "coco", Path(root), row) for i, row in enumerate(coverage)),
        labels=Labels(image, label, rng.integers(0, len(State), len(image))),
        splits={name: np.flatnonzero(part == i) for i, name in enumerate(splits)},
    )


def dense_states(dataset):
    """Return `(N, K)` states by the rule in `Dataset`'s docstring."""
    boxed = set(zip(dataset.boxes.image, dataset.boxes.label, strict=True))
    labels = {(i, k): state for i, k, state in zip(*dataset.labels.columns().values(), strict=True)}
    states = np.zeros((len(dataset), len(dataset.classes)), np.uint8)
    for cell in np.ndindex(states.shape):
        if cell in boxed:
            states[cell] = PARTIAL if labels.get(cell) in (UNKNOWN, PARTIAL) else COMPLETE
        elif cell in labels:
            states[cell] = labels[cell]
        elif dataset.sources[dataset.images.source[cell[0]]].coverage[cell[1]] == Coverage.EXHAUSTIVE:
            states[cell] = ABSENT
    return states


def box_counts(dataset, boxes):
    """Return `(N, K)`: how many of `boxes` each image has of each class."""
    counts = np.zeros((len(dataset), len(dataset.classes)), int)
    np.add.at(counts, (boxes.image, boxes.label), 1)
    return counts


def box_set(dataset, boxes=None):
    """Return the boxes by file and class name, so that datasets in any order compare."""
    boxes = dataset.boxes if boxes is None else boxes
    rows = zip(boxes.image, boxes.label, boxes.xyxy, strict=True)
    return sorted((str(dataset.path(i)), dataset.classes.names[k], *xyxy) for i, k, xyxy in rows)


def plain_dataset(images, root="/nowhere", names=None, splits=None):
    """Return an exhaustive dataset from `{file: [class, ...]}`. The n-th box of every image has the same corners."""
    names = list(names or sorted({name for boxed in images.values() for name in boxed}))
    rows = [(i, names.index(name), n) for i, boxed in enumerate(images.values()) for n, name in enumerate(boxed)]
    image, label, place = np.array(rows, int).reshape(-1, 3).T
    return Dataset(
        classes=Classes.named(names),
        images=Images([Path(file).stem for file in images], list(images), [(60, 80)] * len(images)),
        boxes=Boxes(image, label, place[:, None] * [12, 0, 12, 0] + [0, 5, 10, 25]),
        sources=(Source(Path(root).name, "yolo", Path(root), np.zeros(len(names), np.uint8)),),
        splits={name: np.array(rows) for name, rows in (splits or {}).items()},
    )


def write_picture(path, content):
    """Write an 80 x 60 image of noise. Equal `content` gives equal bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(content).integers(0, 255, (60, 80, 3), np.uint8)).save(path)


def pictured_dataset(root, images, first=0, **options):
    """Return a `plain_dataset` whose files exist. They show the pictures numbered from `first`."""
    for content, file in enumerate(images, first):
        write_picture(root / file, content)
    return plain_dataset(images, root, **options)


def yolo_folder(root, names, images, first=0):
    """Write `{stem: "rows"}` as a plain YOLO folder with a train split."""
    (root / "labels/train").mkdir(parents=True)
    (root / "data.yaml").write_text(f"train: images/train\nnames: {list(names)}\n", "utf-8")
    for content, (stem, rows) in enumerate(images.items(), first):
        write_picture(root / f"images/train/{stem}.jpg", content)
        (root / f"labels/train/{stem}.txt").write_text(rows)
    return root

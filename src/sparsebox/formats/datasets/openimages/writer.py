"""Writing Open Images."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sparsebox.data import Dataset, State
from sparsebox.data.names import distinct
from sparsebox.formats.reading.class_files import write_hierarchy
from sparsebox.formats.reading.folders import stem_of
from sparsebox.formats.spreadsheets import escaped
from sparsebox.formats.writing.datasets import Written, as_fractions, file_splits, image_folders, place_images


def write(dataset: Dataset, folder: Path, copy: bool) -> Written:
    """Write each split's boxes, labels and image ids in the V4 layout, the class CSV, the hierarchy and `images/`."""
    boxes, classes = as_fractions(dataset), dataset.classes
    splits = file_splits(dataset)
    dataset = place_images(dataset, folder, image_folders(len(dataset), splits)[0], copy)
    keys = [id if isinstance(id, str) else name for id, name in zip(classes.ids, classes.names, strict=True)]
    keys = distinct(re.sub(r"^(?=[=+@'-]|\d+$|(?i:id|labelname)$)", "_", key) for key in keys)
    with (folder / "class-descriptions-boxable.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(zip(keys, map(escaped, classes.names), strict=True))
    if any(classes.parents):
        write_hierarchy(classes, keys, folder / "hierarchy.json")
    ids, labels = pa.array(map(stem_of, dataset.images.file.to_pylist()), pa.string()), pa.array(keys, pa.string())
    quote = any(pc.any(pc.match_substring_regex(texts, '[,"]')).as_py() for texts in (ids, labels))
    for split, rows in splits.items():
        # Datumaro reads every file with `annotations` in its name, and would give these images each box twice.
        repeated = split == "trainval" and np.sum([np.isin(rows, members) for members in splits.values()], 0).min() > 1
        kind = "" if repeated else "annotations-"
        part, prefix = boxes[np.isin(boxes.image, rows)], f"{split}-"
        unknown = np.full(len(part), -1, np.int8)
        columns = {
            **_label_columns(ids.take(part.image), "freeform", labels.take(part.label), np.ones(len(part), np.int8)),
            **dict(zip(("XMin", "XMax", "YMin", "YMax"), part.xyxy.T[[0, 2, 1, 3]], strict=True)),
            "IsOccluded": unknown,
            "IsTruncated": unknown,
            "IsGroupOf": part.crowd.astype(np.int8),
            "IsDepiction": unknown,
            "IsInside": unknown,
        }
        _write_csv(folder / f"{prefix}{kind}bbox.csv", iter([columns]), quote)
        _write_csv(folder / f"{prefix}{kind}human-imagelabels.csv", _verified(dataset, rows, ids, labels), quote)
        _write_csv(folder / f"{prefix}image-ids.csv", iter([{"ImageID": ids.take(rows)}]), quote)
    return dataset, []


def _label_columns(ids: pa.Array, source: str, labels: pa.Array, confidence: np.ndarray) -> dict[str, Any]:
    return {"ImageID": ids, "Source": pa.repeat(source, len(ids)), "LabelName": labels, "Confidence": confidence}


def _verified(dataset: Dataset, rows: np.ndarray, ids: pa.Array, labels: pa.Array) -> Iterator[dict[str, Any]]:
    """Yield the labels a block at a time: an exhaustive source has one for every pair of image and class."""
    for start in range(0, len(rows), 1024):
        block = rows[start : start + 1024]
        states = np.stack([dataset.states_of(image) for image in block.tolist()])
        image, label = np.nonzero(states != State.UNKNOWN)
        present = (states[image, label] != State.ABSENT).astype(np.int8)
        yield _label_columns(ids.take(block[image]), "verification", labels.take(label), present)


def _write_csv(path: Path, blocks: Iterator[dict[str, Any]], quote: bool) -> None:
    # Arrow quotes every text or none, and many Open Images scripts split their lines at the commas.
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quote else "none")
    with path.open("wb") as file:
        for number, columns in enumerate(blocks):
            if not number:
                file.write(f"{','.join(columns)}\n".encode())
            pyarrow.csv.write_csv(pa.table(columns), file, options)

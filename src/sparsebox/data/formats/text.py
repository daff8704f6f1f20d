"""Plain text: one file for each image, with rows `class x1 y1 x2 y2` or `class x y w h` in pixels, and no sizes."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebox.data.classes import Classes, clean_name
from sparsebox.data.dataset import Dataset
from sparsebox.data.formats.checks import Problems, check_boxes
from sparsebox.data.formats.class_files import read_classes
from sparsebox.data.formats.layout import head
from sparsebox.data.formats.origin import Origin
from sparsebox.data.formats.parts import source, whole
from sparsebox.data.formats.rows import numbers, read_rows
from sparsebox.data.formats.yolo_layout import label_files
from sparsebox.data.tables import Boxes, Images
from sparsebox.errors import InputError

BOX_FORMATS = ("xyxy", "xywh")
_NUMBER = r"[-+]?[.\d][-+.\de]*"
_ROW = re.compile(rf"(.+?)((?:[\s,;]+{_NUMBER}){{4,}})(?:[\s,;]+difficult)?", re.IGNORECASE)


def find(origin: Origin) -> list[Path]:
    """Return the files of each folder whose rows are a class and four pixel values.

    Where the class is a number, only `box_format` tells them from YOLO labels that were mistakenly left in pixels.
    """
    found: list[Path] = []
    for folder, names in origin.tree.items():
        files = list(label_files(folder, names).values())
        lines = (line.strip() for file in files[:20] for line in head(file, 1024).splitlines()[:3])
        rows = [(row[1], re.findall(_NUMBER, row[2], re.IGNORECASE)) for row in map(_ROW.fullmatch, lines) if row]
        if rows := [(name, values) for name, values in rows if len(values) == 4]:
            pixels = origin.box_format and (numbers([value for row in rows for value in row[1]]) > 2).any()
            found += files if pixels or np.isnan(numbers([name for name, _ in rows])).all() else []
    return found


def corners(values: np.ndarray, box_format: str | None, place: Path, problems: Problems) -> np.ndarray:
    """Return `(M, 4)` values as corners. Without a `box_format`, the values must leave no doubt about it."""
    if box_format is None and len(values):
        # Widths and heights are often smaller than x and y. Second corners never are.
        backward = int((values[:, 2:] < values[:, :2]).any(1).sum())
        if backward >= max(3, 0.2 * len(values)):
            box_format, reason = "xywh", f"{backward:,} of {len(values):,} rows cannot be two corners"
        elif not backward and len(values) >= 30:
            box_format, reason = "xyxy", f"all {len(values):,} rows fit two corners"
        else:
            raise InputError(
                f"{place}: the rows may be `x1 y1 x2 y2` or `x y w h`. Say which with --box-format xyxy or xywh."
            )
        message = f"Boxes were read as {box_format}, since {reason}. To be sure, give --box-format."
        problems.add("warning", "box-format", place, "", message)
    return np.hstack([values[:, :2], values[:, :2] + values[:, 2:]]) if box_format == "xywh" else values


def read(files: list[Path], origin: Origin) -> list[Dataset]:
    """Read the files with one class list, and one part for each folder."""
    problems, rows = origin.problems, read_rows(files, origin.problems)
    end = rows.start + rows.count
    difficult = pc.equal(pc.utf8_lower(rows.fields.take(end - 1)), "difficult").to_numpy(zero_copy_only=False)
    end = end - difficult - 4
    values = numbers(rows.fields)
    values = np.where((end > rows.start)[:, None], values[np.maximum(end[:, None] + np.arange(4), 0)], np.nan)
    scored = (end > rows.start + 1) & (numbers(rows.fields.take(np.maximum(end - 1, 0))) % 1 > 0)
    faulty = np.isnan(values).any(1) | scored
    problems.rows("error", "bad-row", faulty, rows.where, lambda row: f"{rows.text(row)} is no class and four numbers.")
    kept = np.flatnonzero(~faulty)
    bounds = np.append(np.column_stack([rows.start, end])[kept], len(rows.fields))
    words = pa.LargeListArray.from_arrays(bounds, rows.fields.cast(pa.string()))
    names = pc.binary_join(words.take(np.arange(0, len(words), 2)), " ").to_pylist()  # a name may hold spaces

    declared = read_classes(origin.names) if origin.names else Classes.named([])
    meant = {str(id): name for id, name in zip(declared.ids, declared.names, strict=True)}
    names = [meant.get(name) or clean_name(name) for name in names]
    classes = Classes.named(dict.fromkeys([*declared.names, *sorted(set(names))]))
    xyxy = corners(values[kept], origin.box_format, origin.path, problems)
    boxes = Boxes(
        rows.file[kept], np.array([classes.positions[name] for name in names]), xyxy, difficult=difficult[kept]
    )
    boxes = check_boxes(boxes, np.zeros((len(files), 2)), lambda row: rows.where(kept[row]), problems)

    stems = [file.stem for file in files]
    everything = Dataset(classes, Images(stems, stems), boxes, ())
    folders = np.array([str(file.parent) for file in files])
    parts = []
    for folder in map(Path, dict.fromkeys(folders.tolist())):
        part = everything.select(folders == str(folder))
        root, paths = origin.place([f"{stem}.jpg" for stem in part.images.id.to_pylist()], folder)
        sources, splits = (source(folder, "text", root, classes),), whole(origin.split_of(folder), len(part))
        parts.append(Dataset(classes, Images(part.images.id, paths), part.boxes, sources, splits=splits))
    return parts

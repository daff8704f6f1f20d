"""Plain text: one file for each image, with rows `class x1 y1 x2 y2` or `class x y w h` in pixels, and no sizes."""

import re
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from sparsebox.data import Boxes, Classes, Dataset, Images
from sparsebox.data.classes import clean_name
from sparsebox.formats.reading.box_checks import check_boxes
from sparsebox.formats.reading.class_files import read_classes
from sparsebox.formats.reading.folders import head
from sparsebox.formats.reading.joining import source, whole
from sparsebox.formats.reading.origin import Origin
from sparsebox.formats.reading.rows import numbers, read_rows
from sparsebox.formats.reading.text_files import as_corners, label_files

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
    names = rows.keys(end, kept).to_pylist()

    declared = read_classes(origin.names) if origin.names else Classes.named([])
    meant = {str(id): name for id, name in zip(declared.ids, declared.names, strict=True)}
    names = [meant.get(name) or clean_name(name) for name in names]
    classes = Classes.named(dict.fromkeys([*declared.names, *sorted(set(names))]))
    xyxy = as_corners(values[kept], origin.box_format, origin.path, problems)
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
        sources, splits = (source(folder, "text", root, classes),), whole(origin.assign_split(folder), len(part))
        parts.append(Dataset(classes, Images(part.images.id, paths), part.boxes, sources, splits=splits))
    return parts

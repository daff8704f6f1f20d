"""Folders of text files whose rows are a key, a score and a box.

Each image has a file, and the key is a class. In VOC's results each class has a file, and the key is an image.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from sparsebox.console import log
from sparsebox.data import Detections
from sparsebox.data.detections import ScoredBoxes, rows_of
from sparsebox.data.problems import Problems, enforce
from sparsebox.errors import InputError
from sparsebox.files import read_json
from sparsebox.formats.reading.detections import Hints, Keys, assemble, keys
from sparsebox.formats.reading.folders import DETECTIONS_NOTE, walk
from sparsebox.formats.reading.rows import Rows, numbers, read_rows
from sparsebox.formats.reading.text_files import as_corners, label_files
from sparsebox.formats.writing.detections import Append, class_keys, corners, image_keys, lines

NOTE = DETECTIONS_NOTE  # says how to read a folder that we wrote, which a few rows cannot show
_VERSION = 1
_CLASS_FILE = re.compile(r"(?:comp\d+_(?:[-\da-f]+_)?)?det_[a-z\d]+_(.+)", re.IGNORECASE)
_YOLO = {"yolo": [4, 0, 1, 2, 3], "yolo-score-first": [0, 1, 2, 3, 4]}


def recognises(path: Path) -> bool:
    """Return whether this is a folder, or a text file of one."""
    return path.is_dir() or path.suffix.lower() == ".txt"


def read(path: Path, hints: Hints) -> Detections:
    """Read a folder, or one file of it. Files that are all called after expected classes are VOC's results."""
    format, box_format, classes = hints
    root = path if path.is_dir() else path.parent
    tree = walk(root) if path == root else {root: [path.name]}
    files = [file for folder, names in tree.items() for file in label_files(folder, names).values()]
    if (root / NOTE).is_file():
        note = read_json(root / NOTE)
        if not isinstance(note, dict) or note.get("version") != _VERSION:
            raise InputError(f"{root / NOTE} is not of version {_VERSION}. Upgrade sparsebox, or remove this file.")
        format, box_format = format or note.get("format"), "xyxy"
    elif not files:
        raise InputError(f"{path} holds no .txt files of detections. Give their folder, or a .json or .csv file.")
    stems = [unquote(file.stem) for file in files]
    per_class = [_CLASS_FILE.fullmatch(stem) for stem in stems]
    named = all(found and found[0].lower().startswith("comp") for found in per_class) or all(
        (found[1] if found else stem) in classes and not stem.isdecimal()
        for found, stem in zip(per_class, stems, strict=True)
    )
    format = format or ("voc" if named else None)

    problems = Problems()
    rows = read_rows(files, problems)
    enforce(problems.all())

    def where(row: int) -> str:
        return "{}, {}".format(*rows.where(row))

    end = rows.start + rows.count - 5
    if format != "voc" and not (root / NOTE).is_file():
        tracked = _tracked(rows)
        end, format = end - tracked, format or ("yolo" if tracked.any() else None)
        _refuse_longer_rows(rows, end, classes)
    values = numbers(rows.fields.take(np.maximum(end[:, None] + np.arange(5), 0).ravel())).reshape(-1, 5)
    if (faulty := (end <= rows.start) | np.isnan(values).any(1)).any():
        row, key = int(faulty.argmax()), "an image" if format == "voc" else "a class"
        raise InputError(f"{where(row)}: {rows.text(row)} is not {key}, a score and four numbers. Correct the row.")
    row_keys = keys(rows.keys(end))

    if format == "voc":
        names = [found[1] if found else stem for found, stem in zip(per_class, stems, strict=True)]
        if len(set(names)) < len(names):
            raise InputError(f"{path} holds several result files for one class. Give the folder of one run and split.")
        labels = Keys(rows.file, pa.array(names, pa.string()))
        return assemble(row_keys, labels, values[:, 1:].copy(), values[:, 0].copy(), where)
    ids = pa.array([unquote(file.relative_to(root).as_posix()[:-4]) for file in files], pa.string())
    if format is None and len(values):
        _refuse_without_score(values, rows)
    if format is None and len(values) and values.max() <= 1.01:
        format = _yolo_layout(values, path)
    if format in _YOLO:
        values = _from_yolo(values, format)
    else:
        if format is None and len(values) and values[:, 0].max() > 1 >= values[:, 4].max():
            values = np.roll(values, 1, axis=1)  # the score stands last
        values = np.c_[values[:, 0], as_corners(values[:, 1:], box_format, path, problems)]
        enforce(problems.all())
    images = Keys(rows.file, ids, ids)
    return assemble(images, row_keys, values[:, 1:].copy(), values[:, 0].copy(), where, format in _YOLO)


def _tracked(rows: Rows) -> np.ndarray:
    """Return which rows are those of Ultralytics' tracker: `class cx cy w h score id`."""
    tracked = rows.count == 7
    values = numbers(rows.fields.take((rows.start[tracked, None] + np.arange(7)).ravel())).reshape(-1, 7)
    tracked[tracked] = (values[:, [0, 6]] % 1 == 0).all(1) & (abs(values[:, 1:6] - 0.5) <= 0.51).all(1)
    return tracked


def _refuse_longer_rows(rows: Rows, end: np.ndarray, classes: Collection[str]) -> None:
    """A class's name may hold spaces, so the numbers of a row that is too long would pass for a part of it."""
    if not len(long := np.flatnonzero(end - rows.start > 1)):
        return
    words = keys(rows.keys(end, long))
    for at, name in enumerate(words.ids.to_pylist()):
        numeric = [bool(re.fullmatch(r"-?[\d.]+(e-?\d+)?", word)) for word in name.split()]
        if name not in classes and (all(numeric) or re.search(r" 0\.\d+( |$)", name)):
            row = int(long[np.argmax(words.codes == at)])
            raise InputError(
                "{}, {}: {} has {} columns, where a class, a score and a box make 6. ".format(
                    *rows.where(row), rows.text(row), rows.count[row]
                )
                + "Remove the others, such as a track id, a frame number, key points or an outline."
            )


def _refuse_without_score(values: np.ndarray, rows: Rows) -> None:
    """Refuse rows in which a track id, or another number that is no score, stands in the score's place."""
    large = values.max(0) > 1.01
    whole = (values % 1 == 0).all(0)
    if large.sum() == 1 and (large[0] or large[4]):
        column = int(large.argmax())  # beside a box in fractions
    elif values[:, 0].max() > 100 and large[4] and whole[4]:
        column = 4  # after a box in pixels
    else:
        return
    row = int(values[:, column].argmax())
    file, line = rows.where(row)
    raise InputError(
        f"{file}, {line}: column {column + 2} of {rows.text(row)} is {values[row, column]:g}, which looks like a track "
        "id and not like a score from 0 to 1. Write the detections again with their scores (in Ultralytics, "
        "save_conf=True). If it is the score, name the layout with --format (in `ensemble`, --input-format)."
    )


def names_beside(path: Path, detections: Detections) -> Path | None:
    """Return the one class list in or beside a folder of numbered detections that another program wrote."""
    folder = path.absolute() if path.is_dir() else path.absolute().parent
    if not len(detections) or not detections.numbered or (folder / NOTE).exists():
        return None
    for place in (folder, folder.parent):
        if len(lists := [*place.glob("*.names"), *place.glob("classes.txt")]) == 1:
            log.info("The detections' class numbers are lines of %s, counted from 0.", lists[0])
            return lists[0]
    return None


def _from_yolo(values: np.ndarray, layout: str) -> np.ndarray:
    score, centre, size = np.split(values[:, _YOLO[layout]], [1, 3], axis=1)
    return np.hstack([score, centre - size / 2, centre + size / 2])


def _yolo_layout(values: np.ndarray, path: Path) -> str:
    """Return the only layout under which the boxes stay in their images."""
    fitting = [layout for layout in _YOLO if (abs(_from_yolo(values, layout)[:, 1:] - 0.5) <= 0.51).all()]
    if len(fitting) != 1:
        raise InputError(
            f"{path}: the numbers are fractions, and do not show where the score stands. Give --format yolo for "
            "`class cx cy w h score`, or --format yolo-score-first for `class score cx cy w h`. In `ensemble`, "
            "that option is --input-format."
        )
    return fitting[0]


@contextmanager
def writer(detections: Detections, draft: Path, out: Path, format: str = "text") -> Iterator[Append]:
    """Write a file for every image, or for every class if the format is `voc`."""
    classes, by_class = class_keys(detections), format == "voc"
    if by_class:
        names, words = [f"comp4_det_test_{_file_name(name)}" for name in classes], image_keys(detections, out)
    else:
        paths = (key.split("/") for key in image_keys(detections, out, by_name=True))
        names, words = ["/".join(map(_file_name, filter(None, parts))) for parts in paths], classes
    _check_words(words, out)
    for name in names:
        file = draft / f"{name}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists():
            raise InputError(f"{out} would hold two files called {file.name}. Write a .json file.")
        file.touch()

    def append(images: range, boxes: ScoredBoxes) -> None:
        values = np.c_[boxes.score, corners(boxes, detections, False, out)]
        owners, owner, word = (
            (range(len(names)), boxes.label, boxes.image) if by_class else (images, boxes.image, boxes.label)
        )
        for at, rows in zip(owners, rows_of(owner - owners.start, len(owners)), strict=True):
            with (draft / f"{names[at]}.txt").open("a", encoding="utf-8", newline="") as file:
                file.writelines(f"{line}\n" for line in lines(words, word[rows], values[rows]))

    yield append
    (draft / NOTE).write_text(json.dumps({"version": _VERSION, "format": format}))


def _file_name(name: str) -> str:
    """Spell out, as a URL does, what a file's name cannot hold and the dot that would hide it or lead upwards."""
    return re.sub(r'[\x00-\x1f%<>:"/\\|?*]|^\.', lambda found: f"%{ord(found[0]):02X}", name)


def _check_words(words: Sequence[str], out: Path) -> None:
    for word in words:
        if " ".join(word.split()) != word or re.search(r"[,;]|^[#\ufeff]|^$", word):
            raise InputError(f"{out} cannot hold the name {word!r} in a row of text. Write a .json file.")

"""Folders with one text file for each image: which files hold rows of boxes, and what a row's numbers mean."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sparsebox.data.images import SUFFIXES
from sparsebox.data.problems import Problems
from sparsebox.errors import InputError
from sparsebox.formats.reading.folders import head
from sparsebox.formats.reading.split_names import split_in

BOX_FORMATS = ("xyxy", "xywh")
NAMES_FILE = re.compile(r"(classes|predefined_classes|labels|names|obj)\.txt|.*\.names|_darknet\.labels", re.IGNORECASE)
_NO_LABELS = re.compile(r"(readme.*|licen[cs]e|notes|labelmap|requirements)\.txt", re.IGNORECASE)


def label_files(folder: Path, names: list[str]) -> dict[str, Path]:
    """Return a folder's label files by stem, without its class lists, image lists and notes."""
    names = [name for name in names if name[-4:].lower() == ".txt"]
    names = [
        name
        for name in names
        if not (NAMES_FILE.fullmatch(name) or _NO_LABELS.fullmatch(name)) or holds_rows([folder / name], True)
    ]
    lists = {name for name in names if split_in(name) and is_list(folder / name)} if len(names) < 50 else ()
    return {name[:-4]: folder / name for name in names if name not in lists}


def is_list(file: Path) -> bool:
    """Return whether a text file lists images."""
    return head(file, 1024).lstrip().partition("\n")[0].strip().lower().endswith(SUFFIXES)


def holds_rows(files: Iterable[Path], if_empty: bool) -> bool:
    """Return whether the first of these files that is not empty starts like a label row."""
    start = next(filter(None, (head(file, 256).strip() for file in files)), "")
    return bool(re.match(r"\d+(\.0*)?([\s,;]+[-+]?[.\d][-+.,\de]*){4}", start)) if start else if_empty


def as_corners(values: np.ndarray, box_format: str | None, place: Path, problems: Problems) -> np.ndarray:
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

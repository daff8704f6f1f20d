"""The images to detect in: a dataset, folders or files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sparsebox.console import log, printable
from sparsebox.data import Dataset, Images
from sparsebox.data.images import READABLE, SUFFIXES
from sparsebox.errors import InputError
from sparsebox.files import PathLike
from sparsebox.formats.load import Data, Reading, load
from sparsebox.formats.reading.folders import find_images

Inputs = Data | Sequence[PathLike]
_NOT_UTF8 = re.compile(r"[\udc80-\udcff]")  # as Python spells such bytes


def images_of(data: Inputs, split: str | None, reading: Reading) -> Dataset:
    """Return a dataset if `data` is one, since detections then carry its ids. Faults in its labels do not matter."""
    if isinstance(data, Dataset):
        return load(data, split, strict=False, **reading)
    paths = [Path(data)] if isinstance(data, str | os.PathLike) else [Path(path) for path in data]
    if len(paths) != 1 or paths[0].suffix.lower() in SUFFIXES:
        if split is not None:
            raise InputError("Image files have no splits. Leave out --split, or give one dataset.")
        return _plain(paths)
    if split is not None or not paths[0].is_dir() or reading:
        return load(paths[0], split, strict=False, **reading)
    try:
        dataset = load(paths[0], strict=False)
    except InputError:
        return _plain(paths)
    listed = {dataset.path(image).resolve() for image in range(len(dataset))}
    others = [file for file in find_images(paths[0]) if file.resolve() not in listed]
    if others:
        log.info(f"The labels in {paths[0]} leave out {len(others):,} of its images, so it is read as plain images.")
    return _plain(paths) if others else dataset


def _plain(paths: list[Path]) -> Dataset:
    """Return images without labels. Each is known by its path from the folder that holds them all."""
    paths = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their own names)
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    files = list(dict.fromkeys(file for path in paths for file in (find_images(path) if path.is_dir() else [path])))
    root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths] or [Path()]))
    for file in (odd := {file for file in files if _NOT_UTF8.search(str(file.relative_to(root)))}):
        log.warning(f"Skipped {printable(file)}, whose name is not UTF-8. Rename it.")
    if not (files := [file for file in files if file not in odd]):
        raise InputError(f"There are no images ({', '.join(READABLE)}) in {', '.join(map(str, paths)) or 'the list'}.")
    names, stems = [file.relative_to(root).as_posix() for file in files], [file.stem for file in files]
    return Dataset.unlabelled(Images(stems if len(set(stems)) == len(stems) else names, names), root=root)

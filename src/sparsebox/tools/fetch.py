"""Downloading public datasets."""

import hashlib
import json
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import requests

from sparsebox.console import log, progress
from sparsebox.data import Classes, Dataset
from sparsebox.data.dataset import split_name
from sparsebox.data.hierarchy import expand_labels
from sparsebox.data.relabel import only
from sparsebox.errors import InputError, unknown
from sparsebox.files import PathLike, new_folder, read_text
from sparsebox.formats.convert import save
from sparsebox.formats.load import load
from sparsebox.formats.reading.class_files import read_classes
from sparsebox.tools.fetching.catalogue import CATALOGUE, Entry
from sparsebox.tools.fetching.download import cache_folder, download, unpack

RECEIPT = ".sparsebox-fetch.json"
_CONNECTIONS = 8


def fetch(
    name: str,
    *,
    out: PathLike | None = None,
    split: str | Sequence[str] | None = None,
    classes: str | Sequence[str] | None = None,
    count: int | None = None,
    mirror: str | None = None,
) -> Path:
    """Download a dataset to a new folder, and return it. The same request again returns the folder as it is.

    Args:
        name: `voc2007`, `voc2012`, `coco2017` or `openimages`.
        out: The folder; `name` by default.
        split: Download only what these splits need, as a list or as `"train,val"`.
        classes: For Open Images, the classes whose images to fetch. Without them, only the annotations come.
        count: The most images to fetch for each of those classes in each split.
        mirror: A server that has the same file names, to use in place of the official ones.
    """
    if (key := re.sub(r"[\s_-]", "", name.lower())) not in CATALOGUE:
        raise InputError(unknown("dataset", name, CATALOGUE))
    entry, folder = CATALOGUE[key], Path(key if out is None else out)
    if classes is not None and not entry.images:
        raise InputError(f"{key} comes as whole archives. --classes is for openimages.")
    if count is not None and (classes is None or count < 1):
        raise InputError("--count takes a number from 1, and needs --classes.")
    splits = _splits(entry, split)
    receipt = json.dumps({"version": 1, "name": key, "splits": splits, "classes": classes, "count": count})
    if (folder / RECEIPT).is_file() and read_text(folder / RECEIPT) == receipt:
        return folder

    # Most Open Images files have no checksum, so what a mirror served never passes for the official file.
    cache = cache_folder() / (f"{key}-{hashlib.sha256(mirror.encode()).hexdigest()[:8]}" if mirror else key)
    with new_folder(folder) as draft, requests.Session() as session:
        log.info(f"Downloads are kept in {cache}.")
        files = []
        for file in entry.files:
            if not file.splits or {*file.splits} & {*splits}:
                url = f"{mirror.rstrip('/')}/{file.name}" if mirror else file.url
                with progress() as bar:
                    files.append(download(url, cache / file.name, session, file.md5, bar))
                if classes is not None and len(files) == 1:
                    _chosen(read_classes(files[0]), classes)  # a mistyped name should not cost gigabytes
        wanted = tuple(start.format(split=split) for start in entry.keep for split in splits)
        for path in files:
            if wanted:
                log.info(f"Unpacking {path.name}.")
                unpack(path, draft, wanted, entry.strip)
            else:
                shutil.copyfile(path, draft / path.name)
        if classes is not None:
            dataset = _subset(load(draft), classes, count, cache)
            for path in files:
                (draft / path.name).unlink()
            _fetch_images(dataset, mirror or entry.images, session)
            save(dataset, draft, copy_images=True)
        (draft / RECEIPT).write_text(receipt, "utf-8")
    return folder


def _splits(entry: Entry, split: str | Sequence[str] | None) -> list[str]:
    offered = list(dict.fromkeys(name for file in entry.files for name in file.splits))
    if split is None:
        return offered
    typed = [split_name(name.strip()) for name in (split.split(",") if isinstance(split, str) else split)]
    chosen = {part for name in typed for part in (("train", "val") if name == "trainval" else (name,))}
    for name in chosen - {*offered}:
        raise InputError(unknown("split", name, offered))
    return [name for name in offered if name in chosen]


def _chosen(known: Classes, classes: str | Sequence[str]) -> np.ndarray:
    if not (chosen := known.mask(classes)).any():
        raise InputError("--classes names no class. Give some, such as Helmet,Person.")
    return chosen


def _subset(dataset: Dataset, classes: str | Sequence[str], count: int | None, cache: Path) -> Dataset:
    """Return the images with a box of the chosen classes, with those classes and their subclasses alone."""
    chosen, boxes = _chosen(dataset.classes, classes), dataset.boxes
    below = dataset.classes.implied.T
    wanted = np.zeros(len(dataset), bool)
    for label in np.flatnonzero(chosen):
        showing = boxes.image[below[label][boxes.label]]
        for rows in dataset.splits.values():
            wanted[rows[np.isin(rows, showing, kind="table")][:count]] = True
    if not wanted.any():
        raise InputError("No image in these splits has a box of these classes. Choose others.")
    # A label of a class that is about to go may be what says that a kept class is absent.
    dataset = only(expand_labels(dataset.select(wanted)), below[chosen].any(0))

    folders = np.empty(len(dataset), object)
    for name, rows in dataset.splits.items():
        folders[rows] = "validation" if name == "val" else name
    ids = dataset.images.id.to_pylist()
    for id in (id for id in ids if not re.fullmatch("[0-9a-f]{16}", id)):
        raise InputError(f"The annotations in {cache} name the image {id!r}, which is no Open Images id. Delete them.")
    images = replace(dataset.images, file=[f"{folder}/{id}.jpg" for folder, id in zip(folders, ids, strict=True)])
    sources = tuple(replace(source, name="openimages", root=cache) for source in dataset.sources)
    return replace(dataset, images=images, sources=sources)


def _fetch_images(dataset: Dataset, server: str, session: requests.Session) -> None:
    def fetch_one(image: int) -> Path:
        return download(f"{server.rstrip('/')}/{dataset.images.file[image]}", dataset.path(image), session)

    log.info(f"Fetching {len(dataset):,} images.")
    with ThreadPoolExecutor(_CONNECTIONS) as pool, progress() as bar:
        list(bar.track(pool.map(fetch_one, range(len(dataset))), len(dataset), description="Fetching images"))

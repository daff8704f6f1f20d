"""`predict`: detections for files, folders and datasets."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from sparsebox.console import log
from sparsebox.data import Boxes, Classes, Dataset, Detections, Images, Source
from sparsebox.data.images import SUFFIXES, find_images
from sparsebox.data.load import Data, Reading, load
from sparsebox.data.results import check_output, write_detections
from sparsebox.distributed import group
from sparsebox.distributed.launch import launch
from sparsebox.errors import InputError
from sparsebox.files import PathLike
from sparsebox.inference.detect import detect
from sparsebox.inference.model import MIN_SCORE, Model, load_model


def predict(
    run: PathLike | Model,
    data: Data | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    split: str | None = None,
    format: str | None = None,
    min_score: float = MIN_SCORE,
    max_detections: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    devices: int = 1,
    **reading: Unpack[Reading],
) -> Detections:
    """Detect objects, and return the detections.

    Args:
        run: A run's folder, its model file, or a loaded model.
        data: A dataset, a folder of images, an image, or a list of images and folders.
        out: A new file to write them to; `.json` is COCO results.
        split: The split of a dataset; by default all of its images.
        format: The format of `out`, where its name does not say.
        max_detections: The most for one image; by default the model's own limit.
        devices: Divide the images among this many processes. Under `torchrun`, leave it out.
    """
    if devices != 1:
        if isinstance(run, Model):
            raise InputError("A loaded model stays on its one device. For several, give the run's folder.")
        options: dict[str, Any] = {
            "split": split,
            "format": format,
            "device": device,
            "precision": precision,
            **reading,
        }
        again = partial(predict, run, data, out, min_score=min_score, max_detections=max_detections, **options)
        return launch(again, devices, device)
    group.join(share_callers=False)
    if out is not None:
        group.first(lambda: check_output(out, format))
    dataset = _images_of(data, split, reading)
    model = run if isinstance(run, Model) else load_model(run, device, precision)
    detections = detect(model, dataset, min_score, max_detections)
    if out is not None:
        group.first(lambda: write_detections(detections, out, format))
        log.info(f"Wrote {len(detections):,} detections in {len(dataset):,} images to {out}")
    return detections


def _images_of(data: Data | Sequence[PathLike], split: str | None, reading: Reading) -> Dataset:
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
    files = find_images(paths[0])
    try:
        dataset = load(paths[0], strict=False)
    except InputError:
        return _plain(paths)
    listed = {dataset.path(image).resolve() for image in range(len(dataset))}
    others = [file for file in files if file.resolve() not in listed]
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
    if not files:
        raise InputError(f"There are no images ({', '.join(SUFFIXES)}) in {', '.join(map(str, paths)) or 'the list'}.")
    root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
    names, stems = [file.relative_to(root).as_posix() for file in files], [file.stem for file in files]
    images = Images(stems if len(set(stems)) == len(stems) else names, names)
    return Dataset(Classes.named([]), images, Boxes.empty(), (Source(root.name, "images", root, np.zeros(0)),))

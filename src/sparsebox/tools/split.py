"""Holding images out for validation or testing, without moving a file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from sparsebox.console import log
from sparsebox.data import Dataset
from sparsebox.data.dataset import split_name
from sparsebox.errors import InputError, counted, listing
from sparsebox.files import PathLike, refuse_existing
from sparsebox.formats.convert import save
from sparsebox.formats.load import Data, Reading, load
from sparsebox.tools.copies.find import image_files, picture_numbers
from sparsebox.tools.copies.sides import on_one_side

DEFAULT_VAL = 0.2  # the share on which the paper fits its thresholds


def split(
    data: Data,
    *,
    out: PathLike | None = None,
    val: float | str | None = None,
    test: float | str | None = None,
    split: str | None = None,
    seed: int = 0,
    copy_images: bool = False,
    **reading: Unpack[Reading],
) -> Dataset:
    """Divide the training images at random into `train`, `val` and `test`. Copies of one picture stay together.

    An existing split is kept. Where a new one takes its name, it becomes `old-val` or `old-test`. An image of
    such a split that is a copy of a training image joins that image.

    Args:
        data: A dataset, or its folder or annotation file.
        out: A new folder to save the result in.
        val: A number of images, a fraction below 1, or a percentage such as `"20%"`. 20% if `test` is not given.
        test: The same, for a test split.
        split: The split to divide; the training split by default.
    """
    if out is not None:
        refuse_existing(Path(out))
    dataset = load(data, **reading)
    amounts = {"val": DEFAULT_VAL} if val is None and test is None else {"test": test, "val": val}
    _counts(amounts, len(dataset.training_rows(split)))  # Refuse a bad request before reading any image.
    picture = picture_numbers(image_files(dataset))
    dataset = _without_leaks(dataset, picture)
    pool = dataset.training_rows(split)
    counts = _counts(amounts, len(pool))

    # What is left of a held-out split stays held out.
    divided = split_name(split) if split else ""
    rest = divided if divided in {"val", "test"} - counts.keys() and len(dataset.splits) > 1 else "train"
    drawn = _drawn(picture[pool], counts, rest, seed)
    made = {name: pool[drawn[name]] for name in reversed(drawn)}
    step = {"step": "split", "seed": int(seed), "split": split, "images": {name: len(made[name]) for name in made}}
    result = replace(dataset, splits=made | _other_splits(dataset, pool, made), history=(*dataset.history, step))

    if copies := len(pool) - len(np.unique(picture[pool])):
        log.info(f"Copies and augmentations stay with their picture: {copies:,} of {len(pool):,} images.")
    if len(outside := np.setdiff1d(np.arange(len(result)), np.concatenate(list(result.splits.values())))):
        log.warning(
            f"In no split, before and now: {counted(len(outside), 'image')}, such as {result.path(outside[0])}. "
            "To use them, list them in a split of the data."
        )
    boxed = {name: set(np.unique(result.boxes.label[np.isin(result.boxes.image, made[name])])) for name in made}
    for name, labels in boxed.items():
        if lacking := sorted(set().union(*boxed.values()) - labels):
            log.warning(f"{name} has no box of {listing(dataset.classes.names[k] for k in lacking)}.")
    if out is not None:
        save(result, out, copy_images=copy_images)
    return result


def _without_leaks(dataset: Dataset, picture: np.ndarray) -> Dataset:
    """Bring together the copies that the earlier splits had apart."""
    settled, moved = on_one_side(dataset, picture, np.zeros(len(dataset), int))
    for name, rows in dataset.splits.items():
        if name != "trainval" and (count := moved[rows].sum()):
            log.warning(f"Moved {count:,} of {len(rows):,} images out of {name}, to the split that has their copies.")
    return settled


def _counts(amounts: Mapping[str, float | str | None], images: int) -> dict[str, int]:
    counts = {name: _count(name, amount, images) for name, amount in amounts.items() if amount is not None}
    if not 0 < sum(counts.values()) < images:
        raise InputError(f"Cannot hold out {sum(counts.values()):,} of {images:,} images. Choose a part of them.")
    return {name: count for name, count in counts.items() if count}


def _count(name: str, amount: float | str, images: int) -> int:
    text = str(amount).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = -1
    share = number / 100 if text.endswith("%") else number
    if 0 < share < 1:
        return max(1, round(share * images))
    if number >= 0 and number.is_integer() and not text.endswith("%"):
        return int(number)
    raise InputError(f"--{name} takes a number of images (5000), a fraction (0.2) or a percentage (20%), not {text!r}.")


def _drawn(picture: np.ndarray, counts: dict[str, int], rest: str, seed: int) -> dict[str, np.ndarray]:
    """Fill each split in turn from the shuffled pictures, and give what is left to the split `rest`."""
    copies = np.bincount(picture)
    left = np.random.default_rng(seed).permutation(np.flatnonzero(copies))
    drawn = {}
    for name, count in counts.items():
        taken = np.zeros(len(left), bool)
        for at, weight in enumerate(copies[left].tolist()):
            if weight <= count:
                taken[at], count = True, count - weight
        if not taken.any():  # every picture has more copies than the split was to have images
            taken[copies[left].argmin()] = True
        if taken.all():
            raise InputError(
                f"Cannot make a {name} split: the {len(picture):,} images are copies of only "
                f"{counted(np.count_nonzero(copies), 'picture')}. Hold out fewer, or add other pictures."
            )
        drawn[name], left = left[taken], left[~taken]
    return {name: np.flatnonzero(np.isin(picture, chosen)) for name, chosen in {**drawn, rest: left}.items()}


def _other_splits(dataset: Dataset, pool: np.ndarray, made: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the earlier splits without the divided images, under names that the new ones have not taken."""
    others = {}
    for name, rows in dataset.splits.items():
        if name == "trainval":
            others[name] = np.setdiff1d(rows, made.get("test", []))
        elif len(rest := np.setdiff1d(rows, pool)):
            new = name
            while new in made or (new != name and new in dataset.splits):
                new = f"old-{new}"
            if new != name:
                log.warning(f"The earlier {name} split is kept as {new}.")
            others[new] = rest
    return others

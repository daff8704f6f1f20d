"""Seeing to it that no image falls between a dataset's splits unnoticed."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from sparsebox.data import Dataset
from sparsebox.data.dataset import TRAINING, is_held_out
from sparsebox.data.problems import Problems
from sparsebox.errors import counted, listing
from sparsebox.formats.reading.origin import Origin


def with_strays_placed(dataset: Dataset, origin: Origin) -> Dataset:
    """Decide about the images that are neither for training nor held out, where other images are.

    A split that only a name suggests is none if that is a class's name, as in the folders `bus/`, `car/`, `train/`.
    Beside held-out splits alone, the other images are the training split.
    """
    problems, strays = origin.problems, _strays(dataset)
    suggested = {split: names for split, names in origin.suggested.items() if split in dataset.splits}
    false = {split: names for split, names in suggested.items() if _names_a_class(dataset, split, names)}
    # Data about railways alone has a class `train` and a split `train`.
    if false and (len(strays) or false.keys() != {"train"}):
        names = listing(sorted(set().union(*false.values())))
        message = f"{names} is the name of a class, so it is not taken for a split."
        problems.add("repair", "class-folder", origin.path, "", message)
        kept = {split: rows for split, rows in dataset.splits.items() if split not in false}
        dataset = replace(dataset, splits=kept if any(map(_has_role, kept)) else {})
        strays = _strays(dataset)
    if not len(strays):
        return dataset

    count, example = counted(len(strays), "image"), dataset.path(strays[0])
    if dataset.splits.keys().isdisjoint(TRAINING):
        if len(fresh := _not_held_out(dataset, strays)):
            message = f"No split is called train, so it is made of the {counted(len(fresh), 'image')} not held out."
            problems.add("repair", "training-split", origin.path, "", message)
            return replace(dataset, splits={"train": fresh, **dataset.splits})
    elif "train" in suggested and dataset.splits.keys() <= {*TRAINING}:
        message = (
            f"{listing(sorted(suggested['train']))} looks like the training split, but nothing says what the other "
            f"{count} are for, such as {example}. To train on them too, put `train` into the names of their folders "
            "or files; to validate on them, `val`. Or give one folder or file alone."
        )
        problems.add("error", "doubtful-split", origin.path, "", message)
    return dataset


def note_strays(dataset: Dataset, file: object, problems: Problems) -> None:
    """Point out the images that no command uses by default."""
    splits = list(filter(_has_role, dataset.splits)) or list(dataset.splits)
    if len(strays := _outside(dataset, splits)):
        message = (
            f"It is in none of the splits {listing(splits)}, so it is neither trained on nor scored. To use it, add it "
            "to one of them."
        )
        problems.add("warning", "no-split", file, f"image {dataset.images.file[strays[0]]}", message, len(strays))


def _names_a_class(dataset: Dataset, split: str, names: set[str]) -> bool:
    """Return whether most images of a split have a box of a class that is called like their folder or file."""
    words = set(map(_words, names))
    namesakes = np.array([_words(name) in words for name in dataset.classes.names], bool)
    if not namesakes.any():
        return False
    return bool(np.isin(dataset.splits[split], dataset.boxes.image[namesakes[dataset.boxes.label]]).mean() > 0.5)


def _has_role(split: str) -> bool:
    return split in TRAINING or is_held_out(split)


def _strays(dataset: Dataset) -> np.ndarray:
    """Return the images outside the training and held-out splits; none if there are no such splits."""
    return _outside(dataset, filter(_has_role, dataset.splits))


def _outside(dataset: Dataset, splits: Iterable[str]) -> np.ndarray:
    placed = np.zeros(len(dataset), bool)
    for split in splits:
        placed[dataset.splits[split]] = True
    return np.flatnonzero(~placed & placed.any())


def _not_held_out(dataset: Dataset, strays: np.ndarray) -> np.ndarray:
    """Leave out the pictures that a held-out split has under another id."""
    files = dataset.images.file
    held = files.take(np.delete(np.arange(len(dataset)), strays))
    twice = strays[pc.is_in(files.take(strays), held).to_numpy(zero_copy_only=False)]
    return np.setdiff1d(strays, [row for row in twice.tolist() if os.path.isfile(dataset.path(row))])  # noqa: PTH113


def _words(name: str) -> str:
    """Return what a class and a folder or file of its images have in common: `Test tube`, `test_tubes.json`."""
    name = re.sub(r"^(instances|lvis)_|\.(json|csv|tsv)$", "", name.lower())
    return re.sub(r"[\W_]|s$", "", name)

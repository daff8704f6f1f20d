"""The splits of a dataset whose annotations name none, but whose image folders or lists of images do."""

import numpy as np
import pyarrow.compute as pc

from sparsebox.data import Dataset
from sparsebox.data.dataset import TRAINING, is_held_out, split_name
from sparsebox.formats.reading.folders import folded, shallowest, stem_of
from sparsebox.formats.reading.origin import Origin
from sparsebox.formats.reading.rows import read_lines
from sparsebox.formats.reading.split_names import split_and_name

_LISTS = (*TRAINING, "val", "test")


def implied_splits(dataset: Dataset, origin: Origin) -> dict[str, np.ndarray]:
    """Return the splits that lists or folders give. One name alone may be chance, so both sides must be there."""
    if _has_both_sides(splits := _from_lists(dataset, origin)):
        return splits
    splits, names = _from_folders(dataset)
    if not _has_both_sides(splits):
        return {}
    origin.suggested.update(names)
    return splits


def _has_both_sides(splits: dict[str, np.ndarray]) -> bool:
    return not splits.keys().isdisjoint(TRAINING) and any(map(is_held_out, splits))


def _from_lists(dataset: Dataset, origin: Origin) -> dict[str, np.ndarray]:
    """Read `train.txt` and its like. Lists in several folders are folds, among which only the user can choose."""
    names = origin.files("train.txt", "val.txt", "valid.txt", "validation.txt", "test.txt")
    lists = shallowest(file for file in names if split_name(file.stem) in _LISTS)
    if len({file.parent for file in lists}) != 1:
        return {}
    row_of = {folded(stem_of(file)): row for row, file in enumerate(dataset.images.file.to_pylist())}
    if len(row_of) < len(dataset):
        return {}
    splits = {}
    for file in lists:
        stems = (folded(stem_of(line.replace("\\", "/"))) for line in read_lines(file))
        if rows := [row_of[stem] for stem in stems if stem in row_of]:
            splits[split_name(file.stem)] = np.unique(rows)
    return splits


def _from_folders(dataset: Dataset) -> tuple[dict[str, np.ndarray], dict[str, set[str]]]:
    """Return the images of each split that their folders name, and the names of those folders."""
    files = dataset.images.file
    if not pc.any(pc.match_substring(files, "/")).as_py():
        return {}, {}
    folders = pc.replace_substring_regex(files, "/?[^/]*$", "").dictionary_encode()
    members: dict[str, list[int]] = {}
    names: dict[str, set[str]] = {}
    for index, folder in enumerate(folders.dictionary.to_pylist()):
        split, name = split_and_name(*folder.split("/"))
        if split:
            members.setdefault(split, []).append(index)
            names.setdefault(split, set()).add(name)
    folder_of = folders.indices.to_numpy()
    return {split: np.flatnonzero(np.isin(folder_of, indices)) for split, indices in members.items()}, names

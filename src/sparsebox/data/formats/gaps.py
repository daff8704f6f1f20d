"""Gaps in the labels that a format cannot hold: those that the user declares, and those that `convert` recorded."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsebox.data.dataset import Dataset
from sparsebox.data.formats.class_files import read_json
from sparsebox.data.formats.layout import Origin
from sparsebox.data.tables import Coverage, Labels, State
from sparsebox.errors import InputError, listing

RECORD = "sparsebox-gaps.json"
VERSION = 1


def declare(dataset: Dataset, incomplete: np.ndarray, partial: np.ndarray) -> Dataset:
    """Make the classes of two `(K,)` masks unknown where they have no box, and the second partial where they have.

    Whoever boxes only some instances also leaves some images without any, so partial classes are incomplete too.
    """
    gaps, labels, stated = incomplete | partial, dataset.labels, dataset.stated
    present = stated[partial[stated.label] & (stated.state == State.COMPLETE)]
    doubted = ((labels.state == State.ABSENT) & gaps[labels.label]) | (
        (labels.state == State.COMPLETE) & partial[labels.label]
    )
    labels = Labels.concat([labels[~doubted], replace(present, state=np.full(len(present), State.PARTIAL))])
    sparse = np.where(gaps & (dataset.coverage != Coverage.UNANNOTATED), np.uint8(Coverage.SPARSE), dataset.coverage)
    sources = tuple(replace(source, coverage=row) for source, row in zip(dataset.sources, sparse, strict=True))
    return replace(dataset, labels=labels, sources=sources)


def record_gaps(folder: Path, incomplete: list[str], partial: list[str]) -> None:
    """Write the names of the classes that must not be taken as complete when this folder is read again."""
    record = {"version": VERSION, "incomplete": incomplete, "partial": partial}
    (folder / RECORD).write_text(json.dumps(record, indent=1, ensure_ascii=False) + "\n", "utf-8")


def with_recorded_gaps(dataset: Dataset, origin: Origin) -> Dataset:
    """Declare the gaps that `convert` recorded. The user may have named a file or folder inside its output."""
    places = [*origin.tree, *origin.root.parents[:2]]
    for path in (at / RECORD for at in places if RECORD in origin.tree.get(at, ()) or at in places[:1] + places[-2:]):
        if not path.is_file():
            continue
        record = read_json(path)
        lists = [record.get(key) for key in ("incomplete", "partial")] if isinstance(record, dict) else [None]
        if not all(isinstance(names, list) for names in lists) or record.get("version") != VERSION:
            raise InputError(f"{path} is damaged, or comes from a newer sparsebox. Restore it, or upgrade sparsebox.")
        masks = [np.isin(np.array(dataset.classes.names, str), list(map(str, names or ()))) for names in lists]
        names = listing(np.array(dataset.classes.names)[masks[0] | masks[1]])
        message = f"By this file, {names} are not fully labelled. Remove it once they are."
        origin.problems.add("warning", "recorded-gaps", path, "", message)
        return declare(dataset, *masks)
    return dataset

"""Readers return one part for each annotation file or class list. Here the parts become one dataset."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebox.data import Boxes, Classes, Coverage, Dataset, Images, Labels, Source
from sparsebox.data.dataset import split_name
from sparsebox.data.names import distinct
from sparsebox.data.problems import Problems
from sparsebox.data.relabel import relabelled
from sparsebox.errors import InputError, listing
from sparsebox.formats.reading.class_files import MAX_CLASSES
from sparsebox.formats.reading.implied_splits import implied_splits
from sparsebox.formats.reading.origin import Origin
from sparsebox.formats.reading.unassigned import note_strays, with_strays_placed


def source(name: object, format: str, root: Path, classes: Classes, coverage: Coverage = Coverage.EXHAUSTIVE) -> Source:
    """Return a source that annotates all its classes in one way."""
    return Source(str(name), format, root, np.full(len(classes), coverage, np.uint8))


def whole(split: str | None, images: int) -> dict[str, np.ndarray]:
    """Return the splits of a part whose images all belong to one split, or to none."""
    return {split: np.arange(images)} if split and images else {}


def join(parts: list[Dataset], origin: Origin, split: str | None) -> Dataset:
    """Return the parts as one dataset, or one split of it. Classes are aligned by name, never by id.

    Ids are made unique among the images that are returned, so a split that is read alone keeps its own.
    """
    wanted = None if split is None else split_name(split)
    classes = _classes(parts, wanted, origin.problems)
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{origin.path} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. List fewer.")
    parts = [_with_classes(part, classes) for part in parts]
    sources, source_of = _sources(parts, origin)
    if split is not None and any(wanted in part.splits for part in parts):
        source_of = [index for index, part in zip(source_of, parts, strict=True) if wanted in part.splits]
        parts = [part for part in parts if wanted in part.splits]
    starts = np.cumsum([0, *map(len, parts)])
    tables = [
        _moved(part, sources[index], index, at) for part, index, at in zip(parts, source_of, starts, strict=False)
    ]
    images, boxes, labels = map(list, zip(*tables, strict=True))
    if len({table.id.type for table in images}) > 1:
        images = [replace(table, id=table.id.cast(pa.string())) for table in images]
    splits: dict[str, list[np.ndarray]] = {}
    for part, start in zip(parts, starts, strict=False):
        for name, rows in part.splits.items():
            splits.setdefault(name, []).append(rows + start)
    dataset = Dataset(
        classes,
        Images.concat(images),
        boxes[0] if len(parts) == 1 else Boxes.concat(boxes),
        sources,
        Labels.concat(labels),
        _in_order({name: np.concatenate(rows) for name, rows in splits.items()}),
    )
    if len(parts) > 1 and _has_repeats(dataset.images.id):
        dataset = _without_repeats(dataset, parts, origin.problems)
    if not dataset.splits:
        dataset = replace(dataset, splits=_in_order(implied_splits(dataset, origin)))
    if split is None or wanted not in dataset.splits:
        dataset = with_strays_placed(dataset, origin)
    if split is None:
        note_strays(dataset, origin.path, origin.problems)
    else:
        dataset = dataset.split(split)
    # Open Images ids come out of a dictionary, and there are millions.
    sure = len(parts) == 1 and sources[0].format == "openimages"
    return dataset if sure or not _has_repeats(dataset.images.id) else _with_unique_ids(dataset, origin)


def _in_order(splits: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    usual = ["train", "val", "trainval", "test"]
    return {name: splits[name] for name in [*usual, *sorted(splits)] if len(splits.get(name, ()))}


def _classes(parts: list[Dataset], wanted: str | None, problems: Problems) -> Classes:
    """Return the union of the class lists. Where ids clash, those of the split that will be scored stand."""
    if all(part.classes == parts[0].classes for part in parts):
        return parts[0].classes
    ranked = sorted(parts, key=lambda part: [name not in part.splits for name in (wanted, "val", "test")])
    ids: dict[str, int | str] = {}
    frequency: dict[str, str] = {}
    for part in ranked:
        ids = dict(zip(part.classes.names, part.classes.ids, strict=True)) | ids
        frequency = dict(zip(part.classes.names, part.classes.frequency, strict=False)) | frequency
    names = list(dict.fromkeys(name for part in ranked for name in part.classes.names))
    numbered = all(isinstance(id, int) for id in ids.values())
    taken, spare = set(), max((id for id in ids.values() if isinstance(id, int)), default=0)
    for name in names:
        if ids[name] in taken:
            ids[name] = (spare := spare + 1) if numbered else name
        taken.add(ids[name])
    for part in parts:
        part_ids, file = dict(zip(part.classes.names, part.classes.ids, strict=True)), part.sources[0].name
        if lacking := [name for name in names if name not in part_ids]:
            message = f"Its class list lacks {listing(lacking)}, which are unknown in its images."
            problems.add("warning", "class-lists-differ", file, "", message)
        if moved := [name for name, id in part_ids.items() if id != ids[name]]:
            message = f"Its ids for {listing(moved)} disagree with another class list, so classes are matched by name."
            problems.add("repair", "class-ids-differ", file, "", message)
    frequencies = tuple(frequency[name] for name in names) if len(frequency) == len(names) else ()
    return Classes(tuple(names), tuple(ids[name] for name in names), frequency=frequencies)


def _with_classes(part: Dataset, classes: Classes) -> Dataset:
    if part.classes == classes:
        return part
    return relabelled(part, classes, np.array([classes.positions[name] for name in part.classes.names], np.int32))


def _sources(parts: list[Dataset], origin: Origin) -> tuple[tuple[Source, ...], list[int]]:
    """Return one source for each way of annotating among the parts, and each part's index into them."""
    groups: dict[bytes, list[Dataset]] = {}
    for part in parts:
        groups.setdefault(part.coverage.tobytes(), []).append(part)
    root = Path(os.path.commonpath([part.sources[0].root for part in parts]))
    name = origin.path.name if origin.path == origin.root else origin.path.stem
    names = distinct(name if len(groups) == 1 else "-".join([name, *group[0].splits]) for group in groups.values())
    sources = []
    for name, group in zip(names, groups.values(), strict=True):
        coverage = group[0].sources[0].coverage.copy()
        never = coverage == Coverage.EXHAUSTIVE
        if never.any():  # Open Images has no such class, and millions of boxes
            for part in group:
                never[part.boxes.label] = False
        # Declaring a class without boxing it is how people lay out "add a class", so it is not absent everywhere.
        coverage[never] = Coverage.UNANNOTATED
        sources.append(Source(name, group[0].sources[0].format, root, coverage))
    return tuple(sources), [list(groups).index(part.coverage.tobytes()) for part in parts]


def _moved(part: Dataset, home: Source, index: int, start: int) -> tuple[Images, Boxes, Labels]:
    """Return a part's tables as they stand in the whole."""
    files, folder = part.images.file, part.sources[0].root.relative_to(home.root)
    if folder.parts:
        files = pc.binary_join_element_wise(folder.as_posix(), files, "/")
    images = replace(part.images, file=files, source=np.full(len(part), index))
    if not start:
        return images, part.boxes, part.labels
    boxes, labels = part.boxes, part.labels
    return images, replace(boxes, image=boxes.image + int(start)), replace(labels, image=labels.image + int(start))


def _has_repeats(values: pa.Array) -> bool:
    return len(pc.unique(values)) < len(values)


def _without_repeats(dataset: Dataset, parts: list[Dataset], problems: Problems) -> Dataset:
    """Count once an image that several files describe alike, as `train` and `trainval` do."""
    images, boxes = dataset.images, dataset.boxes
    keys = pc.binary_join_element_wise(images.id.cast(pa.string()), images.file, "\n").dictionary_encode()
    _, first, inverse = np.unique(keys.indices.to_numpy(), return_index=True, return_inverse=True)
    first, part_of = first[inverse], np.repeat(np.arange(len(parts)), list(map(len, parts)))
    content = np.bincount(boxes.image, boxes.xyxy @ [1, 3, 7, 13] + boxes.label * np.pi, len(images))
    repeated = part_of[first] != part_of
    alike = repeated & np.isclose(content, content[first], rtol=1e-12) & (images.size == images.size[first]).all(1)
    for row in np.flatnonzero(repeated & ~alike).tolist():
        one, other = parts[part_of[first[row]]], parts[part_of[row]]
        if one.splits.keys() == other.splits.keys() or dataset.path(row).exists():
            raise InputError(
                f"{one.sources[0].name} and {other.sources[0].name} give different boxes for "
                f"{images.file[row].as_py()}. Give the file that you mean in place of the folder."
            )
    home = np.where(alike, first, np.arange(len(images)))
    splits = {name: np.unique(home[rows]) for name, rows in dataset.splits.items()}
    return replace(dataset, splits=splits).select(~alike)


def _with_unique_ids(dataset: Dataset, origin: Origin) -> Dataset:
    """Put the split, or else the folder, before each id that several images share."""
    ids, files = dataset.images.id.cast(pa.string()).to_pylist(), dataset.images.file.to_pylist()
    prefixes = np.array([file.rpartition("/")[0] for file in files], object)
    if len(dataset.splits) > 1:
        for name, rows in reversed(list(dataset.splits.items())):
            prefixes[rows] = name
    counts = Counter(ids)
    shared = [row for row, id in enumerate(ids) if counts[id] > 1]
    example = ids[shared[0]]
    ids = distinct(id if counts[id] == 1 else f"{at}/{id}".lstrip("/") for id, at in zip(ids, prefixes, strict=True))
    message = f"Several images have this id, so it became {ids[shared[0]]!r}. A split that is read alone keeps its ids."
    origin.problems.add("repair", "shared-image-id", origin.path, f"image {example}", message, len(shared))
    return replace(dataset, images=replace(dataset.images, id=pa.array(ids)))

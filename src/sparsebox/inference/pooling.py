"""Bringing the detections of several models under one list of images, one of classes, and one unit of length."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparsebox.console import log
from sparsebox.data import Classes, Dataset, Detections, Images
from sparsebox.data.classes import clean_name
from sparsebox.data.detections import ScoredBoxes
from sparsebox.data.names import unique_names
from sparsebox.errors import InputError, listing
from sparsebox.evaluation.alignment import counted_from_zero
from sparsebox.evaluation.pairing import AMBIGUOUS, find_classes, find_images, image_names, other_images
from sparsebox.evaluation.protocols import PROTOCOLS
from sparsebox.formats.sizes import with_sizes

_GIVE_DATA = "Give their dataset or images with --data."


class Pool(NamedTuple):
    """The common lists, as detections without boxes, and each model's boxes and known classes under them."""

    lists: Detections
    classes: Classes
    boxes: list[ScoredBoxes]
    knows: np.ndarray


def pool(members: Mapping[str, Detections], dataset: Dataset | None, needs_sizes: bool) -> Pool:
    """Pair images and classes as scoring does, against a dataset if there is one and else against each other."""
    if dataset is None:
        images, rows, named_images = _common_images(members)
    else:
        dataset = _split_of(dataset, members)
        rows = {name: _rows_in(dataset, member, name) for name, member in members.items()}
        members = {
            name: counted_from_zero(dataset, member, rows[name], PROTOCOLS["coco"], None, f"The detections in {name}")
            for name, member in members.items()
        }
        images, named_images = dataset.images, True
    classes, labels, named_classes = _common_classes(members, Classes.named([]) if dataset is None else dataset.classes)

    sizes = images.size.copy()
    for name, member in members.items():
        if member.image_sizes is not None:
            sizes[rows[name]] = np.maximum(sizes[rows[name]], member.image_sizes)
    units = {member.normalised for member in members.values() if len(member)}
    if (len(units) > 1 or needs_sizes) and not sizes.all():
        if dataset is None:
            raise InputError(f"Pixels and fractions of the image meet here, and no file gives the sizes. {_GIVE_DATA}")
        sizes = with_sizes(dataset).images.size

    boxes, knows = [], np.zeros((len(members), len(classes)), bool)
    for (name, member), known in zip(members.items(), knows, strict=True):
        found = replace(member.boxes, image=rows[name][member.boxes.image], label=labels[name][member.boxes.label])
        if member.normalised and len(units) > 1:
            found = replace(found, xyxy=found.xyxy * sizes[:, [1, 0, 1, 0]][found.image])
        boxes.append(found)
        known[labels[name]] = True
    files, names = images.file if named_images else None, classes.names if named_classes else None
    return Pool(
        Detections(ScoredBoxes.empty(), images.id, classes.ids, files, names, sizes, units == {True}),
        classes,
        boxes,
        knows,
    )


def _split_of(dataset: Dataset, members: Mapping[str, Detections]) -> Dataset:
    """Return the smallest split that holds the images of all the detections, or else the whole dataset."""
    rows = np.concatenate([find_images(dataset, member) for member in members.values()])
    fitting = [name for name, images in dataset.splits.items() if np.isin(rows, images).all()]
    return dataset.split(min(fitting, key=lambda name: len(dataset.splits[name]))) if fitting else dataset


def _rows_in(dataset: Dataset, detections: Detections, name: str) -> np.ndarray:
    if ((rows := _matching_rows(dataset, detections, name)) < 0).any():
        raise other_images(dataset, detections, rows, f"The detections in {name}")
    return rows


def _matching_rows(dataset: Dataset, detections: Detections, name: str) -> np.ndarray:
    rows = find_images(dataset, detections).copy()
    if (rows == AMBIGUOUS).any():
        image = image_names(detections)[int(np.argmax(rows == AMBIGUOUS))]
        remedy = "Choose one with --split." if dataset.splits else _GIVE_DATA
        raise InputError(f"{name}: the image {image!r} cannot be told from another of that name. {remedy}")
    return rows


def _common_images(members: Mapping[str, Detections]) -> tuple[Images, dict[str, np.ndarray], bool]:
    """Return all images, each member's rows among them, and whether every image has a name."""
    ids: list = []
    files: list[str] = []
    rows, named = {}, True
    for name in sorted(members, key=lambda name: (members[name].image_files is None, -len(members[name].image_ids))):
        member, rows[name] = members[name], np.full(len(members[name].image_ids), -1)
        if files and len(member.image_ids):
            rows[name] = _matching_rows(Dataset.unlabelled(Images(_one_kind(ids), files)), member, name)
            # Unlike a truth, a file need not list every image, so the nearest name may be a namesake's.
            pairs = zip(map(str, image_names(member)), rows[name].tolist(), strict=True)
            rows[name][[row >= 0 and not _same_folder(image, files[row]) for image, row in pairs]] = -1
            if (rows[name] < 0).all():
                raise InputError(
                    f"{name} shares no image with the other detections: it has {listing(image_names(member), 3)}, and "
                    f"they have {listing(files, 3)}. If the images are the same under other ids: {_GIVE_DATA}"
                )
        new = np.flatnonzero(rows[name] < 0)
        rows[name][new] = len(ids) + np.arange(len(new))
        ids += member.image_ids.take(new).to_pylist()
        names = member.image_ids if member.image_files is None else member.image_files
        files += map(str, names.take(new).to_pylist())
        named &= member.image_files is not None or not len(new)
    if len(set(map(str, ids))) < len(ids):
        if not named:
            raise InputError(f"One image id means several images in these detections. {_GIVE_DATA}")
        ids = list(files)
    return Images(_one_kind(ids), files), rows, named


def _same_folder(one: str, other: str) -> bool:
    """Whether two paths' folders agree, from the end, as far as both name any."""
    ours, theirs = (path.replace("\\", "/").split("/")[-2::-1] for path in (one, other))
    return all(a == b or not a.strip(".") or not b.strip(".") for a, b in zip(ours, theirs, strict=False))


def _one_kind(ids: list) -> pa.Array:
    return pa.array(ids) if all(isinstance(id, int) for id in ids) and ids else pa.array(map(str, ids), pa.string())


def _common_classes(members: Mapping[str, Detections], classes: Classes) -> tuple[Classes, dict[str, np.ndarray], bool]:
    """Return `classes` with those that they lack, each member's labels among them, and whether they have names."""
    labels, named = {}, bool(len(classes))
    for name in sorted(members, key=lambda name: members[name].class_names is None):
        member = members[name]
        labels[name] = find_classes(classes, member)
        new = np.flatnonzero(labels[name] < 0).tolist()
        if named and new and member.numbered:
            raise InputError(
                f"{name} knows a class only by the number {member.class_ids[new[0]]}, to which no other file gives a "
                "name. Give the dataset with --data, or the model's class list with --model-names."
            )
        named |= member.class_names is not None
        added: dict[tuple[str, int | str], int] = {}  # Two spellings of a name in one file are one class.
        for at in new:
            word, id = clean_name(str((member.class_names or member.class_ids)[at])), member.class_ids[at]
            id = clean_name(id) if isinstance(id, str) else id
            # An id that another class has taken would mean that class to a tool which reads ids alone.
            id = word if id in classes.ids else id
            labels[name][at] = added.setdefault((word, id), len(classes) + len(added))
        ids = (*classes.ids, *(id for _, id in added))
        parents = classes.parents and (*classes.parents, *[()] * len(added))
        classes = Classes(unique_names([*classes.names, *(word for word, _ in added)], ids), ids, parents)
    for names in classes.lookalikes():
        log.warning(f"The classes {listing(map(repr, names))} stay apart. To join them, spell them alike.")
    return classes, labels, named

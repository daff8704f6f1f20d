"""Reading Open Images, which gives no image sizes."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebox.data import Boxes, Classes, Coverage, Dataset, Images, Labels, State
from sparsebox.data.classes import clean_name
from sparsebox.data.dataset import split_name
from sparsebox.data.images import SUFFIXES
from sparsebox.data.names import unique_names
from sparsebox.data.problems import Problems, Where
from sparsebox.errors import InputError, listing
from sparsebox.formats.reading.box_checks import check_boxes
from sparsebox.formats.reading.class_files import read_classes, read_hierarchy
from sparsebox.formats.reading.folders import head, shallowest
from sparsebox.formats.reading.joining import source, whole
from sparsebox.formats.reading.origin import Origin
from sparsebox.formats.reading.rows import decoded, find_header, read_csv
from sparsebox.formats.reading.split_names import NO_SPLITS, split_in

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SUFFIX = rf"(?i)({'|'.join(map(re.escape, SUFFIXES))})$"
_BOXABLE = 2_000  # a longer list of classes is the dictionary of all image-level labels, most of which are never boxed


def _columns(file: Path) -> set[str]:
    header = find_header(file, "imageid")
    return set(header.columns if header else ()) - {""}


def _holds_boxes(columns: set[str]) -> bool:
    return {"labelname", *_CORNERS} <= columns and "score" not in columns


def _holds_verified_labels(file: Path, columns: set[str]) -> bool:
    return (
        {"labelname", "confidence"} <= columns and columns.isdisjoint(_CORNERS) and "machine" not in file.name.lower()
    )


def _lists_ids(file: Path, columns: set[str]) -> bool:
    """The tables of addresses and licences are no such lists, nor is the list of the relationship (VRD) track."""
    words = re.split(r"[\W_]", file.name.lower())
    return bool(columns) and "labelname" not in columns and (len(columns) == 1 or "ids" in words) and "vrd" not in words


def _is_damaged(file: Path, columns: set[str]) -> bool:
    """Return whether a file that is named like a table of boxes or labels lacks the columns of one."""
    name = file.name.lower()
    if columns & {"score", "predictionstring"} or "class" in name or "machine" in name:
        return False
    if "imagelabels" in name:
        return not _holds_verified_labels(file, columns)
    if _holds_boxes(columns):
        return False
    # It is empty, or ends inside its header.
    cut = (
        "\n" not in (start := head(file)) and "imageid".startswith(start[:7].lower()) and not _lists_ids(file, columns)
    )
    return "annotations-bbox" in name or bool(split_in(name) and ("bbox" in name or cut or lacking_columns(file)))


def lacking_columns(file: Path) -> list[str]:
    """Return the columns of a table of boxes that a file lacks, if it has most of them."""
    header = find_header(file, "imageid") or find_header(file, "labelname")
    needed = ("ImageID", "LabelName", "XMin", "XMax", "YMin", "YMax")
    lacking = [name for name in needed if not header or name.lower() not in header.columns]
    return lacking if len(lacking) < 3 else []


def find(origin: Origin) -> list[Path]:
    """Return the CSV files of boxes."""
    return origin.nearest(file for file in origin.files(".csv", ".tsv") if _holds_boxes(_columns(file)))


@dataclass(frozen=True)
class _Table:
    """A CSV file's rows, with each image id and class as an index into its distinct values."""

    where: Where
    image: np.ndarray
    ids: pa.Array
    label: np.ndarray
    keys: list[str]
    numbers: pa.Table


def _read_table(file: Path, floats: Collection[str], problems: Problems) -> _Table:
    header = find_header(file, "imageid")
    if header is None or not {"labelname", *floats} - {"isgroupof"} <= {*header.columns}:
        raise InputError(f"{file}: This needs a header with the columns ImageID, LabelName and Confidence.")
    table = read_csv(file, header, ("imageid", "labelname"), floats)
    (image, ids), (label, keys) = decoded(table["imageid"]), decoded(table["labelname"])
    table, lines = table.drop_columns(["imageid", "labelname"]), None

    def where(row: int) -> tuple[Path, str]:
        return file, f"line {header.line + 1 + (row if lines is None else lines[row])}"

    no_id, no_key = pc.index(ids, "").as_py(), pc.index(keys, "").as_py()
    if no_id >= 0 or no_key >= 0:
        unnamed, unlabelled = image == no_id, label == no_key
        filled = np.any([column.is_valid().to_numpy() for column in table.columns], axis=0)
        faulty = (unnamed & ~unlabelled) | ((unnamed | unlabelled) & filled)
        problems.rows("error", "bad-row", faulty, where, lambda _: "It lacks its ImageID or its LabelName. Add it.")
        lines = np.flatnonzero(~unnamed & ~unlabelled)
        image, label, table = image[lines], label[lines], table.take(lines)
        if no_id >= 0:
            image, ids = image - (image > no_id), ids.filter(pc.not_equal(ids, ""))
        if no_key >= 0:
            label, keys = label - (label > no_key), keys.filter(pc.not_equal(keys, ""))
    return _Table(where, image, ids, label, list(map(clean_name, keys.to_pylist())), table)


def _read_boxes(file: Path, problems: Problems) -> tuple[Boxes, pa.Array, list[str]]:
    """Return the boxes, with the image ids and the class keys that they index."""
    table = _read_table(file, (*_CORNERS, "isgroupof"), problems)
    xyxy, crowd, start = np.empty((len(table.image), 4)), np.zeros(len(table.image), bool), 0
    for batch in table.numbers.to_batches():
        rows = slice(start, start + len(batch))
        start = rows.stop
        for axis, name in enumerate(_CORNERS):
            xyxy[rows, axis] = batch[name].to_numpy(zero_copy_only=False)
        if "isgroupof" in batch.schema.names:
            flag = batch["isgroupof"].fill_null(0).to_numpy()
            crowd[rows] = flag != 0  # the reference evaluator takes -1, "unknown", for a group too
            problems.rows(
                "error",
                "bad-flag",
                np.isnan(flag),
                lambda row, first=rows.start: table.where(first + row),  # type: ignore[misc]
                lambda _: "IsGroupOf is no number. Use 1, 0 or -1.",
            )
    table = replace(table, numbers=None)
    pa.default_memory_pool().release_unused()
    return check_boxes(Boxes(table.image, table.label, xyxy, crowd), None, table.where, problems), table.ids, table.keys


def read(files: list[Path], origin: Origin) -> list[Dataset]:
    """Read each file of boxes as one part. In a folder, the labels, names and hierarchy beside them are used too."""
    problems = origin.problems
    if origin.labels and len(files) > 1:
        raise InputError(f"--labels belongs to one file of boxes. Give one of these: {listing(files)}.")
    headers = {file: _columns(file) for file in origin.files(".csv", ".tsv")}
    origin.note_unread(file for file, names in headers.items() if _holds_boxes(names) and file not in files)
    # A deeper folder with boxes of its own is another dataset.
    foreign = {file.parent for file, names in headers.items() if _holds_boxes(names)} - {file.parent for file in files}
    headers = {file: names for file, names in headers.items() if file.parent not in foreign}
    splits = {file: _split(file, origin) for file in headers}
    lists = {file: splits[file] for file, names in headers.items() if _lists_ids(file, names)}
    verified = [file for file, names in headers.items() if _holds_verified_labels(file, names)]

    for file, names in headers.items():
        lacking = lacking_columns(file)
        if _is_damaged(file, names):
            fault = f"has no column {listing(lacking)}" if lacking else "lacks their header"
            message = f"Its name says that it holds annotations, but it {fault}. Correct it, or remove it."
            problems.add("error", "unreadable-file", file, "", message)
        elif lacking:
            problems.add("warning", "other-file", file, "", f"It has no column {listing(lacking)}, so it was not read.")

    tables, labels = {}, {}
    for file in files:
        paired = [
            other for other in verified if splits[other] == splits[file] or (len(files) == 1 and not splits[other])
        ]
        if not (origin.labels or paired):
            message = "There are no image-level labels, so no class is known to be absent. Give them with --labels."
            problems.add("warning", "no-image-labels", file, "", message)
        with problems.reading(file):
            tables[file] = _read_boxes(file, problems)
        for other in [origin.labels] if origin.labels else shallowest(paired):
            with problems.reading(other):
                labels[file, other] = _read_table(other, ["confidence"], problems)
    boxed = {key for _, _, keys in tables.values() for key in keys}
    classes, index = _classes(boxed, {key for table in labels.values() for key in table.keys}, origin)

    parts = []
    for file, (boxes, ids, keys) in tables.items():
        boxes = replace(boxes, label=np.array([index[key] for key in keys], np.int32)[boxes.label])
        found = [Labels.empty()]
        for table in (table for (owner, _), table in labels.items() if owner == file):
            ids, image = _extended(ids, table.ids)
            found.append(_labels(table, image, index, problems))
        for other in (other for other, split in lists.items() if split == splits[file]):
            ids = _extended(ids, _read_ids(other))[0]
        members = whole(origin.assign_split(file) or splits[file], len(ids))
        if splits[file] == "train" and "val" in lists.values() and "val" not in map(splits.get, files):
            # The 2018 Challenge has no validation boxes. It lists the training images to hold out.
            listed = pa.concat_arrays([_read_ids(other) for other, split in lists.items() if split == "val"])
            held = pc.is_in(ids, listed).to_numpy(zero_copy_only=False)
            members = {"train": np.flatnonzero(~held), "val": np.flatnonzero(held)}
        root, images = _images(ids, file, origin)
        sources = (source(file, "openimages", root, classes, Coverage.IMAGE_LABELS),)
        parts.append(Dataset(classes, images, boxes, sources, Labels.concat(found), members))
    return parts


def _split(file: Path, origin: Origin) -> str | None:
    named = re.fullmatch(r"(.+)-(annotations-bbox|annotations-human-imagelabels|image-ids)", file.stem)
    return origin.split_of(file) or (split_name(named[1]) if named and named[1] != NO_SPLITS else None)


def _classes(boxed: set[str], labelled: set[str], origin: Origin) -> tuple[Classes, dict[str, int]]:
    """Return the classes that can have boxes, and the index of each id or name.

    The hierarchy says which these are, or else the class CSV, or else the labels. A hierarchy that lies in the
    folder becomes `origin.hierarchy`.
    """
    lists = [file for file in origin.files(".csv") if "class" in file.name.lower() and not _columns(file)]
    lists = [file for file in lists if not _is_score_table(file)]
    names = origin.names or _covering(lists, boxed, lambda file: {*(known := read_classes(file)).ids, *known.names})
    listed = read_classes(names) if names else Classes.named([])
    listed = listed if all(isinstance(id, str) for id in listed.ids) else Classes.named(listed.names)
    name_of = dict(zip(map(str, listed.ids), listed.names, strict=True))
    id_of = {name: id for id, name in name_of.items() if name not in name_of}
    boxed = {id_of.get(key, key) for key in boxed}
    trees = [file for file in origin.files(".json") if '"LabelName"' in head(file)]
    origin.hierarchy = origin.hierarchy or _covering(trees, boxed, read_hierarchy)
    unused_trees, unused_lists = [] if origin.hierarchy else trees, [] if names else lists
    for unused in unused_trees[:1] + unused_lists[:1]:
        message = "This file lacks some of the boxed classes, so it was not used."
        origin.problems.add("warning", "other-file", unused, "", message)
    if names and (unnamed := sorted(boxed - name_of.keys())):
        message = f"It has no name for {listing(unnamed)}, so the ids stand in."
        origin.problems.add("warning", "no-names", names, "", message, len(unnamed))
    boxable = read_hierarchy(origin.hierarchy) if origin.hierarchy else name_of or labelled
    wanted = boxed | {id_of.get(key, key) for key in boxable if origin.hierarchy or len(boxable) <= _BOXABLE}
    ids = [*(id for id in name_of if id in wanted), *sorted(wanted - name_of.keys())]
    index = {id: at for at, id in enumerate(ids)}
    classes = Classes(unique_names([name_of.get(id, id) for id in ids], ids), tuple(ids))
    return classes, index | {name: index[id] for name, id in id_of.items() if id in index}


def _is_score_table(file: Path) -> bool:
    """Return whether a CSV has figures for each class, as those that we write do, rather than its name."""
    header = find_header(file, "class")
    return header is not None and len(header.columns) > 3


def _covering(files: Collection[Path], boxed: set[str], keys_of: Callable[[Path], Collection[object]]) -> Path | None:
    """Return the shortest of the files that know every boxed class: the Challenge's 500 before the full 600."""
    known = {file: keys_of(file) for file in files}
    return min((file for file in files if boxed <= {*known[file]}), key=lambda file: len(known[file]), default=None)


def _labels(table: _Table, image: np.ndarray, index: dict[str, int], problems: Problems) -> Labels:
    """Return a table's labels, given the row of each of its image ids."""
    confidence = table.numbers["confidence"].to_numpy()
    unsure = problems.rows(
        "error",
        "unverified-label",
        (confidence != 0) & (confidence != 1),
        table.where,
        lambda row: f"Confidence is {confidence[row]:g}, not 0 or 1. Only human-verified labels can be used.",
    )
    label = np.array([index.get(key, -1) for key in table.keys], np.int32)[table.label]
    problems.rows(
        "warning",
        "unknown-label",
        label < 0,
        table.where,
        lambda row: f"{table.keys[table.label[row]]} is no class with boxes, so this label was skipped.",
    )
    state = np.where(confidence == 1, np.uint8(State.COMPLETE), np.uint8(State.ABSENT))
    return Labels(image[table.image], label, state)[(label >= 0) & ~unsure]


def _read_ids(file: Path) -> pa.Array:
    header = find_header(file, "imageid")
    assert header
    ids = decoded(read_csv(file, header, ["imageid"], [])["imageid"])[1]
    return ids.filter(pc.not_equal(ids, ""))


def _extended(ids: pa.Array, more: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return `ids` with the new ones of `more` after them, and where each of `more` stands."""
    coded = pa.concat_arrays([ids, more]).dictionary_encode()
    return coded.dictionary, coded.indices.to_numpy()[len(ids) :]


def _images(ids: pa.Array, file: Path, origin: Origin) -> tuple[Path, Images]:
    files = pc.binary_join_element_wise(ids, ".jpg", "")
    if pc.any(pc.match_substring(ids, ".")).as_py():  # look-alikes give file names for ids
        files = pc.if_else(pc.match_substring_regex(ids, _SUFFIX), ids, files)
        stems = pc.replace_substring_regex(ids, _SUFFIX, "")
        ids = stems if len(pc.unique(stems)) == len(ids) else ids
    if not origin.finder.has_images:
        return origin.images or file.parent, Images(ids, files)
    root, paths = origin.place(files.to_pylist(), file)
    return root, Images(ids, paths)

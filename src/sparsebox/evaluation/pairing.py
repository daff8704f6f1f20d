"""Which image, class and split of the truth each detection is about."""

import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebox.data import Classes, Dataset, Detections
from sparsebox.data.dataset import split_name
from sparsebox.errors import InputError, listing
from sparsebox.formats.reading.folders import stem_of

AMBIGUOUS = -2


def image_names(detections: Detections) -> list:
    """Return what the detections call their images."""
    return (detections.image_ids if detections.image_files is None else detections.image_files).to_pylist()


def by_number(detections: Detections) -> bool:
    """Whether the images are known by numbers alone, which coincide between datasets by chance."""
    ids, files = detections.image_ids, detections.image_files
    if files is not None and not files.equals(ids):
        return False
    return pa.types.is_integer(ids.type) or bool(pc.all(pc.match_substring_regex(ids, "^(0|[1-9][0-9]*)$")).as_py())


def find_images(truth: Dataset, detections: Detections) -> np.ndarray:
    """Return the truth's row for each image of the detections: -1 if it has none, `AMBIGUOUS` if several fit."""
    ids, files = detections.image_ids, detections.image_files
    by_id = _lookup(ids, truth.images.id)
    if files is not None:
        if (by_id >= 0).all() and truth.images.file.take(by_id).equals(files):
            return by_id
        by_name = _by_name(truth, files.to_pylist(), by_id)
        if (by_name >= 0).all() or not files.equals(ids):  # text files are called after either
            return by_name
    if (by_id >= 0).all():
        return by_id
    by_name = _by_name(
        truth, [str(name) for name in ids.to_pylist()], by_id, ids=files is None, numbers=pa.types.is_integer(ids.type)
    )
    return by_name if (by_name != -1).sum() > (by_id >= 0).sum() else by_id


def _lookup(wanted: pa.Array, among: pa.Array) -> np.ndarray:
    if wanted.type != among.type:
        wanted, among = wanted.cast(pa.string()), among.cast(pa.string())
    return pc.index_in(wanted, among).fill_null(-1).to_numpy()


def _by_name(
    truth: Dataset, names: list[str], by_id: np.ndarray, ids: bool = False, numbers: bool = False
) -> np.ndarray:
    """Match paths by their longest common tail. The suffix and then the id decide between equals."""
    files = truth.images.file.to_pylist()
    roots = [source.root.as_posix() for source in truth.sources]
    exact, tails, paths = defaultdict(list), defaultdict(list), []
    asked = [_parts(name) for name in names]
    stems, longest = {parts[-1] for parts in asked}, max(map(len, asked), default=0)
    true_stems = set(map(stem_of, files)) if ids and not numbers else set()
    for row, (file, source) in enumerate(zip(files, truth.images.source.tolist(), strict=True)):
        paths.append(parts := _parts(posixpath.join(roots[source], file)))
        # 139 stands for 000000000139.jpg. Ultralytics writes such numbers among the names of other images.
        if parts[-1].isdecimal() and (
            numbers or (ids and parts[-1] not in stems and parts[-1].lstrip("0") not in true_stems)
        ):
            parts = (parts[-1].lstrip("0") or "0",)
        if parts[-1] in stems:
            exact[file].append(row)
            for length in range(1, min(len(parts), longest) + 1):
                tails[parts[-length:]].append(row)

    rows, fits = np.full(len(names), -1, np.int32), np.zeros(len(names), np.int32)
    for at, (name, parts) in enumerate(zip(names, asked, strict=True)):
        length = next((length for length in range(len(parts), 0, -1) if parts[-length:] in tails), 0)
        fitting = exact.get(name) or tails.get(parts[-length:])
        if not fitting:
            continue
        if len(fitting) > 1:
            suffix = posixpath.splitext(name)[1]
            fitting = [row for row in fitting if files[row].endswith(suffix)] or fitting
        row = fitting[0] if len(fitting) == 1 else by_id[at] if by_id[at] in fitting else AMBIGUOUS
        if row == AMBIGUOUS or not _other_splits(parts[:-length], paths[row][:-length]):
            rows[at], fits[at] = row, 0 if row == AMBIGUOUS else 2 * length + (files[row] == name)

    # Where two images claim one row, the better fit is the image itself and the other is a namesake.
    best, claims = np.zeros(len(truth) + 2, np.int32), rows >= 0
    np.maximum.at(best, rows, fits)
    rows[claims & (fits < best[rows])] = -1
    rows[(rows >= 0) & (np.bincount(rows[rows >= 0], minlength=len(best))[rows] > 1)] = AMBIGUOUS
    return rows


def _parts(path: str) -> tuple[str, ...]:
    """Return a path's folders and its stem."""
    path = posixpath.normpath(_plain(path).replace("\\", "/"))
    return (*path.split("/")[:-1], stem_of(path))


def _plain(name: str) -> str:
    """Even out what looks the same: macOS stores accents as separate characters, and copying alters spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _other_splits(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Whether two paths part at folders such as `train` and `val`, which hold different images of one name."""
    folders = {split_name(parts[-1]) for parts in (ours, theirs) if parts}
    return len(folders) == 2 and folders <= {"train", "val", "test"}


def find_split(truth: Dataset, detections: Detections, source: str) -> str:
    """Return the split that the detections' images belong to: of nested splits, the smallest that holds them all."""
    if len(truth.splits) == 1 and len(truth.rows(only := next(iter(truth.splits)))) == len(truth):
        return only
    rows = find_images(truth, detections)
    known = rows[rows >= 0]
    held = {name: int(np.isin(known, members).sum()) for name, members in truth.splits.items()}
    fitting = [name for name in held if held[name] == len(known)]
    if (rows == AMBIGUOUS).any():  # a name that several splits use may be clear within one
        fitting = [
            name for name in fitting if (find_images(truth.split(name), detections)[rows != -1] >= 0).all()
        ] or fitting
    if fitting and (len(known) or len(fitting) == 1):
        smallest = min(fitting, key=lambda name: len(truth.splits[name]))
        members = truth.splits[smallest]
        if len(members) == len(known) or all(np.isin(members, truth.splits[name]).all() for name in fitting):
            return smallest
    if len(rows) and (rows == -1).all():
        raise other_images(truth, detections, rows, source)
    if not len(rows):
        cause = "are empty, so their split is not known"
    elif fitting:
        cause = f"fit more than one split of the truth ({listing(fitting)})"
    else:
        shares = listing(f"{count:,} in {name}" for name, count in held.items())
        cause = f"are not all in one split of the truth (of their {len(known):,} images, {shares})"
    raise InputError(f"{source} {cause}. Choose one with --split, or score every image with --split all.")


def other_images(truth: Dataset, detections: Detections, rows: np.ndarray, source: str) -> InputError:
    """Return the refusal of detections whose images the truth lacks."""
    names = image_names(detections)
    lacking = [repr(names[at]) for at in np.flatnonzero(rows == -1)[:3]]
    ours = (truth.images.id if detections.image_files is None else truth.images.file)[:3].to_pylist()
    return InputError(
        f"{source} belong to other images: the truth lacks {(rows == -1).sum():,} of their {len(rows):,}, such as "
        f"{listing(lacking)}. Its own are {listing(map(repr, ours))} and so on. Check the truth and --split."
    )


def find_classes(classes: Classes, detections: Detections) -> np.ndarray:
    """Return the truth's index for each class of the detections, or -1."""
    by_id = {str(key): index for index, key in enumerate(classes.ids)}
    by_name = {_plain(name): index for name, index in classes.positions.items()} | classes.positions

    def position(name: str) -> int:
        return by_name[name] if name in by_name else by_name.get(_plain(name), -1)

    keys = [str(key) for key in detections.class_ids]
    if detections.class_names is None:
        return np.array([by_id[key] if key in by_id else position(key) for key in keys], np.int32)
    # An id that is text, such as an Open Images MID, is a name too. It tells the two classes called Bench apart.
    repeats = Counter(detections.class_names)
    labels = []
    for key, name in zip(keys, detections.class_names, strict=True):
        named, keyed = position(name), -1 if key.isdecimal() else by_id.get(key, -1)
        labels.append(keyed if named < 0 or (keyed >= 0 and repeats[name] > 1) else named)
    return np.array(labels, np.int32)

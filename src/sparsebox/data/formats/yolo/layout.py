"""Where a YOLO dataset keeps its images, labels and class names: by its YAML, its `obj.data`, or its folders alone."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from sparsebox.data.dataset import is_held_out, split_name
from sparsebox.data.formats.yolo.shapes import Task
from sparsebox.data.images import SUFFIXES
from sparsebox.data.problems import Problems
from sparsebox.data.reading.layout import (
    DETECTIONS_NOTE,
    child,
    folded,
    head,
    is_output,
    moved,
    shallowest,
    split_in,
    stem_of,
    walk,
)
from sparsebox.data.reading.origin import Origin
from sparsebox.data.reading.rows import read_lines
from sparsebox.data.reading.text_files import NAMES_FILE, holds_rows, is_list, label_files
from sparsebox.errors import InputError, listing
from sparsebox.files import read_text, read_yaml

_IMAGES = ("images", "jpegimages")


@dataclass
class Entry:
    """One image. `found` says whether its file exists, and `labels` is None where its label file does not."""

    image: Path
    found: bool
    labels: Path | None
    splits: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Config:
    """A YAML or `obj.data` file, with its keys in lower case."""

    path: Path
    settings: dict[str, object]

    @classmethod
    def read(cls, path: Path) -> "Config":
        """Read the file. Nothing in it is run."""
        if path.suffix.lower() == ".data":
            settings = dict(re.findall(r"^ *(\w+) *= *(.*)$", read_text(path), re.MULTILINE))
        elif not isinstance(settings := read_yaml(path), dict):
            raise InputError(f"{path} is no YOLO dataset file: it needs `names`, and the images of `train` and `val`.")
        return cls(path, {key.lower(): value for key, value in settings.items()})

    def paths(self, key: str) -> list[str]:
        """Return the paths under a key."""
        value = self.settings.get(key, [])
        paths: list[Any] = value if isinstance(value, list) else [value]
        if not all(isinstance(path, str) for path in paths):
            raise InputError(f"{self.path}: `{key}` must be a path or a list of paths.")
        return [path for path in paths if path.strip() not in ("", "null", "~")]

    def task(self) -> Task | None:
        """Return what the file says that long rows hold: a box and key points, or a polygon."""
        task = self.settings.get("task")
        if "kpt_shape" in self.settings or task == "pose":
            return "pose"
        return "segment" if task in ("segment", "obb") else None

    def places(self) -> list[tuple[str, str, Path | None]]:
        """Return each path of each split: the split, the path as written, and where it is found.

        A copied dataset still names the original's folder, so the files beside this one come first.
        """
        base, top = self.path.parent, [*self.paths("path"), "."][0]
        named = [(split_name(key), written) for key in self.splits() for written in self.paths(key)]
        literal = [_as_written(written, _as_written(top, base)) for _, written in named]
        rooted = top != "." or all(_as_written(written, Path()).is_absolute() for _, written in named)
        found: list[Path | None]
        if rooted and (local := moved(literal, base, _has_labels)):
            found = [_resolve(path.relative_to(base).as_posix(), base) for path in local]
        else:
            home = _resolve(top, base)
            found = [(home and _resolve(written, home)) or _resolve(written, base) for _, written in named]
        return [(split, written, path) for (split, written), path in zip(named, found, strict=True)]

    def splits(self) -> list[str]:
        """Return the keys that are splits: the usual names, and any other that leads into `images/`.

        A key that `convert` listed in `stand_ins` is none, as long as it repeats another.
        """
        keys = [
            key
            for key, value in self.settings.items()
            if split_in(key) == split_name(key) or (key not in ("path", "names") and _is_image_path(value))
        ]
        stand_ins = self.paths("stand_ins")
        real = [self.settings[key] for key in keys if key not in stand_ins]
        return [key for key in keys if key not in stand_ins or self.settings[key] not in real]


def _is_image_path(value: object) -> bool:
    first = value[0] if value and isinstance(value, list) else value
    return isinstance(first, str) and first.startswith("images/")


def find_config(origin: Origin) -> Path | None:
    """Return the YAML or `obj.data` file that describes the dataset."""
    files = origin.files(".yaml", ".yml", ".data")
    if origin.path == origin.root:
        files = shallowest(file for file in files if _is_config(file))
    files = [file for file in files if file.stem.lower() in ("data", "dataset")] or files
    if len(files) > 1:
        raise InputError(f"{origin.path} holds several YOLO datasets. Give one of these files: {listing(files)}.")
    return files[0] if files else None


def _is_config(file: Path) -> bool:
    return bool(re.search(r"""(^|[{,])\s*["']?(names|train)["']?\s*[:=]""", head(file, 1 << 20), re.I | re.M))


def names_file(folder: Path, origin: Origin, config: Config | None) -> Path | None:
    """Return the class list that applies to a folder of labels."""
    if origin.names:
        return origin.names
    if config and (named := config.settings.get("names")):
        if not isinstance(named, str):
            return config.path
        base = config.path.parent
        if found := next(iter(moved([_as_written(named, base)], base, os.path.isfile) or ()), _resolve(named, base)):
            return found
    # The user may have pointed at one split, or at its labels, so the list may lie above what was given.
    inner = [
        at
        for at in (origin.root, *origin.root.parents[:1])
        if split_in(at.name) or at.name.lower() in ("labels", *_IMAGES)
    ]
    top = inner[-1].parent if inner[:1] == [origin.root] else origin.root
    for at in (at for at in (folder, *folder.parents) if at == folder or at.is_relative_to(top)):
        for name in origin.tree.get(at) or sorted(os.listdir(at)):  # noqa: PTH208
            if (NAMES_FILE.fullmatch(name) and not holds_rows([at / name], True)) or (
                name.lower() == "data.yaml" and not config
            ):
                return at / name
    return config.path if config and "nc" in config.settings else None


def _as_written(written: str, base: Path) -> Path:
    home = os.path.expanduser(written.strip().replace("\\", "/"))  # noqa: PTH111 (which never raises)
    return Path(os.path.normpath(base / home))


def _has_labels(path: Path) -> bool:
    """Return whether a path is a list of images, or a folder whose images have label files."""
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
        return is_list(path)
    folders = (at for at in (labels_twin(path), path) if at and not is_output(at, _listed(at)))
    return any(holds_rows(label_files(*listed).values(), False) for at in folders for listed in walk(at).items())


def _resolve(written: str, base: Path) -> Path | None:
    """Find a path that may come from another computer, by dropping its first folders until the rest exists.

    The last folder that names a split is never dropped, or every split could end in the same place.
    Where there are labels but no images, the path of the labels counts.
    """
    path = PurePosixPath(written.strip().replace("\\", "/"))
    parts = path.parts[path.is_absolute() :]
    last = max((at for at, part in enumerate(parts) if split_in(part) == split_name(part)), default=len(parts) - 1)
    as_written = _as_written(written, base)
    # Roboflow writes ../train/images for a folder beside the YAML, so what lies inside the dataset comes first.
    if ".." not in parts and os.path.exists(as_written):  # noqa: PTH110
        return as_written
    for start in range(parts.count(".."), last + 1):
        for tail in (parts[start:], _with_labels(parts[start:])):
            if tail and (found := _descend(base, tail)):
                return found
        if start == parts.count("..") and os.path.exists(as_written):  # noqa: PTH110
            return as_written
    return None


def _with_labels(parts: tuple[str, ...]) -> tuple[str, ...] | None:
    """Return a path with its last `images` made `labels`."""
    at = max((at for at, part in enumerate(parts) if part.lower() in _IMAGES), default=None)
    return None if at is None else (*parts[:at], "labels", *parts[at + 1 :])


def labels_twin(folder: Path) -> Path | None:
    """Return the existing folder of labels that belongs to a folder of images."""
    parts = _with_labels(folder.parts)
    return _descend(Path(parts[0]), parts[1:]) if parts else None


def _descend(base: Path, parts: tuple[str, ...]) -> Path | None:
    found: Path | None = base
    for part in parts:
        found = found and child(found, part)
    return found


class Scan:
    """Pairs images with label files."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.entries: dict[Path, Entry] = {}
        self._labels: dict[Path, dict[str, Path]] = {}
        self._orphans: set[Path] = set()

    def run(self, config: Config | None) -> list[Entry]:
        """Return every image once, with its splits."""
        config = config or Config(self.origin.root / "data.yaml", {})
        lost: dict[str, list[str]] = {}
        for split, written, path in config.places():
            if path:
                self._add(path, split)
            else:
                lost.setdefault(split, []).append(written)
        if lost or not self.entries:
            self._discover(lost if self.entries else None)
        present = {split for entry in self.entries.values() for split in entry.splits}
        for split, paths in lost.items():
            outcome = "so its folder was found by name" if split in present else "so there is no such split"
            message = f"{listing(paths)} does not exist, {outcome}."
            self.origin.problems.add("warning", "dead-path", config.path, split, message)
        self._add_unlisted()
        entries = list(self.entries.values())
        self._report(entries)
        return entries

    def _add_unlisted(self) -> None:
        """Point out the label files that no split leads to. Where all splits are held out, they are read."""
        origin, entries = self.origin, dict(self.entries)
        if origin.path != origin.root:
            return
        used = {entry.labels for entry in entries.values()} | self._orphans
        unread = []
        for folder, names in origin.tree.items():
            files = [file for file in label_files(folder, names).values() if file not in used]
            unread += files if holds_rows(files[:20], False) else []
        if unread and all(any(map(is_held_out, entry.splits)) for entry in entries.values()):
            rest = Scan(replace(origin, problems=Problems(), suggested={}))
            rest._add_folders(origin.tree, None, listed=False)
            wanted = set(unread)
            self.entries = {image: entry for image, entry in rest.entries.items() if entry.labels in wanted} | entries
            read = {entry.labels for entry in self.entries.values()}
            unread = [file for file in unread if file not in read]
        if unread:
            message = "No split lists the image of this label file, so it was not read. To use it, add it to one."
            origin.problems.add("warning", "no-split", unread[0], "", message, len(unread))

    def _discover(self, only: dict[str, list[str]] | None) -> None:
        """Take the image lists at the top, or else every folder, each for the split that its name tells."""
        origin = self.origin
        if origin.path.suffix.lower() == ".txt" and not is_list(origin.path):
            return self._note(origin.path.with_suffix(".jpg"), False, origin.path, None)
        files = (origin.root / name for name in origin.tree[origin.root] if name.lower().endswith(".txt"))
        lists = [file for file in files if (file == origin.path or split_in(file.name)) and is_list(file)]
        for file in lists:
            if only is None or split_in(file.name) in only:
                self._add(file, split_in(file.name))
        if not lists or not self.entries:
            tree = origin.tree if origin.path == origin.root else walk(origin.root)
            tree = {at: names for at, names in tree.items() if only is None or origin.split_of(at) in only}
            self._add_folders(tree, None, listed=False)
        return None

    def _add(self, path: Path, split: str | None) -> None:
        if path.is_dir():
            self._add_folders(walk(path), split, listed=True)
            return
        folders: dict[str, list[str]] = {}
        for line in read_lines(path):
            written, _, name = line.replace("\\", "/").rpartition("/")
            folders.setdefault(written, []).append(name)
        lacking, copied = [], self._copied(folders, path)
        for written, names in folders.items():
            folder = copied.get(written) or _resolve(written or ".", path.parent) or _resolve(written, self.origin.root)
            present = [name for name in _listed(folder) if name.lower().endswith(SUFFIXES)]
            images = _images_named(names, present)
            spellings = [*present, *(name for name, image in zip(names, images, strict=True) if not image)]
            labels = _paired(spellings, self._labels_for(folder) if folder else {})
            for name, image in zip(names, images, strict=True):
                if folder and (image or name in labels):
                    self._note(folder / (image or name), bool(image), labels.get(image or name), split)
                else:
                    lacking.append(name)
        if lacking:
            message = (
                f"It lists images that have neither a file nor labels, and these are left out: {listing(lacking, 3)}."
            )
            self.origin.problems.add("warning", "missing-annotation", path, "", message, len(lacking))

    def _copied(self, folders: dict[str, list[str]], file: Path) -> dict[str, Path]:
        """Return the folders here that stand for the absolute ones in a copied list of images."""
        absolute = [written for written in folders if Path(written).is_absolute()]
        images = [Path(written, folders[written][0]) for written in absolute]
        home = self.origin.root if file.is_relative_to(self.origin.root) else file.parent
        local = moved(images, home, lambda image: stem_of(image.name) in self._labels_for(image.parent))
        return {written: image.parent for written, image in zip(absolute, local or (), strict=False)}

    def _add_folders(self, tree: dict[Path, list[str]], split: str | None, listed: bool) -> None:
        """Add each folder's images. Label files that have no folder of images stand for their images."""
        images = {at: [name for name in names if name.lower().endswith(SUFFIXES)] for at, names in tree.items()}
        paired = set()
        for folder in filter(images.__getitem__, tree):
            labels = self._labels_for(folder)
            own = _paired(images[folder], labels)
            expected = listed or bool(_with_labels(folder.relative_to(self.origin.root).parts))
            expected = expected or self.origin.split_of(folder) in ("train", "val")
            if not (expected or own):
                continue  # pictures that are no part of the dataset
            paired.add(next(iter(labels.values())).parent if labels else None)
            for name in images[folder]:
                self._note(folder / name, True, own.get(name), split or self.origin.assign_split(folder))
            if orphans := sorted({*labels.values()} - {*own.values()}):
                self._orphans.update(orphans)
                message = "This label file has no image, so it was not read."
                self.origin.problems.add("warning", "no-image", orphans[0], "", message, len(orphans))
        for folder, names in tree.items():
            labels = label_files(folder, names) if folder not in paired else {}
            if labels and ("labels" in map(str.lower, folder.parts[-3:]) or holds_rows(labels.values(), False)):
                for stem, file in labels.items():
                    self._note(folder / f"{stem}.jpg", False, file, split or self.origin.assign_split(folder))
        if listed and not any(images.values()):
            for folder in tree:
                for stem, file in self._labels_for(folder).items():
                    self._note(file.with_name(f"{stem}.jpg"), False, file, split)

    def _labels_for(self, folder: Path) -> dict[str, Path]:
        """Return the label files of a folder of images: from its `labels` twin, or else from beside the images."""
        if folder not in self._labels:
            twin = labels_twin(folder)
            if twin and twin != self.origin.root and DETECTIONS_NOTE in _listed(twin):
                twin = None
            found = (label_files(at, _listed(at)) for at in (twin, folder) if at)
            self._labels[folder] = next(filter(None, found), {})
        return self._labels[folder]

    def _note(self, image: Path, found: bool, labels: Path | None, split: str | None) -> None:
        entry = self.entries.setdefault(image, Entry(image, found, labels))
        entry.splits.update([split] if split else [])

    def _report(self, entries: list[Entry]) -> None:
        for split in sorted({split for entry in entries for split in entry.splits}) or [""]:
            own = [entry for entry in entries if split in entry.splits or not split]
            if own and not any(entry.labels for entry in own):
                folder = own[0].image.parent
                wanted = Path(*_with_labels(folder.parts) or folder.parts)
                message = (
                    f"None of these {len(own):,} images has a label file in {wanted}. Correct the path or leave the "
                    "split out. If they really show no objects, add an empty label file."
                )
                self.origin.problems.add("error", "no-labels", folder, split and f"split {split}", message)


def _paired(images: list[str], labels: dict[str, Path]) -> dict[str, Path]:
    """Return the label file of each image that has one: `a.txt` for `a.jpg`, or else `A.txt` or `a.jpg.txt`."""
    paired = {name: labels[stem] for name in images if (stem := stem_of(name)) in labels}
    if len(paired) < len(images):
        taken = set(paired.values())
        spare = {folded(stem): file for stem, file in labels.items() if file not in taken}
        for name in images:
            if name not in paired and (file := spare.get(folded(name)) or spare.get(folded(stem_of(name)))):
                paired[name] = file
    return paired


def _images_named(names: list[str], present: list[str]) -> list[str | None]:
    """Return the file that each line of a list means. Only where none has that very name may case or suffix differ."""
    found: list[str | None] = [None] * len(names)
    for key in (str, folded, stem_of, lambda name: folded(stem_of(name))):
        if not all(found):
            index = {key(name): name for name in present}
            found = [image or index.get(key(name)) for name, image in zip(names, found, strict=True)]
    return found


def _listed(folder: Path | None) -> list[str]:
    return walk(folder, lambda _: False).get(folder, []) if folder else []

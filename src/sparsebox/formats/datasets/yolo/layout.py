"""Which images a YOLO dataset has, with their label files and splits: by its YAML, its lists or its folders."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from sparsebox.data.dataset import is_held_out
from sparsebox.data.images import SUFFIXES
from sparsebox.data.problems import Problems
from sparsebox.errors import listing
from sparsebox.formats.datasets.yolo.config import Config
from sparsebox.formats.datasets.yolo.paths import files_in, labels_twin, resolve, with_labels
from sparsebox.formats.reading.folders import DETECTIONS_NOTE, folded, moved, stem_of, walk
from sparsebox.formats.reading.origin import Origin
from sparsebox.formats.reading.rows import read_lines
from sparsebox.formats.reading.split_names import split_in
from sparsebox.formats.reading.text_files import holds_rows, is_list, label_files


@dataclass
class Entry:
    """One image. `found` says whether its file exists, and `labels` is None where its label file does not."""

    image: Path
    found: bool
    labels: Path | None
    splits: set[str] = field(default_factory=set)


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
        for split, written, path in config.places(self.origin.root):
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
        if unread and all(entry.splits and all(map(is_held_out, entry.splits)) for entry in entries.values()):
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
            folder = copied.get(written) or resolve(written or ".", path.parent) or resolve(written, self.origin.root)
            present = [name for name in files_in(folder) if name.lower().endswith(SUFFIXES)]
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
            pairs = _paired(images[folder], labels)
            expected = listed or bool(with_labels(folder.relative_to(self.origin.root).parts))
            expected = expected or self.origin.split_of(folder) in ("train", "val")
            if not (expected or pairs):
                continue  # pictures that are no part of the dataset
            paired.add(next(iter(labels.values())).parent if labels else None)
            for name in images[folder]:
                self._note(folder / name, True, pairs.get(name), split or self.origin.assign_split(folder))
            if orphans := sorted({*labels.values()} - {*pairs.values()}):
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
            below = [at for at in (twin, *twin.parents) if not self.origin.root.is_relative_to(at)] if twin else []
            if any(os.path.exists(at / DETECTIONS_NOTE) for at in below):  # noqa: PTH110
                twin = None
            found = (label_files(at, files_in(at)) for at in (twin, folder) if at)
            self._labels[folder] = next(filter(None, found), {})
        return self._labels[folder]

    def _note(self, image: Path, found: bool, labels: Path | None, split: str | None) -> None:
        entry = self.entries.setdefault(image, Entry(image, found, labels))
        entry.splits.update([split] if split else [])

    def _report(self, entries: list[Entry]) -> None:
        for split in sorted({split for entry in entries for split in entry.splits}) or [""]:
            chosen = [entry for entry in entries if split in entry.splits or not split]
            if chosen and not any(entry.labels for entry in chosen):
                folder = chosen[0].image.parent
                wanted = Path(*with_labels(folder.parts) or folder.parts)
                message = (
                    f"None of these {len(chosen):,} images has a label file in {wanted}. Correct the path or leave the "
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

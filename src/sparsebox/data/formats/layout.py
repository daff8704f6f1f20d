"""Finding one's way in a dataset's folders: annotation files, splits and images."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sparsebox.data.dataset import split_name
from sparsebox.data.formats.checks import Problems
from sparsebox.data.images import SUFFIXES

MANIFEST = "sparsebox.json"
STATES = "sparsebox-states.parquet"
Tree = dict[Path, list[str]]  # each folder's file names, in order

_SPLIT = re.compile(r"(?<![a-z])(?:(train)[-_]?(val)|(train|test)(?:ing)?|(minival|val)(?:id|idation|set)?)(?![a-z])")
_IMAGE_FOLDER = re.compile(r"(jpeg|png)?images?|imgs?|photos|pictures|data", re.IGNORECASE)
_ANNOTATION_FOLDER = re.compile(r"ann|label|xml|json|truth|^gts?$", re.IGNORECASE)


def split_in(*names: str) -> str | None:
    """Return the split that the last telling name stands for: `instances_val2017` and `Valid` give `val`."""
    found = _SPLIT.findall("/".join(names).lower())
    return "".join(found[-1]) if found else None


def stem_of(name: str) -> str:
    """Return an image's name without its folder and its suffix. Other dots stay, since stems contain them."""
    name = name.rpartition("/")[2]
    return name.rpartition(".")[0] if name.lower().endswith(SUFFIXES) else name


def child(folder: Path, name: str) -> Path | None:
    """Return what a folder holds under this name, in any letter case and any spelling of a split."""
    if os.path.exists(folder / name):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        return folder / name
    try:
        return min((path for path in folder.iterdir() if split_name(path.name) == split_name(name)), default=None)
    except OSError:
        return None


def walk(root: Path, enter: Callable[[str], object] = bool) -> Tree:
    """List the files below a folder, through links. Hidden names, and datasets that we wrote there, are left out."""
    tree: Tree = {}
    pending: list[tuple[Path, frozenset[int]]] = [(root, frozenset())]
    while pending:
        folder, above = pending.pop()
        _, folders, names = next(os.walk(folder), (None, None, []))
        if (
            folders is None
            or (inode := folder.stat().st_ino) in above
            or (above and (MANIFEST in names or STATES in names))
        ):
            continue
        tree[folder] = sorted(name for name in names if name[0] != ".")
        wanted = [name for name in folders if name[0] != "." and name != "__MACOSX" and enter(name)]
        pending += [(folder / name, above | {inode}) for name in sorted(wanted, reverse=True)]
    return tree


def shallowest(paths: Iterable[Path]) -> list[Path]:
    """Return the paths nearest the top. What lies deeper is a copy or a by-product."""
    paths = list(paths)
    least = min((len(path.parts) for path in paths), default=0)
    return [path for path in paths if len(path.parts) == least]


def head(path: Path, size: int = 4096) -> str:
    """Return the start of a file, to recognise it by."""
    try:
        with path.open("rb") as file:
            return file.read(size).decode("utf-8-sig", "replace").replace("\0", "")
    except OSError:
        return ""


@dataclass
class Origin:
    """The folder or file that is being read, the user's options, and the problems so far."""

    path: Path
    images: Path | None = None
    labels: Path | None = None
    hierarchy: Path | None = None
    names: Path | None = None
    voc_parts: bool = False
    box_format: str | None = None
    problems: Problems = field(default_factory=Problems)
    _listings: dict[Path, dict[str, str]] = field(default_factory=dict, repr=False)

    @cached_property
    def root(self) -> Path:
        """The folder that was given, or the one that holds the file that was given."""
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def tree(self) -> Tree:
        """The files that were given."""
        return walk(self.root) if self.path == self.root else {self.root: [self.path.name]}

    def files(self, *suffixes: str) -> list[Path]:
        """Return the given files that have one of these suffixes."""
        return [at / name for at, names in self.tree.items() for name in names if name.lower().endswith(suffixes)]

    def split_of(self, path: Path) -> str | None:
        """Return the split that a path below the root names."""
        return split_in(*path.relative_to(self.root).parts) if path.is_relative_to(self.root) else None

    @cached_property
    def _image_folders(self) -> Tree:
        """Every folder that may hold our images. Outside what was given, only those with a usual name count."""
        if self.images:
            tree = walk(self.images)
        else:
            beside = _ANNOTATION_FOLDER.search(self.root.name)
            tops = [self.root.parent] * bool(beside) + [self.root] * (self.path != self.root)
            trees = [walk(top, lambda name: _IMAGE_FOLDER.fullmatch(name) or split_in(name)) for top in tops]
            tree = {at: names for found in [self.tree, *trees] for at, names in found.items()}
        tree = {at: [name for name in names if name.lower().endswith(SUFFIXES)] for at, names in tree.items()}
        return {at: names for at, names in tree.items() if names}

    @property
    def has_images(self) -> bool:
        """Whether there is any image to find."""
        return bool(self._image_folders)

    def _listing(self, folder: Path) -> dict[str, str]:
        """Return a folder's images by name, and by lower-case stem for names with another suffix or none."""
        if folder not in self._listings:
            names = self._image_folders[folder]
            self._listings[folder] = {stem_of(name).lower(): name for name in names} | {name: name for name in names}
        return self._listings[folder]

    def locate(self, names: Sequence[str], annotations: Path) -> list[str | None]:
        """Return the absolute path of each image that an annotation file or folder names, or None.

        Equal names recur between splits, so a folder of another split is searched only if this split has none,
        or if the name itself points there.
        """
        top = self.images or self.root.parent
        below = {at: at.relative_to(top).parts for at in self._image_folders}
        splits = {
            at: split_in(*parts[not self.images and at.is_relative_to(self.root) :]) for at, parts in below.items()
        }
        split, words = self.split_of(annotations), {*annotations.parts, *re.split(r"[_.]", annotations.name)}
        folders = sorted(below, key=lambda at: (at != annotations, -len(words & {*at.parts}), splits[at] != split))
        allowed = (
            [at for at in folders if splits[at] in (split, None)] if split and split in splits.values() else folders
        )

        groups: dict[str, list[int]] = {}
        for row, name in enumerate(names):
            groups.setdefault(name.rpartition("/")[0], []).append(row)
        by_name: dict[str, list[Path]] = {}
        for at in folders:
            by_name.setdefault(at.name.lower(), []).append(at)
        found: list[str | None] = [None] * len(names)
        for prefix, rows in groups.items():
            pointed = _pointed_at(prefix, by_name.get(posixpath.basename(prefix).lower(), []))
            if pointed and split_in(prefix) is None:
                pointed = [at for at in pointed if at in allowed]
            for folder in pointed or allowed:
                listing, start = self._listing(folder), folder.as_posix()
                for row in rows:
                    name = names[row].rpartition("/")[2]
                    if match := listing.get(name) or listing.get(stem_of(name).lower()):
                        found[row] = f"{start}/{match}"
                if not (rows := [row for row in rows if found[row] is None]):
                    break
            for row in rows if prefix and not self.images else ():
                # A path that leaves the folders we listed, such as ../photos/a.jpg.
                paths = (os.path.normpath(base / names[row]) for base in (annotations.parent, self.root))
                found[row] = next((Path(path).as_posix() for path in paths if os.path.isfile(path)), None)  # noqa: PTH113
        return found

    def place(self, names: Sequence[str], annotations: Path) -> tuple[Path, list[str]]:
        """Return a root, and each image's path from it. An image that is not found keeps its name."""
        found = self.locate(names, annotations) if self.has_images or not self.images else [None] * len(names)
        return rooted(found, names, self.images or (annotations if annotations.is_dir() else annotations.parent))


def rooted(found: Sequence[str | None], names: Sequence[str], otherwise: Path) -> tuple[Path, list[str]]:
    """Return the folder that holds all found images, and the paths from it. `names` stand in for the others."""
    folders = {path.rpartition("/")[0] for path in found if path}
    root = Path(os.path.commonpath(folders)) if folders else otherwise
    skip = len(root.as_posix().rstrip("/")) + 1
    return root, [path[skip:] if path else name for path, name in zip(found, names, strict=True)]


def _pointed_at(prefix: str, folders: list[Path]) -> list[Path]:
    """Return the folders whose paths share the longest ending with the folder part of an image's name."""
    wanted = prefix.lower().split("/")[::-1]
    shared = [len(os.path.commonprefix([wanted, at.as_posix().lower().split("/")[::-1]])) for at in folders]  # noqa: RUF071
    return [at for at, length in zip(folders, shared, strict=True) if length == max(shared)]

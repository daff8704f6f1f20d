"""Listing the files in a dataset's folders, without those that sparsebox wrote there."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from sparsebox.data.dataset import split_name
from sparsebox.data.images import SUFFIXES, without_converted
from sparsebox.formats.reading.split_names import split_in
from sparsebox.run_files import EXPERIMENT_MARK, RECORD, SETTINGS

MANIFEST = "sparsebox.json"
STATES = "sparsebox-states.parquet"
DETECTIONS_NOTE = "sparsebox-detections.json"
DRAWN = b"Drawn by sparsebox"  # the JPEG comment of our pictures
Tree = dict[Path, list[str]]  # each folder's file names, in order


def folded(name: str) -> str:
    """Return what the spellings of a file's name share, which differ by letter case or by how accents are coded."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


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
    """List the files below a folder, through links. Hidden names, and what we wrote there, are left out."""
    tree: Tree = {}
    pending: list[tuple[Path, frozenset[int]]] = [(root, frozenset())]
    while pending:
        folder, above = pending.pop()
        _, folders, names = next(os.walk(folder), (None, None, []))
        if folders is None or (inode := folder.stat().st_ino) in above or (above and is_output(folder, names)):
            continue
        tree[folder] = sorted(name for name in without_converted(names) if name[0] != ".")
        wanted = [name for name in folders if name[0] != "." and name != "__MACOSX" and enter(name)]
        pending += [(folder / name, above | {inode}) for name in sorted(wanted, reverse=True)]
    return tree


def find_images(folder: Path) -> list[Path]:
    """Return the image files below a folder, in order, leaving out what `walk` does."""
    return sorted(at / name for at, names in walk(folder).items() for name in names if name.lower().endswith(SUFFIXES))


def is_output(folder: Path, names: list[str]) -> bool:
    """Return whether a folder with these files is a dataset, a run, detections or pictures that we wrote."""
    if any(mark in names for mark in (MANIFEST, STATES, DETECTIONS_NOTE, EXPERIMENT_MARK)):
        return True
    if RECORD in names and SETTINGS in names:
        return True
    # Every picture is asked, since someone may have put one of ours among the photos.
    pictures = (name for name in names if name.lower().endswith(SUFFIXES))
    drawn = (DRAWN.decode() in head(folder / name, 64) for name in pictures)
    return next(drawn, False) and all(drawn)


def moved(paths: Sequence[Path], home: Path, fits: Callable[[Path], bool]) -> list[Path] | None:
    """Return where absolute paths lead inside `home`, if that is a copy of the folder which they were written for.

    It is none if one of them leads into it already. Otherwise they all lose the same start, the shortest after which
    one of them `fits`.
    """
    if not paths or any(path.is_relative_to(home) or path.resolve().is_relative_to(home.resolve()) for path in paths):
        return None
    common = Path(os.path.commonpath(paths))
    for start in (*reversed(common.parents), common):
        if any(map(fits, local := [home / path.relative_to(start) for path in paths])):
            return local
        if start == common or _starts_with_split(paths[0].relative_to(start).parts):
            break  # without its split's folder, a path would lead to the images of another
    return None


def _starts_with_split(parts: tuple[str, ...]) -> bool:
    """Return whether a path is like `val/images/a.jpg`, rather than `test/pets/images`."""
    usual = all(name.lower().endswith(("images", *SUFFIXES)) for name in parts[1:])
    return usual and split_in(parts[0]) == split_name(parts[0])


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

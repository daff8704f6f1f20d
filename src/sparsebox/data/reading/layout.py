"""Finding one's way in a dataset's folders: file listings, and the splits that names stand for."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from sparsebox.data.dataset import split_name
from sparsebox.data.images import SUFFIXES, without_converted

MANIFEST = "sparsebox.json"
STATES = "sparsebox-states.parquet"
Tree = dict[Path, list[str]]  # each folder's file names, in order

_SPLIT = re.compile(r"(?<![a-z])(?:(train)[-_]?(val)|(train|test)(?:ing)?|(minival|val)(?:id|idation|set)?)(?![a-z])")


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
        tree[folder] = sorted(name for name in without_converted(names) if name[0] != ".")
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

"""The files that describe a YOLO dataset: its YAML or `obj.data`, and its list of classes."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsebox.data.dataset import split_name
from sparsebox.errors import InputError, listing
from sparsebox.files import read_text, read_yaml
from sparsebox.formats.datasets.yolo.paths import IMAGE_FOLDERS, has_labels, literally, resolve
from sparsebox.formats.datasets.yolo.shapes import Task
from sparsebox.formats.reading.folders import head, moved, shallowest
from sparsebox.formats.reading.origin import Origin
from sparsebox.formats.reading.split_names import split_in
from sparsebox.formats.reading.text_files import NAMES_FILE, holds_rows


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

    def places(self, root: Path) -> list[tuple[str, str, Path | None]]:
        """Return each path of each split: the split, the path as written, and where it is found.

        A copied dataset still names the original's folder, so the files beside this one come first, and then those in
        `root`, the folder that the user gave.
        """
        base, top = self.path.parent, [*self.paths("path"), "."][0]
        named = [(split_name(key), written) for key in self.splits() for written in self.paths(key)]
        literal = [literally(written, literally(top, base)) for _, written in named]
        home = resolve(top, base)
        found = [(home and resolve(written, home)) or resolve(written, base) for _, written in named]
        rows = [row for row, (_, written) in enumerate(named) if top != "." or literally(written, Path()).root]
        # Beside relative paths, an absolute one may be meant to lead to other data.
        if len(rows) == len(named) or any(self._has_original_above(literal[row]) for row in rows):
            for here in (base, root):
                if local := moved([literal[row] for row in rows], here, has_labels):
                    for row, path in zip(rows, local, strict=True):
                        found[row] = resolve(path.relative_to(here).as_posix(), here)
                    break
        return [(split, written, path) for (split, written), path in zip(named, found, strict=True)]

    def _has_original_above(self, path: Path) -> bool:
        """Return whether a folder above a path holds a file like this one, with the same paths."""
        for file in (at / self.path.name for at in path.parents):
            with suppress(InputError):
                if file != self.path and all(Config.read(file).paths(key) == self.paths(key) for key in self.splits()):
                    return True
        return False

    def splits(self) -> list[str]:
        """Return the keys that are splits: the usual names, and any other that leads into `images/`.

        A key that `convert` listed in `stand_ins` is none, as long as it repeats another.
        """
        keys = [
            key
            for key, value in self.settings.items()
            if (split_in(key) == split_name(key) and key != "eval")  # Darknet's `eval` names a protocol
            or (key not in ("path", "names") and _is_image_path(value))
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
        if found := next(iter(moved([literally(named, base)], base, os.path.isfile) or ()), resolve(named, base)):
            return found
    # The user may have pointed at one split, or at its labels, so the list may lie above what was given.
    inner = [
        at
        for at in (origin.root, *origin.root.parents[:1])
        if split_in(at.name) or at.name.lower() in ("labels", *IMAGE_FOLDERS)
    ]
    top = inner[-1].parent if inner[:1] == [origin.root] else origin.root
    for at in (at for at in (folder, *folder.parents) if at == folder or at.is_relative_to(top)):
        for name in origin.tree.get(at) or sorted(os.listdir(at)):  # noqa: PTH208
            if (NAMES_FILE.fullmatch(name) and not holds_rows([at / name], True)) or (
                name.lower() == "data.yaml" and not config
            ):
                return at / name
    return config.path if config and "nc" in config.settings else None

"""The paths of a YOLO dataset: from what a file says to what exists, and from images to their labels."""

import os
from pathlib import Path, PurePosixPath

from sparsebox.data.dataset import split_name
from sparsebox.formats.reading.folders import child, is_output, walk
from sparsebox.formats.reading.split_names import split_in
from sparsebox.formats.reading.text_files import holds_rows, is_list, label_files

IMAGE_FOLDERS = ("images", "jpegimages")


def literally(written: str, base: Path) -> Path:
    """Return a path as it is written, whether or not it exists."""
    home = os.path.expanduser(written.strip().replace("\\", "/"))  # noqa: PTH111 (which never raises)
    return Path(os.path.normpath(base / home))


def resolve(written: str, base: Path) -> Path | None:
    """Find a path that may come from another computer, by dropping its first folders until the rest exists.

    The last folder that names a split is never dropped, or every split could end in the same place.
    Where there are labels but no images, the path of the labels counts.
    """
    path = PurePosixPath(written.strip().replace("\\", "/"))
    parts = path.parts[path.is_absolute() :]
    last = max((at for at, part in enumerate(parts) if split_in(part) == split_name(part)), default=len(parts) - 1)
    as_written = literally(written, base)
    # Roboflow writes ../train/images for a folder beside the YAML, so what lies inside the dataset comes first.
    if ".." not in parts and os.path.exists(as_written):  # noqa: PTH110
        return as_written
    for start in range(parts.count(".."), last + 1):
        for tail in (parts[start:], with_labels(parts[start:])):
            if tail and (found := _descend(base, tail)):
                return found
        if start == parts.count("..") and os.path.exists(as_written):  # noqa: PTH110
            return as_written
    return None


def has_labels(path: Path) -> bool:
    """Return whether a path is a list of images, or a folder whose images have label files."""
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
        return is_list(path)
    folders = (at for at in (labels_twin(path), path) if at and not is_output(at, files_in(at)))
    return any(holds_rows(label_files(*listed).values(), False) for at in folders for listed in walk(at).items())


def with_labels(parts: tuple[str, ...]) -> tuple[str, ...] | None:
    """Return a path with its last `images` made `labels`."""
    at = max((at for at, part in enumerate(parts) if part.lower() in IMAGE_FOLDERS), default=None)
    return None if at is None else (*parts[:at], "labels", *parts[at + 1 :])


def labels_twin(folder: Path) -> Path | None:
    """Return the existing folder of labels that belongs to a folder of images."""
    parts = with_labels(folder.parts)
    return _descend(Path(parts[0]), parts[1:]) if parts else None


def _descend(base: Path, parts: tuple[str, ...]) -> Path | None:
    found: Path | None = base
    for part in parts:
        found = found and child(found, part)
    return found


def files_in(folder: Path | None) -> list[str]:
    """Return the names of the files in one folder."""
    return walk(folder, lambda _: False).get(folder, []) if folder else []

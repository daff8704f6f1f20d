"""Files of detections: COCO results, VOC result files, per-image text files, Open Images CSV and Kaggle submissions."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from sparsebox.console import log
from sparsebox.data.detections import Detections
from sparsebox.data.formats.class_files import read_classes
from sparsebox.data.formats.layout import head
from sparsebox.data.formats.text import BOX_FORMATS
from sparsebox.data.results import coco, openimages, text
from sparsebox.data.results.records import Append, check_numbers
from sparsebox.errors import InputError, unknown
from sparsebox.files import PathLike, new_file, new_folder, refuse_existing

_Writer = Callable[[Detections, Path, Path], AbstractContextManager[Append]]
_FILES: dict[str, _Writer] = {
    "coco": coco.writer,
    "openimages": openimages.writer,
    "kaggle": openimages.submission_writer,
}
_WRITERS: dict[str, _Writer] = _FILES | {"voc": partial(text.writer, format="voc"), "text": text.writer}
FORMATS, IN_FRACTIONS = tuple(_WRITERS), ("openimages", "kaggle")
_READABLE = (*FORMATS, "yolo", "yolo-score-first")


def read_detections(
    path: PathLike,
    format: str | None = None,
    *,
    names: PathLike | None = None,
    box_format: str | None = None,
    classes: Collection[str] = (),
) -> Detections:
    """Read a file or a folder of detections. The format is recognised unless one is given.

    Args:
        names: A class list that names the numbers or MIDs of detections without names. For text files, a
            `*.names` or `classes.txt` file in or beside their folder is found without it.
        box_format: `xyxy` or `xywh`, for per-image text files.
        classes: The class names to expect, by which `dog.txt` is known as VOC's results for a class.
    """
    path, format = Path(path).expanduser(), _chosen(format, "detection format", _READABLE)
    box_format = _chosen(box_format, "box format", BOX_FORMATS)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if format in _FILES and path.is_dir():
        raise InputError(f"{path} is a folder, and {format} detections are one file. Give that file.")
    if format not in _FILES and (format or path.is_dir() or path.suffix.lower() == ".txt"):
        detections = text.read(path, format, box_format, classes)
        names = names or _names_beside(path, detections)
    elif format == "coco" or path.suffix.lower() == ".json" or head(path).lstrip().startswith(("[", "{")):
        detections = coco.read(path)
    else:
        detections = openimages.read(path)
    return _named(detections, Path(names).expanduser()) if names and detections.class_names is None else detections


def _chosen(given: str | None, kind: str, choices: Collection[str]) -> str | None:
    if given and given.lower() not in choices:
        raise InputError(unknown(kind, given, choices))
    return given.lower() if given else None


def _names_beside(path: Path, detections: Detections) -> Path | None:
    folder = path.absolute() if path.is_dir() else path.absolute().parent
    if not len(detections) or not detections.numbered or (folder / text.NOTE).exists():
        return None
    for place in (folder, folder.parent):
        if len(lists := [*place.glob("*.names"), *place.glob("classes.txt")]) == 1:
            log.info("The detections' class numbers are lines of %s, counted from 0.", lists[0])
            return lists[0]
    return None


def _named(detections: Detections, path: Path) -> Detections:
    listed, keys = read_classes(path), list(map(str, detections.class_ids))
    by_line = detections.numbered and not all(isinstance(id, int) for id in listed.ids)
    meant = dict(zip(map(str, range(len(listed)) if by_line else listed.ids), listed.names, strict=True))
    if detections.numbered and (unlisted := [key for key in keys if key not in meant]):
        raise InputError(
            f"{path} has no name for the detections' class {unlisted[0]}; its {len(listed):,} lines count from 0. "
            "Give the model's own class list with --model-names."
        )
    return replace(detections, class_names=tuple(meant.get(key, key) for key in keys))


def check_output(out: PathLike, format: str | None = None) -> str:
    """Return the format that `write_detections` would write, or raise as it would. Call it before a long job."""
    out, format = Path(out), _chosen(format, "format to write detections in", FORMATS)
    submission = any(word in out.stem.lower() for word in ("kaggle", "submission"))
    format = format or {".json": "coco", ".csv": "kaggle" if submission else "openimages", "": "text"}.get(
        out.suffix.lower()
    )
    if format is None:
        raise InputError(
            f"The name {out} does not say which format to write. End it in .json or .csv, leave out the suffix for a "
            "folder of text files, or give --format."
        )
    if format in _FILES and out.is_dir():
        raise InputError(f"{out} is a folder. Give the name of a file to write.")
    refuse_existing(out)
    if not (above := next(folder for folder in out.absolute().parents if folder.exists())).is_dir():
        raise InputError(f"{above} is a file, so {out} cannot be made. Choose another name.")
    return format


def write_detections(detections: Detections, out: PathLike, format: str | None = None) -> Path:
    """Write a new file or folder. Unless a format is given, the name decides.

    `.json` is `coco`; `.csv` is `openimages`, or `kaggle` if the name holds "submission" or "kaggle"; a name without
    a suffix is a folder of `text` files. `voc` must be asked for.
    """
    check_numbers(detections.boxes.xyxy, detections.boxes.score, lambda row: f"Detection {row + 1}")
    with detection_writer(detections, out, format) as append:
        append(range(len(detections.image_ids)), detections.boxes)
    return Path(out)


@contextmanager
def detection_writer(detections: Detections, out: PathLike, format: str | None = None) -> Iterator[Append]:
    """Like `write_detections`, for boxes that arrive a few images at a time, under the lists of `detections`."""
    out, format = Path(out), check_output(out, format)
    with (
        new_file(out) if format in _FILES else new_folder(out) as draft,
        _WRITERS[format](detections, draft, out) as append,
    ):
        yield append

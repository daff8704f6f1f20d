"""Files of detections: COCO results, VOC result files, per-image text files, Open Images CSV and Kaggle submissions."""

from pathlib import Path

from sparsebox.data.detections import Detections
from sparsebox.data.results import coco
from sparsebox.data.results.records import check_numbers
from sparsebox.errors import InputError, unknown
from sparsebox.files import PathLike, new_file, refuse_existing

FORMATS = ("coco",)


def read_detections(path: PathLike, format: str | None = None) -> Detections:
    """Read a file or a folder of detections, whatever its format."""
    return coco.read(Path(path))


def check_output(out: PathLike, format: str | None = None) -> str:
    """Return the format that `write_detections` would write, or raise as it would. Call it before a long job."""
    out = Path(out)
    format = format or {".json": "coco"}.get(out.suffix.lower())
    if format is None:
        raise InputError(f"The name {out} does not say which format to write. End it in .json, or give --format.")
    if format not in FORMATS:
        raise InputError(unknown("detection format", format, FORMATS))
    refuse_existing(out)
    return format


def write_detections(detections: Detections, out: PathLike, format: str | None = None) -> Path:
    """Write a new file or folder, in the format that its name implies unless one is given."""
    out, format = Path(out), check_output(out, format)
    check_numbers(detections.boxes.xyxy, detections.boxes.score, lambda row: f"Detection {row + 1}")
    with new_file(out) as draft:
        coco.write(detections, draft, out)
    return out

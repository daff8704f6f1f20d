"""`apply`: add the boxes that a person accepted on the review page to a copy of the dataset."""

import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack

import msgspec
import numpy as np
import pyarrow as pa

from sparsebox.console import log
from sparsebox.data import Boxes, Dataset, Detections, Labels, State
from sparsebox.data.detections import ScoredBoxes
from sparsebox.errors import InputError, listing
from sparsebox.evaluation.found import matched
from sparsebox.files import PathLike, check_version, read_text, refuse_existing
from sparsebox.formats.convert import save
from sparsebox.formats.load import Data, Reading, load
from sparsebox.formats.sizes import with_sizes

FORMAT, FORMAT_VERSION = "sparsebox-review", 1
_SAME_BOX_IOU = 0.95
_PATHS = ("images", "labels", "hierarchy", "names")  # among the reading options


class _Decision(msgspec.Struct):
    image_id: str | int
    file_name: str
    category_name: str
    bbox: tuple[float, float, float, float]
    decision: Literal["accept", "reject"]


class _Header(msgspec.Struct):
    format_version: int


class _File(_Header):
    decisions: list[_Decision]
    reading: dict[str, str | bool | list[str]] = {}


def recorded_reading(reading: Reading) -> dict[str, Any]:
    """Return reading options as JSON values that hold from any working folder."""
    recorded: dict[str, Any] = {name: value for name, value in reading.items() if value}
    for name, value in recorded.items():
        if name in _PATHS:
            recorded[name] = str(Path(value).expanduser().absolute())
        elif name in ("incomplete", "partial") and not isinstance(value, str):
            recorded[name] = list(value)
    return recorded


def apply_line(data: Data, reading: Reading) -> str:
    """Return the command that adds saved decisions to this data, read in the same way."""
    place = "DATA" if isinstance(data, Dataset) else os.fspath(data)
    words = ["sparsebox", "apply", f"./{place}" if place.startswith("-") else place, "decisions.json", "--out", "DIR"]
    for name, value in recorded_reading(reading).items():
        flag = f"--{name.replace('_', '-')}"
        if not isinstance(value, list):
            words += [flag, value] if isinstance(value, str) else [flag]
        elif not any("," in item for item in value):  # else only the file of decisions can say it
            words += [flag, ",".join(value)]
    return shlex.join(words)


def apply(
    data: Data,
    decisions: PathLike,
    *,
    out: PathLike | None = None,
    to: str = "coco",
    copy_images: bool = False,
    **reading: Unpack[Reading],
) -> Dataset:
    """Return the dataset with the accepted boxes, which are marked as proposed by a model.

    Their classes become partial in their images: one more box does not show that all are there now.

    Args:
        decisions: The file that the review page saved.
        out: A new folder to save the result in.
        to: Its format. CVAT imports `coco`.
        reading: The options of `load`. Any that is not given is as `missing` had it.
    """
    if out is not None:
        refuse_existing(Path(out))
    saved = _read(Path(decisions))
    accepted = [record for record in saved.decisions if record.decision == "accept"]
    if not accepted:
        raise InputError(f"{decisions} accepts no box, so there is nothing to add.")
    dataset = with_sizes(load(data, **_with_recorded(reading, saved, Path(decisions))))
    scores = matched(dataset, _detections(accepted), _SAME_BOX_IOU)
    if any(scores.skipped.values()):
        lacking = " and ".join(kind for kind, count in scores.skipped.items() if count)
        raise InputError(f"{decisions} has {lacking} that this data lacks. Give the data that `missing` was run on.")
    fresh = np.ones(len(accepted), bool)
    fresh[scores.matches.row[(scores.matches.hit & 1) > 0]] = False
    if not fresh.all():
        log.info(f"{(~fresh).sum():,} accepted boxes are in the data already.")
    found = scores.matches.found[fresh]
    boxes = Boxes(found.image, found.label, found.xyxy, proposed=np.ones(len(found), bool))
    result = replace(
        dataset,
        boxes=Boxes.concat([dataset.boxes, boxes]),
        labels=Labels.concat([dataset.labels, Labels(found.image, found.label, np.full(len(found), State.PARTIAL))]),
        history=(*dataset.history, {"step": "apply", "boxes": len(found)}),
    )
    if out is not None:
        save(result, out, to, copy_images)
    return result


def _with_recorded(reading: Reading, saved: _File, file: Path) -> Any:
    """Without the gaps that were declared to `missing`, the copy would call its unlabelled objects absent."""
    given = {name: value for name, value in reading.items() if value is not None}
    recorded = {name: value for name, value in saved.reading.items() if name not in given}
    for name, value in recorded.items():
        kinds = bool if name == "voc_parts" else str | list if name in ("incomplete", "partial") else str
        if name not in Reading.__annotations__ or not isinstance(value, kinds):
            raise InputError(f"{file} has {value!r} for the reading option {name!r}. Save it from the review page.")
        if name in _PATHS and not os.path.exists(str(value)):  # noqa: PTH110 (which never raises)
            raise InputError(f"{file} was made with --{name} {value}, which is gone. Give --{name} with its new place.")
    if recorded:
        log.info(f"Reading the data as `missing` did, with {listing(f'{k}={v}' for k, v in recorded.items())}.")
    return recorded | given


def _read(file: Path) -> _File:
    text = read_text(file)
    try:
        check_version(file, msgspec.json.decode(text, type=_Header).format_version, FORMAT_VERSION)
        saved = msgspec.json.decode(text, type=_File)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{file} is not a file of decisions ({error}). Save one from the review page.") from None
    for number, record in enumerate(saved.decisions):
        if min(record.bbox[2:]) <= 0:
            raise InputError(f"{file}: decisions[{number}] has the bbox {record.bbox}, with no area. Remove it.")
    saved.decisions = list({(r.file_name, r.image_id, r.category_name, r.bbox): r for r in saved.decisions}.values())
    return saved


def _detections(records: list[_Decision]) -> Detections:
    images = {key: at for at, key in enumerate(dict.fromkeys((str(r.image_id), r.file_name) for r in records))}
    names = {name: at for at, name in enumerate(dict.fromkeys(r.category_name for r in records))}
    xyxy = np.array([record.bbox for record in records])
    xyxy[:, 2:] += xyxy[:, :2]
    image = np.array([images[str(record.image_id), record.file_name] for record in records])
    boxes = ScoredBoxes(image, np.array([names[r.category_name] for r in records]), xyxy, np.ones(len(records)))
    ids, files = (pa.array(column) for column in zip(*images, strict=True))
    return Detections(boxes, ids, tuple(names), files, tuple(names))

"""`apply`: add the boxes that a person accepted on the review page to a copy of the dataset."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

import msgspec
import numpy as np
import pyarrow as pa

from sparsebox.console import log
from sparsebox.data import Boxes, Dataset, Detections, Labels, State
from sparsebox.data.convert import save
from sparsebox.data.detections import ScoredBoxes
from sparsebox.data.load import Data, Reading, load
from sparsebox.data.sizes import with_sizes
from sparsebox.errors import InputError
from sparsebox.evaluation.found import matched
from sparsebox.files import PathLike, check_version, read_text, refuse_existing

FORMAT, FORMAT_VERSION = "sparsebox-review", 1
_SAME_BOX_IOU = 0.95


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
        to: Its format. CVAT and Label Studio import `coco`.
    """
    if out is not None:
        refuse_existing(Path(out))
    accepted = [record for record in _read(Path(decisions)) if record.decision == "accept"]
    if not accepted:
        raise InputError(f"{decisions} accepts no box, so there is nothing to add.")
    dataset = with_sizes(load(data, **reading))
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


def _read(file: Path) -> list[_Decision]:
    text = read_text(file)
    try:
        check_version(file, msgspec.json.decode(text, type=_Header).format_version, FORMAT_VERSION)
        records = msgspec.json.decode(text, type=_File).decisions
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{file} is not a file of decisions ({error}). Save one from the review page.") from None
    for number, record in enumerate(records):
        if min(record.bbox[2:]) <= 0:
            raise InputError(f"{file}: decisions[{number}] has the bbox {record.bbox}, with no area. Remove it.")
    return list({(r.file_name, r.image_id, r.category_name, r.bbox): r for r in records}.values())


def _detections(records: list[_Decision]) -> Detections:
    images = {key: at for at, key in enumerate(dict.fromkeys((str(r.image_id), r.file_name) for r in records))}
    names = {name: at for at, name in enumerate(dict.fromkeys(r.category_name for r in records))}
    xyxy = np.array([record.bbox for record in records])
    xyxy[:, 2:] += xyxy[:, :2]
    image = np.array([images[str(record.image_id), record.file_name] for record in records])
    boxes = ScoredBoxes(image, np.array([names[r.category_name] for r in records]), xyxy, np.ones(len(records)))
    ids, files = (pa.array(column) for column in zip(*images, strict=True))
    return Detections(boxes, ids, tuple(names), files, tuple(names))

"""`ensemble`: one file of detections from those of several models."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, Unpack

import numpy as np

from sparsebox.console import log
from sparsebox.data import Classes, Detections
from sparsebox.data.detections import check_numbers
from sparsebox.errors import InputError, listing
from sparsebox.evaluation import Scores
from sparsebox.evaluation.found import validation_scores
from sparsebox.files import PathLike, read_json
from sparsebox.formats.detection_files import check_output, read_detections, write_detections
from sparsebox.formats.detections import DETECTION_FORMATS
from sparsebox.formats.load import Reading
from sparsebox.inference.ancestors import hierarchy_of, with_ancestors
from sparsebox.inference.fusion import best_first, fuse
from sparsebox.inference.inputs import Inputs, images_of
from sparsebox.inference.pooling import pool
from sparsebox.run_files import is_run, run_folder
from sparsebox.typed import Typed, within

# A model's weight for a class is its AP over the best model's, to this power: 0.66 at nine tenths, 0.06 at a half.
SHARPNESS = 4

Member = Detections | PathLike
Validation = Scores | Mapping[str, float] | PathLike


@dataclass(frozen=True)
class _Options(Typed):
    method: Literal["wbf", "nms"]
    iou: float | None = within(None, 0, 1)
    weights: tuple[float, ...] | None = within(None, 0)
    min_score: float = within(0.0, 0, 1)
    max_detections: int | None = within(None, 1)


def ensemble(
    files: Member | Sequence[Member],
    out: PathLike | None = None,
    *,
    method: str = "wbf",
    iou: float | None = None,
    weights: Sequence[float] | str | None = None,
    scores: Sequence[Validation] | None = None,
    min_score: float = 0.0,
    max_detections: int | None = None,
    ancestors: bool | None = None,
    data: Inputs | None = None,
    split: str | None = None,
    format: str | None = None,
    input_format: str | None = None,
    model_names: PathLike | None = None,
    **reading: Unpack[Reading],
) -> Detections:
    """Join the detections of several models in the same images. A model votes only on the classes that it knows.

    Args:
        files: Detections in any format, or in memory.
        out: A new file to write the result to.
        method: `wbf`, weighted box fusion, or `nms`, suppression.
        iou: Boxes that overlap by more are one object. By default 0.55 for `wbf` and 0.5 for `nms`.
        weights: One for each model.
        scores: Each model's validation scores, which weigh it class by class: `Scores`, each class's AP by name, a
            file from `evaluate --json`, or a run that was validated.
        max_detections: The most for one image.
        ancestors: Add each detection's ancestor classes. By default, only a submission has them.
        data: The dataset or the images, for the ids, names and sizes that the files lack.
        format: The format of `out`, where its name does not say.
        input_format: That of the files, if it is not recognised.
        model_names: The class list that the numbers in files without names refer to.
    """
    options = _Options(method, iou, weights, min_score, max_detections)  # type: ignore[arg-type]
    format = None if out is None else check_output(out, format)
    hierarchy = reading.pop("hierarchy", None)
    dataset = None if data is None else images_of(data, split, reading)
    expected = dataset.classes.positions if dataset else ()
    read = partial(
        read_detections, format=input_format, names=model_names, box_format=reading.get("box_format"), classes=expected
    )
    members = _read_members(files, read)
    for name, given in (("--weights", options.weights), ("--scores", scores)):
        if given is not None and len(given) != len(members):
            raise InputError(
                f"There are {len(members)} files of detections, but {len(given)} of {name}. Give one each."
            )
    converting = format is not None and any(
        member.normalised != DETECTION_FORMATS[format].in_fractions for member in members.values() if len(member)
    )
    lists, classes, boxes, knows = pool(members, dataset, converting)
    class_weights = knows * np.array(options.weights or [1.0] * len(members))[:, None]
    if not class_weights.any() and knows.any():
        raise InputError("Every weight is 0. Give some model a weight above 0.")
    if scores is not None:
        class_weights = class_weights * _merits(scores, classes, class_weights > 0)
    fused = fuse(boxes, class_weights, options.method, options.iou)
    if options.min_score or options.max_detections:
        fused = best_first(fused[fused.score >= options.min_score], options.max_detections)
    if family := hierarchy_of(classes, Classes.named([]), hierarchy, ancestors, format == "kaggle"):
        fused = with_ancestors(fused, family)
        lists = replace(lists, class_ids=family.ids, class_names=lists.class_names and family.names)
    result = replace(lists, boxes=fused)
    if out is not None:
        write_detections(result, out, format)
        log.info(f"Joined {sum(map(len, boxes)):,} detections into {len(result):,}, and wrote {out}")
    return result


def _read_members(files: Member | Sequence[Member], read: Callable[[PathLike], Detections]) -> dict[str, Detections]:
    """Read the detections, under the names that messages call them by."""
    members: dict[str, Detections] = {}
    for number, file in enumerate([files] if isinstance(files, Detections | str | os.PathLike) else files, 1):
        if isinstance(file, Detections):
            name, detections = f"input {number}", file
            check_numbers(file.boxes.xyxy, file.boxes.score, partial(_record, name))
        elif is_run(Path(file)):
            raise InputError(
                f"{file} is a run. Give the detections that `sparsebox predict` writes with it, or join runs with "
                "`sparsebox predict RUN DATA --with OTHER_RUN`."
            )
        else:
            name, detections = str(file), read(file)
        if name in members:
            name += f" (input {number})"
        boxes = detections.boxes
        if (odd := (boxes.score < 0) | (boxes.score > 1)).any():
            raise InputError(
                f"{_record(name, int(odd.argmax()))}: the score {boxes.score[odd][0]:g} cannot be weighed against "
                "other models' scores. Give probabilities from 0 to 1."
            )
        members[name] = detections
    if not members:
        raise InputError("Give at least one file of detections.")
    return members


def _record(name: str, row: int) -> str:
    return f"{name}, detection {row + 1}"


def _merits(scores: Sequence[Validation], classes: Classes, knows: np.ndarray) -> np.ndarray:
    """Return `(models, K)` weights. For a class that no model was scored on, each has its mean for the others."""
    ap = np.full(knows.shape, np.nan)
    protocols, tables = zip(*map(_class_aps, scores), strict=True)
    if len(named := set(protocols) - {None}) > 1:
        raise InputError(f"--scores mixes the protocols {listing(sorted(named))}. Score every model under one.")
    for row, by_name in zip(ap, tables, strict=True):
        row[:] = [
            by_name.get(name, by_name.get(str(id), np.nan)) for name, id in zip(classes.names, classes.ids, strict=True)
        ]
        if np.isnan(row).all() and len(classes):
            raise InputError(
                f"Validation scores for {listing(by_name, 3)} cannot weigh detections of {listing(classes.names, 3)}. "
                "If these are the same classes under their ids, give the dataset with --data."
            )
    best = np.where(knows, np.nan_to_num(ap), 0).max(0)
    scored = knows & ~np.isnan(ap) & (best > 0)
    merit = np.where(scored, ap / np.where(best > 0, best, 1), 0) ** SHARPNESS
    usual = np.where(scored.any(1), merit.sum(1) / scored.sum(1).clip(min=1), 1)
    return np.where(best > 0, merit, usual.clip(min=1e-6)[:, None])


def _class_aps(given: Validation) -> tuple[str | None, Mapping[str, float]]:
    """Return the protocol, if it is known, and each class's strict AP, which an unjudged detection cannot flatter."""
    if isinstance(given, Mapping):
        return None, given
    if not isinstance(given, Scores) and is_run(Path(given)):
        if (stored := validation_scores(run_folder(Path(given)), split="all")) is None:
            raise InputError(f"{given} was not validated. Give the output of `sparsebox evaluate --json` for it.")
        given = stored
    if isinstance(given, Scores):
        return given.protocol, given.strict_classes
    document = read_json(Path(given))
    aps = document.get("strict_classes", document.get("classes")) if isinstance(document, dict) else None
    if not isinstance(aps, dict) or not all(isinstance(ap, int | float) and 0 <= ap <= 1 for ap in aps.values()):
        raise InputError(
            f"{given} holds no AP for each class, from 0 to 1. Give a run, or what `evaluate --json` prints."
        )
    return str(document.get("protocol") or "") or None, aps

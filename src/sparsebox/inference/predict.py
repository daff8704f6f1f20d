"""`predict`: detections for files, folders and datasets."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack, overload

import numpy as np

from sparsebox.console import log
from sparsebox.data import Detections
from sparsebox.data.detections import ScoredBoxes
from sparsebox.distributed import group
from sparsebox.distributed.launch import launch
from sparsebox.errors import InputError, counted
from sparsebox.files import PathLike, refuse_existing
from sparsebox.formats import datasets, detections
from sparsebox.formats.convert import save
from sparsebox.formats.detection_files import check_output, detection_writer
from sparsebox.formats.load import Reading
from sparsebox.formats.writing.detections import Append
from sparsebox.inference.ancestors import hierarchy_of, most_specific, with_ancestors
from sparsebox.inference.detect import detect_in_parts, no_detections
from sparsebox.inference.inputs import Inputs, images_of
from sparsebox.inference.model import load_model
from sparsebox.inference.outputs import as_labels, save_drawings
from sparsebox.inference.predictor import MIN_SCORE, SCALES, Models, Predictor


@dataclass(frozen=True)
class _Outputs:
    out: Path | None
    format: str | None
    to: str | None
    draw: Path | None

    def checked(self) -> "_Outputs":
        """Refuse what could not be written, before the work. Returns the outputs with their formats spelled out."""
        if self.draw:
            refuse_existing(self.draw)
            first, second = sorted(path.resolve() for path in (self.draw, self.out or self.draw))
            if self.out and second.is_relative_to(first):
                raise InputError(f"--out {self.out} and --draw {self.draw} overlap. Give each a place of its own.")
        if self.to:
            if self.format or not self.out:
                raise InputError("--to writes labels as a dataset. Give a new folder with --out, and no --format.")
            refuse_existing(self.out)
            return replace(self, to=datasets.check_format(self.to))
        if str(self.format).lower() in set(datasets.writable()) - set(detections.writable()):
            raise InputError(f"--format is for files of detections. For labels, give --to {self.format}.")
        return replace(self, format=check_output(self.out, self.format) if self.out else None)


@overload
def predict(run: Models, data: Inputs, out: None = None, **options: Any) -> Detections: ...
@overload
def predict(run: Models, data: Inputs, out: PathLike, **options: Any) -> Path: ...
def predict(  # type: ignore[misc]
    run: Models,
    data: Inputs,
    out: PathLike | None = None,
    *,
    split: str | None = None,
    format: str | None = None,
    to: str | None = None,
    copy_images: bool = False,
    draw: PathLike | None = None,
    min_score: float | None = None,
    max_detections: int | None = None,
    tta: bool = False,
    flip: bool | None = None,
    scales: Sequence[float] | str | None = None,
    ancestors: bool | None = None,
    device: str = "auto",
    precision: str = "auto",
    devices: int = 1,
    **reading: Unpack[Reading],
) -> Detections | Path:
    """Detect objects. Returns the detections, or with `out` its path: they are then written as they are found.

    Args:
        run: A run's folder, its model file, a loaded model, or a list of these to fuse their detections.
        data: A dataset, a folder of images, an image, or a list of images and folders.
        out: A new file to write them to; `.json` is COCO results.
        split: The split of a dataset; by default all of its images.
        format: The format of `out`, where its name does not say.
        to: Write the folder `out` as a dataset in this format, with the confident detections as its labels.
        copy_images: Copy the images into that dataset.
        draw: A new folder for pictures of the confident detections.
        min_score: One threshold for all outputs. By default, labels and pictures take each class's from the model,
            and detections keep the weak ones too.
        max_detections: The most for one image; by default the model's own limit.
        tta: Test-time augmentation, over flips and three scales. `flip` and `scales` choose the views one by one.
        ancestors: Add each detection's ancestor classes. By default, only a submission has them.
        devices: Divide the images among this many processes. Under `torchrun`, leave it out.
    """
    if devices != 1:
        options = {name: value for name, value in locals().items() if name not in ("devices", "reading")}
        if any(isinstance(member, Predictor) for member in (run if isinstance(run, list | tuple) else [run])):
            raise InputError("A loaded model stays on its one device. For several, give the run's folder.")
        return launch(partial(predict, **options, **reading), devices, device)
    group.join(share_callers=False)
    outputs = group.first(
        _Outputs(None if out is None else Path(out), format, to, Path(draw) if draw else None).checked
    )
    hierarchy = reading.pop("hierarchy", None)
    dataset = images_of(data, split, reading)
    model = load_model(run, device, precision)
    if tta or flip or scales:
        model = model.augmented(tta if flip is None else flip, scales or (SCALES if tta else [1]))
    classes = model.classes
    family = hierarchy_of(classes, dataset.classes, hierarchy, ancestors, outputs.format == "kaggle")
    empty = no_detections(family or classes, dataset)
    thresholds = np.array(list(model.thresholds.values())) if min_score is None else np.full(len(classes), min_score)
    lowest = min(MIN_SCORE, *thresholds) if min_score is None else min_score

    found, sure, readable, count = [empty.boxes], [empty.boxes], np.ones(len(dataset), bool), 0
    with _shared_writer(empty, None if outputs.to else outputs.out, outputs.format) as append:
        for images, boxes, unreadable in detect_in_parts(model, dataset, empty, lowest, max_detections):
            readable[unreadable] = False
            if outputs.to or outputs.draw:
                sure.append(boxes[boxes.score >= thresholds[boxes.label]])
            boxes = with_ancestors(boxes, family) if family else boxes
            append(images, boxes)
            found += [boxes] if outputs.out is None else []
            count += len(boxes)
    done = counted(readable.sum(), "image")
    if outputs.out and not outputs.to:
        log.info(f"Wrote {counted(count, 'detection')} in {done} to {outputs.out}")

    def keep() -> None:
        boxes = most_specific(ScoredBoxes.concat(sure), classes)
        if outputs.to and outputs.out:
            sized = replace(dataset, images=replace(dataset.images, size=empty.image_sizes))  # type: ignore[arg-type]
            note = {"step": "predict", "thresholds": dict(zip(classes.names, thresholds.tolist(), strict=True))}
            save(as_labels(boxes, classes, sized, note).select(readable), outputs.out, outputs.to, copy_images)
            log.info(f"Wrote {counted(len(boxes), 'box')} as the labels of {done} to {outputs.out}")
        if outputs.draw:
            save_drawings(boxes, classes, dataset, np.flatnonzero(readable), outputs.draw)
            log.info(f"Drew {counted(len(boxes), 'detection')} on {done} in {outputs.draw}")

    group.first(keep)
    return outputs.out or replace(empty, boxes=ScoredBoxes.concat(found))


@contextmanager
def _shared_writer(empty: Detections, out: Path | None, format: str | None) -> Iterator[Append]:
    """Write in the first process alone. All get its errors."""
    with ExitStack() as stack:
        writers: list[Append] = []
        if out is not None:
            group.first(lambda: writers.append(stack.enter_context(detection_writer(empty, out, format))))
        yield lambda images, boxes: group.first(lambda: writers[0](images, boxes) if writers else None)
        group.first(stack.close)

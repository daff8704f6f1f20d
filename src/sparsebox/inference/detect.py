"""Running a model over the images of a dataset."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from sparsebox.console import log, progress
from sparsebox.data import Dataset, Detections
from sparsebox.data.detections import ScoredBoxes
from sparsebox.data.images import read_image
from sparsebox.errors import InputError, listing
from sparsebox.inference.model import MIN_SCORE, Model, Prepared

_READ_AHEAD = 32
_CONFIDENT = 0.3


def detect(
    model: Model, dataset: Dataset, min_score: float = MIN_SCORE, max_detections: int | None = None
) -> Detections:
    """Return the detections in every readable image, under the dataset's own image and class ids."""
    limit = max_detections or model.detector.architecture.max_detections
    sizes = dataset.images.size.copy()
    found: dict[int, ScoredBoxes] = {}
    crowded = []
    with progress() as bar:
        results = model.stream(_prepared(model, dataset), min_score, max_detections)
        for image, result in bar.track(results, len(dataset), description="Predicting"):
            sizes[image] = result.size
            found[image] = ScoredBoxes(np.full(len(result), image), result.labels, result.boxes, result.scores)
            if len(result) == limit and result.scores[-1] > _CONFIDENT:
                crowded.append(dataset.path(image).name)
    if crowded:
        log.warning(f"More than {limit} confident detections in {listing(crowded, 3)}. Raise --max-detections.")
    own, theirs = model.detector.classes, dict(zip(dataset.classes.names, dataset.classes.ids, strict=True))
    # A class that the dataset lacks must not take an id that means another class there.
    taken = set(theirs.values())
    ids = tuple(theirs.get(name, name if id in taken else id) for name, id in zip(own.names, own.ids, strict=True))
    boxes = ScoredBoxes.concat([ScoredBoxes.empty(), *(found[image] for image in sorted(found))])
    return Detections(boxes, dataset.images.id, ids, dataset.images.file, own.names, sizes)


def _prepared(model: Model, dataset: Dataset) -> Iterator[tuple[int, Prepared]]:
    """Decode and resize ahead of the model. An unreadable file is reported, and costs none of the others."""

    def prepare(image: int) -> Prepared:
        return model.prepare(read_image(dataset.path(image), tuple(dataset.images.size[image].tolist())))

    failures = []
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        ahead: deque[Future[Prepared]] = deque()
        for image in range(len(dataset)):
            ahead.extend(
                pool.submit(prepare, i) for i in range(image + len(ahead), len(dataset))[: _READ_AHEAD - len(ahead)]
            )
            try:
                yield image, ahead.popleft().result()
            except InputError as error:
                failures.append(str(error))
    if failures and len(failures) == len(dataset):
        raise InputError(failures[0])
    if failures:
        log.warning(f"Skipped {len(failures):,} of {len(dataset):,} images:\n" + "\n".join(failures[:20]))

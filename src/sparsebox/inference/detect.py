"""Running a model over the images of a dataset."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from sparsebox.console import log, progress
from sparsebox.data import Dataset, Detections
from sparsebox.data.detections import ScoredBoxes
from sparsebox.data.images import read_image
from sparsebox.distributed import group
from sparsebox.errors import InputError, listing
from sparsebox.inference.model import MIN_SCORE, Model, Prepared
from sparsebox.ops.memory import reused_memory

_READ_AHEAD = 32
_JOIN_EVERY = 4096  # images, since a table for each takes more memory than its rows
_CONFIDENT = 0.3


class _Share(NamedTuple):
    boxes: ScoredBoxes
    sizes: np.ndarray
    failures: list[str]
    crowded: list[str]


def detect(
    model: Model, dataset: Dataset, min_score: float = MIN_SCORE, max_detections: int | None = None
) -> Detections:
    """Return the detections in every readable image, under the dataset's own image and class ids.

    In a group of processes, each takes every n-th image, and all get the whole result.
    """
    rows = range(group.rank(), len(dataset), group.size())
    shares = group.everyone(_detect_in(rows, model, dataset, min_score, max_detections))
    sizes, boxes = dataset.images.size.copy(), ScoredBoxes.concat([share.boxes for share in shares])
    for rank, share in enumerate(shares):
        sizes[rank :: len(shares)] = share.sizes
    failures = [cause for share in shares for cause in share.failures]
    if failures and len(failures) == len(dataset):
        raise InputError(failures[0])
    if failures:
        log.warning(f"Skipped {len(failures):,} of {len(dataset):,} images:\n" + "\n".join(failures[:20]))
    if crowded := [name for share in shares for name in share.crowded]:
        log.warning(f"Confident detections were cut off in {listing(crowded, 3)}. Raise --max-detections.")
    own, theirs = model.detector.classes, dict(zip(dataset.classes.names, dataset.classes.ids, strict=True))
    # A class that the dataset lacks must not take an id that means another class there.
    taken = set(theirs.values())
    ids = tuple(theirs.get(name, name if id in taken else id) for name, id in zip(own.names, own.ids, strict=True))
    boxes = boxes[np.argsort(boxes.image, kind="stable")]
    return Detections(boxes, dataset.images.id, ids, dataset.images.file, own.names, sizes)


def _detect_in(rows: range, model: Model, dataset: Dataset, min_score: float, max_detections: int | None) -> _Share:
    limit = max_detections or model.detector.architecture.max_detections
    joined, sizes, crowded = [ScoredBoxes.empty()], dataset.images.size.copy(), []
    found: list[ScoredBoxes] = []
    failures: list[str] = []
    with progress() as bar, reused_memory(model.device):
        results = model.stream(_prepared(rows, model, dataset, failures), min_score, max_detections)
        for image, result in bar.track(results, len(rows), description="Predicting"):
            sizes[image] = result.size
            found.append(ScoredBoxes(np.full(len(result), image), result.labels, result.boxes, result.scores))
            if len(found) == _JOIN_EVERY:
                joined.append(ScoredBoxes.concat(found))
                found.clear()
            if len(result) == limit and result.scores[-1] > _CONFIDENT:
                crowded.append(dataset.path(image).name)
    return _Share(ScoredBoxes.concat(joined + found), sizes[rows], failures, crowded)


def _prepared(rows: range, model: Model, dataset: Dataset, failures: list[str]) -> Iterator[tuple[int, Prepared]]:
    """Decode and resize ahead of the model. An unreadable file is added to `failures`, and costs none of the others."""

    def prepare(image: int) -> Prepared:
        return model.prepare(read_image(dataset.path(image), tuple(dataset.images.size[image].tolist())))

    with ThreadPoolExecutor(min(8, group.cores())) as pool:
        ahead: deque[Future[Prepared]] = deque()
        for at, image in enumerate(rows):
            ahead.extend(pool.submit(prepare, row) for row in rows[at + len(ahead) : at + _READ_AHEAD])
            try:
                yield image, ahead.popleft().result()
            except InputError as error:
                failures.append(str(error))

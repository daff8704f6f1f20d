"""Reading the data of a run that resumes, after some of its images may have been damaged or removed."""

from typing import Unpack

import numpy as np

from sparsebox.console import log
from sparsebox.data import Dataset
from sparsebox.data.images import read_size
from sparsebox.errors import InputError
from sparsebox.formats.load import Data, Reading, load
from sparsebox.training.batches.dataset import DetectionDataset
from sparsebox.training.storage import Run, summary


def resumed_data(
    run: Run, data: Data, split: str | None, **reading: Unpack[Reading]
) -> tuple[Dataset, DetectionDataset]:
    """Return the whole dataset and the examples to learn from.

    Some formats cannot be read without every image's header. If the data differs from the run's own copy of the labels
    only by images that cannot be opened, that copy is used, and training skips those images as usual.
    """
    try:
        whole = load(data, **reading)
        examples = DetectionDataset(whole, split)
        if run.fits(examples.data):
            return whole, examples
    except InputError:
        if (rescued := _rescued(run, data, split, reading)) is None:
            raise
        return rescued
    return _rescued(run, data, split, reading) or (whole, examples)


def _rescued(run: Run, data: Data, split: str | None, reading: Reading) -> tuple[Dataset, DetectionDataset] | None:
    if not run.labels.exists():
        return None
    stored, whole = load(run.labels), load(data, strict=False, **reading)
    intact, whole = _opens(stored), whole.select(_opens(whole))
    if not intact.any() or summary(stored.select(intact)) != summary(DetectionDataset(whole, split).data):
        return None
    log.warning(f"Some images can no longer be opened, {(~intact).sum():,} of them training images. They are skipped.")
    return whole, DetectionDataset(stored)


def _opens(dataset: Dataset) -> np.ndarray:
    opens = np.ones(len(dataset), bool)
    for image in range(len(dataset)):
        try:
            read_size(dataset.path(image))
        except InputError:
            opens[image] = False
    return opens

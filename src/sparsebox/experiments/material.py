"""The data of an experiment: the images to train on, and those to score on."""

from dataclasses import replace

import numpy as np

from sparsebox.data import Dataset
from sparsebox.data.load import Data, load
from sparsebox.data.relabel import only
from sparsebox.data.sizes import with_sizes
from sparsebox.errors import InputError, listing
from sparsebox.experiments.grid import Grid
from sparsebox.training.validation import unseen


def material(data: Data, grid: Grid) -> tuple[Dataset, Dataset]:
    """Return the training images with all their labels, and the truth to score against."""
    whole = load(data, **grid.reading())
    training = whole.training_rows(grid.split)
    name = grid.score_on or next((name for name in ("val", "test") if _scorable(whole, name, training)), None)
    if name is None:
        splits = f"only {listing(whole.splits)}" if whole.splits else "no splits"
        raise InputError(f"The data has {splits}, and no held-out boxes to score on. Make some with `sparsebox split`.")
    if grid.classes:
        whole = only(whole, whole.classes.mask(grid.classes))
        training = np.intersect1d(training, whole.boxes.image)
    trained, truth = replace(whole.select(training), splits={}), replace(whole.split(name), splits={})
    if not (fresh := unseen(truth, trained)).all():
        raise InputError(f"{(~fresh).sum():,} images of {name} are training images. Set `split` and `score_on` apart.")
    return with_sizes(trained), with_sizes(truth)


def _scorable(whole: Dataset, name: str, training: np.ndarray) -> bool:
    rows = whole.splits.get(name, training)
    return bool(np.isin(whole.boxes.image, rows).any() and not np.isin(rows, training).any())

"""The data of an experiment: the images to train on, and those to score on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparsebox.console import log
from sparsebox.data import Dataset
from sparsebox.data.dataset import split_name
from sparsebox.data.relabel import only
from sparsebox.errors import InputError, listing
from sparsebox.experiments.grid import Grid
from sparsebox.formats.load import Data, load
from sparsebox.formats.sizes import with_sizes
from sparsebox.tools.split import split
from sparsebox.training.validation import unseen


class GridDatasets(NamedTuple):
    """The training images with all their labels, the truth to score against, and that to weigh ensembles by."""

    trained: Dataset
    truth: Dataset
    tuning: Dataset | None


def grid_datasets(data: Data, grid: Grid) -> GridDatasets:
    """Read and divide a grid's data."""
    whole = load(data, **grid.reading())
    training = whole.training_rows(grid.split)
    candidates = [grid.score_on] if grid.score_on else [n for n in ("val", "test") if _scorable(whole, n, training)]
    if not candidates:
        splits = f"only {listing(whole.splits)}" if whole.splits else "no splits"
        raise InputError(f"The data has {splits}, and no held-out boxes to score on. Make some with `sparsebox split`.")
    if grid.classes:
        whole = only(whole, whole.classes.mask(grid.classes))
        training = np.intersect1d(training, whole.boxes.image)
    trained = replace(whole.select(training), splits={})
    for name in candidates:
        if both := len(np.intersect1d(whole.rows(name), training)):
            raise InputError(f"{both:,} images of {name} are training images. Set `split` and `score_on` apart.")
        truth = _without_copies(replace(whole.split(name), splits={}), name, trained, "training")
        if len(truth):
            break
    else:
        raise InputError(f"Every image of {name} is a copy of a training image. Hold some out with `sparsebox split`.")
    if all(ensemble.weights == "equal" for ensemble in grid.ensembles.values()):
        return GridDatasets(with_sizes(trained), with_sizes(truth), None)
    tune_on = grid.tune_on or "val"
    if split_name(tune_on) == split_name(name):
        halves = split(truth, val=0.5, seed=0)
        truth, tuning = (replace(halves.split(half), splits={}) for half in ("train", "val"))
        log.info(f"Half of {name} sets the ensembles' weights, so all rows are scored on the other half.")
    else:
        tuning = replace(whole.split(tune_on), splits={})
        shared = np.isin(whole.rows(tune_on), np.union1d(training, whole.rows(name))).any()
        tuning = _without_copies(_without_copies(tuning, tune_on, trained, "training"), tune_on, truth, "scored")
        if shared or not len(tuning):
            raise InputError(f"Images of {tune_on} are trained on or scored. Set `tune_on` to a split of its own.")
    return GridDatasets(with_sizes(trained), with_sizes(truth), with_sizes(tuning))


def _without_copies(dataset: Dataset, name: str, others: Dataset, kind: str) -> Dataset:
    if (fresh := unseen(dataset, others)).all():
        return dataset
    log.warning(f"Left {(~fresh).sum():,} of {len(fresh):,} images out of {name}, as they are copies of {kind} images.")
    return dataset.select(fresh)


def _scorable(whole: Dataset, name: str, training: np.ndarray) -> bool:
    rows = whole.splits.get(name, training)
    return bool(np.isin(whole.boxes.image, rows).any() and not np.isin(rows, training).any())

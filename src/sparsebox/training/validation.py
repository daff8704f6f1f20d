"""Choosing the images to validate on."""

import os
from pathlib import Path

import numpy as np

from sparsebox.console import log
from sparsebox.data import Classes, Dataset
from sparsebox.data.sizes import with_sizes
from sparsebox.errors import InputError, listing
from sparsebox.run_files import run_folder
from sparsebox.training.classes import restricted
from sparsebox.training.run import Run
from sparsebox.training.settings import Settings


def validation_images(whole: Dataset, given: Dataset | None, trained: Dataset) -> Dataset | None:
    """Return the `val` split of `given`, or all of it, else the `val` split of `whole`; never a trained image."""
    source = whole if given is None else given
    if "val" in source.splits:
        source = source.split("val")
    elif given is None:
        log.info("No validation: the data has no `val` split, and --val is not given.")
        return None
    elif len(source.splits) > 1:
        raise InputError(f"--val has no `val` split, only {listing(source.splits)}. Give a dataset of one split.")
    fresh = unseen(source, trained)
    if given is not None and not fresh.any():
        raise InputError("Every image of --val is a training image. Hold some out with `sparsebox split`.")
    if not fresh.all():
        log.warning(f"Left {(~fresh).sum():,} of {len(fresh):,} images out of validation, as they are trained on.")
    return _scorable(source.select(fresh))


def fit_for(validation: Dataset, classes: Classes, settings: Settings) -> Dataset | None:
    """Keep an expert's own classes, and leave out the images that the model which the run starts from has seen."""
    if settings.classes or settings.rarest:
        validation = restricted(validation, np.isin(validation.classes.names, classes.names))
    if (
        settings.from_run
        and (seen := Run(run_folder(Path(settings.from_run))).trained_on(with_sizes(validation))).any()
    ):
        log.warning(f"Left {seen.sum():,} of {len(seen):,} images out of validation, as {settings.from_run} saw them.")
        validation = validation.select(~seen)
    return _scorable(validation)


def note_unscored(validation: Dataset, classes: Classes, learned: np.ndarray) -> None:
    """Name the classes that only the model or only the validation boxes have. `learned` marks those of `classes`."""
    ours = [classes.names[label] for label in np.flatnonzero(learned)]
    boxed = validation.classes.implied_by(np.unique(validation.boxes.label))
    theirs = [validation.classes.names[label] for label in np.flatnonzero(boxed)]
    if names := listing(np.setdiff1d(ours, theirs), 5):
        log.info(f"These classes get no score, as they have no box in the validation images: {names}.")
    if names := listing(np.setdiff1d(theirs, ours), 5):
        log.warning(f"Boxed in the validation images but not in training, so their AP will be 0: {names}.")


def _scorable(dataset: Dataset) -> Dataset | None:
    """Return the dataset, unless it has no box to find."""
    if (dataset.boxes.regions | dataset.boxes.difficult).all():
        log.info("No validation: no held-out image has a box to score.")
        return None
    return dataset


def unseen(dataset: Dataset, trained: Dataset) -> np.ndarray:
    """Return a boolean for each image: whether its file is not among the trained ones."""
    seen = set(_real_paths(trained))
    return np.array([path not in seen for path in _real_paths(dataset)], bool)


def _real_paths(dataset: Dataset) -> list[str]:
    return [os.path.realpath(dataset.path(image)) for image in range(len(dataset))]

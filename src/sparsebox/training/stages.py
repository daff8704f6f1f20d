"""What methods with preparatory runs share: a held-out share of the training images, and a way to train."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sparsebox.data import Dataset, Detections
from sparsebox.data.split import split
from sparsebox.inference.detect import detect
from sparsebox.inference.model import MIN_SCORE, load_model
from sparsebox.training.settings import Settings

# Trains on all of a dataset in a folder. It continues or keeps the run that is there, which makes stages resumable.
Stage = Callable[[Dataset, Path, Settings], None]


def hold_out(dataset: Dataset, settings: Settings) -> Dataset:
    """Return the training images divided into `train` and `val`."""
    return split(replace(dataset, splits={}), val=settings.holdout, seed=settings.seed)


def detections_of(run: Path, dataset: Dataset, settings: Settings, min_score: float = MIN_SCORE) -> Detections:
    """Return what a finished run finds in a dataset."""
    return detect(load_model(run, settings.device, settings.precision), dataset, min_score)

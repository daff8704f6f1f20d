"""What methods with preparatory runs share: a held-out share of the training images, and a way to train."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsebox.data import Dataset
from sparsebox.distributed import group
from sparsebox.tools.split import split
from sparsebox.training.settings import Settings
from sparsebox.training.storage import Run
from sparsebox.training.validation import unseen

# Trains on all of a dataset in a folder. It continues or keeps the run that is there, which makes stages resumable.
Stage = Callable[[Dataset, Path, Settings], None]


def hold_out(dataset: Dataset, settings: Settings, stage: Path | None = None) -> Dataset:
    """Return the training images divided into `train` and `val`, with no copy of a picture on both sides.

    Args:
        stage: The folder of a run on the `train` share. If that run has begun, its division stands.
    """
    dataset = replace(dataset, splits={})
    return replace(dataset, splits=group.first(lambda: _shares(dataset, settings, stage)))


def _shares(dataset: Dataset, settings: Settings, stage: Path | None) -> Mapping[str, np.ndarray]:
    if stage is not None and (run := Run(stage)).record.exists():
        trained = dataset.select(listed := run.lists(dataset))
        if run.fits(trained) and (fresh := unseen(dataset, trained)).any():
            return {"train": np.flatnonzero(listed), "val": np.flatnonzero(fresh)}
    return split(dataset, val=settings.holdout, seed=settings.seed).splits

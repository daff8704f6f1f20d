"""The training loop."""

import math
import time
from typing import NamedTuple

import torch
from torch import Tensor

from sparsebox.console import log, progress
from sparsebox.data import Dataset
from sparsebox.errors import TrainingError, listing
from sparsebox.evaluation import Scores, evaluate
from sparsebox.inference.detect import detect
from sparsebox.inference.model import Model
from sparsebox.training.interrupts import stop_requests
from sparsebox.training.journal import Journal
from sparsebox.training.learner import Learner
from sparsebox.training.loader import DetectionLoader
from sparsebox.training.run import Run

_REMEDY = "Check these images and their boxes, or lower learning_rate."


class _Step(NamedTuple):
    images: Tensor
    losses: dict[str, Tensor]
    terms: dict[str, Tensor]


def fit(
    learner: Learner, loader: DetectionLoader, dataset: Dataset, validation: Dataset | None, run: Run, journal: Journal
) -> None:
    """Train from the journal's step to its last, with reports, validation and checkpoints on the way."""
    settings, first, steps = learner.settings, journal.step, journal.steps
    validations = min(settings.validations, -(-steps // len(loader.plan)))
    milestones = {round(steps * (number + 1) / validations) for number in range(validations)} | {steps}
    report_every = min(max(steps // 20, 1), 200)
    # Reading a loss back would stall a GPU, so there a few steps are read at once.
    read_every = 1 if learner.device.type == "cpu" else 20
    unread: list[_Step] = []
    began = saved = time.monotonic()

    loader.seek(first, steps)
    with progress() as bar, stop_requests() as stop:
        task = bar.add_task("Training", total=steps, completed=first)
        for step, batch in enumerate(loader, first + 1):
            unread.append(_Step(batch.indices, *learner.step(batch, step - 1, steps)))
            bar.advance(task)
            stopping, now = stop.is_set() and step < steps, time.monotonic()
            reporting = step % report_every == 0 or step in milestones
            saving = stopping or step in milestones or now - saved > 60 * settings.checkpoint_minutes
            if reporting or saving or len(unread) == read_every:
                _read(unread, journal, dataset)
                unread.clear()
            if reporting:
                left = (now - began) / (step - first) * (steps - step)
                journal.report(settings.learning_rate_at(step - 1, steps), left)
            if saving and not learner.is_finite():
                raise TrainingError(f"The weights are not finite after {_names(dataset, batch.indices)}. {_REMEDY}")
            try:
                if step in milestones and validation is not None:
                    journal.validated(_score(learner, validation))
            finally:
                if saving:
                    run.save({"learner": learner.state_dict(), "journal": journal.state_dict()})
                    saved = time.monotonic()
            if stopping:
                log.warning(f"Stopped after step {step:,}. Continue with the same command and --resume.")
                raise KeyboardInterrupt


def _score(learner: Learner, validation: Dataset) -> Scores:
    detections = detect(Model(learner.detector.eval(), learner.settings.precision), validation)
    learner.detector.train()
    return evaluate(validation, detections)


def _read(steps: list[_Step], journal: Journal, dataset: Dataset) -> None:
    """Fetch the figures of some steps in one transfer, and stop at the first whose loss is not finite."""
    figures = [value.double() for step in steps for value in (*step.losses.values(), *step.terms.values())]
    values = iter(torch.stack(figures).tolist())
    for step in steps:
        losses = {name: next(values) for name in step.losses}
        if not math.isfinite(sum(losses.values())):
            terms = ", ".join(f"{name} {value:.3g}" for name, value in losses.items())
            images = _names(dataset, step.images)
            raise TrainingError(f"The loss is not finite at step {journal.step + 1} ({terms}), on {images}. {_REMEDY}")
        journal.add(losses, {name: round(next(values)) for name in step.terms})


def _names(dataset: Dataset, images: Tensor) -> str:
    return listing((dataset.path(image) for image in images.tolist()), len(images))

"""The training loop."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from sparsebox.console import log, progress, quiet
from sparsebox.data import Dataset, Detections
from sparsebox.distributed import group
from sparsebox.distributed.interrupts import stop_requests
from sparsebox.errors import DivergedError, InputError, listing
from sparsebox.evaluation import Scores, evaluate
from sparsebox.inference.detect import detect
from sparsebox.inference.model import Model
from sparsebox.inference.model_file import About
from sparsebox.inference.predictor import MIN_SCORE
from sparsebox.pseudo_labels.thresholds import best_thresholds
from sparsebox.training.batches.loader import Batch, DetectionLoader
from sparsebox.training.learner import Learner
from sparsebox.training.metric_logger import MetricLogger
from sparsebox.training.storage import Run
from sparsebox.training.teachers.self_training import REVIEW_SCORE, SelfTraining

_REMEDY = "Check these images and their boxes, or lower learning_rate."


class _Step(NamedTuple):
    """One process's share of a step. The figures are tensors on the device until they are fetched."""

    images: list[int]
    unreadable: dict[int, str]
    losses: dict[str, Tensor]
    terms: dict[str, Tensor]


def fit(
    learner: Learner,
    loader: DetectionLoader,
    dataset: Dataset,
    validation: Dataset | None,
    coach: SelfTraining | None,
    run: Run,
    journal: MetricLogger,
) -> Detections | None:
    """Train from the journal's step to its last, with reports, reviews, validation and checkpoints, and save the model.

    Returns the finished model's detections in the validation images, if there are any.
    """
    settings, first, steps = learner.settings, journal.step, journal.steps
    validations = min(settings.validations, -(-steps // len(loader.plan)))
    milestones = {round(steps * (number + 1) / validations) for number in range(validations)} | {steps}
    reviews = coach.reviews(steps) if coach else set()
    report_every = min(max(steps // 20, 1), 200)
    # Reading a loss back would stall a GPU, so there a few steps are read at once.
    read_every = 1 if learner.device.type == "cpu" else 20
    old = settings.earlier_model
    unread: list[_Step] = []
    began = saved = time.monotonic()

    def batches() -> Iterator[Batch]:
        """Review after the checkpoint, and load no batch ahead of the changes that a review makes."""
        for start, end in pairwise([first, *sorted(step for step in {*reviews, steps} if step > first)]):
            if coach and start in reviews:
                journal.reviewed(coach.review(_detect(learner, dataset, REVIEW_SCORE)))
            loader.seek(start, end)
            yield from loader

    with progress() as bar, stop_requests() as stop:
        task = bar.add_task("Training", total=steps, completed=first)
        for step, batch in enumerate(batches(), first + 1):
            unread.append(_Step(batch.indices.tolist(), batch.unreadable, *learner.step(batch, step - 1, steps)))
            bar.advance(task)
            reporting = step % report_every == 0 or step in milestones or step in reviews
            if not reporting and len(unread) < read_every:
                continue
            # Signals and clocks differ between processes, so all follow any that wants to stop or to save.
            now = time.monotonic()
            own = _fetched(unread), stop.is_set(), now - saved > 60 * settings.checkpoint_minutes
            shares, stops, dues = zip(*group.everyone(own), strict=True)
            unread.clear()
            for parts in zip(*shares, strict=True):
                images = _record(parts, journal, dataset)
            stopping, too_many = any(stops) and step < steps, _too_many(journal, dataset, settings.max_unreadable)
            saving = stopping or too_many or step in milestones | reviews or any(dues)
            if reporting:
                left = (now - began) / (step - first) * (steps - step)
                journal.report(settings.learning_rate_at(step - 1, steps), left)
            if saving and not learner.is_finite():
                raise DivergedError(f"The weights are not finite after {_names(dataset, images)}. {_REMEDY}")
            try:
                if step in milestones and step < steps and validation is not None:
                    _validate(learner, validation, journal, old)
            finally:
                if saving and group.rank() == 0:
                    owners = {"learner": learner, "journal": journal, "coach": coach}
                    run.save({name: owner.state_dict() for name, owner in owners.items() if owner})  # type: ignore[attr-defined]
            if saving:
                group.everyone(None)  # A process that left before the checkpoint is whole would end the others.
                saved = time.monotonic()
            if too_many:
                raise InputError(too_many)
            if stopping:
                log.warning(f"Stopped after step {step:,}. Continue with the same command and --resume.")
                raise KeyboardInterrupt
        found = None if validation is None else _detect(learner, validation)
        group.first(lambda: _finish(learner, validation, found, run, journal, old))
        if any(group.everyone(stop.is_set())):  # too late to matter to this run, but not to those after it
            raise KeyboardInterrupt
        return found


def _detect(learner: Learner, dataset: Dataset, min_score: float = MIN_SCORE) -> Detections:
    learner.share_buffers()
    tuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False  # too many shapes to repay it
    detections = detect(Model(learner.detector.eval(), learner.settings.precision), dataset, min_score)
    torch.backends.cudnn.benchmark = tuning
    learner.detector.train()
    return detections


def _logged_scores(validation: Dataset, found: Detections, journal: MetricLogger, old: About | None) -> Scores:
    with quiet():  # The classes that one side lacks were named once, at the start.
        scores = evaluate(validation, found)
    journal.validated(scores, old.classes.positions if old else ())
    return scores


def _validate(learner: Learner, validation: Dataset, journal: MetricLogger, old: About | None) -> None:
    found = _detect(learner, validation)
    group.first(lambda: _logged_scores(validation, found, journal, old).map)  # not all the matches, to every process


def _finish(
    learner: Learner,
    validation: Dataset | None,
    found: Detections | None,
    run: Run,
    journal: MetricLogger,
    old: About | None,
) -> None:
    """Save the model, with each class's threshold from the last validation, or else from the `old` model."""
    names = learner.detector.classes.positions
    thresholds = dict(old.thresholds) if old else {}
    if validation is not None and found is not None:
        thresholds = best_thresholds(_logged_scores(validation, found, journal, old), thresholds)
        run.keep_validation(validation, found)
    run.finish(learner.detector, {name: score for name, score in thresholds.items() if name in names})
    log.info(f"{journal.summary()} The model is {run.model}")


def _fetched(steps: list[_Step]) -> list[_Step]:
    """Fetch the figures of some steps in one transfer."""
    figures = [value.double() for step in steps for value in (*step.losses.values(), *step.terms.values())]
    values = iter(torch.stack(figures).tolist())
    return [_Step(*step[:2], *({name: next(values) for name in own} for own in step[2:])) for step in steps]


def _record(parts: tuple[_Step, ...], journal: MetricLogger, dataset: Dataset) -> list[int]:
    """Add up the processes' shares of one step, and return its images. Stop if its loss is not finite."""
    losses, terms = Counter[str](), Counter[str]()
    for part in parts:
        losses.update(part.losses)
        terms.update({name: round(float(count)) for name, count in part.terms.items()})
        journal.skipped(part.unreadable)
    if not math.isfinite(losses.total()):
        figures = ", ".join(f"{name} {value:.3g}" for name, value in losses.items())
        guilty = [image for part in parts if not math.isfinite(sum(part.losses.values())) for image in part.images]
        raise DivergedError(
            f"The loss is not finite at step {journal.step + 1} ({figures}), on {_names(dataset, guilty)}. {_REMEDY}"
        )
    journal.add(dict(losses), terms)
    return [image for part in parts for image in part.images]


def _too_many(journal: MetricLogger, dataset: Dataset, share: float) -> str | None:
    """Return why the run must stop, if unreadable images pass their share. Unless that is 0, one always may."""
    if len(journal.unreadable) <= max(share * len(dataset), share > 0):
        return None
    return (
        f"{len(journal.unreadable):,} of {len(dataset):,} training images cannot be read, more than max_unreadable "
        f"({share:.0%}): {listing(journal.unreadable.values(), 3)} Repair them or raise that setting, and add --resume."
    )


def _names(dataset: Dataset, images: list[int]) -> str:
    return listing(map(dataset.path, images), len(images))

"""The course of a run: its checks, its teacher, its training and its model."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import torch

from sparsebox.console import log
from sparsebox.data import Dataset, Detections
from sparsebox.data.images import read_size
from sparsebox.distributed import group
from sparsebox.errors import InputError
from sparsebox.files import locked
from sparsebox.ops.memory import memory_advice, reused_memory
from sparsebox.run_files import PSEUDO_LABELS
from sparsebox.tools.checks import unboxed_advice
from sparsebox.training.batches.dataset import DetectionDataset
from sparsebox.training.batches.loader import DetectionLoader
from sparsebox.training.classes import with_chosen_classes
from sparsebox.training.learner import Learner
from sparsebox.training.loop import fit
from sparsebox.training.methods import choose_rules, has_learnable_gaps, learned_classes, with_parts
from sparsebox.training.metric_logger import MetricLogger
from sparsebox.training.preparation import machine_of, prepare
from sparsebox.training.search import search_rate
from sparsebox.training.settings import Settings
from sparsebox.training.storage import Run
from sparsebox.training.teachers.pseudo_labels import check_teacher, extra_boxes
from sparsebox.training.teachers.replay import keep_for_replay, with_earlier_images
from sparsebox.training.teachers.self_training import SelfTraining
from sparsebox.training.validation import fit_for, note_unscored


def train_stage(dataset: Dataset, folder: Path, settings: Settings) -> None:
    """Train on all of a dataset, without validation. A run that is in `folder` is continued, or kept if finished."""
    complete(Run(folder), DetectionDataset(replace(dataset, splits={})), settings, lambda: None)


def checked_method(dataset: Dataset, settings: Settings) -> Settings:
    """Return the settings with their parts map written out, or refuse a method that cannot run on these examples."""
    _check_trainable(dataset)
    dataset = with_chosen_classes(dataset, settings)
    settings = with_parts(dataset, settings)
    choose_rules(dataset, settings, torch.device("cpu"))
    check_teacher(dataset, settings)
    return settings


def complete(
    run: Run, examples: DetectionDataset, settings: Settings, held_out: Callable[[], Dataset | None]
) -> Detections | None:
    """Bring a run to its end, and return its detections in the validation images if it made any.

    All that can be checked is checked before the first file is written.
    """
    given, resuming = examples.data, group.first(run.record.exists)
    _check_trainable(given)
    dataset = with_chosen_classes(given, settings)
    if (joined := with_earlier_images(dataset, settings)) is not dataset:
        given = dataset = joined  # so that the run refuses to resume without them
    if dataset is not examples.data:
        examples = DetectionDataset(replace(dataset, splits={}))
        dataset = examples.data
    settings = with_parts(dataset, settings)
    with ExitStack() as stack:

        def lock() -> None:
            if not run.model.exists():
                stack.enter_context(locked(run.folder))

        if resuming:
            run.check_same(settings, given)
            group.first(lock)
            if group.first(run.model.exists):
                log.info(f"{run.folder} has finished already.")
                return None
        validation = held_out() if settings.validations else None
        if validation is not None:
            validation = fit_for(validation, dataset.classes, settings)
        learned = learned_classes(dataset, settings)
        if settings.teacher is None and (advice := unboxed_advice(dataset.classes, learned)):
            log.warning(advice)
        if validation is not None:
            note_unscored(validation, dataset.classes, learned)
        if not resuming:
            group.first(lambda: _check_files(dataset, validation))
        teacher = None if group.first((run.folder / PSEUDO_LABELS).exists) else check_teacher(dataset, settings)
        learner, loader, steps = prepare(examples, settings, fresh=not group.first(run.checkpoint.exists))
        if not resuming:
            group.first(lambda: run.create(settings, given, machine_of(learner)))
            group.first(lock)
        if not all(group.everyone(run.record.exists())):
            raise InputError(f"Not every machine sees {run.folder}. Put --out on a file system that they share.")

        group.first(lambda: keep_for_replay(run, dataset))
        if (extra := extra_boxes(dataset, settings, run.folder, train_stage, teacher)) is not None:
            examples.teach(extra)
        del teacher  # all the detections of a file
        if settings.search_rates:
            rate = search_rate(dataset, settings, run.folder, train_stage)
            learner.settings = replace(learner.settings, learning_rate=rate)
        return _train(run, examples, validation, learner, loader, steps)


def _train(
    run: Run,
    examples: DetectionDataset,
    validation: Dataset | None,
    learner: Learner,
    loader: DetectionLoader,
    steps: int,
) -> Detections | None:
    dataset, settings, coach = examples.data, learner.settings, None
    if "auto" in settings.methods and has_learnable_gaps(dataset):
        coach = SelfTraining(examples, loader, learner.criterion.rules, settings)
    if state := run.restore():
        learner.load_state_dict(state["learner"])
        if coach:
            coach.load_state_dict(state["coach"])
        log.info(f"Resuming after step {state['journal']['step']:,}.")
    journal = MetricLogger(None if group.rank() else run.folder, steps, state["journal"] if state else None)
    remedy = (
        f"Continue with --set accumulate={2 * settings.accumulate} (for `train`, also --resume), which takes each "
        "batch in smaller pieces. If those are single images, lower train_short_edge."
    )
    with closing(journal), memory_advice(remedy), reused_memory(learner.device):
        return fit(learner, loader, dataset, validation, coach, run, journal)


def _check_trainable(dataset: Dataset) -> None:
    regions = dataset.boxes.regions
    if regions.all():
        cause = f"all {len(regions):,} are flagged as crowds (`iscrowd`), groups or ignore regions"
        cause = cause if len(regions) else "the training images have none"
        raise InputError(f"No trainable boxes remain: {cause}. `sparsebox inspect` shows what was read.")


def _check_files(*datasets: Dataset | None) -> None:
    """Find a missing image before training rather than during it."""
    for dataset in filter(None, datasets):
        for path in map(dataset.path, range(len(dataset))):
            if not path.is_file():
                read_size(path)  # raises the usual message

"""Fitting a run to its data and its machine: the learner, the loader and the number of steps."""

from dataclasses import replace

import numpy as np
import torch

from sparsebox.console import log
from sparsebox.data import Dataset
from sparsebox.distributed import group
from sparsebox.errors import InputError, counted
from sparsebox.ops.compilation import can_compile
from sparsebox.ops.hardware import choose_device
from sparsebox.sampling.matching import BOXES_AT_ONCE
from sparsebox.training.batches.dataset import DetectionDataset
from sparsebox.training.batches.loader import DetectionLoader, start_worker
from sparsebox.training.learner import Learner, build_detector
from sparsebox.training.methods import choose_rules, remembered_classes
from sparsebox.training.settings import Settings

# Compiling takes minutes, which a run of fewer images would not win back.
_IMAGES_TO_REPAY_COMPILING = 40_000


def prepare(examples: DetectionDataset, settings: Settings, fresh: bool) -> tuple[Learner, DetectionLoader, int]:
    """Return the learner, its batches and the number of steps."""
    dataset, device = examples.data, choose_device(settings.device)
    on_gpu = device.type == "cuda"
    if device.index is not None:
        if group.size() > 1:
            raise InputError(f"All processes would share {device}. Leave out the device, and set CUDA_VISIBLE_DEVICES.")
        torch.cuda.set_device(device)  # Pinning memory would otherwise open the first GPU too.
    settings = _with_room_for(dataset, settings)
    steps = settings.total_steps(-(-len(dataset) // settings.batch_size))
    repays = on_gpu and steps * settings.batch_size / group.size() >= _IMAGES_TO_REPAY_COMPILING
    compiling = (repays if settings.compile == "auto" else settings.compile == "true") and can_compile(device)
    rules, remembered = choose_rules(dataset, settings, device), remembered_classes(dataset, settings)
    detector = build_detector(settings, dataset.classes, fresh)
    learner = Learner(detector, settings, rules, "inductor" if compiling else None, remembered)
    if on_gpu:
        torch.backends.cudnn.benchmark = True
    # On a CPU, decoding is a small share of a step, and workers would take cores from the network.
    workers = min(group.cores() - 1, 12) if on_gpu else 0
    loader = DetectionLoader(
        examples,
        settings.batch_size,
        short_edge=settings.train_short_edge,
        long_edge=settings.long_edge,
        flip=settings.flip,
        colour_jitter=settings.colour_jitter,
        repeat_below=settings.repeat_below,
        class_balance=settings.class_balance,
        seed=settings.seed,
        fill=True,
        canvases=4 if compiling else 8,
        box_step=BOXES_AT_ONCE if compiling else 1,
        num_workers=workers if settings.workers is None else settings.workers,
        pin_memory=on_gpu,
        worker_init_fn=start_worker,
        shard=(group.rank(), group.size()),
        skip_unreadable=True,
    )
    _describe(dataset)
    precision = f"{machine_of(learner)['precision']}{', compiled' * compiling}"
    place = f"{group.size()} x {device}" if group.size() > 1 else device
    length = f"{counted(steps, 'step')} of {counted(settings.batch_size, 'image')}"
    log.info(f"Preset {settings.preset}: {length} on {place}, {precision}")
    return learner, loader, steps


def _describe(dataset: Dataset) -> None:
    log.info(f"Data: {counted(len(dataset), 'image')}, {counted(len(dataset.boxes), 'box')}")
    bare = dataset.select(np.bincount(dataset.boxes.image, minlength=len(dataset)) == 0)
    if len(bare):
        extent = " for the classes verified there, and as unannotated for the others" * bool(bare.gaps().any())
        log.info(f"  Without a box: {counted(len(bare), 'image')}, taken as empty{extent}.")


def machine_of(learner: Learner) -> dict[str, str | int]:
    """Return what `auto` settings came to here, since runs of one recipe differ by these."""
    return {
        "device": torch.cuda.get_device_name(learner.device) if learner.device.type == "cuda" else "cpu",
        "precision": str(learner.precision).removeprefix("torch."),
        "processes": group.size(),
        "threads": torch.get_num_threads(),
    }


def _with_room_for(dataset: Dataset, settings: Settings) -> Settings:
    """Raise the limit on detections where images are crowded, so that it does not cut off real objects."""
    crowded = int(np.percentile(np.bincount(dataset.boxes.image), 99))
    return replace(settings, max_detections=max(settings.max_detections, min(2 * crowded, 10_000)))

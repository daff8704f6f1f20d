"""`train`: from a dataset and settings to a run."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from sparsebox.console import log
from sparsebox.data import Dataset
from sparsebox.distributed import group
from sparsebox.distributed.launch import launch
from sparsebox.errors import InputError
from sparsebox.files import PathLike, refuse_existing
from sparsebox.formats.load import Data, Reading, load
from sparsebox.reports.runs import run_report
from sparsebox.training.batches.dataset import DetectionDataset
from sparsebox.training.procedure import complete
from sparsebox.training.resuming import resumed_data
from sparsebox.training.settings import resolve
from sparsebox.training.storage import Run
from sparsebox.training.validation import validation_data, validation_images


def train(
    data: Data,
    out: PathLike,
    *,
    split: str | None = None,
    val: Data | None = None,
    val_complete: str | Sequence[str] | None = None,
    settings: PathLike | None = None,
    resume: bool = False,
    devices: int = 1,
    **options: Any,
) -> Path:
    """Train a detector, and return the run's folder, which `predict` and `load_model` take.

    Args:
        split: The split to learn from; by default `train`, else `trainval`, else the only one.
        val: A dataset to validate on; by default the `val` split of `data`.
        val_complete: Classes that the validation images label fully, though `incomplete` or `partial` names them.
        settings: A YAML file of settings, which overrides the preset.
        resume: Continue the run in `out` from its checkpoint.
        devices: Train in this many processes, each on a GPU or on a share of the CPU. Under `torchrun`, leave it out.
        options: Any option of `load`, and any setting, such as `method`, `preset`, `epochs` or `from_run`.
    """
    if devices != 1:
        options["val_complete"] = val_complete
        again = partial(train, data, out, split=split, val=val, settings=settings, resume=resume, **options)
        return launch(again, devices, options.get("device") or "auto")
    group.join()
    reading = cast(Reading, {name: options.pop(name) for name in Reading.__annotations__ if name in options})
    flags = {name: value for name, value in options.items() if value is not None}
    run = Run(Path(out))
    resuming = group.first(run.record.exists)
    if resuming and not resume:
        raise InputError(f"{run.folder} holds an earlier run. Add --resume to continue it, or choose another --out.")
    if not resuming:
        group.first(lambda: refuse_existing(run.folder))
    chosen = resolve(Path(settings) if settings else None, flags, run.saved_settings() if resuming else None)

    if resuming:
        whole, examples = resumed_data(run, data, split, **reading)
    else:
        whole = load(data, **reading)
        examples = DetectionDataset(whole, split)

    def held_out() -> Dataset | None:
        return validation_images(*validation_data(whole, data, val, reading, val_complete), examples.data, resuming)

    found = complete(run, examples, chosen, held_out)
    log.info(f"The report is {group.first(lambda: run_report(run.folder, found))}")
    return run.folder

"""From a grid to jobs.

A run's folder is named by a digest of its data and settings. So equal runs are trained once, within a grid and across
grids, a baseline is also its cells' teacher, and a changed grid can neither reuse a stale run nor overwrite one.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from sparsebox.console import quiet
from sparsebox.data import Dataset
from sparsebox.data.convert import save
from sparsebox.data.sparsify import sparsify
from sparsebox.errors import InputError
from sparsebox.experiments.grid import Grid
from sparsebox.experiments.jobs import Job
from sparsebox.run_files import MODEL
from sparsebox.training import DetectionDataset
from sparsebox.training.methods import with_parts
from sparsebox.training.procedure import check_method
from sparsebox.training.run import summary
from sparsebox.training.settings import MACHINE_SETTINGS, Settings

ALL_LABELS = "all labels"


class Cell(NamedTuple):
    """One entry of a table."""

    row: str
    alpha: float
    seed: int
    job: Job


@dataclass
class Plan:
    """The cells of a grid, and the jobs that fill them, each after those that it needs."""

    folder: Path
    truth: Path
    cells: list[Cell] = field(default_factory=list)
    jobs: dict[Path, Job] = field(default_factory=dict)

    def add(self, data: Path, settings: Settings, *, held_out: bool = False, scored: bool = True) -> Job:
        """Return the job that trains these settings, and add it and its teacher's unless they are known."""
        # Defaults are left out, so that a setting which a later release adds does not rename the runs.
        usual = asdict(Settings()) | {name: getattr(settings, name) for name in MACHINE_SETTINGS}
        decisive = {name: value for name, value in asdict(settings).items() if value != usual[name]}
        decisive |= {
            name: _content(Path(decisive[name])) for name in ("weights", "teacher") if _is_path(decisive.get(name))
        }
        kind = "calibration" if held_out else settings.method.replace(",", "+")
        run = self.folder / "runs" / f"{kind}-seed{settings.seed}-{_digest([data.name, decisive])}"
        needs = {}
        if "pseudo-label" in settings.methods and not settings.teacher:
            needs["teacher"] = self.add(data, settings.plain(), scored=False).run
            if settings.fitted_precisions():
                recipe = replace(settings.plain(), holdout=settings.holdout)
                needs["calibration"] = self.add(data, recipe, held_out=True, scored=False).run
        scored |= run in self.jobs and self.jobs[run].truth is not None
        self.jobs[run] = Job(data, run, settings, self.truth if scored else None, held_out, needs)
        return self.jobs[run]


def plan_grid(grid: Grid, flags: Mapping[str, Any], trained: Dataset, truth: Dataset, folder: Path) -> Plan:
    """Save the datasets, and refuse any cell that cannot run before the first one starts."""
    plan = Plan(folder, _stored(truth, folder, "truth"))
    if any(grid.alphas):
        complete = _stored(trained, folder, "alpha0")
        for seed in grid.seeds:
            plan.cells.append(Cell(ALL_LABELS, 0.0, seed, plan.add(complete, _of_cell(grid, None, flags, seed))))
    for alpha in grid.alphas:
        for seed in grid.seeds:
            thinned = sparsify(trained, alpha, classes=grid.thin, seed=seed, per_box=grid.per_box) if alpha else trained
            data, examples = _stored(thinned, folder, f"alpha{alpha:g}"), DetectionDataset(thinned).data
            for row in grid.methods:
                try:
                    with quiet():
                        settings = with_parts(examples, _of_cell(grid, row, flags, seed))
                        check_method(examples, settings)
                except InputError as error:
                    raise InputError(f"{row} cannot run at alpha {alpha:g}, seed {seed}: {error}") from None
                plan.cells.append(Cell(row, alpha, seed, plan.add(data, settings)))
    return plan


def _of_cell(grid: Grid, row: str | None, flags: Mapping[str, Any], seed: int) -> Settings:
    """Return a cell's settings, without those that its method does not read and that would set equal runs apart."""
    settings = replace(grid.settings_of(row, flags), seed=seed, validations=0)
    if not settings.methods & {"part-aware", "auto"}:
        settings = replace(settings, parts={}, tau=Settings.tau)
    return settings if "pseudo-label" in settings.methods else settings.without_pseudo_settings()


def _stored(dataset: Dataset, folder: Path, name: str) -> Path:
    """Save a dataset under a digest of its labels, of what else an oracle or a protocol reads, and of its place."""
    rest, deleted = hashlib.sha256(), dataset.withheld
    for values in (deleted.image, deleted.label, deleted.xyxy, dataset.boxes.difficult, dataset.boxes.area):
        rest.update(values.tobytes())
    roots = [os.path.relpath(source.root, folder) for source in dataset.sources]
    path = folder / "data" / f"{name}-{_digest([summary(dataset), rest.hexdigest(), roots])}"
    if not path.exists():
        save(dataset, path)
    return path


def _is_path(setting: str | None) -> bool:
    return setting not in (None, "imagenet", "random") and Path(str(setting)).exists()


def _content(path: Path) -> str:
    """Return a digest of a file, a run's model, or a folder of detections."""
    path, digest = path / MODEL if (path / MODEL).exists() else path, hashlib.sha256()
    for file in filter(Path.is_file, [path, *sorted(path.rglob("*"))]):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]
